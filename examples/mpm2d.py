"""Water, jelly and snow, by the moving least squares material point method.

Particles carry the material. Each step hands their momentum and stress to a grid, applies gravity
and the walls there, and reads the new velocities back.
"""

import numpy as np
import viewer

import taichi_like as ti
from taichi_like.math import mat2, vec2, vec3, vec4

WATER, JELLY, SNOW = range(3)
DENSITY = (1.0, 0.7, 0.6)
WATER_BULK_MODULUS = 500.0
JELLY_MODULI = (25.0, 100.0)  # Lame's mu and lambda
SNOW_MODULI = (130.0, 90.0)
SNOW_ELASTIC_RANGE = (0.985, 1.003)  # of stretch; beyond it, snow packs or tears
SNOW_HARDENING = 8.0
WALL_CELLS = 3


@ti.func
def corotated_stress(deformation: mat2, rotation: mat2, mu: float, lam: float) -> mat2:
    """The Kirchhoff stress of a solid that resists every change but rotation."""
    volume = deformation.determinant()
    shear = 2 * mu * (deformation - rotation) @ deformation.transpose()
    return shear + lam * (volume - 1) * volume * ti.Matrix.identity(float, 2)


@ti.func
def spline_weights(offset: vec2) -> ti.types.matrix(3, 2, float):
    """For each axis, the quadratic B-spline's weights of three nodes, at 0, 1 and 2."""
    return ti.Matrix.rows(
        [(1.5 - offset) ** 2 / 2, 0.75 - (offset - 1) ** 2, (offset - 0.5) ** 2 / 2]
    )


@ti.data_oriented
class Simulation:
    """Particles in the unit square, each with a quarter of a grid cell's area."""

    def __init__(
        self, position: np.ndarray, material: np.ndarray, cells: int, gravity: float = 9.8
    ) -> None:
        self.cells = cells
        self.gravity = gravity
        self.dt = 0.0125 / cells
        self.area = (0.5 / cells) ** 2
        count = len(position)
        self.material = ti.field(ti.i32, shape=count)
        self.mass = ti.field(float, shape=count)
        self.position = vec2.field(shape=count)
        self.velocity = vec2.field(shape=count)
        self.velocity_gradient = mat2.field(shape=count)
        self.deformation = mat2.field(shape=count)  # its elastic part
        self.volume = ti.field(float, shape=count)  # of water, and of snow at rest; at first 1
        self.grid = vec3.field(shape=(cells + 1, cells + 1))  # momentum, then velocity; and mass
        self.material.from_numpy(material)
        self.mass.from_numpy(np.take(DENSITY, material) * self.area)
        self.position.from_numpy(position)
        self.deformation.fill(ti.Matrix.identity(float, 2))
        self.volume.fill(1)

    @ti.func
    def _deform(self, p: int) -> mat2:
        """Strains a particle by one step, and gives its Kirchhoff stress."""
        strain = self.dt * self.velocity_gradient[p]
        deformation = self.deformation[p] + strain @ self.deformation[p]
        volume = self.volume[p]
        stress = mat2(0)
        if self.material[p] == WATER:
            volume = min(volume * (1 + strain.trace()), 1)  # water parts rather than stretches
            stress = WATER_BULK_MODULUS * (volume - 1) * volume * ti.Matrix.identity(float, 2)
        else:
            u, stretch, v = ti.svd(deformation)
            moduli = vec2(JELLY_MODULI)
            if self.material[p] == SNOW:
                kept = ti.math.clamp(vec2(stretch[0, 0], stretch[1, 1]), *SNOW_ELASTIC_RANGE)
                volume = ti.math.clamp(volume * stretch.determinant() / (kept.x * kept.y), 0.6, 8)
                deformation = u @ mat2(kept.x, 0, 0, kept.y) @ v.transpose()
                moduli = vec2(SNOW_MODULI) * min(ti.exp(SNOW_HARDENING * (1 - volume)), 3)
            stress = corotated_stress(deformation, u @ v.transpose(), *moduli)
            self.deformation[p] = deformation
        self.volume[p] = volume
        return stress

    @ti.func
    def _scatter(self) -> None:
        for p in self.position:
            corner = int(self.position[p] * self.cells - 0.5)
            offset = self.position[p] * self.cells - corner
            weights = spline_weights(offset)
            mass = self.mass[p]
            momentum = mass * self.velocity[p]
            # How the momentum that a node receives varies with its distance in cells.
            slope = mass / self.cells * self.velocity_gradient[p]
            slope -= 4 * self.cells * self.dt * self.area * self._deform(p)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = vec3(momentum + slope @ (vec2(i, j) - offset), mass)
                self.grid[corner.x + i, corner.y + j] += weights[i, 0] * weights[j, 1] * share

    @ti.func
    def _move_grid(self) -> None:
        for node in ti.grouped(self.grid):
            mass = self.grid[node].z
            if mass > 0:
                velocity = self.grid[node].xy / mass - vec2(0, self.gravity * self.dt)
                velocity = ti.select(node < WALL_CELLS, max(velocity, 0), velocity)
                velocity = ti.select(node > self.cells - WALL_CELLS, min(velocity, 0), velocity)
                self.grid[node] = vec3(velocity, mass)

    @ti.func
    def _gather(self) -> None:
        for p in self.position:
            corner = int(self.position[p] * self.cells - 0.5)
            offset = self.position[p] * self.cells - corner
            weights = spline_weights(offset)
            velocity = vec2(0)
            moment = mat2(0)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = weights[i, 0] * weights[j, 1] * self.grid[corner.x + i, corner.y + j].xy
                velocity += share
                moment += share.outer_product(vec2(i, j) - offset)
            self.velocity[p] = velocity
            self.velocity_gradient[p] = 4 * self.cells * moment
            moved = self.position[p] + self.dt * velocity
            self.position[p] = ti.math.clamp(moved, 1 / self.cells, 1 - 1 / self.cells)

    @ti.kernel
    def step(self) -> None:
        self.grid.fill(0)
        self._scatter()
        self._move_grid()
        self._gather()


def make_scene(cells: int) -> Simulation:
    """A column of water breaks, while a snowball is thrown at a falling ring of jelly."""
    centres = (np.indices((2 * cells, 2 * cells)).reshape(2, -1).T + 0.5) / (2 * cells)
    points = centres + np.random.default_rng(0).uniform(-0.1, 0.1, centres.shape) / cells
    x, y = points.T
    wall = WALL_CELLS / cells
    from_ring = np.hypot(x - 0.52, y - 0.62)
    material = np.select(
        [
            (x > wall) & (x < 1 - wall) & (y > wall) & (y < np.where(x < 0.25, 0.62, 0.13)),
            (from_ring > 0.06) & (from_ring < 0.125),
            np.hypot(x - 0.8, y - 0.85) < 0.1,
        ],
        [WATER, JELLY, SNOW],
        default=-1,
    )
    # Particles of one material lie together, so that neighbouring SIMD lanes branch alike.
    chosen = np.concatenate([np.flatnonzero(material == kind) for kind in (WATER, JELLY, SNOW)])
    simulation = Simulation(points[chosen], material[chosen], cells)
    simulation.velocity.from_numpy(np.where(material[chosen, None] == SNOW, [-1.1, -1.6], 0))
    return simulation


@ti.kernel
def paint(picture: ti.template(), ink: ti.template(), simulation: ti.template()) -> None:
    """Blends the particles into surfaces, and lights their rims from the upper left."""
    size = ti.static(picture.shape[0])
    radius = ti.static(round(1.1 * size / simulation.cells))
    ink.fill(0)
    for p in simulation.position:
        centre = simulation.position[p] * size
        foam = ti.math.smoothstep(0.0, 3.6, simulation.velocity[p].norm())
        tint = ti.math.mix(vec3(0.03, 0.33, 0.72), vec3(0.5, 0.9, 1.0), foam)
        if simulation.material[p] == JELLY:
            tint = vec3(0.98, 0.27, 0.36)
        elif simulation.material[p] == SNOW:
            tint = vec3(0.93, 0.95, 1.0) - 0.02 * (p * 7919 % 13) * vec3(1, 0.8, 0.4)
        for di, dj in ti.ndrange((-radius, radius + 1), (-radius, radius + 1)):
            pixel = int(centre) + ti.Vector([di, dj])
            if (pixel >= 0).all() and (pixel < size).all():
                weight = max(1 - (pixel - centre).norm_sqr() / radius**2, 0) ** 3
                ink[pixel] += weight * vec4(tint, 1)
    for i, j in picture:
        thickness = ink[i, j].w
        towards_light = ink[max(i - 2, 0), min(j + 3, size - 1)].w
        rim = ti.tanh(1.5 * thickness) - ti.tanh(1.5 * towards_light)
        surface = ink[i, j].xyz / max(thickness, 1e-6) + 0.35 * rim
        sky = ti.math.mix(vec3(0.1, 0.13, 0.22), vec3(0.02, 0.03, 0.07), j / size)
        picture[i, j] = ti.math.mix(sky, surface, ti.math.smoothstep(0.1, 0.6, thickness))


def make_animation(cells: int = 160, size: int = 720, steps: int = 50) -> viewer.Animation:
    simulation = make_scene(cells)
    ink = vec4.field(shape=(size, size))
    picture = vec3.field(shape=(size, size))

    def next_frame() -> np.ndarray:
        for _ in range(steps):
            simulation.step()
        paint(picture, ink, simulation)
        return picture.to_numpy()

    return next_frame


if __name__ == "__main__":
    viewer.run("mpm2d", __doc__, make_animation, frames=58)
