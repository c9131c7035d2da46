"""Particles that act on each other: all pairs, or the neighbours that a grid finds."""

import numpy as np

from .base import Arrays, Expected, Size, Workload, spread, uniform, wider

SOFTENING = 1e-4

# Smoothed particles, in units of the kernel's radius, which is also the side of a cell.
CELL_CAPACITY = 24
REST_DENSITY = 0.5
STIFFNESS = 50.0
VISCOSITY = 0.5
FALL = 0.1
SPH_DT = 2e-3


def attractions(size: Size, data: Arrays) -> Expected:
    bodies, rows = data["position"].astype(np.float64), spread(size.count, 16)
    pulls = []
    for body in bodies[rows]:
        towards = bodies - body
        pulls.append((((towards**2).sum(axis=1) + SOFTENING) ** -1.5) @ towards)
    return Expected(rows, np.array(pulls))


def block_of_fluid(size: Size) -> Arrays:
    """A shaken lattice that fills the box, with eight particles to a cell."""
    x = uniform(1, size.count, 3, low=0.05, high=0.45)
    x += 0.5 * np.indices((2 * size.grid,) * 3, np.float32).reshape(3, -1).T
    return {"x": x, "v": uniform(2, size.count, 3, low=-0.5, high=0.5)}


def fluid_accelerations(size: Size, data: Arrays) -> Expected:
    """By all pairs, in the first and the last corner of the box."""
    rows, values = [], []
    for corner in (0, size.grid):
        reach = np.abs(data["x"] - np.float32(corner)).max(axis=1)
        near = np.flatnonzero(reach < 5)
        x, v = data["x"][near].astype(np.float64), data["v"][near]
        away = x[:, None] - x
        r = np.linalg.norm(away, axis=2)
        density = (np.maximum(1 - r**2, 0) ** 3).sum(axis=1) / 8
        pressure = STIFFNESS * np.maximum(density - REST_DENSITY, 0)
        overlap = np.maximum(1 - r, 0)
        push = (pressure[:, None] + pressure) / 2 * overlap**2 / np.maximum(r, 1e-9)
        forces = push[..., None] * away + VISCOSITY * overlap[..., None] * (v - v[:, None])
        acceleration = (forces / density[:, None]).sum(axis=1) / 8 / density[:, None]
        rows.append(near[reach[near] < 3])
        values.append(acceleration[reach[near] < 3] - [0, FALL, 0])
    return Expected(np.concatenate(rows), np.concatenate(values))


def box(cells: int) -> Size:
    return Size(8 * cells**3, cells)


NBODY = Workload(
    "{count}",
    Size(512),
    Size(8192),
    Size(2**17),
    wider,
    lambda size: {"position": uniform(1, size.count, 3)},
    attractions,
    lambda size: 24 * size.count,
)
SPH = Workload(
    "{count} on {grid}^3",
    box(6),
    box(32),
    box(64),
    lambda size: box(round(size.grid * 10 ** (1 / 3))),
    block_of_fluid,
    fluid_accelerations,
    lambda size: 56 * size.count,
    most_runs=200,
)
