"""A rubber beam sags. Each implicit step minimises an energy by Newton's method.

Only the neo-Hookean energy of one tetrahedron is written down. Its forces and its stiffness come
from automatic differentiation.
"""

import itertools
import math

import numpy as np
import ray_view
import viewer

import taichi_like as ti
from taichi_like.math import ivec4, mat3, vec3

Corners = ti.types.vector(12, float)


def make_box(cells: tuple[int, int, int], spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """The points of a lattice, and six tetrahedra in each of its cells."""
    shape = [count + 1 for count in cells]
    numbers = np.arange(math.prod(shape)).reshape(shape)
    steps = shape[1] * shape[2], shape[2], 1
    paths = np.array([np.cumsum([0, *order]) for order in itertools.permutations(steps)])
    tets = numbers[:-1, :-1, :-1].reshape(-1, 1, 1) + paths
    return np.indices(shape).reshape(3, -1).T * spacing, tets.reshape(-1, 4)


def boundary_of(tets: np.ndarray) -> np.ndarray:
    """The faces that belong to only one tetrahedron."""
    faces = np.sort(tets[:, list(itertools.combinations(range(4), 3))].reshape(-1, 3))
    distinct, counts = np.unique(faces, axis=0, return_counts=True)
    return distinct[counts == 1]


@ti.data_oriented
class Solid:
    """A body of density 1. The points at x = 0 are held in place."""

    def __init__(self, points: np.ndarray, tets: np.ndarray, young: float, poisson: float) -> None:
        self.mu = young / (2 + 2 * poisson)
        self.lam = 2 * self.mu * poisson / (1 - 2 * poisson)
        edges = (points[tets[:, 1:]] - points[tets[:, :1]]).swapaxes(1, 2)
        volumes = abs(np.linalg.det(edges)) / 6
        self.tets = ti.Struct.field(
            {"nodes": ivec4, "undo": mat3, "volume": float}, shape=len(tets)
        )
        self.tets.from_numpy({"nodes": tets, "undo": np.linalg.inv(edges), "volume": volumes})
        self.position, self.velocity, self.start, self.force, self.change = (
            vec3.field(shape=len(points)) for _ in range(5)
        )
        self.mass, self.is_free = ti.field(float, len(points)), ti.field(ti.u1, len(points))
        self.position.from_numpy(points)
        self.mass.from_numpy(np.bincount(tets.ravel(), np.repeat(volumes / 4, 4)))
        self.is_free.from_numpy(points[:, 0] > 0)
        blocks = 16 * len(tets) + len(points)
        self.builder = ti.linalg.SparseMatrixBuilder(len(points), None, blocks, block_size=3)

    def step(self, dt: float, gravity: vec3, iterations: int = 3) -> None:
        self.start.copy_from(self.position)
        for _ in range(iterations):
            self._linearise(self.builder, dt, gravity)
            matrix = self.builder.build()
            solver = ti.linalg.SparseCG(
                matrix, self.force, max_iter=5000, atol=1e-3, preconditioner="block_diagonal"
            )
            solver.solve(out=self.change)
            # A step that inverts a tetrahedron has no finite energy, and is shortened too.
            before, share = self._total_energy(0, dt, gravity), 1.0
            while share > 1e-3 and not self._total_energy(share, dt, gravity) <= before:
                share /= 2
            if share <= 1e-3:
                break
            self._move(share)
        self._find_velocity(dt)

    @ti.func
    def _energy(self, x: Corners, e: int) -> float:
        F = ti.Matrix.cols([x[3:6] - x[:3], x[6:9] - x[:3], x[9:] - x[:3]]) @ self.tets[e].undo
        swelling = ti.log(F.determinant())
        density = self.mu * ((F.norm_sqr() - 3) / 2 - swelling) + self.lam / 2 * swelling**2
        return self.tets[e].volume * density

    @ti.func
    def _corners(self, e: int, share: float) -> Corners:
        return Corners(*[self.position[i] + share * self.change[i] for i in self.tets[e].nodes])

    @ti.func
    def _lag(self, i: int, dt: float, gravity: vec3) -> vec3:
        """How far the point is from where free flight would take it."""
        return self.position[i] - self.start[i] - dt * (self.velocity[i] + dt * gravity)

    @ti.kernel
    def _total_energy(self, share: float, dt: float, gravity: vec3) -> ti.f64:
        total = ti.f64(0.0)
        for i in self.position:
            lag = self._lag(i, dt, gravity) + share * self.change[i]
            total += self.mass[i] * lag.norm_sqr() / (2 * dt**2)
        for e in self.tets:
            total += self._energy(self._corners(e, share), e)
        return total

    @ti.kernel
    def _linearise(
        self, matrix: ti.types.sparse_matrix_builder(), dt: float, gravity: vec3
    ) -> None:
        for i in self.position:
            self.force[i] = -self.is_free[i] * self.mass[i] / dt**2 * self._lag(i, dt, gravity)
            matrix[i, i] += self.mass[i] / dt**2 * ti.Matrix.identity(float, 3)
        for e in self.tets:
            x, nodes = self._corners(e, 0), self.tets[e].nodes
            slope = ti.ad.gradient(self._energy)(x, e)
            stiffness = ti.make_spd(ti.ad.hessian(self._energy)(x, e))
            for a in ti.static(range(4)):
                self.force[nodes[a]] -= self.is_free[nodes[a]] * slope[3 * a : 3 * a + 3]
                for b in ti.static(range(4)):
                    if self.is_free[nodes[a]] and self.is_free[nodes[b]]:
                        matrix[nodes[a], nodes[b]] += stiffness[
                            3 * a : 3 * a + 3, 3 * b : 3 * b + 3
                        ]

    @ti.kernel
    def _move(self, share: float) -> None:
        for i in self.position:
            self.position[i] += share * self.change[i]

    @ti.kernel
    def _find_velocity(self, dt: float) -> None:
        for i in self.position:
            self.velocity[i] = (self.position[i] - self.start[i]) / dt


def make_animation(across: int = 5, side: int = 640) -> viewer.Animation:
    points, tets = make_box((5 * across, across, across), 0.2 / across)
    beam = Solid(points + np.array([0, 0.8, 0]), tets, young=500, poisson=0.4)
    surface = ti.geometry.TriangleMesh(beam.position, boundary_of(tets), winding=False)
    picture = vec3.field(shape=(side, side))

    @ti.func
    def tint_of(k: ti.template(), face: int) -> vec3:
        ring = surface.triangles[face].min() // (across + 1) ** 2
        return vec3(0.3, 0.75, 0.5) if ring % 2 else vec3(0.85, 0.95, 0.8)

    def next_frame() -> np.ndarray:
        beam.step(0.02, vec3(0, -9.8, 0))
        surface.refit()
        ray_view.paint(picture, (surface,), tint_of, (1.3, 1.4, 2.1), (0.45, 0.5, 0.1))
        return picture.to_numpy()

    return next_frame


if __name__ == "__main__":
    viewer.run("implicit_fem", __doc__, make_animation, frames=22)
