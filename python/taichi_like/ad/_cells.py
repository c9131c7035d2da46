"""Saves and restores a sparse field's active cells, as a dense copy might not fit in memory."""

import numpy as np

from taichi_like._frontend.annotations import NdarrayType, Template
from taichi_like._frontend.generic import count_active
from taichi_like._frontend.kernel import kernel
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import Ndarray
from taichi_like._values.dtypes import i32
from taichi_like._values.iteration import grouped
from taichi_like._values.ops import atomic_add


@kernel
def _save(field: Template, indices: NdarrayType, values: NdarrayType) -> None:
    count = i32(0)
    for index in grouped(field):
        slot = atomic_add(count, 1)
        indices[slot] = index
        values[slot] = field[index]


@kernel
def _restore(field: Template, indices: NdarrayType, values: NdarrayType) -> None:
    for slot in grouped(indices):
        field[indices[slot]] = values[slot]


class ActiveCells:
    """The indices and values of a field's active cells, as they are now."""

    def __init__(self, field: Field) -> None:
        self.dtype = np.dtype(field.dtype._numpy)
        self._arrays: tuple[Ndarray, ...] = ()
        if count := count_active(field):
            indices = Ndarray(i32, (len(field.shape),), count)
            self._arrays = indices, Ndarray(field.dtype, field._element, count)
            _save(field, *self._arrays)

    def restore(self, field: Field) -> None:
        """Cells that were activated since stay active, and hold zero."""
        field.fill(0)
        if self._arrays:
            _restore(field, *self._arrays)
