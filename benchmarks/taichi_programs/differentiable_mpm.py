"""An elastic block whose muscles are trained through the whole history of an MPM simulation."""

import numpy as np

from .language import ti

DT = 2e-4
STIFFNESS = 60.0
GRAVITY = 4.0
WALL = 3  # cells
MUSCLES = 4


@ti.data_oriented
class Simulation:
    """Keeps the particles and the grid of every step, as Taichi's gradients need."""

    def __init__(self, dim: int, side: int, cells: int, steps: int) -> None:
        self.dim, self.count, self.cells, self.steps = dim, side**dim, cells, steps
        particles, grids = (steps + 1, self.count), (steps, *[cells] * dim)
        self.position = ti.Vector.field(dim, float, particles, needs_grad=True)
        self.velocity = ti.Vector.field(dim, float, particles, needs_grad=True)
        self.affine = ti.Matrix.field(dim, dim, float, particles, needs_grad=True)
        self.strain = ti.Matrix.field(dim, dim, float, particles, needs_grad=True)
        self.momentum = ti.Vector.field(dim, float, grids, needs_grad=True)
        self.mass = ti.field(float, grids, needs_grad=True)
        self.flow = ti.Vector.field(dim, float, grids, needs_grad=True)
        self.activation = ti.field(float, (steps, MUSCLES), needs_grad=True)
        self.loss = ti.field(float, (), needs_grad=True)

        self.activation.from_numpy(
            np.sin(np.arange(steps * MUSCLES, dtype=np.float32)).reshape(steps, MUSCLES)
        )
        lattice = np.indices([side] * dim).reshape(dim, -1).T
        jitter = np.random.default_rng(0).random(lattice.shape)
        corner = np.array([0.2, (WALL + 0.6) / cells, 0.2][:dim])
        self.start((corner + (lattice + jitter) / (2 * cells)).astype(np.float32))

    @ti.kernel
    def start(self, positions: ti.types.ndarray()):
        for p in range(self.count):
            for axis in ti.static(range(self.dim)):
                self.position[0, p][axis] = positions[p, axis]
            self.velocity[0, p][1] = -0.5
            self.strain[0, p] = ti.Matrix.identity(float, self.dim)

    @ti.func
    def stencil(self, step: int, p: int):
        scaled = self.position[step, p] * self.cells
        base = int(scaled - 0.5)
        f = scaled - base
        return base, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]

    @ti.kernel
    def scatter(self, step: int):
        for p in range(self.count):
            base, f, weights = self.stencil(step, p)
            identity = ti.Matrix.identity(float, self.dim)
            strain = (identity + DT * self.affine[step, p]) @ self.strain[step, p]
            self.strain[step + 1, p] = strain
            volume = strain.determinant()
            stress = strain @ strain.transpose() + (ti.log(volume) - 1) * identity
            if ti.static(self.dim == 2):  # corotated; in 3-D, neo-Hookean
                rotation, _ = ti.polar_decompose(strain)
                stress = 2 * (strain - rotation) @ strain.transpose()
                stress += (volume - 1) * volume * identity
            fibre = strain @ ti.Vector.unit(self.dim, 1, float)
            pull = self.activation[step, p * MUSCLES // self.count]
            stress += 0.1 * pull * fibre.outer_product(fibre)
            push = self.affine[step, p] - 4 * DT * STIFFNESS * self.cells**2 * stress
            for node in ti.static(ti.grouped(ti.ndrange(*[3] * self.dim))):
                weight = 1.0
                for axis in ti.static(range(self.dim)):
                    weight *= weights[node[axis]][axis]
                carried = self.velocity[step, p] + push @ ((node - f) / self.cells)
                self.momentum[step, base + node] += weight * carried
                self.mass[step, base + node] += weight

    @ti.kernel
    def update_grid(self, step: int):
        for node in ti.grouped(ti.ndrange(*[self.cells] * self.dim)):
            flow = self.momentum[step, node] / (self.mass[step, node] + 1e-8)
            flow[1] -= DT * GRAVITY
            for axis in ti.static(range(self.dim)):
                if node[axis] <= WALL and flow[axis] < 0:
                    flow[axis] = 0
                if node[axis] >= self.cells - WALL and flow[axis] > 0:
                    flow[axis] = 0
            self.flow[step, node] = flow

    @ti.kernel
    def gather(self, step: int):
        for p in range(self.count):
            base, f, weights = self.stencil(step, p)
            velocity = ti.Vector.zero(float, self.dim)
            affine = ti.Matrix.zero(float, self.dim, self.dim)
            for node in ti.static(ti.grouped(ti.ndrange(*[3] * self.dim))):
                weight = 1.0
                for axis in ti.static(range(self.dim)):
                    weight *= weights[node[axis]][axis]
                flow = self.flow[step, base + node]
                velocity += weight * flow
                affine += 4 * self.cells * weight * flow.outer_product(node - f)
            self.velocity[step + 1, p] = velocity
            self.affine[step + 1, p] = affine
            self.position[step + 1, p] = self.position[step, p] + DT * velocity

    @ti.kernel
    def measure(self):
        for p in range(self.count):
            self.loss[None] += (self.velocity[self.steps, p] - 1).norm_sqr() / self.count

    def forward(self) -> None:
        for step in range(self.steps):
            self.scatter(step)
            self.update_grid(step)
            self.gather(step)
        self.measure()

    def forward_and_backward(self) -> None:
        self.momentum.fill(0)
        self.mass.fill(0)
        with ti.ad.Tape(self.loss):
            self.forward()
