"""Differentiates linear solves under a Tape, by the adjoint method.

The solution x is computed unrecorded. The tape then records r = b - A x with x held constant, and
one custom step for x + inverse(A) r. That step's gradient is a solve with the transposed matrix,
and the adjoints of the kernels that computed r carry it on to b and A.
"""

import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import NotDifferentiableError
from taichi_like._base.runtime import on_reset
from taichi_like._base.scope import user_location
from taichi_like._frontend.generic import DifferentiableKernel, GenericKernel, Grid, Static, origin
from taichi_like._frontend.library import shifted
from taichi_like._storage.constructors import field
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.dtypes import f64
from taichi_like._values.iteration import grouped
from taichi_like._values.matrix_types import value_type
from taichi_like._values.ops import cast, static
from taichi_like.ad._custom import no_grad
from taichi_like.linalg._csr import Csr
from taichi_like.linalg._recorded_matrices import has_gradient
from taichi_like.linalg._recording import Step, hidden

# A solver of the system or, with True, of its transpose. It gives a new ndarray.
Solve = Callable[[Ndarray, bool], Ndarray]
# Improves x for an operator and b, to a tolerance. It gives the norm of the residual.
Iterate = Callable[[Any, Any, Any, float], float]

_MOST_LEFT = 1e-3  # the largest relative residual of an adjoint solve that missed its tolerance
_LOOSEST_TOLERANCE = 1e-4  # relative, of a matrix-free adjoint solve

# Work vectors for each matrix-free unknown. Cached, as new fields force new translations.
_vectors: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
on_reset(_vectors.clear)


@DifferentiableKernel
def _copy_in(source: Grid, array: Grid) -> None:
    for i in grouped(array):
        array[i] = cast(source[shifted(source, i)], array.dtype)


@DifferentiableKernel
def copy_out(array: Grid, target: Grid) -> None:
    """Copies an ndarray to a grid of the same shape."""
    for i in grouped(array):
        target[shifted(target, i)] = cast(array[i], target.dtype)


@DifferentiableKernel
def _combine(a: Grid, sign: Static, b: Grid, array: Grid) -> None:
    for i in grouped(array):
        array[i] = cast(a[shifted(a, i)] + sign * b[shifted(b, i)], array.dtype)


@GenericKernel
def _dot(a: Grid, b: Grid) -> float:
    total = cast(0, f64)
    for i in grouped(a):
        product = cast(a[i], f64) * b[i]
        if static(a.element_shape):
            total += product.sum()
        else:
            total += product
    return total


@DifferentiableKernel
def _residual(
    starts: Grid, columns: Grid, values: Grid, is_half: Static, x: Grid, b: Grid, r: Grid
) -> None:
    for row in r:
        r[row] += b[row + origin(b)]
        for k in range(starts[row], starts[row + 1]):
            column = columns[k]
            if not is_half or column <= row:
                r[row] -= cast(values[k], f64) * x[column]
            if is_half and column < row:
                r[column] -= cast(values[k], f64) * x[row]


def _like(grid: Any, needs_grad: bool = False) -> Ndarray:
    return ndarray(value_type(grid.dtype, grid._element), grid.shape, needs_grad)


def copy_of(grid: Any) -> Ndarray:
    """A new ndarray with the grid's elements."""
    copy = _like(grid)
    _copy_in(grid, copy)
    return copy


def _norm(array: Ndarray) -> float:
    return math.sqrt(_dot(array, array))


def require_solved(solver: str, where: str, residual: float, goal: float, b: Ndarray) -> None:
    """Raises if the residual of an adjoint solve is too large beside its right-hand side `b`."""
    if not residual <= max(goal, _MOST_LEFT * _norm(b)):
        raise NotDifferentiableError(
            f"{where}: the backward pass of this {solver} did not converge: allow more iterations, "
            "and let the loss depend only on unknowns that the system determines"
        )


class _Correction(Step):
    """Sets `result` to x plus the solution for the change in r since the first run."""

    def __init__(self, x: Ndarray, r: Ndarray, solve: Solve) -> None:
        self._x, self._r, self._solve = x, r, solve
        self._first: Ndarray | None = None
        self.result = _like(x, needs_grad=True)

    def _forward(self) -> None:
        now = copy_of(self._r)
        if self._first is None:
            self._first = now
            copy_out(self._x, self.result)
        else:
            copy_out(_core.call_unobserved(lambda: self._corrected(now)), self.result)

    def _corrected(self, r: Ndarray) -> Ndarray:
        gain, corrected = _like(r), _like(self._x)
        _combine(r, -1, self._first, gain)
        if not _norm(gain):
            return self._x
        _combine(self._x, 1, self._solve(gain, False), corrected)
        return corrected

    def grad(self) -> None:
        copy_out(self._solve(self.result.grad, True), self._r.grad)
        self.result.grad.fill(0)


def record_matrix_solve(
    matrix: Csr | None, b: Any, x: Ndarray, solve: Solve, is_half: bool = False
) -> Ndarray:
    """The solution x again, with a gradient. A half matrix stands for a symmetric one."""
    r = ndarray(f64, x.shape, True)
    if matrix is not None and has_gradient(matrix):
        _residual(*matrix[2:], is_half, x, b, r)
    else:
        _copy_in(b, r)
    step = _Correction(x, r, solve)
    step.record()
    return step.result


def _vectors_like(x: Any) -> list[Any]:
    """An unknown and a right side for the iterations, and an operand and a product to record."""
    if x not in _vectors:
        element, lowest = value_type(x.dtype, x._element), x._lowest_index()
        offset = lowest if any(lowest) else None
        _vectors[x] = [
            _like(x, needs_grad)
            if isinstance(x, Ndarray)
            else field(element, x.shape, offset=offset, needs_grad=needs_grad)
            for needs_grad in (False, False, True, True)
        ]
    return _vectors[x]


class _Transposed:
    """The transpose of a linear kernel is its adjoint. At zero, no other input gets a gradient."""

    def __init__(self, kernel: Any, operand: Any, product: Any) -> None:
        self._kernel, self._operand, self._product = kernel, operand, product
        operand.fill(0)
        product.fill(0)
        kernel(operand, product)

    def matvec(self, x: Any, result: Any) -> None:
        self._product.grad.copy_from(x)
        self._kernel.grad(self._operand, self._product)
        result.copy_from(self._operand.grad)
        self._operand.grad.fill(0)
        self._product.grad.fill(0)


class OperatorSolve:
    """One matrix-free solve. `kernel` is the operator's, if that need not be symmetric."""

    def __init__(self, solver: str, A: Any, kernel: Any, iterate: Iterate, x: Any) -> None:
        self._solver, self._operator, self._kernel, self._iterate = solver, A, kernel, iterate
        self._where = user_location()
        self._guess, self._side, self._operand, self._product = _vectors_like(x)
        self._rounding = 10 * math.sqrt(np.finfo(x.dtype._numpy).eps)

    def record(self, b: Any, x: Any, tolerance: float) -> float:
        """Improves x, and gives the norm of the residual."""
        # The tape must save whatever else the operator writes, before the iterations do so unseen.
        no_grad(self._operator.matvec)(self._operand, self._product)
        residual = hidden(lambda: self._find_solution(b, x, tolerance))
        self._multiply()
        self._expected = hidden(lambda: copy_of(self._product))
        r = _like(x, needs_grad=True)
        _combine(b, -1, self._product, r)
        step = _Correction(self._solution, r, self._solve)
        step.record()
        copy_out(step.result, x)
        return residual

    def _find_solution(self, b: Any, x: Any, tolerance: float) -> float:
        side = copy_of(b)
        copy_out(side, self._side)
        copy_out(copy_of(x), self._guess)
        self._tolerance = min(tolerance / (_norm(side) or 1), _LOOSEST_TOLERANCE)
        residual = self._iterate(self._operator, self._side, self._guess, tolerance)
        self._solution = copy_of(self._guess)
        return residual

    def _multiply(self) -> None:
        copy_out(self._solution, self._operand)
        self._product.fill(0)  # an operator may skip cells
        self._operator.matvec(self._operand, self._product)

    def _solve(self, b: Ndarray, is_transposed: bool) -> Ndarray:
        operator = self._operator
        if is_transposed and self._kernel is not None:
            operator = self._checked_transpose()
        copy_out(b, self._side)
        self._guess.fill(0)
        goal = self._tolerance * _norm(b)
        residual = self._iterate(operator, self._side, self._guess, goal)
        self._multiply()  # the operator's adjoint comes next, and reads what this leaves
        if is_transposed:
            self._require_same_operator()
            require_solved(self._solver, self._where, residual, goal, b)
        return copy_of(self._guess)

    def _require_same_operator(self) -> None:
        change = _like(self._expected)
        _combine(self._product, -1, self._expected, change)
        if _norm(change) > self._rounding * _norm(self._expected):
            raise NotDifferentiableError(
                f"{self._where}: the operator of this {self._solver} has changed since the solve: "
                "keep what it reads in fields, and its Python values fixed until the Tape ends"
            )

    def _checked_transpose(self) -> _Transposed:
        transposed = _Transposed(self._kernel, self._operand, self._product)
        copy_out(self._expected, self._side)
        transposed.matvec(self._side, self._guess)
        back, square = copy_of(self._guess), _dot(self._expected, self._expected)
        scale = _norm(back) * _norm(self._solution)
        if abs(_dot(back, self._solution) - square) > self._rounding * scale:
            self._multiply()
            self._require_same_operator()
            raise NotDifferentiableError(
                f"{self._where}: the adjoint of the operator of this {self._solver} is not its "
                "transpose: make it linear in x, and give each field on the way needs_grad=True"
            )
        return transposed
