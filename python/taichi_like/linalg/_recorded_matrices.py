"""Operations on sparse matrices under a Tape, which differentiates the kernels that are here."""

from collections.abc import Callable
from typing import Any

from taichi_like._frontend.func import func
from taichi_like._frontend.generic import DifferentiableKernel, Grid, Static, origin
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.ops import cast, static
from taichi_like.linalg._csr import Csr
from taichi_like.linalg._recording import hidden, must_record


@func
def find(starts: Grid, columns: Grid, row: Any, column: Any) -> Any:
    """Where an entry is stored, or -1."""
    low, high = starts[row], starts[row + 1]
    end = high
    while low < high:
        middle = low + (high - low) // 2
        if columns[middle] < column:
            low = middle + 1
        else:
            high = middle
    place = cast(-1, columns.dtype)
    if low < end and columns[low] == column:
        place = low
    return place


@func
def _entry(starts: Grid, columns: Grid, values: Grid, row: Any, column: Any) -> Any:
    place, value = find(starts, columns, row, column), cast(0, values.dtype)
    if place >= 0:
        value = values[place]
    return value


@DifferentiableKernel
def _compute_values(
    operator: Static,
    factor: float,
    a_starts: Grid,
    a_columns: Grid,
    a_values: Grid,
    b_starts: Grid,
    b_columns: Grid,
    b_values: Grid,
    starts: Grid,
    columns: Grid,
    values: Grid,
) -> None:
    for row in range(starts.shape[0] - 1):
        for k in range(starts[row], starts[row + 1]):
            column, value = columns[k], cast(0, values.dtype)
            if static(operator == "@"):
                for i in range(a_starts[row], a_starts[row + 1]):
                    right = _entry(b_starts, b_columns, b_values, a_columns[i], column)
                    value += cast(a_values[i], values.dtype) * right
            elif static(operator == "transpose"):
                value = _entry(a_starts, a_columns, a_values, column, row)
            elif static(operator == "scale"):
                value = a_values[k] * cast(factor, values.dtype)
            else:
                value = _entry(a_starts, a_columns, a_values, row, column)
                right = _entry(b_starts, b_columns, b_values, row, column)
                if static(operator == "*"):
                    value *= right
                else:
                    value += right if static(operator == "+") else -right
            values[k] = value


def has_gradient(matrix: Csr) -> bool:
    """Whether a builder's entries went into it under a Tape."""
    return matrix.values.grad is not None


def with_gradient(matrix: Csr) -> Csr:
    """One of the same pattern, whose values are zero and have a gradient."""
    return matrix._replace(values=ndarray(matrix.values.dtype, matrix.values.shape, True))


def operate(
    compute: Callable[[], Csr], operator: str, a: Csr, b: Csr | None = None, factor: float = 1
) -> Csr:
    """What `compute` gives. The other arguments describe that to a Tape, if one is open."""
    if not must_record():
        return compute()
    result = hidden(compute)
    operands = [a] if b is None else [a, b]
    if any(map(has_gradient, operands)):
        result = with_gradient(result)
        second = (None, None, None) if b is None else b[2:]
        _compute_values(operator, factor, *a[2:], *second, *result[2:])
    return result


@DifferentiableKernel
def _multiply(starts: Grid, columns: Grid, values: Grid, x: Grid, product: Grid) -> None:
    for row in product:
        total = cast(0, values.dtype)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k] + origin(x)]
        product[row] = total


def multiply_vector(matrix: Csr, x: Any, dtype: Any) -> Ndarray:
    """The product, with a gradient."""
    product = ndarray(dtype, matrix.shape[0], True)
    _multiply(*matrix[2:], x, product)
    return product
