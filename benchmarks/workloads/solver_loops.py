"""The three loops in which large SPH, lattice Boltzmann and MPM solvers spend their time."""

import itertools

import numpy as np

from .base import Arrays, Expected, Size, Workload, spread, uniform
from .particles import block_of_fluid, box

SLOTS = 27  # the nodes that a marker can reach
NODE_WIDTH = 8  # mass, velocity, force and volume
DIRECTIONS = np.float32(
    [step for step in itertools.product((0, 1, -1), repeat=3) if np.count_nonzero(step) < 3]
)


def sorted_fluid(size: Size) -> Arrays:
    """Particles in the order of their cells, with a layer of empty cells around them."""
    data, side = block_of_fluid(size), size.grid + 2
    x = data["x"] + np.float32(1)
    cells = np.ravel_multi_index(x.astype(np.int32).T, (side,) * 3)
    order = np.argsort(cells, kind="stable")
    starts = np.searchsorted(cells[order], np.arange(side**3 + 1)).astype(np.int32)
    return {"x": x[order], "v": data["v"][order], "starts": starts}


def compression_rates(size: Size, data: Arrays) -> Expected:
    rows, rates = spread(size.count, 16), []
    for row in rows:
        near = np.abs(data["x"] - data["x"][row]).max(axis=1) < 1
        near[row] = False
        away = (data["x"][row] - data["x"][near]).astype(np.float64)
        r = np.linalg.norm(away, axis=1)
        closing = ((data["v"][row] - data["v"][near]) * away).sum(axis=1)
        rates.append((np.maximum(1 - r, 0) ** 2 / r * closing).sum())
    return Expected(rows, np.array(rates))


def porous_lattice(size: Size) -> Arrays:
    solid = (uniform(2, size.count) < 0.1).astype(np.int32)
    return {"f": uniform(1, size.count, len(DIRECTIONS)), "solid": solid, "e": DIRECTIONS}


def cell_moments(size: Size, data: Arrays) -> Expected:
    """Each row has the velocity, and then the density."""
    rows = spread(size.count, 64)
    f = data["f"][rows].astype(np.float64)
    density = f.sum(axis=1, keepdims=True)
    moments = np.hstack([f @ DIRECTIONS / density, density])
    return Expected(rows, moments * (data["solid"][rows, None] == 0))


def marker_tables(size: Size) -> Arrays:
    """Each marker lists its nodes and their weights. Every seventh has a shorter list."""
    side = size.grid + 2
    home = np.indices((2 * size.grid,) * 3, np.int32).reshape(3, -1) // 2
    reach = np.indices((3, 3, 3), np.int32).reshape(3, -1)
    first, offsets = (np.ravel_multi_index(part, (side,) * 3) for part in (home, reach))
    return {
        "nodes": uniform(1, side**3, NODE_WIDTH).astype(np.float64),
        "lengths": np.where(np.arange(size.count) % 7 == 0, 18, SLOTS).astype(np.int32),
        "listed": (first[:, None] + offsets).astype(np.int32).ravel(),
        "weights": uniform(2, size.count * SLOTS).astype(np.float64),
    }


def interpolated(size: Size, data: Arrays) -> Expected:
    """Each row has the velocity, and then the force."""
    rows = spread(size.count, 64)
    slots = rows[:, None] * SLOTS + np.arange(SLOTS)
    weights = data["weights"][slots] * (np.arange(SLOTS) < data["lengths"][rows, None])
    values = data["nodes"][data["listed"][slots], 1:7]
    return Expected(rows, (weights[..., None] * values).sum(axis=1))


def tenfold_box(size: Size) -> Size:
    """Its side is a multiple of 4, so that the particles fill whole blocks of GPU threads."""
    return box(4 * round(size.grid * 10 ** (1 / 3) / 4))


NEIGHBOUR_SUM = Workload(
    "{count} on {grid}^3",
    box(4),
    box(16),
    box(64),
    tenfold_box,
    sorted_fluid,
    compression_rates,
    lambda size: 28 * size.count,
)
WIDE_CELL = Workload(
    "{count}",
    Size(1024),
    Size(2**17),
    Size(2**22),
    lambda size: Size(10 * size.count),
    porous_lattice,
    cell_moments,
    lambda size: 172 * size.count,
)
SLOT_GATHER = Workload(
    "{count} on {grid}^3",
    box(4),
    box(32),
    box(64),
    tenfold_box,
    marker_tables,
    interpolated,
    lambda size: 384 * size.count,
)
