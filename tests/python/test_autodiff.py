"""The derivatives of kernels, in reverse and forward mode."""

import gc
import re

import numpy as np
import pytest
from gradients import gradient, variable

import taichi_like as ti

pytestmark = pytest.mark.ti_init(default_fp=ti.f64)


def test_loops_of_every_length_around_the_tapes_blocks(arch):
    lengths = np.array([0, 1, 15, 16, 17, 31, 32, 33, 255, 256, 257, 4095, 4096, 4097, 70000])
    rate, by_for, by_while = (variable(1 + 0.5 / (lengths + 1)) for _ in range(3))

    @ti.kernel
    def grow(trips: ti.types.ndarray()):
        for i in rate:
            a = rate[i]
            for _ in range(-3, trips[i] - 3):
                a *= rate[i]
            by_for[i] = a
            b, left = rate[i], trips[i]
            while left > 0:
                b *= rate[i]
                left -= 1
            by_while[i] = b

    grow(lengths.astype(np.int32))
    for output in (by_for, by_while):
        ti.ad.clear_all_gradients()
        output.grad.fill(1)
        grow.grad(lengths.astype(np.int32))
        expected = (lengths + 1) * rate.to_numpy() ** lengths
        np.testing.assert_allclose(rate.grad.to_numpy(), expected, rtol=1e-9)


@pytest.mark.ti_archs("cpu")
def test_a_loop_whose_length_has_seven_digits(arch):
    trips = 2**24 + 40
    rate, loss = variable(1 + 1e-8), variable(0)

    @ti.kernel
    def grow():
        value = 1.0
        ti.loop_config(serialize=True)
        for _ in range(trips):
            value *= rate[None]
        loss[None] = value

    assert gradient(loss, rate, grow) == pytest.approx(trips * rate[None] ** (trips - 1), rel=1e-7)


def test_serial_code_and_reductions_between_parallel_loops(arch):
    x, loss = variable(np.linspace(-1, 2, 5000)), variable(0)

    @ti.kernel
    def log_sum_exp():
        largest = -1e30
        for i in x:
            ti.atomic_max(largest, x[i])
        total = 0.0
        for i in x:
            total += ti.exp(x[i] - largest)
        loss[None] = ti.log(total) + largest

    weights = np.exp(x.to_numpy())
    np.testing.assert_allclose(gradient(loss, x, log_sum_exp), weights / weights.sum(), atol=1e-12)


def test_a_tied_maximum_and_a_contested_store_pass_the_gradient_once(arch):
    x, top, last, loss = variable(np.ones(3000)), variable(0), variable(0), variable(0)

    @ti.kernel
    def compete():
        for i in x:
            ti.atomic_max(top[None], x[i])
            last[None] = x[i]
        loss[None] = top[None] + 10 * last[None]

    assert gradient(loss, x, compete).sum() == 11


@pytest.mark.ti_archs("cpu")
def test_a_short_sweep_in_place_is_undone_in_the_opposite_order(arch):
    x = variable(np.ones(9))

    @ti.kernel
    def sweep():
        for i in range(8):
            x[i + 1] = 2 * x[i]

    sweep()
    x.grad[8] = 1
    sweep.grad()
    assert x.grad.to_numpy().tolist() == [256] + [0] * 8


def test_ties_and_unused_infinite_slopes(arch):
    x, loss = variable(np.zeros(4)), variable(0)

    @ti.kernel
    def at_zero():
        loss[None] = max(0.0, x[0]) + max(x[1], 0.0) + x[2] ** 1.5
        length = ti.sqrt(x[3] * x[3])
        if length > 0:
            loss[None] += 1 / length

    assert gradient(loss, x, at_zero).tolist() == [1, 0, 0, 0]


@pytest.mark.ti_init(default_fp=ti.f32)
@pytest.mark.parametrize("threads", [1, 3])
def test_a_stencil_and_a_gather_over_time_steps(arch, threads):
    ti.init(arch, cpu_max_num_threads=threads, enable_fallback=False)
    steps, n = 5, 20000
    u = ti.field(float, (steps, n), offset=(-1, 0), needs_grad=True)
    source = ti.field(int, n)
    source.from_numpy(picks := np.random.default_rng(0).integers(0, n, n))

    @ti.kernel
    def step(t: int):
        for i in range(1, n - 1):
            u[t + 1, i] = u[t, i - 1] + 2 * u[t, i + 1] + u[t, source[i]] - u[t - 1, i]

    expected = np.zeros((steps, n))
    expected[-1] = np.arange(n) % 7
    u.grad.from_numpy(expected)
    for t in reversed(range(steps - 2)):
        step.grad(t)
        later = expected[t + 2, 1:-1].copy()
        expected[t + 2, 1:-1] = 0
        expected[t + 1, :-2] += later
        expected[t + 1, 2:] += 2 * later
        np.add.at(expected[t + 1], picks[1:-1], later)
        expected[t, 1:-1] -= later
    np.testing.assert_array_equal(u.grad.to_numpy(), expected)
    if arch == ti.cpu:
        assert not re.search(r"atomic add @", step.grad.inspect(0).ir)


def test_an_adjoint_uses_lanes_as_its_kernel_does(arch):
    x, y = variable(np.ones(4096)), variable(np.ones(4096))

    @ti.kernel
    def iterate(n: int):
        for i in x:
            value = x[i]
            for _ in range(n):
                value = ti.sin(value)
            y[i] = value

    lanes = iterate.inspect(3).loops[0].lanes
    assert (iterate.grad.inspect(3).loops[0].lanes > 1) == (lanes > 1)


def test_a_linear_sum_needs_no_tape(arch):
    x, y = variable(np.ones(64)), variable(np.ones(64))

    @ti.kernel
    def sums(n: int):
        for i in x:
            total = 0.0
            for j in range(n):
                total += ti.sin(x[j])
            y[i] = total

    assert "local" not in sums.grad.inspect(64).ir


def test_ndarrays_with_and_without_gradients_share_a_kernel(arch):
    @ti.kernel
    def dot(a: ti.types.ndarray(), b: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in a:
            out[None] += a[i] * b[i]

    a, loss = ti.ndarray(float, 50, needs_grad=True), ti.ndarray(float, (), needs_grad=True)
    a.from_numpy(values := np.arange(50.0))
    for other, expected in [(values[::-1], values[::-1]), (a, 2 * values)]:
        a.grad.fill(0)
        assert gradient(loss, a, lambda b=other: dot(a, b, loss)).tolist() == expected.tolist()

    a.grad = ti.ndarray(float, 49)
    with pytest.raises(ValueError, match=r"'a' of dot needs an array with a \.grad of its own"):
        dot.grad(a, a, loss)


def test_any_array_with_a_grad_attribute_is_differentiated(arch):
    class Tracked(np.ndarray):
        pass

    @ti.kernel
    def square(a: ti.types.ndarray(), b: ti.types.ndarray()):
        for i in a:
            b[i] = a[i] ** 2

    a, b = np.arange(4.0).view(Tracked), np.zeros(4).view(Tracked)
    a.grad, b.grad = np.zeros(8)[::2], np.ones(4)
    square.grad(a, b=b)
    assert (a.grad.tolist(), b.grad.tolist()) == ([0, 2, 4, 6], [0] * 4)


def test_gradients_placed_after_a_kernel_was_differentiated_count(arch):
    x, loss = ti.field(float, 3), variable(0)

    @ti.kernel
    def total():
        for i in x:
            loss[None] += 2 * x[i]

    with ti.ad.Tape(loss):
        total()
    ti.root.lazy_grad()
    assert gradient(loss, x, total).tolist() == [2, 2, 2]


def test_a_field_that_only_a_kernel_holds_keeps_its_gradient(arch):
    x, loss = variable(2), variable(0)
    holder = [variable(0)]

    @ti.kernel
    def through():
        middle = ti.static(holder.pop())
        middle[None] = 3 * x[None]
        for _ in range(1):
            loss[None] += middle[None]

    through()
    gc.collect()
    assert gradient(loss, x, through) == 3


def test_stop_grad_stays_in_a_branch_that_constants_choose(arch):
    x, loss = ti.field(float, (), needs_grad=True), ti.field(float, (), needs_grad=True)
    x[None] = 3

    @ti.kernel
    def run():
        on = 1
        if on:
            ti.stop_grad(x)
            loss[None] += x[None]
        if True:
            ti.stop_grad(x)
        loss[None] += x[None] ** 2

    with ti.ad.Tape(loss):
        run()
    assert (loss[None], x.grad[None]) == (12, 6)


def test_stop_grad_covers_its_whole_block_and_no_other(arch):
    x, loss = variable([2]), variable(0)

    @ti.kernel
    def partly():
        for i in x:
            loss[None] += 10 * x[i]
            ti.stop_grad(x)
        loss[None] += x[0]

    assert gradient(loss, x, partly).tolist() == [1]
    with ti.ad.FwdMode(loss, x):
        partly()
    assert loss.dual[None] == 1


def test_forward_mode_keeps_results_prints_and_random_numbers(arch, capfd):
    def run(mode):
        ti.init(arch, default_fp=ti.f64, enable_fallback=False)
        x, y = variable(2), variable(0)

        @ti.kernel
        def noisy() -> float:
            ti.random()
            y[None] = x[None] * ti.random()
            print("ran")
            return y[None]

        if not mode:
            return noisy()
        with ti.ad.FwdMode(y, x):
            value = noisy()
        assert (y.dual[None], x.dual[None]) == (value / 2, 0)
        return value

    assert run(True) == run(False)
    assert capfd.readouterr().out.count("ran") == 2


@pytest.mark.ti_init(debug=True)
def test_structs_layouts_halves_and_real_funcs_in_debug_mode(arch):
    body = ti.Struct.field({"at": ti.math.vec2, "mass": ti.f16, "kind": int})
    ti.root.dense(ti.i, 2).dense(ti.i, 4).place(body)
    apart = ti.Vector.field(2, float, 8, layout=ti.Layout.SOA)
    loss = ti.field(float, ())
    ti.root.lazy_grad()
    body.at.fill(2)
    body.mass.fill(3)

    @ti.real_func
    def weigh(mass: float, at: ti.math.vec2) -> ti.math.vec2:
        if mass < 0:
            return at
        return mass * at

    @ti.kernel
    def moment():
        for i in body:
            apart[i] = weigh(body[i].mass, body[i].at)
            assert apart[i].x > 0
            loss[None] += apart[i].x + 10 * apart[i].y

    with ti.ad.Tape(loss, validation=True):
        moment()
    assert body.grad.at.to_numpy().tolist() == [[3, 30]] * 8
    assert body.grad.mass.to_numpy().tolist() == [22] * 8


@pytest.mark.parametrize(("needs_grad", "expected"), [(None, [12, 27]), (False, [4, 9])])
def test_only_a_refused_gradient_cuts_the_path_within_a_kernel(arch, needs_grad, expected):
    x, loss, frozen = variable([2, 3]), variable(0), ti.field(float, 2, needs_grad=needs_grad)

    @ti.kernel
    def measure():
        for i in x:
            frozen[i] = x[i] ** 2
            loss[None] += frozen[i] * x[i]

    assert gradient(loss, x, measure).tolist() == expected


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
def test_the_fraction_of_frexp_has_a_derivative(arch, dtype):
    values = np.array([3, -0.1, 0.5, 1e20, -1e-20])
    x, loss = variable(values), variable(0)

    @ti.kernel
    def fractions():
        for i in x:
            fraction, _ = ti.frexp(dtype(x[i]))
            loss[None] += fraction

    slopes = 0.5 ** np.frexp(values)[1]
    np.testing.assert_array_equal(gradient(loss, x, fractions), slopes)
    with ti.ad.FwdMode(loss, x, seed=[1, 0, 0, 0, 0]):
        fractions()
    assert loss.dual[None] == slopes[0]
