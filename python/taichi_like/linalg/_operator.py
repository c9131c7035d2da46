"""A matrix that is given by a kernel."""

import inspect
from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import ShapeError, TaichiRuntimeTypeError
from taichi_like._base.scope import user_location


class LinearOperator:
    """A matrix given by a kernel `matvec_kernel(x, Ax)` that sets `Ax` to its product with `x`."""

    def __init__(self, matvec_kernel: Callable[[Any, Any], Any]) -> None:
        if not callable(matvec_kernel):
            raise TaichiRuntimeTypeError(
                f"{user_location()}: a LinearOperator takes a kernel of x and Ax, not "
                f"{type(matvec_kernel).__name__}"
            )
        self._matvec = matvec_kernel
        if inspect.isfunction(matvec_kernel):
            try:
                inspect.signature(matvec_kernel, follow_wrapped=False).bind(None, None)
            except TypeError:
                raise TaichiRuntimeTypeError(
                    f"{user_location()}: {matvec_kernel.__name__} must take two arguments, and "
                    "write its result to the second"
                ) from None

    def matvec(self, x: Any, Ax: Any) -> None:
        """Sets Ax to the product with x."""
        if x.shape != Ax.shape:
            raise ShapeError(
                f"{user_location()}: x and Ax need one shape, not {x.shape} and {Ax.shape}"
            )
        self._matvec(x, Ax)

    def _is_one_kernel(self) -> bool:
        """A recording would skip any Python around the kernel."""
        callee = getattr(self._matvec, "func", self._matvec)
        return isinstance(callee, _core.Launcher) and type(self).matvec is LinearOperator.matvec


def can_record(operator: Any) -> bool:
    """Whether a capture of its product would miss nothing."""
    return isinstance(operator, LinearOperator) and operator._is_one_kernel()


def as_operator(given: Any) -> Any:
    """What has a `matvec` as it is, a kernel as a LinearOperator, and anything else as None."""
    return given if hasattr(given, "matvec") else LinearOperator(given) if callable(given) else None
