"""What autodiff tells its user: refusals, warnings and finite differences."""

import numpy as np
import pytest
from gradients import gradient, variable

import taichi_like as ti

pytestmark = pytest.mark.ti_init(default_fp=ti.f64)


def line_of(marker):
    with open(__file__) as source:
        return next(k for k, text in enumerate(source, 1) if text.rstrip().endswith(f"# {marker}"))


def test_what_cannot_be_differentiated_names_its_line(arch):
    x, loss, count = variable([1, 2]), variable(0), ti.field(int, ())

    @ti.kernel
    def noisy(harmless: ti.template()):
        noise = ti.random()  # random
        loss[None] = x[0] + noise if ti.static(harmless) else x[0] * noise

    @ti.kernel
    def appends():
        for i in x:
            slot = ti.atomic_add(count[None], 1)  # slot
            loss[None] += x[i] * slot

    @ti.kernel
    def product():
        for i in x:
            ti.atomic_mul(loss[None], x[i])  # product

    for run, words in [
        (appends, f":{line_of('slot')}: .* atomic"),
        (product, f":{line_of('product')}: .* product"),
    ]:
        with pytest.raises(ti.ad.NotDifferentiableError, match=rf"test_gradient_checks\.py{words}"):
            gradient(loss, x, run)
    assert gradient(loss, x, lambda: noisy(True)).tolist() == [1, 0]
    with pytest.raises(ti.ad.NotDifferentiableError, match=f":{line_of('random')}: .* random"):
        noisy.grad(False)


def test_bad_losses_and_seeds_are_explained(arch):
    x = variable([1, 2])
    for make, words in [
        (lambda: ti.ad.Tape(3.0), "a field of numbers, an ndarray or a tensor"),
        (lambda: ti.ad.Tape(x), "one number"),
        (lambda: ti.ad.Tape(ti.field(float, ())), "needs_grad=True"),
        (lambda: ti.ad.FwdMode(x, x), "needs 2 numbers"),
        (lambda: ti.ad.FwdMode(x, ti.field(float, ())), "needs_dual=True"),
    ]:
        with pytest.raises(Exception, match=rf"test_gradient_checks\.py:\d+: .*{words}"), make():
            pass

    field = ti.field(float)
    ti.root.dense(ti.i, 4).place(field)
    ti.root.dense(ti.i, 5).place(field.grad)
    with pytest.raises(ValueError, match="place both alike"):
        field.fill(1)


def test_the_new_value_of_an_update_in_place_has_its_gradient(arch, caplog):
    x, y, loss = variable([3, -2]), variable([0, 0]), variable(0)

    @ti.kernel
    def run():
        for i in x:
            x[i] = x[i] + 1
            doubled = x[i]
            for _ in range(i + 1):
                doubled *= 2
            x[i] = doubled
            y[i] = x[i] ** 2  # a temporary, which does not depend on its own old value
            loss[None] += y[i] ** 2
            y[i] = 0

    assert gradient(loss, x, run).tolist() == [2 * 4 * 8**3, 4 * 4 * (-4) ** 3]
    assert "overwrites" not in caplog.text


def test_an_update_in_place_warns_only_if_the_gradient_needs_the_old_value(arch, caplog):
    x = variable([3])

    @ti.kernel
    def update(power: ti.template()):
        for i in x:
            x[i] = 2 * x[i] ** power  # in place

    update.grad(1)
    assert "overwrites" not in caplog.text
    update.grad(2)
    assert f":{line_of('in place')}: kernel `update` overwrites" in caplog.text


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
def test_finite_differences_accept_a_right_gradient_and_catch_a_wrong_one(arch, dtype):
    x, y, loss = (ti.field(dtype, shape, needs_grad=True) for shape in (40, 40, ()))
    x.from_numpy(start := np.linspace(0.5, 1.5, 40, dtype=np.float32))

    @ti.kernel
    def simulate(is_wrong: ti.template()):
        for i in x:
            y[i] += ti.sin(x[i])
        for i in x:
            if ti.static(is_wrong):
                ti.stop_grad(y)
            loss[None] += y[i] ** 2

    (error,) = ti.ad.check_gradients(lambda: simulate(False), loss, [x])
    assert error < 2e-3
    np.testing.assert_allclose(x.grad.to_numpy(), np.sin(2 * start), atol=1e-6)
    np.testing.assert_allclose(y.to_numpy(), np.sin(start), atol=1e-6)
    with pytest.raises(ti.ad.GradientCheckError, match="differ"):
        gradient(loss, x, lambda: simulate(True), grad_check=[x])
    assert x.to_numpy().tolist() == start.tolist()


def test_a_while_that_overwrites_what_it_tests_needs_a_tape(arch, caplog):
    x, loss, rounds = variable([2, 3]), variable(0), ti.field(int, 2)

    @ti.kernel
    def measure():
        for i in x:
            value = x[i]
            while rounds[i] < 3:
                value *= 2
                rounds[i] += 1  # counted
            loss[None] += value

    assert gradient(loss, x, measure).tolist() == [8, 8]
    assert not caplog.text
    measure.grad()
    assert f":{line_of('counted')}: kernel `measure` overwrites" in caplog.text


def test_a_gradient_check_keeps_only_the_active_cells_of_a_sparse_field(arch):
    x, loss, grid = variable([2, 3]), variable(0), ti.Vector.field(2, float)
    blocks = ti.root.pointer(ti.ijk, 32).pointer(ti.ijk, 32).dense(ti.ijk, 8)
    blocks.place(grid, grid.grad, offset=(-5, 0, 0))
    grid[-5, 0, 0] = [1, 4]

    @ti.kernel
    def simulate():
        for i in x:
            grid[4000 * i - 5, 0, 0].x += x[i]
        for cell in ti.grouped(grid):
            loss[None] += grid[cell].norm_sqr()

    assert ti.ad.check_gradients(simulate, loss, [x])[0] < 1e-6
    assert (loss[None], x.grad.to_numpy().tolist()) == (34, [6, 6])
    assert (list(grid[-5, 0, 0]), list(grid[3995, 0, 0])) == ([3, 4], [3, 0])


def test_a_sparse_parameter_can_be_checked(arch):
    x, loss = ti.field(float), variable(0)
    ti.root.pointer(ti.i, 4).place(x, x.grad)
    x[2] = 3

    @ti.kernel
    def simulate():
        for i in x:
            loss[None] += x[i] ** 2

    assert ti.ad.check_gradients(simulate, loss, [x])[0] < 1e-6
    assert x.grad.to_numpy().tolist() == [0, 0, 6, 0]
