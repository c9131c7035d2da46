"""Collecting a sparse matrix's entries in kernels.

A builder travels as an array, so one compilation serves all builders of a type. Element 0 counts
the triplets, and each later one holds a row, a column and the bits of a value or of a block's.
"""

import ast
import functools
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import (
    BadValueError,
    TaichiIndexError,
    TaichiSyntaxError,
    TaichiTypeError,
)
from taichi_like._base.scope import user_location
from taichi_like._frontend.annotations import Marker, NdarrayType
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import MOST_ITEMS, GenericKernel, Grid, Static, checked_count
from taichi_like._frontend.parameters import Array
from taichi_like._storage.ndarray import ArrayArgument, ArrayForm, VectorNdarray
from taichi_like._values.dtypes import DataType, cast_to, f32, holds_floats, i32, i64, u64
from taichi_like._values.matrix import Vector
from taichi_like._values.matrix_types import vector
from taichi_like._values.ops import atomic_add, atomic_min, bit_cast, cast, select, static
from taichi_like.linalg import _blocks, _csr
from taichi_like.linalg._common import one_of, real_type
from taichi_like.linalg._matrix import STORAGE_FORMATS, SparseMatrix, checked_shape, with_blocks
from taichi_like.linalg._recorded_builds import Build, EntryTable, add_to_table
from taichi_like.linalg._recording import must_record, on_tape


class SparseMatrixBuilder(_core.ArrayBase):
    """Collects the entries of a sparse matrix, which kernels add with `builder[i, j] += value`.

    Args:
        num_rows: The number of rows.
        num_cols: The number of columns. By default the matrix is square.
        max_num_triplets: The most additions that it can hold. Each counts, even at the same entry.
        dtype: `ti.f32` or `ti.f64`.
        storage_format: "col_major" or "row_major". It has no effect.
        block_size: Above 1, each entry is a square matrix of this size, and the rows, the columns
            and the additions count such blocks.

    Example::

        builder = ti.linalg.SparseMatrixBuilder(3, 3, max_num_triplets=10)

        @ti.kernel
        def add_diagonal(entries: ti.types.sparse_matrix_builder):
            for i in range(3):
                entries[i, i] += i + 1

        add_diagonal(builder)
        matrix = builder.build()
        assert (matrix @ np.ones(3)).tolist() == [1, 2, 3]
    """

    _saved_attributes = ("_triplets",)

    def __init__(
        self,
        num_rows: Any = None,
        num_cols: Any = None,
        max_num_triplets: int = 0,
        dtype: Any = float,
        storage_format: str = "col_major",
        *,
        block_size: int = 1,
    ) -> None:
        one_of(storage_format, STORAGE_FORMATS, "storage_format")
        self.num_rows, self.num_cols = checked_shape(num_rows, num_cols)
        self.max_num_triplets = checked_count(max_num_triplets, "max_num_triplets")
        self.dtype = real_type(dtype)
        self.block_size = checked_count(block_size, "block_size", 1, _blocks.MOST_BLOCK_SIZE)
        checked_shape(self.num_rows * self.block_size, self.num_cols * self.block_size)
        width = 2 + self.block_size**2
        self._triplets = VectorNdarray(width, _bits_of(self.dtype), self.max_num_triplets + 1)
        self._table: EntryTable | None = None  # made under the first Tape
        self._build_number = 1  # of the next one
        super().__init__(self._triplets._storage)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.num_rows, self.num_cols, self.max_num_triplets, self.dtype
        make = functools.partial(type(self), block_size=self.block_size)
        return type(self) if self.block_size == 1 else make, arguments, {"triplets": self._triplets}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._triplets.copy_from(state["triplets"])

    def __getitem__(self, key: Any) -> NoReturn:
        raise TaichiTypeError(
            "a builder takes entries only in a kernel, through a parameter annotated with "
            "ti.types.sparse_matrix_builder()"
        )

    def _count(self) -> int:
        return self._triplets._storage.read((0,))[0]

    def print_triplets(self) -> None:
        """Prints what has been added since the last `build`."""
        count, most = self._count(), self.max_num_triplets
        print(f"n={self.num_rows}, m={self.num_cols}, num_triplets={count} (max={most})")
        triplets = self._triplets.to_numpy()[1 : count + 1]
        values = np.ascontiguousarray(triplets[:, 2:]).view(self.dtype._numpy)
        for (row, column), block in zip(triplets[:, :2], values, strict=True):
            print(f"[{row}, {column}] =", *(f"{value:g}" for value in block))

    def build(self, dtype: Any = None, _format: str = "CSR") -> SparseMatrix:
        """Returns the matrix, in which additions to one entry are summed, and empties the builder.

        Its type is `dtype`, or by default the builder's.

        Raises:
            ValueError: Kernels added more than `max_num_triplets` values, or one outside the
                matrix.
        """
        wanted = self.dtype if dtype is None else real_type(dtype)
        assemble, number = functools.partial(self._assemble, wanted), self._build_number
        if must_record():
            step = Build(self._entry_table(), number, assemble, self._clear)
            self._build_number += 1
            step.record()
            return with_blocks(step.matrices[0], self.block_size)
        self._build_number += 1
        try:
            return with_blocks(assemble(), self.block_size)
        finally:
            self._clear()

    def _entry_table(self) -> EntryTable:
        if self._table is None:
            size = self.block_size
            self._table = EntryTable(
                self.num_rows * size, self.max_num_triplets * size**2, self.dtype
            )
        return self._table

    def _clear(self) -> None:
        self._triplets[0] = 0

    def _assemble(self, wanted: DataType) -> _csr.Csr:
        count, shape = self._count(), (self.num_rows, self.num_cols)
        if not 0 <= count <= self.max_num_triplets:
            raise BadValueError(
                f"{user_location()}: the builder is full: kernels added {count % 2**32} triplets, "
                f"and it holds {self.max_num_triplets}. Raise max_num_triplets."
            )
        size = self.block_size
        triplets = _csr.Triplets(shape, count, wanted if size == 1 else vector(size**2, wanted))
        stray = _list_triplets(self._triplets, self.dtype, size, count, *shape, *triplets.arguments)
        if stray < count:
            row, column, *_ = self._triplets._storage.read((stray + 1,))
            raise BadValueError(
                f"{user_location()}: a kernel added to entry [{row}, {column}] of a builder of "
                f"shape {shape}: correct the index"
            )
        return triplets.assemble() if size == 1 else _blocks.expanded(triplets.assemble(), size)


def _bits_of(dtype: DataType) -> DataType:
    return i32 if dtype is f32 else i64


@GenericKernel
def _list_triplets(
    triplets: Grid,
    dtype: Static,
    size: Static,
    count: int,
    rows: int,
    columns: int,
    keys: Grid,
    parts: Grid,
    bits: int,
) -> int:
    """Copies the triplets. Returns the index of the first one out of range, or `count`."""
    stray = count
    for k in range(count):
        entry = triplets[k + 1]
        row, column, value = entry[0], entry[1], entry[2] if static(size == 1) else entry[2:]
        if 0 <= row < rows and 0 <= column < columns:
            _csr.put(keys, parts, bits, k, row, column, bit_cast(value, dtype))
        else:
            atomic_min(stray, k)
    return stray


@func
def _append(triplets: Grid, row: Any, column: Any, values: Any) -> None:
    slot = cast(atomic_add(triplets[0][0], 1), triplets.dtype)
    if 0 <= slot < triplets.shape[0] - 1:
        triplets[slot + 1] = Vector([row, column, *bit_cast(values, triplets.dtype)])


class _Entry:
    """`builder[i, j]` in a kernel, which can only be added to."""

    def __init__(self, builder: "_BuilderArgument", row: Any, column: Any) -> None:
        self._builder, self._row, self._column = builder, row, column

    def _accumulate(self, operator: type, value: Any) -> None:
        if operator not in (ast.Add, ast.Sub):
            self._as_operand()
        amount: Any = cast_to(value, self._builder.dtype)
        size = self._builder.block_size
        if size == 1 and amount._shape:
            raise TaichiTypeError(
                f"an entry takes a scalar, not {amount!r}: or give the builder a block_size"
            )
        if size > 1 and amount._shape != (size, size):
            raise TaichiTypeError(f"this builder takes {size} x {size} blocks, not {amount!r}")
        signed = amount if operator is ast.Add else -amount
        places = [(a, c) for a in range(size) for c in range(size)]
        values = [signed[place] for place in places] if size > 1 else [signed]
        _append(self._builder._triplets, self._row, self._column, Vector(values))
        if (table := self._builder._table) is not None:
            for (a, c), part in zip(places, values, strict=True):
                row, column = self._row * size + a, self._column * size + c
                add_to_table(table, self._builder._build_number, row, column, part)

    def _as_operand(self) -> NoReturn:
        raise TaichiSyntaxError("an entry of a builder takes only += and -=")


class _BuilderArgument:
    """A builder, as the kernel that takes it sees it."""

    def __init__(self, name: str, dtype: DataType, block_size: int) -> None:
        self.dtype, self.block_size = dtype, block_size
        self._triplets = ArrayArgument(
            name, ArrayForm(_bits_of(dtype), 1, (2 + block_size**2,), False), False, name
        )
        self._table: EntryTable | None = None
        self._build_number: Any = 0

    def _guard(self, reads: Any, position: int, builder: SparseMatrixBuilder) -> None:
        """Under a Tape, specialises the kernel for this builder's table of entries."""
        if table := reads.of_argument(position, builder, _table_to_record_in, varies=False):
            self._table = table
            self._build_number = reads.of_argument(position, builder, _next_build, varies=True)

    def __getitem__(self, key: Any) -> _Entry:
        parts = [_core.value(part) for part in (key if type(key) is tuple else (key,))]
        indices = [index for part in parts for index in (part if part._shape else (part,))]
        if len(indices) != 2 or any(i._shape or holds_floats(i) for i in indices):
            raise TaichiIndexError("a builder takes two integers: a row and a column")
        return _Entry(self, *map(_as_index, indices))


def _table_to_record_in(builder: SparseMatrixBuilder) -> EntryTable | bool | None:
    return on_tape() and builder._table


def _next_build(builder: SparseMatrixBuilder) -> int:
    return builder._build_number


def _as_index(index: Any) -> Any:
    """Converts an index to i32. One that does not fit becomes -1, which is out of range."""
    if index._type in (i64._code, u64._code):
        index = select(cast(index, u64) > MOST_ITEMS, -1, cast(index, i32))
    return cast(index, i32)


class _BuilderParameter(Array):
    def examine(self, argument: Any) -> Any:
        if not isinstance(argument, SparseMatrixBuilder):
            self.refuse(argument)
        if on_tape():
            argument._entry_table()
        return argument

    def declare(self, argument: Any) -> Any:
        return _BuilderArgument(self.name, argument.dtype, argument.block_size)

    def borrow(self, argument: Any) -> NoReturn:
        self.refuse(argument)

    def refuse(self, argument: Any, fault: str = "") -> NoReturn:
        self._refuse(argument, "a ti.linalg.SparseMatrixBuilder")


class BuilderType(Marker):
    """Annotates a kernel's parameter that takes a `ti.linalg.SparseMatrixBuilder`."""

    @staticmethod
    def _parameter(kernel: str, name: str) -> Array:
        return _BuilderParameter(kernel, name, NdarrayType())
