"""Fusing, unrolling, splitting at the edges and reading through patterns keep results."""

import numpy as np
import pytest
from loops import WITHOUT_MASK_REGISTERS, on_cpu

import taichi_like as ti


def counting(*shape, dtype=ti.i32):
    field = ti.field(dtype, shape)
    field.from_numpy(np.arange(np.prod(shape)).reshape(shape) * 7 % 101)
    return field


def test_loops_over_own_elements_become_one(arch):
    x, y = counting(300), ti.field(ti.i32, 300)

    @ti.kernel
    def run():
        for i in x:
            x[i] += 1
        for i in y:
            y[i] = 2 * x[i]

    before = x.to_numpy()
    run()
    np.testing.assert_array_equal(y.to_numpy(), 2 * (before + 1))
    assert len(run.inspect().loops) == 1


def test_a_loop_that_reads_its_neighbours_waits_for_them(arch):
    x, y = counting(5000), ti.field(ti.i32, 5000)

    @ti.kernel
    def run():
        for i in range(4999):
            x[i] += 1
        for i in range(4999):
            y[i] = x[i + 1]

    run()
    np.testing.assert_array_equal(y.to_numpy()[:-1], x.to_numpy()[1:])
    assert len(run.inspect().loops) == 2


def test_a_preamble_of_loads_needs_no_launch_unless_the_loop_overwrites_them(arch):
    x, scale = counting(5000), counting(2)

    @ti.kernel
    def folded():
        factor = scale[1]
        for i in x:
            x[i] *= factor

    @ti.kernel
    def kept():
        first = x[1]
        for i in x:
            x[i] -= first

    expected = x.to_numpy() * 7
    folded()
    kept()
    np.testing.assert_array_equal(x.to_numpy(), expected - expected[1])
    assert [kernel.inspect().ir.count("task") for kernel in (folded, kept)] == [1, 2]


@pytest.mark.parametrize("length", [0, 3, 4, 9, 130])
def test_an_inner_walk_of_any_length(arch, length):
    rows, sums = counting(40, 132), ti.field(ti.i32, 40)

    @ti.kernel
    def run(n: int):
        for i in sums:
            for j in range(4, n):
                sums[i] = sums[i] * 3 + rows[i, j]

    run(length)
    expected = np.zeros(40, np.int32)
    for column in rows.to_numpy().T[4:length]:
        expected = expected * 3 + column
    np.testing.assert_array_equal(sums.to_numpy(), expected)


@pytest.mark.parametrize("side", [5, 48, 131])
def test_wraps_by_a_table_of_directions(arch, side):
    steps = np.array([[0, 1], [-1, -1], [2, -3]], np.int32)
    directions = ti.Vector.field(2, ti.i32, 3)
    directions.from_numpy(steps)
    source, target = counting(side, side), ti.Vector.field(3, ti.i32, (side, side))

    @ti.kernel
    def stream():
        for cell in ti.grouped(source):
            for k in range(3):
                target[cell][k] = source[(cell - directions[k] + side) % side]

    stream()
    expected = [np.roll(source.to_numpy(), step, (0, 1)) for step in steps]
    np.testing.assert_array_equal(target.to_numpy(), np.stack(expected, -1))


@on_cpu
@pytest.mark.ti_init(cpu_simd=WITHOUT_MASK_REGISTERS)
def test_a_clamped_stencil_has_a_body_for_the_interior(arch):
    source, target = counting(40, 100), ti.field(ti.i32, (40, 100))

    @ti.kernel
    def run():
        for i, j in source:
            target[i, j] = source[i, ti.max(j - 1, 0)] - source[i, ti.min(j + 1, 99)]

    run()
    padded = np.pad(source.to_numpy(), ((0, 0), (1, 1)), "edge")
    np.testing.assert_array_equal(target.to_numpy(), padded[:, :-2] - padded[:, 2:])
    assert "every" in run.inspect().ir


@pytest.mark.parametrize("dtype", [ti.i32, ti.f64])
@pytest.mark.parametrize("block", [(4, 4, 4), (2, 8, 8), (1, 3, 16), (4, 2, 2)])
def test_neighbours_across_blocks(arch, block, dtype):
    source, target = ti.Vector.field(2, dtype), ti.field(dtype)
    for field in (source, target):
        ti.root.dense(ti.ijk, 4).dense(ti.ijk, block).place(field)
    values = np.random.default_rng(1).integers(0, 99, (*source.shape, 2))
    source.from_numpy(values)
    ends = ti.Vector(source.shape)

    @ti.kernel
    def run():
        for cell in ti.grouped(target):
            if (cell > 0).all() and (cell < ends - 1).all():
                for axis in ti.static(range(3)):
                    step = ti.Vector.unit(3, axis, ti.i32)
                    target[cell] += (axis + 1) * (source[cell + step].x - source[cell - step].y)

    run()
    expected = sum(
        (axis + 1) * (np.roll(values[..., 0], -1, axis) - np.roll(values[..., 1], 1, axis))
        for axis in range(3)
    )
    np.testing.assert_array_equal(target.to_numpy(), np.pad(expected[1:-1, 1:-1, 1:-1], 1))


def test_a_red_black_sweep_keeps_its_lanes(arch):
    u = counting(60, 90)

    @ti.kernel
    def sweep(colour: int):
        for i, j in ti.ndrange((1, 59), (1, 89)):
            if (i + j) & 1 == colour:
                u[i, j] = u[i - 1, j] + u[i + 1, j] - u[i, j - 1] + 2 * u[i, j + 1]

    expected = u.to_numpy()
    for colour in (0, 1):
        sweep(colour)
        new = (
            expected[:-2, 1:-1] + expected[2:, 1:-1] - expected[1:-1, :-2] + 2 * expected[1:-1, 2:]
        )
        chosen = np.indices(new.shape).sum(0) % 2 == colour
        expected[1:-1, 1:-1][chosen] = new[chosen]
    np.testing.assert_array_equal(u.to_numpy(), expected)
    assert "neighbouring" not in sweep.inspect(0).loops[0].reason


@pytest.mark.parametrize("dtype", [ti.i32, ti.f32, ti.i64, ti.f64])
def test_a_histogram_beside_another_field(arch, dtype):
    bins, other = ti.Vector.field(2, dtype), ti.field(dtype)
    ti.root.dense(ti.i, 101).place(bins, other)
    other.fill(5)
    x = counting((1 << 20) + 77)

    @ti.kernel
    def run():
        for i in x:
            if x[i] != 3:
                bins[x[i]] += ti.Vector([1, 2])

    run()
    counts = np.bincount(x.to_numpy()) * (np.arange(101) != 3)
    np.testing.assert_array_equal(bins.to_numpy(), np.outer(counts, [1, 2]))
    np.testing.assert_array_equal(other.to_numpy(), 5)
    assert ("add block" in run.inspect().ir) == (arch == ti.cuda)


@pytest.mark.parametrize("dtype", [ti.f32, ti.i64])
@pytest.mark.parametrize("entries", [3, 5, 6])
def test_long_elements_are_stored_by_full_and_partial_warps(arch, entries, dtype):
    x, rows = counting(1000), ti.Vector.field(entries, dtype, 1000)

    @ti.kernel
    def run():
        for i in x:
            if i % 200 != 7:
                rows[i] = ti.Vector([x[i] + k for k in ti.static(range(entries))])
                x[i] = int(rows[i][x[i] % entries])

    before, chosen = x.to_numpy(), np.arange(1000) % 200 != 7
    run()
    expected = (before[:, None] + np.arange(entries)) * chosen[:, None]
    np.testing.assert_array_equal(rows.to_numpy(), expected)
    np.testing.assert_array_equal(x.to_numpy(), before + before % entries * chosen)


@on_cpu
def test_stores_past_the_cache_arrive_in_aligned_and_unaligned_rows(arch):
    x = ti.field(ti.i32, (4099, 8200))

    @ti.kernel
    def run():
        for i, j in x:
            x[i, j] = i * 8200 + j

    run()
    assert np.array_equal(x.to_numpy().ravel(), np.arange(4099 * 8200, dtype=np.int32))


@pytest.mark.parametrize(("begin", "end"), [(0, 128), (16, 203), (4, 160)])
def test_few_threads_walk_a_long_row_in_order(arch, begin, end):
    x, out = ti.Vector.field(3, ti.u32, end), ti.field(ti.u32, 5)
    values = np.arange(3 * end, dtype=np.uint32).reshape(end, 3)
    x.from_numpy(values)

    @ti.kernel
    def run():
        for i in out:
            digest = ti.u32(i)
            for j in range(begin, end):
                digest = digest * 31 + (x[j].x ^ x[j].z)
            out[i] = digest

    run()
    expected = np.arange(5, dtype=np.uint32)
    for row in values[begin:]:
        expected = expected * 31 + (row[0] ^ row[2])
    np.testing.assert_array_equal(out.to_numpy(), expected)
