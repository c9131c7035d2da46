"""Direct solves, by SciPy's SuperLU on the host."""

import copy
import weakref
from typing import Any

import numpy as np

from taichi_like._base.errors import TaichiRuntimeError
from taichi_like._base.scope import user_location
from taichi_like._storage.ndarray import Ndarray
from taichi_like._values.dtypes import f64
from taichi_like.linalg._common import (
    in_type_of,
    on_device,
    one_of,
    real_type,
    require_vector,
    scipy,
    warn,
    without_column,
)
from taichi_like.linalg._csr import Csr
from taichi_like.linalg._matrix import SparseMatrix, require_square
from taichi_like.linalg._recorded_matrices import has_gradient
from taichi_like.linalg._recorded_solves import record_matrix_solve
from taichi_like.linalg._recording import hidden, must_record
from taichi_like.linalg._symmetry import completed, is_symmetric

_ORDERINGS = {"AMD": "MMD_AT_PLUS_A", "COLAMD": "COLAMD"}
_ROUNDINGS = 8  # a relative pivot below this many epsilons may be pure rounding error
_MOST_REFINEMENTS = 12
_MOST_LEFT = 0.01  # the largest relative residual that is accepted without a warning
_SINGULAR = "the matrix is singular: look for empty rows, and for parts that nothing holds in place"
_NO_MATRIX = "there is no matrix yet: call compute(A) or factorize(A) first"


class _Factors:
    """The factors of one finite matrix. Raises RuntimeError if the matrix is singular."""

    def __init__(self, matrix: Any, dtype: np.dtype, kind: str, ordering: str) -> None:
        self._epsilon = float(np.finfo(dtype).eps)
        given = matrix.astype(np.float64)
        self._matrix = given if kind == "LU" else completed(given)
        self.is_half = self._matrix is not given
        self._side = "N"  # or "T", to solve with the transpose
        if kind == "LLT" and not is_symmetric(self._matrix):
            kind = "LDLT"  # which here is an LU that merely prefers pivots on the diagonal
        self._dtype, self.size = dtype, matrix.shape[0]
        self.is_indefinite = False  # which only "LLT" finds out
        columns = self._matrix.tocsc().astype(dtype, copy=False)
        rounding = _ROUNDINGS * self._epsilon
        pivots = self._factorise(columns, kind, ordering)
        if kind == "LLT":
            # A zero pivot, as of a Laplacian with no fixed point, can round to this far below zero.
            lowest = -min(rounding * len(pivots), 0.05)
            if not ((self._lu.perm_r == self._lu.perm_c).all() and pivots.min() > lowest):
                self.is_indefinite, kind = True, "LDLT"
                pivots = self._factorise(columns, kind, ordering)
        self.is_regular = bool((pivots if kind == "LLT" else abs(pivots)).min() > rounding)

    def transposed(self) -> "_Factors":
        """A solver for the transposed matrix that shares these factors."""
        other = copy.copy(self)
        other._matrix, other._side = self._matrix.T, "T"
        return other

    def _factorise(self, matrix: Any, kind: str, ordering: str) -> np.ndarray:
        """Factorises, and returns the pivots relative to the sizes of their rows and columns."""
        options: dict[str, Any] = {}
        if kind != "LU":
            # With every pivot on the diagonal, their signs tell whether the matrix is definite.
            threshold = 0.0 if kind == "LLT" else 0.01
            options = {"diag_pivot_thresh": threshold, "options": {"SymmetricMode": True}}
        self._lu = scipy("sparse.linalg", "SparseSolver").splu(matrix, ordering, **options)
        sizes, scales = abs(matrix), np.ones((2, self.size))
        if kind == "LLT":
            scales[:, self._lu.perm_c] = sizes.diagonal()
        else:
            scales[0, self._lu.perm_c] = sizes.max(axis=0).toarray().ravel()
            scales[1, self._lu.perm_r] = sizes.max(axis=1).toarray().ravel()
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._lu.U.diagonal() / scales.min(axis=0)

    def solve(self, b: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, str | None]:
        """x in this type, and why it is in doubt, if it is. `b` is f64."""
        largest = _largest(b)
        x = self._apply(b, largest)
        is_solved = is_refined = False
        if self.is_regular:
            first = x
            x, is_solved = self._refine(b, x, self._epsilon**0.5 * largest)
            is_refined = x is not first
        given, name = x.astype(dtype, copy=False), f"f{8 * dtype.itemsize}"
        if not np.isfinite(given).all():
            return given, f"the solution is not finite in {name}: check the right side"
        if not is_solved:
            return given, (
                f"the matrix is singular within f{8 * self._dtype.itemsize} rounding, so the "
                "solution may be far off"
            )
        if largest and (is_refined or dtype.itemsize < self._dtype.itemsize):
            left, whole = (np.linalg.norm(v / largest) for v in (b - self._matrix @ given, b))
            if left > _MOST_LEFT * whole:
                return given, f"rounding to {name} leaves the solution a residual over 1%: use f64"
        return given, None

    def _refine(self, b: np.ndarray, x: np.ndarray, goal: float) -> tuple[np.ndarray, bool]:
        """Iterative refinement, while it halves the residual. Also tells if `goal` was met."""
        residual = b - self._matrix @ x
        size = _largest(residual)
        for _ in range(_MOST_REFINEMENTS):
            if not size > goal:
                break
            better = x + self._apply(residual, size)
            residual = b - self._matrix @ better
            if not (smaller := _largest(residual)) < size / 2:
                break
            x, size = better, smaller
        return x, size <= goal

    def _apply(self, vector: np.ndarray, largest: float) -> np.ndarray:
        """A power of two first brings the vector into the range of the factors' type."""
        is_extreme = not self._epsilon**3 < largest < self._epsilon**-3
        exponent = np.frexp(largest)[1] if is_extreme else 0
        scaled = np.ldexp(vector, -exponent) if exponent else vector
        x = self._lu.solve(scaled.astype(self._dtype, copy=False), self._side)
        x = x.astype(np.float64, copy=False)
        return np.ldexp(x, exponent) if exponent else x


def _largest(vector: np.ndarray) -> float:
    return float(abs(vector).max())


class SparseSolver:
    """A direct solver, which factorises a sparse matrix once and solves for many right-hand sides.

    It runs on the host, and needs SciPy.

    Args:
        dtype: The precision of the factors: `ti.f32` or `ti.f64`.
        solver_type: "LLT" for symmetric positive definite matrices, "LDLT" for symmetric ones, or
            "LU" for any. The first two need only the lower triangle. Given a matrix that is not
            symmetric, they solve it as it is.
        ordering: The fill-reducing ordering: "AMD" or "COLAMD".
    """

    def __init__(self, dtype: Any = float, solver_type: str = "LLT", ordering: str = "AMD") -> None:
        self.dtype = real_type(dtype)
        self._kind = one_of(solver_type, ("LLT", "LDLT", "LU"), "solver_type")
        self._ordering = _ORDERINGS[one_of(ordering, _ORDERINGS, "ordering")]
        self._factors: _Factors | None = None
        self._factorised: weakref.ref[SparseMatrix] | None = None
        self._recorded: Csr | None = None  # that matrix, if it has a gradient
        self._failure = _NO_MATRIX  # why there are no factors
        self._has_missed = False  # in the last solve

    def analyze_pattern(self, sparse_matrix: SparseMatrix) -> None:
        """Checks the matrix, and drops another one's factors. `factorize` finds the ordering."""
        require_square(sparse_matrix, "a SparseSolver")
        if self._factorised is None or self._factorised() is not sparse_matrix:
            self._factors, self._failure = None, "this matrix has no factors yet: call factorize(A)"

    def factorize(self, sparse_matrix: SparseMatrix) -> None:
        """Factorises the matrix as it is now. `info` then tells whether that worked."""
        require_square(sparse_matrix, "a SparseSolver")
        scipy("sparse", "SparseSolver")
        matrix = sparse_matrix.to_scipy()
        self._factors, self._failure, self._has_missed = None, _NO_MATRIX, False
        self._factorised = weakref.ref(sparse_matrix)
        self._recorded = sparse_matrix._rows if has_gradient(sparse_matrix._rows) else None
        kind: Any = self.dtype._numpy
        if not (abs(matrix.data) <= np.finfo(kind).max).all():
            self._failure = f"the matrix holds an infinity or a NaN, in {self.dtype}"
            return
        try:
            self._factors = _Factors(matrix, self.dtype._numpy, self._kind, self._ordering)
        except RuntimeError as error:
            self._failure = _SINGULAR if "singular" in str(error) else str(error)

    def compute(self, sparse_matrix: SparseMatrix) -> None:
        """`analyze_pattern` and `factorize` in one."""
        self.factorize(sparse_matrix)

    def info(self) -> bool:
        """Returns whether the last factorisation succeeded, and the last solve with it too."""
        if self._factors is None or self._has_missed:
            return False
        return self._factors.is_regular and not self._factors.is_indefinite

    def solve(self, b: Any) -> Any:
        """Returns the `x` with `A @ x = b`. It warns if `x` may be inaccurate.

        `x` is an ndarray if `b` is one or a `Tape` is recording, and otherwise a NumPy array.

        Raises:
            TaichiRuntimeError: No matrix has been factorised, or it was singular.
        """
        is_recorded, factors = must_record(), self._factors
        if factors is None:
            raise TaichiRuntimeError(f"{user_location()}: cannot solve, as {self._failure}")
        b = without_column(b)
        require_vector(b, factors.size, "the right side")
        numbers = np.asarray(b if isinstance(b, np.ndarray) else b.to_numpy(), np.float64)
        dtype = in_type_of(b, self.dtype)
        x, self._has_missed = _solve_or_warn(factors, numbers, dtype._numpy)
        if not is_recorded:
            return on_device(x, dtype) if isinstance(b, Ndarray) else x

        def solve_again(side: Ndarray, is_transposed: bool) -> Ndarray:
            chosen = factors.transposed() if is_transposed else factors
            numbers = side.to_numpy().astype(np.float64)
            return on_device(_solve_or_warn(chosen, numbers, f64._numpy)[0], f64)

        solution = hidden(lambda: on_device(x, dtype))
        return record_matrix_solve(self._recorded, b, solution, solve_again, factors.is_half)


def _solve_or_warn(factors: _Factors, b: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, bool]:
    """Returns x, and whether it may be inaccurate, in which case it also warns."""
    with np.errstate(all="ignore"):
        x, doubt = factors.solve(b, dtype)
    if doubt is not None:
        warn(doubt)
    return x, doubt is not None
