"""The iterative solvers for a sparse matrix."""

import copy
import math
from typing import Any

import numpy as np

from taichi_like._base.runtime import current_context
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.generic import (
    GenericKernel,
    Grid,
    Static,
    checked_count,
    copy_list,
    origin,
    require_writable,
)
from taichi_like._frontend.library import plain_items
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.dtypes import BY_NUMPY, DataType, f64
from taichi_like._values.ops import atomic_max, cast
from taichi_like.linalg import _blocks, _csr, _krylov
from taichi_like.linalg._common import in_type_of, require_vector
from taichi_like.linalg._matrix import SparseMatrix, require_square
from taichi_like.linalg._preconditioners import prepared, require_preconditioner
from taichi_like.linalg._products import projecting_product
from taichi_like.linalg._recorded_solves import copy_out, record_matrix_solve, require_solved
from taichi_like.linalg._recording import hidden, must_record

# A right side is scaled to within so many powers of two of 1, or its residual could underflow.
_MOST_EXPONENT = 60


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


class _SparseIteration:
    _method: _krylov.Method
    _restart = 1

    def __init__(
        self, A: SparseMatrix, b: Any, x0: Any, max_iter: int, atol: float, preconditioner: Any
    ) -> None:
        self._name = f"Sparse{self._method.name}"
        require_square(A, self._name)
        require_vector(b, A.n, "b")
        if x0 is not None:
            require_vector(x0, A.n, "x0")
        require_preconditioner(preconditioner, A.n)
        self._matrix, self._b, self._x0, self._preconditioner = A, b, x0, preconditioner
        self._most = checked_count(max_iter, "max_iter")
        self._tolerance = _krylov.checked_tolerance(atol, "atol")
        self.iterations = 0
        self.residual = float("nan")

    def solve(self, out: Any = None) -> tuple[Any, bool]:
        """Returns the solution, and whether it converged. It warns if it did not.

        The solution is written to `out` if that is given. Otherwise it is a NumPy array, except
        that it is an ndarray under a `Tape`, or on CUDA when `b` is one.
        """
        require_python_scope(f"{self._name}.solve")
        dtype, n, is_recorded = self._matrix.dtype, self._matrix.n, must_record()
        on_gpu = current_context().arch == "cuda"
        stays_on_device = is_recorded or (on_gpu and isinstance(self._b, Ndarray))
        delivered = in_type_of(self._b, dtype) if stays_on_device else dtype
        if out is not None:
            require_vector(out, n, "out")
            require_writable(out, "out")
            delivered = BY_NUMPY[out.dtype] if isinstance(out, np.ndarray) else out.dtype
        x, converged = (self._record if is_recorded else self._iterate)(delivered)
        if out is None:
            return _blocks.grouped_like(self._b, x if stays_on_device else x.to_numpy()), converged
        if isinstance(out, np.ndarray) and out.ndim == 2:
            out[...] = x.to_numpy().reshape(out.shape)
        elif width := _blocks.width_of(out):
            _blocks.unflatten(x, width, out)
        else:
            (copy_out if is_recorded else copy_list)(x, out)
        return out, converged

    def _record(self, delivered: DataType) -> tuple[Ndarray, bool]:
        matrix, where, settings = self._matrix._alias(), user_location(), copy.copy(self)

        def solve_again(side: Ndarray, is_transposed: bool) -> Ndarray:
            solver = copy.copy(settings)
            is_other = is_transposed and self._method is not _krylov.Method.CG
            solver._matrix = matrix.transpose() if is_other else matrix
            solver._b, solver._x0 = side, None
            x, converged = solver._iterate(matrix.dtype)
            if not converged:
                require_solved(self._name, where, solver.residual, 0, side)
            return x

        x, converged = hidden(lambda: self._iterate(delivered))
        return record_matrix_solve(matrix._rows, _blocks.flat(self._b), x, solve_again), converged

    def _iterate(self, delivered: DataType) -> tuple[Ndarray, bool]:
        matrix, dtype, n = self._matrix._rows[2:], self._matrix.dtype, self._matrix.n
        x, b, state, work = ndarray(dtype, n), ndarray(f64, n), _krylov.new_state(), list[Ndarray]()
        exponent = math.frexp(_load_and_find_largest(_blocks.flat(self._b), b))[1]
        factor = 2.0 ** (min(max(exponent, -_MOST_EXPONENT), _MOST_EXPONENT) - exponent)
        size = math.sqrt(_load_scaled(b, factor, b))
        if self._x0 is not None and size:  # with b = 0, only x = 0 meets a relative tolerance
            _load_scaled(_blocks.flat(self._x0), factor, x)

        def vector(number: int) -> Any:
            work.append(ndarray(dtype, n))
            return plain_items(work[number])

        def find_residual(result: int) -> None:
            if delivered is not dtype or factor != 1:
                _round_as_delivered(x, factor, delivered)
            _subtract_product(*matrix, x, b, work[result])

        weights, apply, can_record = prepared(self._preconditioner, self._matrix)
        is_cg = self._method is _krylov.Method.CG
        system = _krylov.System(
            plain_items(b),
            plain_items(x),
            plain_items(state),
            vector,
            lambda operand, result: _csr.multiply_vector(*matrix, work[operand], work[result]),
            weights=None if weights is None else plain_items(weights),
            precondition=None if apply is None else lambda r, z: apply(work[r], work[z]),
            multiply_and_project=projecting_product(self._matrix, work, state) if is_cg else None,
            find_residual=find_residual,
            record=_krylov.record if can_record else None,
        )
        tolerance = self._tolerance * size if size else 0.0
        outcome = _krylov.solve(self._method, system, tolerance, self._most, self._restart)
        self.iterations, self.residual = outcome.iterations, outcome.residual / factor
        coarsest = dtype if delivered is f64 else delivered
        converged = _krylov.report(self._name, self._method, outcome, coarsest)
        if delivered is dtype and factor == 1:
            return x, converged
        unscaled = ndarray(delivered, n)
        _load_scaled(x, 1 / factor, unscaled)
        return unscaled, converged


class SparseCG(_SparseIteration):
    """Solves `A @ x = b` by preconditioned conjugate gradients, on the device.

    After `solve`, the attributes `iterations` and `residual` describe the result.

    Args:
        A: A symmetric positive definite `SparseMatrix`.
        b: The right-hand side: a field or an array with one axis, of scalars or vectors.
        x0: The first guess. By default it is zero.
        max_iter: The most iterations.
        atol: It stops when `norm(b - A @ x) <= atol * norm(b)`.
        preconditioner: "diagonal", "block_diagonal", None, a `SparseSolver` with the factors of a
            similar matrix, or an approximate inverse: a `SparseMatrix`, a `LinearOperator`, or a
            kernel that sets the ndarray `z` from `r`.
    """

    _method = _krylov.Method.CG

    def __init__(
        self,
        A: SparseMatrix,
        b: Any,
        x0: Any = None,
        max_iter: int = 50,
        atol: float = 1e-6,
        *,
        preconditioner: Any = "diagonal",
    ) -> None:
        super().__init__(A, b, x0, max_iter, atol, preconditioner)


class SparseGMRES(_SparseIteration):
    """Like `SparseCG`, but uses GMRES, so that `A` may be any regular matrix.

    It keeps up to `restart` vectors, and then starts again from its best solution.
    """

    _method = _krylov.Method.GMRES

    def __init__(
        self,
        A: SparseMatrix,
        b: Any,
        x0: Any = None,
        max_iter: int = 1000,
        atol: float = 1e-6,
        *,
        preconditioner: Any = "diagonal",
        restart: int = 30,
    ) -> None:
        super().__init__(A, b, x0, max_iter, atol, preconditioner)
        self._restart = checked_count(restart, "restart", 1, _krylov.MOST_RESTART)
