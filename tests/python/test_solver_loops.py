"""Index lists, appends, wide elements and shared values, as large solvers have them."""

import numpy as np
import pytest
from loops import LANES, needs_simd, numbered, on_cpu

import taichi_like as ti


def field_of(values):
    field = ti.field(int, values.shape)
    field.from_numpy(values.astype(np.int32))
    return field


@on_cpu
@needs_simd
@pytest.mark.parametrize("targets", [3, 200, 100_000])
@pytest.mark.parametrize("corners", [1, 2])
def test_updates_through_a_list_keep_their_order_when_indices_repeat(arch, targets, corners):
    # Lanes for several corners are a rival plan, which the autotuner runs in some launches.
    ti.init(arch, cpu_max_num_threads=1, autotune=corners > 1)
    ends = field_of(np.random.default_rng(0).integers(0, targets, (20_003, corners)))
    results = [(numbered(targets), ti.field(int, ())) for _ in range(2)]

    @ti.kernel
    def relax(x: ti.template(), total: ti.template(), in_order: ti.template()):
        ti.loop_config(serialize=in_order)
        for k in range(ends.shape[0]):
            a, b = ends[k, 0], ends[k, corners - 1]
            mixed = x[a] + x[b]
            for _ in ti.static(range(8)):
                mixed = (mixed * mixed + 1) % 1009
            x[a], x[b] = mixed, mixed + 1
            total[None] += mixed

    for _ in range(20):
        relax(*results[0], False)
        relax(*results[1], True)
    for got, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(got.to_numpy(), expected.to_numpy())
    report = relax.inspect(*results[0], False)
    assert (
        "doubted" in report.ir if corners > 1 else "indices do not repeat" in report.loops[0].reason
    )


def test_a_while_loop_that_appends_has_lanes(arch):
    found, count = ti.field(int, 20_000), ti.field(int, ())

    @ti.kernel
    def collect():
        for start in range(1, 300):
            value = start
            while value != 1:
                value = value // 2 if value % 2 == 0 else 3 * value + 1
                if value % 64 == 0:
                    found[ti.atomic_add(count[None], 1)] = value

    expected = []
    for value in range(1, 300):
        while value != 1:
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            expected += [value] * (value % 64 == 0)
    collect()
    assert sorted(found.to_numpy()[: count[None]]) == sorted(expected)
    assert arch != ti.cpu or collect.inspect().loops[0].lanes >= LANES


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
@pytest.mark.parametrize("width", [6, 19, 27])
@pytest.mark.parametrize("kept", [1.0, 0.8, 0.1])
def test_wide_elements_are_stored_only_where_a_mask_says(arch, dtype, width, kept):
    count, generator = 1001, np.random.default_rng(0)
    mask, order = generator.random(count) < kept, generator.permutation(count)
    values = generator.integers(1, 99, (count, width))
    source, beside, elsewhere = (ti.Vector.field(width, dtype, count) for _ in range(3))
    source.from_numpy(values)
    is_kept, targets = field_of(mask), field_of(order)

    @ti.kernel
    def move(n: int):
        for i in range(n):
            if is_kept[i]:
                beside[i] = source[i]
                for k in ti.static(range(width)):
                    beside[i][k] += source[i][width - 1 - k]
                elsewhere[targets[i]] = 2 * beside[i]

    move(count)
    expected = (values + values[:, ::-1]) * mask[:, None]
    np.testing.assert_array_equal(beside.to_numpy(), expected)
    np.testing.assert_array_equal(elsewhere.to_numpy()[order], 2 * expected)


@pytest.mark.parametrize("length", [5, 16, 37])
def test_a_bounce_back_on_a_periodic_lattice(arch, length):
    shape, ways = (6, length), np.array([[0, 1], [1, 1], [0, -1], [-1, -1], [0, 0]])
    back, walls = [2, 3, 0, 1, 4], np.random.default_rng(0).random(shape) < 0.2
    values = np.arange(1, 5 * walls.size + 1).reshape(*shape, 5)
    old, new, wall = (
        ti.Vector.field(5, int, shape),
        ti.Vector.field(5, int, shape),
        ti.field(ti.i8, shape),
    )
    old.from_numpy(values)
    wall.from_numpy(walls)
    way = field_of(ways)

    @ti.kernel
    def stream():
        for i, j in wall:
            if wall[i, j] == 0:
                for q in ti.static(range(5)):
                    x, y = (i + way[q, 0]) % 6, j + way[q, 1]
                    y = length - 1 if y < 0 else y
                    y = 0 if y >= length else y
                    if wall[x, y] == 0:
                        new[x, y][q] = old[i, j][q]
                    else:
                        new[i, j][back[q]] = old[i, j][q]

    stream()
    expected = np.zeros_like(values)
    for i, j in np.argwhere(~walls):
        for q, target in enumerate(np.add(ways, (i, j)) % shape):
            place = (i, j, back[q]) if walls[tuple(target)] else (*target, q)
            expected[place] = values[i, j, q]
    np.testing.assert_array_equal(new.to_numpy(), expected)


@pytest.mark.parametrize("run", [1, 3, 32, 100])
@pytest.mark.parametrize("dtype", [ti.i32, ti.f32, ti.f64])
def test_neighbouring_iterations_add_to_one_element(arch, dtype, run):
    cells = np.arange(1000) // run % 17
    cells[np.random.default_rng(0).random(1000) < 0.2] = -1
    cell, sums = field_of(cells), ti.Vector.field(2, dtype, 5000)

    @ti.kernel
    def scatter():
        for i in cell:
            if cell[i] >= 0:
                sums[cell[i]] += ti.Vector([i, 1], dtype)

    scatter()
    expected = [[np.flatnonzero(cells == k).sum(), (cells == k).sum()] for k in range(17)]
    np.testing.assert_array_equal(sums.to_numpy()[:17], expected)


@pytest.mark.parametrize("shapes", [4, 40])
def test_values_that_all_iterations_share_follow_their_inputs(arch, shapes):
    angles, sums = ti.field(float, shapes - 1), ti.field(float, 64)

    @ti.kernel
    def project(n: int, scale: float):
        for k in angles:
            angles[k] += 0.1 * k
        for i in range(n):
            total = 0.0
            for k in range(1, shapes):  # the last reads out of range
                if i % 3 != 0:
                    total += i * ti.sin(scale * angles[k]) + ti.exp(-angles[k])
            sums[i] = total

    for step, scale in enumerate([1.0, -2.5], 1):
        project(64, scale)
        seen = np.append(0.1 * step * np.arange(1, shapes - 1), 0)
        i = np.arange(64)
        expected = (i * np.sin(scale * seen).sum() + np.exp(-seen).sum()) * (i % 3 != 0)
        np.testing.assert_allclose(sums.to_numpy(), expected, rtol=1e-4, atol=1e-4)
    # On a GPU, three sines cost less than the launch that would fill their table.
    is_tabulated = "sin" not in project.inspect(64, 1.0).ir.rsplit("task", 1)[1]
    assert is_tabulated == (arch == ti.cpu or shapes == 40)


def test_a_value_that_the_loop_changes_is_not_shared(arch):
    angles = ti.field(float, 1)

    @ti.kernel
    def iterate(n: int):
        for _ in range(n):
            for _k in ti.static(range(4)):
                angles[0] = ti.cos(angles[0])

    iterate(30)
    assert angles[0] == pytest.approx(0.7390851)


@on_cpu
@needs_simd
def test_lanes_follow_the_first_axis_if_the_last_is_short(arch):
    x = numbered(99, 2)

    @ti.kernel
    def square(n: int):
        for i, k in ti.ndrange(n, 2):
            x[i, k] = x[i, k] * x[i, k] + k

    expected = x.to_numpy()
    expected[:90] = expected[:90] ** 2 + [0, 1]
    square(90)
    np.testing.assert_array_equal(x.to_numpy(), expected)
    assert square.inspect(90).loops[0].lanes == LANES
    assert "0 to 2" not in square.inspect(90).ir


def test_an_all_pairs_sum_skips_a_bodys_own_singular_term(arch):
    """On a GPU the term is computed, and then dropped."""
    x, force = ti.field(float, 96), ti.field(float, 96)
    x.from_numpy(np.arange(96))

    @ti.kernel
    def attract():
        for i in x:
            for j in range(96):
                if i != j:
                    force[i] += 1 / (x[j] - x[i])

    attract()
    expected = [sum(1 / (j - i) for j in range(96) if j != i) for i in range(96)]
    np.testing.assert_allclose(force.to_numpy(), expected, atol=1e-5)
    if arch == ti.cuda:
        assert " if " not in attract.inspect().ir
