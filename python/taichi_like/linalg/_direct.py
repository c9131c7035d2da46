"""Direct solves, on the host."""

import weakref
from typing import Any

import numpy as np

from taichi_like._base.errors import TaichiRuntimeError
from taichi_like._base.scope import user_location
from taichi_like._storage.ndarray import Ndarray
from taichi_like._values.dtypes import f64
from taichi_like.linalg._blocks import flat, grouped_like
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
from taichi_like.linalg._factors import Analysis, Factors
from taichi_like.linalg._matrix import SparseMatrix, require_square
from taichi_like.linalg._recorded_matrices import has_gradient
from taichi_like.linalg._recorded_solves import record_matrix_solve
from taichi_like.linalg._recording import hidden, must_record

_ORDERINGS = {"AMD": "MMD_AT_PLUS_A", "COLAMD": "COLAMD"}
_SINGULAR = "the matrix is singular: look for empty rows, and for parts that nothing holds in place"
_NO_MATRIX = "there is no matrix yet: call compute(A) or factorize(A) first"


class SparseSolver:
    """A direct solver, which factorises a sparse matrix once and solves for many right-hand sides.

    It runs on the host, and needs SciPy. A positive definite matrix gets a Cholesky factorisation,
    whose analysis is kept for later matrices of the same pattern. Any other gets an LU.

    Args:
        dtype: The precision of the factors: `ti.f32` or `ti.f64`.
        solver_type: "LLT" for symmetric positive definite matrices, "LDLT" for symmetric ones, or
            "LU" for any. The first two need only the lower triangle. Given a matrix that is not
            symmetric, they solve it as it is.
        ordering: The fill-reducing ordering of an LU: "AMD" or "COLAMD".
    """

    def __init__(self, dtype: Any = float, solver_type: str = "LLT", ordering: str = "AMD") -> None:
        self.dtype = real_type(dtype)
        self._kind = one_of(solver_type, ("LLT", "LDLT", "LU"), "solver_type")
        self._ordering = _ORDERINGS[one_of(ordering, _ORDERINGS, "ordering")]
        self._factors: Factors | None = None
        self._analysis: Analysis | None = None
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
            self._factors = Factors(
                matrix, self.dtype._numpy, self._kind, self._ordering, self._analysis
            )
            self._analysis = self._factors.analysis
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

    def _ready(self) -> Factors:
        if self._factors is None:
            raise TaichiRuntimeError(f"{user_location()}: cannot solve, as {self._failure}")
        return self._factors

    def solve(self, b: Any) -> Any:
        """Returns the `x` with `A @ x = b`. It warns if `x` may be inaccurate.

        `x` is an ndarray if `b` is one or a `Tape` is recording, and otherwise a NumPy array.

        Raises:
            TaichiRuntimeError: No matrix has been factorised, or it was singular.
        """
        is_recorded, factors = must_record(), self._ready()
        b = without_column(b)
        require_vector(b, factors.size, "the right side")
        numbers = np.asarray(b if isinstance(b, np.ndarray) else b.to_numpy(), np.float64).ravel()
        dtype = in_type_of(b, self.dtype)
        x, self._has_missed = _solve_or_warn(factors, numbers, dtype._numpy)
        if not is_recorded:
            return grouped_like(b, on_device(x, dtype) if isinstance(b, Ndarray) else x)
        self._analysis = None  # the tape keeps these factors, so the next must not overwrite them

        def solve_again(side: Ndarray, is_transposed: bool) -> Ndarray:
            chosen = factors.transposed() if is_transposed else factors
            numbers = side.to_numpy().astype(np.float64)
            return on_device(_solve_or_warn(chosen, numbers, f64._numpy)[0], f64)

        solution = hidden(lambda: on_device(x, dtype))
        result = record_matrix_solve(
            self._recorded, flat(b), solution, solve_again, factors.is_half
        )
        return grouped_like(b, result)


def _solve_or_warn(factors: Factors, b: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, bool]:
    """Returns x, and whether it may be inaccurate, in which case it also warns."""
    with np.errstate(all="ignore"):
        x, doubt = factors.solve(b, dtype)
    if doubt is not None:
        warn(doubt)
    return x, doubt is not None
