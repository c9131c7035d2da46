"""A GPU's launches reach the driver as graphs, and nothing that a program can see changes."""

import itertools
import os
import random
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import taichi_like as ti
from taichi_like._base.runtime import current_context

pytestmark = [
    pytest.mark.ti_archs("cuda"),
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="batching needs a second core"),
]


def stats():
    return current_context().batch_stats()


def until(has_happened, step):
    """Batching depends on timing, so a test repeats its step until it has seen what it is after."""
    deadline = time.monotonic() + 30
    for count in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(1)):
        step()
        if count % 50 == 0 and has_happened():
            return count
    pytest.fail(f"it never happened: {stats()}")


def has_graphs():
    return stats()["in_graphs"] >= 100


@ti.kernel
def mix(x: ti.template(), k: ti.u32):
    for i in x:
        x[i] = x[i] * 3 + k


def mixed(value, keys):
    for k in keys:
        value = (value * 3 + k) % 2**32
    return value


@pytest.mark.ti_init(fuse_launches="off")
def test_scalars_and_lengths_change_within_graphs(arch):
    x, keys = ti.field(ti.u32, 200), []

    @ti.kernel
    def mix_some(count: int, k: ti.u32):
        for i in range(count):
            x[i] = x[i] * 3 + k

    until(has_graphs, lambda: (mix_some(1 + len(keys) % 200, len(keys)), keys.append(len(keys))))
    assert x.to_numpy().tolist() == [
        mixed(0, (k for k in keys if i <= k % 200)) for i in range(200)
    ]


def test_loops_are_merged_once_they_have_recurred(arch):
    x, keys = ti.field(ti.u32, 8), []

    def step():
        for _ in range(16):
            mix(x, len(keys))
            keys.append(len(keys))

    until(lambda: stats()["queued"] > stats()["submitted"] + 100, step)
    assert x[7] == mixed(0, keys)


def test_no_launch_stays_queued(arch):
    x = ti.field(ti.u32, 8)
    until(has_graphs, lambda: mix(x, 1))
    for _ in range(3):
        mix(x, 1)
    time.sleep(1)
    handed_over = stats()["queued"]
    ti.sync()
    assert stats()["queued"] == handed_over


def test_fills_copies_writes_and_reads_keep_their_places(arch):
    x, y, seen = ti.field(ti.u32, 8), ti.field(ti.u32, 8), []

    def step():
        k = len(seen)
        x.fill(0)
        x[3] = k
        mix(x, 1)
        y.copy_from(x)
        mix(x, 2)
        seen.append((y[3], y[4]) if k % 7 == 0 else None)

    until(has_graphs, step)
    assert seen[::7] == [(3 * k + 1, 1) for k in range(0, len(seen), 7)]


def test_returned_values_and_prints_come_in_order(arch, capfd):
    x, results = ti.field(ti.u32, 8), []

    @ti.kernel
    def show(k: int) -> ti.u32:
        if k % 10 == 0:
            print(k)
        return x[0]

    def step():
        for _ in range(5):
            mix(x, 1)
        results.append(show(len(results)))

    count = until(has_graphs, step)
    assert results == [mixed(0, [1] * 5 * (k + 1)) for k in range(count)]
    assert capfd.readouterr().out.split() == [str(k) for k in range(0, count, 10)]


def test_a_fault_in_a_graph_names_its_line(arch):
    x = ti.field(int, 8)

    @ti.kernel
    def poke(at: ti.template()):
        x[at[None]] = 1

    at = ti.field(int, ())
    until(has_graphs, lambda: poke(at))
    with pytest.raises(ti.TaichiAssertionError, match=r"(?s)index \[99\].*line \d+, in poke"):
        for index in [0] * 40 + [99] + [0] * 40:
            at[None] = index
            poke(at)
        ti.sync()


@pytest.mark.ti_init(deterministic=True, fuse_launches="always")
def test_exact_sums_run_in_graphs(arch):
    bins, x = ti.field(float, 3000), ti.field(ti.u32, 8)

    @ti.kernel
    def scatter():
        for i in range(8):
            bins[i % 2] += 0.25

    # A launch that could be fused starts a batch, however slowly an emulator runs the others.
    assert until(has_graphs, lambda: (mix(x, 1), scatter())) == bins[1]


def test_sparse_kernels_run_in_graphs_once_their_pool_is_complete(arch):
    x = ti.field(int)
    ti.root.pointer(ti.i, 4096).dense(ti.i, 128).place(x)

    @ti.kernel
    def touch(k: int):
        for i in range(2):
            x[(2 * k + i) % 4096 * 128] += 1

    steps = iter(range(10**6))
    assert 2 * until(has_graphs, lambda: touch(next(steps))) == x.to_numpy().sum()


def test_tapes_run_in_graphs(arch):
    x, loss = ti.field(float, 8, needs_grad=True), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def square():
        for i in x:
            loss[None] += x[i] ** 2

    @ti.kernel
    def climb():
        for i in x:
            x[i] += x.grad[i] - 2 * x[i] + 1

    def step():
        with ti.ad.Tape(loss):
            square()
        climb()

    assert until(has_graphs, step) == x[7]


def test_a_launch_on_lent_memory_is_never_queued(arch):
    x, private = ti.ndarray(ti.u32, 8), ti.field(ti.u32, 8)

    @ti.kernel
    def count(x: ti.types.ndarray()):
        for i in x:
            x[i] += 1

    assert x.__cuda_array_interface__
    until(has_graphs, lambda: mix(private, 1))
    count(x)
    before = stats()["queued"]
    for _ in range(200):
        count(x)
    ti.sync()
    assert stats()["queued"] == before


def test_threads_share_the_queue(arch):
    fields = [ti.field(ti.u32, 8) for _ in range(3)]

    def work(x):
        for k in range(1500):
            mix(x, k)
            if k % 100 == 0:
                x.to_numpy()

    threads = [threading.Thread(target=work, args=(x,)) for x in fields]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [x[5] for x in fields] == [mixed(0, range(1500))] * 3


@pytest.mark.ti_init(batch_launches=False)
def test_batching_can_be_turned_off(arch):
    x = ti.field(ti.u32, 8)
    for _ in range(2000):
        mix(x, 1)
    assert (x[0], stats()["queued"]) == (mixed(0, [1] * 2000), 0)


def test_a_program_may_end_or_fork_with_launches_queued(arch, run_program):
    result = run_program(
        """
        import os
        ti.init(ti.cuda)
        x = ti.field(int, 8)

        @ti.kernel
        def count(k: int):
            for i in x:
                x[i] += 1
                if k == 2999 and i == 0:
                    print(x[i])

        for k in range(3000):
            count(k)
            if k == 2000 and os.fork() == 0:
                ti.reset()
                os._exit(0)
        assert os.wait()[1] == 0
        """
    )
    assert result.stdout.split() == ["3000"]


@pytest.mark.heavy
def test_memory_stays_flat_when_no_sequence_repeats(arch):
    fields, rng = [ti.field(ti.u32, 8 + k % 2) for k in range(40)], random.Random(0)
    expected = np.zeros(40, object)

    def resident_after(launches):
        for _ in range(launches):
            k = rng.randrange(40)
            mix(fields[k], k)
            expected[k] = mixed(expected[k], [k])
        ti.sync()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    # Short runs do recur, so memory grows until the cache of graphs is full. A leak never levels.
    sizes = (resident_after(800_000) for _ in range(7))
    assert any(after - before < 4 << 20 for before, after in itertools.pairwise(sizes))
    assert [x[0] for x in fields] == expected.tolist()
