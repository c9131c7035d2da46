"""Takes the lists of vectors from which geometry is made."""

from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import ShapeError, TaichiRuntimeTypeError
from taichi_like._base.scope import active_observer, require_python_scope, user_location
from taichi_like._frontend.generic import refuse_derivatives
from taichi_like._frontend.library import describe_grid, is_grid, viewing
from taichi_like._storage.constructors import field
from taichi_like._values.dtypes import as_dtype
from taichi_like._values.matrix_types import vector
from taichi_like.ad._custom import no_grad


def require_constructible(what: str) -> None:
    """Raises where geometry cannot be made."""
    require_python_scope(f"making {what}")
    _core.forbid_in_capture(f"making {what}", "make it before, and refit or rebuild it inside")
    refuse_derivatives()


def as_grid(given: Any, name: str) -> Any:
    """A field or an ndarray as it is, and other data as a NumPy array."""
    if is_grid(given):
        return given
    if isinstance(given, list | tuple) or hasattr(given, "__array__"):
        try:
            array = np.asarray(given)
        except ValueError:
            raise ShapeError(f"{user_location()}: the rows of {name} differ in length") from None
        if is_grid(array := array.astype(array.dtype.newbyteorder("="), copy=False)):
            return array
    raise TaichiRuntimeTypeError(
        f"{user_location()}: {name} must be a field, an ndarray or a NumPy array of numbers, not "
        f"{describe_grid(given)}"
    )


def as_coordinates(given: Any, name: str, dtype: Any, sizes: tuple[int, ...]) -> Any:
    """A field or an ndarray as it is. Data on the host is copied into a new field of vectors."""
    grid = as_grid(given, name)
    if not isinstance(grid, np.ndarray):
        if dtype is not None and as_dtype(dtype) is not grid.dtype:
            raise TaichiRuntimeTypeError(
                f"{user_location()}: {name} are of {grid.dtype}, and a field or an ndarray is used "
                f"as it is: leave out dtype={dtype}"
            )
        return grid
    if grid.ndim != 2 or grid.shape[1] not in sizes or not len(grid):
        wanted = " or ".join(f"(n, {size})" for size in sizes)
        raise ShapeError(
            f"{user_location()}: {name} must have the shape {wanted} with n at least 1, not "
            f"{grid.shape}"
        )
    copy = field(vector(grid.shape[1], float if dtype is None else dtype), len(grid))
    with np.errstate(over="ignore"):
        copy.from_numpy(grid.astype(copy.dtype._numpy, copy=False))
    return copy


def _call(method: Callable[..., None], *grids: Any) -> None:
    with viewing(*grids) as views:
        method(*(view.as_vectors() for view in views))


_call_as_constant = no_grad(_call)


def update(method: Callable[..., None], *grids: Any) -> None:
    """Refits or rebuilds. A tree has no derivatives: its queries take them from the points."""
    require_python_scope(method.__name__)
    (_call_as_constant if active_observer() else _call)(method, *grids)
