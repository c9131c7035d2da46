"""The factors of a sparse matrix on the host: Eigen's Cholesky, or else SciPy's SuperLU."""

import copy
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like.linalg._common import scipy
from taichi_like.linalg._symmetry import completed, is_symmetric

_ROUNDINGS = 8  # a relative pivot below this many epsilons may be pure rounding error
_MOST_DENSITY = 250  # where the two libraries take equally long
_MOST_REFINEMENTS = 12
_MOST_LEFT = 0.01  # the largest relative residual that is accepted without a warning


class Analysis:
    """The ordering for definite matrices of one pattern, and the factors of the latest.

    Eigen's Cholesky works a column at a time. SuperLU does twice the arithmetic, but on dense
    blocks, so it takes over if the factor's columns are long.
    """

    def __init__(self, matrix: Any, dtype: np.dtype) -> None:
        self._pattern, self._dtype = (matrix.indptr, matrix.indices), dtype
        kind = _core.CholeskyF32 if dtype == np.float32 else _core.CholeskyF64
        self._solver: Any = kind(*self._pattern)
        self._order = None
        if self._solver.density() > _MOST_DENSITY:
            self._order, self._solver = np.array(self._solver.order()), None

    def suits(self, matrix: Any) -> bool:
        """Whether the matrix has that pattern."""
        return all(map(np.array_equal, self._pattern, (matrix.indptr, matrix.indices)))

    def factorise(self, matrix: Any) -> np.ndarray:
        """Returns each row's pivot, or nothing if one is zero."""
        if (order := self._order) is None:
            return self._solver.factorise(matrix.data)
        self._solver = None
        ordered = matrix.astype(self._dtype)[order][:, order].tocsc()
        lu = self._solver = _superlu(ordered, "NATURAL", 0.0)
        if (lu.perm_r != lu.perm_c).any():
            return np.empty(0)
        return lu.U.diagonal()[lu.perm_c][np.argsort(order)]

    def solve(self, b: np.ndarray) -> np.ndarray:
        """Uses the latest factors."""
        if self._order is None:
            return self._solver.solve(b)
        x = np.empty_like(b)
        x[self._order] = self._solver.solve(b[self._order])
        return x


def _superlu(matrix: Any, ordering: str, threshold: float | None) -> Any:
    """With a threshold, it prefers pivots on the diagonal that are at least that large."""
    symmetric = {"diag_pivot_thresh": threshold, "options": {"SymmetricMode": True}}
    splu = scipy("sparse.linalg", "SparseSolver").splu
    return splu(matrix, ordering, **({} if threshold is None else symmetric))


class Factors:
    """The factors of one finite matrix. Raises RuntimeError if the matrix is singular.

    It takes over the `analysis` if that suits the matrix, and overwrites the factors in it.
    """

    def __init__(
        self, matrix: Any, dtype: np.dtype, kind: str, ordering: str, analysis: Analysis | None
    ) -> None:
        self._epsilon = float(np.finfo(dtype).eps)
        given = matrix.astype(np.float64)
        self._matrix = given if kind == "LU" else completed(given)
        self.is_half = self._matrix is not given
        self._side = "N"  # or "T", to solve with the transpose
        self._dtype, self.size = dtype, matrix.shape[0]
        self.is_indefinite = False  # which only "LLT" finds out
        self.analysis = analysis
        self._lu: Any = None
        rounding, pivots = _ROUNDINGS * self._epsilon, None
        if kind != "LU" and is_symmetric(self._matrix):
            pivots = self._factorise_definite()
            # A zero pivot, as of a Laplacian with no fixed point, can round to this far below zero.
            if not (len(pivots) and pivots.min() > -min(rounding * self.size, 0.05)):
                self.is_indefinite, pivots = kind == "LLT", None
        if pivots is None:
            pivots = abs(self._factorise_with_pivoting(kind, ordering))
        self.is_regular = bool(pivots.min() > rounding)

    def transposed(self) -> "Factors":
        """A solver for the transposed matrix that shares these factors."""
        other = copy.copy(self)
        other._matrix, other._side = self._matrix.T, "T"
        return other

    def _factorise_definite(self) -> np.ndarray:
        """Factorises, and returns the pivots relative to the diagonal. A zero pivot gives none."""
        if self.analysis is None or not self.analysis.suits(self._matrix):
            self.analysis = Analysis(self._matrix, self._dtype)
        pivots = self.analysis.factorise(self._matrix)
        with np.errstate(divide="ignore", invalid="ignore"):
            return pivots / abs(self._matrix.diagonal()[: len(pivots)])

    def _factorise_with_pivoting(self, kind: str, ordering: str) -> np.ndarray:
        """Factorises, and returns the pivots relative to the sizes of their rows and columns."""
        matrix = self._matrix.tocsc().astype(self._dtype, copy=False)
        lu = self._lu = _superlu(matrix, ordering, None if kind == "LU" else 0.01)
        sizes, scales = abs(matrix), np.ones((2, self.size))
        scales[0, lu.perm_c] = sizes.max(axis=0).toarray().ravel()
        scales[1, lu.perm_r] = sizes.max(axis=1).toarray().ravel()
        with np.errstate(divide="ignore", invalid="ignore"):
            return lu.U.diagonal() / scales.min(axis=0)

    def apply(self, vector: np.ndarray) -> np.ndarray:
        """Solves once, with no refinement and no checks."""
        return self._apply(vector, _largest(vector))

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
        side = scaled.astype(self._dtype, copy=False)
        if self._lu is None and self.analysis is not None:
            x = self.analysis.solve(side)
        else:
            x = self._lu.solve(side, self._side)
        x = x.astype(np.float64, copy=False)
        return np.ldexp(x, exponent) if exponent else x


def _largest(vector: np.ndarray) -> float:
    return float(abs(vector).max())
