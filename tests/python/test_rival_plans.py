"""Plans that are compiled in the background. Which one wins depends on the machine."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from loops import needs_simd, on_cpu

import taichi_like as ti

pytestmark = [on_cpu, needs_simd]
COUNT = 1 << 17
PATIENCE = 60  # seconds, for a busy machine


def make_gather():
    """Lanes gain little here, so the plan is doubted."""
    generator = np.random.default_rng(0)
    x, links, y = ti.field(float, COUNT), ti.field(int, COUNT), ti.field(float, COUNT)
    x.from_numpy(generator.random(COUNT, np.float32))
    links.from_numpy(generator.permutation(COUNT).astype(np.int32))

    @ti.kernel
    def gather():
        for i in y:
            y[i] = x[links[links[links[i]]]] * 3 + x[links[i]]

    assert "doubted" in gather.inspect().ir
    return gather, y


def is_settled(kernel):
    return "autotuning" in kernel.inspect().loops[0].reason


def run_until(condition, step):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        for _ in range(200):
            step()


def test_a_doubted_plan_is_compared_without_changing_a_bit_and_then_remembered(arch, tmp_path):
    ti.init(arch, offline_cache=True, offline_cache_file_path=str(tmp_path))
    gather, y = make_gather()
    gather()
    first = y.to_numpy()

    def step():
        y.fill(0)
        gather()
        assert np.array_equal(y.to_numpy(), first)

    assert not is_settled(gather)
    run_until(lambda: is_settled(gather), step)
    step()
    reason = gather.inspect().loops[0].reason
    ti.init(arch, offline_cache=True, offline_cache_file_path=str(tmp_path))
    assert make_gather()[0].inspect().loops[0].reason == reason


def test_a_float_sum_on_one_thread_is_never_doubted(arch):
    ti.init(arch, cpu_max_num_threads=1)
    links, y = ti.field(int, COUNT), ti.field(float, COUNT)

    @ti.kernel
    def scatter():
        for i in y:
            y[links[links[links[i]]]] += 0.1 * i

    assert "doubted" not in scatter.inspect().ir


ENDINGS = {
    "exit": "",
    "reset": "ti.reset()",
    "drop": "del gather; gc.collect()",
    "fork": "pid = os.fork(); [gather() for _ in range(2000)]; assert not pid or not os.wait()[1]",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_program_may_end_while_a_rival_compiles(arch, ending):
    source = f"""
import gc, os, time
import taichi_like as ti
from test_rival_plans import PATIENCE, make_gather
ti.init(ti.cpu, offline_cache=False)
gather, y = make_gather()
gather()
threads, deadline = len(os.listdir("/proc/self/task")), time.monotonic() + PATIENCE
while len(os.listdir("/proc/self/task")) <= threads:
    assert time.monotonic() < deadline
    gather()
{ENDINGS[ending]}
"""
    subprocess.run(
        [sys.executable, "-c", source], cwd=Path(__file__).parent, check=True, timeout=3 * PATIENCE
    )
