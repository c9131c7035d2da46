"""The types of vectors and matrices, such as `ti.math.vec3`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._values.dtypes import DataType, as_dtype, is_dtype
from taichi_like._values.matrix import require_small, vector_or_matrix, widen


class MatrixType:
    """The type of vectors or matrices of one shape and scalar type.

    Use it as an annotation, call it to make a value, or make a field of it with `field`. In an
    annotation, a size or a `dtype` of None accepts any.
    """

    # _storage/constructors.py adds these methods.
    field: Callable[..., Any]
    ndarray: Callable[..., Any]

    def __init__(self, n: Any, m: Any, ndim: int, dtype: Any) -> None:
        if dtype is not None and not is_dtype(dtype):
            raise TaichiTypeError(f"expected a scalar type such as ti.f32, not {dtype!r}")
        self._shape = (n, m)[:ndim]
        self._dtype = dtype
        self.n, self.m, self.ndim = n, m, ndim

    @property
    def dtype(self) -> DataType:
        """The type of the entries."""
        return as_dtype(self._dtype)

    def get_shape(self) -> tuple[int, ...]:
        """(n,) for a vector, (n, m) for a matrix."""
        return self._shape

    def shape(self) -> list[int]:
        """Returns `get_shape()` as a list."""
        return list(self._shape)

    def element_type(self) -> DataType:
        """The type of the entries."""
        return self.dtype

    def _matches(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == self.ndim and all(
            wanted in (None, given) for wanted, given in zip(self._shape, shape, strict=True)
        )

    def __call__(self, *parts: Any) -> Any:
        """Makes a value from numbers, lists, vectors and matrices, joined row by row.

        One scalar fills all entries. In Python, a string is parsed as a number. In a kernel, a
        single argument that already has the whole shape keeps its own scalar type, as in Taichi.
        """
        if None in self._shape:
            raise TaichiTypeError(f"{self} has no fixed shape, so it cannot make a value")
        require_small(math.prod(self._shape))
        if _core.is_building():
            if len(parts) == 1 and type(parts[0]) is _core.Expr and parts[0]._shape == self._shape:
                return _core.value(parts[0])
            code = self.dtype._code
            flat = _core.concatenate(parts, code)
            if flat.n == 1:
                return _core.reshape(flat[0], self._shape)
            self._require_size(flat.n)
            return _core.reshape(flat, self._shape)
        entries = [entry for part in parts for entry in _flatten(part)]
        if len(entries) == 1:
            entries *= math.prod(self._shape)
        array = widen(entries)
        self._require_size(array.size)
        return vector_or_matrix(array.reshape(self._shape), self._dtype)

    def _require_size(self, size: int) -> None:
        if size != math.prod(self._shape):
            raise TaichiSyntaxError(f"{self} takes {math.prod(self._shape)} entries, not {size}")

    def __repr__(self) -> str:
        parts = [*self._shape, getattr(self._dtype, "__name__", self._dtype)]
        return f"{'vector' if self.ndim == 1 else 'matrix'}({', '.join(map(str, parts))})"

    to_string = __repr__


class VectorType(MatrixType):
    """The type of vectors."""

    def __init__(self, n: Any, dtype: Any) -> None:
        super().__init__(n, 1, 1, dtype)


def _flatten(part: Any) -> list[Any]:
    if isinstance(part, list | tuple):
        return [entry for item in part for entry in _flatten(item)]
    return [float(x) if type(x) is str else x for x in np.ravel(part).tolist()]


def vector(n: int | None = None, dtype: Any = None) -> MatrixType:
    """Returns the type of vectors with `n` entries of the scalar type `dtype`.

    Use the type as an annotation or as the `dtype` of a field or an ndarray, or call it to make a
    vector. In the annotation of a func's or an array's parameter, None accepts any size or type.

    Example::

        vec5 = ti.types.vector(5, ti.f32)
        states = ti.field(vec5, shape=10)
        states[3] = vec5(1, 2, 3, 4, 5)
        assert states[3].sum() == 15
    """
    return VectorType(n, dtype)


def matrix(n: int | None = None, m: int | None = None, dtype: Any = None) -> MatrixType:
    """Returns the type of matrices with `n` rows and `m` columns of the scalar type `dtype`.

    It is used like the type that `ti.types.vector` returns.
    """
    return MatrixType(n, m, 2, dtype)


def value_type(dtype: DataType, shape: tuple[int, ...]) -> DataType | MatrixType:
    """The scalar, vector or matrix type with entries of this type."""
    if len(shape) == 2:
        return matrix(shape[0], shape[1], dtype)
    return vector(shape[0], dtype) if shape else dtype
