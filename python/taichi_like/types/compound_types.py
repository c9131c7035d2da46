"""The makers of vector, matrix and struct types, where Taichi keeps them."""

from taichi_like._values.matrix_types import matrix, vector
from taichi_like._values.struct import struct

__all__ = ["matrix", "struct", "vector"]
