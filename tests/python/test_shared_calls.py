"""A real func is translated once, and compiled once if inlining would make a kernel too long."""

import math
import re
import runpy

import numpy as np
import pytest

import taichi_like as ti

DEPTH = 12  # 2^12 calls of the leaf, far past what is inlined


@pytest.fixture
def chain(tmp_path):
    """Defines f0 from `leaf`, and each next func from `step`, in which `f` is the one before."""

    def define(signature, leaf, step, rest, depth=DEPTH, **names):
        def func(k, body):
            return f"@ti.real_func\ndef f{k}{signature}:\n    {body}\n"

        funcs = [func(k, re.sub(r"\bf\(", f"f{k - 1}(", step)) for k in range(1, depth + 1)]
        rest = re.sub(r"\bf\(", f"f{depth}(", rest)
        path = tmp_path / "chain.py"
        path.write_text("\n".join([func(0, leaf), *funcs, rest]))
        return runpy.run_path(str(path), {"ti": ti, **names})

    return define


def averaged(leaf, a, depth=DEPTH):
    """What `0.5 * (f(a) + f(a + 0.125))` gives."""
    terms = (math.comb(depth, k) * leaf(a + k / 8) for k in range(depth + 1))
    return sum(terms) / 2**depth


AVERAGE = "return 0.5 * (f(a) + f(a + 0.125))"


def test_each_func_of_a_doubling_chain_is_compiled_once(arch, chain):
    kernel = "@ti.kernel\ndef run(a: float) -> float:\n    return f(a)"
    run = chain("(a: float) -> float", "return ti.sin(a)", AVERAGE, kernel)["run"]
    assert run(0.25) == pytest.approx(averaged(math.sin, 0.25), rel=1e-5)
    assert run.inspect(0.25).ir.count("= sin") <= 8


def test_a_short_chain_is_inlined_and_keeps_its_lanes(arch, chain):
    x = ti.field(float, 64)
    kernel = "@ti.kernel\ndef run():\n    for i in x:\n        x[i] = f(i)"
    run = chain("(a: float) -> float", "return ti.sin(a)", AVERAGE, kernel, depth=4, x=x)["run"]
    run()
    assert x[3] == pytest.approx(averaged(math.sin, 3, 4), rel=1e-5)
    assert "function" not in run.inspect().ir


AROUND_THE_CALLS = """
@ti.kernel
def run() -> float:
    largest = 0.0
    for i in range(4):
        if i == 2:
            continue
        before = 3 * i
        first = f(i, ti.Vector([1, 2]))
        table = ti.Vector([first * k for k in range(20)])
        if i == 1:
            first += f(0, ti.Vector([0, 1]))
        second = f(1, ti.Vector([i, 0]))
        out[i] = before + first + second + table[i]
        largest = max(largest, second)
    return largest
"""


@pytest.mark.heavy
def test_shared_funcs_reach_fields_among_the_rest_of_a_loop(arch, chain):
    weights, out, calls = ti.field(float, 4), ti.field(float, 4), ti.field(int, ())
    weights.from_numpy(np.array([1, 2, 3, 4], np.float32))
    run = chain(
        "(i: int, v: ti.math.ivec2) -> float",
        "calls[None] += 1\n    return weights[i] * v.sum()",
        "return 0.5 * (f(i, v) + f(i, v.yx))",
        AROUND_THE_CALLS,
        weights=weights,
        out=out,
        calls=calls,
    )["run"]
    assert run() == 6
    assert out.to_numpy().tolist() == [3, 3 + 7 + 2 + 6, 0, 9 + 12 + 6 + 36]
    assert calls[None] == 7 * 2**DEPTH
    assert "too large to inline" in run.inspect().loops[0].reason or arch != ti.cpu


def test_references_and_random_numbers_pass_through_shared_funcs(arch, chain):
    run = chain(
        "(count: ti.ref(int), total: ti.ref(float))",
        "count += 1\n    total += ti.random()",
        "f(count, total)\n    f(count, total)",
        "@ti.kernel\ndef run() -> ti.math.vec2:\n    n, s = 0, 0.0\n"
        "    f(n, s)\n    return n, s / n",
    )["run"]
    count, mean = run()
    assert count == 2**DEPTH and mean == pytest.approx(0.5, abs=0.03)


DIFFERENTIATED = """
@ti.kernel
def run():
    for i in x:
        loss[None] += f(x[i]) * f(2 * x[i])
"""


@pytest.mark.heavy
@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_shared_funcs_are_differentiated_as_calls(arch, chain, mode):
    x, scale, loss = (ti.field(ti.f64, n, needs_grad=True, needs_dual=True) for n in (2, (), ()))
    x.from_numpy(np.array([0.25, -1]))
    scale[None] = 1.5
    leaf = "s = a\n    for _ in range(ti.i32(scale[None]) + 1):\n"
    leaf += "        s = ti.sin(scale[None] * s)\n    return s"
    run = chain("(a: ti.f64) -> ti.f64", leaf, AVERAGE, DIFFERENTIATED, x=x, scale=scale, loss=loss)
    run = run["run"]

    def expected(first, factor):
        def f(a):
            return averaged(lambda s: math.sin(factor * math.sin(factor * s)), a)

        return sum(f(a) * f(2 * a) for a in (first, -1))

    by_x = (expected(0.25 + 1e-6, 1.5) - expected(0.25 - 1e-6, 1.5)) / 2e-6
    by_scale = (expected(0.25, 1.5 + 1e-6) - expected(0.25, 1.5 - 1e-6)) / 2e-6
    if mode == "reverse":
        with ti.ad.Tape(loss):
            run()
        assert (x.grad[0], scale.grad[None]) == pytest.approx((by_x, by_scale), rel=1e-6)
        assert run.grad.inspect().ir.count("= cos") <= 8
    else:
        with ti.ad.FwdMode(loss, x, seed=[1, 0]):
            run()
        assert loss.dual[None] == pytest.approx(by_x, rel=1e-6)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_a_recursion_is_differentiated(arch, mode):
    x, y, loss = (ti.field(ti.f64, n, needs_grad=True, needs_dual=True) for n in (3, 8, ()))
    x.from_numpy(np.array([0.5, 1.25, -0.75]))

    @ti.real_func
    def odd(a: ti.f64, n: int) -> ti.f64:
        return a * x[2] if n == 0 else ti.sin(even(a * a * 0.1, n - 1)) * 0.5

    @ti.real_func
    def even(a: ti.f64, n: int) -> ti.f64:
        total = a
        for k in range(n):
            total = total * 0.5 + odd(total + x[k % 2], n - 1)
        y[n] += total
        return total

    @ti.kernel
    def run():
        for _ in range(1):
            loss[None] += even(x[0], 4)

    @ti.kernel
    def add_the_rest():
        for n in y:
            loss[None] += y[n] * n

    def value(change):
        start = x.to_numpy()
        x.from_numpy(start + change)
        loss[None] = 0
        y.fill(0)
        run(), add_the_rest()
        x.from_numpy(start)
        return loss[None]

    expected = [(value(step) - value(-step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    y.fill(0)
    if mode == "reverse":
        with ti.ad.Tape(loss):
            run(), add_the_rest()
        assert x.grad.to_numpy() == pytest.approx(expected, rel=1e-5)
    else:
        with ti.ad.FwdMode(loss, x, seed=[1, 2, 3]):
            run(), add_the_rest()
        assert loss.dual[None] == pytest.approx(np.dot(expected, [1, 2, 3]), rel=1e-5)


def test_a_recursion_in_an_update_in_place_has_the_true_gradient(arch):
    x, loss = ti.field(float, 4, needs_grad=True), ti.field(float, (), needs_grad=True)
    x.from_numpy(np.array([1, 2, 3, 4], np.float32))

    @ti.real_func
    def power(i: int, n: int) -> float:
        return 1.0 if n == 0 else x[i] * power(i, n - 1)

    @ti.kernel
    def raise_each():
        for i in x:
            x[i] = power(i, i + 1)

    @ti.kernel
    def add_up():
        for i in x:
            loss[None] += x[i]

    with ti.ad.Tape(loss):
        raise_each()
        add_up()
    assert x.grad.to_numpy().tolist() == [1, 2 * 2, 3 * 9, 4 * 64]


def test_template_arguments_that_only_compare_equal_are_told_apart(arch):
    @ti.real_func
    def angle(x: float, y: ti.template()) -> float:
        return ti.atan2(y, x)

    @ti.kernel
    def run(x: float) -> ti.math.vec2:
        return angle(x, 0.0), angle(x, -0.0)

    assert run(-1).to_list() == pytest.approx([math.pi, -math.pi])


def test_each_call_of_a_recursion_has_its_own_table(arch):
    @ti.real_func
    def weigh(n: int) -> int:
        table = ti.Vector([n * k for k in range(20)])
        below = weigh(n - 1) if n > 0 else 0
        return table[n] + below

    @ti.kernel
    def run(n: int) -> int:
        return weigh(n)

    assert run(5) == sum(n * n for n in range(6))


def test_a_body_is_translated_once_for_each_set_of_templates(arch, capsys):
    a, b = ti.field(float, 1), ti.field(float, 1)

    @ti.real_func
    def add(target: ti.template(), amount: float):
        ti.static_print("translating")
        target[0] += amount

    @ti.kernel
    def run(is_first: bool):
        if is_first:
            add(a, 1)
        add(b, 2)
        add(a, 4)
        add(b, 8)

    run(False)
    assert (a[0], b[0]) == (4, 10)
    assert capsys.readouterr().out.count("translating") == 2


def test_a_fault_names_the_call_that_made_it(arch):
    x = ti.field(int, 2)

    @ti.real_func
    def mark(i: int):
        x[i] = 1

    @ti.kernel
    def run(i: int):
        mark(0)
        mark(i)

    line = run.__wrapped__.__code__.co_firstlineno + 3
    with pytest.raises(ti.TaichiAssertionError, match=rf"(?s)line {line}, in run.*in mark"):
        run(2)
        ti.sync()


def test_stop_grad_covers_the_calls_of_its_own_block_alone(arch):
    x, loss = (ti.field(float, (), needs_grad=True) for _ in range(2))

    @ti.real_func
    def scaled(factor: float) -> float:
        return factor * x[None]

    @ti.kernel
    def run():
        for _ in range(1):
            ti.stop_grad(x)
            loss[None] += scaled(1)
        for _ in range(1):
            loss[None] += scaled(2)
        for _ in range(1):
            loss[None] += scaled(4)
            ti.stop_grad(x)

    with ti.ad.Tape(loss):
        run()
    assert x.grad[None] == 2


def test_a_funcs_gradient_follows_a_real_func_that_was_called_before(arch):
    @ti.real_func
    def cube(a: float) -> float:
        return a * a * a

    @ti.func
    def twice(a):
        return cube(a) + cube(2 * a)

    @ti.kernel
    def run(a: float) -> float:
        return cube(a) + ti.ad.gradient(twice)(a)

    assert run(2) == 8 + 27 * 4
