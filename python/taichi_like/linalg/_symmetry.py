"""Whether a SciPy matrix is symmetric, or the lower half of a symmetric one."""

from typing import Any

import numpy as np

from taichi_like.linalg._common import scipy

# The halves may add up their triplets in different orders, and a kernel may compute them in f32.
_ROUNDING = 64 * float(np.finfo(np.float32).eps)
_BLOCK_SIZES = range(1, 7)  # a node of a mesh has up to six unknowns


def is_symmetric(matrix: Any) -> bool:
    """Whether the halves agree within rounding, judged by the largest entries of their rows."""
    difference = (matrix - matrix.T).tocoo()
    if not difference.nnz:
        return True
    scales = np.sqrt(abs(matrix).max(axis=1).toarray().ravel())
    limits = _ROUNDING * scales[difference.row] * scales[difference.col]
    return bool((abs(difference.data) <= limits).all())


def completed(matrix: Any) -> Any:
    """The symmetric matrix of which only the lower half is given; else the matrix itself.

    That half may have whole blocks along its diagonal, as a loop over pairs of nodes leaves it.
    """
    sparse, n = scipy("sparse", "SparseSolver"), matrix.shape[0]
    entries = matrix.tocoo()
    is_above = (entries.row < entries.col) & (entries.data != 0)
    rows, columns = entries.row[is_above], entries.col[is_above]
    if len(rows) and (columns - rows).max() >= _BLOCK_SIZES[-1]:
        return matrix
    for size in _BLOCK_SIZES:
        if size == n or n % size or (rows // size != columns // size).any():
            continue
        inside = entries.row // size == entries.col // size
        places = entries.row[inside], entries.col[inside]
        if is_symmetric(sparse.csr_array((entries.data[inside], places), matrix.shape)):
            return (sparse.tril(matrix) + sparse.tril(matrix, -1).T).tocsr()
    return matrix
