"""Meshes for tests, and their queries by brute force in f64."""

import numpy as np

import taichi_like as ti


def sphere(rings, bumps=0.0):
    """A closed surface around the origin, with outward faces."""
    columns = 2 * rings
    theta, phi = np.meshgrid(
        np.arange(1, rings) * np.pi / rings, np.arange(columns) * np.pi / rings, indexing="ij"
    )
    radius = 1 + bumps * np.sin(5 * theta) * np.cos(3 * phi)
    around = np.stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)], -1)
    points = np.concatenate([(radius[..., None] * around).reshape(-1, 3), [[0, 0, 1], [0, 0, -1]]])
    index = np.arange(len(points) - 2).reshape(theta.shape)
    following = np.roll(index, -1, 1)
    north, south = np.full(columns, len(points) - 2), np.full(columns, len(points) - 1)
    parts = [
        (index[:-1], index[1:], following[1:]),
        (index[:-1], following[1:], following[:-1]),
        (north, index[0], following[0]),
        (south, following[-1], index[-1]),
    ]
    return points, np.concatenate([np.stack(part, -1).reshape(-1, 3) for part in parts])


def soup(count, seed=0):
    """Loose triangles of mixed sizes. Some are repeats, segments, points or slivers."""
    rng = np.random.default_rng(seed)
    sizes = 10 ** rng.uniform(-2.5, 0, (count, 1, 1))
    corners = rng.uniform(-1, 1, (count, 1, 3)) + sizes * rng.normal(size=(count, 3, 3))
    corners[1::7, 2] = corners[1::7, 1]
    corners[2::11] = corners[2::11, :1]
    corners[3::13, 2] = 0.3 * corners[3::13, 0] + 0.7 * corners[3::13, 1]
    corners[4::5] = corners[0]
    return corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3)


def dot(a, b):
    return (a * b).sum(-1)


def distances(corners, queries):
    """From each query to each triangle."""
    a, b, c = np.moveaxis(corners[None] - queries[:, None, None], 2, 0)
    least = np.full(a.shape[:2], np.inf)
    normal, is_over = np.cross(b - a, c - a), True
    for p, q in ((a, b), (b, c), (c, a)):
        share = np.clip(-dot(p, q - p) / np.maximum(dot(q - p, q - p), 1e-300), 0, 1)
        least = np.minimum(least, np.linalg.norm(p + share[..., None] * (q - p), axis=-1))
        is_over = is_over & (dot(np.cross(p, q), normal) > 0)
    is_over &= dot(normal, normal) > 1e-20 * dot(b - a, b - a) * dot(c - a, c - a)
    height = abs(dot(a, normal)) / np.maximum(np.linalg.norm(normal, axis=-1), 1e-300)
    return np.where(is_over, height, least)


def crossings(corners, origins, directions, slack=0.0):
    """How far each ray goes to each triangle, whose weights may fall `slack` below zero."""
    a, b, c = np.moveaxis(corners[None] - origins[:, None, None], 2, 0)
    d = (directions / np.linalg.norm(directions, axis=-1, keepdims=True))[:, None]
    edges = np.stack([dot(np.cross(p, q), d) for p, q in ((b, c), (c, a), (a, b))])
    with np.errstate(all="ignore"):
        weights = edges / edges.sum(0)
        t = (weights * np.stack([dot(corner, d) for corner in (a, b, c)])).sum(0)
    return np.where((weights >= -slack).all(0) & (t >= 0) & (abs(edges.sum(0)) > 1e-13), t, np.inf)


def winding_numbers(corners, queries):
    a, b, c = np.moveaxis(corners[None] - queries[:, None, None], 2, 0)
    la, lb, lc = (np.linalg.norm(v, axis=-1) for v in (a, b, c))
    below = la * lb * lc + dot(a, b) * lc + dot(b, c) * la + dot(c, a) * lb
    return np.arctan2(dot(a, np.cross(b, c)), below).sum(1) / (2 * np.pi)


def results(query, dtype, *inputs):
    """Runs a query for each row of the inputs. Gives a dict of arrays, or one array."""
    kind = ti.types.vector(3, dtype)
    given = [ti.field(kind, len(rows)) for rows in inputs]
    for target, rows in zip(given, inputs, strict=True):
        target.from_numpy(np.asarray(rows, dtype._numpy))
    is_scalar = query.__name__ in ("signed_distance", "winding_number")
    hit = ti.types.struct(
        hit=ti.u1, distance=dtype, point=kind, face=ti.i32, normal=kind, barycentric=kind
    )
    found = ti.field(dtype if is_scalar else hit, len(inputs[0]))

    @ti.kernel
    def run():
        for i in found:
            found[i] = query(*[rows[i] for rows in given])

    run()
    return found.to_numpy()
