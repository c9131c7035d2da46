"""The scalar types, such as `ti.f32`, and what `int` and `float` mean in the current context."""

from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._base.runtime import context_if_started, current_context
from taichi_like._values.varying import Varying

INTEGERS = (int, np.integer, np.bool_)
NUMBERS = (*INTEGERS, float, np.floating)


class DataType:
    """A scalar type, such as `ti.f32`.

    Use it as an annotation or as the `dtype` of a field. In a kernel, `ti.f32(x)` converts a
    scalar.
    """

    _is_quantised = False

    def __init__(self, name: str) -> None:
        self._name = name
        self._code = _core.type_codes[name]
        self._is_float = name[0] == "f"
        self._numpy = np.dtype(bool if name == "u1" else f"{name[0]}{int(name[1:]) // 8}")

    def __call__(self, *values: Any, **named: Any) -> _core.Expr:
        if len(values) != 1 or named:
            raise TaichiSyntaxError(f"ti.{self}(...) converts one value, given by position")
        (value,) = values
        if not _core.is_building():
            raise TaichiSyntaxError(f"ti.{self}(...) works only inside a @ti.kernel or a @ti.func")
        if type(value) is Varying and value.is_scalar:
            value = (
                value.as_type(self)
                if self._is_float != isinstance(value.value, INTEGERS)
                else value
            )
        if isinstance(value, NUMBERS):
            return self._literal(value)
        value = _core.value(value)
        if value._shape:
            raise TaichiSyntaxError(
                f"ti.{self}(...) takes a scalar: use ti.cast(value, ti.{self}) for a vector or "
                "a matrix"
            )
        return _core.cast(value, self._code)

    def _literal(self, number: Any) -> _core.Expr:
        if self._is_float == isinstance(number, INTEGERS):
            raise TaichiTypeError(
                f"ti.{self}({number}) needs {'a float' if self._is_float else 'an integer'} "
                f"literal: write one, or use ti.cast({number}, ti.{self})"
            )
        if not self._is_float:
            bits = int(self._name[1:])
            lowest = -(1 << bits - 1) if self._name[0] == "i" else 0
            if not lowest <= int(number) < lowest + (1 << bits):
                raise TaichiTypeError(f"the integer {number} does not fit in {self}")
        return _core.exact_value(number, self._code)

    def _entry(self, position: int) -> "DataType":
        """The type of one entry of a vector or a matrix of this type."""
        return self

    def shape(self) -> list[int]:
        """Returns an empty list, since a scalar has no axes."""
        return []

    def element_type(self) -> "DataType":
        """Returns the type itself."""
        return self

    def to_string(self) -> str:
        """Returns the type's name, such as "f32"."""
        return self._name

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> str:
        return self._name  # there is one of each, under its name in this module


ALL = tuple(map(DataType, _core.type_codes))
u1, i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64 = ALL
BY_CODE = {dtype._code: dtype for dtype in ALL}
BY_NUMPY = {dtype._numpy: dtype for dtype in ALL}


class uint:
    """Stands for the unsigned type that is as wide as `int`."""


def is_dtype(candidate: Any) -> bool:
    """Whether it is a scalar type: one of ours, or `float`, `int` or `bool`."""
    return isinstance(candidate, DataType) or any(
        candidate is kind for kind in (float, int, bool, uint)
    )


def as_dtype(dtype: Any) -> DataType:
    """Resolves `float`, `int` and `bool` to the types that they mean now."""
    if isinstance(dtype, DataType):
        return dtype
    if dtype is float:
        return f64 if current_context().default_fp_bits == 64 else f32
    if dtype is int:
        return i64 if current_context().default_ip_bits == 64 else i32
    if dtype is uint:
        return u64 if current_context().default_ip_bits == 64 else u32
    if dtype is bool:
        return u1
    raise TaichiTypeError(f"expected a scalar type such as ti.f32, float or int, not {dtype!r}")


def peek_dtype(dtype: Any) -> DataType:
    """Like `as_dtype`, but starts no runtime: a module's constants are made before `ti.init`."""
    if context_if_started() is None and is_dtype(dtype):
        dtype = {float: f32, int: i32, uint: u32}.get(dtype, dtype)
    return as_dtype(dtype)


def as_numpy_dtype(dtype: Any) -> np.dtype:
    """Converts one of our scalar types, or anything that `np.dtype` takes, to a NumPy dtype."""
    return dtype._numpy if isinstance(dtype, DataType) else np.dtype(dtype)


def dtype_of(value: _core.Expr) -> DataType:
    """The scalar type of a run-time value's entries."""
    return BY_CODE[value._type]


def holds_floats(value: Any) -> bool:
    """Whether it is a run-time value with float entries."""
    return type(value) is _core.Expr and BY_CODE[value._type]._is_float


def cast_to(value: Any, dtype: Any) -> _core.Expr:
    """Converts each entry to a scalar type, as a run-time value."""
    return _core.cast(value, as_dtype(dtype)._code)


def exact_value(value: Any, dtype: Any) -> _core.Expr:
    """Makes a run-time value whose Python numbers take this type directly, not the default one."""
    return _core.exact_value(value, as_dtype(dtype)._code)
