"""Times the adjoints of neural layers and stencils, each as a multiple of its kernel's time."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import taichi_like as ti

SAMPLES = 4096
CELLS = 512
LAUNCHES = 4


def random_field(*shape: int) -> Any:
    field = ti.field(ti.f32, shape, needs_grad=True)
    field.from_numpy(np.random.default_rng(0).uniform(-0.2, 0.2, shape).astype(np.float32))
    return field


def layer(form: str, width: int) -> Any:
    weights, bias = random_field(width, width), random_field(width)
    x, y = random_field(SAMPLES, width), random_field(SAMPLES, width)

    @ti.kernel
    def rows() -> None:
        for i in range(SAMPLES):
            for r in range(width):
                s = 0.0
                for k in range(width):
                    s += weights[r, k] * x[i, k]
                y[i, r] = ti.tanh(s + bias[r])

    @ti.kernel
    def ndrange() -> None:
        for i, r in ti.ndrange(SAMPLES, width):
            s = 0.0
            for k in range(width):
                s += weights[r, k] * x[i, k]
            y[i, r] = ti.tanh(s + bias[r])

    @ti.kernel
    def vector() -> None:
        for i in range(SAMPLES):
            inputs = ti.Vector([x[i, k] for k in ti.static(range(width))])
            for r in range(width):
                s = 0.0
                for k in range(width):
                    s += weights[r, k] * inputs[k]
                y[i, r] = ti.tanh(s + bias[r])

    @ti.kernel
    def summed() -> None:
        for i in range(SAMPLES):
            inputs = ti.Vector([ti.sin(x[i, 0] * (k + 1)) for k in ti.static(range(width))])
            total = 0.0
            for r in range(width):
                s = 0.0
                for k in range(width):
                    s += weights[r, k] * inputs[k]
                total += ti.tanh(s + bias[r])
            y[i, 0] = total

    return {"rows": rows, "ndrange": ndrange, "vector": vector, "summed": summed}[form]


def stencil(form: str) -> Any:
    new, old, speed = (random_field(CELLS, CELLS) for _ in range(3))
    scalar = random_field()
    inside = (1, CELLS - 1)

    @ti.func
    def laplacian(i: int, j: int) -> Any:
        return old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1] - 4 * old[i, j]

    @ti.kernel
    def wave() -> None:
        for i, j in ti.ndrange(inside, inside):
            new[i, j] = 2 * old[i, j] - new[i, j] + speed[i, j] * laplacian(i, j)

    @ti.kernel
    def tested() -> None:
        for i, j in new:
            if 0 < i < CELLS - 1 and 0 < j < CELLS - 1:
                new[i, j] = 2 * old[i, j] - new[i, j] + speed[i, j] * laplacian(i, j)

    @ti.kernel
    def uniform() -> None:
        for i, j in ti.ndrange(inside, inside):
            new[i, j] = 2 * old[i, j] - new[i, j] + scalar[None] * laplacian(i, j)

    @ti.kernel
    def heat() -> None:
        for i, j in ti.ndrange(inside, inside):
            new[i, j] = old[i, j] + 0.2 * laplacian(i, j)

    @ti.kernel
    def periodic() -> None:
        for i, j in new:
            across = old[(i - 1) % CELLS, j] + old[(i + 1) % CELLS, j]
            along = old[i, (j - 1) % CELLS] + old[i, (j + 1) % CELLS]
            new[i, j] = 2 * old[i, j] - new[i, j] + speed[i, j] * (across + along - 4 * old[i, j])

    @ti.kernel
    def clamped() -> None:
        for i, j in new:
            across = old[max(i - 1, 0), j] + old[min(i + 1, CELLS - 1), j]
            along = old[i, max(j - 1, 0)] + old[i, min(j + 1, CELLS - 1)]
            new[i, j] = 2 * old[i, j] - new[i, j] + speed[i, j] * (across + along - 4 * old[i, j])

    kernels = wave, tested, uniform, heat, periodic, clamped
    return {kernel.__name__: kernel for kernel in kernels}[form]


CASES: dict[str, Callable[[], Any]] = {
    **{
        f"layer {form} {width}": partial(layer, form, width)
        for form in ("rows", "ndrange", "vector", "summed")
        for width in (16, 32, 64)
    },
    **{
        f"stencil {form}": partial(stencil, form)
        for form in ("wave", "tested", "uniform", "heat", "periodic", "clamped")
    },
}


def seconds(launch: Callable[[], None]) -> float:
    began = time.perf_counter()
    for _ in range(LAUNCHES):
        launch()
    ti.sync()
    return (time.perf_counter() - began) / LAUNCHES


def best_seconds(kernel: Any, budget: float) -> tuple[float, float]:
    """Of the kernel and of its adjoint, which take turns so that noise falls on both."""
    forward, adjoint = seconds(kernel), seconds(kernel.grad)
    end = time.perf_counter() + budget
    while time.perf_counter() < end:
        forward, adjoint = min(forward, seconds(kernel)), min(adjoint, seconds(kernel.grad))
    return forward, adjoint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, help="of the CPU; all by default")
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    parser.add_argument("--seconds", type=float, default=1, help="of timing, for each case")
    options = parser.parse_args()
    threads = {"cpu_max_num_threads": options.threads} if options.threads else {}
    ti.init(arch=getattr(ti, options.arch), enable_fallback=False, **threads)
    print(f"{'case':20}{'kernel, us':>12}{'adjoint, us':>13}{'ratio':>8}")
    for name, make in CASES.items():
        if options.only not in name:
            continue
        forward, adjoint = best_seconds(make(), options.seconds)
        print(f"{name:20}{forward * 1e6:12.1f}{adjoint * 1e6:13.1f}{adjoint / forward:8.1f}")


if __name__ == "__main__":
    main()
