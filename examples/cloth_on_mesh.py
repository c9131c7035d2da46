"""A cloth falls on a triangle mesh. Contacts are closest points, and rays make the picture."""

import numpy as np
import ray_view
import viewer

import taichi_like as ti
from taichi_like.math import ivec2, vec2, vec3

GRAVITY = 9.8
THICKNESS, FRICTION, VISCOSITY = 0.012, 0.8, 5e-4
# Each node's springs: the step to the other end, and a share of the stiffness.
SPRINGS = [
    ((1, 0), 1),
    ((0, 1), 1),
    ((1, 1), 0.01),
    ((1, -1), 0.01),
    ((2, 0), 0.01),
    ((0, 2), 0.01),
]


def make_stool() -> ti.geometry.TriangleMesh:
    """A ring on three legs, as the level set of a distance. `from_file` would read any other."""
    x, y, z = np.mgrid[-0.4:0.4:81j, -0.1:0.7:81j, -0.4:0.4:81j]
    distance = np.hypot(np.hypot(x, z) - 0.2, y - 0.5) - 0.06
    for angle in np.arange(3) * 2 * np.pi / 3:
        reach = 0.2 + 0.15 * (0.5 - y)
        across = np.hypot(x - reach * np.cos(angle), z - reach * np.sin(angle))
        distance = np.minimum(distance, np.hypot(across, y - y.clip(0, 0.5)) - 0.035)
    return ti.geometry.TriangleMesh(
        *ti.geometry.marching_cubes(distance, 0, (-0.4, -0.1, -0.4), 0.01)
    )


@ti.data_oriented
class Cloth:
    """A unit square of n x n unit masses and springs, with explicit steps."""

    def __init__(self, n: int, obstacle: ti.geometry.TriangleMesh) -> None:
        self.n, self.obstacle = n, obstacle
        self.stiffness, self.contact = 300.0 * n**2, 3e5
        self.dt = 0.5 / max(self.stiffness, self.contact) ** 0.5
        self.position, self.velocity, self.support, self.force = (
            vec3.field(shape=n * n) for _ in range(4)
        )
        u, v = np.indices((n, n)).reshape(2, -1) / (n - 1) - 0.5
        self.position.from_numpy(np.stack([u + 0.02, np.full_like(u, 0.75), v], axis=1))
        corners = np.arange(n * n).reshape(n, n)[:-1, :-1].reshape(-1, 1)
        triangles = (corners + np.array([0, 1, n, 1, n + 1, n])).reshape(-1, 3)
        self.surface = ti.geometry.TriangleMesh(self.position, triangles, winding=False)

    @ti.func
    def _push(self, i: int, depth: float, normal: vec3) -> vec3:
        """A damped spring along the normal, and Coulomb friction across it."""
        approach = self.velocity[i].dot(normal)
        load = max(self.contact * depth - 0.3 * self.contact**0.5 * approach, 0)
        slip = self.velocity[i] - approach * normal
        return load * normal - min(FRICTION * load / (slip.norm() + 1e-9), 0.3 / self.dt) * slip

    @ti.kernel
    def step(self, drag: float) -> None:
        for i in self.position:
            self.support[i] = 0
            near = self.obstacle.closest_point(self.position[i], THICKNESS)
            if near.hit:
                away = (self.position[i] - near.point).normalized(1e-9)
                self.support[i] = self._push(i, THICKNESS - near.distance, away)
            if self.position[i].y < THICKNESS:
                self.support[i] += self._push(i, THICKNESS - self.position[i].y, vec3(0, 1, 0))
        for node in ti.grouped(ti.ndrange(self.n, self.n)):
            i = node.x * self.n + node.y
            force = self.support[i] + vec3(0, -GRAVITY, 0) - drag * self.velocity[i]
            for (reach, share), side in ti.static([(s, side) for s in SPRINGS for side in (1, -1)]):
                other = node + side * ivec2(reach)
                if (other >= 0).all() and (other < self.n).all():
                    j = other.x * self.n + other.y
                    gap = self.position[j] - self.position[i]
                    strain = 1 - vec2(reach).norm() / (self.n - 1) / gap.norm()
                    force += share * self.stiffness * strain * gap
                    force += VISCOSITY * self.n**2 * (self.velocity[j] - self.velocity[i])
            self.force[i] = force
        for i in self.position:
            self.velocity[i] += self.dt * self.force[i]
            self.position[i] += self.dt * self.velocity[i]


def make_animation(n: int = 96, side: int = 640) -> viewer.Animation:
    cloth, picture = Cloth(n, make_stool()), vec3.field(shape=(side, side))

    @ti.func
    def tint_of(k: ti.template(), face: int) -> vec3:
        square = 10 * ivec2(face // 2 // (n - 1), face // 2 % (n - 1)) // (n - 1)
        weave = vec3(0.9, 0.25, 0.2) if square.sum() % 2 else vec3(0.97, 0.92, 0.8)
        return weave if k == 0 else vec3(0.75, 0.55, 0.3)

    def next_frame() -> np.ndarray:
        for _ in range(round(0.02 / cloth.dt)):
            cloth.step(2)
        cloth.surface.refit()
        ray_view.paint(
            picture, (cloth.surface, cloth.obstacle), tint_of, (1.2, 1.1, 1.3), (0, 0.3, 0)
        )
        return picture.to_numpy()

    return next_frame


if __name__ == "__main__":
    viewer.run("cloth_on_mesh", __doc__, make_animation, frames=60)
