"""The memory of fields and ndarrays: caps, running out, and sharing a device."""

import ctypes
import gc
import inspect
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import taichi_like as ti

MIB = 2**20
# The pool is named so that a crowded card is never oversubscribed with managed memory.
capped_at_64_mib = pytest.mark.ti_init(device_memory_GB=1 / 16, memory_pool="device")


def field_of(mebibytes):
    return ti.field(ti.i32, shape=mebibytes * MIB // 4)


def test_a_tiny_field_reserves_little(arch):
    tiny = ti.field(ti.f32, shape=4)
    tiny[1] = 2
    assert 0 < ti.memory_stats().reserved_bytes < 64 * MIB


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
def test_unreachable_arrays_are_freed(arch, make):
    array = make(ti.i32, shape=2 * MIB)
    array[7] = 1
    held = ti.memory_stats().in_use_bytes
    del array
    gc.collect()
    stats = ti.memory_stats()
    assert held - stats.in_use_bytes >= 8 * MIB
    assert stats.peak_in_use_bytes >= held
    assert stats.cached_bytes >= 8 * MIB
    ti.empty_cache()
    assert ti.memory_stats().cached_bytes == 0


@capped_at_64_mib
def test_running_out_names_the_lines_and_the_program_goes_on(arch):
    line = inspect.currentframe().f_lineno + 1
    kept = ti.field(ti.i32, shape=10 * MIB)
    kept[5] = 77
    with pytest.raises(ti.OutOfMemoryError) as raised:
        ti.ndarray(ti.i32, shape=8 * MIB)[0] = 1
    message = str(raised.value)
    assert f"test_memory.py:{line + 3} asked for 32.0 MiB" in message
    assert f"40.0 MiB  {__file__}:{line}" in message
    assert "cap 64.0 MiB" in message
    assert isinstance(raised.value, MemoryError)

    small = field_of(8)
    small[5] = kept[5] + 1
    assert small[5] == 78


@pytest.mark.heavy
def test_fields_in_reference_cycles_run_1000_rounds_under_a_cap(arch, run_program):
    run_program(
        """
        import gc
        gc.disable()  # only the runtime collects
        ti.init(device_memory_GB=1, memory_pool="device", enable_fallback=False)
        for round in range(1000):
            cycle = [ti.field(ti.i32, shape=2**25)]
            cycle.append(cycle)
            assert cycle[0][9] == 0
            cycle[0][9] = round + 1
        assert 2**29 < ti.memory_stats().peak_in_use_bytes <= 2**30
        """,
        TI_ARCH=arch.name,
        TI_DEVICE_MEMORY_FRACTION="",
    )


@capped_at_64_mib
def test_finalisers_run_on_any_thread_while_memory_is_short(arch):
    class Holder:
        def __init__(self):
            self.array = ti.ndarray(ti.i32, shape=MIB // 2)
            self.array[0] = 1
            self.cycle = self

        def __del__(self):
            ti.empty_cache()
            finalised.put(threading.get_ident())

    def churn(_):
        for _ in range(40):
            try:
                Holder()
            except ti.OutOfMemoryError:  # another thread's collection is still under way
                continue

    finalised = queue.SimpleQueue()
    before = ti.memory_stats().in_use_bytes
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    gc.collect()
    assert finalised.qsize() == 160
    assert ti.memory_stats().in_use_bytes - before < MIB


def test_eight_capped_processes_run_together(arch, run_program):
    run_program(
        """
        import multiprocessing

        @ti.kernel
        def total(x: ti.template()) -> ti.i32:
            result = 0
            for i in x:
                result += x[i]
            return result

        def work(rank, everyone):
            ti.init(device_memory_fraction=0.01, enable_fallback=False)
            x = ti.field(ti.i32, shape=2**20)
            x.fill(rank)
            everyone.wait(100)
            assert total(x) == rank * 2**20
            assert ti.memory_stats().cap_bytes <= 0.01 * ti.device_info().total_bytes

        if __name__ == "__main__":
            spawn = multiprocessing.get_context("spawn")
            everyone = spawn.Barrier(8)
            workers = [spawn.Process(target=work, args=(rank, everyone)) for rank in range(8)]
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
            assert [worker.exitcode for worker in workers] == [0] * 8
        """,
        TI_ARCH=arch.name,
    )


@pytest.mark.ti_archs("cuda")
@pytest.mark.ti_init(memory_pool="managed", device_memory_fraction=0.01)
def test_kernels_on_the_managed_pool(arch):
    if ti.device_info().pool != "managed":
        pytest.skip(ti.device_info().pool_reason)
    x = ti.field(ti.f32, shape=MIB)
    counts = ti.ndarray(ti.i32, shape=16)

    @ti.kernel
    def step(counts: ti.types.ndarray()):
        for i in x:
            x[i] = 2 * x[i] + 1
            counts[i % 16] += 1

    x.from_numpy(np.arange(MIB, dtype=np.float32))
    step(counts)
    x[3] = -1
    step(counts)
    expected = 4 * np.arange(MIB) + 3
    expected[3] = -1
    np.testing.assert_array_equal(x.to_numpy(), expected)
    np.testing.assert_array_equal(counts.to_numpy(), np.full(16, MIB // 8))


@pytest.mark.ti_archs("cuda")
@pytest.mark.alone
def test_torch_can_take_what_empty_cache_returns(arch):
    torch = pytest.importorskip("torch")
    torch.zeros(1, device="cuda")
    field_of(400)[0] = 1
    gc.collect()
    assert ti.memory_stats().cached_bytes >= 400 * MIB

    def take(size):
        return torch.empty(size, dtype=torch.uint8, device="cuda")

    ballast = take(torch.cuda.mem_get_info()[0] - 200 * MIB)
    try:
        with pytest.raises(torch.cuda.OutOfMemoryError):
            take(400 * MIB)
        ti.empty_cache()
        assert take(400 * MIB).numel() == 400 * MIB
    finally:
        del ballast
        torch.cuda.empty_cache()


@pytest.mark.ti_archs("cuda")
@pytest.mark.heavy
def test_a_reset_gives_back_the_stacks_of_a_gpu(arch):
    driver, context, limit = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_size_t()

    def stack_bytes():
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        driver.cuCtxPushCurrent_v2(context)
        assert driver.cuCtxGetLimit(ctypes.byref(limit), 0) == 0
        driver.cuCtxPopCurrent_v2(ctypes.byref(context))
        driver.cuDevicePrimaryCtxRelease_v2(0)
        return limit.value

    @ti.kernel
    def tabulate(n: int) -> int:
        total = 0
        for i in range(n):
            table = ti.Vector.zero(int, 1024)
            for k in range(i):
                table[k * k % 1024] += 1
            total += table[i]
        return total

    before = stack_bytes()
    assert tabulate(5) == 1
    assert stack_bytes() >= 4096 > before
    ti.reset()
    assert stack_bytes() == before
