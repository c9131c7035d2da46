"""Surfaces from grids are closed, welded and oriented, and lie on the level."""

import numpy as np
import pytest
from meshes import winding_numbers
from scipy.ndimage import map_coordinates

import taichi_like as ti
from taichi_like.geometry import marching_cubes


def assert_closed_manifold(triangles):
    edges = triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()
    assert len({*map(tuple, edges)}) == len(edges)
    assert {(a, b) for a, b in edges} == {(b, a) for a, b in edges}


@pytest.mark.parametrize("shape", [(14, 14, 14), (3, 4, 30), (2, 3, 31), (3, 2, 70)])
def test_noise_gives_a_closed_surface_around_the_low_samples(arch, shape):
    values = np.pad(np.random.default_rng(0).normal(size=shape), 1, constant_values=1)
    points, triangles = marching_cubes(values, 0.1)
    assert_closed_manifold(triangles)
    assert len(points) == sum(np.diff(values < 0.1, axis=axis).sum() for axis in range(3))
    assert set(triangles.ravel()) == set(range(len(points)))
    np.testing.assert_allclose(map_coordinates(values, points.T, order=1), 0.1, atol=1e-12)
    samples = np.argwhere(values < 9)[::23]
    inside = winding_numbers(points[triangles], samples.astype(float))
    np.testing.assert_allclose(inside, values[tuple(samples.T)] < 0.1, atol=1e-8)


def test_all_256_cubes(arch):
    cubes = (np.arange(256)[:, None] >> np.arange(8) & 1).reshape(256, 2, 2, 2)
    values = np.pad(1 - 2.0 * cubes, ((0, 0), (1, 1), (1, 1), (1, 1)), constant_values=1)
    assert_closed_manifold(marching_cubes(values.reshape(-1, 4, 4))[1])


@pytest.mark.parametrize("kind", ["array", "field", "sparse", "bytes"])
def test_a_ball_has_its_volume_and_place(arch, kind):
    spacing = np.array([0.1, 0.08, 0.06])
    places = (np.moveaxis(np.mgrid[:24, :32, :40], 0, -1) - [12, 16, 20]) * spacing
    values = 100 * np.linalg.norm(places, axis=-1).astype(np.float32)
    grid, origin = values.round().astype(np.uint8) if kind == "bytes" else values, places[0, 0, 0]
    if kind in ("field", "sparse"):
        grid, origin = ti.field(float), 0
        root = ti.root.pointer(ti.ijk, (3, 4, 5)) if kind == "sparse" else ti.root
        root.dense(ti.ijk, 8 if kind == "sparse" else values.shape).place(grid, offset=(-24, 0, 0))
        grid.from_numpy(values)
        origin = places[0, 0, 0] + [24 * spacing[0], 0, 0]
    points, triangles = marching_cubes(grid, 100, origin, spacing)
    assert (points.dtype, triangles.dtype) == (np.float32, np.int32)
    assert abs(np.linalg.norm(points, axis=1) - 1).max() < 0.011
    assert np.linalg.det(points[triangles]).sum() / 6 == pytest.approx(4 / 3 * np.pi, rel=0.02)
    assert len(points) - len(triangles) // 2 == 2


def test_open_empty_and_infinite_grids(arch):
    values = np.full((4, 5, 33), np.inf, np.float32)
    assert [part.shape for part in marching_cubes(values)] == [(0, 3)] * 2
    assert [part.shape for part in marching_cubes(values[:1])] == [(0, 3)] * 2
    values[:, :, :32] = -np.inf
    points, triangles = marching_cubes(values)
    assert (points[:, 2].tolist(), len(triangles)) == ([31.5] * 20, 24)


def test_bad_grids_are_refused(arch):
    values = np.zeros((3, 4, 50))
    with pytest.raises(ValueError, match="three axes"):
        marching_cubes(values[0])
    with pytest.raises(ValueError, match="spacing positive"):
        marching_cubes(values, spacing=[1, 0, 1])
    values[2, 1, 40] = np.nan
    with pytest.raises(ValueError, match=r"test_marching_cubes.py.*\[2, 1, 40\] is NaN"):
        marching_cubes(values)
