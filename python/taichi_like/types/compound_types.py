"""The makers of vector, matrix and struct types, where Taichi keeps them."""

from taichi_like._compound import matrix, vector
from taichi_like._struct import struct

__all__ = ["matrix", "struct", "vector"]
