"""A launch sees the Python values that its kernel reads as they are now."""

import collections
import cProfile
import functools
import logging
import math
import sys
import types

import numpy as np
import pytest

import taichi_like as ti

SCALE = 2.0
OFFSETS = {"low": 1, "high": [2, 3]}
this_module = sys.modules[__name__]


def field_of(values, dtype=ti.f32, **options):
    made = ti.field(dtype, np.shape(values), **options)
    made.from_numpy(np.asarray(values))
    return made


@ti.func
def scaled(x):
    return x * SCALE


def scale_in_python():
    return SCALE + OFFSETS["high"][1]


def test_globals_are_followed_into_funcs_and_helpers(arch, monkeypatch):
    @ti.kernel
    def read() -> ti.math.vec4:
        return [SCALE, scaled(10), scale_in_python(), this_module.OFFSETS["low"]]

    assert read().to_list() == [2, 20, 5, 1]
    for scale in (3.0, 4, -0.5):
        monkeypatch.setattr(this_module, "SCALE", scale)
        assert read().to_list() == [scale, 10 * scale, scale + 3, 1]
    monkeypatch.setitem(OFFSETS, "high", (0, 10))
    monkeypatch.setitem(OFFSETS, "low", 7)
    assert read().to_list() == [-0.5, -5, 9.5, 7]


def test_a_global_that_is_deleted_or_hides_a_builtin_is_seen(arch, monkeypatch):
    @ti.kernel
    def read() -> float:
        return abs(-SCALE)

    assert read() == 2
    monkeypatch.setattr(this_module, "abs", scaled, raising=False)
    assert read() == -4
    monkeypatch.delattr(this_module, "SCALE")
    with pytest.raises(ti.TaichiNameError, match="SCALE"):
        read()


class Slotted:
    __slots__ = ("value",)


class Hooked:
    def __init__(self):
        vars(self)["table"] = {}

    def __getattr__(self, name):
        try:
            return self.table[name]
        except KeyError:
            raise AttributeError(name) from None

    def __setattr__(self, name, value):
        self.table[name] = value


class WithProperty:
    @property
    def value(self):
        return self.halves[0] * 2

    @value.setter
    def value(self, number):
        self.halves = [number / 2]


class Plain:
    pass


HOLDERS = {
    "instance": Plain,
    "class": lambda: type("Settings", (), {}),
    "module": lambda: types.ModuleType("settings"),
    "namespace": types.SimpleNamespace,
    "slots": Slotted,
    "hook": Hooked,
    "property": WithProperty,
    "struct": lambda: ti.Struct(value=0.0),
}


@pytest.mark.parametrize("make", HOLDERS.values(), ids=HOLDERS)
def test_an_attribute_that_keeps_changing_is_compiled_twice(arch, translations, make):
    holder = make()
    outer = types.SimpleNamespace(inner=[holder])

    @ti.kernel
    def read(given: ti.template()) -> float:
        return given.value + 100 * outer.inner[0].value

    for step in range(8):
        holder.value = step + 0.5
        assert read(holder) == 101 * (step + 0.5)
    assert translations["read"] == 2


CONTAINERS = {
    "list": (lambda: [0.0, 0.0], 1),
    "dict": (lambda: {"a": 0.0}, "a"),
    "defaultdict": (lambda: collections.defaultdict(float), "a"),
    "deque": (lambda: collections.deque([0.0, 0.0]), -1),
    "array": (lambda: np.zeros((2, 3)), (1, 2)),
    "strided array": (lambda: np.zeros(8, np.float32)[::2], 2),
    "large array": (lambda: np.zeros((300, 300)), (7, 9)),
    "vector": (lambda: ti.Vector([0.0, 0.0]), 1),
}


@pytest.mark.parametrize("make, key", CONTAINERS.values(), ids=CONTAINERS)
def test_an_item_that_keeps_changing_is_compiled_twice(arch, translations, make, key):
    container = make()

    @ti.kernel
    def read() -> float:
        return container[key]

    for step in range(8):
        container[key] = step + 0.5
        assert read() == step + 0.5
    assert translations["read"] == 2


@ti.func
def twice(x):
    return 2 * x


def cubed(x):
    return x**3


def test_python_computes_among_changing_values_as_it_does_among_constants(arch, translations):
    state = types.SimpleNamespace()

    def make():
        @ti.kernel
        def compute(out: ti.types.ndarray(), one: ti.f32):
            out[0] = (state.t + 1e9) - 1e9
            out[1] = ti.sin(state.t * 1e6) * one
            out[2] = math.cos(state.t) + cubed(state.t) + abs(-state.t)
            out[3] = (state.n * 2**40) // 2**39 + int(state.t) + max(state.n, 2) % 3
            out[4] = twice(state.t) + ti.cast(state.n, ti.f32) + ti.f32(state.t)
            out[5] = (ti.math.rotation2d(state.t * 1000) @ ti.Vector([one, state.t])).x
            out[6] = state.v.normalized().dot(ti.math.vec2(one, state.n)) + (state.v * 2)[1]
            out[7] = sum(w * k for k, w in ti.static(enumerate(state.weights))) + state.a.sum()
            low, high = state.weights
            out[8] = ti.math.clamp(one, low, high) if state.n >= 0 else 0.0
            total = 0
            for i, j in ti.ndrange(state.n, (1, state.n + 1)):
                total += i * j
            out[9] = total

        return compute

    changing = make()
    for step in range(9):
        state.t, state.n = 0.123456789 * (step + 1), step
        state.v, state.a = ti.Vector([step + 1.0, 2.0]), np.arange(3.0) * step
        state.weights = [0.25 * step, 0.5 * step]
        got, wanted = np.zeros((2, 10), np.float32)
        changing(got, 1)
        make()(wanted, 1)
        np.testing.assert_allclose(got, wanted, rtol=3e-7)
    assert translations["compute"] == 9 + 3


def test_a_changing_float_keeps_its_digits(arch):
    number = 0.0

    @ti.kernel
    def read(one: ti.f64) -> ti.f64:
        return one * number

    for number in (0.1, 0.2, 1e-60, 0.3):
        assert read(1) == number


def test_a_changing_integer_is_checked_like_a_literal(arch):
    number = 0

    @ti.kernel
    def narrow() -> int:
        return number

    @ti.kernel
    def wide() -> ti.u64:
        return ti.u64(number)

    for number in range(5):
        assert narrow() == wide() == number
    number = 2**63
    assert wide() == number
    with pytest.raises(ti.TaichiTypeError, match="does not fit"):
        narrow()


def test_a_test_of_a_changing_number_is_compiled_for_each_outcome(arch, translations):
    x, state = ti.field(ti.i32, 4), types.SimpleNamespace(step=0)

    @ti.func
    def mark(step):
        if step > 10:  # a loop over a field must be at the top level
            for i in x:
                x[i] += 100

    @ti.kernel
    def advance():
        if ti.static(state.step % 2):
            for i in x:
                x[i] += state.step
        mark(state.step)

    for state.step in range(30):
        advance()
    assert x[3] == sum(range(1, 30, 2)) + 19 * 100
    assert translations["advance"] <= 8


def test_a_value_that_is_needed_while_compiling_stays_a_constant(arch, caplog):
    x, size, weight = ti.field(ti.i32, 2), 0, 0.0

    @ti.kernel
    def unrolled() -> float:
        total = ti.Vector.one(float, size).sum()
        for k in ti.static(range(size)):
            total += k * weight
        return total

    @ti.kernel
    def decided():
        doubled = size
        doubled = doubled * 2
        if doubled > 0:
            for i in x:
                x[i] = doubled

    with caplog.at_level(logging.WARNING):
        for size in range(1, 37):
            weight = size / 2
            assert unrolled() == size + weight * sum(range(size))
    assert "values of `size`" in caplog.text and "weight" not in caplog.text
    for size in range(1, 6):
        decided()
        assert x[1] == 2 * size


def test_a_changing_number_is_printed_without_compiling(arch, translations, capfd):
    step, time = 0, 0.0

    @ti.kernel
    def report():
        print(step, f"{step:3d} {time:.2f}")

    for step in range(6):
        time = step / 4
        report()
    ti.sync()
    assert capfd.readouterr().out.splitlines() == [f"{k} {k:3d} {k / 4:.2f}" for k in range(6)]
    assert translations["report"] == 3


@ti.data_oriented
class Ring:
    def __init__(self, count):
        self.buffers = [ti.field(ti.f32, 4) for _ in range(count)]
        self.old, self.new = self.buffers[:2]
        self.turn = 0

    @property
    def current(self):
        return self.buffers[self.turn % len(self.buffers)]

    @ti.kernel
    def step(self):
        for i in self.old:
            self.new[i] = self.old[i] + 1

    @ti.kernel
    def follow(self):
        for i in self.current:
            self.buffers[(self.turn + 1) % len(self.buffers)][i] = self.current[i] + self.turn


def test_swapped_fields_share_code_and_are_translated_once_each_way(arch, translations):
    ring, hashes = Ring(2), set()
    for _ in range(9):
        hashes.add(ring.step.inspect().hash)
        ring.step()
        ring.old, ring.new = ring.new, ring.old
    assert ring.old[3] == 9 and len(hashes) == 1 and translations["step"] == 2


def test_a_growing_index_may_choose_among_fields(arch, translations):
    ring = Ring(3)
    for ring.turn in range(30):
        ring.follow()
    assert ring.buffers[0][0] == sum(range(30)) and translations["follow"] <= 5


def test_a_replaced_field_is_freed(arch):
    ring = Ring(2)
    del ring.buffers
    ring.step()
    before = ti.memory_stats().in_use_bytes
    for size in (100_000, 200_000, 4):
        ring.old, ring.new = field_of(np.full(size, size)), ti.field(ti.f32, size)
        ring.step()
        assert ring.new[size - 1] == size + 1
    assert ti.memory_stats().in_use_bytes == before


def test_funcs_and_methods_may_be_replaced(arch):
    @ti.data_oriented
    class Model:
        @ti.func
        def force(self, x):
            return x + 1

        @ti.func
        def other(self, x):
            return x + 2

        @ti.kernel
        def run(self) -> int:
            return self.force(10) + law(100)

    law, model = twice, Model()
    assert model.run() == 211
    law = cubed
    assert model.run() == 1_000_011
    law, model.force = functools.partial(max, 500), model.other
    assert model.run() == 512
    del model.force
    Model.force = staticmethod(twice)
    assert model.run() == 520


def test_the_shape_of_a_container_is_followed(arch):
    parts, options = [field_of([1.0])], {}

    @ti.kernel
    def total() -> float:
        result = options.get("start", 0.0)
        for part in ti.static(parts):
            result += part[0]
        if ti.static("bonus" in options):
            result += 1000
        if ti.static(hasattr(this_module, "PENALTY")):
            result = -1.0
        return result

    assert total() == 1
    parts.append(field_of([10.0]))
    assert total() == 11
    options["start"] = 100.0
    assert total() == 111
    options["bonus"] = None
    parts.reverse()
    parts.pop()
    assert total() == 1110
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(this_module, "PENALTY", 1, raising=False)
        assert total() == -1


def test_a_changing_index_may_read_a_long_table(arch, translations):
    schedule, rows, step = np.arange(100_000.0), [(k, -k) for k in range(10)], 0

    @ti.kernel
    def read() -> float:
        return schedule[step * 1000] + ti.Vector(rows[step]).y

    for step in range(10):
        assert read() == 999 * step
    assert translations["read"] == 3


def test_what_a_kernels_own_python_changes_does_not_translate_it_again(arch, translations):
    log, cache, state = [], {}, types.SimpleNamespace(calls=0, value=1)

    def remembered(n):
        state.calls += 1
        if n not in cache:
            cache[n] = n * n
        return cache[n] * state.value

    @ti.kernel
    def run() -> int:
        log.append(len(log))
        return remembered(3) + remembered(4)

    assert [run(), run(), run()] == [25] * 3 and translations["run"] == 1
    state.value = 2
    assert run() == 50


def test_only_the_python_that_runs_is_followed(arch, translations):
    class Base:
        @property
        def weight(self):
            return self.mass * gravity

    class Body(Base):
        def __len__(self):
            return len(self.parts)

        @property
        def weight(self):
            return super().weight if self.mass else self.unused()

        def unused(self):
            return self.frame

    body, gravity = Body(), 10
    body.mass, body.parts = 1, []

    @ti.kernel
    def read() -> int:
        return body.weight + len(body) + super(Body, body).weight

    profiler = cProfile.Profile()
    for body.frame in range(5):
        assert profiler.runcall(lambda: (read(), scale_in_python()))[0] == 20
    assert translations["read"] == 1
    calls = {entry.code: entry.callcount for entry in profiler.getstats()}
    assert calls[scale_in_python.__code__] == 5
    body.mass = 2
    body.parts.append(None)
    assert read() == 41
    gravity = 100
    assert read() == 401


def test_a_generator_that_a_static_loop_runs_is_followed(arch):
    count = 2

    def odd_numbers():
        yield from range(1, 2 * count, 2)

    @ti.kernel
    def total() -> int:
        return sum([k for k in odd_numbers()])  # noqa: C416

    for count in range(5):
        assert total() == count**2


def test_a_formula_in_plain_python_may_mix_changing_and_run_time_values(arch, translations):
    class Spring:
        def force(self, x, damping=0.5):
            """It is evaluated as Python would: `rest` keeps all its digits."""
            rest = (self.length + 1e9) - 1e9
            if self.length > 100:
                return 0
            return stretch(x - rest, factor=self.stiffness) * damping

    def summed(x):
        for _ in range(2):
            x = x + gain
        return x

    stretch = lambda x, factor: gain * factor * x  # noqa: E731
    spring, gain = Spring(), 0.0

    @ti.kernel
    def simple(x: float) -> float:
        return spring.force(x)

    @ti.kernel
    def with_a_loop(x: float) -> float:
        return summed(x)

    for step in range(12):
        spring.length, spring.stiffness, gain = step / 4, step + 0.5, step / 2
        assert simple(8) == spring.force(8) and with_a_loop(1) == summed(1)
    assert translations["simple"] <= 4
    spring.length = 200.0
    assert simple(8) == 0


def test_a_helper_that_reads_much_is_still_followed(arch):
    samples = list(range(20_000))

    def newest():
        return samples[-1]

    @ti.kernel
    def read() -> int:
        return newest()

    for number in (5, 6, 7, 8):
        samples.append(number)
        assert read() == number


def test_real_funcs_see_changing_values(arch, translations):
    rate = 0

    @ti.real_func
    def total(n: int, start: int) -> int:
        if n == 0:
            return start
        return rate + total(n - 1, start)

    @ti.kernel
    def run() -> int:
        return total(3, rate)

    for rate in range(8):
        assert run() == 4 * rate
    assert translations["run"] == 3


def test_an_adjoint_takes_the_values_of_its_forward_launch(arch):
    state = types.SimpleNamespace()
    fields = [field_of([1.0], needs_grad=True) for _ in range(5)]
    loss = ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def step():
        state.target[0] = state.source[0] * state.factor

    @ti.kernel
    def measure():
        loss[None] = state.target[0]

    with ti.ad.Tape(loss, grad_check=[fields[0]]):
        for k, state.factor in enumerate([2.0, 3.0, 5.0, 7.0]):
            state.source, state.target = fields[k : k + 2]
            step()
        measure()
        state.factor = state.target = None
    assert loss[None] == fields[0].grad[0] == 210


def test_a_capture_keeps_each_launchs_values_and_refuses_stale_ones(arch):
    ring = Ring(2)

    def advance():
        ring.step()
        ring.old, ring.new = ring.new, ring.old

    with ti.capture() as there_and_back:
        advance()
        advance()
    there_and_back.replay(3)
    assert ring.old[0] == 6
    with ti.capture() as one_way:
        advance()
    with pytest.raises(ti.CaptureError, match=r"`self\.(old|new)`.*changed since the capture"):
        there_and_back.replay()
    with pytest.raises(ti.CaptureError, match="changed by the captured block"):
        one_way.replay(2)
    one_way.replay()
    assert ring.old[0] == 7
