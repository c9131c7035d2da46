"""Helpers for the package's own kernels, whose parameters accept both fields and arrays."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from taichi_like._base.errors import (
    ArrayMismatchError,
    BadValueError,
    TaichiRuntimeTypeError,
    UnsupportedFeatureError,
)
from taichi_like._base.scope import active_observer, user_location
from taichi_like._frontend.annotations import NdarrayType, Template
from taichi_like._frontend.kernel import kernel
from taichi_like._frontend.source import Source
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import Ndarray
from taichi_like._values.dtypes import BY_NUMPY, INTEGERS, DataType, f64, i32, i64
from taichi_like._values.iteration import grouped
from taichi_like._values.ops import atomic_add

if TYPE_CHECKING:
    Grid: TypeAlias = Any
    Static: TypeAlias = Any
    Long: TypeAlias = int
else:
    Grid = Template()  # a field, an ndarray, a NumPy array, or None
    Static = Template()
    Long = i64

# Indices are i32, and the last tile of a loop reaches a little past the end.
MOST_ITEMS = 2**31 - 2**20

_ARRAYS = (Ndarray, np.ndarray)


class GenericKernel:
    """A kernel that is instantiated for each mix of fields and arrays in its `Grid` parameters.

    Its `int` parameters are i32 and its `float` ones f64, whatever the default types are.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function: Any = function
        self._source = Source.of(function)  # now, in case an upgrade replaces the file
        self._annotations = inspect.get_annotations(function)
        self._grids = [k for k, kind in enumerate(self._annotations.values()) if kind is Grid]
        self._kernels: dict[tuple[bool, ...], Callable[..., Any]] = {}

    def __call__(self, *args: Any) -> Any:
        self._check_scope()
        return self._kernel_for(args)(*args)

    def bind(self, *args: Any) -> Callable[[], Any]:
        """Returns a function that makes this launch, with the instance already chosen."""
        self._check_scope()
        return functools.partial(self._kernel_for(args), *args)

    def _check_scope(self) -> None:
        refuse_derivatives()

    def _kernel_for(self, args: tuple[Any, ...]) -> Callable[..., Any]:
        are_arrays = tuple([isinstance(args[k], _ARRAYS) for k in self._grids])
        if are_arrays not in self._kernels:
            original, choices = self._function, iter(are_arrays)
            twin = types.FunctionType(original.__code__, original.__globals__)
            twin.__annotations__ = {
                name: NdarrayType()
                if kind is Grid and next(choices)
                else {int: i32, float: f64}.get(kind, kind)
                for name, kind in self._annotations.items()
            }
            self._kernels[are_arrays] = kernel(twin)
        return self._kernels[are_arrays]


class DifferentiableKernel(GenericKernel):
    """A GenericKernel that a Tape may record."""

    def _check_scope(self) -> None:
        pass


def refuse_derivatives() -> None:
    """Raises inside a Tape or a FwdMode, which would otherwise give wrong derivatives."""
    if observer := active_observer():
        raise UnsupportedFeatureError(
            f"{user_location()}: ti.algorithms, build_from_ndarray and making geometry have no "
            "derivatives, and the rest of ti.linalg has them only under a Tape: call this outside "
            f"the {type(observer).__name__}, or under ti.ad.no_grad or ti.ad.grad_replaced"
        )


def origin(grid: Any) -> int:
    """The lowest index of a grid with one axis."""
    return grid._lowest_index()[0] if isinstance(grid, Field) else 0


@GenericKernel
def copy_list(source: Grid, target: Grid) -> None:
    """Copies between grids with one axis and one length, and converts the type."""
    for i in range(target.shape[0]):
        target[i + origin(target)] = source[i + origin(source)]


def require_writable(grid: Any, what: str) -> None:
    """Raises for a read-only array. The kernel's own error would name an internal parameter."""
    if isinstance(grid, np.ndarray) and not grid.flags.writeable:
        raise ArrayMismatchError(f"{user_location()}: {what} cannot be read-only: pass a copy()")


def describe_list(grid: Any, what: str) -> tuple[int, DataType, tuple[int, ...]]:
    """The length, scalar type and element shape of a grid with one axis. It raises for others."""
    if isinstance(grid, Field | Ndarray) and len(grid.shape) == 1:
        return checked_count(grid.shape[0], f"the length of {what}"), grid.dtype, grid._element
    if isinstance(grid, np.ndarray) and grid.ndim == 1 and grid.dtype in BY_NUMPY:
        return checked_count(len(grid), f"the length of {what}"), BY_NUMPY[grid.dtype], ()
    given = type(grid).__name__ + (f" of shape {grid.shape}" if hasattr(grid, "shape") else "")
    given += f" and type {grid.dtype}" if isinstance(grid, np.ndarray) else ""
    raise TaichiRuntimeTypeError(
        f"{user_location()}: {what} must be a field, an ndarray or a NumPy array of numbers with "
        f"one axis, not {given}"
    )


def checked_count(value: Any, what: str, least: int = 0, most: int = MOST_ITEMS) -> int:
    """The value as an int, if it is a whole number in the range."""
    if not isinstance(value, INTEGERS) or not least <= value <= most:
        raise BadValueError(
            f"{user_location()}: {what} must be a whole number from {least} to {most}, "
            f"not {value!r}"
        )
    return int(value)


def chunks_of(length: int, size: int) -> int:
    """How many chunks of this size cover the length."""
    return -(-length // size)


@kernel
def count_active(x: Template) -> i64:  # type: ignore[valid-type]
    """The number of the field's cells that a loop visits."""
    count = i64(0)
    for _ in grouped(x):
        atomic_add(count, 1)
    return count
