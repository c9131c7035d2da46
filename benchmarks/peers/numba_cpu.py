"""The workloads in Numba, on the CPU. It has no atomics there, so scatters use one thread."""

from pathlib import Path

import numba
import numpy as np
from numba import float32 as f32
from numba import prange
from workloads import Arrays, Case, Size
from workloads.mpm import DT, GRAVITY, LAMBDA, MU, WALL
from workloads.particles import SOFTENING
from workloads.pictures import FRACTAL_C, FRACTAL_LIMIT
from workloads.stencils import HEAT_RATE

parallel = numba.njit(parallel=True, fastmath=True)
serial = numba.njit(fastmath=True)


def start(arch: str, threads: int, cache: Path) -> None:
    numba.set_num_threads(threads)


def sync() -> None:
    """Numba's calls return when they are done."""


def saxpy(size: Size, data: Arrays) -> Case:
    @parallel
    def run(a: float, x: np.ndarray, y: np.ndarray) -> None:
        for i in prange(len(x)):
            y[i] += a * x[i]

    return Case(lambda: run(np.float32(2), data["x"], data["y"]), lambda: data["y"])


def heat(size: Size, data: Arrays) -> Case:
    @parallel
    def run(u: np.ndarray, v: np.ndarray) -> None:
        for i in prange(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                v[i, j] = u[i, j] + f32(HEAT_RATE) * (around - f32(4) * u[i, j])

    v = np.zeros_like(data["u"])
    return Case(lambda: run(data["u"], v), lambda: v)


def sum(size: Size, data: Arrays) -> Case:
    @parallel
    def run(x: np.ndarray, out: np.ndarray) -> None:
        total = f32(0)
        for i in prange(len(x)):
            total += x[i]
        out[0] = total

    out = np.zeros(1, np.float32)
    return Case(lambda: run(data["x"], out), lambda: out)


def fractal(size: Size, data: Arrays) -> Case:
    @parallel
    def run(steps: np.ndarray) -> None:
        n = len(steps)
        for i in prange(n):
            for j in range(n):
                x, y, k = f32(i * 3 / n - 1.5), f32(j * 3 / n - 1.5), 0
                while x * x + y * y < f32(400) and k < FRACTAL_LIMIT:
                    x, y = x * x - y * y + f32(FRACTAL_C[0]), f32(2) * x * y + f32(FRACTAL_C[1])
                    k += 1
                steps[i, j] = k

    steps = np.zeros((size.count, size.count), np.float32)
    return Case(lambda: run(steps), lambda: steps)


def nbody(size: Size, data: Arrays) -> Case:
    @parallel
    def run(p: np.ndarray, out: np.ndarray) -> None:
        for i in prange(len(p)):
            ax = ay = az = f32(0)
            for j in range(len(p)):
                x, y, z = p[j, 0] - p[i, 0], p[j, 1] - p[i, 1], p[j, 2] - p[i, 2]
                r = f32(1) / np.sqrt(x * x + y * y + z * z + f32(SOFTENING))
                r = r * r * r
                ax, ay, az = ax + x * r, ay + y * r, az + z * r
            out[i, 0], out[i, 1], out[i, 2] = ax, ay, az

    out = np.zeros_like(data["position"])
    return Case(lambda: run(data["position"], out), lambda: out)


@serial
def spline(x: float, grid: int) -> tuple[int, float, tuple[float, float, float]]:
    base = int(x * f32(grid) - f32(0.5))
    f = x * f32(grid) - f32(base)
    near, middle, far = f32(1.5) - f, f - f32(1), f - f32(0.5)
    return base, f, (f32(0.5) * near * near, f32(0.75) - middle * middle, f32(0.5) * far * far)


@serial
def to_grid(
    momentum: np.ndarray, mass: np.ndarray, x: np.ndarray, v: np.ndarray, c: np.ndarray
) -> None:
    n = len(mass)
    for p in range(len(x)):
        (bx, fx, wx), (by, fy, wy) = spline(x[p, 0], n), spline(x[p, 1], n)
        bz, fz, wz = spline(x[p, 2], n)
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    weight = wx[i] * wy[j] * wz[k]
                    dx, dy, dz = f32(i) - fx, f32(j) - fy, f32(k) - fz
                    for d in range(3):
                        turn = (c[p, d, 0] * dx + c[p, d, 1] * dy + c[p, d, 2] * dz) / f32(n)
                        momentum[bx + i, by + j, bz + k, d] += weight * (v[p, d] + turn)
                    mass[bx + i, by + j, bz + k] += weight


def scatter(size: Size, data: Arrays) -> Case:
    nodes = np.zeros((*(size.grid,) * 3, 4), np.float32)
    return Case(
        lambda: to_grid(nodes, nodes[..., 3], data["x"], data["v"], data["c"]), lambda: nodes
    )


def scatter_two_fields(size: Size, data: Arrays) -> Case:
    mass = np.zeros((size.grid,) * 3, np.float32)
    momentum = np.zeros((*mass.shape, 3), np.float32)
    return Case(
        lambda: to_grid(momentum, mass, data["x"], data["v"], data["c"]),
        lambda: np.concatenate([momentum, mass[..., None]], 3),
    )


@parallel
def deform(strain: np.ndarray, c: np.ndarray, affine: np.ndarray, n: int) -> None:
    for p in prange(len(c)):
        f = strain[p]
        for j in range(3):
            column = f[0, j], f[1, j], f[2, j]
            for i in range(3):
                rate = c[p, i, 0] * column[0] + c[p, i, 1] * column[1] + c[p, i, 2] * column[2]
                f[i, j] = column[i] + f32(DT) * rate
        volume = f32(0)
        for j in range(3):
            k, m = (j + 1) % 3, (j + 2) % 3
            volume += f[0, j] * (f[1, k] * f[2, m] - f[1, m] * f[2, k])
        pressure = f32(LAMBDA) * np.log(volume) - f32(MU)
        for i in range(3):
            for j in range(3):
                stretch = f[i, 0] * f[j, 0] + f[i, 1] * f[j, 1] + f[i, 2] * f[j, 2]
                stress = f32(MU) * stretch + (pressure if i == j else f32(0))
                affine[p, i, j] = c[p, i, j] - f32(4 * DT * n * n) * stress


@parallel
def update_grid(grid_v: np.ndarray, grid_m: np.ndarray) -> None:
    n = len(grid_m)
    for i in prange(n):
        for j in range(n):
            for k in range(n):
                if grid_m[i, j, k] > 0:
                    for d, at in enumerate((np.int64(i), j, k)):
                        u = grid_v[i, j, k, d] / grid_m[i, j, k] - f32(DT * GRAVITY * (d == 1))
                        blocked = (at < WALL and u < 0) or (at > n - WALL and u > 0)
                        grid_v[i, j, k, d] = 0 if blocked else u


@parallel
def from_grid(grid_v: np.ndarray, x: np.ndarray, v: np.ndarray, c: np.ndarray) -> None:
    n = len(grid_v)
    for p in prange(len(x)):
        (bx, fx, wx), (by, fy, wy) = spline(x[p, 0], n), spline(x[p, 1], n)
        bz, fz, wz = spline(x[p, 2], n)
        for d in range(3):
            u = cx = cy = cz = f32(0)
            for i in range(3):
                for j in range(3):
                    for k in range(3):
                        share = wx[i] * wy[j] * wz[k] * grid_v[bx + i, by + j, bz + k, d]
                        u, cx = u + share, cx + share * (f32(i) - fx)
                        cy, cz = cy + share * (f32(j) - fy), cz + share * (f32(k) - fz)
            v[p, d] = u
            c[p, d, 0], c[p, d, 1], c[p, d, 2] = 4 * n * cx, 4 * n * cy, 4 * n * cz
            x[p, d] += f32(DT) * u


def mpm_step(size: Size, data: Arrays) -> Case:
    x, v, c = data["x"], data["v"], data["c"]
    strain = np.tile(np.eye(3, dtype=np.float32), (size.count, 1, 1))
    affine = np.empty_like(c)
    grid_m = np.zeros((size.grid,) * 3, np.float32)
    grid_v = np.zeros((*grid_m.shape, 3), np.float32)

    def run() -> None:
        grid_v.fill(0)
        grid_m.fill(0)
        deform(strain, c, affine, size.grid)
        to_grid(grid_v, grid_m, x, v, affine)
        update_grid(grid_v, grid_m)
        from_grid(grid_v, x, v, c)

    return Case(run, lambda: v)


def launch(size: Size, data: Arrays) -> Case:
    @parallel
    def run(out: np.ndarray, value: float) -> None:
        for i in prange(len(out)):
            out[i] = value

    out = np.zeros(1, np.float32)
    return Case(lambda: run(out, 5.0), lambda: out)
