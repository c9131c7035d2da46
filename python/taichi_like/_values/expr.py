"""The methods of `Expr`, the native type of run-time values. They mirror those of `Matrix`."""

from typing import Any

from taichi_like import _core
from taichi_like._core import Expr
from taichi_like._values.dtypes import DataType, cast_to, dtype_of, u1
from taichi_like._values.matrix import promoted_with


class _Methods:
    """Copied onto `Expr`, which is a native type. Each is one native call."""

    def get_shape(self: Any) -> tuple[int, ...]:
        return self._shape

    def element_type(self: Any) -> DataType:
        return dtype_of(self)

    def to_list(self: Any) -> list[Any]:
        return [list(part) if part._shape else part for part in self]

    def cast(self: Any, dtype: Any) -> Expr:
        return cast_to(self, dtype)

    def fill(self: Any, val: Any) -> None:
        _core.store(self, val)

    def transpose(self: Any) -> Expr:
        return _core.transpose(self)

    def trace(self: Any) -> Expr:
        return _core.trace(self)

    def determinant(self: Any) -> Expr:
        return _core.determinant(self)

    def inverse(self: Any) -> Expr:
        return _core.inverse(promoted_with(self, 1.0))

    def sum(self: Any) -> Expr:
        return _core.reduce("+", self)

    def min(self: Any) -> Expr:
        return _core.reduce("min", self)

    def max(self: Any) -> Expr:
        return _core.reduce("max", self)

    def any(self: Any) -> Expr:
        return _core.reduce("|", cast_to(self, u1))

    def all(self: Any) -> Expr:
        return _core.reduce("&", cast_to(self, u1))

    def norm_sqr(self: Any) -> Expr:
        return _core.norm_squared(self)

    def norm(self: Any, eps: Any = 0.0) -> Expr:
        return _core.norm(self, eps)

    def norm_inv(self: Any, eps: Any = 0.0) -> Expr:
        return _core.inverse_norm(self, eps)

    def normalized(self: Any, eps: Any = 0.0) -> Expr:
        return _core.normalized(promoted_with(self, 1.0), eps)

    def dot(self: Any, other: Any) -> Expr:
        return _core.dot(self, other)

    def frobenius_inner(self: Any, other: Any) -> Expr:
        return _core.reduce("+", self * other)

    def is_tensor(self: Any) -> bool:
        return bool(self._shape)

    def cross(self: Any, other: Any) -> Expr:
        return _core.cross(self, other)

    def outer_product(self: Any, other: Any) -> Expr:
        return _core.outer_product(self, other)


def add_methods() -> None:
    """Completes `Expr`."""
    for name, method in vars(_Methods).items():
        if not name.startswith("_"):
            method.__qualname__ = name
            setattr(Expr, name, method)
