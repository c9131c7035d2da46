"""Sparse matrices, and direct and iterative solvers of linear systems."""

from taichi_like.linalg._builder import SparseMatrixBuilder
from taichi_like.linalg._direct import SparseSolver
from taichi_like.linalg._iterative import (
    LinearOperator,
    MatrixFreeBICGSTAB,
    MatrixFreeCG,
    SparseCG,
)
from taichi_like.linalg._matrix import SparseMatrix

__all__ = [
    "LinearOperator",
    "MatrixFreeBICGSTAB",
    "MatrixFreeCG",
    "SparseCG",
    "SparseMatrix",
    "SparseMatrixBuilder",
    "SparseSolver",
]
