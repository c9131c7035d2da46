"""What a compile reports, what it skips on a warm start, and what other threads do meanwhile."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import taichi_like as ti


def make_sweeps(x, count=6):
    """Its loops are long enough to become objects of their own."""

    @ti.kernel
    def sweeps():
        for k in ti.static(range(count)):
            for i in range(k, x.shape[0]):
                value = x[i]
                for step in ti.static(range(120)):
                    value = (value * 5 + step + k) % 1009
                x[i] = value

    return sweeps


def steps_in(text):
    return re.findall(r"^kernel \w+: (\S.*?) +[\d.]+ ms", text, re.MULTILINE)


@pytest.mark.parametrize("threads", [1, 4])
def test_tasks_that_compile_apart_run_in_order(arch, threads):
    ti.init(arch, enable_fallback=False, num_compile_threads=threads)
    x, expected = ti.field(int, 8), np.zeros(8, int)
    make_sweeps(x)()
    for k in range(6):
        for step in range(120):
            expected[k:] = (expected[k:] * 5 + step + k) % 1009
    assert x.to_numpy().tolist() == expected.tolist()


def test_a_warm_start_runs_no_pass(arch, tmp_path, capsys):
    def start():
        options = {"offline_cache": True, "offline_cache_file_path": tmp_path}
        ti.init(arch, enable_fallback=False, print_pass_times=True, **options)
        x = ti.field(int, 8)
        make_sweeps(x, 2)()
        return steps_in(capsys.readouterr().out), x.to_numpy().tolist()

    (cold, first), (warm, second) = start(), start()
    assert {"promote_locals", "plan_lanes", "code generation"} <= set(cold)
    assert warm == ["lowered IR from the cache", "code from the cache", "loading"]
    assert first == second


def test_the_cache_keeps_what_each_launch_allowed_the_code_to_assume(arch, tmp_path, capsys):
    @ti.kernel
    def fill(a: ti.types.ndarray(), n: int):
        for i in range(n):
            a[i] = 1

    def start(n):
        options = {"offline_cache": True, "offline_cache_file_path": tmp_path}
        ti.init(arch, enable_fallback=False, print_pass_times=True, print_ir=True, **options)
        a = ti.ndarray(int, 8)
        if n <= 8:
            fill(a, n)
        else:
            with pytest.raises(ti.TaichiAssertionError):
                fill(a, n)
                ti.sync()
        text = capsys.readouterr().out
        return "lowered IR from the cache" in steps_in(text), "check #" in text

    outcomes = [start(n) for n in (9, 8, 5, 20)]
    assert outcomes == [(False, True), (False, False), (True, False), (True, True)]


def test_the_ir_after_a_pass_can_be_shown(arch, capsys):
    ti.init(arch, enable_fallback=False, print_ir_after="promote_locals")

    @ti.kernel
    def square(a: int) -> int:
        b = a
        return b * b

    assert square(3) == 9
    text = capsys.readouterr().out
    assert text.startswith("// kernel square, after promote_locals\n") and "mul $0, $0" in text
    with pytest.raises(ValueError, match=r"print_ir_after=promote is not valid.*promote_locals"):
        ti.init(arch, print_ir_after="promote")


class Interlude:
    """A stdout that runs something on another thread, in the middle of the first compile."""

    def __init__(self, action):
        self.action, self.has_ended = action, None

    def write(self, text):
        if self.has_ended is None:
            self.has_ended = False
            other = threading.Thread(target=self.action)
            other.start()
            other.join(60)
            self.has_ended = not other.is_alive()

    def flush(self):
        pass


@pytest.mark.parametrize("kind", ["dense", "sparse", "captured"])
def test_other_threads_compile_and_launch_during_a_compile(arch, monkeypatch, kind):
    ti.init(arch, enable_fallback=False, print_pass_times=True)
    x, y = ti.field(int), ti.field(int, 4)
    (ti.root.pointer if kind == "sparse" else ti.root.dense)(ti.i, 4).place(x)

    @ti.kernel
    def number(target: ti.template(), scale: ti.template()):
        for i in range(4):
            target[i] = scale * i

    monkeypatch.setattr(sys, "stdout", interlude := Interlude(lambda: number(y, 3)))
    if kind == "captured":
        with ti.capture() as step:
            number(x, 2)
        step.replay()
    else:
        number(x, 2)
    assert interlude.has_ended
    assert (x.to_numpy().tolist(), y.to_numpy().tolist()) == ([0, 2, 4, 6], [0, 3, 6, 9])


def test_a_context_that_ends_during_a_compile_is_reported(arch, monkeypatch):
    ti.init(arch, enable_fallback=False, print_pass_times=True)
    sweeps = make_sweeps(ti.field(int, 8), 2)
    monkeypatch.setattr(sys, "stdout", interlude := Interlude(ti.reset))
    with pytest.raises(RuntimeError, match="context that has ended"):
        sweeps()
    assert interlude.has_ended


def test_threads_that_need_the_same_code_compile_it_once(arch, capsys):
    ti.init(arch, enable_fallback=False, print_pass_times=True)
    sweeps = make_sweeps(ti.field(int, 8))
    sweeps.inspect()  # translates it
    capsys.readouterr()
    with ThreadPoolExecutor(4) as pool:
        for launch in [pool.submit(sweeps) for _ in range(4)]:
            launch.result()
    assert steps_in(capsys.readouterr().out).count("code generation") == 1


def test_many_arrays_are_told_apart_from_their_repeats_and_overlaps(arch):
    @ti.kernel
    def shift(
        unused: ti.types.ndarray(),
        source: ti.types.ndarray(),
        apart: ti.types.ndarray(),
        again: ti.types.ndarray(),
        target: ti.types.ndarray(),
    ):
        for i in target:
            target[i] = source[i] + 1
            apart[i] = again[i]

    memory = np.zeros(300, np.int32)
    shift(memory[250:], memory[:100], memory[101:201], memory[:100], memory[1:101])
    assert memory[:201].tolist() == [*range(101), *range(100)]
