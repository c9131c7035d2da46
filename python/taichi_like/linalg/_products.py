"""The product q = A p of conjugate gradients, which also sums p . q, for each form of a matrix."""

import functools
from typing import Any

from taichi_like import _core
from taichi_like._base.runtime import current_context
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import GenericKernel, Grid, Static
from taichi_like._storage.ndarray import Ndarray
from taichi_like._values.dtypes import f64
from taichi_like._values.iteration import ndrange
from taichi_like._values.ops import cast, static
from taichi_like.linalg._blocks import block_row_times, is_blocked
from taichi_like.linalg._csr import row_times
from taichi_like.linalg._krylov import Operator
from taichi_like.linalg._matrix import SparseMatrix
from taichi_like.linalg._slices import ROWS, slice_times, sliced

_STATUS, _PROJECTION = _core.solver_status, _core.solver_projection


@func
def _keep(product: Any, row: Any, p: Grid, q: Grid, s: Grid) -> None:
    q[row] = product
    s[_PROJECTION] += cast(p[row], f64) * cast(product, f64)


@GenericKernel
def _by_rows(starts: Grid, columns: Grid, values: Grid, p: Grid, q: Grid, s: Grid) -> None:
    for row in q:
        if s[_STATUS] == 0:
            _keep(row_times(starts, columns, values, row, p), row, p, q, s)


@GenericKernel
def _by_blocks(
    starts: Grid, columns: Grid, values: Grid, size: Static, p: Grid, q: Grid, s: Grid
) -> None:
    for group in range(q.shape[0] // size):
        if s[_STATUS] == 0:
            product = block_row_times(starts, columns, values, size, group, p)
            for a in static(range(size)):
                _keep(product[a], group * size + a, p, q, s)


@GenericKernel
def by_slices(columns: Grid, values: Grid, p: Grid, q: Grid, s: Grid) -> None:
    """Takes what `sliced` gives."""
    for part, lane in ndrange(values.shape[0], ROWS):
        row = part * ROWS + lane
        if s[_STATUS] == 0 and row < q.shape[0]:
            _keep(slice_times(columns, values, part, lane, p), row, p, q, s)


def projecting_product(A: SparseMatrix, work: list[Ndarray], state: Ndarray) -> Operator:
    """A System's `multiply_and_project`."""
    arguments: tuple[Any, ...]
    if current_context().arch == "cuda" and (slices := sliced(A._rows)):
        kernel, arguments = by_slices, slices
    elif is_blocked(A._rows, A.block_size):
        kernel, arguments = _by_blocks, (*A._rows[2:], A.block_size)
    else:
        kernel, arguments = _by_rows, A._rows[2:]

    @functools.cache
    def bound(operand: int, result: int) -> Any:
        return kernel.bind(*arguments, work[operand], work[result], state)

    return lambda operand, result: bound(operand, result)()
