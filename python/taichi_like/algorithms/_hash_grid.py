"""Radius queries among points.

Points are sorted by the slot of their cell. A row of cells along the first axis has consecutive
slots, from a place that is a hash of the other axes. So a query reads one run of points for each
row, and space has no bounds.
"""

import math
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import BadValueError, TaichiRuntimeTypeError, TaichiTypeError
from taichi_like._base.scope import require_kernel_scope, require_python_scope, user_location
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import (
    GenericKernel,
    Grid,
    Static,
    checked_count,
    describe_list,
    origin,
)
from taichi_like._storage.constructors import field
from taichi_like._values.dtypes import (
    NUMBERS,
    as_dtype,
    cast_to,
    exact_value,
    f32,
    f64,
    i32,
    u32,
    u64,
)
from taichi_like._values.iteration import LoopNest
from taichi_like._values.matrix import Vector
from taichi_like._values.matrix_types import vector
from taichi_like._values.ops import atomic_add, cast, floor, select, static
from taichi_like.algorithms._scan import PrefixSumExecutor

_MOST_POINTS = 2**29
_FURTHEST_CELL = 2**29  # cells beyond it count as this one
# Hash multipliers: 2^31 times badly approximable fractions, so that nearby rows land far apart.
_ROW_STEPS = (1621087881, 1223722783)
_SLACK = 1 + 2**-18  # so that rounding hides no cell
_SERIAL = (True, 0, 0)


class HashGrid:
    """A spatial index that finds the points near a position, from inside a kernel.

    Args:
        capacity: The greatest number of points.
        cell_size: The side of a grid cell. The usual query radius is fastest, but any radius gives
            the right points.
        dim: The number of coordinates: 1, 2 or 3.
        dtype: The type of the coordinates: `ti.f32` or `ti.f64`.

    Example::

        points = ti.Vector.field(2, float, shape=3)
        points.from_numpy(np.array([[0, 0], [0.5, 0], [5, 5]]))
        grid = ti.algorithms.HashGrid(capacity=3, cell_size=1, dim=2)
        grid.build(points)

        @ti.kernel
        def count_pairs() -> int:
            pairs = 0
            for p in points:
                for q in grid.query(points[p]):
                    pairs += p < q
            return pairs

        assert count_pairs() == 1
    """

    _saved_attributes = ("_starts", "_ids", "_points")  # a program need not build it at every step

    def __init__(self, capacity: int, cell_size: float, dim: int = 3, dtype: Any = float) -> None:
        self.capacity = checked_count(capacity, "a hash grid's capacity", 1, _MOST_POINTS)
        self.dim = checked_count(dim, "a hash grid's dim", 1, 3)
        self.dtype = as_dtype(dtype)
        if self.dtype not in (f32, f64):
            raise BadValueError(f"{user_location()}: a hash grid holds f32 or f64, not {dtype}")
        if not isinstance(cell_size, NUMBERS) or not 1e-30 < cell_size < 1e30:
            raise BadValueError(
                f"{user_location()}: a hash grid's cell_size must be a positive, finite number, "
                f"not {cell_size!r}"
            )
        self.cell_size = float(cell_size)
        self._bits = max(math.ceil(math.log2(self.capacity)), 6)
        self._slots = 1 << self._bits
        self._starts = field(i32, self._slots + 1)  # of each slot's points, and their number
        self._ranks = field(i32, self.capacity)  # of each point in its slot
        self._ids = field(i32, self.capacity)
        self._points = field(vector(self.dim, self.dtype), self.capacity)
        self._sums = PrefixSumExecutor(self._slots + 1)

    def build(self, points: Any, count: int | None = None) -> None:
        """Indexes a copy of the first `count` points, by default all, and forgets the earlier ones.

        `points` is a field or an ndarray of vectors, or a NumPy array of shape (n, dim).
        """
        require_python_scope("HashGrid.build")
        if isinstance(points, np.ndarray) and points.ndim == 2:
            length, element = describe_list(points[:, 0], "the points")[0], points.shape[1:]
        else:
            length, _, element = describe_list(points, "the points")
        if element != (self.dim,):
            raise TaichiRuntimeTypeError(
                f"{user_location()}: this hash grid takes vectors of {self.dim}, not elements of "
                f"shape {element}"
            )
        count = length if count is None else checked_count(count, "count", 0, length)
        if count > self.capacity:
            raise BadValueError(
                f"{user_location()}: {count} points do not fit a hash grid of capacity "
                f"{self.capacity}: make a larger one"
            )
        _count_points(self, points, count)
        self._sums.run(self._starts)
        _place_points(self, points, count)

    def query(self, position: Any, radius: Any = None) -> LoopNest:
        """Gives a kernel's `for` the index of each point within `radius` of `position`, in any
        order.

        The radius is `cell_size` by default. A point at `position` itself is included.
        """
        require_kernel_scope("HashGrid.query")
        centre = self._exactly(position)
        reach = self._exactly(self.cell_size if radius is None else radius)
        if centre._shape != (self.dim,) or reach._shape:
            raise TaichiTypeError(
                f"a query takes a vector of {self.dim} and a scalar, not {centre!r} and {reach!r}"
            )
        return _Query(self, centre, reach)

    def point_id(self, k: Any) -> Any:
        """Returns the index of the k-th point in cell order. Queries run fastest in that order."""
        return self._ids[k]

    def _exactly(self, value: Any) -> Any:
        return cast_to(exact_value(value, self.dtype), self.dtype)

    def _point(self, points: Any, i: Any) -> Any:
        if len(points.shape) == 2:
            return self._exactly([points[i, axis] for axis in range(self.dim)])
        return self._exactly(points[i + origin(points)])

    def _cell(self, position: Any) -> Any:
        return _whole_cell(position * self._exactly(1 / self.cell_size))

    def _slot(self, cell: Any) -> Any:
        """Hashes a cell. It computes in 64 bits, so that debug mode reports no overflow."""
        parts: list[Any] = [cast(cast(part, u32), u64) for part in cell]
        row = sum((part * u64(step) for part, step in zip(parts[1:], _ROW_STEPS, strict=False)), 0)
        return cast(((row >> (31 - self._bits)) + parts[0]) & (self._slots - 1), i32)


@func
def _whole_cell(scaled: Any) -> Any:
    return cast(floor(max(min(scaled, _FURTHEST_CELL), -_FURTHEST_CELL)), i32)


@GenericKernel
def _count_points(grid: Static, points: Grid, count: int) -> None:
    grid._starts.fill(0)
    for i in range(count):
        slot = grid._slot(grid._cell(grid._point(points, i)))
        grid._ranks[i] = atomic_add(grid._starts[slot + 1], 1)


@GenericKernel
def _place_points(grid: Static, points: Grid, count: int) -> None:
    for i in range(count):
        point = grid._point(points, i)
        place = grid._starts[grid._slot(grid._cell(point))] + grid._ranks[i]
        grid._ids[place] = i + origin(points)
        grid._points[place] = point


@func
def _cells_to_visit(grid: Static, centre: Any, radius: Any) -> Any:
    """The corners of the cells to search. A box larger than the table becomes one full row."""
    low = grid._cell(centre - radius * _SLACK)
    high = max(grid._cell(centre + radius * _SLACK), low)
    cells = cast(1, f32)
    for axis in static(range(grid.dim)):
        cells *= cast(high[axis] - low[axis] + 1, f32)
    is_everything = cells >= grid._slots
    if is_everything:
        high = low
        high[0] += grid._slots - 1
    return low, high, is_everything


class _Query(LoopNest):
    """A loop over rows of cells, around one over the points of a row."""

    def __init__(self, grid: HashGrid, centre: Any, radius: Any) -> None:
        self._grid, self._centre, self._radius = grid, centre, radius

    def begin(self) -> None:
        grid, centre, radius = self._grid, self._centre, self._radius
        low, high, is_everything = _cells_to_visit(grid, centre, radius)
        axes = range(grid.dim - 1, 0, -1)
        bounds = [bound for axis in axes for bound in (low[axis], high[axis] + 1)]
        self.outermost = _core.begin_ndrange(bounds or (0, 1), *_SERIAL)
        row = list(self.outermost.index)[::-1][: grid.dim - 1]

        # A run that passes the last slot goes on at the first.
        total = _core.value(grid._starts[grid._slots])
        first = grid._slot([low[0], *row])
        past = first + (high[0] - low[0] + 1)
        wraps = past > grid._slots
        end = grid._starts[select(wraps, past - grid._slots, past)] + select(wraps, total, 0)
        run = grid._starts[first], cast(select(radius >= 0, end, 0), i32), 1
        self.innermost = _core.begin_range(run, *_SERIAL)
        k: Any = self.innermost.index
        place = select(k < total, k, k - total)

        point: Any = _core.value(grid._points[place])
        is_near = (point - centre).norm_sqr() <= radius * radius
        _core.begin_if(is_near)
        # Two rows of one query may share slots, and each must give only its own points.
        cell = grid._cell(point)
        is_own = Vector([True, *(cell[axis + 1] == part for axis, part in enumerate(row))])
        _core.begin_if(is_everything | is_own.all())
        self.index = _core.value(grid._ids[place])

    def end(self) -> None:
        _core.end_if()
        _core.end_if()
        _core.end_loop()
        _core.end_loop()
