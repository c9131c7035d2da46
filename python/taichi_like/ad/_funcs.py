"""Derivatives inside a kernel: `gradient` and its like, and calls of funcs with custom or no
gradient.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._base.scope import current, user_location
from taichi_like._core import Expr
from taichi_like._frontend.func import Func, is_method
from taichi_like._frontend.translate.frame import is_numeric, leaves_of, map_leaves
from taichi_like._frontend.translate.python_code import call
from taichi_like._values.dtypes import cast_to, holds_floats


def _call(function: Any, args: Sequence[Any], kwargs: dict[str, Any] | None = None) -> Any:
    return call(current.translation.frame, function, list(args), kwargs or {})


def _call_to_differentiate(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    translation = current.translation
    translation.open_derivatives += 1
    result = _call(function, args, kwargs)
    translation.open_derivatives -= 1
    return result


def _as_floats(value: Any, what: str) -> Expr:
    value = current.translation.reads.expanded(value)
    if not is_numeric(value):
        given = "None" if value is None else f"a {type(value).__name__}"
        raise TaichiTypeError(f"{what} must be a scalar, a vector or a matrix, not {given}")
    value = _core.value(value)
    return value if holds_floats(value) else cast_to(value, float)


def call_constant(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls a function in a kernel. Neither its result nor what it writes has a derivative."""
    results = []
    _core.with_constant_writes(lambda: results.append(_call(function, args, kwargs)))
    return map_leaves(lambda x: _core.detached(x) if holds_floats(x) else x, results[0])


def call_with_gradient(
    forward: Func, backward: Func, args: Sequence[Any], kwargs: dict[str, Any]
) -> Expr:
    """Calls `forward` in a kernel, and takes its derivatives from the func `backward`."""
    name, reads = f"`{forward._function.__name__}`", current.translation.reads
    reads.root(forward._function, owner=forward._function)
    reads.items(reads.stored(forward._function, "__defaults__") or ())
    given = [_core.value(x) if holds_floats(x) else x for x in forward._bind(args, kwargs)]
    names = list(forward._annotations[0])
    first = int(bool(given) and is_method(forward._function) and not is_numeric(given[0]))
    positions = [k for k, argument in enumerate(given) if holds_floats(argument)]
    for k in range(first, len(given)):
        if k not in positions and any(map(holds_floats, leaves_of(given[k]))):
            raise TaichiTypeError(
                f"{name} has a gradient of its own, so '{names[k]}' cannot be a "
                f"{type(given[k]).__name__}: pass its members one by one"
            )

    def run_forward(held: list[Expr]) -> Expr:
        replaced = dict(zip(positions, held, strict=True))
        result = _call(forward, [replaced.get(k, x) for k, x in enumerate(given)])
        return _as_floats(result, f"the result of {name}, which has a gradient of its own,")

    def run_backward(seed: Expr) -> list[Expr]:
        if len(backward._annotations[0]) != len(given) + 1:
            raise TaichiTypeError(
                f"the backward func of {name} must take ({', '.join([*names, 'gradient'])})"
            )
        result = _call_to_differentiate(backward, [*given, seed], {})
        gradients = result if isinstance(result, tuple | list) else [result]
        if result is None or len(gradients) != len(given) - first:
            raise TaichiTypeError(
                f"the backward func of {name} must return a gradient, or None, for each of "
                f"({', '.join(names[first:])})"
            )
        return [
            _gradient_like(given[k], gradients[k - first], f"the gradient of '{names[k]}'")
            for k in positions
        ]

    return _core.with_gradient([given[k] for k in positions], run_forward, run_backward, name)


def _gradient_like(argument: Expr, gradient: Any, what: str) -> Expr:
    if gradient is None:
        zeros = _core.concatenate([0] * math.prod(argument._shape), argument._type)
        return _core.reshape(zeros, argument._shape)
    gradient = _as_floats(gradient, what)
    if gradient._shape != argument._shape:
        raise TaichiTypeError(f"{what} must have shape {argument._shape}, not {gradient._shape}")
    return gradient


class _Derivative:
    """A derivative of a function by its first argument. Kernels call it like a func."""

    def __init__(self, function: Any, kind: str) -> None:
        if not callable(function) or isinstance(
            getattr(function, "func", function), _core.Launcher
        ):
            raise TaichiTypeError(
                f"{user_location()}: ti.ad.{kind} takes a ti.func, not {function!r}"
            )
        self._function, self._kind = function, kind
        self._name = getattr(function, "__name__", "the function")
        self.__name__ = f"{kind}({self._name})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Expr:
        if not _core.is_building():
            raise TaichiSyntaxError(
                f"{user_location()}: ti.ad.{self.__name__} can be called only from a kernel or a "
                "func: to differentiate kernels, use a ti.ad.Tape"
            )
        return self._call_in_kernel(args, kwargs)

    def _call_in_kernel(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Expr:
        if not args:
            raise TaichiTypeError(f"{self.__name__} takes the point as its first argument")
        function = current.translation.reads.stored(self, "_function")
        x = _as_floats(args[0], f"the first argument of {self.__name__}")
        what, size = f"`{self._name}`, under ti.ad.{self._kind},", math.prod(x._shape)
        shapes = []

        def evaluate(point: Expr) -> Expr:
            result = _call_to_differentiate(function, [point, *args[1:]], kwargs)
            result = _as_floats(result, f"the result of {what}")
            if result._shape and self._kind != "jacobian":
                raise TaichiTypeError(
                    f"{what} must return a scalar, not shape {result._shape}: use ti.ad.jacobian"
                )
            shapes.append(result._shape)
            return result

        def slopes(point: Expr) -> Expr:
            return _core.jacobian(point, evaluate, what)

        if self._kind == "hessian":
            second = _core.jacobian(x, slopes, what)
            return _symmetric(second, size) if x._shape else _core.reshape(second, ())
        first = slopes(x)
        if self._kind == "gradient":
            return _core.reshape(first, x._shape)
        return _core.reshape(first, tuple(math.prod(s) for s in (shapes[0], x._shape) if s))


def _symmetric(matrix: Expr, size: int) -> Expr:
    """The upper triangle and its mirror image, so that the lower one is never computed."""
    entries = [matrix[min(i, j), max(i, j)] for i in range(size) for j in range(size)]
    return _core.reshape(_core.concatenate(entries, matrix._type), (size, size))


def gradient(func: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a func that computes the gradient of `func` with respect to its first argument.

    `func` must return a scalar. The new func takes the same arguments, and its result has the shape
    of the first: a scalar, a vector or a matrix. Call it from a kernel.

    Example::

        @ti.func
        def energy(stretch):
            return 0.5 * stretch.norm_sqr()

        @ti.kernel
        def force(stretch: ti.math.vec2) -> ti.math.vec2:
            return -ti.ad.gradient(energy)(stretch)

        assert force([1, 2]).to_list() == [-1, -2]
    """
    return _Derivative(func, "gradient")


def hessian(func: Callable[..., Any]) -> Callable[..., Any]:
    """Like `gradient`, but the new func returns the n x n matrix of second derivatives.

    n is the number of entries of the first argument. Those of a matrix are taken row by row.
    """
    return _Derivative(func, "hessian")


def jacobian(func: Callable[..., Any]) -> Callable[..., Any]:
    """Like `gradient`, for a `func` that may return a vector or a matrix.

    The Jacobian has a row for each entry of the result, and a column for each entry of the first
    argument. A scalar result or argument contributes no axis.
    """
    return _Derivative(func, "jacobian")
