"""The iterative solvers, for a sparse matrix or for a kernel that stands for one."""

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import (
    BadValueError,
    NotDifferentiableError,
    ShapeError,
    TaichiRuntimeTypeError,
)
from taichi_like._base.runtime import current_context, on_reset
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.generic import (
    GenericKernel,
    Grid,
    Static,
    checked_count,
    copy_list,
    describe_list,
    origin,
    require_writable,
)
from taichi_like._storage.constructors import field
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.dtypes import NUMBERS, DataType, f64
from taichi_like._values.matrix_types import value_type
from taichi_like._values.ops import atomic_max, cast
from taichi_like.linalg import _krylov, _slices
from taichi_like.linalg._common import in_type_of, real_type, require_vector, warn
from taichi_like.linalg._matrix import SparseMatrix, require_square
from taichi_like.linalg._recorded_solves import (
    OperatorSolve,
    copy_out,
    record_matrix_solve,
    require_solved,
)
from taichi_like.linalg._recording import hidden, must_record

# The state and work vectors for each unknown. Cached, as new fields force new translations.
_workspaces: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
on_reset(_workspaces.clear)

# A right side is scaled to within so many powers of two of 1, or its residual could underflow.
_MOST_EXPONENT = 60


def _checked_tolerance(value: Any, name: str) -> float:
    if not isinstance(value, NUMBERS) or not value >= 0:
        raise BadValueError(f"{user_location()}: {name} must be 0 or more, not {value!r}")
    return float(value)


def _report(solver: str, outcome: _krylov.Outcome, needs: str, dtype: DataType) -> bool:
    if outcome.ending is _krylov.Ending.BROKE_DOWN:
        warn(f"{solver} broke down: it needs finite numbers and a {needs} matrix")
    elif outcome.ending is _krylov.Ending.RAN_OUT:
        warn(f"{solver} did not converge: allow more iterations, or a larger tolerance")
    elif outcome.ending is _krylov.Ending.STALLED:
        remedy = "allow a larger tolerance" + ("" if dtype is f64 else ", or use ti.f64")
        warn(f"{solver} did not converge, as the residual has stopped falling in {dtype}: {remedy}")
    return outcome.ending is _krylov.Ending.CONVERGED


@GenericKernel
def _load_and_find_largest(source: Grid, target: Grid) -> float:
    largest = cast(0, f64)
    for i in target:
        target[i] = source[i + origin(source)]
        atomic_max(largest, abs(target[i]))
    return largest


@GenericKernel
def _load_scaled(source: Grid, factor: float, target: Grid) -> float:
    """Sets `target` to `factor * source`, and returns its squared norm."""
    total = cast(0, f64)
    for i in target:
        value = cast(source[i + origin(source)], f64) * factor
        target[i] = value
        total += value * value
    return total


@GenericKernel
def _round_as_delivered(x: Grid, factor: float, dtype: Static) -> None:
    for i in x:
        x[i] = cast(cast(cast(x[i], f64) / factor, dtype), f64) * factor


@GenericKernel
def _subtract_product(starts: Grid, columns: Grid, values: Grid, x: Grid, b: Grid, r: Grid) -> None:
    """Sets r = b - A x, in f64: an f32 product's rounding can exceed the whole residual."""
    for row in r:
        rest = b[row]
        for k in range(starts[row], starts[row + 1]):
            rest -= cast(values[k], f64) * cast(x[columns[k]], f64)
        r[row] = rest


@GenericKernel
def _invert_diagonal(starts: Grid, columns: Grid, values: Grid, weights: Grid) -> None:
    for row in weights:
        weights[row] = 1
        for k in range(starts[row], starts[row + 1]):
            if columns[k] == row and values[k] != 0:
                weights[row] = 1 / values[k]


class SparseCG:
    """Solves `A @ x = b` by conjugate gradients with a diagonal preconditioner, on the device.

    After `solve`, the attributes `iterations` and `residual` describe the result.

    Args:
        A: A symmetric positive definite `SparseMatrix`.
        b: The right-hand side: a field or an array with one axis.
        x0: The first guess. By default it is zero.
        max_iter: The most iterations.
        atol: It stops when `norm(b - A @ x) <= atol * norm(b)`.
    """

    def __init__(
        self, A: SparseMatrix, b: Any, x0: Any = None, max_iter: int = 50, atol: float = 1e-6
    ) -> None:
        require_square(A, "SparseCG")
        require_vector(b, A.n, "b")
        if x0 is not None:
            require_vector(x0, A.n, "x0")
        self._matrix, self._b, self._x0 = A, b, x0
        self._most = checked_count(max_iter, "max_iter")
        self._tolerance = _checked_tolerance(atol, "atol")
        self.iterations = 0
        self.residual = float("nan")

    def solve(self, out: Any = None) -> tuple[Any, bool]:
        """Returns the solution, and whether it converged. It warns if it did not.

        The solution is written to `out` if that is given. Otherwise it is a NumPy array, except
        that it is an ndarray under a `Tape`, or on CUDA when `b` is one.
        """
        require_python_scope("SparseCG.solve")
        dtype, n, is_recorded = self._matrix.dtype, self._matrix.n, must_record()
        on_gpu = current_context().arch == "cuda"
        stays_on_device = is_recorded or (on_gpu and isinstance(self._b, Ndarray))
        delivered = in_type_of(self._b, dtype) if stays_on_device else dtype
        if out is not None:
            require_vector(out, n, "out")
            require_writable(out, "out")
            delivered = describe_list(out, "out")[1]
        x, converged = (self._record if is_recorded else self._iterate)(delivered)
        if out is not None:
            (copy_out if is_recorded else copy_list)(x, out)
            return out, converged
        return x if stays_on_device else x.to_numpy(), converged

    def _record(self, delivered: DataType) -> tuple[Ndarray, bool]:
        rows, most, tolerance = self._matrix._rows, self._most, self._tolerance
        where = user_location()

        def solve_again(side: Ndarray, is_transposed: bool) -> Ndarray:
            solver = SparseCG(SparseMatrix(sm=rows), side, None, most, tolerance)
            x, converged = solver._iterate(rows.values.dtype)
            if not converged:
                require_solved("SparseCG", where, solver.residual, 0, side)
            return x

        x, converged = hidden(lambda: self._iterate(delivered))
        return record_matrix_solve(rows, self._b, x, solve_again), converged

    def _iterate(self, delivered: DataType) -> tuple[Ndarray, bool]:
        matrix, dtype, n = self._matrix._rows[2:], self._matrix.dtype, self._matrix.n
        on_gpu = current_context().arch == "cuda"
        x, r, p, q, weights = (ndarray(dtype, n) for _ in range(5))
        b, state = ndarray(f64, n), _krylov.new_state()
        exponent = math.frexp(_load_and_find_largest(self._b, b))[1]
        factor = 2.0 ** (min(max(exponent, -_MOST_EXPONENT), _MOST_EXPONENT) - exponent)
        size = math.sqrt(_load_scaled(b, factor, b))
        if self._x0 is not None and size:  # with b = 0, only x = 0 meets a relative tolerance
            _load_scaled(self._x0, factor, x)
        _invert_diagonal(*matrix, weights)

        def restart() -> float:
            if delivered is not dtype or factor != 1:
                _round_as_delivered(x, factor, delivered)
            _subtract_product(*matrix, x, b, r)
            return _krylov.start(r, None, r, p, weights, state)

        if on_gpu and (slices := _slices.sliced(self._matrix._rows)):
            multiply = _krylov.multiply_slices_and_project.bind(*slices, p, q, state)
        else:
            multiply = _krylov.multiply_and_project.bind(*matrix, p, q, state)
        step = _in_turn(multiply, _krylov.cg_step.bind(x, r, p, q, weights, state))
        tolerance = self._tolerance * size if size else 0.0
        method = _krylov.Method(x, state, restart, step, lambda: ndarray(dtype, n), True)
        outcome = _krylov.solve(method, tolerance, self._most)
        self.iterations, self.residual = outcome.iterations, outcome.residual / factor
        coarsest = dtype if delivered is f64 else delivered
        converged = _report("SparseCG", outcome, "symmetric positive definite", coarsest)
        if delivered is not dtype or factor != 1:
            scaled, x = x, ndarray(delivered, n)
            _load_scaled(scaled, 1 / factor, x)
        return x, converged


class LinearOperator:
    """A matrix given by a kernel `matvec_kernel(x, Ax)` that sets `Ax` to its product with `x`."""

    def __init__(self, matvec_kernel: Callable[[Any, Any], Any]) -> None:
        if not callable(matvec_kernel):
            raise TaichiRuntimeTypeError(
                f"{user_location()}: a LinearOperator takes a kernel of x and Ax, not "
                f"{type(matvec_kernel).__name__}"
            )
        self._matvec = matvec_kernel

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


def _in_turn(*calls: Callable[[], Any]) -> Callable[[], None]:
    def step() -> None:
        for call in calls:
            call()

    return step


def _require_system(solver: str, A: Any, b: Any, x: Any) -> None:
    require_python_scope(solver)
    if not hasattr(A, "matvec") or not all(isinstance(v, Field | Ndarray) for v in (b, x)):
        given = ", ".join(type(argument).__name__ for argument in (A, b, x))
        raise TaichiRuntimeTypeError(
            f"{user_location()}: {solver} takes a LinearOperator and two fields or ndarrays, not "
            f"{given}"
        )
    if real_type(x.dtype) is not b.dtype:
        raise TaichiRuntimeTypeError(
            f"{user_location()}: b and x need one type, not {b.dtype} and {x.dtype}"
        )
    if (b.shape, b._element, b._lowest_index()) != (x.shape, x._element, x._lowest_index()):
        raise ShapeError(f"{user_location()}: b and x need one shape and offset, not {b!r}, {x!r}")


def _workspace(b: Any, x: Any, vectors: int) -> list[Any]:
    """Returns a right-hand side distinct from x, a Method's `spare`, a state and work vectors."""
    count = vectors + (b is x)
    kept = _vectors_like(x, count)
    if b is x:
        b = kept.pop()
        _krylov.load(x, b)
    return [b, lambda: _vectors_like(x, count + 1)[-1], *kept]


def _vectors_like(x: Any, count: int) -> list[Any]:
    """Returns a solver state and `count` vectors shaped like x, cached for x."""
    element, lowest = value_type(x.dtype, x._element), x._lowest_index()
    kept = _workspaces.setdefault(x, [])
    if not kept:
        kept.append(_krylov.new_state())
    while len(kept) <= count:
        if isinstance(x, Ndarray):
            kept.append(ndarray(element, x.shape))
        else:
            kept.append(field(element, x.shape, offset=lowest if any(lowest) else None))
    return kept[: count + 1]


def _can_record(A: Any) -> bool:
    return isinstance(A, LinearOperator) and A._is_one_kernel()


def _solve_matrix_free(
    solver: str, A: Any, b: Any, x: Any, tol: Any, maxiter: Any, quiet: bool
) -> bool:
    _require_system(solver, A, b, x)
    is_symmetric = solver == "MatrixFreeCG"
    tolerance, most = _checked_tolerance(tol, "tol"), checked_count(maxiter, "maxiter")

    def show(iteration: int, residual: float) -> None:
        print(f">>> Iter = {iteration:4}, Residual = {residual:e}")

    def iterate(operator: Any, side: Any, guess: Any, goal: float) -> float:
        method = (_cg if is_symmetric else _bicgstab)(operator, side, guess)
        outcome = _krylov.solve(method, goal, most, None if quiet else show)
        needs = "symmetric positive definite" if is_symmetric else "regular"
        _report(solver, outcome, needs, guess.dtype)
        return outcome.residual

    if not must_record():
        residual = iterate(A, b, x, tolerance)
    elif is_symmetric or _can_record(A):
        kernel = None if is_symmetric else A._matvec
        residual = OperatorSolve(solver, A, kernel, iterate, x).record(b, x, tolerance)
    else:
        raise NotDifferentiableError(
            f"{user_location()}: under a Tape, {solver} takes the operator's transpose from its "
            "adjoint: make it a LinearOperator of one kernel"
        )
    return math.isfinite(residual) and residual <= tolerance


def _start_from(A: Any, b: Any, x: Any, r: Any, p: Any, product: Any, state: Ndarray) -> float:
    _krylov.load(x, p)
    product.fill(0)  # an operator may skip cells, such as those outside a fluid
    A.matvec(p, product)
    return _krylov.start(b, product, r, p, None, state)


def MatrixFreeCG(
    A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True
) -> bool:
    """Solves `A x = b` by conjugate gradients, where a kernel computes the products with `A`.

    Args:
        A: A symmetric positive definite `LinearOperator`.
        b: The right-hand side: a field or an ndarray of any shape, of scalars or vectors.
        x: The first guess, like `b` in type and shape. It is overwritten with the solution.
        tol: It stops when the norm of `b - A x` is at most this.
        maxiter: The most iterations.
        quiet: With False, it prints each iteration's residual.

    Returns:
        Whether it converged. It also warns if it did not.

    Example::

        b, x = ti.field(float, shape=8), ti.field(float, shape=8)
        b.fill(8)

        @ti.kernel
        def multiply(v: ti.template, product: ti.template):
            for i in v:
                product[i] = (i + 1) * v[i]

        assert ti.linalg.MatrixFreeCG(ti.linalg.LinearOperator(multiply), b, x, tol=1e-4)
        assert abs(x[3] - 2) < 1e-3
    """
    return _solve_matrix_free("MatrixFreeCG", A, b, x, tol, maxiter, quiet)


def _cg(A: Any, b: Any, x: Any) -> _krylov.Method:
    b, spare, state, r, p, q = _workspace(b, x, 3)
    restart = functools.partial(_start_from, A, b, x, r, p, q, state)
    step = _in_turn(
        functools.partial(A.matvec, p, q),
        _krylov.project.bind(p, q, state),
        _krylov.cg_step.bind(x, r, p, q, None, state),
    )
    return _krylov.Method(x, state, restart, step, spare, _can_record(A))


def MatrixFreeBICGSTAB(
    A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True
) -> bool:
    """Like `MatrixFreeCG`, but uses BiCGSTAB, so that `A` need not be symmetric."""
    return _solve_matrix_free("MatrixFreeBICGSTAB", A, b, x, tol, maxiter, quiet)


def _bicgstab(A: Any, b: Any, x: Any) -> _krylov.Method:
    b, spare, state, r, p, v, t, first = _workspace(b, x, 5)
    t.fill(0)

    def restart() -> float:
        square = _start_from(A, b, x, r, p, v, state)
        _krylov.load(r, first)
        return square

    step = _in_turn(
        functools.partial(A.matvec, p, v),
        _krylov.project.bind(first, v, state),
        _krylov.bicgstab_half_step.bind(r, v, state),
        functools.partial(A.matvec, r, t),
        _krylov.bicgstab_step.bind(x, r, first, p, v, t, state),
    )
    return _krylov.Method(x, state, restart, step, spare, _can_record(A))
