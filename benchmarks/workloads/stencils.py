"""Explicit diffusion, and a multigrid cycle for Poisson's equation."""

from dataclasses import replace

import numpy as np

from .base import Arrays, Expected, Size, Workload, repeating, spread, wider

HEAT_RATE = 0.2

LEVELS = 5
SWEEPS = 2
COARSEST_SWEEPS = 8
JACOBI_WEIGHT = 0.8


def diffused(size: Size, data: Arrays) -> Expected:
    u, rows = data["u"], spread(size.count, 100)
    inner = rows[1:-1]
    around = u[inner - 1, 1:-1] + u[inner + 1, 1:-1] + u[inner, :-2] + u[inner, 2:]
    v = np.zeros_like(u[rows])
    v[1:-1, 1:-1] = u[inner, 1:-1] + HEAT_RATE * (around - 4 * u[inner, 1:-1])
    return Expected(rows, v)


def residual(u: np.ndarray, source: np.ndarray) -> np.ndarray:
    r = source - 4 * u
    r[1:] += u[:-1]
    r[:-1] += u[1:]
    r[:, 1:] += u[:, :-1]
    r[:, :-1] += u[:, 1:]
    return r


def cycle(source: np.ndarray, level: int = 0) -> np.ndarray:
    u = np.zeros_like(source)

    def smooth(sweeps: int) -> None:
        for _ in range(sweeps):
            u[:] += JACOBI_WEIGHT / 4 * residual(u, source)

    if level == LEVELS - 1:
        smooth(COARSEST_SWEEPS)
        return u
    smooth(SWEEPS)
    r = residual(u, source)
    coarse = 0.5 * (r[::2, ::2] + r[1::2, ::2] + r[::2, 1::2] + r[1::2, 1::2])
    u += cycle(coarse, level + 1).repeat(2, 0).repeat(2, 1)
    smooth(SWEEPS)
    return u


def cycled(size: Size, data: Arrays) -> Expected:
    rows = spread(size.count, 100)
    return Expected(rows, cycle(data["source"])[rows])


HEAT = Workload(
    "{count}^2",
    Size(128),
    Size(8192),
    Size(8192),
    wider,
    lambda size: {"u": repeating(1, size.count, size.count)},
    diffused,
    lambda size: 8 * size.count**2,
)
HEAT_IN_LAYOUT = replace(HEAT, cpu=Size(2048), cuda=Size(4096))
MULTIGRID = Workload(
    "{count}^2",
    Size(128),
    Size(1024),
    Size(2048),
    wider,
    lambda size: {"source": repeating(1, size.count, size.count, low=-1)},
    cycled,
    lambda size: 16 * size.count**2,
)
