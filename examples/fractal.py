"""Julia sets: the points z from which z * z + c never escapes, as c travels round a loop."""

import cmath
import itertools

import numpy as np
import viewer

import taichi_like as ti
from taichi_like.math import vec2, vec3

MOST_STEPS = 300
ESCAPE_RADIUS = 16.0
VIEW_WIDTH = 3.3


@ti.func
def escape_time(z: vec2, c: vec2) -> float:
    """The steps until z escapes, with a fraction that makes them continuous."""
    steps = 0
    while steps < MOST_STEPS and z.norm_sqr() < ESCAPE_RADIUS**2:
        z = ti.math.cmul(z, z) + c
        steps += 1
    overshoot = ti.math.log2(ti.log(z.norm_sqr()) / ti.log(ESCAPE_RADIUS**2))
    return steps - overshoot if steps < MOST_STEPS else MOST_STEPS


@ti.kernel
def compute(times: ti.template(), c: vec2) -> None:
    """Fills a 2-D field with escape times; the origin is at its centre."""
    for i, j in times:
        z = (vec2(i, j) + 0.5 - vec2(times.shape) / 2) * (VIEW_WIDTH / times.shape[0])
        times[i, j] = escape_time(z, c)


@ti.func
def colour(time: float) -> vec3:
    depth = ti.sqrt(max(time, 0) / MOST_STEPS)
    hue = 0.52 + 0.48 * ti.cos(7.0 * depth + vec3(2.6, 3.2, 3.9))
    return hue * ti.math.smoothstep(0.0, 0.3, depth) * (time < MOST_STEPS)


@ti.kernel
def paint(picture: ti.template(), times: ti.template()) -> None:
    """Averages four samples for each pixel."""
    for i, j in picture:
        total = vec3(0)
        for di, dj in ti.static(ti.ndrange(2, 2)):
            total += colour(times[2 * i + di, 2 * j + dj])
        picture[i, j] = total / 4


def make_animation(width: int = 960, height: int = 600) -> viewer.Animation:
    times = ti.field(float, shape=(2 * width, 2 * height))
    picture = vec3.field(shape=(width, height))
    frames = itertools.count()

    def next_frame() -> np.ndarray:
        # Just outside the main body of the Mandelbrot set, where Julia sets are richest.
        turn = 1.012 * cmath.exp(1j * (2.76 + 0.001 * next(frames)))
        c = turn / 2 - turn**2 / 4
        compute(times, vec2(c.real, c.imag))
        paint(picture, times)
        return picture.to_numpy()

    return next_frame


if __name__ == "__main__":
    viewer.run("fractal", __doc__, make_animation, frames=20)
