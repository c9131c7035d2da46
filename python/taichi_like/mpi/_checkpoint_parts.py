"""Distributed fields and particles in a checkpoint, stored whole so that any split can load."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from taichi_like._checkpoint import boxes
from taichi_like._checkpoint.archive import Node, Reader, Stored
from taichi_like._checkpoint.boxes import Index
from taichi_like._checkpoint.grids import GridLoader, Members, describe_elements
from taichi_like._storage.field import Field
from taichi_like.mpi._grid import BlockField, Grid
from taichi_like.mpi._library import rank, size
from taichi_like.mpi._particles import Particles

_FAR = 2**62
_PARTICLES_AT_ONCE = 1 << 16


@dataclasses.dataclass(frozen=True)
class _Box:
    """The cells from `low` up to `high`, by their indices in the whole grid."""

    low: Index
    high: Index

    @property
    def extents(self) -> Index:
        return tuple(max(b - a, 0) for a, b in zip(self.low, self.high, strict=True))

    def __bool__(self) -> bool:
        return all(self.extents)

    def __and__(self, other: "_Box") -> "_Box":
        return _Box(tuple(map(max, self.low, other.low)), tuple(map(min, self.high, other.high)))

    def corner_in(self, outer: "_Box") -> Index:
        return tuple(own - theirs for own, theirs in zip(self.low, outer.low, strict=True))

    def slices_in(self, outer: "_Box") -> tuple[slice, ...]:
        return boxes.as_slices(self.corner_in(outer), self.extents)

    def padded(self, halo: int) -> "_Box":
        return _Box(tuple(a - halo for a in self.low), tuple(b + halo for b in self.high))

    def slabs(self, field: Field) -> Iterator["_Box"]:
        for corner, extents in boxes.slabs(self.extents, boxes.element_bytes(field)):
            low = np.add(self.low, corner)
            yield _Box(tuple(low.tolist()), tuple((low + extents).tolist()))

    def halo_slabs(self, halo: int, field: Field) -> Iterator["_Box"]:
        """They cover the cells around it once."""
        outer = self.padded(halo)
        for axis in range(len(self.low) if halo else 0):
            for a, b in ((outer.low[axis], self.low[axis]), (self.high[axis], outer.high[axis])):
                low = (*self.low[:axis], a, *outer.low[axis + 1 :])
                high = (*self.high[:axis], b, *outer.high[axis + 1 :])
                yield from _Box(low, high).slabs(field)

    def with_outside(self, grid: Grid) -> "_Box":
        """With the cells beyond the grid's edges that lie beside it, which no exchange fills."""
        sides = list(zip(self.low, self.high, grid.shape, grid.periodic, strict=True))
        return _Box(
            tuple(-_FAR if a == 0 and not wraps else a for a, _, _, wraps in sides),
            tuple(_FAR if b == n and not wraps else b for _, b, n, wraps in sides),
        )


def _blocks(grid: Grid) -> list[_Box]:
    return [_Box(*grid._block_of(owner)) for owner in range(size)]


def _as_json(blocks: Sequence[_Box]) -> Node:
    return [[list(block.low), list(block.high)] for block in blocks]


def read_box(field: Field, corner: Index, extents: Index) -> np.ndarray:
    values = np.empty(extents + field._element, field.dtype._numpy)
    field._storage.copy_boxes_to_host(np.array([corner]), extents, values)
    return values


def _write_box(field: Field, corner: Index, values: np.ndarray) -> None:
    extents = values.shape[: len(corner)]
    field._storage.copy_boxes_from_host(np.array([corner]), extents, np.ascontiguousarray(values))


def _has_inner_halo_values(field: BlockField, block: _Box) -> bool:
    grid = field._owner
    for slab in block.halo_slabs(grid.halo, field.local):
        values = read_box(field.local, slab.corner_in(block.padded(grid.halo)), slab.extents)
        if outside := slab & block.with_outside(grid):
            values[outside.slices_in(slab)] = 0
        if values.any():
            return True
    return False


def describe_blocks(
    field: BlockField, name: str, members: Members, comm: Any, requests: Any
) -> Node:
    grid, local, number = field._owner, field.local, len(requests.fields)
    requests.fields.append(local)
    blocks = _blocks(grid)

    def fetch(owner: int, box: _Box) -> np.ndarray:
        return requests.box(
            owner, number, box.corner_in(blocks[owner].padded(grid.halo)), box.extents
        )

    def whole() -> Iterator[np.ndarray]:
        for slab in _Box((0,) * len(grid.shape), grid.shape).slabs(local):
            piece = np.empty(slab.extents + field._element, field.dtype._numpy)
            for owner, block in enumerate(blocks):
                if part := slab & block:
                    piece[part.slices_in(slab)] = fetch(owner, part)
            yield piece

    def halos() -> Iterator[np.ndarray]:
        for owner, block in enumerate(blocks):
            yield from (fetch(owner, slab) for slab in block.halo_slabs(grid.halo, local))

    around = sum(math.prod(b.padded(grid.halo).extents) - math.prod(b.extents) for b in blocks)
    has_copies = field._was_exchanged or _has_inner_halo_values(field, blocks[rank])
    return {
        "kind": "field",
        **describe_elements(field, (0,) * len(grid.shape)),
        "levels": [],
        "data": members.add(name, field.dtype._numpy, grid.shape + field._element, whole),
        "blocks": _as_json(blocks),
        "halo": grid.halo,
        "halos": members.add(f"{name}@halos", field.dtype._numpy, (around, *field._element), halos),
        "exchanged": any(comm.allgather(has_copies)),
    }


def _plan_blocks(
    field: BlockField, name: str, node: Node, reader: Reader, grids: GridLoader
) -> Callable[[], None]:
    grid, local, element = field._owner, field.local, field._element
    grids.require_elements(node, describe_elements(field, (0,) * len(grid.shape)), name)
    if node["levels"]:
        grids.mismatch(name, "is sparse", "dense")
    values = reader.array(node["data"], field.dtype._numpy, grid.shape + element)
    saved = [_Box(tuple(low), tuple(high)) for low, high in node.get("blocks", ())]
    halos = reader.array(node["halos"], field.dtype._numpy) if saved else values
    own = _Box(grid.low, grid.high)
    padded = own.padded(grid.halo)
    is_same_cut = saved == _blocks(grid) and node["halo"] == grid.halo

    def paste(stored: Stored, first: int, slab: _Box, wanted: _Box) -> int:
        if part := slab & wanted:
            piece = stored.read(first, slab.extents + element)
            _write_box(local, part.corner_in(padded), piece[part.slices_in(slab)])
        return first + math.prod(slab.extents + element)

    def run() -> None:
        local._storage.fill([0] * math.prod(element))
        first = 0
        for slab in _Box((0,) * len(grid.shape), grid.shape).slabs(local):
            first = paste(values, first, slab, own)
        first = 0
        for owner, block in enumerate(saved):
            wanted = padded if is_same_cut and owner == rank else padded & block.with_outside(grid)
            for slab in block.halo_slabs(node["halo"], local):
                is_ours = owner == rank or not is_same_cut
                first = paste(halos, first, slab, wanted if is_ours else _Box(slab.low, slab.low))
        field._was_exchanged = node.get("exchanged", True)
        # After `accumulate` the halos are zero, and the next scatter counts on that.
        if field._was_exchanged and not is_same_cut:
            grid.exchange(field)

    return run


def describe_particles(
    particles: Particles, name: str, members: Members, comm: Any, requests: Any
) -> Node:
    counts = comm.allgather(int(particles.count))

    def describe(key: str, local: Field) -> Node:
        number = len(requests.fields)
        requests.fields.append(local)

        def pieces() -> Iterator[np.ndarray]:
            for owner, count in enumerate(counts):
                for slab in _Box((0,), (count,)).slabs(local):
                    yield requests.box(owner, number, slab.low, slab.extents)

        shape = sum(counts), *local._element
        data = members.add(f"{name}.{key}", local.dtype._numpy, shape, pieces)
        return {"dtype": str(local.dtype), "element": list(local._element), "data": data}

    return {
        "kind": "particles",
        "counts": counts,
        "blocks": _as_json(_blocks(particles._grid)),
        "attributes": {key: describe(key, part.local) for key, part in particles._fields.items()},
    }


def _plan_particles(
    particles: Particles, name: str, node: Node, reader: Reader, grids: GridLoader
) -> Callable[[], None]:
    if node["attributes"].keys() != particles._fields.keys():
        saved, own = ", ".join(node["attributes"]), ", ".join(particles._fields)
        grids.mismatch(name, f"has the attributes {saved}", own)
    counts, columns = node["counts"], {}
    for key, part in particles._fields.items():
        column = node["attributes"][key]
        facts = {"dtype": str(part.dtype), "element": list(part._element)}
        grids.require_elements(column, facts, f"{name}.{key}")
        columns[part] = reader.array(
            column["data"], part.dtype._numpy, (sum(counts), *part._element)
        )
    is_same_cut = node["blocks"] == _as_json(_blocks(particles._grid))
    begin, end = (sum(counts[:rank]), sum(counts[: rank + 1])) if is_same_cut else (0, sum(counts))

    def runs(parts: Sequence[Any]) -> Iterator[list[np.ndarray]]:
        """This rank's rows of these attributes, the first of which is the position."""
        for first in range(begin, end, _PARTICLES_AT_ONCE):
            count = min(_PARTICLES_AT_ONCE, end - first)
            rows = [
                columns[p].read(first * math.prod(p._element), (count, *p._element)) for p in parts
            ]
            is_own = slice(None) if is_same_cut else particles._route(rows[0]) == rank
            yield [column[is_own] for column in rows]

    total = sum(len(positions) for (positions,) in runs([particles._position]))
    if total > particles._capacity:
        reader.refuse(
            f"rank {rank} would hold {total} of `{name}`, but its capacity is "
            f"{particles._capacity}: give Particles a larger one"
        )

    def run() -> None:
        done = 0
        for rows in runs(list(columns)):
            for part, column in zip(columns, rows, strict=True):
                _write_box(part.local, (done,), column)
            done += len(rows[0])
        particles._count[None] = done

    return run


def plan(
    spread: Any, name: str, node: Node, reader: Reader, grids: GridLoader
) -> Callable[[], None]:
    """Raises unless it can take what was saved, and gives the step that fills it."""
    if isinstance(spread, Particles) != (node["kind"] == "particles"):
        kinds = (
            ("a field", "particles") if isinstance(spread, Particles) else ("particles", "a field")
        )
        grids.mismatch(name, f"is {kinds[0]}", kinds[1])
    if isinstance(spread, Particles):
        return _plan_particles(spread, name, node, reader, grids)
    return _plan_blocks(spread, name, node, reader, grids)
