"""The queries of a TriangleMesh, against brute force."""

import numpy as np
import pytest
from meshes import crossings, distances, results, soup, sphere, winding_numbers

import taichi_like as ti
from taichi_like.geometry import TriangleMesh

both_types = pytest.mark.parametrize("dtype", [ti.f32, ti.f64], ids=str)


def made(points, triangles, dtype=ti.f32):
    """The mesh, and its corners as it holds them."""
    mesh = TriangleMesh(points, triangles, dtype=dtype)
    return mesh, mesh.points.to_numpy().astype(float)[triangles]


def spots(count, reach=1.5, seed=1):
    points = np.random.default_rng(seed).uniform(-reach, reach, (count, 3))
    return points.astype(np.float32).astype(float)


def precision(dtype):
    return 3e-6 if dtype is ti.f32 else 1e-13


def assert_closest(mesh, corners, queries, dtype=ti.f32, scale=1.0):
    found, right = results(mesh.closest_point, dtype, queries), distances(corners, queries)
    close = {"atol": scale * precision(dtype), "rtol": precision(dtype)}
    assert found["hit"].all()
    np.testing.assert_allclose(found["distance"], right.min(1), **close)
    np.testing.assert_allclose(right[range(len(queries)), found["face"]], right.min(1), **close)
    np.testing.assert_allclose(
        np.linalg.norm(found["point"] - queries, axis=1), right.min(1), **close
    )
    assert (found["barycentric"] >= -1e-6).all()
    blended = (found["barycentric"][..., None] * corners[found["face"]]).sum(1)
    np.testing.assert_allclose(blended, found["point"], **close)


@both_types
@pytest.mark.parametrize("count", [1, 2, 4, 5, 9, 70, 900])
def test_closest_points_of_a_soup(arch, dtype, count):
    mesh, corners = made(*soup(count), dtype)
    assert_closest(mesh, corners, np.concatenate([spots(150), corners[:40, 0]]), dtype)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_closest_points_at_any_scale(arch, scale):
    points, triangles = sphere(12, 0.2)
    mesh, corners = made(points * scale, triangles)
    queries = (spots(100) * scale).astype(np.float32).astype(float)
    assert_closest(mesh, corners, queries, scale=scale)


def test_the_deepest_tree_fits_the_stack(arch):
    steps = 0.5 ** np.arange(17)[:, None, None] * np.eye(3)
    centres = np.concatenate([np.repeat(steps.reshape(-1, 3), 5, 0), np.zeros((2000, 3))])
    corners = centres[:, None] + 3 * np.array([[-1, -1, 1], [1, -1, -1], [-1, 1, 1]])
    mesh, corners = made(corners.reshape(-1, 3), np.arange(3 * len(centres)).reshape(-1, 3))
    assert_closest(mesh, corners, spots(20, 0.1), scale=4)


def test_limits_and_queries_that_find_nothing(arch):
    mesh, _ = made(*sphere(8))
    seen = ti.Vector.field(3, float, 9)

    @ti.func
    def note(k, found):
        seen[k] = [found.hit, found.distance, found.face]

    @ti.kernel
    def look(nan: float):
        note(0, mesh.closest_point([0, 0, 3], 2))
        note(1, mesh.cast_ray([0, 0, 3], [0, 0, -1e-30], 2))
        note(2, mesh.closest_point([0, 0, 3], max_distance=1.99))
        note(3, mesh.closest_point([0, 0, 1], -1))
        note(4, mesh.closest_point([0, nan, 0]))
        note(5, mesh.cast_ray([0, 0, 3], [0, 0, -1], 1.99))
        note(6, mesh.cast_ray([0, 0, 0], [0, 0, 0]))
        note(7, mesh.cast_ray([0, 0, 0], [nan, 1, 0]))
        note(8, mesh.cast_ray([0, 0, 3], [0, 0, 1]))

    look(np.nan)
    assert seen.to_numpy()[:2, :2].tolist() == [[1, 2]] * 2
    assert seen.to_numpy()[2:].tolist() == [[0, np.inf, -1]] * 7


@both_types
@pytest.mark.parametrize("count", [1, 5, 900])
def test_rays_through_a_soup(arch, dtype, count):
    mesh, corners = made(*soup(count), dtype)
    origins, directions = spots(300), spots(300, seed=2)
    directions[:60] = np.tile(np.concatenate([np.eye(3), -np.eye(3)]), (10, 1))
    directions[60:120] = (corners[np.arange(60) % count].mean(1) - origins[60:120]).astype("f4")
    found = results(mesh.cast_ray, dtype, origins, directions)
    areas = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), axis=1)
    surely = crossings(corners[areas > 1e-5], origins, directions, -1e-3).min(1)
    assert np.isfinite(surely).sum() > 20
    assert (found["distance"] <= surely + 20 * precision(dtype)).all()
    hit = found["hit"].astype(bool)
    heading = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    ends = origins[hit] + found["distance"][hit, None] * heading[hit]
    np.testing.assert_allclose(found["point"][hit], ends, atol=precision(dtype))
    assert distances(corners, ends)[range(len(ends)), found["face"][hit]].max() < precision(dtype)


@both_types
@pytest.mark.parametrize("shift", [0, 1000])
def test_no_ray_slips_through_an_edge_or_a_corner(arch, dtype, shift):
    points, triangles = sphere(14, 0.2)
    mesh, corners = made(points + shift, triangles, dtype)
    shares = np.random.default_rng(0).uniform(size=(len(corners), 1))
    targets = np.concatenate([corners[:, 0], corners[:, 0] * shares + corners[:, 1] * (1 - shares)])
    origins = shift + spots(len(targets), 0.25) * (np.arange(len(targets)) % 2)[:, None]
    origins = origins.astype(dtype._numpy)
    found = results(mesh.cast_ray, dtype, origins, targets - origins)
    assert found["hit"].all()
    assert ((found["normal"] * (targets - origins)).sum(1) > 0).all()


def test_rays_along_the_planes_of_a_grid(arch):
    i, j = np.mgrid[:9, :9]
    index = (9 * i + j)[:-1, :-1].ravel()[:, None]
    triangles = np.concatenate([index + np.array([0, 9, 10]), index + np.array([0, 10, 1])])
    mesh, _ = made(np.stack([i, j, 0 * i], -1).reshape(-1, 3), triangles)
    origins = np.mgrid[0:8:17j, 0:8:17j, 5:5:1j].reshape(3, -1).T
    found = results(mesh.cast_ray, ti.f32, origins, [[0, -0.0, -2]] * len(origins))
    assert (found["distance"] == 5).all()


@both_types
@pytest.mark.parametrize("kind", ["closed", "holes", "inside out", "with junk"])
def test_signed_distances_follow_the_winding_number(arch, dtype, kind):
    points, triangles = sphere(20, 0.25)
    triangles = {
        "holes": triangles[
            (points[triangles, 2].max(1) < 0.9) & (np.arange(len(triangles)) % 9 > 0)
        ],
        "inside out": triangles[:, ::-1],
        "with junk": np.concatenate([triangles, triangles[:, [0, 0, 1]], triangles[:, [2, 2, 2]]]),
    }.get(kind, triangles)
    mesh, corners = made(points, triangles, dtype)
    queries = (
        np.concatenate([spots(150, 1.2), corners[::40].mean(1) * 0.999]).astype("f4").astype(float)
    )
    winding = winding_numbers(corners, queries)
    assert abs(results(mesh.winding_number, dtype, queries) - winding).max() < 0.07
    right = distances(corners, queries).min(1) * np.where(abs(winding) > 0.5, -1, 1)
    is_clear = abs(abs(winding) - 0.5) > 0.07
    assert (right[is_clear] < 0).sum() > 30
    found = results(mesh.signed_distance, dtype, queries)
    np.testing.assert_allclose(found[is_clear], right[is_clear], atol=precision(dtype))


@pytest.mark.parametrize("update", ["refit", "rebuild"])
@pytest.mark.parametrize("count", [3, 2500])
def test_a_captured_update_follows_the_points(arch, update, count):
    points, triangles = soup(count)
    mesh, _ = made(points, triangles)

    @ti.kernel
    def twist():
        for i in mesh.points:
            x, y, z = mesh.points[i]
            mesh.points[i] = [y + 0.3 * ti.sin(4 * z), z, 1.1 * x]

    with ti.capture() as step:
        twist()
        getattr(mesh, update)()
    step.replay(3)
    corners = mesh.points.to_numpy().astype(float)[triangles]
    assert_closest(mesh, corners, spots(60), scale=4)


def differences(function, values, step=1e-6):
    changes = np.eye(values.size).reshape(-1, *values.shape) * step
    slopes = [(function(values + d) - function(values - d)) / (2 * step) for d in changes]
    return np.reshape(slopes, values.shape)


@pytest.mark.parametrize("query", ["closest", "signed", "ray"])
def test_derivatives_reach_the_query_and_the_points(arch, query):
    points, triangles = sphere(3, 0.1)
    queries = spots(12, 0.45 if query == "ray" else 1.2)
    vertices = ti.Vector.field(3, ti.f64, len(points), needs_grad=True, needs_dual=True, offset=-2)
    x = ti.Vector.field(3, ti.f64, len(queries), needs_grad=True, needs_dual=True)
    loss = ti.field(ti.f64, (), needs_grad=True, needs_dual=True)
    vertices.from_numpy(points)
    mesh = TriangleMesh(vertices, triangles)

    @ti.kernel
    def measure():
        for i in x:
            if ti.static(query == "signed"):
                loss[None] += mesh.signed_distance(x[i]) * (i + 1)
            else:
                found = mesh.closest_point(x[i])
                if ti.static(query == "ray"):
                    found = mesh.cast_ray(x[i], [x[i].y, 0.3, x[i].x])
                loss[None] += found.distance * (i + 1) + found.point.x

    @ti.kernel
    def grow():
        for i in vertices:
            vertices[i] *= 1.1

    def run():
        for _ in range(2):
            mesh.refit()
            measure()
            grow()

    def value(at_points, at_queries):
        vertices.from_numpy(at_points)
        x.from_numpy(at_queries)
        loss[None] = 0
        run()
        return loss[None]

    by_points = differences(lambda p: value(p, queries), points)
    by_queries = differences(lambda q: value(points, q), queries)
    vertices.from_numpy(points)
    x.from_numpy(queries)
    with ti.ad.Tape(loss):
        run()
    np.testing.assert_allclose(x.grad.to_numpy(), by_queries, atol=1e-5)
    np.testing.assert_allclose(vertices.grad.to_numpy(), by_points, atol=1e-5)


def test_derivatives_are_finite_on_the_surface_and_without_a_hit(arch):
    points, triangles = soup(30)
    mesh = TriangleMesh(points, triangles)
    x, loss = ti.Vector.field(3, float, 90, needs_grad=True), ti.field(float, (), needs_grad=True)
    x.from_numpy(points)

    @ti.kernel
    def measure():
        for i in x:
            loss[None] += mesh.closest_point(x[i]).distance
            loss[None] += min(mesh.closest_point(x[i] + 9, 0.1).distance, 1)
            loss[None] += min(mesh.cast_ray(x[i] + 9, [1, 0, 0]).distance, 1)

    with ti.ad.Tape(loss):
        measure()
    assert loss[None] == pytest.approx(180)
    assert np.isfinite(x.grad.to_numpy()).all()
