"""Short loops in the forms that programs often have, each with NumPy's answer.

`n` is the side of a square grid. Running one again gives the same result.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .language import field_of, ti


class Idiom(NamedTuple):
    run: Callable[[], Any]
    output: Any
    expected: np.ndarray


IDIOMS: dict[str, Callable[[int], Idiom]] = {}


def idiom(make: Callable[[int], Idiom]) -> Callable[[int], Idiom]:
    IDIOMS[make.__name__] = make
    return make


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(sum(shape)).random(shape, np.float32)


def blurred(a: np.ndarray) -> np.ndarray:
    return np.pad(a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:], 1) / 4


@ti.func
def mean_around(a: ti.template(), i: int, j: int) -> float:
    return (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) / 4


@idiom
def nested_stencil(n: int) -> Idiom:
    a, b = field_of(noise(n, n)), ti.field(float, (n, n))

    @ti.kernel
    def run():
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                b[i, j] = mean_around(a, i, j)

    return Idiom(run, b, blurred(noise(n, n)))


@idiom
def stencil_by_columns(n: int) -> Idiom:
    a, b = field_of(noise(n, n)), ti.field(float, (n, n))

    @ti.kernel
    def run():
        for j, i in ti.ndrange((1, n - 1), (1, n - 1)):
            b[i, j] = mean_around(a, i, j)

    return Idiom(run, b, blurred(noise(n, n)))


@idiom
def serial_stencil(n: int) -> Idiom:
    a, b = field_of(noise(n, n)), ti.field(float, (n, n))

    @ti.kernel
    def run():
        ti.loop_config(serialize=True)
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                b[i, j] = mean_around(a, i, j)

    return Idiom(run, b, blurred(noise(n, n)))


@idiom
def double_buffer(n: int) -> Idiom:
    both = field_of(np.stack([noise(n, n), np.zeros((n, n), np.float32)]))

    @ti.kernel
    def step(old: int):
        for i, j in ti.ndrange((1, n - 1), (1, n - 1)):
            across = both[old, i - 1, j] + both[old, i + 1, j]
            both[1 - old, i, j] = (across + both[old, i, j - 1] + both[old, i, j + 1]) / 4

    return Idiom(lambda: step(0), both, np.stack([noise(n, n), blurred(noise(n, n))]))


@idiom
def nested_sum(n: int) -> Idiom:
    a, total = field_of(noise(n, n)), ti.field(float, ())

    @ti.kernel
    def run():
        total[None] = 0
        for i in range(n):
            for j in range(n):
                total[None] += a[i, j] ** 2

    return Idiom(run, total, (noise(n, n) ** 2).sum())


@idiom
def matrix_times_vector(n: int) -> Idiom:
    a, x, y = field_of(noise(n, n)), field_of(noise(n)), ti.field(float, n)

    @ti.kernel
    def run():
        for i in range(n):
            total = 0.0
            for j in range(n):
                total += a[i, j] * x[j]
            y[i] = total

    return Idiom(run, y, noise(n, n) @ noise(n))


@idiom
def normalised_rows(n: int) -> Idiom:
    a, b = field_of(noise(n, n)), ti.field(float, (n, n))

    @ti.kernel
    def run():
        for i in range(n):
            largest = 0.0
            for j in range(n):
                largest = max(largest, a[i, j])
            for j in range(n):
                b[i, j] = a[i, j] / largest

    return Idiom(run, b, noise(n, n) / noise(n, n).max(axis=1, keepdims=True))


@idiom
def running_sums(n: int) -> Idiom:
    a, b = field_of(noise(n, n)), ti.field(float, (n, n))

    @ti.kernel
    def run():
        for i in range(n):
            b[i, 0] = a[i, 0]
            for j in range(1, n):
                b[i, j] = b[i, j - 1] + a[i, j]

    return Idiom(run, b, noise(n, n).cumsum(axis=1))


@idiom
def nested_product(n: int) -> Idiom:
    m = n // 2
    a, c = field_of(noise(m, m)), ti.field(float, (m, m))

    @ti.kernel
    def run():
        for i in range(m):
            for j in range(m):
                c[i, j] = 0
                for k in range(m):
                    c[i, j] += a[i, k] * a[k, j]

    return Idiom(run, c, noise(m, m) @ noise(m, m))


@idiom
def row_products(n: int) -> Idiom:
    m = n // 2
    a, c = field_of(noise(m, m)), ti.field(float, (m, m))

    @ti.kernel
    def run():
        for i, j in c:
            total = 0.0
            for k in range(m):
                total += a[i, k] * a[j, k]
            c[i, j] = total

    return Idiom(run, c, noise(m, m) @ noise(m, m).T)


@idiom
def nearest_centre(n: int) -> Idiom:
    points, centres = noise(8 * n, 64), noise(32, 64)
    least = ti.field(float, len(points))

    @ti.kernel
    def find(x: ti.types.ndarray(), c: ti.types.ndarray()):
        for i in range(x.shape[0]):
            least[i] = 1e9
            for k in range(c.shape[0]):
                distance = 0.0
                for d in range(x.shape[1]):
                    distance += (x[i, d] - c[k, d]) ** 2
                least[i] = min(least[i], distance)

    expected = ((points[:, None] - centres) ** 2).sum(axis=2).min(axis=1)
    return Idiom(lambda: find(points, centres), least, expected)


@idiom
def colour_image(n: int) -> Idiom:
    image, grey = (255 * noise(n, n, 3)).astype(np.uint8), ti.field(float, (n, n))

    @ti.kernel
    def convert(rgb: ti.types.ndarray()):
        for i, j in grey:
            grey[i, j] = 0.3 * rgb[i, j, 0] + 0.6 * rgb[i, j, 1] + 0.1 * rgb[i, j, 2]

    return Idiom(lambda: convert(image), grey, image @ [0.3, 0.6, 0.1])


@idiom
def walls(n: int) -> Idiom:
    m = n // 4
    a = field_of(noise(m, m, m))

    @ti.kernel
    def run():
        for i, j in ti.ndrange(m, m):
            a[i, j, 0] = a[i, j, 1]
            a[i, j, m - 1] = a[i, j, m - 2]

    return Idiom(run, a, np.pad(noise(m, m, m)[..., 1:-1], [(0, 0), (0, 0), (1, 1)], "edge"))


@idiom
def pairs_once(n: int) -> Idiom:
    x, force = field_of(noise(2 * n, 2), 1), ti.Vector.field(2, float, 2 * n)

    @ti.kernel
    def run():
        force.fill(0)
        for i in range(2 * n):
            for j in range(i):
                d = x[j] - x[i]
                pull = d / (d.norm_sqr() + 1)
                force[i] += pull
                force[j] -= pull

    d = noise(2 * n, 2) - noise(2 * n, 2)[:, None]
    return Idiom(run, force, (d / ((d**2).sum(axis=2, keepdims=True) + 1)).sum(axis=1))


@idiom
def neighbour_lists(n: int) -> Idiom:
    count, rng = 16 * n, np.random.default_rng(0)
    table, lengths = rng.integers(0, count, (count, 48), np.int32), rng.integers(10, 48, count)
    near, length, x = (
        field_of(table),
        field_of(lengths.astype(np.int32)),
        field_of(noise(count, 3), 1),
    )
    force = ti.Vector.field(3, float, count)

    @ti.kernel
    def run():
        for i in x:
            total = ti.Vector([0.0, 0.0, 0.0])
            for k in range(length[i]):
                d = x[near[i, k]] - x[i]
                total += d * (1 - d.norm()) ** 2
            force[i] = total

    d = noise(count, 3)[table] - noise(count, 3)[:, None]
    weights = (1 - np.linalg.norm(d, axis=2)) ** 2 * (np.arange(48) < lengths[:, None])
    return Idiom(run, force, (d * weights[..., None]).sum(axis=1))


@idiom
def trial_division(n: int) -> Idiom:
    is_prime = ti.field(int, n * n)

    @ti.kernel
    def run():
        for number in range(2, n * n):
            is_prime[number] = 1
            divisor = 2
            while divisor * divisor <= number:
                if number % divisor == 0:
                    is_prime[number] = 0
                    break
                divisor += 1

    sieve = np.arange(n * n) >= 2
    for divisor in range(2, n):
        sieve[2 * divisor :: divisor] = False
    return Idiom(run, is_prime, sieve)


@idiom
def through_a_permutation(n: int) -> Idiom:
    order = np.random.default_rng(0).permutation(n * n // 4).astype(np.int32)
    slots, angle = field_of(order), field_of(noise(len(order)))
    state = ti.Vector.field(2, float, len(order))

    @ti.kernel
    def run():
        for k in slots:
            p = slots[k]
            state[p] = [ti.cos(angle[p]), ti.sin(angle[p])]
            state[p] *= ti.exp(state[p].x)

    c, s = np.cos(noise(len(order))), np.sin(noise(len(order)))
    return Idiom(run, state, np.stack([c, s], axis=1) * np.exp(c)[:, None])
