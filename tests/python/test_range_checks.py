"""Out of range, a read is zero, and a write touches nothing and raises."""

import itertools

import numpy as np
import pytest
from loops import LANES, needs_simd, numbered, on_cpu

import taichi_like as ti


def strays(launch, match="out of range"):
    with pytest.raises(ti.TaichiAssertionError, match=match) as caught:
        launch()
        ti.sync()
    return str(caught.value)


def placed(layout, *shape, offset=None):
    field = ti.field(int)
    axes = ti.axes(*range(len(shape)))
    blocks = [extent // 4 for extent in shape]
    node = {
        "dense": lambda: ti.root.dense(axes, shape),
        "blocked": lambda: ti.root.dense(axes, blocks).dense(axes, 4),
        "pointer": lambda: ti.root.pointer(axes, blocks).dense(axes, 4),
        "bitmasked": lambda: ti.root.bitmasked(axes, shape),
        "both": lambda: ti.root.bitmasked(axes, blocks).pointer(axes, 2).bitmasked(axes, 2),
    }[layout]()
    node.place(field, offset=offset)
    return field


LAYOUTS = ["dense", "blocked", "pointer", "bitmasked", "both"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("adds", [False, True])
def test_a_stray_write_is_dropped_and_the_others_land(arch, layout, adds):
    grid = placed(layout, 8, 12, offset=(-4, 0))
    targets = [
        (-4, 0),
        (3, 11),
        (0, 12),
        (4, 0),
        (-5, 3),
        (1, -1),
        (2**30, 5),
        (-(2**31), 0),
        (0, 0),
    ]
    cells = ti.Vector.field(2, int, len(targets))
    cells.from_numpy(np.array(targets, np.int32))

    @ti.kernel
    def mark():
        for k in cells:
            if ti.static(adds):
                grid[cells[k]] += k + 1
            else:
                grid[cells[k]] = k + 1

    strays(mark)
    expected = np.zeros((8, 12))
    expected[0, 0], expected[7, 11], expected[4, 0] = 1, 2, 9
    assert np.array_equal(grid.to_numpy(), expected)


def test_an_inner_loop_that_gathers_twice_through_each_index(arch):
    links = np.random.default_rng(5).integers(-3, 23, (64, 40), np.int32)
    first, second, total = ti.field(int, 20), ti.field(int, 18), ti.field(int, 64)
    first.fill(1)
    second.fill(100)

    @ti.kernel
    def gather(links: ti.types.ndarray(), count: int):
        for p in total:
            for k in range(count):
                q = links[p, k]
                total[p] += first[q] + second[q] * links[p, k]

    gather(links, 43)
    links = np.pad(links, ((0, 0), (0, 3)))  # past a row's end, the index is zero
    expected = (links >= 0) * ((links < 20) + 100 * links * (links < 18))
    np.testing.assert_array_equal(total.to_numpy(), expected.sum(axis=1))


def test_the_error_names_the_kernel_line_index_and_shape(arch):
    heights = ti.field(float, (3, 5))

    @ti.func
    def lift(i, j):
        heights[i, j] = 1

    @ti.kernel
    def lift_row(i: int):
        for j in range(6):
            lift(i, j)

    text = strays(lambda: lift_row(2))
    assert "index [2, 5] is out of range for field `heights` of shape (3, 5)" in text
    assert "clamp the index" in text and "in kernel `lift_row`" in text
    assert text.endswith(f"line {lift.__wrapped__.__code__.co_firstlineno + 2}, in lift")
    assert heights.to_numpy()[2].tolist() == [1] * 5  # and the error is raised once


@pytest.mark.parametrize("read", ["element", "to_numpy", "result"])
def test_any_read_raises_an_earlier_fault(arch, read):
    x = ti.field(int, 4)

    @ti.kernel
    def put(i: int):
        x[i] = 1

    @ti.kernel
    def first() -> int:
        return x[0]

    with pytest.raises(ti.TaichiAssertionError, match="kernel `put`"):
        put(4)
        {"element": lambda: x[0], "to_numpy": x.to_numpy, "result": first}[read]()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stencil_reads_zeros_past_the_edges(arch, layout):
    x, sums = placed(layout, 8, 40), ti.field(int, (8, 40))

    @ti.kernel
    def blur():
        for i, j in sums:
            x[i, j] = 40 * i + j + 1
        for i, j in sums:
            for a, b in ti.static(ti.ndrange((-1, 2), (-2, 3))):
                sums[i, j] += x[i + a, j + b]

    blur()
    padded = np.pad(np.arange(1, 321).reshape(8, 40), ((1, 1), (2, 2)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 5))
    assert np.array_equal(sums.to_numpy(), windows.sum((2, 3)))


@pytest.mark.parametrize("layout", ["dense", "pointer"])
def test_particles_at_the_edge_gather_and_scatter_what_is_inside(arch, layout):
    source, target = placed(layout, 12, 12), placed(layout, 12, 12)
    corners = np.random.default_rng(1).integers(0, 10, (200, 2), dtype=np.int32)
    corners[[3, 77, 78, 199]] = [[-1, 4], [10, 11], [500, 0], [-2, -2]]
    base, seen = ti.Vector.field(2, int, 200), ti.field(int, 200)
    base.from_numpy(corners)

    @ti.kernel
    def exchange():
        for i, j in ti.ndrange(12, 12):
            source[i, j] = 12 * i + j + 1
        for p in base:
            corner, total = base[p], 0
            for a, b in ti.static(ti.ndrange(3, 3)):
                total += source[corner + ti.Vector([a, b])]
                target[corner + ti.Vector([a, b])] += p
            seen[p] = total

    strays(exchange)
    sums, totals = np.zeros((12, 12)), np.zeros(200)
    for p, a, b in itertools.product(range(200), range(3), range(3)):
        i, j = corners[p] + [a, b]
        if 0 <= i < 12 and 0 <= j < 12:
            sums[i, j] += p
            totals[p] += 12 * i + j + 1
    assert np.array_equal(target.to_numpy(), sums) and np.array_equal(seen.to_numpy(), totals)


@pytest.mark.parametrize("name", ["int8", "uint8", "uint32", "int64", "uint64"])
def test_an_index_of_any_type_is_checked_by_its_value(arch, name):
    x, dtype = numbered(100), getattr(ti, name)
    limits = np.iinfo(name)

    @ti.kernel
    def at(i: dtype) -> int:
        return x[i]

    beyond = [limits.max, 100, *([2**32 + 5] if limits.bits == 64 else [])]
    assert [at(i) for i in [5, 99, limits.min, *beyond]] == [5, 99, 0] + [0] * len(beyond)


def test_arrays_of_other_lengths_in_later_launches(arch):
    @ti.kernel
    def shift(target: ti.types.ndarray(), source: ti.types.ndarray(), by: int):
        for i in target:
            target[i] = source[i + by]

    for length, by in [(50, 0), (30, 0), (50, -3), (60, 20), (0, 0), (45, 2**31 - 1), (60, 1)]:
        whole, target = np.arange(1, 101, dtype=np.int32), np.full(40, -1, np.int32)
        shift(target, whole[10 : 10 + length], by)
        assert target.tolist() == [i + by + 11 if 0 <= i + by < length else 0 for i in range(40)]


def test_an_inner_loop_that_runs_off_its_row(arch):
    ends = ti.field(int, 3)
    ends.from_numpy(np.array([10, 64, 70], np.int32))

    @ti.kernel
    def double(rows: ti.types.ndarray()):
        for i in ends:
            for j in range(ends[i]):
                rows[i, j] *= 2

    whole = np.ones((4, 64), np.float32)
    strays(lambda: double(whole[:3]), r"index \[2, 64\] is out of range for array `rows`")
    assert whole.sum(1).tolist() == [74, 128, 128, 64]


def test_a_stray_atomic_gives_zero(arch):
    x, old = numbered(4), ti.field(int, 6)

    @ti.kernel
    def bump():
        for i in old:
            old[i] = ti.atomic_max(x[(i + 1) // 2 * 2 - 1], -1) + 10

    strays(bump)
    assert old.to_numpy().tolist() == [10, 11, 11, 13, 13, 10]


@pytest.mark.ti_init(deterministic=True)
def test_an_exact_sum_checks_each_axis(arch):
    sums = ti.field(float, (2, 2))

    @ti.kernel
    def add():
        for i in range(3000):
            sums[0, i % 3] += 0.5

    strays(add, r"index \[0, 2\]")
    assert sums.to_numpy().tolist() == [[500, 500], [0, 0]]


def test_the_gradient_of_a_read_past_the_edge_is_no_fault(arch):
    x, loss = ti.field(float, 5, needs_grad=True), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def weigh():
        for i in x:
            loss[None] += x[i - 1] + 2 * x[i + 1]

    with ti.ad.Tape(loss):
        weigh()
    assert x.grad.to_numpy().tolist() == [1, 3, 3, 3, 2]


def test_a_fault_in_a_replay_raises(arch):
    x, cursor = ti.field(int, 4), ti.field(int, ())

    @ti.kernel
    def push():
        x[cursor[None]] = 7
        cursor[None] += 1

    with ti.capture() as step:
        push()
    strays(lambda: step.replay(5), r"index \[4\]")
    assert x.to_numpy().tolist() == [7] * 4


def test_a_fault_that_nobody_waited_for_shows_at_the_end(arch, run_program):
    result = run_program(
        """
        x = ti.field(int, 4)

        @ti.kernel
        def put(i: int):
            x[i] = 1

        try:
            put(9)
        except ti.TaichiAssertionError as error:
            print(error)
        """,
        TI_ARCH=arch.name,
    )
    assert "index [9] is out of range" in result.stdout + result.stderr


def test_range_analysis_removes_the_checks_of_ordinary_loops(arch):
    u, v = ti.field(float, (3, 64, 64)), ti.field(float, (64, 64))

    @ti.kernel
    def sweep(t: int, n: int, a: ti.types.ndarray()):
        for i, j in v:
            if i != 0 and 0 < j < 63:
                u[t, i - 1, j + 1] = v[(i + 1) % 64, max(j - 2, 0)] + v[i // 2, j - 1]
        for k in range(1, n):
            a[k - 1] = a.shape[0] // n

    ir = sweep.inspect(1, 10, np.zeros(10, np.float32)).ir
    assert "check" not in ir and "u32" not in ir


@on_cpu
@needs_simd
def test_one_test_covers_a_stencil_and_the_loop_keeps_its_lanes(arch):
    x, grid = ti.Vector.field(2, float, 256), ti.field(float, (32, 32))

    @ti.kernel
    def spread():
        for p in x:
            base = int(x[p])
            for a, b in ti.static(ti.ndrange(3, 3)):
                node = base + ti.Vector([a, b])
                grid[node] += ti.exp(-(x[p] - node).norm())

    report = spread.inspect()
    assert report.loops[0].lanes == LANES and report.ir.count("likely") == 1
