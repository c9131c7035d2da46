"""Cooperation among all CUDA threads of a loop."""

from taichi_like import _core
from taichi_like.simt._operands import require_cuda

__all__ = ["mem_fence", "memfence"]


def memfence() -> None:
    """A memory fence: every thread sees this thread's earlier writes before its later ones."""
    require_cuda("ti.simt.grid.memfence")
    _core.simt("grid_fence", ())


mem_fence = memfence
