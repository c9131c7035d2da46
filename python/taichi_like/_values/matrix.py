"""Vectors and matrices as Python values, backed by NumPy arrays.

Inside a kernel, their constructors and methods build run-time values (`Expr`) instead.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import TaichiRuntimeError, TaichiSyntaxError, TaichiTypeError
from taichi_like._base.scope import is_traced, user_location
from taichi_like._values.dtypes import (
    BY_NUMPY,
    INTEGERS,
    NUMBERS,
    cast_to,
    exact_value,
    peek_dtype,
    u1,
)
from taichi_like._values.fitting import converted

_SWIZZLE_LETTERS = ("xyzw", "rgba", "stpq")
_BITWISE = (operator.and_, operator.or_, operator.xor)


def traced_matrix(arr: Any, dt: Any = None) -> _core.Expr:
    """`ti.Vector(arr, dt)` or `ti.Matrix(arr, dt)` as a run-time value."""
    arr = _without_ranges(arr)
    value = _core.value(arr) if dt is None else cast_to(arr, dt)
    if not value._shape:
        raise TaichiTypeError("a vector or a matrix is made from a list, as in ti.Vector([1, 2])")
    return value


def promoted_with(value: Any, literal: float) -> _core.Expr:
    """The run-time value in the type that arithmetic with this Python number would give it."""
    value = _core.value(value)
    pair = _core.value([_core.exact_value(0, value._type), literal])
    return value if pair._type == value._type else _core.cast(value, pair._type)


def _without_ranges(values: Any) -> Any:
    if type(values) is list or type(values) is tuple:
        require_small(sum(len(part) for part in values if type(part) is range))
        return [list(part) if type(part) is range else part for part in values]
    if type(values) is range:
        require_small(len(values))
        return list(values)
    return values


def from_array(array: Any) -> Any:
    """A Vector, a Matrix or a Python number, by the array's rank."""
    if np.ndim(array) == 0:
        return np.asarray(array).item()
    matrix = object.__new__(Vector if array.ndim == 1 else Matrix)
    matrix._hold(array)
    return matrix


def vector_or_matrix(arr: Any, dt: Any = None) -> Any:
    """A Vector or a Matrix with a copy of the entries, by their rank."""
    return _typed_as(dt, from_array(Matrix(arr, dt)._typed_entries()))


def _typed_as(dt: Any, matrix: "Matrix") -> Any:
    if dt is not None:
        matrix.__dict__["_is_typed"] = True
    return matrix


class NotAValue:
    """Marks fields and ndarrays, which NumPy can convert but which must not act as operands."""

    __array_ufunc__ = None  # so that `np.float32(2) * field` raises, as `2 * field` does


def _holds_grid(values: Any) -> bool:
    if type(values) is list or type(values) is tuple:
        return any(map(_holds_grid, values))
    return isinstance(values, NotAValue)


def _holds_only_naturals(values: Any) -> bool:
    if type(values) is list or type(values) is tuple:
        return len(values) > 0 and all(map(_holds_only_naturals, values))
    return isinstance(values, INTEGERS) and bool(values >= 0)


def _is_other_float(item: Any) -> bool:
    """Whether it is a foreign number, such as a Fraction. Integers beyond 64 bits do not count."""
    is_vast = type(item) is int and abs(item) >= 2**63
    return hasattr(item, "__float__") and type(item) is not _core.Expr and not is_vast


def widen(values: Any) -> np.ndarray:
    """Copies numbers into a 64-bit array, so that arithmetic on it matches Python's."""
    array = np.array(None if _holds_grid(values) else values)  # callers refuse objects
    if array.dtype.kind == "O" and all(map(_is_other_float, array.flat)):
        return array.astype(np.float64)
    if array.dtype.kind == "f":
        if _holds_only_naturals(values):  # NumPy rounds a mix of u64 and i64 to floats
            return np.array(values, np.uint64)
        return array.astype(np.float64, copy=False)
    return _widen_integers(array)


def _widen_integers(array: np.ndarray) -> np.ndarray:
    is_narrow = array.dtype.kind in "iub" and array.dtype != np.uint64
    return array.astype(np.int64, copy=False) if is_narrow else array


def _needs_floats(values: np.ndarray) -> bool:
    if values.dtype.kind != "f":
        return False
    return not ((values == np.trunc(values)) & (abs(values) < 2**63)).all()


def _traceable(method: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a method build IR when one of its arguments is a run-time value.

    That argument may be `self`, as in `ti.Matrix.trace(m)`.
    """

    @functools.wraps(method)
    def call(self: "Matrix", *args: Any, **kwargs: Any) -> Any:
        if is_traced((self, *args, *kwargs.values())):
            return getattr(_core.value(self), method.__name__)(*args, **kwargs)
        return method(self, *args, **kwargs)

    return call


def _operator(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    def apply(self: "Matrix", other: Any) -> Any:
        if is_traced(other):
            operands = (_core.value(self), _core.value(other))
            return function(*(operands[::-1] if reflected else operands))
        is_array = hasattr(type(other), "__dlpack__") and not isinstance(other, NotAValue)
        if not is_array and not isinstance(other, (*NUMBERS, Matrix, list, tuple)):
            return NotImplemented
        left, right = self.entries, np.asarray(other)
        if _core.is_building():  # a kernel ignores the dtype of a Python value
            left, right = _widen_integers(left), _widen_integers(right)
        if function is operator.matmul:
            first, second = (right, left) if reflected else (left, right)
            fits = first.shape[-1:] == second.shape[-2:][:1]
        else:
            fits = right.shape in ((), left.shape)
        if function in (operator.eq, operator.ne) and left.shape == right.shape[1:]:
            fits = True  # as in Taichi, a vector is compared with each row
        if not fits and type(other) is not np.ndarray:
            raise TaichiTypeError(f"shapes {left.shape} and {right.shape} cannot be combined")
        operand = other if isinstance(other, NUMBERS) else right  # a number keeps the entries' type
        result = function(operand, left) if reflected else function(left, operand)
        if function in _BITWISE and self._is_mask and _is_truth(other):
            result = result != 0
        return from_array(result) if fits and result.ndim <= 2 else result

    return apply


def _is_truth(value: Any) -> bool:
    return value._is_mask if isinstance(value, Matrix) else isinstance(value, bool | np.bool_)


def _operators(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _operator(function), _operator(function, reflected=True)


def as_subscript(key: Any) -> Any:
    """A subscript in NumPy's terms: a list or a vector has one index for each axis."""
    return tuple(key) if isinstance(key, Matrix | list) else key


def require_small(entries: int) -> None:
    """Raises if a vector or a matrix cannot have so many entries. Call it before making them."""
    if entries > _core.max_entries:
        raise TaichiTypeError(
            f"a vector or a matrix has at most {_core.max_entries} entries, not {entries}: use a "
            "field"
        )


def _filled(shape: tuple[int, ...], dt: Any, entry: Callable[[int, int], int]) -> Any:
    columns = shape[1] if len(shape) == 2 else 1
    require_small(shape[0] * columns)
    entries = [entry(row, column) for row in range(shape[0]) for column in range(columns)]
    if _core.is_building():
        return _core.reshape(exact_value(entries, dt), shape)
    return Matrix(np.reshape(entries, shape), dt)


class Matrix:
    """A small matrix, such as a stress tensor. It works in kernels and in Python.

    Arithmetic and comparisons work entry by entry, and `@` is the matrix product. Index it with
    `m[i, j]`, or slice it with `m[i, :]`. For a grid of matrices, use `Matrix.field`.

    Args:
        arr: The rows, as a list of lists or a NumPy array.
        dt: The scalar type of the entries. By default it follows from their values.

    Raises:
        TaichiTypeError: `arr` does not hold numbers in one or two axes.

    Example::

        rotation = ti.Matrix([[0, -1], [1, 0]])
        assert (rotation @ ti.Vector([1, 0])).to_list() == [0, 1]
        assert rotation.determinant() == 1
    """

    entries: np.ndarray
    _is_mask = False  # the entries stand for u1, so `~` turns 1 into 0
    _is_typed = False  # a dtype was given, so storing a fraction does not turn it into floats
    _is_slice = False  # the entries are a view of another matrix's
    _shares_slices = True
    __array_priority__ = 1000  # so that a NumPy scalar times a vector is a vector

    def __new__(cls, arr: Any = (), dt: Any = None) -> Any:
        return traced_matrix(arr, dt) if is_traced(arr) else super().__new__(cls)

    def __init__(self, arr: Any, dt: Any = None) -> None:
        entries = widen(arr)
        if entries.ndim not in (1, 2) or entries.dtype.kind not in "iuf":
            raise TaichiTypeError(
                f"a vector is made from a list of numbers, and a matrix from a list of such "
                f"lists, not from {arr!r}"
            )
        self._hold(entries if dt is None else converted(entries, peek_dtype(dt), "an entry"))
        _typed_as(dt, self)

    def _hold(self, entries: np.ndarray) -> None:
        """Stores the entries. Booleans are stored as integers, so that they can be summed."""
        if entries.dtype.kind == "b":
            self.__dict__["_is_mask"], entries = True, entries.astype(np.int64)
        self.__dict__["entries"] = entries

    def _typed_entries(self) -> np.ndarray:
        return self.entries != 0 if self._is_mask else self.entries

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self.entries)

    @property
    def m(self) -> int:
        """The number of columns; 1 for a vector."""
        return self.entries.shape[1] if self.ndim == 2 else 1

    @property
    def ndim(self) -> int:
        """1 for a vector, 2 for a matrix."""
        return self.entries.ndim

    def get_shape(self) -> tuple[int, ...]:
        """(n,) for a vector, (n, m) for a matrix."""
        return self.entries.shape

    def to_list(self) -> list[Any]:
        """The entries as a list, or a list of rows."""
        return self.entries.tolist()

    def _as_operand(self) -> Any:
        return cast_to(self.to_list(), u1) if self._is_mask else self.to_list()

    def to_numpy(self) -> np.ndarray:
        """A copy of the entries."""
        return self.entries.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.entries, dtype)

    def __len__(self) -> int:
        return self.n

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_list())

    def __getitem__(self, key: Any) -> Any:
        if is_traced(key):
            return _core.value(self)[key]
        key = as_subscript(key)
        part = self.entries[key]
        if not part.ndim:
            return part.item()
        # A write to a copy, as in m[0][1] = 2, would be lost silently.
        is_row = isinstance(key, INTEGERS)
        is_writable = type(key) is np.ndarray or (self._shares_slices and not is_row)
        result = from_array(part if is_writable else part.copy())
        is_slice = is_writable and np.may_share_memory(part, self.entries)
        result.__dict__.update(_is_mask=self._is_mask, _is_typed=self._is_typed, _is_slice=is_slice)
        if not is_writable:
            result.entries.flags.writeable = False
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.entries.flags.writeable:
            raise TaichiRuntimeError(
                "this is a copy of a part of a matrix, so a write would be lost: give all indices "
                "at once, as in m[i, j] = 1, or make your own copy with ti.Vector(...)"
            )
        entries = self.entries
        if entries.itemsize < 8 or (entries.dtype.kind != "f" and type(value) is not int):
            value = widen(value)
            if entries.itemsize == 8 and not self._is_typed and _needs_floats(value):
                return self._set_as_floats(key, value)
            value = converted(value, BY_NUMPY[entries.dtype], "an entry")
        entries[as_subscript(key)] = value
        return None

    def _set_as_floats(self, key: Any, value: np.ndarray) -> None:
        """Converts an untyped integer matrix to floats, to store a fraction as a list would."""
        old = self.entries.astype(object)
        old[as_subscript(key)] = value.astype(object)
        new = old.astype(np.float64)
        is_exact = ((old == new.astype(object)) | np.isnan(new)).all()
        if self._is_slice or not is_exact:
            what = "a slice of integers" if self._is_slice else "integers too long for floats"
            raise TaichiTypeError(
                f"{user_location()}: the fraction {value} cannot be stored in {what}: make the "
                "whole from floats, as in ti.Vector([0.0, 0.0]), or convert the value with int()"
            )
        self.__dict__.update(entries=new, _is_mask=False)

    def _swizzle(self, name: str) -> Any:
        for letters in _SWIZZLE_LETTERS:
            if 0 < len(name) <= 4 and not name.strip(letters):
                indices = [letters.index(letter) for letter in name]
                if self.ndim != 1 or max(indices) >= self.n:
                    raise TaichiSyntaxError(f"shape {self.get_shape()} has no '.{name}'")
                return indices[0] if len(name) == 1 else np.array(indices)
        return None

    def __getattr__(self, name: str) -> Any:
        if (key := self._swizzle(name)) is None:
            raise AttributeError(f"a vector or a matrix has no attribute '{name}'")
        return self[key]

    def __setattr__(self, name: str, value: Any) -> None:
        if (key := self._swizzle(name)) is None:
            super().__setattr__(name, value)
        elif np.shape(value) != np.shape(key):
            raise TaichiRuntimeError(f"'.{name}' cannot be given the value {value}")
        else:
            self[key] = value

    def __repr__(self) -> str:
        return str(self.entries)

    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __mul__, __rmul__ = _operators(operator.mul)
    __matmul__, __rmatmul__ = _operators(operator.matmul)
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__ = _operators(operator.mod)
    __pow__, __rpow__ = _operators(operator.pow)
    __and__, __rand__ = _operators(operator.and_)
    __or__, __ror__ = _operators(operator.or_)
    __xor__, __rxor__ = _operators(operator.xor)
    __lshift__, __rlshift__ = _operators(operator.lshift)
    __rshift__, __rrshift__ = _operators(operator.rshift)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __lt__, __gt__ = _operators(operator.lt)
    __le__, __ge__ = _operators(operator.le)
    __hash__ = object.__hash__

    def __neg__(self) -> Any:
        return from_array(-self.entries)

    def __pos__(self) -> Any:
        return from_array(+self.entries)

    def __abs__(self) -> Any:
        return from_array(abs(self.entries))

    def __invert__(self) -> Any:
        return from_array(~self._typed_entries())

    def cast(self, dtype: Any) -> Any:
        """Returns a copy whose entries are converted to the scalar type `dtype`."""
        if _core.is_building():
            return cast_to(self, dtype)
        return _typed_as(dtype, from_array(self.entries.astype(peek_dtype(dtype)._numpy)))

    def fill(self, val: Any) -> None:
        """Sets every entry to `val`."""
        if _core.is_building():
            _core.store(self, val)
        self[...] = val

    @_traceable
    def transpose(self) -> Any:
        """Returns the transposed matrix."""
        return from_array(self._typed_entries().T.copy())

    @_traceable
    def trace(self) -> Any:
        """The sum of the diagonal."""
        return self._square("trace").trace().item()

    @_traceable
    def determinant(self) -> Any:
        """Returns the determinant of a square matrix. In a kernel, it may be up to 4x4."""
        value = float(np.linalg.det(self._square("determinant")))
        return value if self.entries.dtype.kind == "f" else round(value)

    @_traceable
    def inverse(self) -> Any:
        """Returns the inverse of a square matrix. In a kernel, it may be up to 32x32."""
        return from_array(np.linalg.inv(self._square("inverse")))

    def _square(self, what: str) -> np.ndarray:
        if self.ndim != 2 or self.n != self.m:
            raise TaichiTypeError(f"{what} takes a square matrix, not shape {self.get_shape()}")
        return widen(self.entries)

    @_traceable
    def sum(self) -> Any:
        """The sum of the entries."""
        return self.entries.sum().item()

    @_traceable
    def min(self) -> Any:
        """The least entry."""
        return self.entries.min().item()

    @_traceable
    def max(self) -> Any:
        """The greatest entry."""
        return self.entries.max().item()

    @_traceable
    def any(self) -> bool:
        """Whether some entry is not zero."""
        return bool(self.entries.any())

    @_traceable
    def all(self) -> bool:
        """Whether no entry is zero."""
        return bool(self.entries.all())

    @_traceable
    def norm_sqr(self) -> Any:
        """The sum of the entries' squares."""
        return (_widen_integers(self.entries) ** 2).sum().item()

    @_traceable
    def norm(self, eps: float = 0) -> float:
        """Returns the Euclidean length, `sqrt(norm_sqr() + eps)`."""
        return (self.norm_sqr() + eps) ** 0.5

    @_traceable
    def norm_inv(self, eps: float = 0) -> float:
        """Returns `1 / norm(eps)`."""
        length = self.norm(eps)
        return 1 / length if length else math.inf

    @_traceable
    def normalized(self, eps: float = 0) -> Any:
        """Returns `self / (norm() + eps)`. A small `eps` keeps a zero vector from giving NaN."""
        return self / (self.norm() + eps)

    @_traceable
    def dot(self, other: Any) -> Any:
        """The scalar product of two vectors."""
        self._require_vectors(other, "dot")
        return (self * Matrix(other)).sum()

    @_traceable
    def frobenius_inner(self, other: Any) -> Any:
        """The sum of the products of two matrices' corresponding entries."""
        return (self * other).sum()

    def _require_vectors(self, other: Any, what: str) -> None:
        if self.ndim != 1 or np.ndim(other) != 1:
            raise TaichiTypeError(
                f"{what} takes two vectors, not shapes {self.get_shape()} and {np.shape(other)}"
            )

    @_traceable
    def cross(self, other: Any) -> Any:
        """The cross product: a scalar for vectors of 2, a vector for vectors of 3."""
        a, b = self.entries, np.asarray(other)
        if a.shape != b.shape or a.shape not in ((2,), (3,)):
            raise TaichiTypeError(f"cross takes vectors of 2 or 3, not {a.shape} and {b.shape}")
        return from_array(a[0] * b[1] - a[1] * b[0] if len(a) == 2 else np.cross(a, b))

    @_traceable
    def outer_product(self, other: Any) -> Any:
        """Returns the matrix whose entry `[i, j]` is `self[i] * other[j]`."""
        self._require_vectors(other, "outer_product")
        return from_array(np.outer(self.entries, np.asarray(other)))

    @staticmethod
    def zero(dt: Any, n: int, m: int | None = None) -> Any:
        """Returns a vector of `n` zeros of the type `dt`, or an `n` x `m` matrix of them."""
        return _filled((n,) if m is None else (n, m), dt, lambda row, column: 0)

    @staticmethod
    def one(dt: Any, n: int, m: int | None = None) -> Any:
        """Returns a vector of `n` ones of the type `dt`, or an `n` x `m` matrix of them."""
        return _filled((n,) if m is None else (n, m), dt, lambda row, column: 1)

    @staticmethod
    def identity(dt: Any, n: int) -> Any:
        """Returns the `n` x `n` identity matrix, with entries of the type `dt`."""
        return _filled((n, n), dt, lambda row, column: int(row == column))

    @staticmethod
    def unit(n: int, i: Any, dt: Any = None) -> Any:
        """Returns the vector of `n` entries that has 1 at index `i` and 0 elsewhere."""
        dt = int if dt is None else dt
        require_small(n)
        if is_traced(i):
            return cast_to(_core.value(list(range(n))) == i, dt)
        if not 0 <= i < n:
            raise TaichiTypeError(f"a vector of {n} has no entry {i}")
        return _filled((n,), dt, lambda row, column: int(row == i))

    @staticmethod
    def diag(dim: int, val: Any) -> Any:
        """The dim x dim matrix with `val` along its diagonal."""
        if dim < 0:
            raise TaichiTypeError(f"a matrix cannot have {dim} rows")
        require_small(dim * dim)
        if _core.is_building():
            return _core.diagonal(dim, promoted_with(val, 0))
        return Matrix(np.diag([val] * dim))

    @staticmethod
    def rows(rows: Sequence[Any]) -> Any:
        """The matrix with these vectors as its rows."""
        matrix = traced_matrix(rows) if _core.is_building() else Matrix(rows)
        if len(matrix.get_shape()) != 2:
            raise TaichiTypeError("rows and cols take a list of vectors")
        return matrix

    @staticmethod
    def cols(cols: Sequence[Any]) -> Any:
        """The matrix with these vectors as its columns."""
        return Matrix.rows(cols).transpose()


class Vector(Matrix):
    """A small vector, such as a position. It works in kernels and in Python.

    It has all the operators and methods of `Matrix`. Under `@` it acts as a row on the left and as
    a column on the right. Read entries with `v[0]`, `v.x`, or several at once with `v.zyx`.

    Args:
        arr: The entries, as a list or a NumPy array.
        dt: The scalar type of the entries. By default it follows from their values.

    Example::

        velocity = ti.Vector([3.0, 4.0])
        assert velocity.norm() == 5
        assert (2 * velocity).y == 8
    """
