"""The active cells of sparse layouts, by index, so that a file depends on no pool's arrangement.

A node's cells are rows of indices. A dynamic node has a row for each list that is not empty: the
list's index, and then its length.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from taichi_like import _core
from taichi_like._checkpoint import boxes
from taichi_like._checkpoint.archive import PIECE_BYTES, Stored
from taichi_like._checkpoint.boxes import Boxes, Index
from taichi_like._storage.field import Field
from taichi_like._storage.snode import SNode

_SLOTS_AT_ONCE = 1 << 18
_SHORTEST_BOXED_LIST = 4096  # a shorter one is not worth a launch of its own


def sparse_path(node: SNode) -> list[SNode]:
    """The pointer, bitmasked and dynamic nodes from the top down to this one."""
    return [n for n in node._path() if n._kind in ("pointer", "bitmasked", "dynamic")]


def _native_cells(node: SNode) -> _core.ActiveCells:
    """The node's native cell reader. It is cached on the node, since it compiles kernels."""
    if node._cells is None:
        node._cells = _core.ActiveCells(node._native())
    return node._cells


def active_rows(node: SNode) -> Iterator[np.ndarray]:
    """Runs of the node's rows, in the order in which a loop visits them."""
    cells = _native_cells(node)
    slots = cells.slots()
    for first in range(0, slots, _SLOTS_AT_ONCE):
        found = cells.read(first, min(_SLOTS_AT_ONCE, slots - first))
        found = found[found[:, 0] != 0]
        yield np.roll(found, -1, axis=1) if node._kind == "dynamic" else found[:, 1:]


class Census:
    """Counts a node's active cells, and yields their rows on demand. Small results are cached."""

    def __init__(self, node: SNode) -> None:
        self._node = node
        self._kept: list[np.ndarray] | None = []
        self.count = self.cells = 0
        for rows in active_rows(node):
            self.count += len(rows)
            self.cells += cell_count(node, rows)
            if self._kept is not None and self.count * rows[:1].nbytes <= PIECE_BYTES:
                self._kept.append(rows)
            else:
                self._kept = None

    def rows(self) -> Iterable[np.ndarray]:
        return active_rows(self._node) if self._kept is None else self._kept


def cell_count(node: SNode, rows: np.ndarray) -> int:
    return int(rows[:, -1].sum(dtype=np.int64)) if node._kind == "dynamic" else len(rows)


def are_inside(node: SNode, rows: np.ndarray) -> bool:
    highest = np.array(node.shape, np.int64) - 1
    if node._kind == "dynamic":
        highest[-1] += 1
    return bool(((rows >= 0) & (rows <= highest)).all())


def block_of(field: Field, node: SNode) -> Index:
    """The extents of the field's elements in one cell of a node above it."""
    cells = node._extents()
    return tuple(n // cells.get(axis, 1) for axis, n in sorted(field.snode._extents().items()))


def values_shape(field: Field, node: SNode, cells: int) -> Index:
    """The shape of the field's data in `cells` cells of its lowest sparse node."""
    block = block_of(field, node)
    return (cells, *(block if math.prod(block) > 1 else ()), *field._element)


def boxes_of(field: Field, node: SNode, all_rows: Iterable[np.ndarray]) -> Iterator[Boxes]:
    """The field's elements in these cells of its lowest sparse node."""
    block = block_of(field, node)
    own_axes = sorted(field.snode._extents())
    columns = [own_axes.index(axis) for axis in sorted(node._extents())]
    for rows in all_rows:
        if node._kind == "dynamic":
            yield from _list_boxes(field, rows.astype(np.int64))
            continue
        corners = np.zeros((len(rows), len(block)), np.int64)
        corners[:, columns] = rows
        yield from boxes.batches(field, corners * np.array(block, np.int64), block)


def _list_boxes(field: Field, rows: np.ndarray) -> Iterator[Boxes]:
    ones = (1,) * rows.shape[1]
    done = 0
    for long in [*np.flatnonzero(rows[:, -1] >= _SHORTEST_BOXED_LIST), len(rows)]:
        short, done = rows[done:long], long + 1
        ends = np.cumsum(short[:, -1])
        for first in range(0, ends[-1] if len(ends) else 0, _SLOTS_AT_ONCE):
            positions = np.arange(first, min(first + _SLOTS_AT_ONCE, ends[-1]))
            lists = np.searchsorted(ends, positions, side="right")
            corners = short[lists]
            corners[:, -1] += positions - ends[lists]
            yield from boxes.batches(field, corners, ones)
        for *index, length in rows[long : long + 1].tolist():
            yield from boxes.one_box(field, (*index, 0), (*ones[1:], length))


class LayoutLoad:
    """What a load puts into one sparse layout."""

    def __init__(self, top: SNode) -> None:
        self._top = top
        self.nodes: dict[SNode, Stored] = {}
        self.fields: dict[Field, Stored] = {}

    def run(self) -> None:
        top_down = sorted(self.nodes, key=lambda node: node._serial)
        if all(field in self.fields for field in self._top._fields_below()):
            self._top.deactivate_all()
        else:  # the other fields keep their values in the cells that stay
            for node in top_down:
                self._deactivate_others(node)
        for node in top_down:
            for rows in () if node._kind == "dynamic" else self.nodes[node].rows():
                _native_cells(node).activate(np.pad(rows, [(0, 0), (1, 0)]))
        for field, values in self.fields.items():
            node = sparse_path(field.snode)[-1]
            boxes.write(field, boxes_of(field, node, self.nodes[node].rows()), values)

    def _deactivate_others(self, node: SNode) -> None:
        stored = self.nodes[node]
        wanted = stored.read(0, stored.shape)
        present = np.concatenate([wanted[:0], *active_rows(node)])
        axes = len(node.shape) - (node._kind == "dynamic")
        strides = np.array([math.prod(node.shape[k + 1 : axes]) for k in range(axes)], np.int64)
        _, in_present, in_wanted = np.intersect1d(
            present[:, :axes] @ strides, wanted[:, :axes] @ strides, return_indices=True
        )
        kept = np.zeros(len(present), np.int32)
        kept[in_present] = wanted[in_wanted, -1] if node._kind == "dynamic" else 1
        shrinks = kept < (present[:, -1] if node._kind == "dynamic" else 1)
        _native_cells(node).deactivate(np.column_stack([kept, present[:, :axes]])[shrinks])
