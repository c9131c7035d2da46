"""Images in which each pixel loops for as long as it needs."""

import numpy as np

from .base import Arrays, Expected, Size, Workload, spread, wider

FRACTAL_C = (-0.8, 0.156)
FRACTAL_LIMIT = 200

EYE = (0.3, 1.6, -3.5)
SUN = (0.48, 0.8, -0.36)
SKY = (0.5, 0.7, 0.9)
CLAY = (0.9, 0.6, 0.4)
MARCH_LIMIT = 96
SHADOW_LIMIT = 32
FAR = 20.0
TOUCH = 1e-3
NORMAL_STEP = 5e-3


def escape_times(size: Size, data: Arrays) -> Expected:
    rows = spread(size.count, 24)
    axis = np.arange(size.count) * (3 / size.count) - 1.5
    z = axis[rows, None] + 1j * axis
    steps = np.zeros(z.shape)
    for _ in range(FRACTAL_LIMIT):
        inside = abs(z) < 20
        z[inside] = z[inside] ** 2 + complex(*FRACTAL_C)
        steps += inside
    return Expected(rows, steps)


def distance(p: np.ndarray) -> np.ndarray:
    """To a floor, a ring that stands on it, and endless rows of balls."""
    x, y, z = p.T
    ring = np.hypot(np.hypot(x, y - 1) - 0.75, z) - 0.25
    balls = np.sqrt((x % 2 - 1) ** 2 + (y - 0.3) ** 2 + (z % 2 - 1) ** 2) - 0.3
    return np.minimum(y, np.minimum(ring, balls))


def march(start: np.ndarray, ray: np.ndarray, limit: int) -> np.ndarray:
    travelled, live = np.zeros(len(ray)), np.arange(len(ray))
    for _ in range(limit):
        gap = distance(start[live] + travelled[live, None] * ray[live])
        going = (gap >= TOUCH) & (travelled[live] <= FAR)
        live = live[going]
        travelled[live] += gap[going]
    return travelled


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def rendered(size: Size, data: Arrays) -> Expected:
    n, rows = size.count, spread(size.count, 12)
    i, j = np.meshgrid(rows, np.arange(n), indexing="ij")
    ray = unit(np.stack([i / n - 0.5, j / n - 0.7, np.ones(i.shape)], -1).reshape(-1, 3))
    depth = march(np.broadcast_to(EYE, ray.shape), ray, MARCH_LIMIT)
    hit = depth <= FAR
    p = EYE + depth[hit, None] * ray[hit]
    steps = NORMAL_STEP * np.eye(3)
    normal = unit(np.stack([distance(p + step) - distance(p - step) for step in steps], -1))
    lit = march(p + 0.02 * normal, np.broadcast_to(SUN, p.shape), SHADOW_LIMIT) > 3
    light = 0.2 + 0.8 * lit * np.maximum(normal @ SUN, 0)
    clear = np.exp(-0.1 * depth[hit, None])
    colour = np.tile(SKY, (len(ray), 1))
    colour[hit] = clear * light[:, None] * CLAY + (1 - clear) * SKY
    return Expected(rows, colour)


# Rounding changes the count of a chaotic orbit, and the fate of a ray that grazes an edge.
FRACTAL = Workload(
    "{count}^2",
    Size(128),
    Size(1024),
    Size(8192),
    wider,
    lambda size: {},
    escape_times,
    lambda size: 4 * size.count**2,
    tolerance=0.01,
)
RAY_MARCHER = Workload(
    "{count}^2",
    Size(64),
    Size(1024),
    Size(2048),
    wider,
    lambda size: {},
    rendered,
    lambda size: 12 * size.count**2,
    tolerance=2e-3,
)
