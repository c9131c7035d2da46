"""Cooperation within a CUDA block: `block_dim` consecutive iterations of a loop, 128 by default.

In a reduction or a scan, every thread of the block must make the same call. `block_dim` is the
loop's block size, a multiple of 32, and `dtype` is the type of the values.
"""

from typing import Any

from taichi_like import _core
from taichi_like._base.scope import require_kernel_scope
from taichi_like.simt._collectives import (
    exclusive_scan,
    inclusive_scan,
    radix_rank_match_atomic_or,
    reduce_all,
)
from taichi_like.simt._collectives import of_operation as _of_operation
from taichi_like.simt._operands import require_cuda, truth
from taichi_like.simt._shared_array import SharedArray

__all__ = [
    "SharedArray", "exclusive_add", "exclusive_max", "exclusive_min", "exclusive_scan",
    "global_thread_idx", "inclusive_add", "inclusive_max", "inclusive_min", "inclusive_scan",
    "mem_fence", "mem_sync", "radix_rank_match_atomic_or", "reduce", "reduce_add", "reduce_all",
    "reduce_all_add", "reduce_all_max", "reduce_all_min", "reduce_max", "reduce_min", "sync",
    "sync_all_nonzero", "sync_any_nonzero", "sync_count_nonzero", "thread_idx",
]  # fmt: skip

reduce = reduce_all
reduce_add = reduce_all_add = _of_operation("reduce_all_add")
reduce_min = reduce_all_min = _of_operation("reduce_all_min")
reduce_max = reduce_all_max = _of_operation("reduce_all_max")
inclusive_add = _of_operation("inclusive_add")
inclusive_min = _of_operation("inclusive_min")
inclusive_max = _of_operation("inclusive_max")
exclusive_add = _of_operation("exclusive_add")
exclusive_min = _of_operation("exclusive_min")
exclusive_max = _of_operation("exclusive_max")


def sync() -> None:
    """Waits for the block's other threads, and then sees what they wrote."""
    require_cuda("ti.simt.block.sync")
    _core.simt("block_sync", ())


def sync_all_nonzero(predicate: Any) -> Any:
    """Like `sync`, and gives 1 if the predicate holds in every thread, else 0."""
    require_cuda("ti.simt.block.sync_all_nonzero")
    return _core.simt("block_all", (truth(predicate),))


def sync_any_nonzero(predicate: Any) -> Any:
    """Like `sync`, and gives 1 if the predicate holds in some thread, else 0."""
    require_cuda("ti.simt.block.sync_any_nonzero")
    return _core.simt("block_any", (truth(predicate),))


def sync_count_nonzero(predicate: Any) -> Any:
    """Like `sync`, and gives the number of threads in which the predicate holds."""
    require_cuda("ti.simt.block.sync_count_nonzero")
    return _core.simt("block_count", (truth(predicate),))


def mem_sync() -> None:
    """A memory fence: the block sees this thread's earlier writes before its later ones."""
    require_cuda("ti.simt.block.mem_sync")
    _core.simt("block_fence", ())


mem_fence = mem_sync


def thread_idx() -> Any:
    """The thread's number in its block."""
    require_cuda("ti.simt.block.thread_idx")
    return _core.simt("thread_in_block", ())


def global_thread_idx() -> Any:
    """The thread's number in the launch. On the CPU it is 0, and makes its loop run in order."""
    require_kernel_scope("ti.global_thread_idx")
    return _core.simt("thread_in_grid", ())
