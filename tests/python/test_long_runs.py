"""What a long run holds besides its fields stays bounded, and comes back when it is needed."""

import ctypes.util
import os

import numpy as np
import pytest

import taichi_like as ti

two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@ti.kernel
def count(cells: ti.types.ndarray(), counts: ti.types.ndarray()):
    for i in cells:
        counts[cells[i]] += 1


@two_cores
@pytest.mark.parametrize("way", ["empty_cache", "other launches"])
def test_a_scatters_copies_are_counted_and_given_back(way):
    ti.init(ti.cpu)
    cells = np.random.default_rng(0).integers(0, 2**22, 2**22, np.int32)
    counts = np.zeros(2**22, np.float32)
    count(cells, counts)
    assert ti.memory_stats().cached_bytes > 16 << 20
    if way == "empty_cache":
        ti.empty_cache()
    for _ in range(10_000 * (way == "other launches")):
        count(cells[:1] * 0, counts[:1] * 0)
    assert ti.memory_stats().cached_bytes < 1 << 20
    count(cells, counts)
    np.testing.assert_array_equal(counts, 2 * np.bincount(cells, minlength=2**22))


def lists_of(limit):
    x = ti.field(ti.i32)
    ti.root.dense(ti.i, 64).dynamic(ti.j, limit, chunk_size=32).place(x)
    return x


@ti.kernel
def add(lists: ti.template(), rows: int, n: int):
    for i in range(rows):
        for j in range(n):
            lists[i].append(j + 1)


@ti.kernel
def clear(lists: ti.template(), rows: int):
    for i in range(rows):
        lists[i].deactivate()


@ti.kernel
def total(lists: ti.template()) -> int:
    result = 0
    for i, j in lists:
        result += lists[i, j]
    return result


@pytest.mark.ti_init(device_memory_GB=1 / 16)
def test_room_set_aside_for_lists_yields_to_other_fields(arch):
    kept = [lists_of(2**20) for _ in range(3)]
    for lists in kept:
        add(lists, 64, 3)
        clear(lists, 60)  # the blocks that stay lie behind freed ones
    assert ti.memory_stats().in_use_bytes > 32 << 20
    large = ti.field(ti.u8, 48 << 20)
    assert [total(lists) for lists in kept] == [24] * 3
    del large
    for lists in kept:
        add(lists, 64, 3)
    assert [total(lists) for lists in kept] == [24 + 64 * 6] * 3


def test_empty_cache_gives_back_the_room_of_pools(arch):
    lists = lists_of(2**20)
    add(lists, 2, 3)
    ti.empty_cache()
    assert ti.memory_stats().in_use_bytes < 4 << 20
    assert total(lists) == 12


def test_lists_share_what_a_limit_on_the_address_space_leaves(run_program):
    run_program(
        """
        import resource
        import numpy as np
        ti.init(cpu_max_num_threads=1)
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (2 << 30),) * 2)

        @ti.kernel
        def add(lists: ti.template(), n: int):
            for i in range(n):
                lists[i].append(i)

        kept = [ti.field(int) for _ in range(4)]
        for lists in kept:
            ti.root.dense(ti.i, 1024).dynamic(ti.j, 2**20).place(lists)
            add(lists, 4)
        assert np.zeros(1 << 30, np.uint8)[-1] == 0 and kept[0][3, 0] == 3
        """
    )


def test_live_kernels_keep_their_code_while_that_of_dead_ones_goes(arch):
    def constant(value):
        @ti.kernel
        def give() -> int:
            return value

        assert give() == value
        return give

    kept = constant(-1)
    for value in range(200):
        constant(value)
    assert kept() == -1 and constant(0)() == 0


def test_the_code_of_dead_kernels_is_unloaded(run_program):
    run_program(
        """
        import gc

        def executable_bytes_after(values):
            for value in values:
                @ti.kernel
                def give() -> int:
                    return value

                assert give() == value
            gc.collect()
            rows = [line.split() for line in open("/proc/self/maps")]
            spans = [row[0].split("-") for row in rows if "x" in row[1] and len(row) == 5]
            return sum(int(end, 16) - int(begin, 16) for begin, end in spans)

        before = executable_bytes_after(range(300))
        assert 0 < executable_bytes_after(range(300, 900)) < 1.5 * before
        """
    )


def test_the_profiler_counts_every_run_and_traces_the_last(capsys):
    ti.init(ti.cpu, kernel_profiler=True)
    x = ti.field(int, ())

    @ti.kernel
    def tick():
        x[None] += 1

    for _ in range(100_500):
        tick()
    assert ti.profiler.query_kernel_profiler_info("tick").counter == 100_500
    ti.profiler.print_kernel_profiler_info("trace")
    assert capsys.readouterr().out.count("tick") == 100_000


@two_cores
@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs libgomp")
@pytest.mark.parametrize("first", ["openmp", "init"])
@pytest.mark.parametrize("cores", [1, 2])
def test_openmp_binding_the_main_thread_leaves_the_workers_their_cores(run_program, first, cores):
    run_program(
        f"""
        import ctypes, os
        allowed = set(sorted(os.sched_getaffinity(0))[:{cores}])
        os.sched_setaffinity(0, allowed)
        steps = [lambda: ctypes.CDLL("libgomp.so.1"), ti.init]
        for step in steps if "{first}" == "openmp" else reversed(steps):
            step()
        assert len(os.sched_getaffinity(0)) == 1
        assert ti.device_info().cpu_threads == {cores}
        ti.field(float, 2**22).fill(1)
        name_of = lambda task: open(f"/proc/self/task/{{task}}/comm").read()
        tasks = [task for task in os.listdir("/proc/self/task") if "ti-worker" in name_of(task)]
        assert all(os.sched_getaffinity(int(task)) == allowed for task in tasks)
        """,
        OMP_PROC_BIND="true",
    )


def test_a_tilde_in_the_caches_path_is_the_home_folder(run_program, tmp_path):
    run_program(
        """
        ti.init(offline_cache=True, offline_cache_file_path="~/kernels")
        ti.field(float, 2**20).fill(1)
        """,
        HOME=tmp_path,
    )
    assert list((tmp_path / "kernels").iterdir())
    with pytest.raises(ValueError, match="home of a known user"):
        ti.init(offline_cache_file_path="~no-such-user/kernels")
