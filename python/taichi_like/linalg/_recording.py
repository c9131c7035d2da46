"""How `ti.linalg` is recorded by a Tape.

Sparsity patterns, factorisations and iterations are hidden from the tape. It sees only ordinary
kernels that recompute the values, and a few steps with a custom gradient.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from taichi_like import _core
from taichi_like._base.scope import active_observer
from taichi_like._frontend.generic import refuse_derivatives
from taichi_like.ad._forward import FwdMode

_Result = TypeVar("_Result")


def on_tape() -> bool:
    """Whether a Tape would record a launch now."""
    observer = active_observer()
    return observer is not None and not isinstance(observer, FwdMode)


def must_record() -> bool:
    """Like `on_tape`, but raises in forward mode, which `ti.linalg` does not support."""
    if on_tape():
        return True
    refuse_derivatives()
    return False


class Step:
    """What a Tape records as one call. It may run `_forward` again."""

    _is_constant = False

    def _forward(self) -> None:
        raise NotImplementedError

    def grad(self) -> None:
        """Moves gradients from what the step wrote to what it read."""

    def __call__(self) -> None:
        self._forward()

    def record(self) -> None:
        """Runs the step on the open Tape."""
        active_observer()._run_as_one(self, ())


class _Hidden(Step):
    _is_constant = True

    def __init__(self, action: Callable[[], Any]) -> None:
        self.pending, self.results = [action], list[Any]()

    def _forward(self) -> None:
        if self.pending:
            self.results.append(_core.call_unobserved(self.pending.pop()))


def hidden(action: Callable[[], _Result]) -> _Result:
    """Runs an action once, and gives its result, which the open Tape takes for a constant."""
    step = _Hidden(action)
    step.record()
    return step.results.pop()
