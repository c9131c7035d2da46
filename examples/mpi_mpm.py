"""A dam breaks, by the material point method, across the blocks of several ranks.

mpirun -n 4 python examples/mpi_mpm.py

Each particle is drawn in the colour of the rank that it began on.
"""

import argparse

import numpy as np
from mpm2d import WALL_CELLS, WATER_BULK_MODULUS, spline_weights

import taichi_like as ti
from taichi_like import mpi
from taichi_like.math import mat2, vec2, vec3

GRAVITY = 9.8
TINTS = np.array([[0.2, 0.55, 1], [1, 0.45, 0.3], [0.35, 0.9, 0.5], [1, 0.85, 0.3]])


@ti.data_oriented
class Water:
    """Particles in the unit square, each with a quarter of a cell's area."""

    def __init__(self, position: np.ndarray, cells: int) -> None:
        self.cells, self.dt = cells, 0.0125 / cells
        # A particle reaches nodes from one below its own cell to two above.
        self.grid = mpi.Grid((cells + 1, cells + 1), halo=2)
        self.nodes = self.grid.field(vec3)  # momentum, then velocity; and mass
        attributes = {
            "x": vec2,
            "v": vec2,
            "slope": mat2,
            "volume": float,
            "name": int,
            "home": int,
        }
        self.particles = mpi.Particles(self.grid, attributes, len(position), cell_size=1 / cells)
        self.particles.add(x=position, volume=1, name=np.arange(len(position)), home=mpi.rank)

    @ti.kernel
    def _scatter(self) -> None:
        drops = ti.static(self.particles)
        self.nodes.fill(0)  # the halos too
        for p in drops.x:
            drops.volume[p] = min(drops.volume[p] * (1 + self.dt * drops.slope[p].trace()), 1)
            pressure = WATER_BULK_MODULUS * (1 - drops.volume[p]) * drops.volume[p]
            push = 4 * self.cells * self.dt * pressure * ti.Matrix.identity(float, 2)
            slope = drops.slope[p] / self.cells + push
            corner = int(drops.x[p] * self.cells - 0.5)
            offset = drops.x[p] * self.cells - corner
            weights = spline_weights(offset)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = vec3(drops.v[p] + slope @ (vec2(i, j) - offset), 1)
                self.nodes[corner + ti.Vector([i, j])] += weights[i, 0] * weights[j, 1] * share

    @ti.kernel
    def _move_nodes(self) -> None:
        for node in ti.grouped(self.nodes):
            if self.nodes[node].z > 0:
                velocity = self.nodes[node].xy / self.nodes[node].z - vec2(0, GRAVITY * self.dt)
                velocity = ti.select(node < WALL_CELLS, max(velocity, 0), velocity)
                is_far = node > self.cells - WALL_CELLS
                self.nodes[node].xy = ti.select(is_far, min(velocity, 0), velocity)

    @ti.kernel
    def _move_particles(self) -> None:
        drops = ti.static(self.particles)
        for p in drops.x:
            corner = int(drops.x[p] * self.cells - 0.5)
            offset = drops.x[p] * self.cells - corner
            weights = spline_weights(offset)
            velocity, moment = vec2(0), mat2(0)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = weights[i, 0] * weights[j, 1] * self.nodes[corner + ti.Vector([i, j])].xy
                velocity += share
                moment += share.outer_product(vec2(i, j) - offset)
            drops.v[p], drops.slope[p] = velocity, 4 * self.cells * moment
            moved = drops.x[p] + self.dt * velocity
            drops.x[p] = ti.math.clamp(moved, 1 / self.cells, 1 - 1 / self.cells)

    def step(self) -> None:
        self._scatter()
        self.grid.accumulate(self.nodes)
        self._move_nodes()
        self.grid.exchange(self.nodes)
        self._move_particles()
        self.particles.migrate()


def column_of_water(cells: int) -> np.ndarray:
    points = (np.indices((2 * cells, 2 * cells)).reshape(2, -1).T + 0.5) / (2 * cells)
    points += np.random.default_rng(0).uniform(-0.15, 0.15, points.shape) / cells
    return points[((points > WALL_CELLS / cells) & (points < [0.6, 0.8])).all(axis=1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["gpu", "cuda", "cpu"], default="gpu")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--output", default="mpi_mpm.png")
    options = parser.parse_args()
    mpi.init(getattr(ti, options.arch), enable_fallback=options.arch == "gpu")
    water = Water(column_of_water(96), 96)
    for _ in range(options.steps):
        water.step()
    if drops := water.particles.gather():
        picture = np.full((640, 640, 3), 0.05)
        for step in np.ndindex(3, 3):
            picture[tuple((drops["x"] * 637 + step).astype(int).T)] = TINTS[drops["home"] % 4]
        ti.tools.imwrite(picture, options.output)
        print(f"{mpi.size} ranks moved {len(drops['x'])} particles, and wrote {options.output}")


if __name__ == "__main__":
    main()
