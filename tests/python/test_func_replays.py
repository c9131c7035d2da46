"""An inlined func is translated once for each kind of call, where a replay gives the same code."""

import numpy as np
import pytest

import taichi_like as ti
from taichi_like._frontend.translate import functions

Body = ti.types.struct(position=ti.math.vec2, mass=float)


@pytest.fixture
def translated(monkeypatch):
    """The name of each func whose body is translated."""
    names, translate = [], functions._inline_body

    def noting(frame, node):
        names.append(frame.source.name)
        return translate(frame, node)

    monkeypatch.setattr(functions, "_inline_body", noting)
    return names


@ti.func
def limited(value, most):
    for k in range(3):
        if value > most:
            return most + k
        value *= 1.5
    return value


@ti.func
def pushed(body: ti.template(), force, table: ti.template(), i):
    body.position += force / body.mass * table[i // 2]
    return limited(body.position.norm(), table[0]), Body(force, 2)


def test_replayed_calls_give_the_ir_of_translated_ones(arch, translated, monkeypatch):
    x, table = ti.field(float, 16), ti.field(float, 8)

    def build():
        @ti.kernel
        def run():
            for i in x:
                body = Body([x[i], 1], x[0])
                for k in ti.static(range(4)):
                    if x[i] > k:
                        length, other = pushed(body, ti.Vector([x[i] * k, i]), table, i + k)
                        x[i] += length * other.position.y + limited(x[i], x[k])

        return run.inspect().ir

    replayed = build()
    assert translated == ["pushed", "limited"]
    monkeypatch.setattr(functions, "translate_or_replay", lambda frame, translate: translate())
    assert build() == replayed
    assert len(translated) == 2 + 12


def test_constants_types_and_templates_tell_calls_apart(arch):
    a, b, out = ti.field(float, 1), ti.field(float, 1), ti.field(ti.f64, 8)
    a[0], b[0] = 2, 3

    @ti.func
    def scale(source: ti.template(), value, factor):
        return source[0] * value * factor

    @ti.kernel
    def run():
        for i in range(1):
            for k, (source, factor) in ti.static(enumerate([(a, 1), (b, 1), (b, 0.0), (b, -0.0)])):
                out[k] = scale(source, i + 1, factor)
            out[4] = scale(a, ti.f64(i) + 1e-12, 1)
            out[5] = scale(a, ti.Vector([i, 4]), 1).sum()

    run()
    assert out.to_numpy()[:6].tolist() == [2, 3, 0, 0, 2e-12, 8]


def test_python_with_an_effect_runs_at_each_call(arch):
    counter, log, out = iter(range(10, 20)), [], ti.field(int, 1)
    state = {"scale": 1}

    def double():
        state["scale"] *= 2

    @ti.func
    def numbered(value):
        return value + ti.static(next(counter))

    @ti.func
    def logged(value):
        ti.static(log.append(1))
        return value

    @ti.func
    def scaled(value):
        return value * state["scale"]

    @ti.kernel
    def run():
        for i in out:
            out[i] = numbered(i) + numbered(i) + logged(i) + logged(i) + scaled(i + 100)
            ti.static(double())
            out[i] += scaled(i + 100)

    run()
    assert (out[0], log) == (10 + 11 + 100 + 200, [1, 1])


def test_equal_lists_are_each_guarded(arch):
    first, second, out = [2], [2], ti.field(int, 1)

    @ti.func
    def times(factors: ti.template(), value):
        return factors[0] * value

    @ti.kernel
    def run():
        for i in out:
            out[i] = times(first, i + 1) + times(second, i + 10)

    run()
    second[0] = 3
    run()
    assert out[0] == 2 + 30


def test_a_variable_is_widened_in_the_call_that_needs_it(arch):
    out = ti.field(ti.f64, 3)

    @ti.func
    def summed(value):
        total = 0
        total += value
        return total

    @ti.kernel
    def run():
        for i in range(1):
            out[0] = summed(i + 7) // 2
            out[1] = summed(i + 9) // 2
            out[2] = summed(i + 0.5)

    run()
    assert out.to_numpy().tolist() == [3, 4, 0.5]


def test_a_reference_to_a_shared_variable_is_still_atomic(arch):
    @ti.func
    def bump(count: ti.template(), amount):
        count += amount

    @ti.kernel
    def run() -> ti.f32:
        shared = ti.f32(0.0)
        for i in range(4096):
            own = ti.f32(0.0)
            bump(own, ti.f32(i % 2))
            bump(shared, own)
        return shared

    assert run() == 2048


def test_a_fault_names_the_call_that_made_it(arch, translated):
    x = ti.field(int, 2)

    @ti.func
    def mark(i):
        x[i] = 1

    @ti.kernel
    def run(far: int):
        for i in range(1):
            mark(i)
            mark(i + far)

    line = run.__wrapped__.__code__.co_firstlineno + 4
    with pytest.raises(ti.TaichiAssertionError, match=rf"(?s)line {line}, in run.*in mark"):
        run(2)
        ti.sync()
    assert translated == ["mark"]


def test_each_replay_draws_its_own_numbers(arch, translated):
    out = ti.Vector.field(2, float, 64)

    @ti.func
    def jitter(value):
        return value + ti.random()

    @ti.kernel
    def run():
        for i in out:
            out[i] = jitter(i), jitter(i)

    run()
    assert translated == ["jitter"] and np.all(np.diff(out.to_numpy()) != 0)
