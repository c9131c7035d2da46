"""Surface extraction."""

from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import BadValueError
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.generic import refuse_derivatives
from taichi_like._frontend.library import library, viewing
from taichi_like._storage.field import Field
from taichi_like._values.dtypes import NUMBERS
from taichi_like.geometry._lists import as_grid


def marching_cubes(
    values: Any, level: float = 0.0, origin: Any = 0.0, spacing: Any = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Extracts the surface on which a grid's values equal `level`, as triangles that share points.

    Triangles face the higher values, so a signed distance gives outward normals. The surface is
    closed, except where it meets the grid's boundary.

    Args:
        values: A field or an array of scalars with three axes.
        level: The value on the surface.
        origin: The position of index [0, 0, 0]: one number for all axes, or one for each.
        spacing: The distance between samples, likewise.

    Returns:
        NumPy arrays of shape (n, 3): the points, and the triangles' indices. The points are f64 if
        the values are, and otherwise f32.

    Raises:
        ValueError: A value is NaN.

    Example::

        radius = np.linalg.norm(np.mgrid[-1:1:32j, -1:1:32j, -1:1:32j], axis=0)
        points, triangles = ti.geometry.marching_cubes(radius, 0.5, -1, 2 / 31)
        assert np.allclose(np.linalg.norm(points, axis=1), 0.5, atol=0.01)
    """
    require_python_scope("marching_cubes")
    _core.forbid_in_capture("marching_cubes", "the host reads its result, so call it afterwards")
    refuse_derivatives()
    grid = as_grid(values, "the values")
    if not isinstance(level, NUMBERS):
        raise BadValueError(f"{user_location()}: level must be a number, not {level!r}")
    first, step = _for_each_axis(origin, "origin"), _for_each_axis(spacing, "spacing")
    if isinstance(grid, Field) and len(grid.shape) == 3:
        first = first + step * grid._lowest_index()
    is_wide = getattr(grid.dtype, "_numpy", grid.dtype) == np.float64
    lists: list[np.ndarray] = []

    def make_room(points: int, triangles: int) -> tuple[Any, ...]:
        lists.append(np.empty((points, 3), np.float64 if is_wide else np.float32))
        lists.append(np.empty((triangles, 3), np.int32))
        with viewing(*lists) as views:
            return tuple(view.as_vectors() for view in views)

    with viewing(grid) as (items,):
        _core.marching_cubes(library(), items, level, first.tolist(), step.tolist(), make_room)
    return lists[0], lists[1]


def _for_each_axis(given: Any, name: str) -> np.ndarray:
    numbers = list(given) if np.iterable(given) else [given] * 3
    if len(numbers) != 3 or not all(isinstance(number, NUMBERS) for number in numbers):
        raise BadValueError(f"{user_location()}: {name} must be one number or three, not {given!r}")
    return np.array(numbers, np.float64)
