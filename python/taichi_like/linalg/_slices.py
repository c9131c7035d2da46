"""A sliced ELLPACK copy of a matrix, for repeated products on a GPU.

A slice is 32 neighbouring rows, padded to one length. Entry k of each of its rows is stored side by
side, so a warp's loads coalesce. On the CPU, scalar code over compressed rows is faster.
"""

from typing import Any

from taichi_like._frontend.func import func
from taichi_like._frontend.generic import GenericKernel, Grid, chunks_of
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.dtypes import i32
from taichi_like._values.iteration import ndrange
from taichi_like._values.ops import atomic_max, cast
from taichi_like.linalg._csr import Csr

ROWS = 32
_MOST_PADDING = 1.6  # of the matrix's size


@GenericKernel
def _longest_row(starts: Grid) -> int:
    longest = cast(1, i32)
    for row in range(starts.shape[0] - 1):
        atomic_max(longest, starts[row + 1] - starts[row])
    return longest


@GenericKernel
def _fill(starts: Grid, columns: Grid, values: Grid, new_columns: Grid, new_values: Grid) -> None:
    for part, lane in ndrange(new_values.shape[0], ROWS):
        row = part * ROWS + lane
        if row < starts.shape[0] - 1:
            for k in range(new_values.shape[1]):
                is_stored = k < starts[row + 1] - starts[row]
                new_columns[part, k, lane] = columns[starts[row] + k] if is_stored else row
                new_values[part, k, lane] = values[starts[row] + k] if is_stored else 0


def sliced(a: Csr) -> tuple[Ndarray, Ndarray] | None:
    """The columns and values of a square matrix; None if its rows differ too much in length."""
    longest = _longest_row(a.starts)
    if longest * a.shape[0] > _MOST_PADDING * a.size:
        return None
    shape = chunks_of(a.shape[0], ROWS), longest, ROWS
    columns, values = ndarray(i32, shape), ndarray(a.values.dtype, shape)
    _fill(*a[2:], columns, values)
    return columns, values


@func
def slice_times(columns: Grid, values: Grid, part: Any, lane: Any, x: Grid) -> Any:
    """One entry of the product with a vector."""
    total = cast(0, values.dtype)
    for k in range(values.shape[1]):
        total += values[part, k, lane] * x[columns[part, k, lane]]
    return total
