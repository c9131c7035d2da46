"""Conjugate gradients and BiCGSTAB, with every scalar kept in the device's memory.

The kernels test convergence themselves, and do nothing once it is reached. So the host can queue
many iterations without synchronising. The recursively updated residual drifts away from b - A x, so
only a freshly computed one decides the outcome.
"""

import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from taichi_like._base.errors import CaptureError
from taichi_like._base.runtime import current_context
from taichi_like._frontend.capture import Capture, capture
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import GenericKernel, Grid
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.dtypes import cast_to, f64
from taichi_like._values.iteration import grouped, ndrange
from taichi_like._values.ops import cast, static
from taichi_like.linalg._csr import row_times
from taichi_like.linalg._slices import ROWS, slice_times
from taichi_like.math import isinf, isnan

# The places in a solve's state. Sums are f64, in which squares of f32 neither vanish nor overflow.
STATUS, ITERATIONS, RESIDUAL, GOAL, RHO, RR, RZ, PQ, TS, TT = range(10)
_STATE_SIZE = 10
_RUNNING, _CONVERGED, _BROKE_DOWN = range(3)

# On a GPU: iterations between convergence checks, at first and in the graph that long solves build.
_SHORT_BATCH = 4
_LONG_BATCH = 16
_LONG_SOLVE = 48

# A restart aims this far below its first residual, or below the tolerance if that is nearer.
_RESTART_FRACTION = 1 / 16
_RESTART_MARGIN = 1 / 2
_SHORTEST_RESTART = 16  # iterations that each may take
_LEAST_PROGRESS = 0.9  # a restart that leaves more of the residual is the last


class Ending(enum.Enum):
    """Why a solve stopped."""

    CONVERGED = enum.auto()
    RAN_OUT = enum.auto()
    STALLED = enum.auto()
    BROKE_DOWN = enum.auto()


class Outcome(NamedTuple):
    """How a solve, or one run of it, ended. `residual` is the norm of b - A x."""

    ending: Ending
    iterations: int
    residual: float


def new_state() -> Ndarray:
    """The scalars of a solve."""
    return ndarray(f64, _STATE_SIZE)


def _dot(a: Any, b: Any) -> Any:
    products: Any = cast_to(a, f64) * cast_to(b, f64)
    return products.sum() if products._shape else products


@func
def _is_usable(divisor: Any) -> Any:
    return divisor != 0 and not isnan(divisor) and not isinf(divisor)


@func
def _judge(s: Grid, can_go_on: Any) -> None:
    """Tests the new residual for convergence or breakdown, and clears the sums."""
    s[RESIDUAL] = s[RR]
    if s[RR] <= s[GOAL] and not isinf(s[RR]):
        s[STATUS] = _CONVERGED
    elif not (can_go_on and _is_usable(s[RR]) and _is_usable(s[RZ])):
        s[STATUS] = _BROKE_DOWN
    s[RHO] = s[RZ]
    for place in static((RR, RZ, PQ, TS, TT)):
        s[place] = 0


@func
def _scaled(r: Any, weights: Grid, i: Any) -> Any:
    return r if static(weights is None) else r * weights[i]


@GenericKernel
def load(source: Grid, target: Grid) -> None:
    for i in grouped(target):
        target[i] = source[i]


@GenericKernel
def start(b: Grid, ax: Grid, r: Grid, p: Grid, weights: Grid, s: Grid) -> float:
    """Sets the residual and the first direction, and gives the residual's square.

    `r` may be `b`. Without `ax`, `b` is the residual.
    """
    for place in static(range(_STATE_SIZE)):
        s[place] = 0
    for i in grouped(r):
        residual = cast(b[i] if static(ax is None) else b[i] - ax[i], r.dtype)
        direction = _scaled(residual, weights, i)
        r[i], p[i] = residual, direction
        s[RR] += _dot(residual, residual)
        s[RZ] += _dot(residual, direction)
    return s[RR]


@GenericKernel
def _aim(s: Grid, goal: float) -> None:
    s[GOAL] = goal * goal
    _judge(s, True)


@GenericKernel
def multiply_and_project(
    starts: Grid, columns: Grid, values: Grid, p: Grid, q: Grid, s: Grid
) -> None:
    for row in q:
        if s[STATUS] == _RUNNING:
            product = row_times(starts, columns, values, row, p)
            q[row] = product
            s[PQ] += _dot(p[row], product)


@GenericKernel
def multiply_slices_and_project(columns: Grid, values: Grid, p: Grid, q: Grid, s: Grid) -> None:
    for part, lane in ndrange(values.shape[0], ROWS):
        row = part * ROWS + lane
        if s[STATUS] == _RUNNING and row < q.shape[0]:
            product = slice_times(columns, values, part, lane, p)
            q[row] = product
            s[PQ] += _dot(p[row], product)


@GenericKernel
def project(p: Grid, q: Grid, s: Grid) -> None:
    for i in grouped(p):
        s[PQ] += _dot(p[i], q[i])


@GenericKernel
def cg_step(x: Grid, r: Grid, p: Grid, q: Grid, weights: Grid, s: Grid) -> None:
    """The rest of an iteration, once q = A p and their product are known."""
    for i in grouped(r):
        alpha = cast(s[RHO] / s[PQ], r.dtype)
        if s[STATUS] == _RUNNING and _is_usable(alpha):
            x[i] = x[i] + alpha * p[i]
            residual = r[i] - alpha * q[i]
            r[i] = residual
            s[RR] += _dot(residual, residual)
            s[RZ] += _dot(residual, _scaled(residual, weights, i))
    for i in grouped(r):
        beta = cast(s[RZ] / s[RHO], r.dtype)
        if s[STATUS] == _RUNNING:
            p[i] = _scaled(r[i], weights, i) + beta * p[i]
    _finish_iteration(s, r, True)


@func
def _finish_iteration(s: Grid, r: Grid, can_go_on: Any) -> None:
    if s[STATUS] == _RUNNING:
        if _is_usable(cast(s[RHO] / s[PQ], r.dtype)):
            s[ITERATIONS] += 1
            _judge(s, can_go_on)
        else:
            s[STATUS] = _BROKE_DOWN


@GenericKernel
def bicgstab_half_step(r: Grid, v: Grid, s: Grid) -> None:
    """Steps the residual along v = A p, once its product with the first residual is known."""
    for i in grouped(r):
        alpha = cast(s[RHO] / s[PQ], r.dtype)
        if s[STATUS] == _RUNNING and _is_usable(alpha):
            r[i] = r[i] - alpha * v[i]


@func
def _omega(s: Grid) -> Any:
    return s[TS] / s[TT] if s[TT] > 0 else 0


@GenericKernel
def bicgstab_step(x: Grid, r: Grid, first: Grid, p: Grid, v: Grid, t: Grid, s: Grid) -> None:
    """The rest of an iteration, once t = A r is known."""
    for i in grouped(r):
        s[TS] += _dot(t[i], r[i])
        s[TT] += _dot(t[i], t[i])
    for i in grouped(r):
        alpha, omega = cast(s[RHO] / s[PQ], r.dtype), cast(_omega(s), r.dtype)
        if s[STATUS] == _RUNNING and _is_usable(alpha):
            x[i] = x[i] + alpha * p[i] + omega * r[i]
            residual = r[i] - omega * t[i]
            r[i] = residual
            s[RR] += _dot(residual, residual)
            s[RZ] += _dot(residual, first[i])
    for i in grouped(r):
        omega, beta = cast(_omega(s), r.dtype), cast(s[RZ] / (s[PQ] * _omega(s)), r.dtype)
        if s[STATUS] == _RUNNING:
            p[i] = r[i] + beta * (p[i] - omega * v[i])
    _finish_iteration(s, r, _is_usable(_omega(s)))


class Method(NamedTuple):
    """One solver, bound to its system."""

    x: Any
    state: Ndarray
    restart: Callable[[], float]  # computes b - A x, and gives what `start` gives
    step: Callable[[], None]
    spare: Callable[[], Any]  # gives room for a copy of x
    can_record: bool


def solve(
    method: Method, tolerance: float, most: int, watch: Callable[[int, float], None] | None = None
) -> Outcome:
    """Iterates until the real residual meets the tolerance, or stops falling, or `most` times.

    `watch` sees each iteration's number and residual.
    """
    done, residual = 0, math.sqrt(method.restart())

    def show(reached: Outcome) -> None:
        if watch and (reached.iterations or not done):
            watch(done + reached.iterations, reached.residual)

    def run(goal: float, limit: int) -> Outcome:
        _aim(method.state, goal)
        limit = min(limit, most - done)
        ending, iterations, _ = _iterate(method, limit, show if watch else None)
        return Outcome(ending, done + iterations, math.sqrt(method.restart()))

    ending = Ending.RAN_OUT
    if tolerance < residual < math.inf and most:
        ending, done, residual = run(tolerance, most)
    # Correcting the drift takes fewer iterations than the solve did, unless the matrix is singular.
    limit = max(done, _SHORTEST_RESTART) if ending is Ending.CONVERGED else most
    while tolerance < residual < math.inf and 0 < done < most:
        kept, before = method.spare(), residual
        load(method.x, kept)
        goal = max(_RESTART_MARGIN * tolerance, _RESTART_FRACTION * residual)
        _, done, residual = run(goal, limit)
        if not residual <= before:
            load(kept, method.x)
            residual = before
        if residual > _LEAST_PROGRESS * before:
            break
    if not math.isfinite(residual):
        ending = Ending.BROKE_DOWN
    elif residual <= tolerance:
        ending = Ending.CONVERGED
    elif done == most:
        ending = Ending.RAN_OUT
    elif ending is Ending.CONVERGED:
        ending = Ending.STALLED
    return Outcome(ending, done, residual)


def _iterate(method: Method, most: int, watch: Callable[[Outcome], None] | None) -> Outcome:
    """Steps until the kernels stop, or `most` times. It gives their own residual."""
    step, state = method.step, method.state
    is_batched = watch is None and current_context().arch == "cuda"
    graph: Capture | None = None
    done = 0
    while done < most:
        if watch:
            watch(_outcome(state))
        if (done or not is_batched) and state[STATUS] != _RUNNING:
            break
        if is_batched and method.can_record and done == _LONG_SOLVE:
            graph = _record(step)
        if graph and done + _LONG_BATCH <= most:
            graph.replay()
            done += _LONG_BATCH
            continue
        for _ in range(min(_SHORT_BATCH if is_batched else 1, most - done)):
            step()
            done += 1
    return _outcome(state)


def _record(step: Callable[[], None]) -> Capture | None:
    try:
        with capture() as graph:
            for _ in range(_LONG_BATCH):
                step()
    except CaptureError:  # the user's kernel returns a value, say
        return None
    return graph


def _outcome(state: Ndarray) -> Outcome:
    s = state.to_numpy().tolist()
    endings = {_RUNNING: Ending.RAN_OUT, _CONVERGED: Ending.CONVERGED}
    ending = endings.get(s[STATUS], Ending.BROKE_DOWN)
    return Outcome(ending, int(s[ITERATIONS]), math.sqrt(s[RESIDUAL]))
