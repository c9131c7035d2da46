import itertools
import json

import pytest

import taichi_like as ti


@ti.kernel
def two_tasks(x: ti.template()):
    x[0] = 1
    for i in x:
        x[i] += 1


@pytest.mark.ti_init(kernel_profiler=True)
def test_each_task_of_each_launch_is_recorded(arch, capsys):
    x = ti.field(ti.i32, 1000)
    for _ in range(3):
        two_tasks(x)
    times = ti.profiler.query_kernel_profiler_info("two_tasks")
    assert times.counter == 3 and 0 < times.min <= times.avg <= times.max
    assert ti.profiler.get_kernel_profiler_total_time() == pytest.approx(3 * times.avg / 1e3)

    ti.profiler.print_kernel_profiler_info()
    summary = capsys.readouterr().out
    assert "two_tasks: task 0, serial" in summary
    assert "task 1, loop at test_profiler.py:12" in summary
    ti.profiler.print_kernel_profiler_info("trace")
    assert capsys.readouterr().out.count("two_tasks") == 6

    ti.profiler.clear_kernel_profiler_info()
    assert ti.profiler.query_kernel_profiler_info("two_tasks").counter == 0


def test_asking_with_the_profiler_off_says_how_to_turn_it_on(arch, caplog):
    two_tasks(ti.field(ti.i32, 4))
    assert ti.profiler.get_kernel_profiler_total_time() == 0
    assert "kernel_profiler=True" in caplog.text


@pytest.mark.ti_init(kernel_profiler=True)
def test_a_trace_has_each_run_in_order_on_a_timeline(arch, tmp_path):
    x = ti.field(float, 1000)

    @ti.kernel
    def advance():
        ti.loop_config(name='a "quoted" \\ naïve loop')
        for i in x:
            x[i] += 1

    ti.profiler.clear_kernel_profiler_info()
    for _ in range(3):
        advance()
    ti.profiler.write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    runs = [event for event in events if event["ph"] == "X"]
    assert [run["name"].endswith('(a "quoted" \\ naïve loop)') for run in runs] == [True] * 3
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(runs))
    total = ti.profiler.get_kernel_profiler_total_time()
    assert sum(run["dur"] for run in runs) == pytest.approx(1e6 * total)
