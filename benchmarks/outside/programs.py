"""Which programs are timed, and where they come from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Each is cloned into a folder of its own name.
REPOSITORIES = {
    "taichi-dev/taichi": "v1.7.4",
    "erizmr/SPH_Taichi": "4a701fd1",
    "yjhp1016/taichi_LBM3D": "fe49e3f6",
    "Yihao-Shi/GeoTaichi": "8e22a643",
}


class Program(NamedTuple):
    folder: str
    command: str  # `{here}` is this file's folder
    step: str = ""  # the method whose return ends a frame, if not a window's `show`
    state: Callable[..., np.ndarray] | None = None  # takes that method's arguments
    absent: tuple[str, ...] = ()  # packages that it imports and does not need


def geotaichi(example: str) -> Program:
    return Program(
        "GeoTaichi",
        f"example/mpm/ColumnCollapse/{example}.py",
        "src.mpm.MPMBase.Solver.core",
        lambda solver, scene, neighbours: scene.particle.v.to_numpy(),
        (
            "trimesh",
            "open3d",
            "gmsh",
            "skimage",
            "shapely",
            "meshio",
            "rtree",
            "evtk",
            "pyevtk",
            "mpi4py",
            "pynvml",
        ),
    )


SOLVERS = {
    "SPH_Taichi": Program(
        "SPH_Taichi",
        "run_simulation.py --scene_file {here}/falling_block.json",
        "sph_base.SPHBase.step",
        # The order of the particles within a cell is left to chance.
        lambda solver: np.sort(solver.ps.v.to_numpy(), axis=0),
        ("trimesh",),
    ),
    "taichi_LBM3D": Program(
        "taichi_LBM3D/Single_phase",
        "example_cavity.py",
        "LBM_3D_SinglePhase_Solver.LB3D_Solver_Single_Phase.step",
        lambda solver: solver.v.to_numpy(),
        ("sympy", "pyevtk"),
    ),
    "GeoTaichi, 3-D MPM": geotaichi("DPmaterial"),
    "GeoTaichi, 2-D MPM": geotaichi("DPmaterial2D"),
}

EXAMPLE_NAMES = {
    "simulation": """ad_gravity comet fem99 fem128 game_of_life implicit_fem karman_vortex_street
        mandelbrot_zoom mpm128 mpm3d mpm_lagrangian_forces nbody pbf2d physarum snow_phaseField
        stable_fluid two_stream_instability vortex_rings waterwave""",
    "rendering": "cornell_box rasterizer",
    "algorithm": "mciso_advanced",
    "ggui_examples": "fractal3d_ggui mass_spring_3d_ggui mpm3d_ggui",
}
EXAMPLES = {
    name: Program(
        f"taichi/python/taichi/examples/{folder}",
        f"{name}.py --gui cpu" if name == "implicit_fem" else f"{name}.py",
    )
    for folder, names in EXAMPLE_NAMES.items()
    for name in names.split()
}
