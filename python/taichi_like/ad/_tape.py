"""Reverse mode: recording kernel calls, and running their adjoints from the last to the first."""

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from taichi_like import _core
from taichi_like._errors import BadValueError, TaichiRuntimeError
from taichi_like._field import Field
from taichi_like._parameters import Derivative
from taichi_like._runtime import current_context, on_reset
from taichi_like._scope import require_python_scope, user_location
from taichi_like.ad._check import GradientCheck, require_gradient
from taichi_like.ad._observer import Observer, fill_unobserved
from taichi_like.ad._snapshot import Snapshot

# Each tape between its start and the end of its backward pass, with its thread.
_open_tapes: "weakref.WeakKeyDictionary[Tape, int]" = weakref.WeakKeyDictionary()
_opening = threading.Lock()


@on_reset
def _forget_tapes() -> None:
    with _opening:
        _open_tapes.clear()


def clear_all_gradients() -> None:
    """Zeroes `.grad` of every field. Those of ndarrays stay as they are."""
    require_python_scope("ti.ad.clear_all_gradients")
    _core.clear_derivatives(current_context(), Derivative.GRAD)


class Tape(Observer):
    """Differentiates `loss`, a field, ndarray or tensor of one element, by all its block reads.

    Entering zeroes the loss and, with `clear_gradients`, the gradients of all fields. Leaving runs
    the adjoints of the block's kernels backwards. `validation` raises where a value is overwritten
    after it was read. `grad_check` lists fields whose gradients to compare with finite differences.
    """

    def __init__(
        self,
        loss: Any = None,
        clear_gradients: bool = True,
        validation: bool = False,
        grad_check: Sequence[Any] | None = None,
    ) -> None:
        self.loss = loss
        self.clear_gradients = clear_gradients
        self.validation = validation
        self.grad_check = grad_check
        self.calls: list[tuple[Any, tuple[Any, ...]]] = []
        # For the launches among them, the Python values that each kernel read.
        self._versions: dict[int, _core.Version] = {}
        self._validator: _core.Validator | None = None
        self._check: GradientCheck | None = None
        self._is_spent = False
        self._snapshots: list[tuple[int, Snapshot]] = []  # each after so many calls

    @property
    def modes(self) -> list[str]:
        """How each of `calls` ran: "plain", "validated", or "replaced" by a gradient of its own."""
        own = "validated" if self.validation else "plain"
        return [own if type(step) is _core.Launcher else "replaced" for step, _ in self.calls]

    def _require_loss(self) -> None:
        loss = self.loss
        require_gradient(loss, "the loss of a Tape")
        shape = tuple(loss.shape) + getattr(loss, "_element", ())
        if math.prod(shape) != 1:
            raise BadValueError(
                f"{user_location()}: the loss of a Tape is one number, not of shape {shape}: add "
                "its elements up in a field of shape ()"
            )

    def _open(self) -> None:
        """Keeps a tape from clearing the gradients that another thread's is computing."""
        own_thread = threading.get_ident()
        with _opening:
            for other, thread in _open_tapes.items():
                if thread != own_thread and (self.clear_gradients or other.clear_gradients):
                    raise TaichiRuntimeError(
                        f"{user_location()}: another thread's Tape, of {other._origin}, is open, "
                        "and one would clear the other's gradients: give both "
                        "clear_gradients=False, or run them in turn"
                    )
            _open_tapes[self] = own_thread

    def _close(self) -> None:
        with _opening:
            _open_tapes.pop(self, None)

    def __enter__(self) -> "Tape":
        self._require_alone()
        if self._is_spent:
            raise TaichiRuntimeError(f"{user_location()}: a Tape records once: make another")
        self._require_loss()
        self._open()
        self._is_spent = True
        try:
            self._start()
        except BaseException:
            self._close()
            raise
        return self

    def _start(self) -> None:
        if self.clear_gradients:
            clear_all_gradients()
        fill_unobserved(self.loss, 0)
        if self.grad_check:
            self._check = GradientCheck(self.loss, self.grad_check)
        self._validator = _core.Validator() if self.validation else None
        _core.observe_launches(self)

    def __call__(self, launcher: _core.Launcher, args: tuple[Any, ...]) -> Any:
        if self._check is not None:
            self._check.notice(args)
        if self._is_suspended:
            return launcher._launch_as(None, None, *args)
        version = launcher._version(*args)
        result = launcher._launch_as(self._validator, version, *args)
        self._versions[len(self.calls)] = version
        self.calls.append((launcher, launcher._definition.remember(args)))
        return result

    def _run_as_one(self, step: Any, args: tuple[Any, ...]) -> Any:
        """Runs a step that has a gradient of its own, and records it instead of its kernels."""
        if self._is_suspended:
            return step._forward(*args)
        self._is_suspended = True
        try:
            result = step._forward(*args)
        finally:
            self._is_suspended = False
        self.calls.append((step, args))
        return result

    def _preserve(self, *fields: Field) -> None:
        if self._is_suspended and self.calls:
            _core.forbid_in_capture(
                "a build after a tape's first kernel", "build first, or do not capture this tape"
            )
            self._snapshots.append((len(self.calls), Snapshot(fields)))

    def __exit__(self, kind: type | None, *details: Any) -> None:
        _core.observe_launches(None)
        self._validator = None
        check, self._check = self._check, None
        try:
            if kind is None:
                self._run_backwards(check)
        finally:
            self._versions.clear()
            self._close()

    def _run_backwards(self, check: GradientCheck | None) -> None:
        fill_unobserved(self.loss.grad, 1)
        earlier, self._snapshots = self._snapshots, []
        latest = Snapshot({id(f): f for _, kept in earlier for f in kept.fields}.values())
        for number, (step, args) in reversed(list(enumerate(self.calls))):
            while earlier and earlier[-1][0] > number:
                earlier.pop()[1].restore()
            if type(step) is _core.Launcher:
                step._launch_as(Derivative.GRAD, self._versions[number], *args)
            else:
                step.grad(*args)
        latest.restore()
        if check is not None:
            check.run(self._replay)

    def _replay(self) -> None:
        for number, (step, args) in enumerate(self.calls):
            if type(step) is _core.Launcher:
                step._launch_as(None, self._versions[number], *args)
            else:
                step(*args)


def check_gradients(
    simulate: Callable[[], Any],
    loss: Any,
    parameters: Sequence[Any],
    tolerance: float | None = None,
) -> list[float]:
    """Compares the gradients of `loss` with central differences, along a few random directions.

    `simulate` is called many times, each from the state in which it was first called. Gives the
    relative error for each parameter, and raises GradientCheckError if one exceeds `tolerance`,
    which defaults to 1e-5 in f64 and 2e-2 in f32. Afterwards, all is as a Tape would leave it.
    """
    with Tape(loss, grad_check=parameters) as tape:
        check = tape._check
        simulate()
        tape._check = None
    return [] if check is None else check.run(simulate, tolerance)
