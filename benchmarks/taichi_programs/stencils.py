"""Explicit diffusion in three layouts, and a multigrid cycle."""

from typing import Any

from workloads import Arrays, Case, Size
from workloads import stencils as w

from .language import ti


def diffusion(u: Any, v: Any, data: Arrays) -> Case:
    n = u.shape[0]
    u.from_numpy(data["u"])

    @ti.kernel
    def run():
        for i, j in u:
            if 0 < i < n - 1 and 0 < j < n - 1:
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                v[i, j] = u[i, j] + w.HEAT_RATE * (around - 4 * u[i, j])

    return Case(run, v.to_numpy)


def heat(size: Size, data: Arrays) -> Case:
    shape = (size.count, size.count)
    return diffusion(ti.field(ti.f32, shape), ti.field(ti.f32, shape), data)


def heat_blocked(size: Size, data: Arrays) -> Case:
    u, v = ti.field(ti.f32), ti.field(ti.f32)
    for field in (u, v):
        ti.root.dense(ti.ij, size.count // 8).dense(ti.ij, 8).place(field)
    return diffusion(u, v, data)


def heat_interleaved(size: Size, data: Arrays) -> Case:
    u, v = ti.field(ti.f32), ti.field(ti.f32)
    ti.root.dense(ti.ij, size.count).place(u, v)
    return diffusion(u, v, data)


@ti.func
def value_or_zero(u: ti.template(), i: int, j: int) -> float:
    value = 0.0
    if 0 <= i < u.shape[0] and 0 <= j < u.shape[1]:
        value = u[i, j]
    return value


@ti.func
def residual(u: ti.template(), source: ti.template(), i: int, j: int) -> float:
    around = value_or_zero(u, i - 1, j) + value_or_zero(u, i + 1, j)
    around += value_or_zero(u, i, j - 1) + value_or_zero(u, i, j + 1)
    return source[i, j] + around - 4 * u[i, j]


def multigrid(size: Size, data: Arrays) -> Case:
    u, spare, source = (
        [ti.field(ti.f32, (size.count >> level,) * 2) for level in range(w.LEVELS)]
        for _ in range(3)
    )
    source[0].from_numpy(data["source"])

    @ti.kernel
    def jacobi(old: ti.template(), new: ti.template(), b: ti.template()):
        for i, j in new:
            new[i, j] = old[i, j] + w.JACOBI_WEIGHT / 4 * residual(old, b, i, j)

    @ti.kernel
    def restrict(level: ti.template()):
        for i, j in u[level + 1]:
            total = 0.0
            for a, b in ti.static(ti.ndrange(2, 2)):
                total += residual(u[level], source[level], 2 * i + a, 2 * j + b)
            source[level + 1][i, j] = 0.5 * total
            u[level + 1][i, j] = 0

    @ti.kernel
    def correct(level: ti.template()):
        for i, j in u[level]:
            u[level][i, j] += u[level + 1][i // 2, j // 2]

    def smooth(level: int, sweeps: int) -> None:
        for _ in range(sweeps // 2):
            jacobi(u[level], spare[level], source[level])
            jacobi(spare[level], u[level], source[level])

    def run() -> None:
        for level in range(w.LEVELS - 1):
            smooth(level, w.SWEEPS)
            restrict(level)
        smooth(w.LEVELS - 1, w.COARSEST_SWEEPS)
        for level in reversed(range(w.LEVELS - 1)):
            correct(level)
            smooth(level, w.SWEEPS)

    return Case(run, u[0].to_numpy)
