"""The workloads' sizes, inputs and right answers. taichi_programs/ and peers/ implement them."""

from . import (
    cloth,
    lattice_boltzmann,
    launches,
    mpm,
    particles,
    pictures,
    solver_loops,
    stencils,
    streams,
    svd,
)
from .base import SCALES, Arrays, Case, Expected, Size, Workload

SUITE = {
    "saxpy": streams.SAXPY,
    "sum": streams.SUM,
    "histogram": streams.HISTOGRAM,
    "heat": stencils.HEAT,
    "heat_blocked": stencils.HEAT_IN_LAYOUT,
    "heat_interleaved": stencils.HEAT_IN_LAYOUT,
    "multigrid": stencils.MULTIGRID,
    "lattice_boltzmann": lattice_boltzmann.LATTICE_BOLTZMANN,
    "cloth": cloth.CLOTH,
    "fractal": pictures.FRACTAL,
    "ray_marcher": pictures.RAY_MARCHER,
    "svd": svd.SVD,
    "nbody": particles.NBODY,
    "sph": particles.SPH,
    "scatter": mpm.SCATTER,
    "scatter_two_fields": mpm.SCATTER,
    "mpm_2d": mpm.MPM_2D,
    "mpm_step": mpm.MPM_STEP,
}
LAUNCHES = {"launch": launches.LAUNCH, "replay": launches.REPLAY}
SOLVER_LOOPS = {
    "neighbour_sum": solver_loops.NEIGHBOUR_SUM,
    "wide_cell": solver_loops.WIDE_CELL,
    "slot_gather": solver_loops.SLOT_GATHER,
}
WORKLOADS = {**SUITE, "sparse_mpm": mpm.MPM_STEP, **SOLVER_LOOPS, **LAUNCHES}
