"""Matrices of square blocks, and lists of vectors as their unknowns.

A block matrix is stored as compressed rows of scalars, like any other. Its rows come in groups with
one pattern, so a product can read one column index for each block.
"""

from typing import Any

import numpy as np

from taichi_like._base.errors import BadValueError
from taichi_like._base.scope import user_location
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import (
    MOST_ITEMS,
    DifferentiableKernel,
    GenericKernel,
    Grid,
    Static,
    origin,
)
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.dtypes import f32, f64, i32
from taichi_like._values.iteration import ndrange
from taichi_like._values.matrix import Matrix, Vector
from taichi_like._values.matrix_types import matrix, vector
from taichi_like._values.ops import atomic_add, cast, static
from taichi_like.linalg._csr import Csr
from taichi_like.linalg._recording import on_tape

MOST_BLOCK_SIZE = 12


@GenericKernel
def _expand(
    starts: Grid,
    columns: Grid,
    blocks: Grid,
    size: Static,
    new_starts: Grid,
    new_columns: Grid,
    values: Grid,
) -> None:
    for row, a in ndrange(starts.shape[0] - 1, size):
        first, length = starts[row], starts[row + 1] - starts[row]
        begin = (first * size + a * length) * size
        new_starts[row * size + a + 1] = begin + length * size
        for k in range(length):
            for c in static(range(size)):
                new_columns[begin + k * size + c] = columns[first + k] * size + c
                values[begin + k * size + c] = blocks[first + k][a * size + c]


def expanded(blocks: Csr, size: int) -> Csr:
    """The scalars of a matrix whose values are blocks, each as a vector of its rows."""
    rows, columns = (extent * size for extent in blocks.shape)
    if (count := blocks.size * size * size) > MOST_ITEMS:
        raise BadValueError(
            f"{user_location()}: this needs {count} entries, and a sparse matrix holds at most "
            f"{MOST_ITEMS}"
        )
    room = max(count, 1)
    arrays = ndarray(i32, rows + 1), ndarray(i32, room), ndarray(blocks.values.dtype, room)
    _expand(*blocks[2:], size, *arrays)
    return Csr((rows, columns), count, *arrays)


@GenericKernel
def _count_misfits(starts: Grid, columns: Grid, size: Static) -> int:
    misfits = cast(0, i32)
    for row in range(starts.shape[0] - 1):
        begin, length, lead = starts[row], starts[row + 1] - starts[row], row - row % size
        fits = length % size == 0 and length == starts[lead + 1] - starts[lead]
        for k in range(length if fits else 0):
            first = columns[starts[lead] + k - k % size]
            fits &= first % size == 0 and columns[begin + k] == first + k % size
        atomic_add(misfits, not fits)
    return misfits


def is_blocked(a: Csr, size: int) -> bool:
    """Whether every block of this size is stored whole or not at all."""
    return size > 1 and not _count_misfits(a.starts, a.columns, size)


@func
def block_row_times(
    starts: Grid, columns: Grid, values: Grid, size: Static, group: Any, x: Grid
) -> Any:
    """One vector of the product with a list of scalars, if `is_blocked`."""
    begin = starts[group * size]
    length = starts[group * size + 1] - begin
    total = Vector.zero(values.dtype, size)
    for block in range(length // size):
        at = begin + block * size
        column = columns[at]
        for a, c in static(ndrange(size, size)):
            total[a] += values[at + a * length + c] * x[column + c]
    return total


@GenericKernel
def _invert_blocks(starts: Grid, columns: Grid, values: Grid, size: Static, inverses: Grid) -> None:
    for group in inverses:
        block = Matrix.zero(f64, size, size)
        for a in range(size):
            for k in range(starts[group * size + a], starts[group * size + a + 1]):
                if 0 <= columns[k] - group * size < size:
                    block[a, columns[k] - group * size] = values[k]
            if block[a, a] == 0:
                block[a, a] = 1
        inverse = cast(block.inverse(), inverses.dtype)
        is_finite = (inverse - inverse == 0).all()
        inverses[group] = inverse if is_finite else Matrix.identity(inverses.dtype, size)


def inverse_blocks(a: Csr, size: int) -> Ndarray:
    """The inverse of each block on the diagonal. A singular block gives the identity."""
    inverses = ndarray(matrix(size, size, a.values.dtype), a.shape[0] // size)
    _invert_blocks(*a[2:], size, inverses)
    return inverses


@GenericKernel
def multiply_blocks(blocks: Grid, size: Static, x: Grid, product: Grid) -> None:
    """Multiplies a list of scalars by a block-diagonal matrix."""
    for group in blocks:
        result = blocks[group] @ Vector([x[group * size + c] for c in range(size)])
        for a in static(range(size)):
            product[group * size + a] = result[a]


def width_of(unknowns: Any) -> int | None:
    """The size of the vectors, if this is a list of vectors. A NumPy array's are its rows."""
    if isinstance(unknowns, np.ndarray):
        return unknowns.shape[1] if unknowns.ndim == 2 else None
    is_list = isinstance(unknowns, Field | Ndarray) and len(unknowns.shape) == 1
    return unknowns._element[0] if is_list and len(unknowns._element) == 1 else None


@DifferentiableKernel
def _flatten(vectors: Grid, width: Static, scalars: Grid) -> None:
    for i in range(vectors.shape[0]):
        for c in static(range(width)):
            scalars[i * width + c] = vectors[i + origin(vectors)][c]


@DifferentiableKernel
def unflatten(scalars: Grid, width: Static, vectors: Grid) -> None:
    """Copies a list of scalars into one of vectors."""
    for i in range(vectors.shape[0]):
        vectors[i + origin(vectors)] = Vector([scalars[i * width + c] for c in range(width)])


def flat(unknowns: Any) -> Any:
    """A list of vectors as a list of their entries; anything else as it is."""
    if (width := width_of(unknowns)) is None:
        return unknowns
    if isinstance(unknowns, np.ndarray):
        return np.asarray(unknowns).reshape(-1)
    dtype = f32 if unknowns.dtype is f32 else f64
    scalars = ndarray(dtype, unknowns.shape[0] * width, on_tape())
    _flatten(unknowns, width, scalars)
    return scalars


def grouped_like(unknowns: Any, result: Any) -> Any:
    """Groups a result's scalars as the unknowns are, if those are vectors that divide it."""
    width = width_of(unknowns)
    if width is None or result.shape[0] % width:
        return result
    if isinstance(result, np.ndarray):
        return result.reshape(-1, width)
    vectors = ndarray(vector(width, result.dtype), result.shape[0] // width, on_tape())
    unflatten(result, width, vectors)
    return vectors
