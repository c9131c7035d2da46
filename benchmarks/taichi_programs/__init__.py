"""The workloads as a Taichi user writes them, for taichi_like, Taichi and Quadrants alike."""

from . import solver_idioms
from .cloth import cloth
from .language import start, sync
from .lattice_boltzmann import lattice_boltzmann
from .launches import launch, replay
from .mpm import mpm_2d, mpm_step, scatter, scatter_two_fields, sparse_mpm
from .particles import nbody, sph
from .pictures import fractal, ray_marcher
from .solver_loops import neighbour_sum, slot_gather, wide_cell
from .stencils import heat, heat_blocked, heat_interleaved, multigrid
from .streams import histogram, saxpy, sum
from .svd import svd
