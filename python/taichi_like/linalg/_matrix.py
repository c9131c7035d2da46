"""Sparse matrices and their operators."""

import functools
import os
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import (
    BadValueError,
    ElementIndexError,
    NotDifferentiableError,
    NotIterableError,
    ShapeError,
    TaichiRuntimeTypeError,
    TaichiTypeError,
)
from taichi_like._base.files import replacing
from taichi_like._base.scope import user_location
from taichi_like._frontend.generic import checked_count, copy_list
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.dtypes import BY_NUMPY, INTEGERS, NUMBERS, DataType, f32, f64, i32
from taichi_like.linalg import _blocks, _csr
from taichi_like.linalg._common import (
    in_type_of,
    on_device,
    one_of,
    real_type,
    require_vector,
    scipy,
    without_column,
)
from taichi_like.linalg._recorded_matrices import has_gradient, multiply_vector, operate
from taichi_like.linalg._recording import must_record, on_tape

STORAGE_FORMATS = ("col_major", "row_major")
_MOST_ENTRIES_SHOWN = 10_000


class SparseMatrix:
    """A sparse `n` x `m` matrix in the device's memory. A `SparseMatrixBuilder` usually makes it.

    It supports `+`, `-` and `*` entry by entry, `*` with a number, and `@` with a matrix or a
    vector. Python reads and sets entries as `A[i, j]`.

    Args:
        n: The number of rows.
        m: The number of columns. By default the matrix is square.
        sm: For the package's own use.
        dtype: `ti.f32` or `ti.f64`.
        storage_format: "col_major" or "row_major". Either way it is stored as compressed rows.
    """

    __array_ufunc__ = None  # so that a NumPy scalar on the left leaves the product to us
    _block_size = 1

    def __init__(
        self,
        n: Any = None,
        m: Any = None,
        sm: _csr.Csr | None = None,
        dtype: Any = float,
        storage_format: str = "col_major",
    ) -> None:
        one_of(storage_format, STORAGE_FORMATS, "storage_format")
        if sm is None:
            shape = checked_shape(n, m)
            values = ndarray(real_type(dtype), 1)
            sm = _csr.Csr(shape, 0, ndarray(i32, shape[0] + 1), ndarray(i32, 1), values)
        elif not isinstance(sm, _csr.Csr):
            raise TaichiRuntimeTypeError(
                f"{user_location()}: SparseMatrix takes two extents, and the rest by name, as in "
                f"dtype=ti.f64, not {sm!r}"
            )
        self._take(sm)

    def _take(self, rows: _csr.Csr) -> None:
        self._rows = rows
        self._host: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def _on_host(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self._host is None:
            _, size, starts, columns, values = self._rows
            self._host = starts.to_numpy(), columns.to_numpy()[:size], values.to_numpy()[:size]
        return self._host

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._rows.shape

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.shape[0]

    @property
    def m(self) -> int:
        """The number of columns."""
        return self.shape[1]

    @property
    def dtype(self) -> DataType:
        """f32 or f64."""
        return self._rows.values.dtype

    @property
    def nnz(self) -> int:
        """The number of entries that are stored, some of which may be zero."""
        return self._rows.size

    @property
    def block_size(self) -> int:
        """The side of the blocks from which it was built. Its shape and indices count scalars."""
        return self._block_size if self.n % self._block_size == 0 else 1

    @classmethod
    def from_scipy(cls, matrix: Any, dtype: Any = None) -> "SparseMatrix":
        """A copy of a SciPy sparse matrix or array, in any format. Repeated entries are summed.

        Its type is `dtype`. By default that is f32 or f64 like the source, or else the default
        float. Square blocks of a BSR matrix give the `block_size`.
        """
        if not scipy("sparse", "SparseMatrix.from_scipy").issparse(matrix) or matrix.ndim != 2:
            raise TaichiRuntimeTypeError(
                f"{user_location()}: from_scipy takes a sparse matrix with two axes, not "
                f"{type(matrix).__name__}: convert it with scipy.sparse.csr_array"
            )
        if matrix.dtype.kind not in "biuf":
            raise TaichiRuntimeTypeError(
                f"{user_location()}: a sparse matrix holds real numbers, not {matrix.dtype}"
            )
        own = BY_NUMPY.get(matrix.dtype)
        dtype = real_type((own if own in (f32, f64) else float) if dtype is None else dtype)
        shape, rows = checked_shape(*matrix.shape), matrix.astype(np.float64).tocsr()
        rows.sum_duplicates()
        size = checked_count(rows.nnz, "the number of entries")
        arrays = (
            on_device(rows.indptr, i32),
            on_device(rows.indices, i32),
            on_device(rows.data, dtype),
        )
        side, width = getattr(matrix, "blocksize", (1, 1))
        is_block = side == width <= _blocks.MOST_BLOCK_SIZE
        return with_blocks(_csr.Csr(shape, size, *arrays), side if is_block else 1)

    def _alias(self) -> "SparseMatrix":
        """Another object for the present entries."""
        return with_blocks(self._rows, self._block_size)

    def _derived(self, rows: _csr.Csr, *others: "SparseMatrix") -> "SparseMatrix":
        return with_blocks(rows, max(matrix.block_size for matrix in (self, *others)))

    def _type_with(self, other: "SparseMatrix") -> DataType:
        return self.dtype if self.dtype is other.dtype else f64

    def _entrywise(self, operator: str, other: Any) -> Any:
        if not isinstance(other, SparseMatrix):
            return NotImplemented
        if other.shape != self.shape:
            raise ShapeError(
                f"{user_location()}: '{operator}' needs sparse matrices of one shape, not "
                f"{self.shape} and {other.shape}"
            )
        a, b = self._rows, other._rows
        compute = functools.partial(_csr.entrywise, a, operator, b, self._type_with(other))
        return self._derived(operate(compute, operator, a, b), other)

    def _update(self, operator: str, other: Any) -> Any:
        result = self._entrywise(operator, other)
        if result is NotImplemented:
            return result
        self._take(result._rows)
        return self

    def __add__(self, other: "SparseMatrix") -> "SparseMatrix":
        return self._entrywise("+", other)

    def __sub__(self, other: "SparseMatrix") -> "SparseMatrix":
        return self._entrywise("-", other)

    def __iadd__(self, other: "SparseMatrix") -> "SparseMatrix":
        return self._update("+", other)

    def __isub__(self, other: "SparseMatrix") -> "SparseMatrix":
        return self._update("-", other)

    def __mul__(self, other: "SparseMatrix | float") -> "SparseMatrix":
        if isinstance(other, NUMBERS):
            compute = functools.partial(_csr.scaled, self._rows, float(other), self.dtype)
            return self._derived(operate(compute, "scale", self._rows, factor=float(other)))
        return self._entrywise("*", other)

    __rmul__ = __mul__

    def __copy__(self) -> "SparseMatrix":
        return self * 1

    def __neg__(self) -> "SparseMatrix":
        return self * -1

    def __matmul__(self, other: Any) -> Any:
        """A field or a NumPy array gives a NumPy array. An ndarray, or a Tape, gives an ndarray."""
        if isinstance(other, SparseMatrix):
            if other.n != self.m:
                raise ShapeError(
                    f"{user_location()}: '@' needs as many rows on the right as columns on the "
                    f"left, but the shapes are {self.shape} and {other.shape}"
                )
            a, b = self._rows, other._rows
            compute = functools.partial(_csr.product, a, b, self._type_with(other))
            return self._derived(operate(compute, "@", a, b), other)
        other = without_column(other)
        require_vector(other, self.m, "the right side of '@'")
        vector, dtype = _blocks.flat(other), in_type_of(other, self.dtype)
        if must_record():
            return _blocks.grouped_like(other, multiply_vector(self._rows, vector, dtype))
        result = ndarray(dtype, self.n)
        if isinstance(vector, Field):
            vector = ndarray(self.dtype, self.m)
            copy_list(other, vector)
        _csr.multiply_vector(*self._rows[2:], vector, result)
        return _blocks.grouped_like(
            other, result if isinstance(other, Ndarray) else result.to_numpy()
        )

    def transpose(self) -> "SparseMatrix":
        """Returns the transposed matrix."""
        compute = functools.partial(_csr.transposed, self._rows)
        return self._derived(operate(compute, "transpose", self._rows))

    def _find(self, key: Any) -> tuple[int, bool]:
        """Where an entry is or would be stored, and whether it is."""
        if _core.is_building():
            raise TaichiTypeError("a kernel cannot read a sparse matrix: use `@` from Python")
        is_pair = isinstance(key, tuple | list) and len(key) == 2
        if not is_pair or not all(
            isinstance(i, INTEGERS) and 0 <= i < extent
            for i, extent in zip(key, self.shape, strict=True)
        ):
            raise ElementIndexError(
                f"{user_location()}: a sparse matrix of shape {self.shape} has no entry {key!r}"
            )
        starts, columns, _ = self._on_host()
        begin, end = starts[key[0] : key[0] + 2]
        place = int(begin + np.searchsorted(columns[begin:end], key[1]))
        return place, bool(place < end and columns[place] == key[1])

    def __getitem__(self, key: tuple[int, int]) -> float:
        place, is_stored = self._find(key)
        return float(self._on_host()[2][place]) if is_stored else 0.0

    def __iter__(self) -> NoReturn:
        raise NotIterableError("Python cannot loop over a sparse matrix: use to_numpy()")

    def __setitem__(self, key: tuple[int, int], value: float) -> None:
        """A new entry copies the matrix, so make many with a builder."""
        place, is_stored = self._find(key)
        if has_gradient(self._rows) and on_tape():
            raise NotDifferentiableError(
                f"{user_location()}: a Tape cannot follow an entry that is set in a matrix that it "
                "has built: give the builder that entry"
            )
        starts, columns, values = self._on_host()
        if is_stored:
            self._rows.values[place] = values[place] = float(value)
            return
        starts = starts + (np.arange(len(starts), dtype=np.int32) > key[0])
        columns, values = np.insert(columns, place, key[1]), np.insert(values, place, float(value))
        arrays = on_device(starts, i32), on_device(columns, i32), on_device(values, self.dtype)
        self._take(_csr.Csr(self.shape, len(values), *arrays))

    def build_from_ndarray(self, ndarray: Ndarray) -> None:
        """Replaces the entries by an array of (row, column, value) triplets, summing repeats."""
        if not isinstance(ndarray, Ndarray | np.ndarray):
            raise TaichiRuntimeTypeError(
                f"{user_location()}: build_from_ndarray takes an ndarray or a NumPy array, not "
                f"{type(ndarray).__name__}"
            )
        numbers = ndarray.to_numpy() if isinstance(ndarray, Ndarray) else ndarray
        if numbers.dtype not in BY_NUMPY:
            raise TaichiRuntimeTypeError(
                f"{user_location()}: build_from_ndarray takes real numbers, not {numbers.dtype}"
            )
        if numbers.size % 3:
            raise ShapeError(f"{user_location()}: {numbers.size} numbers do not make triplets")
        table = numbers.reshape(-1, 3)
        places = table[:, :2]
        is_valid = ((places >= 0) & (places < self.shape) & (places == np.floor(places))).all(1)
        if not is_valid.all():
            raise BadValueError(
                f"{user_location()}: a sparse matrix of shape {self.shape} has no entry "
                f"{places[~is_valid][0].tolist()}"
            )
        self._take(_csr.from_table(self.shape, table, self.dtype))

    def _row_numbers(self) -> np.ndarray:
        return np.repeat(np.arange(self.n), np.diff(self._on_host()[0]))

    def to_numpy(self) -> np.ndarray:
        """A dense copy."""
        _, columns, values = self._on_host()
        dense = np.zeros(self.shape, values.dtype)
        dense[self._row_numbers(), columns] = values
        return dense

    def to_scipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_array`."""
        sparse = scipy("sparse", "SparseMatrix.to_scipy")
        return sparse.csr_array(self._on_host()[::-1], self.shape, copy=True)

    def mmwrite(self, filename: str | os.PathLike[str]) -> None:
        """Writes a Matrix Market file."""
        _, columns, values = self._on_host()
        with replacing(filename) as draft, open(draft, "w") as file:
            file.write("%%MatrixMarket matrix coordinate real general\n")
            file.write(f"{self.n} {self.m} {self.nnz}\n")
            entries = zip(self._row_numbers() + 1, columns + 1, values, strict=True)
            file.writelines(f"{row} {column} {value!s}\n" for row, column, value in entries)

    def __repr__(self) -> str:
        if self.n * self.m > _MOST_ENTRIES_SHOWN:
            return f"<SparseMatrix of {self.dtype}, shape {self.shape}, {self.nnz} entries>"
        texts = [[f"{value:.4g}" for value in row] for row in self.to_numpy()]
        width = max(len(text) for row in texts for text in row)
        return "\n".join(f"[{', '.join(text.rjust(width) for text in row)}]" for row in texts)


def with_blocks(rows: _csr.Csr, block_size: int) -> SparseMatrix:
    """A matrix of these entries, whose unknowns come in groups of this size."""
    matrix = SparseMatrix(sm=rows)
    matrix._block_size = block_size
    return matrix


def checked_shape(rows: Any, columns: Any) -> tuple[int, int]:
    """The shape of a matrix, which is square if no columns are given."""
    rows = checked_count(rows, "the number of rows", 1)
    return rows, rows if columns is None else checked_count(columns, "the number of columns", 1)


def require_square(matrix: Any, user: str) -> None:
    """Raises unless it is a square SparseMatrix."""
    if not isinstance(matrix, SparseMatrix):
        raise TaichiRuntimeTypeError(
            f"{user_location()}: {user} takes a SparseMatrix, from a builder's build() or "
            f"SparseMatrix.from_scipy, not {type(matrix).__name__}"
        )
    if matrix.n != matrix.m:
        raise ShapeError(f"{user_location()}: {user} needs a square matrix, not {matrix.shape}")
