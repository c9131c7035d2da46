"""Gathering stencils, and summing the additions of layers early, keep results."""

import itertools

import numpy as np
import pytest

import taichi_like as ti

THREADS = [pytest.param(n, marks=pytest.mark.ti_init(cpu_max_num_threads=n)) for n in (1, 3)]


def whole_numbers(shape, seed):
    """Any order of adding them is exact."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


def filled(shape, seed, make=ti.field, **options):
    grid = make(ti.f32, shape, needs_grad=True, **options)
    grid.from_numpy(whole_numbers(shape, seed))
    grid.grad.from_numpy(whole_numbers(shape, seed + 100))
    return grid


def snapshot(*grids):
    return [(grid.to_numpy(), grid.grad.to_numpy()) for grid in grids]


def assert_gradients(grids, expected):
    for grid, wanted in zip(grids, expected, strict=True):
        np.testing.assert_array_equal(grid.grad.to_numpy(), wanted)


def is_gathered(report):
    return "atomic" not in report.ir


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
@pytest.mark.parametrize("seed", range(8))
def test_random_stencils_that_stray_past_the_edges(arch, make, seed):
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(3, 12)), int(rng.integers(5, 90)))
    points = [(0, 1), *(tuple(map(int, p)) for p in rng.integers(-3, 1, (seed % 4 + 1, 2)))]
    grids = new, old, speed = [filled(shape, seed + k, make) for k in range(3)]
    grid = ti.template() if make is ti.field else ti.types.ndarray()

    @ti.kernel
    def step(new: grid, old: grid, speed: grid, first: int, last: int):
        for i, j in ti.ndrange(new.shape[0], (first, last)):
            total = 0.0
            for a, b in ti.static(points):
                total += (a + 4) * old[i + a, j + b]
            if speed[i, j] > 0:
                new[i, j] = speed[i, j] * total
            elif j % 3 == 0:
                new[i, j] = old[i - 1, j]

    for first, last in (0, shape[1]), (2, shape[1] - 1), (3, 4), (4, 2):
        (_, d_new), (u, d_old), (c, d_speed) = snapshot(*grids)
        for i, j in itertools.product(range(shape[0]), range(first, last)):
            if c[i, j] <= 0 and j % 3:
                continue
            seen, d_new[i, j] = d_new[i, j], 0
            for a, b in points if c[i, j] > 0 else [(-1, 0)]:
                if 0 <= i + a < shape[0] and 0 <= j + b < shape[1]:
                    d_old[i + a, j + b] += seen * (c[i, j] * (a + 4) if c[i, j] > 0 else 1)
                    d_speed[i, j] += seen * (a + 4) * u[i + a, j + b] * (c[i, j] > 0)
        step.grad(new, old, speed, first, last)
        assert_gradients(grids, [d_new, d_old, d_speed])
    assert is_gathered(step.grad.inspect(new, old, speed, 0, 1))


def test_a_stencil_over_a_history_with_an_offset(arch):
    u = filled((4, 70), 1, offset=(0, -30))

    @ti.kernel
    def step(t: int):
        for i in range(-30, 40):
            u[t + 1, i] = 2 * u[t, i - 1] + 3 * u[t, i + 2] - u[t - 1, i]

    expected = u.grad.to_numpy()
    seen, expected[2] = expected[2].copy(), 0
    expected[1, :-1] += 2 * seen[1:]
    expected[1, 2:] += 3 * seen[:-2]
    expected[0] -= seen
    step.grad(1)
    assert_gradients([u], [expected])
    assert is_gathered(step.grad.inspect(1))


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
@pytest.mark.parametrize("shape", [(2, 3), (7, 64), (5, 100)])
@pytest.mark.parametrize("wraps_all", [True, False])
def test_a_stencil_that_wraps_round(arch, make, shape, wraps_all):
    grids = [filled(shape, k, make) for k in range(3)]
    grid = ti.template() if make is ti.field else ti.types.ndarray()

    @ti.kernel
    def step(new: grid, old: grid, speed: grid):
        n, m = new.shape[0], new.shape[1]
        for i, j in new:
            right = (j + 5) % m if ti.static(wraps_all) else j + 5
            above = old[(i - 1) % n, j] + 2 * old[(i + 3) % n, (j - 1) % m]
            new[i, j] = speed[i, j] * (above + 3 * old[i, right] + 4 * old[i, j])

    (_, d_new), (_, expected), (c, _) = snapshot(*grids)
    sent = c * d_new
    right = np.roll(sent, 5, 1)
    if not wraps_all:
        right[:, :5] = 0
    expected += np.roll(sent, -1, 0) + 2 * np.roll(sent, (3, -1), (0, 1)) + 3 * right + 4 * sent
    step.grad(*grids)
    assert_gradients(grids[1:2], [expected])
    # A short row may be unrolled, and its indices are then constants.
    assert is_gathered(step.grad.inspect(*grids)) == wraps_all or (shape[1] < 5 and not wraps_all)


def test_a_stencil_on_some_components_with_its_axes_exchanged(arch):
    v = ti.Vector.field(4, ti.f32, (20, 9), needs_grad=True)
    divergence = filled((9, 20), 2)

    @ti.kernel
    def measure():
        for i, j in ti.ndrange((1, 8), (1, 19)):
            divergence[i, j] = v[j, i + 1][1] - v[j, i - 1][1] + v[j + 1, i][2] - v[j - 1, i][2]

    seen, expected = divergence.grad.to_numpy()[1:-1, 1:-1].T, np.zeros((20, 9, 4))
    expected[1:-1, 2:, 1] += seen
    expected[1:-1, :-2, 1] -= seen
    expected[2:, 1:-1, 2] += seen
    expected[:-2, 1:-1, 2] -= seen
    measure.grad()
    assert_gradients([v], [expected])
    assert is_gathered(measure.grad.inspect())


@pytest.mark.parametrize("overwrites_first", [False, True])
def test_a_written_scatter_sends_what_it_read(arch, overwrites_first):
    source, target = ti.field(ti.i32, 300), ti.field(ti.i32, 300)
    source.from_numpy(np.arange(300, dtype=np.int32))

    @ti.kernel
    def spread():
        for i in range(1, 299):
            if ti.static(overwrites_first):
                source[i] *= 5
            target[i - 1] += source[i]
            target[i + 1] += 2 * source[i]
            source[i] = 0

    sent, expected = np.arange(1, 299) * (5 if overwrites_first else 1), np.zeros(300)
    expected[:-2] += sent
    expected[2:] += 2 * sent
    spread()
    np.testing.assert_array_equal(target.to_numpy(), expected)
    assert not source.to_numpy()[1:-1].any()
    assert is_gathered(spread.inspect()) != overwrites_first


def test_a_written_scatter_that_strays_is_still_a_fault(arch):
    target = ti.field(ti.i32, 40)

    @ti.kernel
    def spread():
        for i in range(40):
            target[i] += 1
            target[i + 1] += 1

    with pytest.raises(ti.TaichiAssertionError, match=r"index \[40\]"):
        spread()
        ti.sync()


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("form", ["rows", "ndrange", "vector"])
@pytest.mark.parametrize(("outputs", "inputs"), [(5, 7), (30, 23), (33, 40), (32, 70)])
def test_a_layer(arch, threads, form, outputs, inputs):
    samples = 75
    shapes = (outputs, inputs), (samples, inputs), (samples, outputs)
    grids = weights, x, y = [filled(shape, k) for k, shape in enumerate(shapes)]

    @ti.kernel
    def rows():
        for i in range(samples):
            for r in range(outputs):
                s = 0.0
                for k in range(inputs):
                    s += weights[r, k] * x[i, k]
                y[i, r] = s * s

    @ti.kernel
    def ndrange():
        for i, r in ti.ndrange(samples, outputs):
            s = 0.0
            for k in range(inputs):
                s += weights[r, k] * x[i, k]
            y[i, r] = s * s

    @ti.kernel
    def vector():
        for i in range(samples):
            backwards = ti.Vector([0.0] * inputs)
            for k in range(inputs):
                backwards[inputs - 1 - k] += x[i, k]
            for r in range(outputs):
                s = 0.0
                for k in range(inputs):
                    s += weights[r, k] * backwards[inputs - 1 - k]
                y[i, r] = s * s

    (w, d_w), (v, d_x), (_, d_y) = snapshot(*grids)
    d_s = 2 * (v @ w.T) * d_y
    {"rows": rows, "ndrange": ndrange, "vector": vector}[form].grad()
    assert_gradients(grids, [d_w + d_s.T @ v, d_x + d_s @ w, 0 * d_y])


@pytest.mark.parametrize("threads", THREADS)
def test_rows_of_a_length_known_only_at_the_launch(arch, threads):
    shapes = (3, 300), (50, 300), (50, 3)
    grids = [filled(shape, k, ti.ndarray) for k, shape in enumerate(shapes)]

    @ti.kernel
    def apply(weights: ti.types.ndarray(), x: ti.types.ndarray(), y: ti.types.ndarray(), n: int):
        for i, r in y:
            s = 0.0
            for k in range(5, n):
                s += weights[r, k] * x[i, k]
            y[i, r] += s

    for n in 300, 0, 6, 131, 320:
        (w, d_w), (v, d_x), (_, d_y) = snapshot(*grids)
        d_w[:, 5:n] += d_y.T @ v[:, 5:n]
        d_x[:, 5:n] += d_y @ w[:, 5:n]
        apply.grad(*grids, n)
        assert_gradients(grids, [d_w, d_x, d_y])


def test_pairs_of_which_some_are_skipped(arch):
    grids = x, energy = filled((90,), 1), filled((90,), 2)

    @ti.kernel
    def measure():
        for i in x:
            for j in range(i):
                if (i + j) % 3 == 0:
                    energy[i] += x[i + 1] * x[j]

    (v, d_x), (_, d_energy) = snapshot(*grids)
    for i, j in itertools.product(range(89), repeat=2):
        if j < i and (i + j) % 3 == 0:
            d_x[i + 1] += d_energy[i] * v[j]
            d_x[j] += d_energy[i] * v[i + 1]
    measure.grad()
    assert_gradients(grids, [d_x, d_energy])


@pytest.mark.parametrize(
    "debug", [False, pytest.param(True, marks=pytest.mark.ti_init(debug=True))]
)
def test_additions_that_never_happen_may_have_any_index(arch, debug):
    grids = x, y = filled((2, 50), 1), filled((50,), 2)

    @ti.kernel
    def measure(row: int, n: int):
        for i in range(1, 49):
            if row < 2:
                y[i] += x[row, i - 1] + x[row, i + 1]
        for i in y:
            for _ in range(n):
                y[i] += x[row, i]

    expected = [gradient for _, gradient in snapshot(*grids)]
    measure.grad(10**7, 0)
    assert_gradients(grids, expected)


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64, ti.i32, ti.i64])
@pytest.mark.parametrize("rows", [70, 2600])
def test_sums_that_whole_warps_or_parts_of_them_share(arch, dtype, rows):
    sums, by_row = ti.Vector.field(2, dtype, 3), ti.field(dtype, rows)

    @ti.kernel
    def add(n: int):
        for i in range(rows):
            if i < 64 or i % 5 == 0:
                for k in range(n):
                    sums[k] += [i % 7, k]
        for i, j in ti.ndrange(rows, 48):
            by_row[i] += ti.cast(ti.sqrt(1.0 * j * j) + 0.5, ti.i32)

    add(3)
    live = [i for i in range(rows) if i < 64 or i % 5 == 0]
    expected = [[sum(i % 7 for i in live), k * len(live)] for k in range(3)]
    np.testing.assert_array_equal(sums.to_numpy(), expected)
    np.testing.assert_array_equal(by_row.to_numpy(), sum(range(48)))


def test_lazy_grad_reaches_fields_that_an_earlier_call_left_out(arch):
    inside, outside = ti.field(ti.f32), ti.field(ti.f32, 3)
    node = ti.root.dense(ti.i, 4)
    node.place(inside)
    node.lazy_grad()
    later = ti.field(ti.f32, 5)
    ti.root.lazy_grad()
    ti.root.lazy_dual()
    for field in inside, outside, later:
        assert field.grad.to_numpy().shape == field.dual.to_numpy().shape == field.shape
