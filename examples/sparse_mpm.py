"""A ring of jelly flies through a ball of water, on a sparse grid of 1024^3 nodes.

A dense grid would take 16 GiB. The squares show the blocks that have memory.
"""

import mpm3d
import numpy as np
import viewer

import taichi_like as ti
from taichi_like.math import vec2, vec3, vec4

CELLS = 1023
BLOCK = 8
VIEW = vec2(220, 140)  # in cells, around the middle of the grid


@ti.data_oriented
class Simulation(mpm3d.Simulation):
    """The dense example's physics. Only the grid's layout, and how it is cleared, differ."""

    def _make_grid(self) -> ti.MatrixField:
        grid = vec4.field()
        self.regions = ti.root.pointer(ti.ijk, 16)
        self.blocks = self.regions.pointer(ti.ijk, 8)
        self.blocks.dense(ti.ijk, BLOCK).place(grid)
        return grid

    @ti.kernel
    def _transfer(self) -> None:
        self._scatter()  # activates the blocks that it writes to
        self._move_grid()  # visits only those
        self._gather()

    def step(self) -> None:
        self.regions.deactivate_all()
        self._transfer()


def make_scene() -> Simulation:
    """The two bodies, with 8 particles to a cell, on their way to each other."""
    points = (np.indices((96,) * 3).reshape(3, -1).T - 47.5) / 2
    points += np.random.default_rng(0).uniform(-0.15, 0.15, points.shape)
    x, y, z = points.T
    water = points[np.linalg.norm(points, axis=1) < 12] + [28, 9, 0]
    jelly = points[np.hypot(np.hypot(x, y) - 16, z) < 4.5] + [-28, 0, 0]
    counts = [len(water), len(jelly)]
    position = np.concatenate([water, jelly]) / CELLS + 0.5
    material = np.repeat([mpm3d.WATER, mpm3d.JELLY], counts)
    simulation = Simulation(position, material, CELLS, gravity=0)
    simulation.velocity.from_numpy(np.repeat([[-3, 0, 0], [3, 0, 0]], counts, axis=0))
    return simulation


@ti.func
def pixel_of(picture: ti.template(), cell: vec2) -> ti.math.ivec2:
    return int(((cell - CELLS / 2) / VIEW + 0.5) * picture.shape)


@ti.func
def brighten(picture: ti.template(), low: ti.math.ivec2, high: ti.math.ivec2, light: vec3) -> None:
    low, high = max(low, 0), min(high, picture.shape)
    for i, j in ti.ndrange((low.x, high.x), (low.y, high.y)):
        picture[i, j] += light


@ti.kernel
def paint(simulation: ti.template(), picture: ti.template()) -> None:
    picture.fill(vec3(0.02, 0.03, 0.06))
    for i, j, _ in simulation.blocks:
        corner = vec2(i, j) * BLOCK
        low, high = pixel_of(picture, corner) + 1, pixel_of(picture, corner + BLOCK)
        brighten(picture, low, high, vec3(0.018, 0.024, 0.034))
    for p in simulation.position:
        pixel = pixel_of(picture, simulation.position[p].xy * CELLS)
        is_jelly = simulation.material[p] == mpm3d.JELLY
        tint = vec3(0.17, 0.04, 0.04) if is_jelly else vec3(0.015, 0.07, 0.16)
        brighten(picture, pixel, pixel + 2, tint)
    for i, j in picture:
        picture[i, j] = 1 - ti.exp(-1.5 * picture[i, j])


def make_animation(width: int = 880, height: int = 560) -> viewer.Animation:
    simulation = make_scene()
    picture = vec3.field(shape=(width, height))

    def next_frame() -> np.ndarray:
        simulation.sort()
        for _ in range(20):
            simulation.step()
        paint(simulation, picture)
        return picture.to_numpy()

    return next_frame


if __name__ == "__main__":
    viewer.run("sparse_mpm", __doc__, make_animation, frames=40)
