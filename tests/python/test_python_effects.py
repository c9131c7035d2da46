"""Python's effects happen once, so they are refused where a program means them to repeat."""

import heapq
import itertools
import logging
import random
import time
import types

import numpy as np
import pytest

import taichi_like as ti

on_cpu = pytest.mark.ti_archs("cpu")

COUNT = 0


def count():
    global COUNT
    COUNT += 1
    return COUNT


def jitter():
    return 0.1 * random.uniform(-1, 1)


def noise():
    return np.random.normal()


def set_flag(target):
    target.flag = True


def put(table):
    table["key"] = 1


def generate():
    yield from itertools.count()


EFFECTS = {
    "append": lambda: ([].append, [1]),
    "unbound append": lambda: (list.append, [[], 1]),
    "update": lambda: ({}.update, [{"a": 1}]),
    "add": lambda: (set().add, [1]),
    "fill": lambda: (np.zeros(2).fill, [1]),
    "heappush": lambda: (heapq.heappush, [[], 1]),
    "setattr": lambda: (setattr, [types.SimpleNamespace(), "a", 1]),
    "next": lambda: (next, [iter([1, 2])]),
    "generator": lambda: (next, [generate()]),
    "random": lambda: (random.random, []),
    "gauss": lambda: (random.gauss, [0, 1]),
    "numpy": lambda: (np.random.rand, []),
    "generator of numpy": lambda: (np.random.default_rng(0).random, []),
    "time": lambda: (time.perf_counter, []),
    "logger": lambda: (logging.getLogger("simulation").debug, ["blew up"]),
    "helper's global": lambda: (count, []),
    "helper's random": lambda: (jitter, []),
    "helper's numpy": lambda: (noise, []),
    "helper's attribute": lambda: (set_flag, [types.SimpleNamespace()]),
    "helper's item": lambda: (put, [{}]),
}


@on_cpu
@pytest.mark.parametrize("make", EFFECTS.values(), ids=EFFECTS)
def test_an_effect_is_refused_in_a_loop_and_allowed_outside(arch, make):
    function, args = make()

    @ti.kernel
    def in_a_loop():
        for _ in range(3):
            function(*args)

    @ti.kernel
    def outside():
        function(*args)

    line = in_a_loop.__wrapped__.__code__.co_firstlineno + 2
    with pytest.raises(ti.TaichiSyntaxError) as caught:
        in_a_loop()
    assert f"line {line + 1}, in in_a_loop" in str(caught.value)
    assert f"while compiling, and cannot follow the run-time loop at line {line}" in str(
        caught.value
    )
    outside()


@ti.func
def push(parts: ti.template()):
    parts.append(1)


@ti.func
def push_unless(parts: ti.template(), n):
    if n > 0:
        return
    parts.append(1)


@on_cpu
@pytest.mark.parametrize("way", range(8))
def test_every_kind_of_run_time_control_flow_counts(arch, way):
    @ti.kernel
    def run(n: int):
        parts, nested = [], [[]]
        if ti.static(way == 0):
            if n > 0:
                pass
            else:
                parts.append(1)
        if ti.static(way == 1):
            while n > 0:
                push(parts)
        if ti.static(way == 2):
            push_unless(parts, n)
        if ti.static(way == 3):
            _ = n > 0 and len([parts.append(1)])
        if ti.static(way == 4):
            _ = len([parts.append(1)]) if n > 0 else 0
        if ti.static(way == 5):
            for _ in range(n):
                alias = ti.static(nested[0])
                alias.append(1)
        if ti.static(way == 6):
            for _ in range(n):
                own = []
                if n > 1:
                    own.append(1)
        if ti.static(way == 7):
            for _ in range(n):
                _ = np.random.default_rng().random()

    with pytest.raises(ti.TaichiSyntaxError, match="only once, while compiling"):
        run(0)


class Collector:
    def __init__(self):
        self.parts = []

    def add(self, part):
        self.parts.append(part)


def test_effects_on_what_the_same_region_made_are_allowed(arch):
    x, squares = ti.field(ti.i32, 4), {}

    def square(n):
        if n not in squares:
            squares[n] = n * n
        return squares[n]

    @ti.kernel
    def run():
        for i in x:
            parts, collector = [], Collector()
            numbers = iter([10, 20])
            for k in ti.static(range(2)):
                parts.append(i * next(numbers))
                collector.add(square(k + 2))
                if k == 1:
                    push(parts)
            drawn = int(random.Random(1).random() < 2) + ti.static(random.randrange(1))
            x[i] = sum(parts) + sum(collector.parts) + drawn

    run()
    assert x.to_numpy().tolist() == [30 * i + 1 + 13 + 1 for i in range(4)]


@on_cpu
def test_a_capture_refuses_an_array_that_its_block_refills(arch):
    total, table = ti.field(ti.f32, ()), np.ones((3, 2), np.float32)

    @ti.kernel
    def add(values: ti.types.ndarray()):
        for i in values:
            total[None] += values[i]

    with pytest.raises(ti.CaptureError, match="a change to an array after the kernel add"):
        with ti.capture():
            for table[1, 0] in (2, 3):
                add(table[:, 0])
    with pytest.raises(ti.CaptureError, match="array of its own"):
        with ti.capture() as refused:
            add(table[0])
            table[0] = 0
    with pytest.raises(ti.CaptureError, match="cannot be used"):
        refused.replay()

    with ti.capture() as step:
        for column in range(2):
            table[:, column] = column + 1
            add(table[:, column])
    step.replay()
    table[:] = 10
    step.replay()
    assert total[None] == 9 + 60


@on_cpu
def test_forked_workers_draw_numbers_of_their_own_and_repeatably(arch, run_program):
    source = """
        import os

        @ti.kernel
        def draw() -> ti.u64:
            return ti.random(ti.u64)

        draw()
        for _ in range(3):
            if os.fork() == 0:
                print(draw(), flush=True)
                os._exit(0)
            os.wait()
        print(draw())
    """
    drawn = run_program(source).stdout.split()[-4:]
    assert len(set(drawn)) == 4 and run_program(source).stdout.split()[-4:] == drawn
