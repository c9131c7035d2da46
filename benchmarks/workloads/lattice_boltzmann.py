"""A D2Q9 lattice Boltzmann step: flow past a cylinder, in a periodic box."""

import numpy as np

from .base import Arrays, Expected, Size, Workload, repeating, spread, wider

# Each direction's opposite is as far from the other end.
DIRECTIONS = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)]
WEIGHTS = [(4 / 9, 1 / 9, 1 / 36)[i * i + j * j] for i, j in DIRECTIONS]
RELAXATION = 1.2


def disturbed_flow(size: Size) -> Arrays:
    n = size.count
    f = repeating(1, n, n, 9, low=0.9, high=1.1)
    f *= np.multiply(WEIGHTS, [1 + 0.15 * i for i, _ in DIRECTIONS], dtype=np.float32)
    i, j = np.ogrid[:n, :n]
    return {"f": f, "solid": ((i - n // 3) ** 2 + (j - n // 2) ** 2 < n * n // 64).astype(np.int32)}


def collided(size: Size, data: Arrays) -> Expected:
    n, rows = size.count, spread(size.count, 32)
    f, solid = data["f"], data["solid"]
    arriving = np.empty((len(rows), n, 9))
    for k, (i, j) in enumerate(DIRECTIONS):
        blocked = np.roll(solid[(rows - i) % n], j, axis=1)
        streamed = np.roll(f[(rows - i) % n, :, k], j, axis=1)
        arriving[..., k] = np.where(blocked, f[rows, :, 8 - k], streamed)
    density = arriving.sum(axis=2, keepdims=True)
    u = arriving @ np.array(DIRECTIONS) / density
    along, speed_squared = u @ np.transpose(DIRECTIONS), (u * u).sum(axis=2, keepdims=True)
    calm = density * WEIGHTS * (1 + 3 * along + 4.5 * along**2 - 1.5 * speed_squared)
    relaxed = arriving + RELAXATION * (calm - arriving)
    return Expected(rows, np.where(solid[rows, :, None], 0, relaxed))


LATTICE_BOLTZMANN = Workload(
    "{count}^2",
    Size(64),
    Size(1024),
    Size(2048),
    wider,
    disturbed_flow,
    collided,
    lambda size: 76 * size.count**2,
)
