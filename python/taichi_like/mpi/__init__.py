"""Runs one simulation on several processes, GPUs or machines: `mpirun -n 4 python sim.py`.

Every function that moves data is collective: all ranks call it, in the same order.
"""

from taichi_like.mpi import _checkpoint
from taichi_like.mpi._grid import BlockField, Grid
from taichi_like.mpi._library import rank, size
from taichi_like.mpi._particles import ParticleField, Particles
from taichi_like.mpi._reduce import reduce
from taichi_like.mpi._world import init

__all__ = ["BlockField", "Grid", "ParticleField", "Particles", "init", "rank", "reduce", "size"]
