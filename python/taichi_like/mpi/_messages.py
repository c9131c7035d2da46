"""Boxes of a field's elements on their way between ranks."""

from typing import Any

import numpy as np

from taichi_like import _arch, _runtime
from taichi_like._compound import value_type
from taichi_like._iteration import grouped
from taichi_like._kernel import kernel
from taichi_like._matrix import Vector
from taichi_like._ndarray import ndarray
from taichi_like._ops import static
from taichi_like.mpi._part import Part
from taichi_like.mpi._world import MPI, is_cuda_aware
from taichi_like.types import i32, template, vector
from taichi_like.types import ndarray as array

# In kernels, the annotations are values.
# mypy: disable-error-code="valid-type, index, operator"

_Corner = vector(3, i32)


@kernel
def _pack(source: template(), corner: _Corner, box: array(), clears: template()) -> None:
    for at in grouped(box):
        cell = at + corner[: at.n]
        box[at] = source[cell]
        if static(clears):
            source[cell] = 0


@kernel
def _unpack(target: template(), corner: _Corner, box: array(), adds: template()) -> None:
    for at in grouped(box):
        if static(adds):
            target[at + corner[: at.n]] += box[at]
        else:
            target[at + corner[: at.n]] = box[at]


class Message:
    """Room for a box of elements, on the device, and on the host too if MPI needs that."""

    def __init__(self, part: Part, shape: tuple[int, ...]) -> None:
        self._field = part.local
        self._box = ndarray(value_type(part.dtype, part._element), shape)
        self._on_gpu = _runtime.current_arch() == _arch.cuda
        is_staged = self._on_gpu and not is_cuda_aware()
        self._staged = np.empty(shape + part._element, part.dtype._numpy) if is_staged else None
        storage = self._box._storage
        memory = (
            self._staged if is_staged else MPI.buffer.fromaddress(storage.address, storage.nbytes)
        )
        self.memory = [memory, MPI.BYTE]

    def pack(self, corner: tuple[int, ...], clears: bool) -> None:
        """Copies the box out of the field, and leaves zeros there if it `clears`."""
        _pack(self._field, _padded(corner), self._box, clears)
        if self._staged is not None:
            self._box._storage.copy_to_host(self._staged)

    def unpack(self, corner: tuple[int, ...], adds: bool) -> None:
        """Copies or adds what has arrived to the field."""
        if self._staged is not None:
            self._box._storage.copy_from_host(self._staged)
        _unpack(self._field, _padded(corner), self._box, adds)


def _padded(corner: tuple[int, ...]) -> Any:
    return Vector([*corner, 0, 0][:3])
