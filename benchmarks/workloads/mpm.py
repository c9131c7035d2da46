"""The material point method: its scatter alone, and whole steps. Particles are in random order."""

import itertools
from collections.abc import Iterator

import numpy as np

from .base import Arrays, Expected, Size, Workload, uniform

# Solids of unit density: neo-Hookean in three dimensions, and corotated snow in two.
DT = 5e-5
DT_2D = 4e-6
MU = 200.0
LAMBDA = 300.0
GRAVITY = 9.8
WALL = 3
YIELD_RANGE = (0.975, 1.0075)
HARDENING = 5.0


def cloud(size: Size, axes: int = 3) -> Arrays:
    return {
        "x": uniform(1, size.count, axes, low=0.15, high=0.55),
        "v": uniform(2, size.count, axes),
        "c": uniform(3, size.count, axes, axes),
    }


def snow(size: Size) -> Arrays:
    strain = uniform(4, size.count, 2, 2, low=-0.03, high=0.03) + np.eye(2, dtype=np.float32)
    return {**cloud(size, 2), "strain": strain}


def stencil(x: np.ndarray, grid: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each node around the particles: its flat index, its weight, and the way to it."""
    axes = x.shape[1]
    base = (x * grid - np.float32(0.5)).astype(np.int32)
    f = x * grid - base
    w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
    for offset in itertools.product(range(3), repeat=axes):
        node = np.ravel_multi_index((base + offset).T, (grid,) * axes)
        weight = np.prod([w[step][:, axis] for axis, step in enumerate(offset)], axis=0)
        yield node, weight, (offset - f) / grid


def to_grid(grid: int, x: np.ndarray, v: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Momentum and mass, a row for each node."""
    nodes = np.zeros((grid ** x.shape[1], x.shape[1] + 1))
    for node, weight, way in stencil(x, grid):
        velocity = v + np.einsum("pij,pj->pi", affine, way)
        np.add.at(nodes, node, weight[:, None] * np.column_stack([velocity, np.ones(len(x))]))
    return nodes


def near_plane(size: Size, data: Arrays, cells: float) -> np.ndarray:
    """The particles near one plane of nodes, through the middle of the cloud."""
    return np.flatnonzero(np.abs(data["x"][:, 0] * size.grid - size.grid // 3) < cells)


def scattered(size: Size, data: Arrays) -> Expected:
    near, rows = near_plane(size, data, 1.6), np.array([0, size.grid // 3])
    nodes = to_grid(size.grid, data["x"][near], data["v"][near], data["c"][near])
    return Expected(rows, nodes.reshape(size.grid, -1, 4)[rows])


def stepped(size: Size, data: Arrays) -> Expected:
    """The velocities after one step, of a slice of the particles. None is near a wall yet."""
    axes = data["x"].shape[1]
    dt, stress_of = (DT, jelly_stress) if axes == 3 else (DT_2D, snow_stress)
    near, rows = near_plane(size, data, 3.1), near_plane(size, data, 0.5)
    c, eye = data["c"][near], np.eye(axes)
    strain = (eye + dt * c) @ (data["strain"][near] if "strain" in data else eye)
    affine = c - 4 * dt * size.grid**2 * stress_of(strain)
    nodes = to_grid(size.grid, data["x"][near], data["v"][near], affine)
    velocity = sum(
        weight[:, None] * nodes[node, :-1] / np.maximum(nodes[node, -1:], 1e-30)
        for node, weight, _ in stencil(data["x"][rows], size.grid)
    )
    return Expected(rows, velocity - dt * GRAVITY * eye[1])


def jelly_stress(strain: np.ndarray) -> np.ndarray:
    pressure = LAMBDA * np.log(np.linalg.det(strain))[:, None, None]
    return MU * (strain @ strain.transpose(0, 2, 1) - np.eye(3)) + pressure * np.eye(3)


def snow_stress(strain: np.ndarray) -> np.ndarray:
    left, stretch, _ = np.linalg.svd(strain)
    elastic = np.clip(stretch, *YIELD_RANGE)
    volume = elastic.prod(axis=1, keepdims=True)
    packing = stretch.prod(axis=1, keepdims=True) / volume
    principal = 2 * MU * (elastic - 1) * elastic + LAMBDA * (volume - 1) * volume
    principal *= np.exp(HARDENING * (1 - packing))
    return (left * principal[:, None]) @ left.transpose(0, 2, 1)


def fuller(size: Size) -> Size:
    return Size(10 * size.count, 2 * size.grid)


SCATTER = Workload(
    "{count} on {grid}^3",
    Size(2**12, 32),
    Size(2**18, 64),
    Size(2**21, 128),
    fuller,
    cloud,
    scattered,
    lambda size: 60 * size.count + 16 * size.grid**3,
)
MPM_STEP = Workload(
    "{count} on {grid}^3",
    Size(2**12, 32),
    Size(2**18, 64),
    Size(2**20, 128),
    fuller,
    cloud,
    stepped,
    lambda size: 96 * size.count + 16 * size.grid**3,
    most_runs=400,
)
MPM_2D = Workload(
    "{count} on {grid}^2",
    Size(2**11, 64),
    Size(2**18, 512),
    Size(2**20, 1024),
    lambda size: Size(10 * size.count, 3 * size.grid),
    snow,
    stepped,
    lambda size: 52 * size.count + 12 * size.grid**2,
    most_runs=400,
)
