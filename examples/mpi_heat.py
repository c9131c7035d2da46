"""Heat spreads from a few hot discs over a plate that is cut among the ranks.

mpirun -n 4 python examples/mpi_heat.py
"""

import argparse

import numpy as np

import taichi_like as ti
from taichi_like import mpi

DIFFUSION_NUMBER = 0.24


@ti.kernel
def diffuse(old: ti.template(), new: ti.template()) -> None:
    """As it would be for one process: the indices and the shape are the whole plate's."""
    for i, j in old:
        if 0 < i < old.shape[0] - 1 and 0 < j < old.shape[1] - 1:
            around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
            new[i, j] = old[i, j] + DIFFUSION_NUMBER * (around - 4 * old[i, j])


def hot_discs(shape: tuple[int, int]) -> np.ndarray:
    x, y = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    centres = np.random.default_rng(3).uniform(0.15, 0.85, (9, 2))
    return sum(np.hypot(x - a, y - b) < 0.07 for a, b in centres).astype(np.float32)


def simulate(start: np.ndarray, steps: int) -> np.ndarray | None:
    """The temperatures after so many steps, on rank 0."""
    grid = mpi.Grid(start.shape, halo=1)
    old, new = grid.field(float), grid.field(float)
    old.from_numpy(start)
    for _ in range(steps):
        diffuse(old, new)
        grid.exchange(new)
        old, new = new, old
    return old.gather()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["gpu", "cuda", "cpu"], default="gpu")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--output", default="mpi_heat.png")
    options = parser.parse_args()
    mpi.init(getattr(ti, options.arch), enable_fallback=options.arch == "gpu")
    heat = simulate(hot_discs((720, 720)), options.steps)
    if heat is not None:
        ti.tools.imwrite(np.clip(2.2 * heat[..., None] - [0, 0.7, 1.4], 0, 1), options.output)
        print(f"{mpi.size} ranks ran {options.steps} steps, and wrote {options.output}")


if __name__ == "__main__":
    main()
