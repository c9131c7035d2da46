"""`grad_replaced`, `grad_for` and `no_grad`: functions with a custom gradient, or with none."""

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import BadValueError, TaichiRuntimeError, TaichiSyntaxError
from taichi_like._base.scope import current, user_location
from taichi_like._frontend.func import Func, plain_function
from taichi_like.ad._funcs import call_constant, call_with_gradient


class _BoundStep(functools.partial):
    """A step with its object."""

    def grad(self, *args: Any, **kwargs: Any) -> None:
        self.func.grad(*self.args, *args, **kwargs)  # type: ignore[attr-defined]


class _KeywordCall:
    """A step whose keyword-only arguments are given."""

    def __init__(self, step: "_Step", kwargs: dict[str, Any]) -> None:
        self._forward = functools.partial(step._forward, **kwargs)
        self._is_constant = step._is_constant
        self.grad = functools.partial(step.grad, **kwargs)

    def __call__(self, *args: Any) -> Any:
        return self._forward(*args)


class _Step:
    """A function that a tape records as one call, whatever kernels it launches."""

    def __init__(self, forward: Callable[..., Any], is_constant: bool) -> None:
        functools.update_wrapper(self, forward, updated=())
        self._forward = forward
        self._backward: Callable[..., Any] | None = None
        self._is_constant = is_constant
        self._origin = user_location()

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        return self if owner is None else _BoundStep(self, owner)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _core.is_building():
            return current.translation.reads.pinned(self._translate(args, kwargs))
        observer = _core.launch_observer()
        if observer is None:
            return self._forward(*args, **kwargs)
        if kwargs:
            # The backward function may name its parameters differently.
            bound = inspect.signature(self._forward).bind(*args, **kwargs)
            args, kwargs = bound.args, bound.kwargs
        return observer._run_as_one(_KeywordCall(self, kwargs) if kwargs else self, args)

    def _translate(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if not self._is_constant:
            raise TaichiSyntaxError(
                f"a kernel calls the function marked grad_replaced at {self._origin}: mark it "
                "with @ti.func too"
            )
        return call_constant(current.translation.reads.stored(self, "_forward"), args, kwargs)

    def _around(self, func: Func) -> "_MarkedFunc":
        return _MarkedFunc(func, self._is_constant)

    def _set_backward(self, backward: Any) -> None:
        if isinstance(backward, Func):
            raise BadValueError(
                f"{user_location()}: a func can be the gradient only of another: mark the function "
                f"at {self._origin} with @ti.func too"
            )
        self._backward = backward

    def grad(self, *args: Any, **kwargs: Any) -> None:
        """Runs the backward function."""
        if self._backward is not None:
            self._backward(*args, **kwargs)
        elif not self._is_constant:
            raise TaichiRuntimeError(
                f"the function marked grad_replaced at {self._origin} has no gradient: mark "
                "another with ti.ad.grad_for, or use ti.ad.no_grad"
            )


class _MarkedFunc(_Step):
    """A func with no derivative, or with a backward func."""

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._is_constant or _core.is_building():
            return super().__call__(*args, **kwargs)
        return self._forward(*args, **kwargs)  # only a pyfunc allows it

    def _translate(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._is_constant:
            return call_constant(self._forward, args, kwargs)
        if not isinstance(self._forward, Func) or not isinstance(self._backward, Func):
            raise TaichiSyntaxError(
                f"the func marked grad_replaced at {self._origin} has no gradient: mark another "
                "with ti.ad.grad_for, or use ti.ad.no_grad"
            )
        return call_with_gradient(self._forward, self._backward, args, kwargs)

    _call_in_kernel = _translate

    def _set_backward(self, backward: Any) -> None:
        if not isinstance(backward, Func):  # @ti.func may stand above grad_for
            backward = Func(plain_function(backward, "ti.ad.grad_for of a func"))
        self._backward = backward


def _mark(function: Callable[..., Any], is_constant: bool) -> _Step:
    return (_MarkedFunc if isinstance(function, Func) else _Step)(function, is_constant)


def grad_replaced(func: Callable[..., Any]) -> Any:
    """Marks a function whose gradient you write yourself, with `ti.ad.grad_for`.

    It may be a `ti.func`, or a Python function that launches kernels.
    """
    return _mark(func, is_constant=False)


def no_grad(func: Callable[..., Any]) -> Any:
    """Marks a function that is left out of differentiation, so that its results count as constants.

    It may be a `ti.func`, or a Python function that launches kernels.
    """
    return _mark(func, is_constant=True)


def grad_for(primal: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Returns a decorator that makes a function the backward pass of `primal`.

    For a Python function, the backward pass gets the same arguments, and must update the `.grad`
    fields itself. For a `ti.func`, it also gets the gradient of the result, and returns the
    gradient of each argument.

    Raises:
        ValueError: `primal` is not marked with `ti.ad.grad_replaced`.
    """
    if not isinstance(primal, _Step) or primal._is_constant:
        raise BadValueError(
            f"{user_location()}: grad_for takes a function marked ti.ad.grad_replaced, not "
            f"{getattr(primal, '__name__', primal)}"
        )

    def register(backward: Callable[..., Any]) -> Callable[..., Any]:
        primal._set_backward(backward)
        return backward

    return register
