"""Checks gradients against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from taichi_like._base.errors import BadValueError, GradientCheckError, TaichiTypeError
from taichi_like._base.scope import user_location
from taichi_like._interop.arguments import gradient_of
from taichi_like._interop.libraries import is_tensor
from taichi_like._storage.field import Field, placed_fields
from taichi_like._storage.ndarray import Ndarray
from taichi_like._storage.struct_field import StructField
from taichi_like.ad._cells import ActiveCells

_DIRECTIONS = 3
# Long steps suffer truncation error and short ones rounding error, so the best of several is used.
_STEP_FACTORS = (1, 0.1, 10, 0.01)


def require_gradient(grid: Any, role: str) -> None:
    """Raises unless it is a field, an ndarray or a tensor that has been given a `.grad`."""
    if is_tensor(grid):
        if not grid.requires_grad:
            raise BadValueError(
                f"{user_location()}: {role} has no gradient: make it with requires_grad=True"
            )
        gradient_of(grid)  # which makes it
        return
    if not isinstance(grid, Field | Ndarray) or isinstance(grid, StructField):
        raise TaichiTypeError(
            f"{user_location()}: {role} is a field of numbers, an ndarray or a tensor, not "
            f"{type(grid).__name__}"
        )
    gradient = grid.grad
    if gradient is None or (isinstance(gradient, Field) and gradient._snode is None):
        raise BadValueError(
            f"{user_location()}: {role} has no gradient: make it with a float type and "
            "needs_grad=True, or call ti.root.lazy_grad()"
        )


def _read(grid: Any) -> np.ndarray:
    if is_tensor(grid):
        return grid.numpy(force=True).copy()
    return grid.copy() if isinstance(grid, np.ndarray) else grid.to_numpy()


def _copy_of(grid: Any) -> np.ndarray | ActiveCells:
    is_sparse = isinstance(grid, Field) and grid.snode._native() is not None
    return ActiveCells(grid) if is_sparse else _read(grid)


def _write(grid: Any, values: np.ndarray | ActiveCells) -> None:
    if isinstance(values, ActiveCells):
        values.restore(grid)
    elif isinstance(grid, np.ndarray):
        grid[...] = values
    elif is_tensor(grid):
        grid.data.copy_(grid.new_tensor(values))
    else:
        grid.from_numpy(values)


class GradientCheck:
    """Remembers the state at the start of a tape, to run it again from nearby states."""

    def __init__(self, loss: Any, parameters: Sequence[Any], is_cleared: bool) -> None:
        self._loss = loss
        if isinstance(parameters, Field | Ndarray):
            raise TaichiTypeError(f"{user_location()}: a gradient check takes a list, as in [x]")
        self._parameters = list(parameters)
        for parameter in self._parameters:
            require_gradient(parameter, "a parameter of a gradient check")
        self._start: dict[int, tuple[Any, np.ndarray | ActiveCells]] = {}
        for grid in (*placed_fields(), loss, *self._parameters):
            self._remember(grid)
        self._first_values = [_read(parameter) for parameter in self._parameters]
        self._earlier_gradients = [
            0 if is_cleared and isinstance(parameter, Ndarray) else _read(parameter.grad)
            for parameter in self._parameters
        ]

    def _remember(self, grid: Any) -> None:
        if id(grid) not in self._start:
            self._start[id(grid)] = grid, _copy_of(grid)

    def notice(self, args: Sequence[Any]) -> None:
        """Remembers the arrays that a kernel is about to get, if they are new."""
        for arg in args:
            is_writable = isinstance(arg, np.ndarray) and arg.flags.writeable
            # torch refuses to write a tensor that repeats its entries.
            if isinstance(arg, Ndarray) or is_writable or (is_tensor(arg) and all(arg.stride())):
                self._remember(arg)

    def _type_of(self, grid: Any) -> np.dtype:
        return self._start[id(grid)][1].dtype

    def _loss_at(self, simulate: Callable[[], Any], parameter: Any, values: np.ndarray) -> float:
        for grid, start in self._start.values():
            _write(grid, start)
        _write(parameter, values)
        simulate()
        return float(_read(self._loss).item())

    def _compare(
        self, simulate: Callable[[], Any], k: int, gradient: np.ndarray, tolerance: float
    ) -> tuple[float, float, float]:
        """The largest relative error, and the two slopes that have it."""
        parameter, start = self._parameters[k], self._first_values[k]
        rounding = max(np.finfo(self._type_of(grid)).eps for grid in (parameter, self._loss))
        step = float(rounding) ** (1 / 3) * (
            float(np.sqrt(np.mean(np.square(start, dtype=float)))) or 1
        )
        generator = np.random.default_rng(0)
        worst = (0.0, 0.0, 0.0)
        for _ in range(_DIRECTIONS):
            direction = generator.standard_normal(start.shape)
            direction /= np.abs(direction).max()
            trials = []
            for factor in _STEP_FACTORS:
                ends = [
                    (start + s * factor * step * direction).astype(start.dtype) for s in (1, -1)
                ]
                above, below = (self._loss_at(simulate, parameter, np.asarray(end)) for end in ends)
                moved = ends[0].astype(float) - ends[1]
                predicted, measured = float(np.sum(gradient * moved)), above - below
                # A slope can be small by chance, so errors count against a typical one.
                typical = max(float(np.linalg.norm(np.ravel(gradient * moved))), abs(measured))
                noise = 4 * float(rounding) * max(abs(above), abs(below))
                error = max(abs(predicted - measured) - noise, 0) / (typical or 1)
                length = 2 * factor * step
                if factor == 1 or typical * tolerance > noise:
                    trials.append(
                        (np.nan_to_num(error, nan=np.inf), predicted / length, measured / length)
                    )
                if trials and min(trials)[0] < tolerance / 10:
                    break
            worst = max(worst, min(trials))
        return worst

    def run(self, simulate: Callable[[], Any], tolerance: float | None = None) -> list[float]:
        """The relative error of each parameter's gradient. The state ends as it is now."""
        final = [(grid, _copy_of(grid)) for grid, _ in self._start.values()]
        errors = []
        try:
            for k, parameter in enumerate(self._parameters):
                is_f64 = self._type_of(parameter) == self._type_of(self._loss) == np.float64
                allowed = (1e-5 if is_f64 else 2e-2) if tolerance is None else tolerance
                gradient = _read(parameter.grad).astype(float) - self._earlier_gradients[k]
                error, predicted, measured = self._compare(simulate, k, gradient, allowed)
                if error > allowed:
                    raise GradientCheckError(
                        f"{user_location()}: along a random direction, the gradient of parameter "
                        f"{k} gives the slope {predicted:.6g} and finite differences give "
                        f"{measured:.6g}. Look for a kink in the loss, a wrong gradient of your "
                        "own, or a value that passes through Python."
                    )
                errors.append(float(error))
        finally:
            for grid, values in final:
                _write(grid, values)
        return errors
