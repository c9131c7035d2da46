"""The iterative solvers, for a sparse matrix or for a kernel that stands for one."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._compound import value_type
from taichi_like._dtypes import NUMBERS
from taichi_like._errors import BadValueError, ShapeError, TaichiRuntimeTypeError
from taichi_like._field import Field, field
from taichi_like._generic import GenericKernel, Grid, checked_count, copy_list, require_writable
from taichi_like._ndarray import Ndarray, ndarray
from taichi_like._runtime import current_context, on_reset
from taichi_like._scope import require_python_scope, user_location
from taichi_like.linalg import _csr, _krylov, _slices
from taichi_like.linalg._common import real_type, require_vector, warn
from taichi_like.linalg._matrix import SparseMatrix, require_square

# The state and the vectors beside each unknown. They are kept, as new fields mean new translations.
_workspaces: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
on_reset(_workspaces.clear)


def _checked_tolerance(value: Any, name: str) -> float:
    if not isinstance(value, NUMBERS) or not value >= 0:
        raise BadValueError(f"{user_location()}: {name} must be 0 or more, not {value!r}")
    return float(value)


def _report(solver: str, outcome: _krylov.Outcome, needs: str) -> bool:
    if outcome.broke_down:
        warn(f"{solver} broke down: it needs finite numbers and a {needs} matrix")
    elif not outcome.converged:
        warn(f"{solver} did not converge: allow more iterations, or a larger tolerance")
    return outcome.converged


@GenericKernel
def _invert_diagonal(starts: Grid, columns: Grid, values: Grid, weights: Grid) -> None:
    for row in weights:
        weights[row] = 1
        for k in range(starts[row], starts[row + 1]):
            if columns[k] == row and values[k] != 0:
                weights[row] = 1 / values[k]


class SparseCG:
    """Conjugate gradients for a symmetric positive definite matrix, scaled by its diagonal.

    It starts from `x0`, or zero, and stops when |b - A x| <= atol |b|. `iterations` and `residual`
    describe the last solve.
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
        """The solution, and whether it converged.

        The solution is written to `out`, if that is given. Otherwise it is a NumPy array, or, on
        CUDA with an ndarray for b, an ndarray.
        """
        require_python_scope("SparseCG.solve")
        matrix = self._matrix._rows[2:]
        if out is not None:
            require_vector(out, self._matrix.n, "out")
            require_writable(out, "out")
        x, r, p, q, weights = (ndarray(self._matrix.dtype, self._matrix.n) for _ in range(5))
        state = _krylov.new_state()
        copy_list(self._b, r)
        if self._x0 is not None:
            copy_list(self._x0, x)
            _krylov.clear_guess_if_trivial(r, x, state)
            _csr.multiply_vector(*matrix, x, q)
        _invert_diagonal(*matrix, weights)
        _krylov.start(r, q, r, p, weights, state, 0.0, self._tolerance)
        on_gpu = current_context().arch == "cuda"
        if on_gpu and (slices := _slices.sliced(self._matrix._rows)):
            multiply = _krylov.multiply_slices_and_project.bind(*slices, p, q, state)
        else:
            multiply = _krylov.multiply_and_project.bind(*matrix, p, q, state)
        step = _in_turn(multiply, _krylov.cg_step.bind(x, r, p, q, weights, state))
        outcome = _krylov.iterate(step, state, self._most, can_record=True)
        self.iterations, self.residual = outcome.iterations, outcome.residual
        converged = _report("SparseCG", outcome, "symmetric positive definite")
        if out is not None:
            copy_list(x, out)
            return out, converged
        return x if on_gpu and isinstance(self._b, Ndarray) else x.to_numpy(), converged


class LinearOperator:
    """A matrix that is given by a kernel `matvec(x, Ax)`, which sets Ax."""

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


def _workspace(solver: str, A: Any, b: Any, x: Any, vectors: int) -> list[Any]:
    """Checks a matrix-free system, and gives a state and so many vectors like x."""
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
    lowest = x._lowest_index()
    if (b.shape, b._element, b._lowest_index()) != (x.shape, x._element, lowest):
        raise ShapeError(f"{user_location()}: b and x need one shape and offset, not {b!r}, {x!r}")
    element = value_type(x.dtype, x._element)
    kept = _workspaces.setdefault(x, [])
    if not kept:
        kept.append(_krylov.new_state())
    while len(kept) <= vectors:
        if isinstance(x, Ndarray):
            kept.append(ndarray(element, x.shape))
        else:
            kept.append(field(element, x.shape, offset=lowest if any(lowest) else None))
    return kept[: vectors + 1]


def _run(A: Any, step: Callable[[], None], state: Ndarray, maxiter: Any, quiet: bool) -> Any:
    def show(outcome: _krylov.Outcome) -> None:
        print(f">>> Iter = {outcome.iterations:4}, Residual = {outcome.residual:e}")

    most = checked_count(maxiter, "maxiter")
    can_record = isinstance(A, LinearOperator) and A._is_one_kernel()
    return _krylov.iterate(step, state, most, can_record=can_record, watch=None if quiet else show)


def MatrixFreeCG(
    A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True
) -> bool:
    """Improves x until |b - A x| <= tol, for a symmetric positive definite A. True if it got there.

    b and x are fields or ndarrays of any shape, and may hold vectors.
    """
    state, r, p, q = _workspace("MatrixFreeCG", A, b, x, 3)
    _krylov.load(x, p)
    q.fill(0)  # an operator may skip cells, such as those outside a fluid
    A.matvec(p, q)
    _krylov.start(b, q, r, p, None, state, _checked_tolerance(tol, "tol"), 0.0)
    step = _in_turn(
        functools.partial(A.matvec, p, q),
        _krylov.project.bind(p, q, state),
        _krylov.cg_step.bind(x, r, p, q, None, state),
    )
    outcome = _run(A, step, state, maxiter, quiet)
    return _report("MatrixFreeCG", outcome, "symmetric positive definite")


def MatrixFreeBICGSTAB(
    A: LinearOperator, b: Any, x: Any, tol: float = 1e-6, maxiter: int = 5000, quiet: bool = True
) -> bool:
    """Like MatrixFreeCG, for an A that need not be symmetric."""
    state, r, p, v, t, first = _workspace("MatrixFreeBICGSTAB", A, b, x, 5)
    _krylov.load(x, p)
    v.fill(0)
    t.fill(0)
    A.matvec(p, v)
    _krylov.start(b, v, r, p, None, state, _checked_tolerance(tol, "tol"), 0.0)
    _krylov.load(r, first)
    step = _in_turn(
        functools.partial(A.matvec, p, v),
        _krylov.project.bind(first, v, state),
        _krylov.bicgstab_half_step.bind(r, v, state),
        functools.partial(A.matvec, r, t),
        _krylov.bicgstab_step.bind(x, r, first, p, v, t, state),
    )
    return _report("MatrixFreeBICGSTAB", _run(A, step, state, maxiter, quiet), "regular")
