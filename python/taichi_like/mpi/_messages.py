"""Boxes of a field's elements on their way between ranks."""

from collections.abc import Sequence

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


class _Box:
    """Room for a box of elements, on the device, and on the host too if MPI needs that."""

    def __init__(self, part: Part, shape: tuple[int, ...]) -> None:
        self.array = ndarray(value_type(part.dtype, part._element), shape)
        is_staged = _runtime.current_arch() == _arch.cuda and not is_cuda_aware()
        self.staged = np.empty(shape + part._element, part.dtype._numpy) if is_staged else None
        storage = self.array._storage
        memory = (
            self.staged if is_staged else MPI.buffer.fromaddress(storage.address, storage.nbytes)
        )
        self.message = [memory, MPI.BYTE]


class Face:
    """One side of a field's block: a box of owned cells, and the box of halo beside it.

    An exchange packs the first and unpacks into the second. `inwards` is the other way, for sums.
    """

    def __init__(
        self, part: Part, shape: tuple[int, ...], owned: Sequence[int], halo: Sequence[int]
    ) -> None:
        self._field = part.local
        # Made once, since making a vector takes longer than the launch that it is for.
        self._owned, self._halo = (Vector([*corner, 0, 0][:3]) for corner in (owned, halo))
        self.going, self.coming = _Box(part, shape), _Box(part, shape)

    def pack(self, inwards: bool) -> None:
        """Fills `going`. A halo is left zero."""
        box = self.going
        _pack(self._field, self._halo if inwards else self._owned, box.array, inwards)
        if box.staged is not None:
            box.array._storage.copy_to_host(box.staged)

    def unpack(self, inwards: bool) -> None:
        """Copies `coming` to the halo, or adds it to the owned cells."""
        box = self.coming
        if box.staged is not None:
            box.array._storage.copy_from_host(box.staged)
        _unpack(self._field, self._owned if inwards else self._halo, box.array, inwards)
