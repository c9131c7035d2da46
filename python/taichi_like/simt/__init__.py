"""What the threads of a CUDA warp or block do together. On the CPU each of these raises."""

from taichi_like._values.unsupported import Unsupported as _Unsupported
from taichi_like.simt import block, grid, warp

__all__ = ["block", "grid", "warp"]

subgroup = _Unsupported("ti.simt.subgroup", "Vulkan's subgroups")
