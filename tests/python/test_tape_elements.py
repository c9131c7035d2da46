"""Python reads and writes single elements inside a tape."""

import numpy as np
import pytest
from gradients import add_squares, gradient, square, variable

import taichi_like as ti

pytestmark = pytest.mark.ti_init(default_fp=ti.f64)
budgets = pytest.mark.parametrize("budget", [None, 0])


def test_an_input_may_be_set_twice_or_entry_by_entry(arch):
    v, loss = ti.Vector.field(2, float, 2, needs_grad=True), variable(0)

    @ti.kernel
    def measure():
        loss[None] = v[0].norm_sqr() + v[1].norm_sqr()

    with ti.ad.Tape(loss):
        v[0][0], v[0][1] = 2, 3
        v[1] = [9, 9]
        v[1] = [4, 5]
        measure()
    assert v.grad.to_numpy().tolist() == [[4, 6], [8, 10]]


@budgets
def test_pythons_arithmetic_on_elements_is_followed(arch, budget):
    x, y, loss = variable([2, 3]), ti.field(float, 2), variable(0)

    def simulate():
        square(x, y)
        y[0] += 1
        y[1] = -y[0] * y[1] / 5 + 2 ** y[0] - 32
        add_squares(y, loss)
        loss[None] /= 8

    by_y = np.array([2 * 5 - 18 * (32 * np.log(2) - 9 / 5), 18]) / 8
    np.testing.assert_allclose(gradient(loss, x, simulate, memory_GB=budget), by_y * [4, 6])
    loss[None] = 0
    with ti.ad.FwdMode(loss, x, [1, 0]):
        simulate()
    assert (loss[None], loss.dual[None]) == pytest.approx((106 / 8, 4 * by_y[0]))


def test_python_may_copy_and_shift_vectors(arch):
    x, v, loss = variable([3]), ti.Vector.field(2, float, 2), variable(0)

    @ti.kernel
    def spread():
        v[1] = [x[0], x[0] ** 2]

    @ti.kernel
    def measure():
        loss[None] = v[0].sum()

    def simulate():
        spread()
        v[0] = v[1]
        v[0] += ti.Vector([1, 2])
        v[0] = 2 * v[0]
        kept = v[0]
        kept += 100
        v[0].x *= 5
        v[0][1] -= v[1][0]
        measure()

    assert (gradient(loss, x, simulate)[0], loss[None]) == (10 + 12 - 1, 40 + 22 - 3)
    for write in (
        lambda: v.__setitem__(1, v[1].normalized()),
        lambda: v.__setitem__(1, 2 * v[1] + 1),
        lambda: v.__setitem__(0, -v[1]),
        lambda: setattr(v[0], "xy", v[1].yx),
    ):
        with pytest.raises(ti.ad.NotDifferentiableError, match="whole vector"), ti.ad.Tape(loss):
            spread()
            write()
    with ti.ad.Tape(loss):
        spread()
        v[0].xy = v[1].y, v[1].x
        measure()
    assert x.grad[0] == 7


def test_an_element_that_python_keeps_or_passes_on_is_refused(arch):
    x, y, loss = variable([3]), ti.field(float, 1), variable(0)

    @ti.kernel
    def weigh(factor: float):
        loss[None] += factor * x[0]

    def write_late():
        seen = x[0]
        square(x, y)
        y[0] = seen

    for simulate in (lambda: weigh(2 * x[0]), write_late):
        with pytest.raises(ti.ad.NotDifferentiableError, match=r"elements.py:\d+: .* float\(\)"):
            gradient(loss, x, simulate)
    assert gradient(loss, x, lambda: weigh(float(x[0])))[0] == 3
