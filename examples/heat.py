"""The heat equation on a square plate with cold edges, while three torches sweep over it."""

import itertools
import math

import numpy as np
import viewer

import taichi_like as ti
from taichi_like.math import vec2, vec3

# Diffusivity * time step / cell size ** 2. The explicit scheme is stable up to 1/4.
DIFFUSION_NUMBER = 0.24


@ti.data_oriented
class Plate:
    """Temperatures on size x size points. The outermost ones stay at zero."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.temperature = ti.field(float, shape=(size, size))
        self._halfway = ti.field(float, shape=(size, size))

    @ti.func
    def _diffuse(self, old: ti.template(), new: ti.template()) -> None:
        for i, j in ti.ndrange((1, self.size - 1), (1, self.size - 1)):
            around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
            new[i, j] = old[i, j] + DIFFUSION_NUMBER * (around - 4 * old[i, j])

    @ti.kernel
    def take_two_steps(self) -> None:
        self._diffuse(self.temperature, self._halfway)
        self._diffuse(self._halfway, self.temperature)

    @ti.kernel
    def warm(self, centre: vec2, radius: int, amount: float) -> None:
        """Adds a bell of heat. The centre is a fraction of the plate, and the radius in points."""
        middle = centre * self.size
        low = max(int(middle) - radius, 1)
        high = min(int(middle) + radius + 1, self.size - 1)
        for i, j in ti.ndrange((low.x, high.x), (low.y, high.y)):
            distance = (vec2(i, j) - middle).norm() / radius
            self.temperature[i, j] += amount * ti.math.smoothstep(1.0, 0.0, distance)


@ti.kernel
def paint(picture: ti.template(), temperature: ti.template()) -> None:
    """The colours of glowing metal, with faint lines of equal temperature."""
    for i, j in picture:
        heat = ti.sqrt(max(temperature[i, j], 0))
        glow = ti.math.smoothstep(vec3(0.05, 0.35, 0.7), vec3(0.65, 1.05, 1.4), heat)
        violet = vec3(0.1, 0.02, 0.42) * ti.exp(-14 * (heat - 0.27) ** 2)
        contour = ti.math.smoothstep(0.0, 0.12, abs(ti.math.fract(16 * heat) - 0.5))
        picture[i, j] = (glow + violet) * (0.8 + 0.2 * contour)


def make_animation(size: int = 720, steps_per_frame: int = 24) -> viewer.Animation:
    plate = Plate(size)
    picture = vec3.field(shape=(size, size))
    ticks = itertools.count()

    def next_frame() -> np.ndarray:
        for tick in itertools.islice(ticks, steps_per_frame // 2):
            for torch in range(3):
                angle = 0.0016 * tick + torch * math.tau / 3
                reach = 0.25 + 0.13 * math.cos(0.0046 * tick)
                plate.warm(0.5 + reach * ti.math.vdir(angle), size // 30, 0.02)
            plate.take_two_steps()
        paint(picture, plate.temperature)
        return picture.to_numpy()

    return next_frame


if __name__ == "__main__":
    viewer.run("heat", __doc__, make_animation, frames=200)
