"""The material point method: its scatter alone, and whole steps."""

from typing import Any

import numpy as np
from workloads import Arrays, Case, Size
from workloads import mpm as w

from .language import field_of, ti

ivec3, vec3, mat3 = ti.math.ivec3, ti.math.vec3, ti.math.mat3


@ti.func
def spline(x: vec3, grid: int) -> tuple[ivec3, vec3, mat3]:
    base = int(x * grid - 0.5)
    f = x * grid - base
    return (
        base,
        f,
        ti.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]),
    )


def scatter(size: Size, data: Arrays) -> Case:
    n = size.grid
    x, v, c = field_of(data["x"], 1), field_of(data["v"], 1), field_of(data["c"], 2)
    nodes = ti.Vector.field(4, ti.f32, (n,) * 3)

    @ti.kernel
    def run():
        for p in x:
            base, f, weights = spline(x[p], n)
            velocity, affine = v[p], c[p] / n
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                offset = ti.Vector([i, j, k])
                weight = weights[i, 0] * weights[j, 1] * weights[k, 2]
                u = velocity + affine @ (offset - f)
                ti.atomic_add(nodes[base + offset], weight * ti.Vector([u.x, u.y, u.z, 1.0]))

    return Case(run, nodes.to_numpy)


@ti.func
def to_grid(
    momentum: ti.template(), mass: ti.template(), n: int, x: vec3, velocity: vec3, affine: mat3
):
    base, f, weights = spline(x, n)
    for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
        offset = ti.Vector([i, j, k])
        weight = weights[i, 0] * weights[j, 1] * weights[k, 2]
        ti.atomic_add(momentum[base + offset], weight * (velocity + affine @ (offset - f)))
        ti.atomic_add(mass[base + offset], weight)


def scatter_two_fields(size: Size, data: Arrays) -> Case:
    n = size.grid
    x, v, c = field_of(data["x"], 1), field_of(data["v"], 1), field_of(data["c"], 2)
    momentum = ti.Vector.field(3, ti.f32, (n,) * 3)
    mass = ti.field(ti.f32, (n,) * 3)

    @ti.kernel
    def run():
        for p in x:
            to_grid(momentum, mass, n, x[p], v[p], c[p] / n)

    return Case(run, lambda: np.concatenate([momentum.to_numpy(), mass.to_numpy()[..., None]], 3))


def mpm_step(size: Size, data: Arrays, sorted_steps: int = 0) -> Case:
    shape = (size.grid,) * 3
    return jelly(
        size, data, ti.Vector.field(3, ti.f32, shape), ti.field(ti.f32, shape), sorted_steps
    )


def sparse_mpm(size: Size, data: Arrays, sorted_steps: int = 0) -> Case:
    grid_v, grid_m = ti.Vector.field(3, ti.f32), ti.field(ti.f32)
    blocks = ti.root.pointer(ti.ijk, 16)
    blocks.pointer(ti.ijk, 8).dense(ti.ijk, 8).place(grid_v, grid_m)
    return jelly(size, data, grid_v, grid_m, sorted_steps, blocks)


def jelly(
    size: Size, data: Arrays, grid_v: Any, grid_m: Any, sorted_steps: int, blocks: Any = None
) -> Case:
    """With `sorted_steps`, a run reorders the particles and then takes so many steps."""
    is_sparse = blocks is not None
    n = size.grid
    x, v, c = field_of(data["x"], 1), field_of(data["v"], 1), field_of(data["c"], 2)
    strain = field_of(np.tile(np.eye(3, dtype=np.float32), (size.count, 1, 1)), 2)

    @ti.kernel
    def run():
        if ti.static(not is_sparse):
            for node in ti.grouped(grid_m):
                grid_v[node] = ti.Vector.zero(ti.f32, 3)
                grid_m[node] = 0
        for p in x:
            eye = ti.Matrix.identity(ti.f32, 3)
            strain[p] = (eye + w.DT * c[p]) @ strain[p]
            pressure = w.LAMBDA * ti.log(strain[p].determinant())
            stress = w.MU * (strain[p] @ strain[p].transpose() - eye) + pressure * eye
            to_grid(grid_v, grid_m, n, x[p], v[p], (c[p] - 4 * w.DT * n * n * stress) / n)
        for node in ti.grouped(grid_m):
            if grid_m[node] > 0:
                u = grid_v[node] / grid_m[node]
                u.y -= w.DT * w.GRAVITY
                for axis in ti.static(range(3)):
                    if node[axis] < w.WALL and u[axis] < 0:
                        u[axis] = 0
                    if node[axis] > n - w.WALL and u[axis] > 0:
                        u[axis] = 0
                grid_v[node] = u
        for p in x:
            base, f, weights = spline(x[p], n)
            velocity = ti.Vector.zero(ti.f32, 3)
            gradient = ti.Matrix.zero(ti.f32, 3, 3)
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                offset = ti.Vector([i, j, k])
                share = weights[i, 0] * weights[j, 1] * weights[k, 2] * grid_v[base + offset]
                velocity += share
                gradient += share.outer_product(offset - f)
            v[p] = velocity
            c[p] = 4 * n * gradient
            x[p] += w.DT * velocity

    def step() -> None:
        if is_sparse:
            blocks.deactivate_all()
        run()

    if not sorted_steps:
        return Case(step, v.to_numpy)
    with ti.capture() as sort:
        ti.algorithms.sort_by_cell(x, 1 / n, v, c, strain, origin=0.5 / n)

    def sort_and_step() -> None:
        sort.replay()
        for _ in range(sorted_steps):
            step()

    return Case(sort_and_step, v.to_numpy, sorted_steps)


def mpm_2d(size: Size, data: Arrays) -> Case:
    n, dt = size.grid, w.DT_2D
    x, v, c = field_of(data["x"], 1), field_of(data["v"], 1), field_of(data["c"], 2)
    strain = field_of(data["strain"], 2)
    packing = field_of(np.ones(size.count, np.float32))
    grid_v, grid_m = ti.Vector.field(2, ti.f32, (n, n)), ti.field(ti.f32, (n, n))

    @ti.func
    def snow_stress(p: int) -> ti.math.mat2:
        eye = ti.Matrix.identity(ti.f32, 2)
        left, stretch, right = ti.svd((eye + dt * c[p]) @ strain[p])
        for d in ti.static(range(2)):
            elastic = ti.math.clamp(stretch[d, d], w.YIELD_RANGE[0], w.YIELD_RANGE[1])
            packing[p] *= stretch[d, d] / elastic
            stretch[d, d] = elastic
        strain[p] = left @ stretch @ right.transpose()
        volume = stretch.determinant()
        shear = 2 * w.MU * (strain[p] - left @ right.transpose()) @ strain[p].transpose()
        hardness = ti.exp(w.HARDENING * (1 - packing[p]))
        return hardness * (shear + w.LAMBDA * (volume - 1) * volume * eye)

    @ti.kernel
    def run():
        for i, j in grid_m:
            grid_v[i, j] = [0, 0]
            grid_m[i, j] = 0
        for p in x:
            affine = (c[p] - 4 * dt * n * n * snow_stress(p)) / n
            base = int(x[p] * n - 0.5)
            f = x[p] * n - base
            weights = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
            for i, j in ti.static(ti.ndrange(3, 3)):
                offset = ti.Vector([i, j])
                weight = weights[i].x * weights[j].y
                ti.atomic_add(grid_v[base + offset], weight * (v[p] + affine @ (offset - f)))
                ti.atomic_add(grid_m[base + offset], weight)
        for node in ti.grouped(grid_m):
            if grid_m[node] > 0:
                u = grid_v[node] / grid_m[node]
                u.y -= dt * w.GRAVITY
                for axis in ti.static(range(2)):
                    if node[axis] < w.WALL and u[axis] < 0:
                        u[axis] = 0
                    if node[axis] > n - w.WALL and u[axis] > 0:
                        u[axis] = 0
                grid_v[node] = u
        for p in x:
            base = int(x[p] * n - 0.5)
            f = x[p] * n - base
            weights = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
            velocity = ti.Vector.zero(ti.f32, 2)
            gradient = ti.Matrix.zero(ti.f32, 2, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                offset = ti.Vector([i, j])
                share = weights[i].x * weights[j].y * grid_v[base + offset]
                velocity += share
                gradient += share.outer_product(offset - f)
            v[p] = velocity
            c[p] = 4 * n * gradient
            x[p] += dt * velocity

    return Case(run, v.to_numpy)
