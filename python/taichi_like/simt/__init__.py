"""What the threads of a CUDA warp or block do together. On the CPU each of these raises."""

from taichi_like.simt import block, grid, subgroup, warp
from taichi_like.simt._tiles import Tile16x16, Tile32x32

__all__ = ["Tile16x16", "Tile32x32", "block", "grid", "subgroup", "warp"]
