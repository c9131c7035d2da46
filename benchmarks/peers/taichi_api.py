"""The workloads as a Taichi user writes them. The same source runs on Taichi and on taichi_like."""

import importlib
import os

import numpy as np
import workloads as w
from workloads import Arrays, Case, Size

ti = importlib.import_module(os.environ["BENCHMARK_PEER"])
sync = ti.sync
ivec3, vec3, mat3 = ti.math.ivec3, ti.math.vec3, ti.math.mat3


def start(arch: str, threads: int) -> None:
    pool = {"memory_pool": "device"} if ti.__name__ == "taichi_like" and arch == "cuda" else {}
    ti.init(
        arch=getattr(ti, arch),
        enable_fallback=False,
        offline_cache=False,
        cpu_max_num_threads=threads,
        **pool,
    )


def field_of(values: np.ndarray, element_axes: int = 0) -> object:
    shape = values.shape[: values.ndim - element_axes]
    if element_axes == 0:
        field = ti.field(ti.f32, shape)
    else:
        kind = ti.Vector if element_axes == 1 else ti.Matrix
        field = kind.field(*values.shape[-element_axes:], ti.f32, shape)
    field.from_numpy(values)
    return field


def saxpy(size: Size, data: Arrays) -> Case:
    x, y = field_of(data["x"]), field_of(data["y"])

    @ti.kernel
    def run(a: ti.f32):
        for i in y:
            y[i] += a * x[i]

    return Case(lambda: run(2.0), y.to_numpy)


def heat(size: Size, data: Arrays) -> Case:
    n = size.count
    u, v = field_of(data["u"]), ti.field(ti.f32, (n, n))

    @ti.kernel
    def run():
        for i, j in u:
            if 0 < i < n - 1 and 0 < j < n - 1:
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                v[i, j] = u[i, j] + w.HEAT_RATE * (around - 4 * u[i, j])

    return Case(run, v.to_numpy)


def sum(size: Size, data: Arrays) -> Case:
    x, total = field_of(data["x"]), ti.field(ti.f32, ())

    @ti.kernel
    def run():
        for i in x:
            total[None] += x[i]

    return Case(run, lambda: total.to_numpy().reshape(1))


def fractal(size: Size, data: Arrays) -> Case:
    n = size.count
    steps = ti.field(ti.f32, (n, n))

    @ti.kernel
    def run():
        for i, j in steps:
            z = ti.Vector([i, j]) * (3 / n) - 1.5
            k = 0
            while z.norm_sqr() < 400 and k < w.FRACTAL_LIMIT:
                z = ti.Vector([z.x * z.x - z.y * z.y, 2 * z.x * z.y]) + ti.Vector(w.FRACTAL_C)
                k += 1
            steps[i, j] = k

    return Case(run, steps.to_numpy)


def nbody(size: Size, data: Arrays) -> Case:
    position = field_of(data["position"], 1)
    acceleration = ti.Vector.field(3, ti.f32, size.count)

    @ti.kernel
    def run():
        for i in position:
            total = ti.Vector([0.0, 0.0, 0.0])
            for j in range(size.count):
                towards = position[j] - position[i]
                total += towards * (1 / towards.norm(w.SOFTENING)) ** 3
            acceleration[i] = total

    return Case(run, acceleration.to_numpy)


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
    x, v, c = field_of(data["x"], 1), field_of(data["v"], 1), field_of(data["c"], 2)
    nodes = ti.Vector.field(4, ti.f32, (size.grid,) * 3)

    @ti.kernel
    def run():
        for p in x:
            base, f, weights = spline(x[p], size.grid)
            velocity, affine = v[p], c[p] / size.grid
            for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
                offset = ti.Vector([i, j, k])
                weight = weights[i, 0] * weights[j, 1] * weights[k, 2]
                u = velocity + affine @ (offset - f)
                nodes[base + offset] += weight * ti.Vector([u.x, u.y, u.z, 1.0])

    return Case(run, nodes.to_numpy)


@ti.func
def to_grid(momentum: ti.template(), mass: ti.template(), x: vec3, velocity: vec3, affine: mat3):
    base, f, weights = spline(x, mass.shape[0])
    for i, j, k in ti.static(ti.ndrange(3, 3, 3)):
        offset = ti.Vector([i, j, k])
        weight = weights[i, 0] * weights[j, 1] * weights[k, 2]
        momentum[base + offset] += weight * (velocity + affine @ (offset - f))
        mass[base + offset] += weight


def scatter_two_fields(size: Size, data: Arrays) -> Case:
    x, v, c = field_of(data["x"], 1), field_of(data["v"], 1), field_of(data["c"], 2)
    momentum = ti.Vector.field(3, ti.f32, (size.grid,) * 3)
    mass = ti.field(ti.f32, (size.grid,) * 3)

    @ti.kernel
    def run():
        for p in x:
            to_grid(momentum, mass, x[p], v[p], c[p] / size.grid)

    return Case(run, lambda: np.concatenate([momentum.to_numpy(), mass.to_numpy()[..., None]], 3))


def mpm_step(size: Size, data: Arrays) -> Case:
    n = size.grid
    x, v, c = field_of(data["x"], 1), field_of(data["v"], 1), field_of(data["c"], 2)
    strain = field_of(np.tile(np.eye(3, dtype=np.float32), (size.count, 1, 1)), 2)
    grid_v = ti.Vector.field(3, ti.f32, (n,) * 3)
    grid_m = ti.field(ti.f32, (n,) * 3)

    @ti.kernel
    def run():
        for node in ti.grouped(grid_m):
            grid_v[node] = ti.Vector.zero(ti.f32, 3)
            grid_m[node] = 0
        for p in x:
            eye = ti.Matrix.identity(ti.f32, 3)
            strain[p] = (eye + w.DT * c[p]) @ strain[p]
            pressure = w.LAMBDA * ti.log(strain[p].determinant())
            stress = w.MU * (strain[p] @ strain[p].transpose() - eye) + pressure * eye
            to_grid(grid_v, grid_m, x[p], v[p], (c[p] - 4 * w.DT * n * n * stress) / n)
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

    return Case(run, v.to_numpy)


def launch(size: Size, data: Arrays) -> Case:
    out = ti.field(ti.f32, 1)

    @ti.kernel
    def run(a: ti.f32, b: ti.i32):
        for i in out:
            out[i] = a + b

    return Case(lambda: run(2.0, 3), out.to_numpy)
