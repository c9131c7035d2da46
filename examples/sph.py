"""A dam breaks against a post: weakly compressible SPH, with neighbours from a hash grid."""

import math

import numpy as np
import viewer

import taichi_like as ti
from taichi_like.math import vec2, vec3

TANK = vec2(1.6, 1.0)
POST, POST_RADIUS = vec2(1.05, 0.0), 0.09
GRAVITY = 9.8
SOUND_SPEED = 25.0  # far above the flow's, so that the density stays near 1
VISCOSITY = 0.04


@ti.data_oriented
class Water:
    """Particles that start `spacing` apart, smoothed by Wendland's kernel."""

    def __init__(self, position: np.ndarray, spacing: float) -> None:
        self.count = len(position)
        self.spacing, self.radius, self.mass = spacing, 2.6 * spacing, spacing**2
        self.dt = 0.3 * self.radius / SOUND_SPEED
        self.position = vec2.field(shape=self.count)
        self.velocity = vec2.field(shape=self.count)
        self.acceleration = vec2.field(shape=self.count)
        self.density = ti.field(float, shape=self.count)
        self.position.from_numpy(position)
        self.grid = ti.algorithms.HashGrid(self.count, self.radius, dim=2)

    def sort(self) -> None:
        """Makes neighbours in space neighbours in memory."""
        ti.algorithms.sort_by_cell(self.position, self.radius, self.velocity)

    def step(self) -> None:
        self.grid.build(self.position)
        self._advance()

    @ti.func
    def _pressure_term(self, i: int) -> float:
        return SOUND_SPEED**2 * max(self.density[i] - 1, 0) / self.density[i] ** 2

    @ti.func
    def _wall(self, i: int, distance: float, normal: vec2) -> vec2:
        """A stiff, damped spring, within one spacing of a surface."""
        rate = SOUND_SPEED / self.radius
        push = rate**2 * (self.spacing - distance) - 0.5 * rate * self.velocity[i].dot(normal)
        return max(push, 0) * normal if distance < self.spacing else vec2(0)

    @ti.kernel
    def _advance(self) -> None:
        peak = 7 / (math.pi * self.radius**2) * self.mass
        for k in range(self.count):
            i = self.grid.point_id(k)  # neighbouring iterations then read the same cells
            here, total = self.position[i], 0.0
            for j in self.grid.query(here):
                q = (here - self.position[j]).norm() / self.radius
                total += peak * (1 - q) ** 4 * (1 + 4 * q)
            self.density[i] = total
        for k in range(self.count):
            i = self.grid.point_id(k)
            here, speed, own = self.position[i], self.velocity[i], self._pressure_term(i)
            total = vec2(0, -GRAVITY)
            for j in self.grid.query(here):
                gap = here - self.position[j]
                approach = (self.velocity[j] - speed).dot(gap)
                drag = VISCOSITY * SOUND_SPEED * self.radius * max(approach, 0)
                drag /= gap.norm_sqr() + 0.01 * self.radius**2
                slope = 20 * peak / self.radius**2 * (1 - gap.norm() / self.radius) ** 3
                total += (own + self._pressure_term(j) + drag) * slope * gap
            total += self._wall(i, here.x, vec2(1, 0)) + self._wall(i, here.y, vec2(0, 1))
            total += self._wall(i, TANK.x - here.x, vec2(-1, 0))
            total += self._wall(i, (here - POST).norm() - POST_RADIUS, (here - POST).normalized())
            self.acceleration[i] = total
        for i in self.position:
            self.velocity[i] += self.dt * self.acceleration[i]
            self.position[i] += self.dt * self.velocity[i]


@ti.kernel
def paint(picture: ti.template(), water: ti.template()) -> None:
    """Each pixel asks the grid for its particles. Fast water is white."""
    for pixel in ti.grouped(picture):
        here = (pixel + 0.5) / picture.shape[1]
        weight, speed = 0.0, 0.0
        for j in water.grid.query(here, 0.7 * water.radius):
            share = max(1 - (here - water.position[j]).norm() / (0.7 * water.radius), 0) ** 2
            weight += share
            speed += share * water.velocity[j].norm()
        wet = ti.math.mix(vec3(0.04, 0.25, 0.6), vec3(0.85, 0.95, 1), speed / (4 * weight + 1e-9))
        dry = (
            vec3(0.45, 0.4, 0.36) if (here - POST).norm() < POST_RADIUS else vec3(0.05, 0.06, 0.09)
        )
        picture[pixel] = ti.math.mix(dry, min(wet, 1), min(5 * weight, 1))


def make_animation(spacing: float = 0.005, height: int = 600) -> viewer.Animation:
    block = np.indices((int(0.45 / spacing), int(0.6 / spacing))).reshape(2, -1).T
    water = Water((block + 1.0) * spacing * 1.01, spacing)
    picture = vec3.field(shape=(int(TANK.x * height), height))
    with ti.capture() as step:
        water.step()

    def next_frame() -> np.ndarray:
        water.sort()
        step.replay(round(0.008 / water.dt))
        paint(picture, water)
        return picture.to_numpy()

    return next_frame


if __name__ == "__main__":
    viewer.run("sph", __doc__, make_animation, frames=60)
