"""Prefix sums, sorting and neighbour search, on both archs."""

from taichi_like.algorithms._hash_grid import HashGrid
from taichi_like.algorithms._scan import PrefixSumExecutor
from taichi_like.algorithms._sort import parallel_sort

__all__ = ["HashGrid", "PrefixSumExecutor", "parallel_sort"]
