"""Python functions whose gradient the user gives, or that have none."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._errors import BadValueError, TaichiRuntimeError
from taichi_like._scope import user_location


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
        observer = _core.launch_observer()
        if observer is None or _core.is_building():
            return self._forward(*args, **kwargs)
        if kwargs:
            # The backward function may name its parameters differently.
            bound = inspect.signature(self._forward).bind(*args, **kwargs)
            args, kwargs = bound.args, bound.kwargs
        return observer._run_as_one(_KeywordCall(self, kwargs) if kwargs else self, args)

    def grad(self, *args: Any, **kwargs: Any) -> None:
        """Runs the backward function."""
        if self._backward is not None:
            self._backward(*args, **kwargs)
        elif not self._is_constant:
            raise TaichiRuntimeError(
                f"the function marked grad_replaced at {self._origin} has no gradient: mark "
                "another with ti.ad.grad_for, or use ti.ad.no_grad"
            )


def grad_replaced(func: Callable[..., Any]) -> Any:
    """Marks a function that launches kernels, and whose gradient `grad_for` will give."""
    return _Step(func, is_constant=False)


def no_grad(func: Callable[..., Any]) -> Any:
    """Marks a function whose kernels are not differentiated."""
    return _Step(func, is_constant=True)


def grad_for(primal: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes the function below the gradient of `primal`. It gets the same arguments."""
    if not isinstance(primal, _Step) or primal._is_constant:
        raise BadValueError(
            f"{user_location()}: grad_for takes a function marked ti.ad.grad_replaced, not "
            f"{getattr(primal, '__name__', primal)}"
        )

    def register(backward: Callable[..., Any]) -> Callable[..., Any]:
        primal._backward = backward
        return backward

    return register
