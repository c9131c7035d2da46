"""A wave of water meets a ring of jelly, by the material point method in three dimensions."""

import numpy as np
import viewer

import taichi_like as ti
from taichi_like.math import mat3, vec2, vec3, vec4

WATER, JELLY = range(2)
WATER_BULK_MODULUS = 200.0
JELLY_MU, JELLY_LAMBDA = 40.0, 80.0
WALL_CELLS = 3

CAMERA = vec3(1.5, 1.05, 2.0)
FORWARD = (vec3(0.5, 0.12, 0.5) - CAMERA).normalized()
RIGHT = FORWARD.cross(vec3(0, 1, 0)).normalized()
TO_CAMERA = ti.Matrix.rows([RIGHT, RIGHT.cross(FORWARD), FORWARD])
SUN = vec3(-0.35, 0.85, 0.4).normalized()
SHADOW_CELLS = 192
NOTHING = 2**31 - 1
PARTICLE_BITS = 19  # the rest of a z-buffer entry is the depth


@ti.func
def spline_weights(offset: vec3) -> mat3:
    """For each axis, the quadratic B-spline's weights of three nodes, at 0, 1 and 2."""
    return ti.Matrix.rows(
        [(1.5 - offset) ** 2 / 2, 0.75 - (offset - 1) ** 2, (offset - 0.5) ** 2 / 2]
    )


@ti.data_oriented
class Simulation:
    """Particles of density 1 in the unit cube, each with an eighth of a grid cell's volume."""

    def __init__(
        self, position: np.ndarray, material: np.ndarray, cells: int, gravity: float = 9.8
    ) -> None:
        self.cells = cells
        self.gravity = gravity
        self.dt = 0.02 / cells
        self.mass = (0.5 / cells) ** 3
        count = len(position)
        self.material = ti.field(ti.i32, shape=count)
        self.position = vec3.field(shape=count)
        self.velocity = vec3.field(shape=count)
        self.velocity_gradient = mat3.field(shape=count)
        self.deformation = mat3.field(shape=count)  # of jelly
        self.volume = ti.field(float, shape=count)  # of water; at first 1
        self.grid = self._make_grid()  # momentum, then velocity; and mass
        self.material.from_numpy(material)
        self.position.from_numpy(position)
        self.deformation.fill(ti.Matrix.identity(float, 3))
        self.volume.fill(1)

    def _make_grid(self) -> ti.MatrixField:
        return vec4.field(shape=(self.cells + 1,) * 3)

    @ti.func
    def _deform(self, p: int) -> mat3:
        """Strains a particle by one step, and gives its Kirchhoff stress."""
        strain = self.dt * self.velocity_gradient[p]
        if self.material[p] == WATER:
            volume = min(self.volume[p] * (1 + strain.trace()), 1)
            self.volume[p] = volume
            return WATER_BULK_MODULUS * (volume - 1) * volume * ti.Matrix.identity(float, 3)
        deformation = self.deformation[p] + strain @ self.deformation[p]
        self.deformation[p] = deformation
        rotation, _ = ti.polar_decompose(deformation)
        volume = deformation.determinant()
        shear = 2 * JELLY_MU * (deformation - rotation) @ deformation.transpose()
        return shear + JELLY_LAMBDA * (volume - 1) * volume * ti.Matrix.identity(float, 3)

    @ti.func
    def _scatter(self) -> None:
        for p in self.position:
            corner = int(self.position[p] * self.cells - 0.5)
            offset = self.position[p] * self.cells - corner
            weights = spline_weights(offset)
            velocity = self.velocity[p]
            # How the velocity that a node receives varies with its distance in cells.
            slope = self.velocity_gradient[p] / self.cells
            slope -= 4 * self.cells * self.dt * self._deform(p)
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                mass = self.mass * weights[i, 0] * weights[j, 1] * weights[k, 2]
                share = vec4(velocity + slope @ (vec3(i, j, k) - offset), 1)
                self.grid[corner + ti.Vector([i, j, k])] += mass * share

    @ti.func
    def _move_grid(self) -> None:
        for node in ti.grouped(self.grid):
            mass = self.grid[node].w
            if mass > 0:
                velocity = self.grid[node].xyz / mass - vec3(0, self.gravity * self.dt, 0)
                velocity = ti.select(node < WALL_CELLS, max(velocity, 0), velocity)
                velocity = ti.select(node > self.cells - WALL_CELLS, min(velocity, 0), velocity)
                self.grid[node] = vec4(velocity, mass)

    @ti.func
    def _gather(self) -> None:
        for p in self.position:
            corner = int(self.position[p] * self.cells - 0.5)
            offset = self.position[p] * self.cells - corner
            weights = spline_weights(offset)
            velocity = vec3(0)
            moment = mat3(0)
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                weight = weights[i, 0] * weights[j, 1] * weights[k, 2]
                share = weight * self.grid[corner + ti.Vector([i, j, k])].xyz
                velocity += share
                moment += share.outer_product(vec3(i, j, k) - offset)
            self.velocity[p] = velocity
            self.velocity_gradient[p] = 4 * self.cells * moment
            moved = self.position[p] + self.dt * velocity
            self.position[p] = ti.math.clamp(moved, 1 / self.cells, 1 - 1 / self.cells)

    def sort(self) -> None:
        """Makes neighbours of the particles that reach the same nodes, which speeds steps up."""
        others = self.material, self.velocity, self.velocity_gradient, self.deformation, self.volume
        ti.algorithms.sort_by_cell(self.position, 1 / self.cells, *others, origin=0.5 / self.cells)

    @ti.kernel
    def step(self) -> None:
        self.grid.fill(0)
        self._scatter()
        self._move_grid()
        self._gather()


def make_scene(cells: int) -> Simulation:
    """A column of water in one corner, and a ring of jelly that stands in its way."""
    centres = (np.indices((2 * cells,) * 3).reshape(3, -1).T + 0.5) / (2 * cells)
    points = centres + np.random.default_rng(0).uniform(-0.15, 0.15, centres.shape) / cells
    x, y, z = points.T
    is_water = (points > WALL_CELLS / cells).all(axis=1) & (x < 0.36) & (y < 0.55) & (z < 0.5)
    is_jelly = np.hypot(np.hypot(x - 0.62, y - 0.3) - 0.14, z - 0.6) < 0.055
    position = np.concatenate([points[is_water], points[is_jelly]])
    return Simulation(position, np.repeat([WATER, JELLY], [is_water.sum(), is_jelly.sum()]), cells)


@ti.data_oriented
class Renderer:
    """Draws each particle as a small ball, with shadows, above a floor."""

    def __init__(self, simulation: Simulation, width: int, height: int) -> None:
        assert simulation.position.shape[0] < 2**PARTICLE_BITS
        self.simulation = simulation
        self.focal_length = 1.62 * height
        self.radius = 0.42 / simulation.cells
        self.picture = vec3.field(shape=(width, height))
        self.nearest = ti.field(ti.i32, shape=(width, height))
        self.skyline = ti.field(float, shape=(SHADOW_CELLS, SHADOW_CELLS))  # as the sun sees it

    @ti.func
    def _project(self, point: vec3) -> vec4:
        """A ball's centre and radius in pixels, and its depth."""
        seen = TO_CAMERA @ (point - CAMERA)
        scale = self.focal_length / seen.z
        return vec4(vec2(self.picture.shape) / 2 + scale * seen.xy, scale * self.radius, seen.z)

    @ti.func
    def _shadow_cell(self, point: vec3) -> ti.math.ivec2:
        on_floor = (point - SUN * (point.y / SUN.y)).xz
        return ti.math.clamp(int((on_floor + 0.5) / 2 * SHADOW_CELLS), 2, SHADOW_CELLS - 3)

    @ti.func
    def _sunlight(self, point: vec3) -> float:
        cell = self._shadow_cell(point)
        light = 0.0
        for di, dj in ti.ndrange((-2, 3), (-2, 3)):
            light += ti.exp(-14 * max(self.skyline[cell.x + di, cell.y + dj] - point.y - 0.02, 0))
        return light / 25

    @ti.func
    def _shade_ball(self, p: int, pixel: vec2) -> vec3:
        point = self.simulation.position[p]
        ball = self._project(point)
        across = (pixel - ball.xy) / ball.z
        normal = vec3(across, -ti.sqrt(max(1 - across.norm_sqr(), 0))) @ TO_CAMERA
        foam = ti.math.smoothstep(0.5, 3.5, self.simulation.velocity[p].norm())
        tint = ti.math.mix(vec3(0.04, 0.36, 0.85), vec3(0.65, 0.93, 1.0), foam)
        if self.simulation.material[p] == JELLY:
            tint = vec3(1.0, 0.3, 0.33)
        return tint * (0.5 + 0.62 * self._sunlight(point) * (0.6 + 0.4 * normal.dot(SUN)))

    @ti.func
    def _shade_floor(self, pixel: vec2) -> vec3:
        ray = vec3(pixel - vec2(self.picture.shape) / 2, self.focal_length) @ TO_CAMERA
        floor = WALL_CELLS / self.simulation.cells
        point = CAMERA + ray * ((floor - CAMERA.y) / ray.y)
        beyond = abs(point.xz - 0.5).max() - (0.52 - floor)
        stage = ti.math.smoothstep(0.004, 0.0, beyond)
        glow = ti.exp(-0.7 * (point.xz - 0.5).norm_sqr())
        tint = vec3(0.03, 0.04, 0.08) + vec3(0.09, 0.11, 0.16) * (glow + 1.3 * stage)
        return tint * (0.5 + 0.5 * self._sunlight(point))

    @ti.kernel
    def paint(self) -> None:
        self.nearest.fill(NOTHING)
        self.skyline.fill(0)
        for p in self.simulation.position:
            point = self.simulation.position[p]
            ti.atomic_max(self.skyline[self._shadow_cell(point)], point.y)
            ball = self._project(point)
            low = max(int(ball.xy - ball.z), 0)
            high = min(int(ball.xy + ball.z) + 1, self.picture.shape)
            for i, j in ti.ndrange((low.x, high.x), (low.y, high.y)):
                bulge = 1 - (vec2(i, j) - ball.xy).norm_sqr() / ball.z**2
                if bulge > 0:
                    depth = int((ball.w - self.radius * ti.sqrt(bulge) - 1) * 2000)
                    ti.atomic_min(self.nearest[i, j], depth << PARTICLE_BITS | p)
        for i, j in self.picture:
            if self.nearest[i, j] == NOTHING:
                self.picture[i, j] = self._shade_floor(vec2(i, j))
            else:
                particle = self.nearest[i, j] % 2**PARTICLE_BITS
                self.picture[i, j] = self._shade_ball(particle, vec2(i, j))


def make_animation(cells: int = 64, width: int = 900, height: int = 640) -> viewer.Animation:
    simulation = make_scene(cells)
    renderer = Renderer(simulation, width, height)

    def next_frame() -> np.ndarray:
        simulation.sort()
        for _ in range(20):
            simulation.step()
        renderer.paint()
        return renderer.picture.to_numpy()

    return next_frame


if __name__ == "__main__":
    viewer.run("mpm3d", __doc__, make_animation, frames=55)
