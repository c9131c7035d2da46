"""Sparse matrices, and direct and iterative solvers of linear systems."""

from taichi_like.linalg._builder import SparseMatrixBuilder
from taichi_like.linalg._direct import SparseSolver
from taichi_like.linalg._iterative import SparseCG, SparseGMRES
from taichi_like.linalg._matrix import SparseMatrix
from taichi_like.linalg._matrix_free import MatrixFreeBICGSTAB, MatrixFreeCG, MatrixFreeGMRES
from taichi_like.linalg._operator import LinearOperator

__all__ = [
    "LinearOperator",
    "MatrixFreeBICGSTAB",
    "MatrixFreeCG",
    "MatrixFreeGMRES",
    "SparseCG",
    "SparseGMRES",
    "SparseMatrix",
    "SparseMatrixBuilder",
    "SparseSolver",
]
