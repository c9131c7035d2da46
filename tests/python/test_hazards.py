"""Kinds of fault that JIT compilers for Python are known for."""

import math

import numpy as np
import pytest

import taichi_like as ti


def test_a_store_is_seen_through_another_index_of_the_same_element(arch):
    table = ti.field(int, shape=(3, 5))

    @ti.kernel
    def run(row: int) -> int:
        total = 0
        ti.loop_config(serialize=True)
        for column in range(5):
            for _ in range(2):
                table[2, column] = table[2, column] + column
                total += table[row, column]
        return total

    assert run(2) == 3 * sum(range(5))
    assert run(0) == 0


@pytest.mark.parametrize("dtype", [ti.i8, ti.u8, ti.i32, ti.i64, ti.u64])
def test_integer_division_by_zero_raises_and_leaves_zero(arch, dtype):
    results = ti.Vector.field(4, dtype, shape=64)

    @ti.kernel
    def divide(a: dtype, b: dtype):
        for i in results:
            results[i] = [a // b, a % b, ti.raw_div(a, b), ti.raw_mod(a, b)]

    results.fill(1)
    with pytest.raises(ti.TaichiAssertionError, match="by zero"):
        divide(7, 0)
        ti.sync()
    assert not results.to_numpy().any()


def test_the_lowest_integer_over_minus_one_wraps(arch):
    @ti.kernel
    def divide(a: ti.i64, b: ti.i64) -> tuple[ti.i64, ti.i64]:
        return a // b, a % b

    assert divide(-(2**63), -1) == (-(2**63), 0)


def test_what_cannot_be_done_is_refused_rather_than_dropped(arch):
    @ti.kernel
    def assign(limit: int) -> int:
        limit = 3
        return limit

    @ti.kernel
    def leave(stop: int):
        for k in ti.static(range(4)):
            if k == stop:
                break

    for kernel, reason in ((assign, "read-only"), (leave, "unrolled")):
        with pytest.raises(ti.TaichiSyntaxError, match=reason):
            kernel(1)


def test_a_serial_loop_over_a_large_field_keeps_its_order(arch):
    steps = ti.field(int, shape=300_000)

    @ti.kernel
    def climb():
        ti.loop_config(serialize=True)
        for i in steps:
            steps[i] = steps[max(i - 1, 0)] + 1

    climb()
    np.testing.assert_array_equal(steps.to_numpy(), np.arange(300_000) + 1)


@pytest.mark.parametrize("threads", [1, 2, 3, 5000])
def test_a_thread_limit_loses_no_iteration(arch, threads):
    visits = ti.field(int, shape=100_003)

    @ti.kernel
    def visit():
        ti.loop_config(parallelize=threads, block_dim=64)
        for i in visits:
            visits[i] += 1

    visit()
    assert (visits.to_numpy() == 1).all()


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_an_empty_array_has_no_iterations(arch, shape):
    @ti.kernel
    def count(a: ti.types.ndarray()) -> int:
        found = 0
        for _ in ti.grouped(a):
            found += 1
        return found

    assert count(np.zeros(shape, np.int8)) == 0


@pytest.mark.ti_archs("cpu")
def test_indices_and_offsets_past_32_bits(arch):
    sheet = np.zeros((2**16, 2**15 + 8), np.int8)  # only the pages written take memory
    sheet[-1, -3:] = [4, 5, 6]

    @ti.kernel
    def tail(a: ti.types.ndarray(), begin: ti.i64, end: ti.i64) -> int:
        total = 0
        for i in range(begin, end):
            total += a[int(i // a.shape[1]), int(i % a.shape[1])]
        return total

    assert tail(sheet, sheet.size - 20, sheet.size) == 15


def test_a_large_local_matrix_with_run_time_indices(arch):
    @ti.kernel
    def binomial(n: int, k: int) -> ti.i64:
        rows = ti.Matrix.zero(ti.i64, 50, 50)
        ti.loop_config(serialize=True)
        for r in range(n + 1):
            rows[r, 0] = 1
            for c in range(1, r + 1):
                rows[r, c] = rows[r - 1, c - 1] + rows[r - 1, c]
        return rows[n, k]

    assert binomial(49, 20) == math.comb(49, 20)


def test_thousands_of_layouts_come_and_go_and_start_at_zero(arch):
    for number in range(2000):
        builder, cell = ti.FieldsBuilder(), ti.field(int)
        builder.dense(ti.i, 3).place(cell)
        builder.finalize()
        assert cell[1] == 0
        cell[1] = number + 1
    assert ti.memory_stats().live_allocations < 1000


def test_a_forked_child_runs_parallel_kernels(run_program):
    run_program("""
        import os
        ti.init(ti.cpu, cpu_max_num_threads=3)

        @ti.kernel
        def odd_ones(n: int) -> int:
            found = 0
            for i in range(n):
                found += i & 1
            return found

        assert odd_ones(4_000_000) == 2_000_000
        child = os.fork()
        if child == 0:
            os._exit(odd_ones(6_000_000) != 3_000_000)
        assert os.waitpid(child, 0)[1] == 0
        assert odd_ones(8_000_000) == 4_000_000
    """)


def test_postponed_annotations_name_local_types(arch):
    pair = ti.types.vector(2, int)

    @ti.dataclass
    class Move:
        by: "pair"

        @ti.func
        def twice(self) -> "Move":
            return Move(2 * self.by)

    @ti.kernel
    def run(move: "Move") -> "pair":
        return move.twice().by

    assert run(Move([1, 2])).to_list() == [2, 4]


def test_constants_too_small_for_f32_are_zero(arch):
    @ti.kernel
    def tiny() -> tuple[float, float, ti.f64]:
        return 1e-40, 1e-37, ti.f64(1e-40)

    assert tiny() == (0, np.float32(1e-37), 1e-40)


@pytest.mark.parametrize("row", [17, 33, 65])
@pytest.mark.parametrize(("wide", "narrow"), [(ti.i32, ti.u8), (ti.i32, ti.i16), (ti.i64, ti.i32)])
def test_a_narrowed_store_in_a_rows_last_lane_leaves_the_next_elements(arch, wide, narrow, row):
    source, target = ti.field(wide, row), ti.field(narrow, row + 4)
    source.from_numpy(np.arange(row, dtype=np.int32))
    target.fill(9)

    @ti.kernel
    def narrow_down():
        for i in range(row):
            target[i] = ti.cast(source[i] * source[i] >> 6, narrow)

    narrow_down()
    assert target.to_numpy().tolist() == [i * i >> 6 for i in range(row)] + [9] * 4


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32])
def test_division_by_one_number_in_all_lanes_is_exact_near_its_multiples(arch, dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

    @ti.kernel
    def divide(x: ti.types.ndarray(), by: ti.types.ndarray(), results: ti.types.ndarray()):
        for i in x:
            results[0, i] = x[i] // by[0]
            results[1, i] = x[i] % by[0]

    divisors = [1, 3, 7, 49, 103, -3, -49, high // 3, high - 1, high, low + 1, low]
    for by in (d for d in divisors if low <= d <= high and d != 0):
        factors = [*range(-9, 10), high // by, high // by - 1, low // by, low // by + 1]
        near = {k * by + step for k in factors for step in (-1, 0, 1)} | {low, high}
        x = sorted(value for value in near if low <= value <= high)
        results = np.zeros((2, len(x)), dtype)
        divide(np.array(x, dtype), np.array([by], dtype), results)
        assert results.tolist() == [[value // by for value in x], [value % by for value in x]]


@pytest.mark.parametrize("dtype", [ti.i16, ti.f32])
@pytest.mark.parametrize("shift", [3, 62, 67])
def test_an_index_that_wraps_in_a_serial_loop(arch, dtype, shift):
    source, target = ti.field(dtype, (5, 64)), ti.field(dtype, (5, 64))
    values = np.arange(320, dtype=np.int16).reshape(5, 64)
    source.from_numpy(values)

    @ti.kernel
    def roll():
        ti.loop_config(serialize=True)
        for i, j in ti.ndrange(5, 64):
            target[i, (j + shift) % 64] = source[i, j]

    roll()
    np.testing.assert_array_equal(target.to_numpy(), np.roll(values, shift, axis=1))


def test_a_load_stays_in_its_loop_if_another_argument_may_write_it(arch):
    @ti.kernel
    def double(source: ti.types.ndarray(), target: ti.types.ndarray(), rounds: int):
        for i in range(source.shape[0]):
            for _ in range(rounds):
                target[i] = 2 * source[i]

    values = np.ones((40, 2), np.int32)
    double(values[:, 0], values.reshape(-1)[::2].view(np.uint32), 5)
    assert values.tolist() == [[32, 1]] * 40
