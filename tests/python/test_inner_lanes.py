"""Inner and serial loops that get lanes of their own, and runs of neighbouring cells."""

import numpy as np
import pytest
from loops import LANES, needs_simd, numbered, on_cpu

import taichi_like as ti

LENGTHS = np.arange(50)  # every remainder of every width, and an empty row
STARTS = np.concatenate([[0], LENGTHS.cumsum()])


def field_of(values, dtype):
    field = ti.field(dtype, values.shape)
    field.from_numpy(values)
    return field


def has_inner_lanes(kernel, *arguments):
    return any(
        "for (" in line and "lanes(" in line for line in kernel.inspect(*arguments).ir.splitlines()
    )


def rows_of(values):
    return np.split(values, STARTS[1:-1])


@pytest.mark.parametrize("dtype", [ti.i32, ti.i64, ti.f32, ti.f64])
def test_each_kind_of_reduction_over_rows_of_every_length(arch, dtype):
    values = np.random.default_rng(0).integers(-9, 10, STARTS[-1])
    x, starts = field_of(values, dtype), field_of(STARTS, int)
    found = ti.Vector.field(5, dtype, len(LENGTHS))

    @ti.kernel
    def reduce():
        for i in found:
            total, least, most, sign = ti.Vector([7, 5, -5, 1], dtype)
            seen = False
            for j in range(starts[i], starts[i + 1]):
                least = min(least, x[j])
                seen |= x[j] == 9
                if x[j] > -4:
                    total -= x[j] * x[j]
                    most = max(most, x[j])
                else:
                    sign *= -1
            found[i] = [total, least, most, sign, seen]

    reduce()
    expected = [
        [
            7 - (row[row > -4] ** 2).sum(),
            row.min(initial=5),
            row[row > -4].max(initial=-5),
            (-1) ** (row <= -4).sum(),
            9 in row,
        ]
        for row in rows_of(values)
    ]
    np.testing.assert_array_equal(found.to_numpy(), expected)
    # NEON holds only two 64-bit values, which does not pay.
    lanes = LANES // 2 if dtype in (ti.i64, ti.f64) else LANES
    assert has_inner_lanes(reduce) == (arch == ti.cpu and lanes > 2)


def test_a_minimum_is_nan_only_if_all_its_values_are(arch):
    values = np.full(STARTS[-1], np.nan, np.float32)
    values[STARTS[10::10] - 3] = 2
    x, starts, least = field_of(values, float), field_of(STARTS, int), ti.field(float, len(LENGTHS))

    @ti.kernel
    def find():
        for i in least:
            own = x[0]
            for j in range(starts[i], starts[i + 1]):
                own = min(own, x[j] * x[j])
            least[i] = own

    find()
    np.testing.assert_array_equal(least.to_numpy(), np.where(LENGTHS % 10 == 9, 4, np.nan))


def test_an_empty_sum_keeps_its_negative_zero(arch):
    x, starts, sums = (
        ti.field(float, STARTS[-1]),
        field_of(STARTS, int),
        ti.field(float, len(LENGTHS)),
    )

    @ti.kernel
    def add():
        for i in sums:
            total = -0.0
            for j in range(starts[i], starts[i + 1]):
                if x[j] > 1:
                    total += ti.sqrt(x[j])
            sums[i] = total

    add()
    assert np.signbit(sums.to_numpy()).all()


@pytest.mark.ti_init(fast_math=False)
def test_without_fast_math_a_sum_keeps_its_order(arch):
    values = np.random.default_rng(0).random(STARTS[-1], np.float32)
    x, starts, sums = field_of(values, float), field_of(STARTS, int), ti.field(float, len(LENGTHS))

    @ti.kernel
    def add():
        for i in sums:
            total = 0.0
            for j in range(starts[i], starts[i + 1]):
                total += ti.sqrt(x[j])
            sums[i] = total

    add()
    expected = [sum(np.sqrt(row), np.float32(0)) for row in rows_of(values)]
    np.testing.assert_array_equal(sums.to_numpy(), expected)


def test_a_sum_that_is_discarded_or_read_between_runs_is_complete_there(arch):
    x, starts = numbered(STARTS[-1]), field_of(STARTS, int)
    results = ti.Vector.field(2, int, len(LENGTHS) - 7)

    @ti.kernel
    def add():
        for i in results:
            kept, read, history = 0, 0, 0
            for c in range(7):
                trial = kept
                for j in range(starts[i + c], starts[i + c + 1]):
                    trial += x[j] * x[j] % 7
                    read += x[j] * x[j] % 5
                if c % 2:
                    kept = trial
                history += read
            results[i] = [kept, history]

    add()
    sevens, fives = ([(row**2 % m).sum() for row in rows_of(x.to_numpy())] for m in (7, 5))
    expected = [
        [sum(sevens[i + 1 : i + 7 : 2]), np.cumsum(fives[i : i + 7]).sum()]
        for i in range(len(LENGTHS) - 7)
    ]
    np.testing.assert_array_equal(results.to_numpy(), expected)


@pytest.mark.parametrize("shuffled", [False, True])
def test_neighbouring_cells_are_walked_in_order_whether_or_not_they_touch(arch, shuffled):
    count = len(LENGTHS)
    order = np.random.default_rng(0).permutation(count) if shuffled else np.arange(count)
    bounds = np.stack([STARTS[:-1], STARTS[1:]], axis=1)[order]
    bounds[20] = bounds[20, ::-1]  # a reversed range is empty
    table, hashes = field_of(bounds, int), ti.field(int, count)

    @ti.kernel
    def visit():
        for i in hashes:
            own = 0
            for c in range(-1, 2):
                if 0 <= i + c < count:
                    for j in range(table[i + c, 0], table[i + c, 1]):
                        own = (own * 31 + j + table[i, 0]) % 10007
            hashes[i] = own

    def expected(i):
        own = 0
        for begin, end in bounds[max(i - 1, 0) : i + 2]:
            for j in range(begin, end):
                own = (own * 31 + j + bounds[i, 0]) % 10007
        return own

    visit()
    assert hashes.to_numpy().tolist() == [expected(i) for i in range(count)]
    assert "-1 to 2" not in visit.inspect().ir


def test_atomics_in_an_inner_loop_reach_their_targets(arch):
    x, starts = numbered(STARTS[-1]), field_of(STARTS, int)
    total, hits = ti.field(ti.i64, ()), ti.field(int, STARTS[-1])

    @ti.kernel
    def count():
        for i in range(len(LENGTHS) - 1):
            for j in range(starts[i], starts[i + 2]):
                total[None] += x[j] * x[j] % 11
                hits[j] += x[j] % 3

    count()
    visits = np.where(np.arange(STARTS[-1]) < STARTS[-2], 2, 1)
    assert total[None] == (x.to_numpy() ** 2 % 11 * visits).sum()
    np.testing.assert_array_equal(hits.to_numpy(), x.to_numpy() % 3 * visits)


@on_cpu
@needs_simd
@pytest.mark.parametrize("lag", [0, 1])
def test_a_serial_loop_has_lanes_only_if_its_iterations_are_independent(arch, lag):
    x = numbered(101)

    @ti.kernel
    def halve(n: int):
        ti.loop_config(serialize=True)
        for i in range(1, n):
            value = x[i - lag] + 100
            while value > 10:
                value = value * 3 // 4
            x[i] = value

    expected = x.to_numpy()
    for i in range(1, 99):
        expected[i] = expected[i - lag] + 100
        while expected[i] > 10:
            expected[i] = expected[i] * 3 // 4
    halve(99)
    np.testing.assert_array_equal(x.to_numpy(), expected)
    assert has_inner_lanes(halve, 99) == (lag == 0)


@pytest.mark.parametrize("radius", [0.02, 1.0, 3.7])
@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
def test_a_norm_is_compared_as_its_root_would_be(arch, dtype, radius):
    kind = np.float32 if dtype == ti.f32 else np.float64
    points = np.random.default_rng(0).normal(size=(4000, 3))
    points = (points * (radius / np.linalg.norm(points, axis=1))[:, None]).astype(kind)
    points[:3, 0] = np.nan, np.inf, 0
    x, norms = ti.Vector.field(3, dtype, len(points)), ti.field(dtype, len(points))
    answers = ti.Vector.field(4, int, len(points))
    x.from_numpy(points)

    @ti.kernel
    def compare():
        for i in x:
            norms[i] = r = x[i].norm()
            answers[i] = [
                r < dtype(radius),
                r <= dtype(radius),
                r > dtype(radius),
                r >= dtype(radius),
            ]

    compare()
    r, bound = norms.to_numpy(), kind(radius)
    assert min((r < bound).sum(), (r == bound).sum(), (r > bound).sum()) > 0
    np.testing.assert_array_equal(
        answers.to_numpy().T, [r < bound, r <= bound, r > bound, r >= bound]
    )
