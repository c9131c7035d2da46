"""Reordering particles by cell, and the GPU's merged additions that gain from it."""

import numpy as np
import pytest

import taichi_like as ti
from taichi_like.algorithms import sort_by_cell


def expected_order(points, cell_size, origin=0):
    kind = points.dtype.type
    return np.lexsort(np.floor((points - np.asarray(origin, kind)) / kind(cell_size)).T[::-1])


def cloud(count, dim, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, dim)).astype(dtype)


@pytest.mark.parametrize(("dim", "dtype"), [(1, np.float32), (2, np.float64), (3, np.float32)])
def test_every_kind_of_field_follows_its_particle(arch, dim, dtype):
    n, points = 700, cloud(700, dim, dtype)
    x = ti.Vector.field(dim, ti.f64 if dtype is np.float64 else ti.f32, n, offset=-5)
    x.from_numpy(points)
    others = [
        ti.field(ti.i16, n),
        ti.Matrix.field(2, 2, float, n, layout=ti.Layout.SOA),
        ti.field(int, (n, 3), offset=(2, -1)),
        ti.ndarray(ti.math.vec3, n),
    ]
    values = [np.arange(other.to_numpy().size).reshape(other.to_numpy().shape) for other in others]
    for other, value in zip(others, values, strict=True):
        other.from_numpy(value)
    ids = np.arange(n)

    sort_by_cell(x, 0.3, *others, ids, origin=[0.1, 0.2, 0.3][:dim])
    order = expected_order(points, 0.3, [0.1, 0.2, 0.3][:dim])
    np.testing.assert_array_equal(ids, order)
    np.testing.assert_array_equal(x.to_numpy(), points[order])
    for other, value in zip(others, values, strict=True):
        np.testing.assert_array_equal(other.to_numpy(), value[order])


def test_a_field_that_is_given_twice_moves_once(arch):
    particles = ti.Struct.field({"x": ti.math.vec2, "id": int}, shape=300)
    points = cloud(300, 2)
    particles.from_numpy({"x": points, "id": np.arange(300)})
    sort_by_cell(particles.x, 0.25, particles, particles.id, particles.x.get_scalar_field(1))
    order = expected_order(points, 0.25)
    np.testing.assert_array_equal(particles.id.to_numpy(), order)
    np.testing.assert_array_equal(particles.x.to_numpy(), points[order])


@pytest.mark.ti_init(debug=True)
def test_lost_particles_go_last_and_those_past_the_count_stay(arch):
    points = np.float32([[np.nan, 0], [9, 1], [0, np.inf], [-4e8, 4e8], [-4e8, 2], [0, 0], [-9, 0]])
    ids = np.arange(7)
    sort_by_cell(points, 1, ids, count=6)
    assert ids[4:].tolist() == [0, 2, 6]
    assert sorted(ids[:4]) == [1, 3, 4, 5]


def test_a_capture_sorts_at_each_replay(arch):
    x, ids = ti.Vector.field(2, float, 500), ti.field(int, 500)
    with ti.capture() as step:
        sort_by_cell(x, 0.2, ids)
    for seed in range(2):
        x.from_numpy(cloud(500, 2, seed=seed))
        ids.from_numpy(np.arange(500))
        step.replay()
        np.testing.assert_array_equal(ids.to_numpy(), expected_order(cloud(500, 2, seed=seed), 0.2))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((0,), {}, "cell_size must be a number between"),
        ((1, np.zeros(9)), {}, "there are 10 positions"),
        ((1, [np.zeros(10)]), {}, "each as an argument of its own"),
        ((1, np.broadcast_to(0, 10)), {}, "read-only"),
        ((1,), {"origin": (0, 0, 0)}, "origin must be a finite number, or 2"),
        ((1,), {"count": 11}, "count must be a whole number from 0 to 10"),
    ],
)
def test_bad_arguments_are_named_and_move_nothing(arch, arguments, options, message):
    points = 9 * cloud(10, 2)
    with pytest.raises(Exception, match=f"test_sort_by_cell.py:.*{message}"):
        sort_by_cell(points, *arguments, **options)
    np.testing.assert_array_equal(points, 9 * cloud(10, 2))


def test_positions_must_be_float_vectors(arch):
    with pytest.raises(ti.TaichiRuntimeTypeError, match="f32 or f64 vectors"):
        sort_by_cell(ti.field(float, 4), 1)


@pytest.mark.parametrize("reach", [2, 5])
def test_sorted_particles_scatter_the_same_sums(arch, reach):
    """Runs have every length, and some threads of a run skip some of their additions."""
    cells = np.repeat(np.arange(45), np.arange(45) * 7 % 45).astype(np.int32)
    grid, counts = ti.Vector.field(3, float, (50, 5)), ti.field(int, (50, 5))

    @ti.kernel
    def scatter(cells: ti.types.ndarray()):
        for p in cells:
            cell = cells[p]
            for i, j in ti.static(ti.ndrange(reach, reach)):
                grid[cell + i, j] += ti.Vector([p, i, 1.0])
                if (p + j) % 5 != 0:
                    counts[cell + i, j] += p

    scatter(cells)
    expected, expected_counts, p = np.zeros((50, 5, 3)), np.zeros((50, 5)), np.arange(len(cells))
    for i, j in np.ndindex(reach, reach):
        np.add.at(expected[:, j], cells + i, np.column_stack([p, 0 * p + i, 0 * p + 1]))
        np.add.at(expected_counts[:, j], cells + i, p * ((p + j) % 5 != 0))
    np.testing.assert_array_equal(grid.to_numpy(), expected)
    np.testing.assert_array_equal(counts.to_numpy(), expected_counts)
