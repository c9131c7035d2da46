"""What a tape keeps, and what it computes again."""

import numpy as np
import pytest
from gradients import variable

import taichi_like as ti

pytestmark = pytest.mark.ti_init(default_fp=ti.f64)
SIZE = 1024
STATE_BYTES = 8 * SIZE


def decay(steps, **options):
    x, rate, loss = ti.field(float, SIZE), variable(1.0005), variable(0)
    x.fill(1)

    @ti.kernel
    def step():
        for i in x:
            x[i] *= rate[None]

    @ti.kernel
    def measure():
        loss[None] = x[7]

    with ti.ad.Tape(loss, **options) as tape:
        for _ in range(steps):
            step()
        measure()
    assert rate.grad[None] == pytest.approx(steps * 1.0005 ** (steps - 1), rel=1e-10)
    return tape


def test_within_the_budget_nothing_runs_again(arch):
    tape = decay(100)
    assert (tape.kept_bytes, tape.repeated_launches) == (100 * STATE_BYTES, 0)


@pytest.mark.parametrize(("states", "most_repeats"), [(100, 1.5), (12, 7)])
def test_past_the_budget_steps_run_again_a_few_times(arch, states, most_repeats):
    tape = decay(600, memory_GB=states * STATE_BYTES / 2**30)
    assert tape.kept_bytes <= (states + 4) * STATE_BYTES
    assert 0 < tape.repeated_launches <= most_repeats * 600


def test_the_budget_follows_the_cap(arch):
    ti.init(arch, default_fp=ti.f64, device_memory_GB=1 / 64)
    assert decay(3000).repeated_launches > 0


def test_a_row_for_each_step_costs_nothing(arch):
    x, rate, loss = ti.field(float, (51, SIZE)), variable(1.01), variable(0)
    x.fill(1)

    @ti.kernel
    def step(t: int):
        for i in range(SIZE):
            x[t + 1, i] = x[t, i] * rate[None]
        loss[None] = x[t + 1, 3]

    with ti.ad.Tape(loss) as tape:
        for t in range(50):
            step(t)
    assert rate.grad[None] == pytest.approx(50 * 1.01**49)
    assert (tape.kept_bytes, tape.repeated_launches) == (0, 0)


def test_a_step_that_runs_again_prints_once(arch, capfd):
    x, loss = variable(np.ones(1)), variable(0)

    @ti.kernel
    def step(t: int):
        print("step", t)
        x[0] = ti.sin(x[0])
        loss[None] = x[0]

    with ti.ad.Tape(loss, memory_GB=0) as tape:
        for t in range(20):
            step(t)
    ti.sync()
    assert tape.repeated_launches > 0
    assert capfd.readouterr().out.splitlines() == [f"step {t}" for t in range(20)]


@pytest.mark.parametrize("budget", [-1, "1", float("nan")])
def test_a_budget_must_be_a_size(arch, budget):
    with pytest.raises(ValueError, match=r"test_tape_memory.py:\d+: memory_GB is a size"):
        ti.ad.Tape(variable(0), memory_GB=budget)
