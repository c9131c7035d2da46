import re
import time

import pytest

import taichi_like as ti


def report(capsys):
    ti.profiler.print_scoped_profiler_info()
    return capsys.readouterr().out


def seconds(text, what):
    return float(re.search(rf"([\d.]+) s +{what}", text)[1])


def test_each_translation_is_timed_until_the_times_are_cleared(arch, capsys):
    @ti.kernel
    def slow(n: ti.template()) -> int:
        ti.static(time.sleep(0.05))
        return n

    ti.profiler.clear_scoped_profiler_info()
    assert [slow(1), slow(1), slow(2)] == [1, 1, 2]
    text = report(capsys)
    assert 0.1 <= seconds(text, "2 x slow") <= seconds(text, "translating")
    assert seconds(text, "translating") <= seconds(text, "have passed")
    assert "kernel_profiler=True" in text
    ti.profiler.clear_scoped_profiler_info()
    assert "slow" not in report(capsys)


@pytest.mark.ti_init(kernel_profiler=True)
def test_the_time_in_kernels_is_the_kernel_profilers(arch, capsys):
    x = ti.field(float, 1000)

    @ti.kernel
    def waves():
        for i in x:
            x[i] = ti.sin(float(i))

    waves()
    total = ti.profiler.get_kernel_profiler_total_time()
    ti.profiler.clear_scoped_profiler_info()
    assert seconds(report(capsys), "in kernels") == pytest.approx(total, abs=1e-3)
    assert ti.profiler.get_kernel_profiler_total_time() == total > 0
