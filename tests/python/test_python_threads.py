"""Kernels are compiled and launched from several threads, which may have no GIL between them."""

import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import taichi_like as ti

THREADS = 4


def in_threads(work):
    start = threading.Barrier(THREADS)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_importing_leaves_the_gil_off(run_program):
    assert "False" in run_program("import sys, taichi_like\nprint(sys._is_gil_enabled())").stdout


def test_each_thread_compiles_kernels_of_its_own(arch):
    def work(number):
        x = ti.field(int, 100)
        for step in range(8):

            @ti.kernel
            def add():
                for i in x:
                    x[i] += number + step  # noqa: B023 - it is launched at once

            add()
        return x.to_numpy()

    for number, found in enumerate(in_threads(work)):
        assert (found == 8 * number + 28).all()


def test_threads_share_one_kernel_from_its_first_call(arch):
    @ti.func
    def scaled(value, factor: ti.template()):
        return value * factor

    @ti.kernel
    def total(x: ti.types.ndarray(), factor: ti.template(), shift: ti.math.ivec2) -> int:
        result = shift.sum()
        for i in x:
            result += scaled(x[i], factor)
        return result

    def work(number):
        x = np.full(10, number, np.int32)
        return [total(x, k % 5, [k, 1]) for k in range(200)]

    for number, found in enumerate(in_threads(work)):
        assert found == [10 * number * (k % 5) + k + 1 for k in range(200)]


def test_a_launch_survives_another_thread_replacing_what_it_reads(arch):
    settings = {"weights": [1.0, 2.0]}

    @ti.kernel
    def ratio() -> float:
        return settings["weights"][1] / settings["weights"][0]

    def work(number):
        if number:
            return {ratio() for _ in range(500)}
        for k in range(50000):
            settings["weights"] = [k * 0.0 + 1, k * 0.0 + 2]
        return {2}

    assert in_threads(work) == [{2}] * THREADS


def test_threads_make_and_differentiate_fields_of_their_own(arch):
    def work(number):
        x, y = (ti.field(float, 16, needs_grad=True) for _ in range(2))

        @ti.kernel
        def scale(factor: float):
            for i in x:
                y[i] = factor * x[i]

        scale(number)
        y.grad.fill(1)
        scale.grad(number)
        return x.grad[3]

    for _ in range(15):
        assert list(in_threads(work)) == list(range(THREADS))


def test_a_copy_and_a_launch_never_see_half_of_each_other(arch):
    x = ti.field(int, 20_000)

    @ti.kernel
    def bump() -> int:
        differing = 0
        for i in x:
            differing += x[i] != x[0]
        for i in x:
            x[i] += 1
        return differing

    def work(number):
        if number == 0:
            return max(np.ptp(x.to_numpy()) for _ in range(100))
        if number == 1:
            return any(x.from_numpy(np.full(x.shape, k, np.int32)) for k in range(100))
        return max(bump() for _ in range(10))

    bump()
    assert not any(in_threads(work))


@pytest.mark.ti_archs("cpu")
def test_a_copy_of_a_small_interleaved_field_waits_for_a_launch(arch):
    x, beside, noise = ti.field(int), ti.field(int), ti.field(float, 20_000)
    ti.root.dense(ti.i, 4).place(x, beside)

    @ti.kernel
    def bump():
        x[0] += 1
        for i in noise:
            noise[i] = ti.sin(noise[i] + x[i % 4])
        x[1] += 1

    def work(number):
        if number == 0:
            return any(bump() for _ in range(2000))
        return any(np.ptp(x.to_numpy()[:2]) for _ in range(2000))

    bump()
    assert not any(in_threads(work))
