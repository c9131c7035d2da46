"""A soft MPM body learns to work its four muscles so that it ends up on a target."""

import math

import numpy as np
import training
from matplotlib.figure import SubFigure

import taichi_like as ti
from taichi_like.math import mat2, vec2

CELLS = 64  # along a length of 1
COLUMNS, ROWS = 64, 32
WALL = 3  # cells
DT = 1e-3
GRAVITY = 3.0
STIFFNESS = 10.0
VISCOSITY = 0.04  # without it, bounces are chaotic and their gradients say little
STRENGTH = 5.0
MUSCLES = 4
WAVES = 4  # each muscle follows its own mix of a constant and these sines
FREQUENCY = 25.0
TARGET = 0.45  # where the centre should be at the end, along x


def make_body() -> tuple[np.ndarray, np.ndarray]:
    """A back on two legs: positions, and each particle's muscle or -1. A leg has two muscles."""
    x, y = np.indices((30, 20)).reshape(2, -1)
    is_leg = (y < 11) & ((x < 10) | (x >= 20))
    muscle = np.where(is_leg, x // 5 % 2 + 2 * (x >= 20), -1)
    positions = (np.stack([x, y], axis=1) + 0.5) / (2 * CELLS) + [0.1, WALL / CELLS]
    return positions[is_leg | (y >= 11)], muscle[is_leg | (y >= 11)]


@ti.data_oriented
class Walker:
    """One set of particles and one grid. The tape keeps what each step overwrites."""

    def __init__(self, steps: int = 1200) -> None:
        self.start, muscles = make_body()
        self.steps, self.count = steps, len(muscles)
        self.position = vec2.field(shape=self.count)
        self.velocity = vec2.field(shape=self.count)
        self.affine = mat2.field(shape=self.count)
        self.strain = mat2.field(shape=self.count)
        self.muscle = ti.field(int, self.count)
        self.flow = vec2.field(shape=(COLUMNS, ROWS))  # first momentum, then velocity
        self.mass = ti.field(float, (COLUMNS, ROWS))
        self.effort = ti.field(float, (steps, MUSCLES))
        self.parameter = ti.field(float, (MUSCLES, 1 + WAVES), needs_grad=True)
        self.loss = ti.field(float, (), needs_grad=True)

        self.muscle.from_numpy(muscles)
        self.parameter.from_numpy(np.random.default_rng(1).normal(0, 0.05, self.parameter.shape))

    @ti.kernel
    def plan(self) -> None:
        for t, m in self.effort:
            urge = self.parameter[m, WAVES]
            for k in range(WAVES):
                urge += self.parameter[m, k] * ti.sin(FREQUENCY * DT * t + math.pi * k / WAVES)
            self.effort[t, m] = ti.tanh(urge)

    @ti.func
    def stencil(self, p: int) -> tuple:
        scaled = self.position[p] * CELLS
        base = ti.math.clamp(int(scaled - 0.5), 0, ti.Vector([COLUMNS - 3, ROWS - 3]))
        f = scaled - base
        return base, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]

    @ti.kernel
    def scatter(self, t: int) -> None:
        for p in range(self.count):
            strain = self.strain[p] + DT * self.affine[p] @ self.strain[p]
            self.strain[p] = strain
            rotation, _ = ti.polar_decompose(strain)
            volume = strain.determinant()
            stress = 2 * STIFFNESS * (strain - rotation) @ strain.transpose()
            stress += ti.Matrix.diag(2, STIFFNESS * (volume - 1) * volume)
            stress += VISCOSITY * (self.affine[p] + self.affine[p].transpose())
            if self.muscle[p] >= 0:
                fibre = strain[:, 1]
                stress += STRENGTH * self.effort[t, self.muscle[p]] * fibre.outer_product(fibre)
            push = self.affine[p] - 4 * DT * CELLS**2 * stress
            base, f, weights = self.stencil(p)
            for i, j in ti.static(ti.ndrange(3, 3)):
                weight = weights[i].x * weights[j].y
                carried = self.velocity[p] + push @ (vec2(i, j) - f) / CELLS
                self.flow[base.x + i, base.y + j] += weight * carried
                self.mass[base.x + i, base.y + j] += weight

    @ti.kernel
    def update_grid(self) -> None:
        for i, j in self.flow:
            flow = self.flow[i, j] / (self.mass[i, j] + 1e-8) - vec2(0, DT * GRAVITY)
            if j < WALL and flow.y < 0:  # feet grip the floor
                flow = vec2(0)
            if (i < WALL and flow.x < 0) or (i >= COLUMNS - WALL and flow.x > 0):
                flow.x = 0
            self.flow[i, j] = flow

    @ti.kernel
    def gather(self) -> None:
        for p in range(self.count):
            base, f, weights = self.stencil(p)
            velocity, affine = vec2(0), mat2(0)
            for i, j in ti.static(ti.ndrange(3, 3)):
                share = weights[i].x * weights[j].y * self.flow[base.x + i, base.y + j]
                velocity += share
                affine += 4 * CELLS * share.outer_product(vec2(i, j) - f)
            self.velocity[p] = velocity
            self.affine[p] = affine
            self.position[p] += DT * velocity

    @ti.kernel
    def measure(self) -> None:
        centre = 0.0
        for p in range(self.count):
            centre += self.position[p].x / self.count
        self.loss[None] = (centre - TARGET) ** 2

    def reset(self) -> None:
        self.position.from_numpy(self.start)
        self.velocity.fill(0)
        self.affine.fill(0)
        self.strain.fill([[1, 0], [0, 1]])
        self.plan()

    def advance(self, t: int) -> None:
        self.flow.fill(0)
        self.mass.fill(0)
        self.scatter(t)
        self.update_grid()
        self.gather()

    def simulate(self) -> None:
        self.reset()
        for t in range(self.steps):
            self.advance(t)
        self.measure()

    def draw(self, figure: SubFigure) -> None:
        self.reset()
        effort, muscle = self.effort.to_numpy(), self.muscle.to_numpy()
        times = np.linspace(0, self.steps - 1, 6).astype(int)
        for axes, last, t in zip(figure.subplots(2, 3).flat, [0, *times], times, strict=False):
            for step in range(last, t):
                self.advance(step)
            colours = np.where(muscle >= 0, effort[t, muscle], 0)
            axes.scatter(*self.position.to_numpy().T, 6, colours, cmap="coolwarm", vmin=-1, vmax=1)
            axes.axhspan(0, (WALL - 0.5) / CELLS, color="0.3")
            axes.axvline(TARGET, color="tab:green", linestyle="--")
            axes.set(xlim=(0, 0.75), ylim=(0, 0.4), xticks=[], yticks=[], aspect=1)
            axes.set_title(f"{t * DT:.1f} s")


if __name__ == "__main__":
    training.run("soft_walker", __doc__, Walker, rate=0.1, rounds=40)
