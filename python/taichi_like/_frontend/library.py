"""Hands fields and arrays to the algorithms that are written in C++, for both front ends."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.runtime import current_context, on_reset
from taichi_like._frontend.generic import GenericKernel, Grid
from taichi_like._storage.dense import making_workspace
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._storage.struct_field import StructField
from taichi_like._values.dtypes import BY_CODE, BY_NUMPY
from taichi_like._values.iteration import LoopNest, grouped
from taichi_like._values.matrix import Vector
from taichi_like._values.matrix_types import value_type

_libraries: dict[_core.Context, _core.Library] = {}
on_reset(_libraries.clear)


def library() -> _core.Library:
    """The compiled kernels of the current runtime."""
    context = current_context()
    return _libraries.get(context) or _libraries.setdefault(context, _core.Library(context))


def is_grid(grid: Any) -> bool:
    """Whether it is a field, an ndarray or a NumPy array of numbers."""
    if isinstance(grid, np.ndarray):
        return grid.dtype in BY_NUMPY
    return isinstance(grid, Field | Ndarray) and not isinstance(grid, StructField)


def describe_grid(grid: Any) -> str:
    """For messages."""
    if isinstance(grid, np.ndarray):
        return f"an array of {grid.dtype} with the shape {grid.shape}"
    return repr(grid) if isinstance(grid, Field | Ndarray | StructField) else type(grid).__name__


def shifted(grid: Any, index: Any) -> Any:
    """Shifts a zero-based index by the grid's offset."""
    lowest = grid._lowest_index() if isinstance(grid, Field) else ()
    return index + Vector(lowest) if any(lowest) else index


@GenericKernel
def _copy_in(grid: Grid, copy: Grid) -> None:
    for index in grouped(copy):
        copy[index] = grid[shifted(grid, index)]


@GenericKernel
def _copy_out(copy: Grid, grid: Grid) -> None:
    for index in grouped(copy):
        grid[shifted(grid, index)] = copy[index]


def items_of(grid: Any) -> _core.Items | None:
    """A view of the grid's memory, if its elements lie at regular strides."""
    if isinstance(grid, np.ndarray):
        return _core.Items.of_array(grid)
    return _core.Items.of_storage(grid._storage) if grid._owns_storage() else None


def plain_items(grid: Field | Ndarray) -> _core.Items:
    """A view of a grid that the package has made itself."""
    items = items_of(grid)
    assert items is not None
    return items


def _plain_copy(grid: Any, count: int | None) -> Any:
    if isinstance(grid, np.ndarray):
        return grid[:count].copy()
    shape = grid.shape if count is None else (max(count, 1), *grid.shape[1:])
    with making_workspace():
        copy = ndarray(value_type(BY_NUMPY[grid.dtype._numpy], grid._element), shape)
    _copy_in(grid, copy)
    return copy


@contextlib.contextmanager
def viewing(
    *grids: Any, writes: bool = False, count: int | None = None
) -> Iterator[list[_core.Items]]:
    """Views each grid, or its first `count` items. A sparse or blocked one is viewed as a copy."""
    views, copies = [], []
    for grid in grids:
        if (items := items_of(grid)) is None:
            copies.append((_plain_copy(grid, count), grid))
            items = plain_items(copies[-1][0])
        views.append(items if count is None else items.first(count))
    yield views
    for copy, grid in copies if writes and count != 0 else ():
        if isinstance(grid, np.ndarray):
            grid[:count] = copy
        else:
            _copy_out(copy, grid)


class Parts(dict[str, Any]):
    """The memory of a native object, by name. Python makes it, so that checkpoints find it."""

    def __init__(self, make: Callable[..., Any] = ndarray) -> None:
        self._make = make

    def allocate(
        self, name: str, code: int, element: tuple[int, ...], shape: list[int]
    ) -> _core.Storage:
        """Makes one part."""
        self[name] = self._make(value_type(BY_CODE[code], element), tuple(shape))
        return self[name]._storage

    def copy_from(self, other: dict[str, Any]) -> None:
        """Takes the contents of another object's."""
        for name, part in self.items():
            part.copy_from(other[name])


class NativeLoops(LoopNest):
    """The loops of a query, which a native function opens."""

    def __init__(self, query: Any, *arguments: Any) -> None:
        self._query, self._arguments = query, arguments

    def begin(self) -> None:
        nest = self._nest = self._query(*self._arguments)
        self.index, self.outermost, self.innermost = nest.index, nest.outermost, nest.innermost

    def end(self) -> None:
        self._nest.close()
