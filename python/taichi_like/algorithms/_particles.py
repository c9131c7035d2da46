"""Reorders particles by the cell that they lie in."""

import math
from typing import Any

import numpy as np

from taichi_like._base.errors import BadValueError, TaichiRuntimeTypeError
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import (
    GenericKernel,
    Grid,
    Static,
    checked_count,
    origin,
    refuse_derivatives,
    require_writable,
)
from taichi_like._storage.dense import making_workspace
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._storage.struct_field import StructField
from taichi_like._values.dtypes import BY_NUMPY, NUMBERS, DataType, f32, f64, i32, u32, u64
from taichi_like._values.iteration import grouped
from taichi_like._values.matrix import Vector
from taichi_like._values.matrix_types import value_type, vector
from taichi_like._values.ops import atomic_max, atomic_min, cast, floor, select, static
from taichi_like.algorithms._sort import sort_by_low_bits

_FURTHEST_CELL = 2**29  # a particle beyond it, or at NaN, goes last
_KEY_BITS = 32
_LAST_KEY = 2**_KEY_BITS - 1
_MOST_AXES = 3


def sort_by_cell(
    position: Any, cell_size: float, *fields: Any, origin: Any = 0.0, count: int | None = None
) -> None:
    """Reorders particles in place, so that those in one cell of a grid are neighbours.

    Cells follow each other as in a dense field, and the particles of one cell keep their order.
    Kernels then find their grid nodes in the cache, and on a GPU neighbouring threads add to a node
    as one. It can be captured.

    Args:
        position: A field or an ndarray of float vectors with up to 3 entries, or a NumPy array of
            shape (n, dim). It is reordered too.
        cell_size: The side of a cell.
        *fields: The particles' other fields and arrays. Their first axis numbers the particles, and
            they may hold scalars, vectors, matrices or structs.
        origin: A corner of some cell: one number for all axes, or one for each. An MPM whose
            stencil starts at `int(x / dx - 0.5)` needs `0.5 * dx`.
        count: Only so many of the first particles take part. By default all do.

    Raises:
        ValueError: The lengths differ.

    Example::

        x, mass = ti.Vector.field(2, float, shape=3), ti.field(float, shape=3)
        x.from_numpy(np.array([[0.9, 0.1], [0.1, 0.1], [0.8, 0.2]]))
        mass.from_numpy(np.array([1, 2, 3]))
        ti.algorithms.sort_by_cell(x, 0.5, mass)
        assert mass.to_numpy().tolist() == [2, 1, 3]
    """
    require_python_scope("sort_by_cell")
    refuse_derivatives()
    dtype, dim = _coordinates_of(position)
    if not isinstance(cell_size, NUMBERS) or not 1e-30 < cell_size < 1e30:
        raise BadValueError(
            f"{user_location()}: cell_size must be a number between 1e-30 and 1e30, "
            f"not {cell_size!r}"
        )
    corner = _corner_of(origin, dim)
    moved = {id(leaf): leaf for grid in (position, *fields) for leaf in _leaves_of(grid)}
    length = position.shape[0]
    for leaf in moved.values():
        require_writable(leaf, "the particles' data")
        if leaf.shape[0] < length or (count is None and leaf.shape[0] != length):
            raise BadValueError(
                f"{user_location()}: there are {length} positions, and one of the fields has the "
                f"shape {leaf.shape}: its first axis must number the same particles"
            )
    count = checked_count(length if count is None else count, "count", 0, length)
    if count < 2:
        return
    with making_workspace():
        box, keys, order = ndarray(vector(dim, i32), 2), ndarray(u32, count), ndarray(i32, count)
        _find_keys(position, dtype, dim, cell_size, *corner, box, keys, order)
        sort_by_low_bits(keys, order, count, _KEY_BITS)
        copies = [ndarray(_element_type(leaf), (count, *leaf.shape[1:])) for leaf in moved.values()]
    # Nothing is written until all is gathered, since two of the fields may share memory.
    for leaf, copy in zip(moved.values(), copies, strict=True):
        _gather(leaf, order, copy)
    for leaf, copy in zip(moved.values(), copies, strict=True):
        _put_back(copy, leaf)


def _coordinates_of(position: Any) -> tuple[DataType, int]:
    if _is_plain_grid(position):
        dtype = BY_NUMPY[position.dtype] if isinstance(position, np.ndarray) else position.dtype
        element = () if isinstance(position, np.ndarray) else position._element
        axes = (*position.shape[1:], *element)
        if dtype in (f32, f64) and len(axes) == 1 and axes[0] <= _MOST_AXES:
            return dtype, axes[0]
    raise TaichiRuntimeTypeError(
        f"{user_location()}: the positions must be a list of f32 or f64 vectors with up to "
        f"{_MOST_AXES} entries, not {_describe(position)}"
    )


def _corner_of(given: Any, dim: int) -> list[float]:
    corner = [given] * dim if isinstance(given, NUMBERS) else given
    corner = list(corner) if np.iterable(corner) else []
    if len(corner) != dim or not all(isinstance(x, NUMBERS) and math.isfinite(x) for x in corner):
        raise BadValueError(
            f"{user_location()}: origin must be a finite number, or {dim} of them, not {given!r}"
        )
    return [float(x) for x in corner] + [0.0] * (_MOST_AXES - dim)


def _is_plain_grid(grid: Any) -> bool:
    if isinstance(grid, np.ndarray):
        return grid.dtype in BY_NUMPY and grid.ndim > 0
    return (
        isinstance(grid, Field | Ndarray) and not isinstance(grid, StructField) and grid.shape != ()
    )


def _describe(grid: Any) -> str:
    is_array = isinstance(grid, np.ndarray)
    return f"an array of {grid.dtype} with the shape {grid.shape}" if is_array else repr(grid)


def _leaves_of(grid: Any) -> list[Any]:
    leaves = [*grid._leaves().values()] if isinstance(grid, StructField) else [grid]
    if not all(map(_is_plain_grid, leaves)):
        raise TaichiRuntimeTypeError(
            f"{user_location()}: sort_by_cell reorders fields, ndarrays and NumPy arrays of "
            "numbers with at least one axis, each as an argument of its own, "
            f"not {_describe(grid)}"
        )
    return leaves


def _element_type(grid: Any) -> Any:
    is_array = isinstance(grid, np.ndarray)
    return BY_NUMPY[grid.dtype] if is_array else value_type(grid.dtype, grid._element)


def _lowest(grid: Any) -> Any:
    return Vector(grid._lowest_index()) if isinstance(grid, Field) else 0


@func
def _cell_of(position: Grid, p: Any, dim: Static, size: Any, corner: Any) -> Any:
    """A particle's cell, and whether it has one."""
    row = p + origin(position)
    point = corner
    if static(len(position.shape) == 2):
        point = Vector([position[_lowest(position) + Vector([p, axis])] for axis in range(dim)])
    else:
        point = position[row]
    scaled = floor((point - corner) / size)
    is_near = abs(scaled) < _FURTHEST_CELL
    return cast(select(is_near, scaled, 0), i32), is_near.all()


@GenericKernel
def _find_keys(
    position: Grid,
    dtype: Static,
    dim: Static,
    cell_size: float,
    x: float,
    y: float,
    z: float,
    box: Grid,
    keys: Grid,
    order: Grid,
) -> None:
    """Numbers the cells within the particles' bounding box."""
    size, corner = cast(cell_size, dtype), cast(Vector([x, y, z][:dim]), dtype)
    box[0], box[1] = _FURTHEST_CELL, -_FURTHEST_CELL
    for p in keys:
        cell, is_near = _cell_of(position, p, dim, size, corner)
        if is_near:
            atomic_min(box[0], cell)
            atomic_max(box[1], cell)
    for p in keys:
        cell, is_near = _cell_of(position, p, dim, size, corner)
        key = u64(0)
        for axis in static(range(dim)):
            # In a box of more than 2^32 cells, odd lengths keep most cells' numbers distinct.
            length = (box[1][axis] - box[0][axis] + 1) | 1
            place = cast(cast(cell[axis] - box[0][axis], u32), u64)
            key = (key * cast(cast(length, u32), u64) + place) & u64(_LAST_KEY)
        keys[p] = select(is_near, cast(key, u32), u32(_LAST_KEY))
        order[p] = p


@GenericKernel
def _gather(source: Grid, order: Grid, copy: Grid) -> None:
    for index in grouped(copy):
        old = index
        old[0] = order[index[0]]
        copy[index] = source[old + _lowest(source)]


@GenericKernel
def _put_back(copy: Grid, target: Grid) -> None:
    for index in grouped(copy):
        target[index + _lowest(target)] = copy[index]
