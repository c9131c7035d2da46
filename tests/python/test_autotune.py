"""Which candidate wins depends on the machine; tests/core checks the decisions with given times."""

import numpy as np
import pytest

import taichi_like as ti

pytestmark = pytest.mark.ti_init(autotune=True)
MOST_TRIALS = 128
SIZE = (1 << 20) + 3


def reasons(kernel, *arguments):
    return [loop.reason for loop in kernel.inspect(*arguments).loops]


def test_each_launch_runs_once_whatever_its_size(arch):
    x, total = ti.ndarray(int, SIZE), ti.field(ti.i64, ())
    bins = ti.field(int, 64)

    @ti.kernel
    def count(x: ti.types.ndarray(), n: int):
        for i in range(n):
            x[i] += 1
        for i in range(n):
            total[None] += x[i]
        for i in range(n // 8):
            bins[i % 64] += 1

    assert all("not finished" in reason for reason in reasons(count, x, 0))
    expected, expected_total, scattered = np.zeros(SIZE, int), 0, 0
    for launch in range(MOST_TRIALS + 2):
        n = (SIZE, 0, 1001, SIZE // 3)[launch % 4]
        count(x, n)
        expected[:n] += 1
        expected_total += expected[:n].sum()
        scattered += n // 8
    assert np.array_equal(x.to_numpy(), expected)
    assert (total[None], bins.to_numpy().sum()) == (expected_total, scattered)
    assert all("autotuning" in r and "not finished" not in r for r in reasons(count, x, 0))


@pytest.mark.ti_archs("cpu")
def test_a_sweep_that_must_stay_in_order_does(arch):
    x, other = ti.field(int, 400), ti.field(int, SIZE)

    @ti.kernel
    def sweep(start: int):
        x[0] = start
        for i in range(1, 400):
            x[i] = x[i - 1] + 1
        for i in other:
            other[i] += 1

    for start in range(MOST_TRIALS):
        sweep(start)
        assert x[399] == start + 399
    assert sweep.inspect(0).loops[0].lanes == 1


@pytest.mark.ti_archs("cuda")
@pytest.mark.heavy
def test_an_explicit_block_size_stays(arch):
    x = ti.field(float, 1 << 24)

    @ti.kernel
    def step():
        ti.loop_config(block_dim=32)
        for i in x:
            x[i] += 1

    for _ in range(MOST_TRIALS):
        step()
    assert "kept the default" in reasons(step)[0]


@pytest.mark.heavy
def test_a_capture_tunes_during_its_replays(arch):
    x = ti.field(int, SIZE)

    @ti.kernel
    def step():
        for i in x:
            x[i] += 1

    with ti.capture() as steps:
        step()
    steps.replay(MOST_TRIALS + 50)
    assert (x.to_numpy() == MOST_TRIALS + 50).all()
    assert "not finished" not in reasons(step)[0]


@pytest.mark.heavy
def test_the_winner_is_remembered_and_a_damaged_one_is_not(arch, tmp_path):
    def reason_after(launches, autotune=True):
        ti.init(arch, autotune=autotune, offline_cache=True, offline_cache_file_path=tmp_path)
        x = ti.field(float, 1 << 22)
        rounds = 100 if arch == ti.cuda else 1  # a launch under 20 us is not tuned

        @ti.kernel
        def step():
            for i in x:
                for _ in range(rounds):
                    x[i] = ti.sqrt(x[i] + 1)

        for _ in range(launches):
            step()
        return reasons(step)[0]

    # On a busy machine, compiling can use up the trials' time. The code is then in the cache.
    for _ in range(10):
        tuned = reason_after(MOST_TRIALS)
        if "not finished" not in reason_after(1):
            break
    assert "autotuning" in tuned
    assert "not finished" not in tuned
    assert reason_after(1) == tuned
    assert "autotuning" not in reason_after(1, autotune=False)
    for entry in tmp_path.iterdir():
        entry.write_bytes(entry.read_bytes()[:-1] + b"\x7f")
    assert "not finished" in reason_after(1)
