"""Predicates on types."""

from typing import Any

from taichi_like._values.dtypes import as_dtype as _as_dtype
from taichi_like._values.matrix_types import MatrixType as _MatrixType

__all__ = ["is_integral", "is_real", "is_signed", "is_tensor"]


def is_real(dtype: Any) -> bool:
    """Returns whether `dtype` is a float type."""
    return not is_tensor(dtype) and _as_dtype(dtype)._is_float


def is_integral(dtype: Any) -> bool:
    """Returns whether `dtype` is an integer type."""
    return not is_tensor(dtype) and not is_real(dtype)


def is_signed(dtype: Any) -> bool:
    """Returns whether `dtype` is a signed integer type."""
    return is_integral(dtype) and _as_dtype(dtype)._numpy.kind == "i"


def is_tensor(dtype: Any) -> bool:
    """Returns whether `dtype` is a vector or matrix type."""
    return isinstance(dtype, _MatrixType)
