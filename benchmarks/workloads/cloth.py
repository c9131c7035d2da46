"""A sheet of masses and damped springs, which falls on a ball."""

import numpy as np

from .base import Arrays, Expected, Size, Workload, repeating, spread, wider

SPRINGS = [(i, j) for i in range(-2, 3) for j in range(-2, 3) if 0 < abs(i) + abs(j) <= 2]
STIFFNESS = 3e4
DAMPING = 20.0
GRAVITY = 9.8
DT = 1e-3
BALL_CENTRE = (0.5, -0.25, 0.5)
BALL_RADIUS = 0.3


def crumpled_sheet(size: Size) -> Arrays:
    n = size.count
    x = repeating(1, n, n, 3, low=-0.2 / n, high=0.2 / n)
    along = np.arange(n, dtype=np.float32) / n
    x[..., 0] += along[:, None]
    x[..., 2] += along
    return {"x": x, "v": repeating(2, n, n, 3, low=-0.01, high=0.01)}


def velocities(size: Size, data: Arrays) -> Expected:
    n, rows = size.count, spread(size.count, 24)
    i, j = np.meshgrid(rows, np.arange(n), indexing="ij")
    x, v = data["x"][rows].astype(np.float64), data["v"][rows].astype(np.float64)
    force = np.zeros_like(x) - [0, GRAVITY, 0]
    for di, dj in SPRINGS:
        exists = (i + di >= 0) & (i + di < n) & (j + dj >= 0) & (j + dj < n)
        other = (i + di) % n, (j + dj) % n
        span = data["x"][other] - x
        length = np.linalg.norm(span, axis=2, keepdims=True)
        parting = ((data["v"][other] - v) * span / length).sum(axis=2, keepdims=True)
        tension = STIFFNESS * (length - np.hypot(di, dj) / n) + DAMPING * parting
        force += exists[..., None] * tension * span / length
    v += DT * force
    reach = np.linalg.norm(x - BALL_CENTRE, axis=2, keepdims=True)
    normal = (x - BALL_CENTRE) / reach
    inwards = np.minimum((v * normal).sum(axis=2, keepdims=True), 0)
    return Expected(rows, v - (reach < BALL_RADIUS) * inwards * normal)


CLOTH = Workload(
    "{count}^2",
    Size(32),
    Size(512),
    Size(2048),
    wider,
    crumpled_sheet,
    velocities,
    lambda size: 36 * size.count**2,
    most_runs=1000,
)
