"""Kernels of any length, for compile_time.py. Each function makes one, of `n` unrolled parts."""

from collections.abc import Callable

from .language import ti

Kernel = Callable[[], None]
ELEMENTS = 1024


def arithmetic_steps(n: int) -> Kernel:
    x = ti.field(ti.f32, ELEMENTS)

    @ti.kernel
    def run():
        for i in x:
            value = x[i]
            for k in ti.static(range(n)):
                value = value * value * 0.25 + 1 / (k + 2)
            x[i] = value

    return run


def loads_and_stores(n: int) -> Kernel:
    x, y = ti.field(ti.f32, (n + 1, ELEMENTS)), ti.field(ti.f32, (n, ELEMENTS))

    @ti.kernel
    def run():
        for i in range(ELEMENTS):
            for k in ti.static(range(n)):
                y[k, i] = x[k, i] - x[k + 1, i]

    return run


def ifs(n: int) -> Kernel:
    x, y = ti.field(ti.f32, ELEMENTS), ti.field(ti.f32, (n, ELEMENTS))

    @ti.kernel
    def run():
        for i in x:
            value = x[i]
            for k in ti.static(range(n)):
                if value > 1 / (k + 2):
                    y[k, i] = value
                    value *= 0.5
                else:
                    value += 0.25
            x[i] = value

    return run


def inner_loops(n: int) -> Kernel:
    x, counts = ti.field(ti.f32, ELEMENTS), ti.field(ti.i32, n)

    @ti.kernel
    def run():
        for i in x:
            value = x[i]
            for k in ti.static(range(n)):
                for j in range(counts[k]):
                    value = value * 0.5 + j
            x[i] = value

    return run


def parallel_loops(n: int) -> Kernel:
    x = ti.field(ti.f32, (2, ELEMENTS))

    @ti.kernel
    def run():
        for k in ti.static(range(n)):
            for i in range(1, ELEMENTS - 1):
                x[k % 2, i] = (x[1 - k % 2, i - 1] + x[1 - k % 2, i + 1]) / (k + 2)

    return run


@ti.func
def turned(v: ti.math.vec3, axis: ti.math.vec3) -> ti.math.vec3:
    return (v + v.cross(axis)).normalized(1e-6)


def inlined_funcs(n: int) -> Kernel:
    x = ti.Vector.field(3, ti.f32, ELEMENTS)

    @ti.kernel
    def run():
        for i in x:
            v = x[i]
            for k in ti.static(range(n)):
                v = turned(v, ti.math.vec3(0.1, 0.2, 1 / (k + 2)))
            x[i] = v

    return run


def large_loops(n: int) -> Kernel:
    x = ti.Vector.field(3, ti.f32, (2, ELEMENTS))

    @ti.kernel
    def run():
        for k in ti.static(range(n)):
            for i in range(1, ELEMENTS - 1):
                v = x[k % 2, i - 1]
                for j in ti.static(range(12)):
                    v = turned(v, x[k % 2, i + j % 2] / (k + j + 2))
                x[1 - k % 2, i] = v

    return run


def sums(n: int) -> Kernel:
    x, totals = ti.field(ti.f32, ELEMENTS), ti.field(ti.f32, n)

    @ti.kernel
    def run():
        for i in x:
            for k in ti.static(range(n)):
                totals[k] += x[i] * k

    return run


def scatters(n: int) -> Kernel:
    x, grid = ti.field(ti.f32, ELEMENTS), ti.field(ti.f32, n + ELEMENTS)

    @ti.kernel
    def run():
        for i in x:
            for k in ti.static(range(n)):
                grid[int(x[i]) + k] += x[i] * k

    return run


def differentiated_products(n: int) -> Kernel:
    x = ti.field(ti.f32, (n + 1, ELEMENTS), needs_grad=True)
    y = ti.field(ti.f32, (n, ELEMENTS), needs_grad=True)

    @ti.kernel
    def run():
        for i in range(ELEMENTS):
            for k in ti.static(range(n)):
                y[k, i] = x[k, i] * x[k + 1, i]

    return run.grad


LENGTHS = {
    arithmetic_steps: 2000,
    loads_and_stores: 300,
    ifs: 200,
    inner_loops: 100,
    parallel_loops: 30,
    inlined_funcs: 100,
    sums: 200,
    scatters: 200,
    differentiated_products: 300,
}
