"""The workloads in NVIDIA Warp. Its CPU back end has one thread."""

from pathlib import Path

import numpy as np
import warp as wp
from workloads import Arrays, Case, Size
from workloads.mpm import DT, GRAVITY, LAMBDA, MU, WALL
from workloads.particles import SOFTENING
from workloads.pictures import FRACTAL_C, FRACTAL_LIMIT
from workloads.stencils import HEAT_RATE

C_REAL, C_IMAGINARY = FRACTAL_C
Floats, Vectors = wp.array(dtype=float), wp.array(dtype=wp.vec3)
Matrices, Picture = wp.array(dtype=wp.mat33), wp.array2d(dtype=float)
GridFloats, GridVectors = wp.array3d(dtype=float), wp.array3d(dtype=wp.vec3)

# A module for each kernel, so that a first call compiles only what it runs.
kernel = wp.kernel(module="unique", enable_backward=False, module_options={"fast_math": True})
sync = wp.synchronize


def start(arch: str, threads: int, cache: Path) -> None:
    wp.config.kernel_cache_dir = str(cache)
    wp.init()
    wp.set_device(arch)


def saxpy(size: Size, data: Arrays) -> Case:
    @kernel
    def run(a: float, x: Floats, y: Floats) -> None:
        i = wp.tid()
        y[i] = y[i] + a * x[i]

    x, y = wp.array(data["x"]), wp.array(data["y"])
    return Case(lambda: wp.launch(run, size.count, [2.0, x, y]), y.numpy)


def heat(size: Size, data: Arrays) -> Case:
    @kernel
    def run(u: Picture, v: Picture) -> None:
        i, j = wp.tid()
        if i > 0 and j > 0 and i < u.shape[0] - 1 and j < u.shape[1] - 1:
            around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
            v[i, j] = u[i, j] + HEAT_RATE * (around - 4.0 * u[i, j])

    u = wp.array(data["u"], dtype=float)
    v = wp.zeros_like(u)
    return Case(lambda: wp.launch(run, u.shape, [u, v]), v.numpy)


def sum(size: Size, data: Arrays) -> Case:
    import warp.utils

    x, total = wp.array(data["x"]), wp.zeros(1, dtype=float)
    return Case(lambda: warp.utils.array_sum(x, total), total.numpy)


def fractal(size: Size, data: Arrays) -> Case:
    @kernel
    def run(steps: Picture) -> None:
        i, j = wp.tid()
        x = float(i) * 3.0 / float(steps.shape[0]) - 1.5
        y = float(j) * 3.0 / float(steps.shape[0]) - 1.5
        k = int(0)  # noqa: RUF046, UP018 (Warp needs the call to make a variable)
        while x * x + y * y < 400.0 and k < FRACTAL_LIMIT:
            real = x * x - y * y + C_REAL
            y = 2.0 * x * y + C_IMAGINARY
            x = real
            k += 1
        steps[i, j] = float(k)

    steps = wp.zeros((size.count, size.count), dtype=float)
    return Case(lambda: wp.launch(run, steps.shape, [steps]), steps.numpy)


def nbody(size: Size, data: Arrays) -> Case:
    @kernel
    def run(position: Vectors, acceleration: Vectors) -> None:
        here = position[wp.tid()]
        total = wp.vec3()
        for j in range(position.shape[0]):
            towards = position[j] - here
            r = 1.0 / wp.sqrt(wp.dot(towards, towards) + SOFTENING)
            total += towards * (r * r * r)
        acceleration[wp.tid()] = total

    position = wp.array(data["position"], dtype=wp.vec3)
    out = wp.zeros_like(position)
    return Case(lambda: wp.launch(run, size.count, [position, out]), out.numpy)


@wp.func
def spline(x: wp.vec3, grid: int) -> tuple[wp.vec3i, wp.vec3, wp.mat33]:
    s = x * float(grid)
    base = wp.vec3i(int(s[0] - 0.5), int(s[1] - 0.5), int(s[2] - 0.5))
    f = s - wp.vec3(base)
    near, middle, far = wp.vec3(1.5) - f, f - wp.vec3(1.0), f - wp.vec3(0.5)
    centre = wp.vec3(0.75) - wp.cw_mul(middle, middle)
    weights = wp.matrix_from_rows(0.5 * wp.cw_mul(near, near), centre, 0.5 * wp.cw_mul(far, far))
    return base, f, weights


@wp.func
def to_grid(momentum: GridVectors, mass: GridFloats, x: wp.vec3, v: wp.vec3, c: wp.mat33) -> None:
    base, f, weights = spline(x, mass.shape[0])
    affine = c / float(mass.shape[0])
    for i in range(3):
        for j in range(3):
            for k in range(3):
                weight = weights[i, 0] * weights[j, 1] * weights[k, 2]
                u = v + affine * (wp.vec3(float(i), float(j), float(k)) - f)
                wp.atomic_add(momentum, base[0] + i, base[1] + j, base[2] + k, weight * u)
                wp.atomic_add(mass, base[0] + i, base[1] + j, base[2] + k, weight)


def upload(data: Arrays) -> list[wp.array]:
    types = {"x": wp.vec3, "v": wp.vec3, "c": wp.mat33}
    return [wp.array(data[name], dtype=dtype) for name, dtype in types.items()]


def empty_grid(size: Size) -> list[wp.array]:
    return [wp.zeros((size.grid,) * 3, dtype=dtype) for dtype in (wp.vec3, float)]


def scatter(size: Size, data: Arrays) -> Case:
    @kernel
    def run(x: Vectors, v: Vectors, c: Matrices, nodes: wp.array3d(dtype=wp.vec4)) -> None:
        p = wp.tid()
        base, f, weights = spline(x[p], nodes.shape[0])
        velocity, affine = v[p], c[p] / float(nodes.shape[0])
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    u = velocity + affine * (wp.vec3(float(i), float(j), float(k)) - f)
                    share = (
                        weights[i, 0]
                        * weights[j, 1]
                        * weights[k, 2]
                        * wp.vec4(u[0], u[1], u[2], 1.0)
                    )
                    wp.atomic_add(nodes, base[0] + i, base[1] + j, base[2] + k, share)

    nodes = wp.zeros((size.grid,) * 3, dtype=wp.vec4)
    arguments = [*upload(data), nodes]
    return Case(lambda: wp.launch(run, size.count, arguments), nodes.numpy)


def scatter_two_fields(size: Size, data: Arrays) -> Case:
    @kernel
    def run(x: Vectors, v: Vectors, c: Matrices, momentum: GridVectors, mass: GridFloats) -> None:
        p = wp.tid()
        to_grid(momentum, mass, x[p], v[p], c[p])

    momentum, mass = empty_grid(size)
    arguments = [*upload(data), momentum, mass]
    return Case(
        lambda: wp.launch(run, size.count, arguments),
        lambda: np.concatenate([momentum.numpy(), mass.numpy()[..., None]], 3),
    )


def mpm_step(size: Size, data: Arrays) -> Case:
    @kernel
    def push(
        x: Vectors,
        v: Vectors,
        c: Matrices,
        strain: Matrices,
        grid_v: GridVectors,
        grid_m: GridFloats,
    ) -> None:
        p = wp.tid()
        n = float(grid_m.shape[0])
        eye = wp.identity(3, dtype=float)
        f = (eye + DT * c[p]) * strain[p]
        strain[p] = f
        stress = MU * (f * wp.transpose(f) - eye) + LAMBDA * wp.log(wp.determinant(f)) * eye
        to_grid(grid_v, grid_m, x[p], v[p], c[p] - 4.0 * DT * n * n * stress)

    @kernel
    def update(grid_v: GridVectors, grid_m: GridFloats) -> None:
        i, j, k = wp.tid()
        if grid_m[i, j, k] > 0.0:
            u = grid_v[i, j, k] / grid_m[i, j, k] - wp.vec3(0.0, DT * GRAVITY, 0.0)
            node = wp.vec3i(i, j, k)
            for axis in range(3):
                if node[axis] < WALL and u[axis] < 0.0:
                    u[axis] = 0.0
                if node[axis] > grid_m.shape[0] - WALL and u[axis] > 0.0:
                    u[axis] = 0.0
            grid_v[i, j, k] = u

    @kernel
    def pull(x: Vectors, v: Vectors, c: Matrices, grid_v: GridVectors) -> None:
        p = wp.tid()
        base, f, weights = spline(x[p], grid_v.shape[0])
        velocity, gradient = wp.vec3(), wp.mat33()
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    weight = weights[i, 0] * weights[j, 1] * weights[k, 2]
                    share = weight * grid_v[base[0] + i, base[1] + j, base[2] + k]
                    velocity += share
                    gradient += wp.outer(share, wp.vec3(float(i), float(j), float(k)) - f)
        v[p] = velocity
        c[p] = 4.0 * float(grid_v.shape[0]) * gradient
        x[p] = x[p] + DT * velocity

    x, v, c = upload(data)
    strain = wp.array(np.tile(np.eye(3, dtype=np.float32), (size.count, 1, 1)), dtype=wp.mat33)
    grid_v, grid_m = empty_grid(size)

    def run() -> None:
        grid_v.zero_()
        grid_m.zero_()
        wp.launch(push, size.count, [x, v, c, strain, grid_v, grid_m])
        wp.launch(update, grid_m.shape, [grid_v, grid_m])
        wp.launch(pull, size.count, [x, v, c, grid_v])

    return Case(run, v.numpy)


def launch(size: Size, data: Arrays) -> Case:
    @kernel
    def run(out: Floats, value: float) -> None:
        out[wp.tid()] = value

    out = wp.zeros(1, dtype=float)
    return Case(lambda: wp.launch(run, 1, [out, 5.0]), out.numpy)
