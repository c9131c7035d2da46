"""Reverse mode: recording kernel calls, and running their adjoints from the last to the first."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import BadValueError, TaichiRuntimeError
from taichi_like._base.runtime import current_context, sync
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.parameters import Derivative
from taichi_like._storage.dense import Dense
from taichi_like._values.dtypes import NUMBERS
from taichi_like.ad._check import GradientCheck, require_gradient
from taichi_like.ad._observer import Observer, fill_unobserved


def clear_all_gradients() -> None:
    """Sets the `.grad` of every field to zero. The gradients of ndarrays are left alone."""
    require_python_scope("ti.ad.clear_all_gradients")
    _core.clear_derivatives(current_context(), Derivative.GRAD)


class Tape(Observer):
    """Computes the gradient of a loss by reverse-mode differentiation of a `with` block.

    Entering the block sets the loss to zero. Leaving it runs the adjoints of the block's kernels in
    reverse order, which adds the derivative of the loss to the `.grad` of everything that they
    read.

    Args:
        loss: A field, ndarray or tensor with one element and a gradient.
        clear_gradients: First zero the gradients of all fields, and of the ndarrays that the block
            uses.
        validation: Accepted for Taichi programs. Kernels may overwrite values here, so there is
            nothing to validate.
        grad_check: Fields whose gradients to compare with finite differences.
        memory_GB: The most memory for saving values that kernels overwrite. Beyond it, they are
            computed again during the backward pass.

    Raises:
        ValueError: The loss has no gradient, or more than one element.
        NotDifferentiableError: A kernel in the block cannot be differentiated.
        GradientCheckError: A gradient in `grad_check` disagrees with finite differences.

    Example::

        x = ti.field(float, shape=10, needs_grad=True)
        energy = ti.field(float, shape=(), needs_grad=True)
        x.fill(3)

        @ti.kernel
        def add_energy():
            for i in x:
                energy[None] += x[i] ** 2

        with ti.ad.Tape(energy):
            add_energy()
        assert x.grad[0] == 6
    """

    _is_reverse = True
    _native: _core.Tape

    def __init__(
        self,
        loss: Any = None,
        clear_gradients: bool = True,
        validation: bool = False,
        grad_check: Sequence[Any] | None = None,
        *,
        memory_GB: float | None = None,
    ) -> None:
        if memory_GB is not None and not (
            isinstance(memory_GB, NUMBERS) and 0 <= memory_GB < 2**30
        ):
            raise BadValueError(
                f"{user_location()}: memory_GB is a size, such as 0.5, not {memory_GB!r}"
            )
        self.loss = loss
        self.clear_gradients = clear_gradients
        self.validation = validation
        self.grad_check = grad_check
        self.calls: list[tuple[Any, tuple[Any, ...]]] = []
        self._budget = None if memory_GB is None else int(memory_GB * 2**30)
        self._repeats: list[Callable[[], Any]] = []  # the calls, for a gradient check
        self._check: GradientCheck | None = None
        self._is_spent = False

    @property
    def kept_bytes(self) -> int:
        """The peak memory that was used to save overwritten values."""
        return self._native.statistics()[0] if self._is_spent else 0

    @property
    def repeated_launches(self) -> int:
        """How many launches the backward pass ran again to stay within `memory_GB`."""
        return self._native.statistics()[1] if self._is_spent else 0

    @property
    def modes(self) -> list[str]:
        """How each recorded call ran: "plain", "validated", or "replaced" by a custom gradient."""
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

    def __enter__(self) -> "Tape":
        self._require_alone()
        if self._is_spent:
            raise TaichiRuntimeError(f"{user_location()}: a Tape records once: make another")
        self._require_loss()
        self._native = self._begin(_core.Tape.begin, self.clear_gradients, self._budget)
        self._is_spent = True
        try:
            _core.call_unobserved(self._start)
        except BaseException:
            self._native.close()
            raise
        _core.observe_launches(self)
        return self

    def _start(self) -> None:
        fill_unobserved(self.loss, 0)
        if isinstance(self.loss, Dense):
            self._native.include(getattr(self.loss, "_whole", self.loss)._storage)
        if self.grad_check:
            self._check = GradientCheck(self.loss, self.grad_check, self.clear_gradients)

    def __call__(self, launcher: _core.Launcher, args: tuple[Any, ...]) -> Any:
        if self._check is not None:
            self._notice(launcher, args)
        result = super().__call__(launcher, args)
        if not self._is_suspended:
            self.calls.append((launcher, args))
        return result

    def _notice(self, launcher: _core.Launcher, args: tuple[Any, ...]) -> None:
        _core.call_unobserved(functools.partial(self._check.notice, args))  # type: ignore[union-attr]
        if not self._is_suspended:
            version, kept = launcher._version(*args), launcher._definition.remember(args)
            self._repeats.append(functools.partial(launcher._launch_as, False, version, *kept))

    def _note_host_write(self, method: Callable[..., None], *args: Any) -> None:
        if self._check is not None and not self._is_suspended:
            self._repeats.append(functools.partial(method, *copy.deepcopy(args)))

    def _run_as_one(self, step: Any, args: tuple[Any, ...]) -> Any:
        result = super()._run_as_one(step, args)
        if not self._is_suspended:
            self.calls.append((step, args))
            if self._check is not None:
                self._repeats.append(functools.partial(step, *args))
        return result

    def __exit__(self, kind: type | None, *details: Any) -> None:
        _core.observe_launches(None)
        check, self._check = self._check, None
        repeats, self._repeats = self._repeats, []
        try:
            self._native.stop()
            if kind is not None:
                return
            fill_unobserved(self.loss.grad, 1)
            self._native.run_backwards()
            if _has_foreign_gradients(self.calls):
                sync()  # another library's stream knows nothing of the adjoints
        finally:
            self._native.close()
        if check is not None:
            check.run(lambda: [repeat() for repeat in repeats])


def _has_foreign_gradients(calls: list[tuple[Any, tuple[Any, ...]]]) -> bool:
    is_on_gpu = _core.gpu_of(current_context()) is not None
    return is_on_gpu and any(
        hasattr(type(arg), "__dlpack__") and not isinstance(arg, Dense)
        for _, args in calls
        for arg in args
    )


def check_gradients(
    simulate: Callable[[], Any],
    loss: Any,
    parameters: Sequence[Any],
    tolerance: float | None = None,
) -> list[float]:
    """Compares a tape's gradients with central finite differences, along a few random directions.

    Afterwards, fields and gradients are as a `Tape` around `simulate` would leave them.

    Args:
        simulate: Launches the kernels that compute the loss. It is called many times, each time
            from the same state.
        loss: As for `Tape`.
        parameters: The fields, ndarrays or tensors whose gradients to check.
        tolerance: The largest relative error. By default it is 1e-5 in f64 and 2e-2 in f32.

    Returns:
        The relative error for each parameter.

    Raises:
        GradientCheckError: An error exceeds the tolerance.
    """
    with Tape(loss, grad_check=parameters) as tape:
        check = tape._check
        simulate()
        tape._check = None
    return [] if check is None else check.run(simulate, tolerance)
