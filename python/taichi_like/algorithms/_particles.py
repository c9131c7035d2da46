"""Reorders particles by the cell that they lie in."""

import math
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import BadValueError, TaichiRuntimeTypeError
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.generic import checked_count, refuse_derivatives, require_writable
from taichi_like._frontend.library import describe_grid, is_grid, library, viewing
from taichi_like._storage.struct_field import StructField
from taichi_like._values.dtypes import BY_NUMPY, NUMBERS, f32, f64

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
    dim = _dimension_of(position)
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
    with viewing(*moved.values(), writes=True, count=count) as views:
        _core.sort_by_cell(library(), views[0].as_vectors(), cell_size, corner, views)


def _dimension_of(position: Any) -> int:
    if _is_plain_grid(position):
        dtype = BY_NUMPY[position.dtype] if isinstance(position, np.ndarray) else position.dtype
        element = () if isinstance(position, np.ndarray) else position._element
        axes = (*position.shape[1:], *element)
        if dtype in (f32, f64) and len(axes) == 1 and axes[0] <= _MOST_AXES:
            return axes[0]
    raise TaichiRuntimeTypeError(
        f"{user_location()}: the positions must be a list of f32 or f64 vectors with up to "
        f"{_MOST_AXES} entries, not {describe_grid(position)}"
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
    return is_grid(grid) and grid.shape != ()


def _leaves_of(grid: Any) -> list[Any]:
    leaves = [*grid._leaves().values()] if isinstance(grid, StructField) else [grid]
    if not all(map(_is_plain_grid, leaves)):
        raise TaichiRuntimeTypeError(
            f"{user_location()}: sort_by_cell reorders fields, ndarrays and NumPy arrays of "
            "numbers with at least one axis, each as an argument of its own, "
            f"not {describe_grid(grid)}"
        )
    return leaves
