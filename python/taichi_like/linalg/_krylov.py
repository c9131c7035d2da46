"""Conjugate gradients and BiCGSTAB, with every scalar in the device's memory.

The kernels decide for themselves when to stop, and do nothing from then on. So the host can queue
many iterations without looking, and still gets the result of the one that converged.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from taichi_like import _core
from taichi_like._capture import Capture, capture
from taichi_like._dtypes import f64
from taichi_like._errors import CaptureError
from taichi_like._func import func
from taichi_like._generic import GenericKernel, Grid
from taichi_like._iteration import grouped, ndrange
from taichi_like._ndarray import Ndarray, ndarray
from taichi_like._ops import cast, static
from taichi_like._runtime import current_context
from taichi_like.linalg._csr import row_times
from taichi_like.linalg._slices import ROWS, slice_times
from taichi_like.math import isinf, isnan

# The places in a solve's state. Sums are f64, in which squares of f32 neither vanish nor overflow.
STATUS, ITERATIONS, RESIDUAL, GOAL, RHO, RR, RZ, PQ, TS, TT = range(10)
_STATE_SIZE = 10
_RUNNING, _CONVERGED, _BROKE_DOWN = range(3)

# On a GPU: the iterations between two looks at first, and in a graph once that repays building it.
_SHORT_BATCH = 4
_LONG_BATCH = 16
_LONG_SOLVE = 48


class Outcome(NamedTuple):
    """How a solve ended. `residual` is the norm of b - A x, as the iteration tracks it."""

    converged: bool
    broke_down: bool
    iterations: int
    residual: float


def new_state() -> Ndarray:
    """The scalars of a solve."""
    return ndarray(f64, _STATE_SIZE)


def _dot(a: Any, b: Any) -> Any:
    products: Any = _core.cast(a, f64._code) * _core.cast(b, f64._code)
    return products.sum() if products._shape else products


@func
def _is_usable(divisor: Any) -> Any:
    return divisor != 0 and not isnan(divisor) and not isinf(divisor)


@func
def _judge(s: Grid, can_go_on: Any) -> None:
    """Takes in the new residual, and clears the sums."""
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
def clear_guess_if_trivial(b: Grid, x: Grid, s: Grid) -> None:
    """With b = 0, only x = 0 itself meets a relative tolerance. `s` is a new state."""
    for i in b:
        s[GOAL] += cast(b[i] != 0, f64)
    for i in x:
        if s[GOAL] == 0:
            x[i] = 0


@GenericKernel
def start(
    b: Grid, ax: Grid, r: Grid, p: Grid, weights: Grid, s: Grid, absolute: float, relative: float
) -> None:
    """Sets the residual and the first direction. `r` may be `b`."""
    for place in static(range(_STATE_SIZE)):
        s[place] = 0
    for i in grouped(r):
        s[GOAL] += _dot(b[i], b[i])
        residual = cast(b[i] - ax[i], r.dtype)
        direction = _scaled(residual, weights, i)
        r[i], p[i] = residual, direction
        s[RR] += _dot(residual, residual)
        s[RZ] += _dot(residual, direction)
    s[GOAL] = max(absolute**2, relative**2 * s[GOAL])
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


def iterate(
    step: Callable[[], None],
    state: Ndarray,
    most: int,
    *,
    can_record: bool,
    watch: Callable[[Outcome], None] | None = None,
) -> Outcome:
    """Calls `step` until the kernels stop, or `most` times. `watch` sees every iteration."""
    is_batched = watch is None and current_context().arch == "cuda"
    graph: Capture | None = None
    done = 0
    while done < most:
        if watch:
            watch(_outcome(state))
        if (done or not is_batched) and state[STATUS] != _RUNNING:
            break
        if is_batched and can_record and done == _LONG_SOLVE:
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
    status = s[STATUS]
    return Outcome(
        status == _CONVERGED, status == _BROKE_DOWN, int(s[ITERATIONS]), math.sqrt(s[RESIDUAL])
    )
