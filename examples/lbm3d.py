"""Flow past a ball, by the D3Q19 lattice Boltzmann method. The picture is a slice's vorticity."""

import itertools
from typing import Any

import numpy as np
import viewer

import taichi_like as ti
from taichi_like.math import ivec3, vec3

# Each direction's opposite is as far from the other end.
DIRECTIONS = [e for e in itertools.product((-1, 0, 1), repeat=3) if np.abs(e).sum() < 3]
WEIGHTS = [(1 / 3, 1 / 18, 1 / 36)[np.abs(e).sum()] for e in DIRECTIONS]
Q = len(DIRECTIONS)
FLUID, SOLID, INFLOW = range(3)
# A population is stored as its distance from rest, times this, so that 16 bits keep its digits.
SCALE = 4096.0


@ti.func
def equilibrium(excess: float, velocity: vec3) -> ti.types.vector(Q, float):
    """The stored populations of a fluid whose density is 1 + excess."""
    calm = ti.Vector.zero(float, Q)
    density = 1 + excess
    even = excess - 1.5 * density * velocity.norm_sqr()
    for k in ti.static(range(Q)):
        along = sum(velocity[axis] * step for axis, step in enumerate(DIRECTIONS[k]) if step)
        calm[k] = SCALE * WEIGHTS[k] * (even + density * along * (3 + 4.5 * along))
    return calm


@ti.func
def moments(f: ti.types.vector(Q, float)) -> tuple[float, vec3]:
    """The density less 1, and the velocity."""
    excess = f.sum() / SCALE
    momentum = vec3(
        [sum(f[k] * e[axis] for k, e in enumerate(DIRECTIONS) if e[axis]) for axis in range(3)]
    )
    return excess, momentum * (1 / (SCALE * (1 + excess)))


@ti.data_oriented
class Flow:
    """A periodic box of cells, in lattice units. `storage` is ti.f32 or ti.f16."""

    def __init__(
        self, kinds: np.ndarray, viscosity: float, inflow: vec3, storage: Any = ti.f32
    ) -> None:
        self.rate = 1 / (3 * viscosity + 0.5)
        self.inflow = inflow
        self.kind = ti.field(ti.u8, shape=kinds.shape)
        self.kind.from_numpy(kinds)
        self.velocity = vec3.field(shape=kinds.shape)  # only `measure` updates it
        self.velocity.fill(inflow)
        # With an array for each direction, neighbouring threads read neighbouring addresses.
        self.populations, self._halfway = (
            ti.Vector.field(Q, storage, shape=kinds.shape, layout=ti.Layout.SOA) for _ in range(2)
        )
        self.start_from_velocity()

    @ti.kernel
    def start_from_velocity(self) -> None:
        for cell in ti.grouped(self.kind):
            calm = equilibrium(0.0, self.velocity[cell])
            self.populations[cell] = calm.cast(self.populations.dtype)

    @ti.func
    def _stream_and_collide(self, old: ti.template(), new: ti.template()) -> None:
        for cell in ti.grouped(self.kind):
            f = ti.Vector.zero(float, Q)
            for k in ti.static(range(Q)):
                f[k] = old[(cell - ivec3(DIRECTIONS[k])) % ivec3(self.kind.shape)][k]
            excess, velocity = moments(f)
            relaxed = f + self.rate * (equilibrium(excess, velocity) - f)
            if self.kind[cell] == SOLID:
                relaxed = ti.Vector([f[Q - 1 - k] for k in range(Q)])
            elif self.kind[cell] == INFLOW:
                relaxed = equilibrium(0.0, self.inflow)
            new[cell] = relaxed.cast(new.dtype)

    @ti.kernel
    def take_two_steps(self) -> None:
        self._stream_and_collide(self.populations, self._halfway)
        self._stream_and_collide(self._halfway, self.populations)

    @ti.kernel
    def measure(self) -> None:
        for cell in ti.grouped(self.kind):
            _, velocity = moments(self.populations[cell].cast(float))
            self.velocity[cell] = vec3(0) if self.kind[cell] == SOLID else velocity


def make_scene(side: int, storage: Any) -> Flow:
    """A channel three times as long as it is wide, at a Reynolds number of 4 * side."""
    x, y, z = np.ogrid[: 3 * side, :side, :side]
    radius, speed = side / 8, 0.08
    is_ball = (x - side / 2) ** 2 + (y - side / 2 - 0.3) ** 2 + (z - side / 2) ** 2 < radius**2
    kinds = np.where(is_ball, SOLID, np.where(x == 0, INFLOW, FLUID)).astype(np.uint8)
    return Flow(kinds, 2 * radius * speed / (4 * side), vec3(speed, 0, 0), storage)


@ti.kernel
def paint(picture: ti.template(), flow: ti.template(), zoom: int) -> None:
    for i, j in picture:
        cell = ivec3(max(i // zoom, 1), max(j // zoom, 1), flow.kind.shape[2] // 2)
        here = flow.velocity[cell]
        spin = here.y - flow.velocity[cell - ivec3(1, 0, 0)].y
        spin -= here.x - flow.velocity[cell - ivec3(0, 1, 0)].x
        glow = ti.tanh(0.02 * flow.kind.shape[1] * abs(spin) / flow.inflow.x)
        tint = vec3(1.0, 0.45, 0.15) if spin > 0 else vec3(0.15, 0.6, 1.0)
        picture[i, j] = 0.5 if flow.kind[cell] == SOLID else 0.04 + glow * tint


def make_animation(side: int = 64, zoom: int = 5, steps_per_frame: int = 20) -> viewer.Animation:
    flow = make_scene(side, ti.f16)
    picture = vec3.field(shape=(3 * side * zoom, side * zoom))

    def next_frame() -> np.ndarray:
        for _ in range(steps_per_frame // 2):
            flow.take_two_steps()
        flow.measure()
        paint(picture, flow, zoom)
        return picture.to_numpy()

    return next_frame


if __name__ == "__main__":
    viewer.run("lbm3d", __doc__, make_animation, frames=100)
