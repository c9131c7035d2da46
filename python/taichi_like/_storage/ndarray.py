"""Ndarrays, and the object by which a kernel sees any array argument."""

import functools
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiRuntimeError, TaichiTypeError
from taichi_like._base.scope import current
from taichi_like._storage.dense import Dense, allocate, as_extents, require_valid_shape
from taichi_like._storage.field import DERIVATIVES, Indexable
from taichi_like._values.dtypes import DataType, as_dtype
from taichi_like._values.matrix_types import MatrixType, value_type


class Ndarray(_core.ArrayBase, Dense):
    """A grid in the device's memory that kernels take as an argument. `ti.ndarray` makes one.

    Python reads and writes single elements as `a[i, j]`. `shape` is its extent along each axis,
    `dtype` its scalar type, and `grad` its gradient or None.
    """

    def __init__(self, dtype: Any, element: tuple[int, ...], shape: Any) -> None:
        self.dtype = as_dtype(dtype)
        self.shape = as_extents(shape)
        self.element_shape = self._element = as_extents(element, "size")
        self.grad: Any = None
        require_valid_shape(self.shape, self._element)
        self._storage = allocate(self.dtype, self.shape, self._element)
        super().__init__(self._storage)

    @property
    def element_type(self) -> DataType | MatrixType:
        """The scalar, vector or matrix type of an element."""
        return value_type(self.dtype, self._element)

    def __getitem__(self, key: Any) -> Any:
        if _core.is_building():
            raise TaichiTypeError(
                "a kernel reaches an ndarray only through a ti.types.ndarray() parameter: pass "
                "it as one, or use a field"
            )
        return super().__getitem__(key)

    def __copy__(self) -> "Ndarray":
        alias = Ndarray.__new__(type(self))
        vars(alias).update(vars(self))
        _core.ArrayBase.__init__(alias, self._storage)
        return alias

    def __repr__(self) -> str:
        return f"<ti.ndarray of {self.element_type}, shape {self.shape}>"


class ScalarNdarray(Ndarray):
    """An ndarray of scalars."""

    def __init__(self, dtype: Any, arr_shape: Any) -> None:
        super().__init__(dtype, (), arr_shape)


class VectorNdarray(Ndarray):
    """An ndarray of vectors with `n` entries."""

    def __init__(self, n: int, dtype: Any, shape: Any) -> None:
        super().__init__(dtype, (n,), shape)
        self.n = n


class MatrixNdarray(Ndarray):
    """An ndarray of `n` x `m` matrices."""

    def __init__(self, n: int, m: int, dtype: Any, shape: Any) -> None:
        super().__init__(dtype, (n, m), shape)
        self.n, self.m = n, m


def ndarray(dtype: Any, shape: Any, needs_grad: bool | None = None) -> Ndarray:
    """Makes an ndarray: a grid in the device's memory that is passed to kernels as an argument.

    One compiled kernel serves ndarrays of every shape, and NumPy arrays and torch tensors too. An
    ndarray starts at zero, and is freed when nothing refers to it.

    Args:
        dtype: The type of an element: a scalar, vector or matrix type.
        shape: The number of elements along each axis.
        needs_grad: True gives it a `.grad`, and False makes it a constant for derivatives.

    Raises:
        ValueError: An extent is not a positive integer.
        OutOfMemoryError: It does not fit in the device's memory.

    Example::

        @ti.kernel
        def count_up(values: ti.types.ndarray[ti.i32, 1]):
            for i in values:
                values[i] = i

        for size in (4, 1000):  # one compilation serves both
            values = ti.ndarray(ti.i32, shape=size)
            count_up(values)
            assert values[size - 1] == size - 1
    """
    if needs_grad is not None:
        array = ndarray(dtype, shape)
        if not needs_grad:
            _core.refuse_derivative(array._storage, DERIVATIVES.index("grad"))
        elif array.dtype._is_float:
            array.grad = ndarray(dtype, shape)
        else:
            raise TaichiRuntimeError(f"an ndarray of {array.dtype} cannot have a gradient")
        return array
    if not isinstance(dtype, MatrixType):
        return ScalarNdarray(dtype, shape)
    if dtype.ndim == 1:
        return VectorNdarray(dtype.n, dtype.dtype, shape)
    return MatrixNdarray(dtype.n, dtype.m, dtype.dtype, shape)


class ArrayArgument(Indexable):
    """An ndarray or another library's array, as the kernel that takes it sees it."""

    def __init__(
        self,
        name: str,
        dtype: DataType,
        shape: tuple[int, ...],
        element: tuple[int, ...],
        clamps: bool,
    ) -> None:
        is_large = any(extent >= 2**31 for extent in shape)
        self._buffer = _core.add_array(dtype._code, len(shape), element, is_large, clamps, name)
        self._description = name, dtype, shape, element, clamps
        self._rank = len(shape)
        self.dtype = dtype
        self.element_shape = element

    @property
    def shape(self) -> tuple[_core.Expr, ...]:
        """The extents, which are run-time values."""
        return tuple(map(self._buffer.extent, range(self._rank)))

    @functools.cached_property
    def grad(self) -> "ArrayArgument":
        """The array's gradient, which each launch then passes after the kernel's own arrays."""
        name, *rest = self._description
        if not name.isidentifier():
            raise TaichiTypeError(f"{name} has no gradient of its own")
        current.translation.gradients_used.append(name)
        return ArrayArgument(f"{name}.grad", *rest)  # type: ignore[arg-type]

    def _grid(self, name: str) -> _core.Grid:
        return self._buffer

    def __getitem__(self, key: Any) -> _core.Expr:
        return self._place(key, "")

    def __iter__(self) -> Any:
        raise TaichiTypeError("a loop over an array cannot be static")
