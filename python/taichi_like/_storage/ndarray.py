"""Ndarrays, and the object by which a kernel sees any array argument."""

import functools
from typing import Any, NamedTuple

from taichi_like import _core
from taichi_like._base.errors import TaichiRuntimeError, TaichiTypeError
from taichi_like._base.scope import current, printable
from taichi_like._storage.dense import Dense, allocate, as_extents, require_valid_shape
from taichi_like._storage.field import DERIVATIVES, Indexable
from taichi_like._values.dtypes import DataType, as_dtype
from taichi_like._values.iteration import axis_order
from taichi_like._values.matrix_types import MatrixType, value_type


class Ndarray(_core.ArrayBase, Dense, Indexable):
    """A grid in the device's memory whose shape kernels learn at launch. `ti.ndarray` makes one.

    Python reads and writes single elements as `a[i, j]`. `shape` is its extent along each axis,
    `dtype` its scalar type, and `grad` its gradient or None.
    """

    def __init__(
        self, dtype: Any, element: tuple[int, ...], shape: Any, layout: Any = None
    ) -> None:
        self.dtype = as_dtype(dtype)
        self.shape = as_extents(shape)
        self._element = as_extents(element, "size")
        self.grad: Any = None
        require_valid_shape(self.shape, self._element)
        self._order = axis_order(layout, len(self.shape), "layout")
        self._storage = allocate(self.dtype, self.shape, self._element, order=self._order)
        super().__init__(self._storage)

    @property
    def element_type(self) -> DataType | MatrixType:
        """The scalar, vector or matrix type of an element."""
        return value_type(self.dtype, self._element)

    def _axis_order(self) -> tuple[int, ...]:
        return self._order

    def _has_derivative(self, name: str) -> bool:
        return getattr(self, name, None) is not None

    def _grid(self, name: str) -> _core.Grid:
        return current.translation.hidden_arrays.argument_for(self, name)._buffer

    def _extents(self) -> tuple[Any, ...]:
        return current.translation.hidden_arrays.extents_of(self)

    def __getitem__(self, key: Any) -> Any:
        return self._place(key, "ndarray") if _core.is_building() else super().__getitem__(key)

    def fill(self, val: Any) -> None:
        """Sets every element to `val`, from Python or at the top level of a kernel."""
        return self._fill_in_kernel(val, self.dtype) if _core.is_building() else super().fill(val)

    def __copy__(self) -> "Ndarray":
        alias = Ndarray.__new__(type(self))
        vars(alias).update(vars(self))
        _core.ArrayBase.__init__(alias, self._storage)
        return alias

    def __repr__(self) -> str:
        return f"<ti.ndarray of {self.element_type}, shape {self.shape}>"


class ScalarNdarray(Ndarray):
    """An ndarray of scalars."""

    def __init__(self, dtype: Any, arr_shape: Any, layout: Any = None) -> None:
        super().__init__(dtype, (), arr_shape, layout)


class VectorNdarray(Ndarray):
    """An ndarray of vectors with `n` entries."""

    def __init__(self, n: int, dtype: Any, shape: Any, layout: Any = None) -> None:
        super().__init__(dtype, (n,), shape, layout)
        self.n = n


class MatrixNdarray(Ndarray):
    """An ndarray of `n` x `m` matrices."""

    def __init__(self, n: int, m: int, dtype: Any, shape: Any, layout: Any = None) -> None:
        super().__init__(dtype, (n, m), shape, layout)
        self.n, self.m = n, m


def ndarray(
    dtype: Any, shape: Any, needs_grad: bool | None = None, *, layout: Any = None, fill: Any = None
) -> Ndarray:
    """Makes an ndarray: a grid in the device's memory whose shape kernels learn at launch.

    A kernel takes it as an argument, or finds it in an object or a global. One compiled kernel
    serves ndarrays of every shape. An ndarray is freed when nothing refers to it.

    Args:
        dtype: The type of an element: a scalar, vector or matrix type.
        shape: The number of elements along each axis.
        needs_grad: True gives it a `.grad`, and False makes it a constant for derivatives.
        layout: The axes from the slowest in memory to the fastest, such as (1, 0) for column-major.
            Indices keep their order.
        fill: The value that every element starts with, in place of zero.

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
    array: Ndarray
    if not isinstance(dtype, MatrixType):
        array = ScalarNdarray(dtype, shape, layout)
    elif dtype.ndim == 1:
        array = VectorNdarray(dtype.n, dtype.dtype, shape, layout)
    else:
        array = MatrixNdarray(dtype.n, dtype.m, dtype.dtype, shape, layout)
    if needs_grad:
        if not array.dtype._is_float:
            raise TaichiRuntimeError(f"an ndarray of {array.dtype} cannot have a gradient")
        array.grad = ndarray(dtype, shape, layout=layout)
    elif needs_grad is not None:
        _core.refuse_derivative(array._storage, DERIVATIVES.index("grad"))
    if fill is not None:
        array.fill(fill)
    return array


class ArrayForm(NamedTuple):
    """What a kernel is compiled for, of an array."""

    dtype: DataType
    rank: int
    element: tuple[int, ...]
    is_large: bool  # some extent needs 64 bits

    @classmethod
    def of(cls, dtype: DataType, shape: tuple[int, ...], element: tuple[int, ...]) -> "ArrayForm":
        """The form of an array of this shape."""
        return cls(dtype, len(shape), tuple(element), any(extent >= 2**31 for extent in shape))


class _ElementShape(tuple[int, ...]):
    """In a kernel, Taichi's `element_shape` is a method that returns a list."""

    def __call__(self) -> list[int]:
        return list(self)


class ArrayArgument(Indexable):
    """An ndarray or another library's array, as the kernel that takes it sees it."""

    def __init__(self, name: str, form: ArrayForm, clamps: bool, source: str | int | None) -> None:
        """`source` is a parameter's name or a hidden array's number, and None for a gradient."""
        self.dtype, self._rank, element, is_large = form
        self.element_shape = _ElementShape(element)
        self._buffer = _core.add_array(
            self.dtype._code, self._rank, self.element_shape, is_large, clamps, printable(name)
        )
        self._description = name, form, clamps, source

    @property
    def shape(self) -> tuple[_core.Expr, ...]:
        """The extents, which are run-time values."""
        return tuple(map(self._buffer.extent, range(self._rank)))

    @functools.cached_property
    def grad(self) -> "ArrayArgument":
        """The array's gradient, which each launch then passes after the kernel's own arrays."""
        name, form, clamps, source = self._description
        if source is None:
            raise TaichiTypeError(f"{name} has no gradient of its own")
        current.translation.later_arrays.append((source, True))
        return ArrayArgument(f"{name}.grad", form, clamps, None)

    def fill(self, val: Any) -> None:
        """Sets every element to `val`."""
        self._fill_in_kernel(val, self.dtype)

    def _grid(self, name: str) -> _core.Grid:
        return self._buffer

    def __getitem__(self, key: Any) -> _core.Expr:
        return self._place(key, "")

    def __iter__(self) -> Any:
        raise TaichiTypeError("a loop over an array cannot be static")
