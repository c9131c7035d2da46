"""A stiff cloth falls on a ball. Each step is implicit: it builds a sparse matrix and solves it."""

import numpy as np
import viewer

import taichi_like as ti
from taichi_like.math import ivec2, mat3, vec2, vec3

DT = 0.01  # an explicit step would have to be far shorter
GRAVITY = 9.8
BALL_RADIUS = 0.22
CONTACT, GRIP = 3e4, 400.0  # per unit of mass
# Each node's springs: the step to the other end, and a share of the stiffness.
SPRINGS = [
    ((1, 0), 1),
    ((0, 1), 1),
    ((1, 1), 0.002),
    ((1, -1), 0.002),
    ((2, 0), 0.003),
    ((0, 2), 0.003),
]


@ti.data_oriented
class Cloth:
    """A unit square of n x n unit masses. It solves (1 - dt^2 df/dx) v' = v + dt f."""

    def __init__(self, n: int) -> None:
        self.n, self.stiffness = n, 600.0 * n**2
        self.position = vec3.field(shape=(n, n))
        u, v = np.indices((n, n)) / (n - 1) - 0.5
        self.position.from_numpy(np.stack([u + 0.02, np.full_like(u, 0.3), v - 0.01], axis=2))
        self.velocity = ti.field(float, shape=3 * n * n)
        self.right_side = ti.field(float, shape=3 * n * n)
        blocks = (1 + 2 * len(SPRINGS)) * n * n
        self.builder = ti.linalg.SparseMatrixBuilder(3 * n * n, max_num_triplets=9 * blocks)

    def step(self) -> None:
        self._assemble(self.builder)
        matrix = self.builder.build()
        solver = ti.linalg.SparseCG(matrix, self.right_side, self.velocity, 2000, atol=1e-4)
        solver.solve(out=self.velocity)
        self._move()

    @ti.func
    def _first_unknown(self, node: ivec2) -> int:
        return 3 * (node.x * self.n + node.y)

    @ti.func
    def _add_block(self, matrix: ti.template(), row: ivec2, column: ivec2, block: mat3) -> None:
        for a, b in ti.ndrange(3, 3):
            matrix[self._first_unknown(row) + a, self._first_unknown(column) + b] += block[a, b]

    @ti.kernel
    def _assemble(self, matrix: ti.types.sparse_matrix_builder()) -> None:
        identity = ti.Matrix.identity(float, 3)
        for node in ti.grouped(self.position):
            here = self.position[node]
            force, diagonal = vec3(0, -GRAVITY, 0), identity
            for (reach, share), side in ti.static([(s, side) for s in SPRINGS for side in (1, -1)]):
                other = node + side * ivec2(reach)
                if (other >= 0).all() and (other < self.n).all():
                    gap = self.position[other] - here
                    strain = 1 - vec2(reach).norm() / (self.n - 1) / gap.norm()
                    force += share * self.stiffness * strain * gap
                    # Leaving out what a squeezed spring adds keeps the matrix definite.
                    along = gap.outer_product(gap) / gap.norm_sqr()
                    block = along + max(strain, 0) * (identity - along)
                    block *= DT**2 * share * self.stiffness
                    diagonal += block
                    self._add_block(matrix, node, other, -block)
            depth, normal = BALL_RADIUS + 0.01 - here.norm(), here.normalized()
            if depth > 0:
                force += CONTACT * depth * normal
                diagonal += DT**2 * CONTACT * normal.outer_product(normal) + DT * GRIP * identity
            self._add_block(matrix, node, node, diagonal)
            for a in ti.static(range(3)):
                unknown = self._first_unknown(node) + a
                self.right_side[unknown] = self.velocity[unknown] + DT * force[a]

    @ti.kernel
    def _move(self) -> None:
        for node in ti.grouped(self.position):
            first = self._first_unknown(node)
            self.position[node] += DT * vec3([self.velocity[first + a] for a in range(3)])


RIGHT, UP = vec3(0.8, 0, -0.6), vec3(-0.24, 0.9165, -0.32)
TOWARDS, LIGHT = RIGHT.cross(UP), vec3(0.2, 0.75, 0.63)
VIEW = 1.1  # the picture's side


@ti.func
def colour_key(point: vec3, normal: vec3, tint: vec3) -> ti.i64:
    """The nearness above the colour's bytes, so that the largest key is the visible one."""
    rgb = ti.cast(255 * tint * (0.25 + 0.75 * abs(normal.dot(LIGHT))), ti.i64)
    nearness = ti.cast(1e5 * (point.dot(TOWARDS) + 5), ti.i64)
    return nearness << 24 | rgb.r << 16 | rgb.g << 8 | rgb.b


@ti.kernel
def paint(picture: ti.template(), keys: ti.template(), cloth: ti.template()) -> None:
    """The cloth is drawn as a dense cloud of points."""
    side, samples = ti.static(keys.shape[0], 2 * keys.shape[0])
    for pixel in ti.grouped(keys):
        flat = (pixel / side - 0.5) * VIEW
        keys[pixel] = 0x14171F
        if flat.norm() < BALL_RADIUS:
            height = ti.sqrt(max(BALL_RADIUS**2 - flat.norm_sqr(), 0))
            point = flat.x * RIGHT + flat.y * UP + height * TOWARDS
            keys[pixel] = colour_key(point, point / BALL_RADIUS, vec3(0.6, 0.65, 0.7))
    for sample in ti.grouped(ti.ndrange(samples, samples)):
        place = sample / samples * (cloth.n - 1)
        node, part = int(place), place - int(place)
        a, b, c, d = [cloth.position[node + ivec2(k % 2, k // 2)] for k in range(4)]
        near, far = ti.math.mix(a, b, part.x), ti.math.mix(c, d, part.x)
        point = ti.math.mix(near, far, part.y)
        normal = ti.math.mix(b - a, d - c, part.y).cross(far - near).normalized()
        tint = vec3(0.9, 0.25, 0.2) if (10 * sample // samples).sum() % 2 else vec3(0.97, 0.92, 0.8)
        pixel = int((vec2(point.dot(RIGHT), point.dot(UP)) / VIEW + 0.5) * side)
        if (pixel >= 0).all() and (pixel < side).all():
            ti.atomic_max(keys[pixel], colour_key(point, normal, tint))
    for pixel in ti.grouped(picture):
        picture[pixel] = (keys[pixel] >> ti.Vector([16, 8, 0]) & 255) / 255


def make_animation(n: int = 48, side: int = 640) -> viewer.Animation:
    cloth = Cloth(n)
    picture, keys = vec3.field(shape=(side, side)), ti.field(ti.i64, shape=(side, side))

    def next_frame() -> np.ndarray:
        for _ in range(2):
            cloth.step()
        paint(picture, keys, cloth)
        return picture.to_numpy()

    return next_frame


if __name__ == "__main__":
    viewer.run("cloth", __doc__, make_animation, frames=45)
