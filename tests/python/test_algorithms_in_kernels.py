"""The reductions, scans, selections and sorts that a kernel calls."""

import numpy as np
import pytest

import taichi_like as ti
from taichi_like import algorithms

counts = pytest.mark.parametrize(
    "count", [0, 1, 700, pytest.param(300_000, marks=pytest.mark.heavy)]
)


def scratch_for(slots):
    return ti.ndarray(ti.u32, max(slots, 1), fill=0xDEAD)


@counts
def test_reductions_and_scans_stop_at_the_count(arch, count):
    values = np.random.default_rng(0).integers(-99, 99, count + 9).astype(np.int32)
    sums, total, least = np.full_like(values, 7), ti.field(int, 1), ti.field(int, ())

    @ti.kernel
    def run(values: ti.Tensor, sums: ti.Tensor, scratch: ti.Tensor, n: int):
        algorithms.reduce_add(values, total, scratch, n, ti.i32, 3)
        algorithms.reduce_min(values, least, scratch, n, ti.i32, 3)
        algorithms.exclusive_scan_add(values, sums, scratch, n, ti.i32, 3)

    run(values, sums, scratch_for(algorithms.reduce_scratch_slots(count)), count)
    used = values[:count]
    assert (total[0], least[None]) == (used.sum(), used.min(initial=2**31 - 1))
    np.testing.assert_array_equal(sums, [*(used.cumsum() - used), *[7] * 9])


@counts
def test_selection_and_sums_by_key(arch, count):
    rng = np.random.default_rng(1)
    keys = (rng.random(count + 1) < 0.2).cumsum().astype(np.int32)
    values = rng.integers(0, 3, count + 1).astype(np.int32)
    kept, run_keys, run_sums = (ti.ndarray(int, count + 1) for _ in range(3))
    found, runs = ti.field(int, 1), ti.field(int, 1)

    @ti.kernel
    def run(keys: ti.Tensor, values: ti.Tensor, scratch: ti.Tensor, n: int):
        algorithms.select(keys, values, kept, found, scratch, n, 3)
        algorithms.reduce_by_key_add(keys, values, run_keys, run_sums, runs, scratch, n, ti.i32, 3)

    run(keys, values, scratch_for(algorithms.select_scratch_slots(count)), count)
    keys, values = keys[:count], values[:count]
    np.testing.assert_array_equal(kept.to_numpy()[: found[0]], keys[values != 0])
    distinct, which = np.unique(keys, return_inverse=True)
    np.testing.assert_array_equal(run_keys.to_numpy()[: runs[0]], distinct)
    np.testing.assert_array_equal(run_sums.to_numpy()[: runs[0]], np.bincount(which, values))


@counts
@pytest.mark.parametrize(
    ("dtype", "numpy_type", "bits"), [(ti.f32, np.float32, 32), (ti.u64, np.uint64, 12)]
)
def test_the_sort_is_stable(arch, count, dtype, numpy_type, bits):
    lowest = -999 if dtype == ti.f32 else 0
    start = np.random.default_rng(2).integers(lowest, 4096, count + 1).astype(numpy_type)
    keys, order = start.copy(), np.arange(count + 1, dtype=np.int32)
    spare_keys, spare_order = ti.ndarray(dtype, count + 1), ti.ndarray(int, count + 1)
    length = ti.ndarray(int, (), fill=count)

    @ti.kernel
    def run(keys: ti.Tensor, order: ti.Tensor, scratch: ti.Tensor):
        algorithms.sort(keys, spare_keys, order, spare_order, scratch, length, dtype, True, bits, 3)

    run(keys, order, scratch_for(algorithms.sort_scratch_slots(count)))
    np.testing.assert_array_equal(order, [*np.argsort(start[:count], kind="stable"), count])
    np.testing.assert_array_equal(keys, start[order])


@pytest.mark.ti_archs("cuda")
def test_too_little_scratch_is_an_error(arch):
    values, total = ti.ndarray(int, 100_000), ti.field(int, 1)

    @ti.kernel
    def run(scratch: ti.Tensor):
        algorithms.reduce_add(values, total, scratch, 100_000, ti.i32, 3)

    with pytest.raises(Exception, match="scratch"):
        run(scratch_for(1))
        ti.sync()


def test_a_call_inside_a_loop_is_refused(arch):
    values, scratch = ti.field(int, 4), scratch_for(99)

    @ti.kernel
    def run():
        for _ in values:
            algorithms.exclusive_scan_add(values, values, scratch, 4, ti.i32, 1)

    with pytest.raises(ti.TaichiCompilationError, match="top level"):
        run()
