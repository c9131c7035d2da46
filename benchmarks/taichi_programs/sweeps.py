"""Steps of stencils between two buffers, as programs usually write them."""

from collections.abc import Callable
from typing import Any

from .language import ti

Step = Callable[[float], None]  # takes two sweeps, at this rate


def swapping(sweep: Any, u: Any, v: Any, edges: Any = None) -> Step:
    @ti.kernel
    def start():
        for cell in ti.grouped(u):
            u[cell] = ti.random()

    def step(rate: float) -> None:
        for old, new in ((u, v), (v, u)):
            sweep(old, new, rate)
            if edges:
                edges(new)

    start()
    return step


def plate(n: int, element: Any = ti.f32, insulated: bool = False) -> Step:
    @ti.kernel
    def heat(u: ti.template(), v: ti.template(), rate: ti.f32):
        for i, j in u:
            if 0 < i < n - 1 and 0 < j < n - 1:
                around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                v[i, j] = u[i, j] + rate * (around - 4 * u[i, j])

    @ti.kernel
    def insulate(u: ti.template()):
        for k in range(1, n - 1):
            u[0, k], u[n - 1, k] = u[1, k], u[n - 2, k]
        for k in range(n):
            u[k, 0], u[k, n - 1] = u[k, 1], u[k, n - 2]

    u, v = ti.field(element, (n, n)), ti.field(element, (n, n))
    return swapping(heat, u, v, insulate if insulated else None)


def cube(n: int) -> Step:
    @ti.kernel
    def heat(u: ti.template(), v: ti.template(), rate: ti.f32):
        for i, j, k in ti.ndrange((1, n - 1), (1, n - 1), (1, n - 1)):
            around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
            around += u[i, j, k - 1] + u[i, j, k + 1]
            v[i, j, k] = u[i, j, k] + rate * (around - 6 * u[i, j, k])

    return swapping(heat, ti.field(ti.f32, (n, n, n)), ti.field(ti.f32, (n, n, n)))


def waves(n: int) -> Step:
    """Two fields that update each other in place, on a periodic grid."""
    height, speed = ti.field(ti.f32, (n, n)), ti.field(ti.f32, (n, n))

    @ti.kernel
    def advance(rate: ti.f32):
        for i, j in height:
            around = height[(i - 1) % n, j] + height[(i + 1) % n, j]
            around += height[i, (j - 1) % n] + height[i, (j + 1) % n]
            speed[i, j] += rate * (around - 4 * height[i, j])
        for i, j in height:
            height[i, j] += speed[i, j]

    height[n // 2, n // 2] = 1
    return advance
