"""What the iterative solvers share. The iterations themselves are written in C++."""

from collections.abc import Callable
from typing import Any, NamedTuple

from taichi_like import _core
from taichi_like._base.errors import BadValueError, CaptureError
from taichi_like._base.scope import user_location
from taichi_like._frontend.capture import capture
from taichi_like._frontend.library import library
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.dtypes import NUMBERS, DataType, f64
from taichi_like.linalg._common import warn

Ending = _core.Ending
Method = _core.Method
Operator = Callable[[int, int], Any]  # takes the numbers of two work vectors
MOST_RESTART = 10_000


class System(NamedTuple):
    """See taichi_like/library/solvers/krylov.h."""

    b: _core.Items
    x: _core.Items
    state: _core.Items
    vector: Callable[[int], _core.Items]
    multiply: Operator
    weights: _core.Items | None = None
    precondition: Operator | None = None
    multiply_and_project: Operator | None = None
    find_residual: Callable[[int], Any] | None = None
    record: Callable[[Callable[[], None]], Any] | None = None


class Outcome(NamedTuple):
    """How a solve ended. `residual` is the norm of b - A x."""

    ending: Ending
    iterations: int
    residual: float


def new_state() -> Ndarray:
    """The scalars of a solve."""
    return ndarray(f64, _core.solver_state_size)


def record(steps: Callable[[], None]) -> Callable[[], None] | None:
    """A System's `record`, for operators that only launch kernels."""
    try:
        with capture() as graph:
            steps()
    except CaptureError:  # the user's kernel returns a value, say
        return None
    return graph.replay


def solve(
    method: Method,
    system: System,
    tolerance: float,
    most: int,
    restart: int,
    watch: Callable[[int, float], None] | None = None,
) -> Outcome:
    """Iterates until the real residual meets the tolerance, or stops falling, or `most` times."""
    return Outcome(*_core.solve_system(library(), method, system, tolerance, most, restart, watch))


def checked_tolerance(value: Any, name: str) -> float:
    """The value, if it is a number that is not negative."""
    if not isinstance(value, NUMBERS) or not value >= 0:
        raise BadValueError(f"{user_location()}: {name} must be 0 or more, not {value!r}")
    return float(value)


def report(solver: str, method: Method, outcome: Outcome, dtype: DataType) -> bool:
    """Returns whether the solve converged, and warns if it did not."""
    if outcome.ending is Ending.BROKE_DOWN:
        needs = "symmetric positive definite" if method is Method.CG else "regular"
        warn(f"{solver} broke down: it needs finite numbers and a {needs} matrix")
    elif outcome.ending is Ending.RAN_OUT:
        warn(f"{solver} did not converge: allow more iterations, or a larger tolerance")
    elif outcome.ending is Ending.STALLED:
        remedy = "allow a larger tolerance" + ("" if dtype is f64 else ", or use ti.f64")
        remedy += ", or a larger restart" if method is Method.GMRES else ""
        warn(f"{solver} did not converge, as the residual has stopped falling in {dtype}: {remedy}")
    return outcome.ending is Ending.CONVERGED
