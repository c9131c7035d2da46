"""Slices of a field's or an array's last two axes in a GPU kernel, which give each lane one row."""

import ast
from typing import Any, NoReturn

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._storage.field import Indexable
from taichi_like._values.dtypes import cast_to, i32
from taichi_like._values.ops import min as least
from taichi_like._values.struct import Struct

_LANES = 32


class Slab:
    """`x[..., a:b, c:d]`, to load a tile from or to store one to. Lane k has row `a + k`."""

    def __init__(
        self, grid: Indexable, name: str, outer: list[Any], rows: slice, columns: slice
    ) -> None:
        self._grid, self._name, self._outer = grid, name, outer
        self._rows, self._columns = _bounds(grid, rows, -2), _bounds(grid, columns, -1)

    def _copy(self, tile: Any, is_load: bool) -> None:
        row = getattr(tile, "r", None) if isinstance(tile, Struct) else None
        if row is None:
            self._as_operand()
        (first_row, end_row), (first_column, end_column) = self._rows, self._columns
        index = first_row + _lane()
        _core.begin_if((index < end_row) & (_lane() < row.n))
        for k in range(row.n):
            _core.begin_if(first_column + k < end_column)
            place = self._grid._place((*self._outer, index, first_column + k), self._name)
            _core.store(*((row[k], place) if is_load else (place, row[k])))
            _core.end_if()
        _core.end_if()

    def _load_into(self, tile: Any) -> None:
        self._copy(tile, is_load=True)

    def _accumulate(self, operation: type, tile: Any) -> None:
        if operation is not ast.Assign:
            self._as_operand()
        self._copy(tile, is_load=False)

    def _as_operand(self) -> NoReturn:
        raise TaichiTypeError(
            "a slice of two axes can only be assigned to a tile, as in `t[:] = x[a:b, c:d]`, or be "
            "assigned one"
        )


def sliced(grid: Indexable, key: tuple[Any, ...], name: str) -> Any:
    """`x[..., a:b, c:d]` as a Slab, or `x[..., a:b, c]` as this lane's entry, 0 past the end."""
    if len(key) < 2 or type(key[-2]) is not slice or slice in map(type, key[:-2]):
        raise TaichiSyntaxError(
            "a kernel slices a field or an array only for a tile: write x[..., a:b, c:d] for a "
            "block, or x[..., a:b, c] for a column"
        )
    parts: list[Any] = [part if type(part) is slice else _core.value(part) for part in key]
    *outer, rows, columns = parts
    if type(columns) is slice:
        return Slab(grid, name, outer, rows, columns)
    first, end = _bounds(grid, rows, -2)
    index = first + _lane()
    return _core.conditional(
        index < end, lambda: grid._place((*outer, index, columns), name), lambda: 0
    )


def _lane() -> _core.Expr:
    return _core.simt("thread_in_block", ()) & (_LANES - 1)


def _bounds(grid: Indexable, part: slice, axis: int) -> tuple[Any, Any]:
    if part.start is None or part.stop is None or part.step is not None:
        raise TaichiSyntaxError("a slice for a tile has a start and a stop, and no step")
    extents = grid._extents()
    if len(extents) < 2:
        raise TaichiTypeError(f"a slice for a tile needs two axes, and this has {len(extents)}")
    lowest = grid._lowest_index()[axis] if hasattr(grid, "_lowest_index") else 0
    return cast_to(part.start, i32), least(cast_to(part.stop, i32), extents[axis] + lowest)
