"""Radius queries among points."""

from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import BadValueError, TaichiRuntimeTypeError
from taichi_like._base.scope import require_kernel_scope, require_python_scope, user_location
from taichi_like._frontend.generic import checked_count, describe_list, origin, refuse_derivatives
from taichi_like._frontend.library import NativeLoops, Parts, library, viewing
from taichi_like._storage.constructors import field
from taichi_like._values.dtypes import NUMBERS, as_dtype, f32, f64
from taichi_like._values.iteration import LoopNest

_MOST_POINTS = 2**29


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
        self._parts = parts = Parts(field)
        self._native = _core.HashGrid(
            library(), parts.allocate, self.capacity, self.cell_size, self.dim, self.dtype._code
        )
        self._starts, self._ids, self._points = parts["starts"], parts["ids"], parts["points"]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.capacity, self.cell_size, self.dim, self.dtype), dict(self._parts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._parts.copy_from(state)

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
        refuse_derivatives()
        with viewing(points, count=count) as (items,):
            self._native.build(items.as_vectors(), origin(points))

    def query(self, position: Any, radius: Any = None) -> LoopNest:
        """Gives a kernel's `for` the index of each point within `radius` of `position`, in any
        order.

        The radius is `cell_size` by default. A point at `position` itself is included.
        """
        require_kernel_scope("HashGrid.query")
        reach = self.cell_size if radius is None else radius
        return NativeLoops(self._native.query, position, reach)

    def point_id(self, k: Any) -> Any:
        """Returns the index of the k-th point in cell order. Queries run fastest in that order."""
        return self._ids[k]
