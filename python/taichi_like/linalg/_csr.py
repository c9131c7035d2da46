"""Compressed sparse rows in the device's memory, and the kernels that make and combine them."""

from typing import Any, NamedTuple

from taichi_like import _core
from taichi_like._base.errors import BadValueError
from taichi_like._base.scope import user_location
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import MOST_ITEMS, GenericKernel, Grid, Long, Static
from taichi_like._frontend.library import library, viewing
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.dtypes import DataType, i32, i64, u32, u64
from taichi_like._values.ops import cast, static
from taichi_like.algorithms._scan import PrefixSumExecutor


class Csr(NamedTuple):
    """Row i has the entries from starts[i] to starts[i + 1], by rising column, each column once.

    Matrices may share `starts` and `columns`, which never change, but not `values`.
    """

    shape: tuple[int, int]
    size: int
    starts: Ndarray
    columns: Ndarray
    values: Ndarray


def _room(dtype: Any, count: int) -> Ndarray:
    return ndarray(dtype, max(count, 1))


def _sum_counts(counts: Ndarray) -> int:
    PrefixSumExecutor(counts.shape[0]).run(counts)
    return counts[counts.shape[0] - 1]


class Triplets:
    """Entries in any order, for a kernel to fill in with `put`."""

    def __init__(self, shape: tuple[int, int], count: int, dtype: Any) -> None:
        if count > MOST_ITEMS:
            raise BadValueError(
                f"{user_location()}: this needs {count} entries, and a sparse matrix holds at "
                f"most {MOST_ITEMS}"
            )
        self._shape, self._count, self._element = shape, count, dtype
        self._column_bits = (shape[1] - 1).bit_length()
        self._bits = self._column_bits + (shape[0] - 1).bit_length()
        self._keys = _room(u32 if self._bits < 32 else u64, count)
        self._values = _room(dtype, count)
        self.arguments = self._keys, self._values, self._column_bits

    def assemble(self) -> Csr:
        """The matrix, in which entries at one place are added up."""
        with viewing(self._keys, self._values, writes=True, count=self._count) as (keys, parts):
            _core.sort_by_low_bits(library(), keys, [parts], self._bits)
        places = ndarray(i32, self._count + 1)
        _mark_new_keys(self._keys, self._count, places)
        size = _sum_counts(places)
        starts = ndarray(i32, self._shape[0] + 1)
        columns, values = _room(i32, size), _room(self._element, size)
        _compress(*self.arguments, self._count, places, starts, columns, values)
        PrefixSumExecutor(starts.shape[0]).run(starts)
        return Csr(self._shape, size, starts, columns, values)


@func
def put(keys: Grid, values: Grid, bits: Any, k: Any, row: Any, column: Any, value: Any) -> None:
    """Sets entry k of some Triplets, whose `arguments` come first."""
    keys[k] = cast(row, keys.dtype) << cast(bits, keys.dtype) | cast(column, keys.dtype)
    values[k] = value


@GenericKernel
def _mark_new_keys(keys: Grid, count: int, places: Grid) -> None:
    for k in range(count):
        places[k + 1] = k == 0 or keys[k] != keys[max(k - 1, 0)]


@GenericKernel
def _compress(
    keys: Grid,
    parts: Grid,
    bits: int,
    count: int,
    places: Grid,
    starts: Grid,
    columns: Grid,
    values: Grid,
) -> None:
    """Adds up each run of equal keys, and counts the entries of each row."""
    for k in range(count):
        if places[k + 1] != places[k]:
            key, total, following = keys[k], parts[k], k + 1
            while following < count and keys[following] == key:
                total += parts[following]
                following += 1
            columns[places[k]] = key & ((cast(1, i64) << bits) - 1)
            values[places[k]] = total
            starts[cast(key >> bits, i32) + 1] += 1


@func
def row_times(starts: Grid, columns: Grid, values: Grid, row: Any, x: Grid) -> Any:
    """One entry of the product with a vector."""
    total = cast(0, values.dtype)
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    return total


@GenericKernel
def multiply_vector(starts: Grid, columns: Grid, values: Grid, x: Grid, product: Grid) -> None:
    for row in product:
        product[row] = row_times(starts, columns, values, row, x)


@GenericKernel
def _scale(values: Grid, factor: float, scaled: Grid) -> None:
    for k in values:
        scaled[k] = values[k] * cast(factor, scaled.dtype)


def scaled(a: Csr, factor: float, dtype: DataType) -> Csr:
    """A multiple of the matrix."""
    values = _room(dtype, a.size)
    _scale(a.values, factor, values)
    return a._replace(values=values)


@GenericKernel
def _list_transposed(
    starts: Grid, columns: Grid, values: Grid, keys: Grid, parts: Grid, bits: int
) -> None:
    for row in range(starts.shape[0] - 1):
        for k in range(starts[row], starts[row + 1]):
            put(keys, parts, bits, k, columns[k], row, values[k])


def transposed(a: Csr) -> Csr:
    """The matrix with rows for columns."""
    triplets = Triplets((a.shape[1], a.shape[0]), a.size, a.values.dtype)
    _list_transposed(*a[2:], *triplets.arguments)
    return triplets.assemble()


@GenericKernel
def _merge_rows(
    a_starts: Grid,
    a_columns: Grid,
    a_values: Grid,
    b_starts: Grid,
    b_columns: Grid,
    b_values: Grid,
    multiplies: Static,
    sign: int,
    starts: Grid,
    columns: Grid,
    values: Grid,
) -> None:
    """Merges the sorted rows of two matrices. Without `columns`, it only counts the entries."""
    for row in range(starts.shape[0] - 1):
        i, j, k = a_starts[row], b_starts[row], 0
        if static(columns is not None):
            k = starts[row]
        while i < a_starts[row + 1] or j < b_starts[row + 1]:
            in_a = a_columns[i] if i < a_starts[row + 1] else MOST_ITEMS
            in_b = b_columns[j] if j < b_starts[row + 1] else MOST_ITEMS
            if in_a == in_b or not multiplies:
                if static(columns is not None):
                    left = a_values[i] if in_a <= in_b else 0
                    right = b_values[j] if in_b <= in_a else 0
                    columns[k] = min(in_a, in_b)
                    values[k] = left * right if static(multiplies) else left + sign * right
                k += 1
            i += in_a <= in_b
            j += in_b <= in_a
        if static(columns is None):
            starts[row + 1] = k


def entrywise(a: Csr, operator: str, b: Csr, dtype: DataType) -> Csr:
    """The sum, difference or product, entry by entry, for "+", "-" or "*"."""
    starts = ndarray(i32, a.shape[0] + 1)
    operands = *a[2:], *b[2:], operator == "*", -1 if operator == "-" else 1, starts
    _merge_rows(*operands, None, None)
    size = _sum_counts(starts)
    columns, values = _room(i32, size), _room(dtype, size)
    _merge_rows(*operands, columns, values)
    return Csr(a.shape, size, starts, columns, values)


@GenericKernel
def _count_products(a_columns: Grid, size: int, b_starts: Grid, places: Grid) -> Long:
    total = cast(0, i64)
    for k in range(size):
        count = b_starts[a_columns[k] + 1] - b_starts[a_columns[k]]
        places[k + 1] = count
        total += count
    return total


@GenericKernel
def _list_products(
    a_starts: Grid,
    a_columns: Grid,
    a_values: Grid,
    b_starts: Grid,
    b_columns: Grid,
    b_values: Grid,
    places: Grid,
    keys: Grid,
    parts: Grid,
    bits: int,
) -> None:
    for row in range(a_starts.shape[0] - 1):
        for i in range(a_starts[row], a_starts[row + 1]):
            first = b_starts[a_columns[i]]
            for j in range(first, b_starts[a_columns[i] + 1]):
                k = places[i] + (j - first)
                put(keys, parts, bits, k, row, b_columns[j], a_values[i] * b_values[j])


def product(a: Csr, b: Csr, dtype: DataType) -> Csr:
    """The matrix product."""
    places = ndarray(i32, a.size + 1)
    count = _count_products(a.columns, a.size, b.starts, places)
    triplets = Triplets((a.shape[0], b.shape[1]), count, dtype)
    _sum_counts(places)
    _list_products(*a[2:], *b[2:], places, *triplets.arguments)
    return triplets.assemble()


@GenericKernel
def _list_table(table: Grid, keys: Grid, parts: Grid, bits: int) -> None:
    for k in range(table.shape[0]):
        put(keys, parts, bits, k, table[k, 0], table[k, 1], table[k, 2])


def from_table(shape: tuple[int, int], table: Any, dtype: DataType) -> Csr:
    """The matrix of an array whose rows each hold a row, a column and a value."""
    triplets = Triplets(shape, len(table), dtype)
    _list_table(table, *triplets.arguments)
    return triplets.assemble()
