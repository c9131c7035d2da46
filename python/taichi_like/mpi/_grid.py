"""A grid cut into one block for each rank, and fields on it with halos."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base import runtime
from taichi_like._base.errors import ShapeError, TaichiTypeError
from taichi_like._base.scope import is_traced
from taichi_like._storage.dense import as_extents
from taichi_like._values import ops
from taichi_like._values.iteration import NdRange
from taichi_like.mpi._library import MPI, communicator, gather_objects, size
from taichi_like.mpi._messages import Face
from taichi_like.mpi._part import Part
from taichi_like.mpi._world import sends_from_gpu

_MOST_AXES = 3


class Grid:
    """A grid that is split into one block for each MPI rank.

    This rank owns the indices from `low` up to, but not including, `high`.

    Args:
        shape: The whole grid's extents, along 1 to 3 axes.
        halo: The width of the layer around each block that holds copies of the neighbours' cells.
        periodic: Whether the grid wraps around: one flag, or one for each axis.
        ranks: The number of blocks along each axis. By default the split has the least surface.

    Raises:
        ValueError: The shape cannot be split into blocks as thick as the halo.
    """

    def __init__(
        self,
        shape: Any,
        halo: int = 1,
        periodic: bool | Sequence[bool] = False,
        ranks: Sequence[int] | None = None,
    ) -> None:
        self.shape = as_extents(shape)
        self.halo = operator.index(halo)
        axes = len(self.shape)
        flags = periodic if isinstance(periodic, Sequence) else [periodic] * axes
        self.periodic = tuple(map(bool, flags))
        if not 1 <= axes <= _MOST_AXES or min(self.shape) < 1 or self.halo < 0:
            raise ShapeError(
                f"a grid has 1 to 3 positive extents and a halo >= 0, not {self.shape} and {halo}"
            )
        if len(self.periodic) != axes:
            raise ShapeError(f"periodic needs one flag, or one for each of the {axes} axes")
        self.ranks = self._cut(None if ranks is None else as_extents(ranks, "list of ranks"))
        self._comm = communicator()
        self._edges = [
            np.arange(parts + 1) * extent // parts
            for extent, parts in zip(self.shape, self.ranks, strict=True)
        ]
        self.low, self.high = self._block_of(self._comm.rank)
        self._neighbours = [
            [self._neighbour(axis, step) for step in (-1, 1)] for axis in range(axes)
        ]

    def _cut(self, wanted: tuple[int, ...] | None) -> tuple[int, ...]:
        divisors = [k for k in range(1, size + 1) if size % k == 0]
        cuts = [
            cut
            for cut in itertools.product(divisors, repeat=len(self.shape))
            if np.prod(cut) == size
        ]
        if wanted is not None and wanted not in cuts:
            raise ShapeError(
                f"ranks={wanted} needs a number for each axis, whose product is the job's {size}"
            )
        # A halo comes from the nearest block alone.
        thinnest = max(self.halo, 1)
        cuts = [
            cut
            for cut in ([wanted] if wanted else cuts)
            if all(
                n // parts >= thinnest or (parts == 1 and not wraps)
                for n, parts, wraps in zip(self.shape, cut, self.periodic, strict=True)
            )
        ]
        if not cuts:
            raise ShapeError(
                f"the shape {self.shape} cannot be cut into {size} blocks that are {thinnest} or "
                "more cells thick: use fewer ranks, or a thinner halo"
            )
        # Among splits with equal surface, prefer the one that keeps rows long.
        return min(
            cuts,
            key=lambda cut: (
                round(sum((parts - 1) / n for parts, n in zip(cut, self.shape, strict=True)), 12),
                cut[::-1],
            ),
        )

    def _neighbour(self, axis: int, step: int) -> int | None:
        place = list(np.unravel_index(self._comm.rank, self.ranks))
        place[axis] += step
        if not self.periodic[axis] and not 0 <= place[axis] < self.ranks[axis]:
            return None
        return int(np.ravel_multi_index(place, self.ranks, mode="wrap"))

    def _block_of(self, rank: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        place = np.unravel_index(rank, self.ranks)
        low, high = (
            tuple(int(edges[k + side]) for edges, k in zip(self._edges, place, strict=True))
            for side in (0, 1)
        )
        return low, high

    def _owners(self, cells: np.ndarray) -> np.ndarray:
        """The rank of each row's cell. One outside the grid belongs to the nearest block."""
        place = [
            np.searchsorted(edges[1:-1], column, side="right")
            for edges, column in zip(self._edges, cells.T, strict=True)
        ]
        return np.ravel_multi_index(place, self.ranks)

    def field(self, dtype: Any, name: str = "") -> "BlockField":
        """A field of numbers, vectors or matrices over the whole grid."""
        return BlockField(self, dtype, name)

    def ndrange(self, *axes: Any) -> NdRange:
        """`ti.ndrange`, but only its indices that this rank owns."""
        bounds = NdRange(axes).bounds
        if len(axes) != len(self.shape):
            raise ShapeError(f"this grid has {len(self.shape)} axes, not {len(axes)}")
        greater, lesser = (ops.max, ops.min) if is_traced(bounds) else (max, min)
        sides = zip(bounds[::2], bounds[1::2], self.low, self.high, strict=True)
        return NdRange(tuple((greater(a, low), lesser(b, high)) for a, b, low, high in sides))

    def exchange(self, *fields: "BlockField") -> None:
        """Fills the fields' halos from their owners, edges and corners too."""
        self._require_own(fields)
        for axis in range(len(self.shape)):
            self._swap(fields, axis, inwards=False)
        for field in fields:
            field._was_exchanged = True

    def accumulate(self, *fields: "BlockField") -> None:
        """Adds the fields' halos to their owners, and leaves them zero.

        What lies outside a grid that is not periodic is dropped.
        """
        self._require_own(fields)
        for axis in reversed(range(len(self.shape))):
            self._swap(fields, axis, inwards=True)
        for field in fields:
            field._was_exchanged = False

    def clear_halos(self, *fields: "BlockField") -> None:
        """Zeroes the halos, as a scatter that ends in `accumulate` needs after an `exchange`."""
        self._require_own(fields)
        for axis, side, field in itertools.product(range(len(self.shape)), (0, 1), fields):
            field._was_exchanged = False
            if self.halo:
                field._face(axis, side).pack(inwards=True)

    def _require_own(self, fields: Sequence[Any]) -> None:
        _core.forbid_in_capture("a message between ranks", "capture the kernels between messages")
        if not all(isinstance(field, BlockField) and field._owner is self for field in fields):
            raise TaichiTypeError("this takes fields that were made by this grid's field()")
        if len(set(fields)) != len(fields):
            raise TaichiTypeError("a field is given twice")
        for field in fields:
            field._refuse_derivatives()

    def _slab(self, axis: int) -> tuple[int, ...]:
        """A message's shape. It spans the halos of earlier axes, which brings the corners along."""
        sides = enumerate(zip(self.low, self.high, strict=True))
        return tuple(
            self.halo if k == axis else b - a + 2 * self.halo * (k < axis) for k, (a, b) in sides
        )

    def _corner(self, axis: int, side: int, in_halo: bool) -> tuple[int, ...]:
        corner = [low - self.halo * (k < axis) for k, low in enumerate(self.low)]
        corner[axis] = (self.high if side else self.low)[axis] - self.halo * (in_halo != side)
        return tuple(corner)

    def _swap(self, fields: Sequence["BlockField"], axis: int, inwards: bool) -> None:
        if not self.halo:
            return
        neighbours = self._neighbours[axis]
        sides = [side for side in (0, 1) if neighbours[side] is not None]
        for field, side in itertools.product(fields, (0, 1) if inwards else sides):
            field._face(axis, side).pack(inwards)
        if not sides:
            return
        runtime.sync()  # MPI knows nothing of the GPU's queue
        faces = [(field._face(axis, side), side) for field in fields for side in sides]
        if sends_from_gpu():
            context = runtime.current_context()
            _core.call_in_gpu_context(context, lambda: self._trade(faces, neighbours))
        else:
            self._trade(faces, neighbours)
        for face, _ in faces:
            face.unpack(inwards)

    def _trade(self, faces: list[tuple[Face, int]], neighbours: list[int | None]) -> None:
        requests: list[Any] = []
        # Messages with one tag keep their order, so only the direction needs one.
        for face, side in faces:
            for message in face.coming.messages:
                requests.append(self._comm.Irecv(message, neighbours[side], 1 - side))
            for message in face.going.messages:
                requests.append(self._comm.Isend(message, neighbours[side], side))
        MPI.Request.Waitall(requests)


class BlockField(Part):
    """A field that is distributed over a `Grid`, as `Grid.field` makes it.

    Indices and `shape` are those of the whole grid. A loop over it visits this rank's own cells.
    `local` is the ordinary field that holds them and their halo.
    """

    def __init__(self, grid: Grid, dtype: Any, name: str = "") -> None:
        extents = [
            high - low + 2 * grid.halo for low, high in zip(grid.low, grid.high, strict=True)
        ]
        super().__init__(dtype, extents, [low - grid.halo for low in grid.low], name)
        self.shape = grid.shape
        self._owner = grid
        self._was_exchanged = (
            False  # whether the halos hold copies, which a restart must then refill
        )
        self._faces: dict[tuple[int, int], Face] = {}
        self._owned = tuple(slice(grid.halo, extent - grid.halo) for extent in extents)

    def _domain(self) -> NdRange:
        return self._owner.ndrange(*self.shape)

    def _face(self, axis: int, side: int) -> Face:
        if (axis, side) not in self._faces:
            owned, halo = (self._owner._corner(axis, side, in_halo) for in_halo in (False, True))
            self._faces[axis, side] = Face(self, self._owner._slab(axis), owned, halo)
        return self._faces[axis, side]

    def _local_values(self) -> np.ndarray:
        return self.local.to_numpy().reshape(self.local.shape + self._element)

    def from_numpy(self, arr: np.ndarray) -> None:
        """Takes this rank's cells from an array of the whole grid, and fills the halos."""
        if np.shape(arr) != self.shape + self._element:
            raise ShapeError(
                f"from_numpy needs the shape {self.shape + self._element}, not {np.shape(arr)}"
            )
        values = self._local_values()
        values[self._owned] = arr[tuple(map(slice, self._owner.low, self._owner.high))]
        self.local.from_numpy(values)
        self._owner.exchange(self)

    def gather(self, root: int | None = 0) -> np.ndarray | None:
        """Returns the whole field on rank `root` (on all, if that is None), and else None."""
        comm, own = self._owner._comm, self._local_values()[self._owned]
        blocks = gather_objects(comm, own, root)
        if blocks is None:
            return None
        whole = np.empty(self.shape + self._element, own.dtype)
        for rank, block in enumerate(blocks):
            whole[tuple(map(slice, *self._owner._block_of(rank)))] = block
        return whole
