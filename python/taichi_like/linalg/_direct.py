"""Direct solves, by SciPy's SuperLU on the host."""

from typing import Any

import numpy as np

from taichi_like._dtypes import f32
from taichi_like._errors import TaichiRuntimeError
from taichi_like._generic import refuse_derivatives
from taichi_like._ndarray import Ndarray
from taichi_like._scope import user_location
from taichi_like.linalg._common import (
    on_device,
    one_of,
    real_type,
    require_vector,
    scipy,
    warn,
    without_column,
)
from taichi_like.linalg._matrix import SparseMatrix, require_square

_ORDERINGS = {"AMD": "MMD_AT_PLUS_A", "COLAMD": "COLAMD"}
_ROUNDINGS = 8  # a pivot within so many of zero, against its row and column, may be nothing else
_SINGULAR = "the matrix is singular: look for empty rows, and for parts that nothing holds in place"


class SparseSolver:
    """Factorises a matrix once, to solve it for many right sides.

    "LLT" is for symmetric positive definite matrices and "LDLT" for symmetric ones; both read only
    the lower triangle. "LU" is for any.
    """

    def __init__(self, dtype: Any = f32, solver_type: str = "LLT", ordering: str = "AMD") -> None:
        self.dtype = real_type(dtype)
        self._kind = one_of(solver_type, ("LLT", "LDLT", "LU"), "solver_type")
        self._ordering = _ORDERINGS[one_of(ordering, _ORDERINGS, "ordering")]
        self._factors: Any = None
        self._failure: str | None = "there is no matrix yet: call compute(A) or factorize(A) first"

    def analyze_pattern(self, sparse_matrix: SparseMatrix) -> None:
        """Checks the matrix. Its ordering is found by `factorize`."""
        require_square(sparse_matrix, "a SparseSolver")

    def factorize(self, sparse_matrix: SparseMatrix) -> None:
        """Factorises the matrix. `info` then tells whether that worked."""
        require_square(sparse_matrix, "a SparseSolver")
        sparse, solvers = (scipy(name, "SparseSolver") for name in ("sparse", "sparse.linalg"))
        matrix = sparse_matrix.to_scipy().astype(self.dtype._numpy, copy=False)
        options: dict[str, Any] = {}
        if self._kind != "LU":
            matrix = sparse.tril(matrix) + sparse.tril(matrix, -1).T
            # With every pivot on the diagonal, their signs tell whether the matrix is definite.
            threshold = 0.0 if self._kind == "LLT" else 0.01
            options = {"diag_pivot_thresh": threshold, "options": {"SymmetricMode": True}}
        matrix = matrix.tocsc()
        self._factors = None
        if not np.isfinite(matrix.data).all():
            self._failure = "the matrix holds an infinity or a NaN"
            return
        try:
            factors = solvers.splu(matrix, self._ordering, **options)
        except RuntimeError as error:
            self._failure = _SINGULAR if "singular" in str(error) else str(error)
            return
        self._judge(matrix, factors)

    def _judge(self, matrix: Any, factors: Any) -> None:
        sizes = abs(matrix)
        scales = np.ones((2, matrix.shape[0]))
        scales[0, factors.perm_c] = sizes.max(axis=0).toarray().ravel()
        scales[1, factors.perm_r] = sizes.max(axis=1).toarray().ravel()
        if self._kind == "LLT":
            scales[:, factors.perm_c] = sizes.diagonal()
        with np.errstate(divide="ignore", invalid="ignore"):
            pivots = factors.U.diagonal() / scales.min(axis=0)
        rounding = _ROUNDINGS * np.finfo(matrix.dtype).eps
        # A zero pivot, as of a Laplacian with no fixed point, can round to this far below zero.
        lowest = -min(rounding * len(pivots), 0.05)
        is_definite = (factors.perm_r == factors.perm_c).all() and pivots.min() > lowest
        if self._kind == "LLT" and not is_definite:
            self._failure = "the matrix is not positive definite: use solver_type='LDLT' or 'LU'"
            return
        is_sound = (pivots if self._kind == "LLT" else abs(pivots)).min() > rounding
        self._factors = factors
        self._failure = None if is_sound else f"the matrix is singular within {self.dtype} rounding"

    def compute(self, sparse_matrix: SparseMatrix) -> None:
        """`analyze_pattern` and `factorize` in one."""
        self.factorize(sparse_matrix)

    def info(self) -> bool:
        """Whether the last factorisation is sound."""
        return self._failure is None

    def solve(self, b: Any) -> Any:
        """The x of A x = b: an ndarray if b is one, else a NumPy array."""
        refuse_derivatives()
        if self._factors is None:
            raise TaichiRuntimeError(f"{user_location()}: cannot solve, as {self._failure}")
        b = without_column(b)
        require_vector(b, self._factors.shape[0], "the right side")
        if self._failure is not None:
            warn(f"{self._failure}, so the solution may be far off")
        numbers = b if isinstance(b, np.ndarray) else b.to_numpy()
        x = self._factors.solve(numbers.astype(self.dtype._numpy))
        return on_device(x, self.dtype) if isinstance(b, Ndarray) else x
