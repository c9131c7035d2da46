"""Particles that belong to the rank whose block they are in."""

from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import ShapeError, TaichiTypeError
from taichi_like._frontend.kernel import kernel
from taichi_like._storage.constructors import field
from taichi_like._values.iteration import NdRange
from taichi_like._values.ops import atomic_add, floor, static
from taichi_like.mpi._grid import Grid
from taichi_like.mpi._library import MPI, gather_objects, pieces_of, rank, size
from taichi_like.mpi._part import Part
from taichi_like.types import NDArray, Template, i32

_TAG = 2  # halos have the two before it


class ParticleField(Part):
    """One attribute of this rank's particles. A loop over it visits those that are present."""

    _whole: "Particles"  # which a checkpoint saves in its place

    def __init__(self, dtype: Any, capacity: int, count: Any, name: str) -> None:
        super().__init__(dtype, capacity, name=name)
        self._count = count

    def _domain(self) -> NdRange:
        return NdRange((self._count[None],))

    def _take(self, slots: np.ndarray) -> np.ndarray:
        values = np.empty((len(slots), *self._element), self.dtype._numpy)
        if len(slots):
            _copy(self.local, slots.astype(np.int32), values.reshape(len(slots), -1), False)
        return values

    def _put(self, slots: np.ndarray, values: np.ndarray) -> None:
        if len(slots):
            rows = np.ascontiguousarray(values, self.dtype._numpy).reshape(len(slots), -1)
            _copy(self.local, slots.astype(np.int32), rows, True)


@kernel
def _copy(attribute: Template, slots: NDArray, rows: NDArray, puts: Template) -> None:
    for k in slots:
        for column, entry in static(enumerate(np.ndindex(attribute._element))):
            if static(puts):
                _core.store(_entry(attribute[slots[k]], entry), rows[k, column])
            else:
                rows[k, column] = _entry(attribute[slots[k]], entry)


def _entry(element: Any, index: tuple[int, ...]) -> Any:
    return element[index] if index else element


@kernel
def _find_leavers(particles: Template) -> i32:
    grid = static(particles._grid)
    found = 0
    for p in particles._position:
        leaves = False
        for axis in static(range(len(grid.shape))):
            cell = floor(particles._position[p][axis] / particles._cell_size)
            if static(grid.periodic[axis] or grid.low[axis] > 0):
                leaves |= cell < grid.low[axis]
            if static(grid.periodic[axis] or grid.high[axis] < grid.shape[axis]):
                leaves |= cell >= grid.high[axis]
        if leaves:
            particles._leavers[atomic_add(found, 1)] = p
    return found


def _deliver(comm: Any, columns: dict[str, np.ndarray], goals: np.ndarray) -> dict[str, np.ndarray]:
    """Sends each row to its goal. Gives the rows that arrive, in the order of their senders."""
    going, coming = np.bincount(goals, minlength=size), np.empty(size, np.intp)
    comm.Alltoall(going, coming)
    order = np.argsort(goals, kind="stable")
    arrived, requests = {}, []
    for name, column in columns.items():
        arrived[name] = np.empty((coming.sum(), *column.shape[1:]), column.dtype)
        ways = (comm.Irecv, arrived[name], coming), (comm.Isend, column[order], going)
        for post, rows, counts in ways:
            ends = np.cumsum(counts)
            for peer in np.flatnonzero(counts).tolist():
                parcel = rows[ends[peer] - counts[peer] : ends[peer]]
                requests += [post(piece, peer, _TAG) for piece in pieces_of(parcel.view(np.uint8))]
    MPI.Request.Waitall(requests)  # each keeps its memory alive
    return arrived


class Particles:
    """Particles that are distributed over a `Grid`. Each belongs to the rank whose block it is in.

    Each attribute becomes a field of this object, such as `particles.velocity`.

    Args:
        grid: The grid.
        attributes: The type of each attribute, by name. The first is the position, a vector.
        capacity: The most particles on one rank.
        cell_size: The side of a cell: cell (i, j) begins at the position `(i, j) * cell_size`.
    """

    def __init__(
        self, grid: Grid, attributes: dict[str, Any], capacity: int, cell_size: float = 1.0
    ) -> None:
        if not isinstance(grid, Grid) or not attributes or not cell_size > 0:
            raise TaichiTypeError(
                "Particles takes a Grid, a dict of types, and a positive cell size"
            )
        if taken := [
            name for name in attributes if hasattr(Particles, name) or name.startswith("_")
        ]:
            raise TaichiTypeError(f"an attribute cannot be named '{taken[0]}'")
        self._grid, self._capacity, self._cell_size = grid, capacity, float(cell_size)
        self._count = field(i32, ())
        self._fields = {
            name: ParticleField(dtype, capacity, self._count, name)
            for name, dtype in attributes.items()
        }
        self._position = next(iter(self._fields.values()))
        if self._position._element != (len(grid.shape),) or not self._position.dtype._is_float:
            raise TaichiTypeError(
                f"the first attribute is the position: a vector of {len(grid.shape)} floats"
            )
        self._leavers = ParticleField(i32, capacity, self._count, "leavers")
        for part in self._fields.values():
            part._whole = self
        vars(self).update(self._fields)

    @property
    def count(self) -> Any:
        """The number of particles on this rank."""
        return self._count[None]

    def add(self, **values: Any) -> None:
        """Adds particles. Every rank passes the same arrays, and keeps those in its own block.

        The position is needed. Other attributes are zero unless given, for each particle or once.
        """
        position_name = next(iter(self._fields))
        if position_name not in values or not values.keys() <= self._fields.keys():
            raise TaichiTypeError(
                f"add needs '{position_name}', and takes only {', '.join(self._fields)}"
            )
        total, new = len(values[position_name]), {}
        for name, part in self._fields.items():
            shape = (total, *part._element)
            try:
                new[name] = np.broadcast_to(values.get(name, 0), shape).astype(part.dtype._numpy)
            except ValueError:
                raise ShapeError(
                    f"'{name}' needs the shape {shape}, not {np.shape(values[name])}"
                ) from None
        is_own = self._route(new[position_name]) == rank
        self._replace(np.empty(0, np.int32), {name: column[is_own] for name, column in new.items()})

    def migrate(self) -> None:
        """Hands each particle to the rank whose block it is in now, however far that is.

        On a periodic axis its position wraps. Particles change their numbers. If some rank has no
        room, all ranks raise, and nothing has changed.
        """
        _core.forbid_in_capture("moving particles", "capture the kernels between migrations")
        for part in self._fields.values():
            part._refuse_derivatives()
        slots = np.sort(self._leavers._take(np.arange(_find_leavers(self))))
        leaving = {name: part._take(slots) for name, part in self._fields.items()}
        goals = self._route(next(iter(leaving.values())))
        self._replace(slots, _deliver(self._grid._comm, leaving, goals))

    def gather(self, root: int | None = 0) -> dict[str, np.ndarray] | None:
        """All particles' attributes on the rank `root`, or on all ranks if that is None."""
        own = {name: part.local.to_numpy()[: self.count] for name, part in self._fields.items()}
        parts = gather_objects(self._grid._comm, own, root)
        if parts is None:
            return None
        return {name: np.concatenate([part[name] for part in parts]) for name in own}

    def _route(self, position: np.ndarray) -> np.ndarray:
        """Wraps positions in place, and gives their ranks."""
        for axis in np.flatnonzero(self._grid.periodic):
            length = position.dtype.type(self._grid.shape[axis] * self._cell_size)
            position[:, axis] %= length
            position[position[:, axis] == length, axis] = 0  # a tiny negative one rounds up
        return self._grid._owners(np.floor(position / self._cell_size))

    def _replace(self, holes: np.ndarray, new: dict[str, np.ndarray]) -> None:
        """Takes out the particles in the sorted slots `holes`, and puts in the new ones."""
        before, added = self.count, len(next(iter(new.values())))
        after = before - len(holes) + added
        counts = self._grid._comm.allgather((after, self._capacity))
        for crowded, (count, capacity) in enumerate(counts):
            if count > capacity:
                raise _core.OutOfMemoryError(
                    f"rank {crowded} would hold {count} particles, but its capacity is {capacity}: "
                    "give Particles a larger one"
                )
        free = np.concatenate([holes[holes < after], np.arange(before, after)])
        past_end = np.setdiff1d(np.arange(after, before), holes, assume_unique=True)
        for name, part in self._fields.items():
            part._put(free, np.concatenate([new[name], part._take(past_end)]))
        self._count[None] = after
