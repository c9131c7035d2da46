"""Differentiates a SparseMatrixBuilder's entries under a Tape.

An adjoint cannot tell which triplet slot an addition used. So the kernel also adds each value to a
field, at the position that a table gives for its row and column. The backward pass of `build`
stores the matrix's pattern in that table and the matrix's gradient in that field's `.grad`. The
field's own sums are never read.
"""

from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiRuntimeError
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import GenericKernel, Grid, copy_list
from taichi_like._storage.constructors import field
from taichi_like._values.dtypes import DataType, i32
from taichi_like.linalg._csr import Csr
from taichi_like.linalg._recorded_matrices import find, with_gradient
from taichi_like.linalg._recording import Step


class EntryTable:
    """The pattern and the gradient of one of a builder's matrices."""

    def __init__(self, rows: int, most: int, dtype: DataType) -> None:
        self.number = field(i32, ())  # of the build, from 1
        self.starts = field(i32, rows + 1)
        self.columns = field(i32, max(most, 1))
        self.sums = field(dtype, max(most, 1), needs_grad=True)


@func
def add_to_table(table: Grid, number: Any, row: Any, column: Any, value: Any) -> None:
    """Records an addition, so that the adjoint passes the entry's gradient to `value`."""
    if table.number[None] == number and 0 <= row < table.starts.shape[0] - 1:
        place = find(table.starts, table.columns, row, column)
        if place >= 0:
            table.sums[place] += value


@GenericKernel
def _load_table(
    table: Grid, number: int, size: int, starts: Grid, columns: Grid, gradients: Grid
) -> None:
    table.number[None] = number
    for row in starts:
        table.starts[row] = starts[row]
    for k in range(size):
        table.columns[k] = columns[k]
        table.sums.grad[k] = gradients[k]
        gradients[k] = 0


class Build(Step):
    """One `build`. `assemble` gives the matrix, and `clear` empties the builder."""

    def __init__(
        self, table: EntryTable, number: int, assemble: Callable[[], Csr], clear: Callable[[], None]
    ) -> None:
        self._table, self._number, self._assemble, self._clear = table, number, assemble, clear
        self.matrices: list[Csr] = []  # the one that the first run made

    def _forward(self) -> None:
        try:
            assembled = _core.call_unobserved(self._assemble)
        finally:
            self._clear()
        if not self.matrices:
            self.matrices.append(with_gradient(assembled))
        if assembled.size != self.matrices[0].size:
            raise TaichiRuntimeError(
                "a builder got other entries when its Tape ran again: build it in the Tape that "
                "fills it, and add to the same entries whatever the values are"
            )
        copy_list(assembled.values, self.matrices[0].values)

    def grad(self) -> None:
        _, size, starts, columns, values = self.matrices[0]
        _load_table(self._table, self._number, size, starts, columns, values.grad)
