"""The preconditioners of a sparse matrix."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from taichi_like._base.errors import BadValueError, ShapeError
from taichi_like._base.scope import user_location
from taichi_like._frontend.generic import GenericKernel, Grid
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like.linalg import _blocks, _csr
from taichi_like.linalg._direct import SparseSolver
from taichi_like.linalg._matrix import SparseMatrix
from taichi_like.linalg._operator import as_operator, can_record

_NAMES = ("diagonal", "block_diagonal")


class Preconditioner(NamedTuple):
    """Factors for the residual's entries, or a function that sets z from r, or neither."""

    weights: Ndarray | None = None
    apply: Callable[[Ndarray, Ndarray], Any] | None = None
    can_record: bool = True


@GenericKernel
def _invert_diagonal(starts: Grid, columns: Grid, values: Grid, weights: Grid) -> None:
    for row in weights:
        weights[row] = 1
        for k in range(starts[row], starts[row + 1]):
            if columns[k] == row and values[k] != 0:
                weights[row] = 1 / values[k]


def require_preconditioner(given: Any, size: int) -> None:
    """Raises unless it can precondition a matrix of this size."""
    if isinstance(given, SparseMatrix | SparseSolver):
        shape = given.shape if isinstance(given, SparseMatrix) else (given._ready().size,) * 2
        if shape != (size, size):
            raise ShapeError(
                f"{user_location()}: the matrix has {size} rows, but its preconditioner has the "
                f"shape {shape}"
            )
    elif not (given in _NAMES if isinstance(given, str) else given is None or as_operator(given)):
        raise BadValueError(
            f"{user_location()}: a preconditioner is 'diagonal', 'block_diagonal', None, a "
            f"SparseSolver, a SparseMatrix, a LinearOperator or a kernel, not {given!r}"
        )


def prepared(given: Any, A: SparseMatrix) -> Preconditioner:
    """Does the work that one solve with this preconditioner shares."""
    require_preconditioner(given, A.n)
    if given is None:
        return Preconditioner()
    if isinstance(given, SparseMatrix):
        return Preconditioner(apply=functools.partial(_csr.multiply_vector, *given._rows[2:]))
    if isinstance(given, SparseSolver):
        factors = given._ready()
        return Preconditioner(None, lambda r, z: z.from_numpy(factors.apply(r.to_numpy())), False)
    if operator := as_operator(given):
        return Preconditioner(None, operator.matvec, can_record(operator))
    if given == "block_diagonal" and A.block_size > 1:
        inverses = _blocks.inverse_blocks(A._rows, A.block_size)
        return Preconditioner(
            apply=functools.partial(_blocks.multiply_blocks, inverses, A.block_size)
        )
    weights = ndarray(A.dtype, A.n)
    _invert_diagonal(*A._rows[2:], weights)
    return Preconditioner(weights)
