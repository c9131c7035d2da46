"""Two galaxies pass each other. Every star pulls on every other, in units where G = 1."""

import numpy as np
import viewer

import taichi_like as ti
from taichi_like.math import vec2, vec3

SOFTENING = 0.04  # keeps the force of a close encounter finite


@ti.data_oriented
class Bodies:
    """Point masses, advanced by the leapfrog scheme, which keeps energy from drifting."""

    def __init__(self, position: np.ndarray, velocity: np.ndarray, mass: np.ndarray) -> None:
        self.count = len(mass)
        self.position = vec3.field(shape=self.count, layout=ti.Layout.SOA)
        self.velocity = vec3.field(shape=self.count, layout=ti.Layout.SOA)
        self.mass = ti.field(float, shape=self.count)
        self.position.from_numpy(position)
        self.velocity.from_numpy(velocity)
        self.mass.from_numpy(mass)

    @ti.func
    def _drift(self, dt: float) -> None:
        for i in self.position:
            self.position[i] += dt * self.velocity[i]

    @ti.kernel
    def step(self, dt: float) -> None:
        self._drift(dt / 2)
        for i in self.position:
            here = self.position[i]
            pull = vec3(0)
            for j in range(self.count):
                gap = self.position[j] - here
                pull += self.mass[j] * gap.norm_inv(SOFTENING**2) ** 3 * gap
            self.velocity[i] += dt * pull
        self._drift(dt / 2)

    @ti.kernel
    def energy(self) -> float:
        """Kinetic plus potential."""
        total = 0.0
        for i in self.position:
            potential = 0.0
            for j in range(i):
                gap = self.position[j] - self.position[i]
                potential -= self.mass[j] * gap.norm_inv(SOFTENING**2)
            total += self.mass[i] * (self.velocity[i].norm_sqr() / 2 + potential)
        return total


def make_galaxy(stars: int, mass: float, size: float, tilt: float) -> tuple[np.ndarray, ...]:
    """Positions, velocities and masses of a heavy core with a light disc on circular orbits."""
    random = np.random.default_rng(stars)
    radius = size * (0.1 + 0.9 * np.sort(random.random(stars)) ** 1.1)
    angle = random.uniform(0, 2 * np.pi, stars)
    masses = np.full(stars, 0.05 * mass / stars)
    radius[0], masses[0] = 0, 0.95 * mass
    speed = np.sqrt(np.cumsum(masses) * radius**2 / (radius**2 + SOFTENING**2) ** 1.5)
    plane = np.array([[1, 0, 0], [0, np.cos(tilt), np.sin(tilt)]])
    outward = np.column_stack([np.cos(angle), np.sin(angle)]) @ plane
    forward = np.column_stack([-np.sin(angle), np.cos(angle)]) @ plane
    return radius[:, None] * outward, speed[:, None] * forward, masses


@ti.kernel
def paint(picture: ti.template(), bodies: ti.template(), first_galaxy: int) -> None:
    """Each star is a point with a halo, and leaves a short trail."""
    for pixel in ti.grouped(picture):
        picture[pixel] *= 0.6
    for star in bodies.position:
        centre = vec2(picture.shape) / 2 + bodies.position[star].xy * (picture.shape[1] / 2.8)
        tint = vec3(0.3, 0.55, 1.0) if star < first_galaxy else vec3(1.0, 0.5, 0.2)
        for di, dj in ti.ndrange((-8, 9), (-8, 9)):
            pixel = int(centre) + ti.Vector([di, dj])
            if (pixel >= 0).all() and (pixel < picture.shape).all():
                spread = (pixel - centre).norm_sqr()
                halo = 0.016 * max(1 - spread / 64, 0) ** 2
                picture[pixel] += tint * (0.45 * ti.exp(-0.9 * spread) + halo)


def make_animation(stars: int = 6144, width: int = 960, height: int = 640) -> viewer.Animation:
    first = 2 * stars // 3
    big, small = make_galaxy(first, 1.0, 0.62, 0.3), make_galaxy(stars - first, 0.5, 0.42, -0.7)
    gap, approach = np.array([2.2, -0.1, 0.0]), np.array([-0.62, 0.74, 0.0])
    bodies = Bodies(
        np.concatenate([big[0] - gap / 3, small[0] + 2 * gap / 3]),
        np.concatenate([big[1] - approach / 3, small[1] + 2 * approach / 3]),
        np.concatenate([big[2], small[2]]),
    )
    light = vec3.field(shape=(width, height))

    def next_frame() -> np.ndarray:
        for _ in range(2):
            bodies.step(0.008)
        paint(light, bodies, first)
        return np.sqrt(1 - np.exp(-light.to_numpy() - np.float32([0.0004, 0.0006, 0.002])))

    return next_frame


if __name__ == "__main__":
    viewer.run("nbody", __doc__, make_animation, frames=220)
