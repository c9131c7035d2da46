"""Replacements for the built-ins that also take run-time values in a kernel, such as `min`."""

import builtins
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.scope import is_traced
from taichi_like._core import Expr
from taichi_like._frontend.translate.text import conversion_to_text, print_in_kernel
from taichi_like._values import ops
from taichi_like._values.dtypes import INTEGERS
from taichi_like._values.matrix import Matrix, Vector, traced_matrix


def _conversion(kind: type) -> Callable[..., Any]:
    def convert(*args: Any) -> Any:
        if len(args) == 1 and (is_traced(args[0]) or isinstance(args[0], Matrix)):
            return ops.cast(args[0], kind)
        return kind(*args)

    return convert


def _extremum(in_python: Callable[..., Any], in_kernel: Callable[..., Any]) -> Callable[..., Any]:
    def pick(*args: Any, **options: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], list | tuple) and is_traced(args[0]):
            args = tuple(args[0])
        if is_traced(args) or any(isinstance(arg, Matrix) for arg in args):
            return in_kernel(*args, **options)
        chosen = in_python(*args, **options)
        # The result has the promoted type, whichever number wins.
        has_float = any(isinstance(arg, float | np.floating) for arg in args)
        return float(chosen) if has_float and isinstance(chosen, INTEGERS) else chosen

    return pick


def _quantifier(in_python: Callable[[Any], bool]) -> Callable[[Any], Any]:
    def test(values: Any) -> Any:
        if isinstance(values, Matrix):
            return getattr(values, in_python.__name__)()
        if is_traced(values):
            return getattr(_core.value(values), in_python.__name__)()
        return in_python(values)

    return test


def _round(number: Any, *digits: Any) -> Any:
    is_ours = type(number) is Expr or isinstance(number, Matrix)
    return ops.round(number) if is_ours and not digits else round(number, *digits)


def _arithmetic(in_numpy: Callable[..., Any], in_kernel: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*args: Any, **options: Any) -> Any:
        if options or not is_traced(args):
            return in_numpy(*args, **options)
        return in_kernel(*args)

    return apply


# In Taichi these work on run-time values, because NumPy falls back to their operators.
_NUMPY_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    np.abs: operator.abs,
    np.negative: operator.neg,
    np.square: lambda x: x * x,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.mod: operator.mod,
    np.power: operator.pow,
}

# By identity, as not every callable can be hashed.
REPLACEMENTS: dict[int, Callable[..., Any]] = {
    id(int): _conversion(int),
    id(float): _conversion(float),
    id(bool): _conversion(bool),
    id(min): _extremum(min, ops.min),
    id(max): _extremum(max, ops.max),
    id(all): _quantifier(all),
    id(any): _quantifier(any),
    id(round): _round,
    id(str): conversion_to_text(str),
    id(format): conversion_to_text(format),
    id(builtins.print): print_in_kernel,
    id(Matrix): traced_matrix,
    id(Vector): traced_matrix,
    **{id(theirs): _arithmetic(theirs, ours) for theirs, ours in _NUMPY_ARITHMETIC.items()},
}
