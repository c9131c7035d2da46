"""Packs and unpacks the boxes of elements that a halo exchange sends."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base import arch, runtime
from taichi_like._frontend.kernel import kernel
from taichi_like._storage.ndarray import ndarray
from taichi_like._values.dtypes import i32
from taichi_like._values.iteration import grouped
from taichi_like._values.matrix import Vector
from taichi_like._values.matrix_types import value_type, vector
from taichi_like._values.ops import static
from taichi_like.mpi._library import MPI, pieces_of
from taichi_like.mpi._part import Part
from taichi_like.mpi._world import sends_from_gpu
from taichi_like.types import NDArray, Template

_Corner: Any = vector(3, i32)


@kernel
def _pack(source: Template, corner: _Corner, box: NDArray, clears: Template) -> None:
    for at in grouped(box):
        cell = at + corner[: at.n]
        box[at] = source[cell]
        if static(clears):
            source[cell] = 0


@kernel
def _unpack(target: Template, corner: _Corner, box: NDArray, adds: Template) -> None:
    for at in grouped(box):
        if static(adds):
            target[at + corner[: at.n]] += box[at]
        else:
            target[at + corner[: at.n]] = box[at]


class _Box:
    """Room for a box of elements, and on a GPU for a copy of it that MPI can take."""

    def __init__(self, part: Part, shape: tuple[int, ...]) -> None:
        self.array = ndarray(value_type(part.dtype, part._element), shape)
        storage = self.array._storage
        self._copy: _core.PlainBuffer | np.ndarray | None = None
        address = storage.address
        if sends_from_gpu():
            self._copy = _core.PlainBuffer(storage)
            address = self._copy.address
        elif runtime.current_arch() == arch.cuda:
            self._copy = np.empty(shape + part._element, part.dtype._numpy)
            address = self._copy.ctypes.data
        self.messages = pieces_of(MPI.buffer.fromaddress(address, storage.nbytes))

    def fill_messages(self) -> None:
        if isinstance(self._copy, np.ndarray):
            self.array._storage.copy_to_host(self._copy)
        elif self._copy is not None:
            self._copy.copy_from(self.array._storage)

    def read_messages(self) -> None:
        if isinstance(self._copy, np.ndarray):
            self.array._storage.copy_from_host(self._copy)
        elif self._copy is not None:
            self._copy.copy_to(self.array._storage)


class Face:
    """One side of a block: a box of owned cells, and the box of halo cells beside it.

    An exchange sends the owned box and receives into the halo. With `inwards`, for accumulation, it
    sends the halo and adds what it receives to the owned box.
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
        box.fill_messages()

    def unpack(self, inwards: bool) -> None:
        """Copies `coming` to the halo, or adds it to the owned cells."""
        box = self.coming
        box.read_messages()
        _unpack(self._field, self._owned if inwards else self._halo, box.array, inwards)
