"""The types that annotate parameters and declare fields."""

from typing import Any

from taichi_like._annotations import NdarrayType as ndarray
from taichi_like._annotations import RefType as ref
from taichi_like._annotations import Template as template
from taichi_like._compound import MatrixType as _MatrixType
from taichi_like._compound import matrix, vector
from taichi_like._dtypes import as_dtype as _as_dtype
from taichi_like._struct import struct
from taichi_like._unsupported import Unsupported as _Unsupported
from taichi_like.types import primitive_types
from taichi_like.types.primitive_types import *  # noqa: F403

argpack = _Unsupported("ti.types.argpack", "argument packs")
quant = _Unsupported("ti.types.quant", "quantised types")
texture = _Unsupported("ti.types.texture", "textures")
rw_texture = _Unsupported("ti.types.rw_texture", "textures")
sparse_matrix_builder = _Unsupported("ti.types.sparse_matrix_builder", "sparse matrices")


def is_real(dtype: Any) -> bool:
    """Whether it is a float type."""
    return not is_tensor(dtype) and _as_dtype(dtype)._is_float


def is_integral(dtype: Any) -> bool:
    """Whether it is an integer type."""
    return not is_tensor(dtype) and not is_real(dtype)


def is_signed(dtype: Any) -> bool:
    """Whether it is a signed integer type."""
    return is_integral(dtype) and str(_as_dtype(dtype)).startswith("i")


def is_tensor(dtype: Any) -> bool:
    """Whether it is a vector or matrix type."""
    return isinstance(dtype, _MatrixType)
