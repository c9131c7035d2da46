"""A variable that starts as a literal takes the wider type that its uses need."""

import numpy as np
import pytest

import taichi_like as ti

f64 = ti.f64


@ti.func
def tenth_unless_positive(x):
    if x <= 0:
        return 0.1
    return x


def test_a_variable_that_starts_as_a_literal_keeps_digits(arch):
    x = ti.field(f64, 4)
    x.fill(0.1)

    @ti.kernel
    def compute(n: int) -> tuple[f64, f64, f64, f64, f64, f64, f64]:
        total, spelled, highest, pair = 0.0, 0, 0.0, ti.Vector([0.0, 0.0])
        for i in x:
            total += x[i]
            pair += x[i]
        chosen, down = 0.3, ti.Vector([0, -0.1])
        if n > 0:
            spelled = spelled + x[0] + x[1]
            highest = max(highest, x[0])
            chosen = 0.1
        doubled = 2 * chosen
        early = tenth_unless_positive(-x[0])
        return total, pair.y, spelled, highest, doubled, (down * x[0]).y, early

    np.testing.assert_allclose(compute(1), [0.4, 0.4, 0.2, 0.1, 0.2, -0.01, 0.1], 1e-15)


def test_an_integer_that_is_added_to_takes_the_wider_type(arch):
    @ti.kernel
    def compute(x: float, big: ti.i64) -> tuple[float, float, float, float, ti.i64]:
        halves, less, pair, highest, count = 0, 1, ti.Vector([0, 0]), 0, 0
        for _ in range(3):
            halves += 0.5
            less -= x
            pair += ti.Vector([x, 1])
            ti.atomic_max(highest, x)
            count += big
        return halves, less, pair.x, highest, count

    assert compute(0.25, 2**40) == (1.5, 0.25, 0.75, 0.25, 3 * 2**40)


@pytest.mark.filterwarnings("ignore:.*fraction")
def test_an_integer_that_must_stay_one_truncates(arch):
    table = ti.field(float, 8)
    table.from_numpy(np.arange(8, dtype=np.float32))

    @ti.kernel
    def compute(x: float) -> tuple[float, float, float, float]:
        slot, total = 1, 0
        slot += x
        total += x
        floored, halved = 0, 5
        floored = x
        halved /= 2
        return table[slot], total, floored, halved

    assert compute(2.5) == (3, 2.5, 2, 2)


def test_an_integer_that_keeps_a_product_or_a_maximum_of_floats_is_a_float(arch):
    x = ti.field(float, 3)
    x.from_numpy(np.array([0.5, 2.5, 1.5], np.float32))

    @ti.kernel
    def compute() -> tuple[float, float]:
        product, highest = 1, 0
        for i in x:
            product *= x[i]
            if x[i] > highest:
                highest = x[i]
        return product, highest

    assert compute() == (1.875, 2.5)


def test_a_comparison_that_is_added_to_counts(arch):
    @ti.kernel
    def compute(a: float) -> int:
        count = a < 0
        count += a < 1
        return count

    assert compute(-2) == 2


def test_a_number_that_keeps_changing_keeps_its_digits(arch):
    settings = {"step": 0.0}

    @ti.kernel
    def advance(x: f64) -> tuple[f64, f64]:
        total = settings["step"]
        total += x
        return x * settings["step"], total

    for step in (0.1, 0.2, 0.3, 0.7, 0.9):
        settings["step"] = step
        assert advance(1) == (step, step + 1)
