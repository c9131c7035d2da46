"""Prefix sums, reductions, sorting and neighbour search, on both archs.

Python calls `PrefixSumExecutor`, `parallel_sort`, `sort_by_cell` and `HashGrid`. A kernel calls the
others, at its top level, for a count `n` that it may have computed itself. They work in a `scratch`
field or array of the caller's, whose length the `_scratch_slots` functions give, and whose type is
u32, or u64 for items of 64 bits. `n` is usually within `256 ** log256_max_n`, which chooses only
the speed.
"""

from taichi_like.algorithms._hash_grid import HashGrid
from taichi_like.algorithms._in_kernels import (
    exclusive_scan_add,
    exclusive_scan_max,
    exclusive_scan_min,
    exclusive_scan_scratch_slots,
    reduce_add,
    reduce_by_key_add,
    reduce_by_key_scratch_slots,
    reduce_max,
    reduce_min,
    reduce_scratch_slots,
    select,
    select_scratch_slots,
    sort,
    sort_scratch_slots,
)
from taichi_like.algorithms._particles import sort_by_cell
from taichi_like.algorithms._scan import PrefixSumExecutor
from taichi_like.algorithms._sort import parallel_sort

__all__ = [
    "HashGrid",
    "PrefixSumExecutor",
    "exclusive_scan_add",
    "exclusive_scan_max",
    "exclusive_scan_min",
    "exclusive_scan_scratch_slots",
    "parallel_sort",
    "reduce_add",
    "reduce_by_key_add",
    "reduce_by_key_scratch_slots",
    "reduce_max",
    "reduce_min",
    "reduce_scratch_slots",
    "select",
    "select_scratch_slots",
    "sort",
    "sort_by_cell",
    "sort_scratch_slots",
]
