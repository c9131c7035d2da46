"""The iterative solvers for a kernel that stands for a matrix."""

import math
import weakref
from typing import Any, NamedTuple

from taichi_like._base.errors import NotDifferentiableError, ShapeError, TaichiRuntimeTypeError
from taichi_like._base.runtime import on_reset
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.generic import checked_count
from taichi_like._frontend.library import plain_items, viewing
from taichi_like._storage.constructors import field
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.matrix_types import value_type
from taichi_like.linalg import _krylov
from taichi_like.linalg._common import real_type
from taichi_like.linalg._krylov import Method
from taichi_like.linalg._operator import LinearOperator, as_operator, can_record
from taichi_like.linalg._recorded_solves import OperatorSolve, copy_of
from taichi_like.linalg._recording import must_record

# The state and work vectors for each unknown. Cached, as new fields force new translations.
_workspaces: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
on_reset(_workspaces.clear)


def _require_system(solver: str, A: Any, b: Any, x: Any) -> None:
    require_python_scope(solver)
    if not hasattr(A, "matvec") or not all(isinstance(v, Field | Ndarray) for v in (b, x)):
        given = ", ".join("a function" if callable(v) else type(v).__name__ for v in (A, b, x))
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


def _checked_preconditioner(given: Any, x: Any) -> Any:
    if given is None or (operator := as_operator(given)) is not None:
        return None if given is None else operator
    if not isinstance(given, Field | Ndarray):
        raise TaichiRuntimeTypeError(
            f"{user_location()}: a preconditioner is a LinearOperator, a kernel of r and z, or a "
            f"field of factors, not {given!r}"
        )
    if (
        given.dtype is not x.dtype
        or given.shape != x.shape
        or given._element not in ((), x._element)
    ):
        raise ShapeError(
            f"{user_location()}: the preconditioner needs a factor of {x.dtype} for each element "
            f"or each entry of {x!r}, but it is {given!r}"
        )
    return given


def _workspace(x: Any) -> list[Any]:
    """A solver state, and then the work vectors that x has so far."""
    return _workspaces.get(x) or _workspaces.setdefault(x, [_krylov.new_state()])


def _vector_like(x: Any) -> Any:
    element, lowest = value_type(x.dtype, x._element), x._lowest_index()
    if isinstance(x, Ndarray):
        return ndarray(element, x.shape)
    return field(element, x.shape, offset=lowest if any(lowest) else None)


def _show(iteration: int, residual: float) -> None:
    print(f">>> Iter = {iteration:4}, Residual = {residual:e}")


class _Solver(NamedTuple):
    method: Method
    most: int
    quiet: bool
    preconditioner: Any
    restart: int

    @property
    def name(self) -> str:
        return f"MatrixFree{self.method.name}"

    def iterate(self, A: Any, b: Any, x: Any, goal: float) -> float:
        """Improves x, and gives the norm of the residual."""
        kept, inverse = _workspace(x), self.preconditioner

        def vector(number: int) -> Any:
            if number + 1 == len(kept):
                kept.append(_vector_like(x))
            return plain_items(kept[number + 1])

        def product_with(operator: Any) -> _krylov.Operator:
            return lambda operand, result: operator.matvec(kept[operand + 1], kept[result + 1])

        weights = [inverse] if isinstance(inverse, Field | Ndarray) else []
        has_operator = inverse is not None and not weights
        records = can_record(A) and (not has_operator or can_record(inverse))
        with (
            viewing(copy_of(b) if b is x else b, *weights) as (side, *factors),
            viewing(x, writes=True) as (guess,),
        ):
            system = _krylov.System(
                side,
                guess,
                plain_items(kept[0]),
                vector,
                product_with(A),
                weights=factors[0] if factors else None,
                precondition=product_with(inverse) if has_operator else None,
                record=_krylov.record if records else None,
            )
            watch = None if self.quiet else _show
            outcome = _krylov.solve(self.method, system, goal, self.most, self.restart, watch)
        _krylov.report(self.name, self.method, outcome, x.dtype)
        return outcome.residual

    def solve(self, A: Any, b: Any, x: Any, tol: Any) -> bool:
        _require_system(self.name, A, b, x)
        tolerance, is_symmetric = _krylov.checked_tolerance(tol, "tol"), self.method is Method.CG
        iterate = self._replace(
            most=checked_count(self.most, "maxiter"),
            preconditioner=_checked_preconditioner(self.preconditioner, x),
            restart=checked_count(self.restart, "restart", 1, _krylov.MOST_RESTART),
        ).iterate
        if not must_record():
            residual = iterate(A, b, x, tolerance)
        elif is_symmetric or can_record(A):
            kernel = None if is_symmetric else A._matvec
            residual = OperatorSolve(self.name, A, kernel, iterate, x).record(b, x, tolerance)
        else:
            raise NotDifferentiableError(
                f"{user_location()}: under a Tape, {self.name} takes the operator's transpose from "
                "its adjoint: make it a LinearOperator of one kernel"
            )
        return math.isfinite(residual) and residual <= tolerance


def MatrixFreeCG(
    A: LinearOperator,
    b: Any,
    x: Any,
    tol: float = 1e-6,
    maxiter: int = 5000,
    quiet: bool = True,
    *,
    preconditioner: Any = None,
) -> bool:
    """Solves `A x = b` by conjugate gradients, where a kernel computes the products with `A`.

    Args:
        A: A symmetric positive definite `LinearOperator`.
        b: The right-hand side: a field or an ndarray of any shape, of scalars or vectors.
        x: The first guess, like `b` in type and shape. It is overwritten with the solution.
        tol: It stops when the norm of `b - A x` is at most this.
        maxiter: The most iterations.
        quiet: With False, it prints each iteration's residual.
        preconditioner: An approximation of the inverse of `A`: a `LinearOperator`, a kernel that
            sets `z` from `r`, or a field of factors, such as the reciprocals of the diagonal.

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
    return _Solver(Method.CG, maxiter, quiet, preconditioner, 1).solve(A, b, x, tol)


def MatrixFreeBICGSTAB(
    A: LinearOperator,
    b: Any,
    x: Any,
    tol: float = 1e-6,
    maxiter: int = 5000,
    quiet: bool = True,
    *,
    preconditioner: Any = None,
) -> bool:
    """Like `MatrixFreeCG`, but uses BiCGSTAB, so that `A` need not be symmetric."""
    return _Solver(Method.BICGSTAB, maxiter, quiet, preconditioner, 1).solve(A, b, x, tol)


def MatrixFreeGMRES(
    A: LinearOperator,
    b: Any,
    x: Any,
    tol: float = 1e-6,
    maxiter: int = 5000,
    quiet: bool = True,
    *,
    preconditioner: Any = None,
    restart: int = 30,
) -> bool:
    """Like `MatrixFreeBICGSTAB`, but uses GMRES, whose residual never rises.

    It keeps up to `restart` vectors like `x`, and then starts again from its best solution.
    """
    return _Solver(Method.GMRES, maxiter, quiet, preconditioner, restart).solve(A, b, x, tol)
