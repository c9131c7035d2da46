"""Parallel loops whose iterations meet: reductions, temporaries, argmaxes and recurrences."""

import numpy as np
import pytest

import taichi_like as ti

N = 20_000


def field_of(values):
    values = np.asarray(values)
    field = ti.field(float if values.dtype.kind == "f" else int, values.shape)
    field.from_numpy(values)
    return field


def in_order(kernel, *arguments):
    return ["in order" in loop.reason for loop in kernel.inspect(*arguments).loops]


@pytest.fixture
def numbers():
    return np.random.default_rng(3).integers(-1000, 1000, N, dtype=np.int32)


def test_spelled_out_reductions_into_variables(arch, numbers):
    x = field_of(numbers)

    @ti.kernel
    def reduce() -> ti.types.vector(9, int):
        total, rest, product, mixed, top, low, high, bottom, rows = 5, 0, 1, 0, -5000, 5000, 0, 0, 0
        for i in x:
            total = x[i] + total + 1
            if x[i] > 0:
                rest = rest - x[i]
            product *= x[i] | 1
            mixed = mixed ^ x[i]
            top = max(top, x[i])
            if x[i] < low and x[i] < 0:
                low = x[i]
            if i % 2 == 0 and x[i] >= high:
                high = x[i]
            bottom = bottom if bottom < x[i] else x[i]
            part = rows
            for k in range(i % 3):
                part += k + 1
            rows = part
        return [total, rest, product, mixed, top, low, high, bottom, rows]

    assert reduce().to_list() == [
        5 + numbers.sum() + N,
        -numbers[numbers > 0].sum(),
        np.prod(numbers | 1, dtype=np.int32),
        np.bitwise_xor.reduce(numbers),
        numbers.max(),
        numbers.min(),
        numbers[::2].max(),
        numbers.min(),
        sum((0, 1, 3)[i % 3] for i in range(N)),
    ]
    assert in_order(reduce) == [False]


def test_spelled_out_reductions_into_fields_and_arrays(arch, numbers):
    x, box, columns = field_of(numbers / 4), ti.Vector.field(2, float, ()), ti.field(float, 4)

    @ti.kernel
    def reduce(sums: ti.types.ndarray()):
        for i in x:
            box[None] = [min(box[None][0], x[i]), max(box[None][1], x[i])]
            sums[0] = sums[0] + 2 * x[i]
            if abs(x[i]) > sums[1]:
                sums[1] = abs(x[i])
        for i, j in ti.ndrange(N // 4, 4):
            columns[j] = columns[j] + x[4 * i + j]

    sums = np.zeros(2, np.float32)
    reduce(sums)
    assert box[None].to_list() == [numbers.min() / 4, numbers.max() / 4]
    assert sums.tolist() == [numbers.sum() / 2, abs(numbers).max() / 4]
    assert np.array_equal(columns.to_numpy(), numbers.reshape(-1, 4).sum(0) / 4)
    assert in_order(reduce, sums) == [False, False]


def test_a_spelled_out_histogram(arch, numbers):
    x, bins = field_of(abs(numbers) / 1024), ti.field(int, 4)

    @ti.kernel
    def count():
        for i in x:
            bins[int(x[i] * 4)] = bins[int(x[i] * 4)] + 1

    count()
    assert np.array_equal(bins.to_numpy(), np.bincount(abs(numbers) // 256))


def test_a_running_maximum_skips_nan(arch):
    x = field_of([1.0, np.nan, 3.0, np.nan] * 100)

    @ti.kernel
    def largest() -> float:
        top = 0.0
        for i in x:
            if x[i] > top:
                top = x[i]
        return top

    assert largest() == 3


def test_other_uses_of_a_shared_place_run_in_order(arch, numbers):
    x, running, count = field_of(numbers), ti.field(int, N), ti.field(int, ())

    @ti.kernel
    def walk() -> ti.types.vector(2, int):
        top, where, hashed = -5000, -1, 0
        for i in x:
            if x[i] > top:
                top, where = x[i], i
        for i in x:
            hashed = hashed * 31 + x[i]
        for i in x:
            count[None] += x[i]
            running[i] = count[None]
        return [where, hashed]

    powers = np.cumprod(np.r_[1, np.full(N - 1, 31)], dtype=np.int32)[::-1]
    assert walk().to_list() == [numbers.argmax(), (powers * numbers).sum(dtype=np.int32)]
    assert np.array_equal(running.to_numpy(), numbers.cumsum())
    assert in_order(walk) == [True] * 3


def test_the_argmax_of_each_row(arch, numbers):
    rows = numbers.reshape(100, -1)
    x, top, where = field_of(rows), field_of([-5000] * 100), ti.field(int, 100)

    @ti.kernel
    def search():
        for i, j in x:
            if x[i, j] > top[i]:
                top[i], where[i] = x[i, j], j

    search()
    assert np.array_equal(where.to_numpy(), rows.argmax(1))
    assert search.inspect().loops[0].reason.startswith("some axes run in order")


def test_a_temporary_that_is_declared_outside_the_loop(arch, numbers):
    rows = numbers.reshape(500, -1)
    x, sums = field_of(rows), ti.field(int, 500)

    @ti.kernel
    def add_rows() -> int:
        total = 0
        for i in sums:
            total = 1
            for j in range(x.shape[1]):
                total += x[i, j]
            sums[i] = total
        return total

    assert add_rows() == 1 + rows[-1].sum()
    assert np.array_equal(sums.to_numpy(), 1 + rows.sum(1))
    assert in_order(add_rows) == [False]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_running_sum_in_place(arch, sparse):
    x = ti.field(int)
    (ti.root.pointer(ti.i, N // 16).dense(ti.i, 16) if sparse else ti.root.dense(ti.i, N)).place(x)

    @ti.kernel
    def scan():
        for i in range(N):
            x[i] = 1
        for i in range(1, N):
            x[i] += x[i - 1]

    scan()
    assert np.array_equal(x.to_numpy(), np.arange(1, N + 1))


@pytest.mark.parametrize("gap", [-100, -1, 1, 40, N // 2])
def test_a_recurrence_at_a_distance_that_the_launch_gives(arch, numbers, gap):
    @ti.kernel
    def mix(x: ti.types.ndarray(), gap: int):
        for i in range(N // 4, N // 2):
            x[i] = x[i] - x[i + gap]

    expected = numbers.copy()
    for i in range(N // 4, N // 2):
        expected[i] -= expected[i + gap]
    mix(numbers, gap)
    assert np.array_equal(numbers, expected)
    assert in_order(mix, numbers, gap) == [gap < N // 4]


def test_recurrences_over_two_axes_and_over_all_earlier_elements(arch):
    table, columns, chain = (field_of(np.ones(shape, int)) for shape in ((70, 90), (70, 90), 300))

    @ti.kernel
    def fill():
        for i, j in ti.ndrange((1, 70), (1, 90)):
            table[i, j] = table[i - 1, j] + table[i, j - 1]
        for i, j in columns:
            columns[i, j] += columns[max(i - 1, 0), j]
        for i in chain:
            for k in range(i):
                chain[i] += chain[k]

    fill()
    expected = np.ones((70, 90), np.int32)
    for i in range(1, 70):
        expected[i] = expected[i - 1].cumsum(dtype=np.int32)
    assert np.array_equal(table.to_numpy(), expected)
    assert np.array_equal(columns.to_numpy(), np.indices((70, 90))[0] + 2)
    assert chain.to_numpy().tolist() == [np.uint32(2**i % 2**32).view(np.int32) for i in range(300)]


def test_loops_over_time_and_over_pivots(arch, numbers):
    x, spare = field_of(numbers[:500]), ti.field(int, 500)
    matrix = numbers[:1600].reshape(40, 40).copy()
    rows = field_of(matrix)

    @ti.kernel
    def advance(steps: int):
        for _ in range(steps):
            for i in range(1, 499):
                spare[i] = x[i - 1] ^ x[i + 1]
            for i in range(1, 499):
                x[i] = spare[i]
        for pivot in range(40):
            for row in range(pivot + 1, 40):
                for j in range(40):
                    rows[row, j] -= 3 * rows[pivot, j]

    advance(300)
    expected = numbers[:500].copy()
    for _ in range(300):
        expected[1:-1] = expected[:-2] ^ expected[2:]
    for pivot in range(40):
        matrix[pivot + 1 :] -= 3 * matrix[pivot]
    np.testing.assert_array_equal(x.to_numpy(), expected)
    np.testing.assert_array_equal(rows.to_numpy(), matrix)
    assert in_order(advance, 300) == [True, True]


@pytest.mark.parametrize("place", [0, 50, N - 1])
def test_an_element_that_all_iterations_read_and_one_writes(arch, numbers, place):
    x = field_of(numbers)

    @ti.kernel
    def subtract(k: int):
        for i in x:
            x[i] -= x[k]

    subtract(place)
    numbers[: place + 1] -= numbers[place]
    np.testing.assert_array_equal(x.to_numpy(), numbers)
    assert in_order(subtract, place) == [True]


def test_a_carry_runs_in_order(arch):
    digits = ti.field(int, N + 1)
    digits.fill(9)
    digits[0], digits[N] = 10, 0

    @ti.kernel
    def carry():
        for i in range(N):
            digits[i + 1] += digits[i] // 10
            digits[i] %= 10

    carry()
    assert digits.to_numpy().tolist() == [0] * N + [1]
    assert in_order(carry) == [True]


def test_loops_that_only_look_like_recurrences_stay_parallel(arch):
    x, u, side = ti.field(float, 4096), ti.field(float, (64, 64)), ti.field(int, ())

    @ti.kernel
    def several(half: int, t: int):
        for i in range(1, 4095):
            x[i] = (x[i - 1] + x[i + 1]) / 2
        for i in range(half):
            x[i] += x[i + half]
        for i in x:
            if i < half:
                x[i] += x[i + half]
        for i in x:
            if i % (2 * half) == 0:
                x[i] += x[i + half]
        for i in range(2048):
            x[2 * i] = x[2 * i + 1]
        for j in range(1, 64):
            u[1 - t, j] = u[t, j - 1]
        for j in range(1, 64):
            u[1 - side[None], j] = u[side[None], j - 1]
        for i, j in u:
            if i == 0:
                u[i, j] = u[i + 1, j]
        for i, j in ti.ndrange((t + 1, 64), (t + 1, 64)):
            u[i, j] -= u[i, t] * u[t, j]
        for i in x:
            if i == 0:
                u[0, 0] = ti.sqrt(u[0, 0])
        for i in range(t + 1, 64):
            u[i, t] /= u[t, t]
        for i in range(64):
            if i != t:
                u[i, t] /= u[t, t]
        for i, j in u:
            u[i, j] = min(u[i, j], u[i, t] + u[t, j])
        for i in range(64):
            for j in range(i, 64):
                u[i, j] += u[i, j - 1]

    several(8, 0)
    assert not any(in_order(several, 8, 0))


@pytest.mark.parametrize("way", [1, -1])
def test_overlapping_arrays_run_in_order(arch, way):
    @ti.kernel
    def add(target: ti.types.ndarray(), source: ti.types.ndarray()):
        for i in target:
            target[i] += source[i]

    x = np.ones(3000, np.int32)
    add(*(x[1:], x[:-1])[::way])
    assert x.tolist() == (list(range(1, 3001)) if way == 1 else [2] * 2999 + [1])
