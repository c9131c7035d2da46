"""Loops that the compiler joins, reorders or hands to vectors along rows, and those it must not."""

import numpy as np
import pytest
from loops import needs_simd, numbered, on_cpu

import taichi_like as ti


@pytest.mark.parametrize(("rows", "columns"), [(20, 35), (0, 35), (20, 0), (20, -2)])
def test_a_nest_with_bounds_from_arguments(arch, rows, columns):
    x, scale = numbered(20, 35), numbered(20)

    @ti.kernel
    def multiply(m: int, n: int):
        for i in range(m):
            factor = scale[i] + 1
            for j in range(1, n):
                x[i, j] *= factor

    expected = x.to_numpy()
    expected[:rows, 1 : max(columns, 0)] *= np.arange(1, rows + 1)[:, None]
    multiply(rows, columns)
    np.testing.assert_array_equal(x.to_numpy(), expected)


def test_rounds_of_an_inner_loop_that_depend_on_each_other_stay_in_order(arch):
    sums, last, first = numbered(20, 35), ti.field(int, 20), numbered(20, 35)

    @ti.kernel
    def run():
        for i in range(20):
            for j in range(1, 35):
                sums[i, j] += sums[i, j - 1]
        for i in range(19):
            for j in range(35):
                last[i] = j
        for i in range(18):
            before = first[i, 0]
            for j in range(35):
                first[i, j] = before + 1

    run()
    start = np.arange(700).reshape(20, 35)
    np.testing.assert_array_equal(sums.to_numpy(), start.cumsum(axis=1))
    assert last.to_numpy().tolist() == [34] * 19 + [0]
    assert (first.to_numpy()[:18] == start[:18, :1] + 1).all()


@on_cpu
def test_a_small_loop_that_shows_its_order_keeps_it(arch):
    x, tickets, count = numbered(18, 18), numbered(18, 18), ti.field(int, ())

    @ti.kernel
    def run():
        for j, i in ti.ndrange(17, 17):
            x[i, j + 1] = x[i + 1, j]
        for j, i in ti.ndrange(18, 18):
            tickets[i, j] = ti.atomic_add(count[None], 1)

    expected = x.to_numpy()
    for j in range(17):
        for i in range(17):
            expected[i, j + 1] = expected[i + 1, j]
    run()
    np.testing.assert_array_equal(x.to_numpy(), expected)
    np.testing.assert_array_equal(tickets.to_numpy(), np.arange(324).reshape(18, 18).T)


@on_cpu
@needs_simd
@pytest.mark.parametrize(("old", "new"), [(0, 1), (1, 0), (1, 1)])
def test_a_double_buffer_has_lanes_unless_both_halves_are_one(arch, old, new):
    both, current = numbered(2, 100), ti.field(int, ())
    current[None] = old

    @ti.kernel
    def shift(target: int) -> int:
        total = 0
        for i in range(1, 100):
            both[target, i] = both[current[None], i - 1] + 2
            total += 1
        return total

    expected = both.to_numpy()
    for i in range(1, 100):
        expected[new, i] = expected[old, i - 1] + 2
    assert shift(new) == 99
    np.testing.assert_array_equal(both.to_numpy(), expected)
    usual, otherwise = shift.inspect(new).loops
    assert usual.lanes > 1
    assert otherwise.lanes == 1
    assert "neighbouring iteration" in otherwise.reason


@on_cpu
@needs_simd
def test_a_sum_along_a_row_takes_whole_vectors_of_it(arch):
    x, sums = numbered(64, 300), ti.field(int, 64)

    @ti.kernel
    def add_odd():
        for i in sums:
            total = 0
            for j in range(300):
                if x[i, j] & 1:
                    total += x[i, j]
            sums[i] = total

    add_odd()
    np.testing.assert_array_equal(sums.to_numpy(), x.to_numpy()[:, 1::2].sum(axis=1))
    report = add_odd.inspect()
    assert "walk along rows" in report.loops[0].reason
    assert "llvm.vector.reduce.add" in report.llvm_ir


@pytest.mark.parametrize("dtype", [ti.i32, ti.u8, ti.f64])
def test_the_last_lanes_of_a_walk_finish_with_their_own_state(arch, dtype):
    length = 203
    after = np.arange(length, dtype=np.int32) - 1
    after[np.random.default_rng(0).random(length) < 0.1] = -1
    links, results = ti.field(int, length), ti.Vector.field(4, int, length)
    links.from_numpy(after)

    @ti.kernel
    def walk():
        for i in links:
            seen = ti.Vector.zero(dtype, 20)
            at, steps, is_odd = i * 37 % length, 0, False
            while links[at] >= 0:
                seen[at % 20] += ti.cast(1, dtype)
                at = links[at]
                steps += 1
                is_odd = not is_odd
            total = 0
            for k in range(at, at + steps):
                total += links[links[k + 1] + 1]
            results[i] = [steps, is_odd, int(seen[i % 20]), total]

    walk()
    for i, result in enumerate(results.to_numpy().tolist()):
        at, visited = i * 37 % length, []
        while after[at] >= 0:
            visited.append(at % 20)
            at = after[at]
        steps = len(visited)
        total = after[after[at + 1 : at + steps + 1] + 1].sum()
        assert result == [steps, steps % 2, visited.count(i % 20), total]


@on_cpu
@needs_simd
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shape", [(1, 500), (20, 25), (30, 17), (8, 64)])
def test_a_sweep_in_place_shares_its_arithmetic_and_keeps_its_order(arch, shape, threads):
    ti.init(arch, cpu_max_num_threads=threads, default_fp=ti.f64)
    weights, heights = numbered(*shape), ti.field(float, shape)

    @ti.kernel
    def relax():
        for i, j in heights:
            total = 1.0
            for di, dj in ti.static([(0, -1), (-1, 0), (0, 1)]):
                if i + di >= 0 and 0 <= j + dj < shape[1]:
                    total += ti.sin(weights[i + di, j + dj] / 7) / 3 * heights[i + di, j + dj]
            heights[i, j] = total

    expected = np.zeros((shape[0] + 1, shape[1] + 2))
    share = np.pad(np.sin(weights.to_numpy() / 7) / 3, [(1, 0), (1, 1)])
    for _ in range(2):
        relax()
        for i, j in np.ndindex(shape):
            around = [i + 1, i, i + 1], [j, j + 1, j + 2]
            expected[i + 1, j + 1] = 1 + share[around] @ expected[around]
    np.testing.assert_allclose(heights.to_numpy(), expected[1:, 1:-1], rtol=1e-12)
    assert "lane by lane" in relax.inspect().loops[0].reason


def test_arrays_with_short_rows_of_each_length_share_one_kernel(arch):
    @ti.kernel
    def centre(x: ti.types.ndarray(), sums: ti.types.ndarray()) -> int:
        for i in range(x.shape[0]):
            total = 0
            for k in range(x.shape[1]):
                total += x[i, k]
            sums[i] = total
        for i, k in x:
            x[i, k] -= sums[i]
        return x.shape[1]

    for row in [3, 1, 0, 15, 16, 3, 4, 259]:
        for x in (np.zeros((37, row), np.int32), np.zeros((row, 37), np.int32).T):
            x[...] = np.arange(x.size).reshape(x.shape)
            expected = x - x.sum(axis=1, keepdims=True)
            assert centre(x, np.zeros(37, np.int32)) == row
            np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("shape", [(50, 1), (1, 50, 1), (7, 1, 9), (1, 1)])
def test_axes_of_length_one_keep_their_index(arch, shape):
    offset = tuple(range(3, 3 + len(shape)))
    x, total = ti.Vector.field(len(shape), int, shape, offset=offset), ti.field(int, ())

    @ti.kernel
    def number():
        for index in ti.grouped(x):
            x[index] = index
            total[None] += 1

    number()
    np.testing.assert_array_equal(x.to_numpy(), np.moveaxis(np.indices(shape), 0, -1) + offset)
    assert total[None] == np.prod(shape)
