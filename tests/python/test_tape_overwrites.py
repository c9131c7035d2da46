"""A tape gives the true gradient of what overwrites its state, or an error."""

import threading

import numpy as np
import pytest
from gradients import add_squares, gradient, square, variable

import taichi_like as ti

pytestmark = pytest.mark.ti_init(default_fp=ti.f64)
budgets = pytest.mark.parametrize("budget", [None, 0])


@ti.kernel
def square_array(source: ti.template(), target: ti.types.ndarray()):
    for i in source:
        target[i] = source[i] ** 2


@ti.kernel
def add_array(values: ti.types.ndarray(), loss: ti.template()):
    for i in values:
        loss[None] += values[i] ** 2


@budgets
def test_swapped_buffers_end_with_their_last_values(arch, budget):
    x, other, loss = variable([1.01, 0.99]), ti.field(float, 2), variable(0)

    def simulate():
        old, new = x, other
        for _ in range(5):
            square(old, new)
            old, new = new, old
        add_squares(old, loss)

    start = x.to_numpy()
    np.testing.assert_allclose(gradient(loss, x, simulate, memory_GB=budget), 64 * start**63)
    np.testing.assert_allclose([x.to_numpy(), other.to_numpy()], [start**16, start**32])


@budgets
def test_a_sweep_reads_both_old_and_new_values(arch, budget):
    x, loss = variable([2, 3, 5]), variable(0)

    @ti.kernel
    def sweep(end: int):
        ti.loop_config(serialize=True)
        for i in range(1, end):
            x[i] *= x[i - 1]
        loss[None] = x[end - 1]

    found = gradient(loss, x, lambda: (sweep(3), sweep(3)), memory_GB=budget)
    assert loss[None] == 2**3 * 3**2 * 5
    assert found.tolist() == [3 * 360 / 2, 2 * 360 / 3, 360 / 5]


@budgets
def test_controls_from_python_count_as_each_launch_saw_them(arch, budget):
    x, loss, knob, dial = variable([1]), variable(0), ti.field(float, 1), np.zeros(1)

    @ti.kernel
    def push(dial: ti.types.ndarray()):
        x[0] *= knob[0] * dial[0]
        loss[None] = x[0]

    def simulate():
        for step in range(1, 5):
            knob.from_numpy(np.array([step])) if step % 2 else knob.__setitem__(0, step)
            dial[0] = step + 1
            push(dial)
        dial[0] = -1

    assert gradient(loss, x, simulate, memory_GB=budget)[0] == 24 * 120
    assert (knob[0], dial[0]) == (4, -1)


def test_the_hosts_first_write_sets_an_input_and_a_later_one_a_constant(arch):
    x, loss = variable([0, 0]), variable(0)
    with ti.ad.Tape(loss):
        x.from_numpy(np.array([2.0, 3.0]))
        add_squares(x, loss)
        x[0] = 10
        add_squares(x, loss)
    assert x.grad.to_numpy().tolist() == [4, 12]


@budgets
def test_random_numbers_are_those_that_were_drawn(arch, budget):
    x, loss = variable(np.ones(8)), variable(0)

    @ti.kernel
    def shake():
        for i in x:
            x[i] *= 0.5 + ti.random()

    found = gradient(
        loss, x, lambda: [*(shake() for _ in range(20)), add_squares(x, loss)], memory_GB=budget
    )
    np.testing.assert_allclose(found, 2 * x.to_numpy() ** 2)


@budgets
@pytest.mark.parametrize("has_gradient", [False, True])
def test_a_grid_is_deactivated_at_every_step(arch, budget, has_gradient):
    x, loss, grid = variable([2, 3]), variable(0), ti.field(float)
    blocks = ti.root.pointer(ti.i, 64)
    blocks.dense(ti.i, 4).place(grid, *([grid.grad] if has_gradient else []))

    @ti.kernel
    def scatter(step: int):
        for i in x:
            grid[8 * step + 5 * i] += step * x[i]

    def simulate():
        for step in range(1, 4):
            blocks.deactivate_all()
            scatter(step)
            add_squares(grid, loss)

    assert gradient(loss, x, simulate, memory_GB=budget).tolist() == [14 * 4, 14 * 6]
    assert np.flatnonzero(grid.to_numpy()).tolist() == [24, 29]


@budgets
def test_a_list_that_is_filled_in_any_order_is_not_filled_again(arch, budget):
    x, loss = variable(np.linspace(0.5, 1, 500)), variable(0)
    slots, count = ti.field(int, 500), ti.field(int, ())

    @ti.kernel
    def enlist():
        count[None] = 0
        for i in x:
            slots[ti.atomic_add(count[None], 1)] = i

    @ti.kernel
    def bend():
        for k in slots:
            x[slots[k]] = x[slots[k]] ** 2

    def simulate():
        for _ in range(3):
            enlist()
            bend()
        add_squares(x, loss)

    start = x.to_numpy()
    np.testing.assert_allclose(gradient(loss, x, simulate, memory_GB=budget), 16 * start**15)


@pytest.mark.parametrize("make", [lambda: ti.ndarray(float, 2), lambda: np.zeros(2)])
def test_an_array_on_the_way_gets_a_hidden_derivative(arch, make):
    x, loss, between = variable([2, 3]), variable(0), make()

    def simulate():
        square_array(x, between)
        add_array(between, loss)

    for _ in range(2):
        assert gradient(loss, x, simulate).tolist() == [32, 108]
    with ti.ad.FwdMode(loss, x, [1, 0]):
        simulate()
    assert loss.dual[None] == 32
    assert getattr(between, "grad", None) is None


def test_what_a_constant_step_stores_has_no_gradient(arch):
    x, y, loss = variable([2]), ti.field(float, 1), variable(0)

    def simulate():
        square(x, y)
        ti.ad.no_grad(square)(x, y)
        add_squares(y, loss)

    assert gradient(loss, x, simulate)[0] == 0


def test_a_tape_clears_the_gradients_of_its_ndarrays(arch):
    x, loss = ti.ndarray(float, 1, needs_grad=True), variable(0)
    x[0] = 3
    for clears, expected in (True, 6), (True, 6), (False, 12):
        assert gradient(loss, x, lambda: add_array(x, loss), clear_gradients=clears)[0] == expected


def test_a_replaced_gradient_finds_the_fields_as_its_step_left_them(arch):
    x, y, loss = variable([3]), variable([0]), variable(0)
    step = ti.ad.grad_replaced(lambda: square(x, y))
    ti.ad.grad_for(step)(lambda: square.grad(x, y))
    assert gradient(loss, x, lambda: (step(), x.fill(0), add_squares(y, loss)))[0] == 4 * 27


def test_a_returned_number_may_be_looked_at_but_not_passed_on(arch):
    x, y, loss = variable([3]), variable([0]), variable(0)

    @ti.kernel
    def norm() -> float:
        return x[0] ** 2

    @ti.kernel
    def weigh(factor: float):
        loss[None] += factor * x[0]

    for passes in (lambda: weigh(norm()), lambda: weigh(1 / norm()), lambda: y.fill(norm())):
        with pytest.raises(ti.ad.NotDifferentiableError, match=r"kernel `norm` .* keep it in a"):
            gradient(loss, x, passes)
    assert gradient(loss, x, lambda: norm() > 1 and weigh(2))[0] == 2
    assert gradient(loss, x, lambda: weigh(ti.ad.no_grad(norm)()))[0] == 9


def test_a_value_from_another_thread_is_not_taken_for_a_constant(arch):
    x, y, loss = variable([3]), ti.field(float, 1), variable(0)

    def simulate():
        other = threading.Thread(target=square, args=(x, y))
        other.start()
        other.join()
        add_squares(y, loss)

    with pytest.raises(ti.ad.NotDifferentiableError, match="another thread computed"):
        gradient(loss, x, simulate)


def test_the_host_may_not_change_an_array_that_carries_a_derivative(arch):
    x, loss, between = variable([2, 3]), variable(0), np.zeros(2)
    with pytest.raises(ti.ad.NotDifferentiableError, match="changed by the host"), ti.ad.Tape(loss):
        square_array(x, between)
        between *= 2
        add_array(between, loss)


def test_the_hosts_copy_of_a_step_is_not_taken_for_a_constant(arch):
    x, loss, old, new = variable([0]), variable(0), np.ones(2), np.zeros(2)

    @ti.kernel
    def advance(old: ti.types.ndarray(), new: ti.types.ndarray()):
        for i in old:
            new[i] = old[i] + x[0]
            loss[None] += new[i]

    assert gradient(loss, x, lambda: (advance(old, new), advance(old, new)))[0] == 4
    x[0] = 1
    with pytest.raises(ti.ad.NotDifferentiableError, match="Swap the two"), ti.ad.Tape(loss):
        advance(old, new)
        old[:] = new
        advance(old, new)


def test_a_tape_with_a_failed_launch_gives_no_gradient():
    ti.init(ti.cpu, default_fp=ti.f64)  # a GPU's launch has ended before its fault is known
    x, loss = variable([2]), variable(0)

    @ti.kernel
    def stray(i: int):
        x[i] = x[0] ** 2

    def simulate():
        with pytest.raises(ti.TaichiAssertionError):
            stray(5)
        add_squares(x, loss)

    with pytest.raises(ti.ad.NotDifferentiableError, match="`stray` failed inside it"):
        gradient(loss, x, simulate)


def test_a_length_of_zero_has_a_derivative_of_zero(arch):
    x, loss = variable([0, 3]), variable(0)

    @ti.kernel
    def measure():
        for i in x:
            loss[None] += ti.Vector([3 * x[i], 4 * x[i]]).norm() + x[i]

    assert gradient(loss, x, measure).tolist() == pytest.approx([1, 6])
