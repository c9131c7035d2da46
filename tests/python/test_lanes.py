"""What SIMD lanes and threads must not change, and what `inspect` says about them."""

import ctypes
import mmap
import re

import numpy as np
import pytest
from loops import LANES, needs_simd, on_cpu, on_x86

import taichi_like as ti


@ti.kernel
def double(source: ti.types.ndarray(), target: ti.types.ndarray()):
    for i in target:
        target[i] = 2 * source[i] + 1


@pytest.mark.parametrize(
    ("setting", "lanes", "register"), [("off", 1, "xmm"), ("avx2", 8, "ymm"), ("avx512", 16, "zmm")]
)
@on_x86
def test_the_setting_forces_the_width(setting, lanes, register):
    ti.init(ti.cpu, cpu_simd=setting)
    x, y = np.arange(37, dtype=np.float32), np.zeros(37, np.float32)
    if lanes > LANES:
        with pytest.raises(Exception, match="this CPU does not have"):
            double(x, y)
        return
    report = double.inspect(x, y)
    assert [loop.lanes for loop in report.loops] == [lanes]
    assert max(name for name in ("xmm", "ymm", "zmm") if name in report.assembly) == register
    double(x, y)
    np.testing.assert_array_equal(y, 2 * x + 1)


@on_cpu
@needs_simd
def test_a_small_sweep_sees_its_neighbour_and_inspect_says_why(arch):
    chain = ti.field(ti.i32, 500)

    @ti.kernel
    def link():
        for i in range(1, 500):
            chain[i] = chain[i - 1] + 3

    link()
    np.testing.assert_array_equal(chain.to_numpy(), 3 * np.arange(500))
    (loop,) = link.inspect().loops
    assert loop.lanes == 1
    assert "`chain`" in loop.reason and "earlier iteration" in loop.reason
    assert "test_lanes.py" in loop.location


@on_cpu
@needs_simd
def test_a_step_between_rows_keeps_its_lanes(arch):
    history = ti.field(ti.i32, (3, 50))

    @ti.kernel
    def advance(t: int):
        for p in range(49):
            history[t + 1, p] = history[t, p + 1] + p

    advance(0)
    advance(1)
    np.testing.assert_array_equal(history.to_numpy()[2, :48], 2 * np.arange(48) + 1)
    assert advance.inspect(0).loops[0].lanes == LANES


@on_cpu
def test_a_spin_lock_does_not_deadlock(arch):
    lock, count = ti.field(ti.i32, ()), ti.field(ti.i32, ())

    @ti.kernel
    def bump():
        for _ in range(5000):
            while ti.atomic_or(lock[None], 1) == 1:
                pass
            count[None] = count[None] + 1
            ti.atomic_and(lock[None], 0)

    bump()
    assert count[None] == 5000


def test_an_atomic_counter_hands_out_each_slot_once(arch):
    count, kept = ti.field(ti.i32, ()), ti.field(ti.i32, 100_000)

    @ti.kernel
    def keep_multiples():
        for i in range(300_000):
            if i % 3 == 0:
                kept[ti.atomic_add(count[None], 1)] = i

    keep_multiples()
    np.testing.assert_array_equal(np.sort(kept.to_numpy()), np.arange(0, 300_000, 3))


def test_one_array_passed_twice(arch):
    @ti.kernel
    def twice(a: ti.types.ndarray(), b: ti.types.ndarray()):
        for i in a:
            a[i] = b[i] + 1
            a[i] = b[i] * 2

    x = np.arange(1000, dtype=np.int32)
    twice(x, x)
    np.testing.assert_array_equal(x, 2 * np.arange(1, 1001))


@on_cpu
@pytest.mark.parametrize("shift", [1, -1, 5, -40])
def test_shifted_views_run_in_order(arch, shift):
    size = 100_000
    x = np.arange(size + 100, dtype=np.int64)
    expected = x.tolist()
    for i in range(50, 50 + size):
        expected[i + shift] = (2 * expected[i] + 1 + 2**63) % 2**64 - 2**63
    double(x[50 : 50 + size], x[50 + shift : 50 + shift + size])
    assert x.tolist() == expected


def test_overlapping_views_see_each_other_in_serial_code(arch):
    @ti.kernel
    def relay(a: ti.types.ndarray(), b: ti.types.ndarray()):
        before = b[0]
        a[1] = 7
        a[0] = before + b[0]

    x = np.array([0, 1, 2], np.int32)
    relay(x[:2], x[1:])
    assert x.tolist() == [8, 7, 2]


def test_columns_of_one_matrix_do_not_count_as_overlapping(arch):
    table = np.arange(200, dtype=np.float32).reshape(100, 2)
    double(table[:, 0], table[:, 1])
    np.testing.assert_array_equal(table[:, 1], 4 * np.arange(100) + 1)
    assert "overlaps" not in double.inspect(table[:, 0], table[:, 1]).loops[0].reason


@pytest.mark.ti_init(cpu_max_num_threads=3)
@pytest.mark.parametrize("dtype", [ti.f32, ti.f64, ti.i32])
def test_a_scatter_adds_to_what_is_there_and_can_repeat(arch, dtype):
    shape, origin = (40, 130), (-7, 3)
    cells = np.random.default_rng(1).integers(1, np.subtract(shape, 1), (50_000, 2), np.int32)
    flow = ti.Vector.field(2, dtype, shape, offset=origin)
    hits = ti.field(dtype, shape, offset=origin)

    @ti.kernel
    def spread(cells: ti.types.ndarray(ti.math.ivec2)):
        for p in cells:
            for step in ti.static(ti.grouped(ti.ndrange((-1, 2), (-1, 2)))):
                if step.x != 1 or p % 2 == 0:
                    flow[cells[p] + step + ti.Vector(origin)] += step
                    hits[cells[p] + step + ti.Vector(origin)] += 1

    expected = np.zeros((*shape, 3))
    for step in np.ndindex(3, 3):
        chosen = cells[:: 2 if step[0] == 2 else 1] + step - 1
        np.add.at(expected, tuple(chosen.T), [step[0] - 1, step[1] - 1, 1])
    hits.fill(5)
    for rounds in (1, 2):
        spread(cells)
        np.testing.assert_array_equal(flow.to_numpy(), rounds * expected[..., :2])
        np.testing.assert_array_equal(hits.to_numpy(), 5 + rounds * expected[..., 2])
    assert ("atomic add private" in spread.inspect(cells).ir) == (arch == ti.cpu)


@pytest.mark.parametrize("components", [1, 2, 3, 4, 5])
def test_a_row_of_additions_lands_at_every_alignment(arch, components):
    row = ti.Vector.field(components, ti.f32, 16)

    @ti.kernel
    def spread():
        for p in range(14 * 50):
            for k in ti.static(range(3)):
                row[p % 14 + k] += ti.Vector([10 * k + c + 1 for c in range(components)])

    spread()
    expected = np.zeros((16, components))
    for k in range(3):
        expected[k : 14 + k] += 50 * (10 * k + np.arange(components) + 1)
    np.testing.assert_array_equal(row.to_numpy(), expected)


@pytest.mark.parametrize("shape", [(1, 1), (3, 341), (1, 1025), (1031, 1021)])
def test_a_light_loop_reaches_each_element_once(arch, shape):
    @ti.kernel
    def step(x: ti.types.ndarray(), y: ti.types.ndarray()) -> int:
        changed = 0
        for i, j in x:
            if j > 0 and x[i, j - 1] % 3 != 0:
                y[i, j] += x[i, j]
                changed += 1
        return changed

    x = np.random.default_rng(0).integers(1, 100, shape, np.int32)
    y = np.ones_like(x)
    chosen = np.pad(x[:, :-1] % 3 != 0, [(0, 0), (1, 0)])
    assert step(x, y) == chosen.sum()
    np.testing.assert_array_equal(y, 1 + x * chosen)


def test_only_a_live_lane_stores_to_a_shared_place(arch):
    found, flags = ti.field(ti.i32, ()), ti.field(ti.u1, 5000)

    @ti.kernel
    def find(n: int, wanted: int):
        for i in range(n):
            if i == wanted:
                found[None] = i
            flags[i] = i % 3 == 0

    for wanted in (1, 256, 777, 4098):
        find(4099, wanted)
        assert found[None] == wanted
    find(4099, 4099)
    assert found[None] == 4098
    assert flags.to_numpy().nonzero()[0].tolist() == list(range(0, 4099, 3))


@on_cpu
@pytest.mark.parametrize("components", [1, 2, 3, 4])
def test_dead_lanes_stay_inside_an_array_and_leave_no_trace(arch, components):
    page = mmap.PAGESIZE
    fenced = np.frombuffer(mmap.mmap(-1, 3 * page), np.float32).reshape(3, -1)
    for fence in fenced[::2]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), page, 0) == 0
    element = ti.types.vector(components, ti.f32)
    field = element.field(5)

    @ti.kernel
    def gather(array: ti.types.ndarray(element, 1), shift: int) -> float:
        total = 0.0
        for i in range(64):
            if 0 <= i - shift < 5:
                total += (array[i - shift] + field[i - shift] + array[(i - shift) ** 2 % 5]).sum()
        return total

    fenced[1] = np.nan
    field.fill(2)
    for scalars in (fenced[1, : 5 * components], fenced[1, -5 * components :]):
        scalars[:] = 1
        for shift in range(40):
            assert gather(scalars.reshape(5, components), shift) == 20 * components


def test_a_reduction_that_no_iteration_reaches_touches_nothing(arch):
    @ti.kernel
    def add_up(x: ti.types.ndarray(), total: ti.types.ndarray(), slot: int):
        for i in x:
            if slot < total.shape[0]:
                total[slot] += x[i]

    x, total = np.ones(100_000, np.float32), np.zeros(2, np.float32)
    add_up(x, total, 1)
    add_up(x, total, 10**9)
    assert total.tolist() == [0, 100_000]
    assert "atomic add register" in add_up.inspect(x, total, 1).ir


def test_random_numbers_do_not_depend_on_arch_width_or_threads(arch):
    def draws(on, **options):
        ti.init(on, random_seed=5, enable_fallback=False, **options)
        values = ti.field(ti.f32, (50, 999))

        @ti.kernel
        def draw():
            for i, j in values:
                for _ in range(j % 3):
                    ti.random()
                values[i, j] = ti.random()

        draw()
        return values.to_numpy()

    np.testing.assert_array_equal(draws(arch), draws(ti.cpu, cpu_simd="off", cpu_max_num_threads=1))


def test_a_local_matrix_past_the_limit_is_refused_by_name(arch):
    @ti.kernel
    def hoard(n: int) -> float:
        total = 0.0
        for i in range(n):
            table = ti.Vector.zero(ti.f64, 60_000)
            other = ti.Vector.zero(ti.f64, 60_000)
            table[i], other[i + 1] = 1, 2
            total += ti.f32(table[n] + other[n])
        return total

    with pytest.raises(ti.TaichiCompilationError, match="field"):
        hoard(3)


@needs_simd
@on_cpu
@on_x86
def test_vectors_that_are_kept_across_a_call_lie_aligned_on_the_stack(arch):
    x = ti.field(float, 256)

    @ti.kernel
    def run():
        for i in x:
            x[i] += ti.log(x[i]) - ti.tanh(x[i])

    spills = re.findall(r"(\w+)\s+%[yz]mm\d+, -?\d*\(%r[sb]p\)", run.inspect().assembly)
    assert spills
    assert set(spills) <= {"vmovaps", "vmovdqa", "vmovdqa64"}


@needs_simd
@on_cpu
@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
@pytest.mark.parametrize("counted", [False, True])
def test_each_of_two_vectors_leaves_a_loop_in_its_own_time(arch, dtype, counted):
    count = 1003
    limits, sums, rounds = (ti.field(kind, count) for kind in (int, dtype, int))
    generator = np.random.default_rng(0)
    # In runs of eight, so that either vector may be idle while the other works.
    lengths = generator.integers(0, 30, count) * generator.integers(0, 2, 126).repeat(8)[:count]
    limits.from_numpy(lengths.astype(np.int32))

    @ti.kernel
    def run():
        for i in limits:
            if i % 7 != 0:
                total, k, limit = ti.cast(i, dtype), 0, limits[i]
                if ti.static(counted):
                    for j in range(limit):
                        total += j
                        k += 1
                else:
                    while k < limit and total >= 0:
                        total += k
                        k += 1
                sums[i], rounds[i] = total, k

    run()
    takes_part = np.arange(count) % 7 != 0
    right = np.arange(count) + lengths * (lengths - 1) // 2
    np.testing.assert_array_equal(sums.to_numpy(), takes_part * right)
    np.testing.assert_array_equal(rounds.to_numpy(), takes_part * lengths)
    assert "two vectors" in run.inspect().loops[0].reason
