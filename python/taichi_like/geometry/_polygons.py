"""Splits the polygons of a mesh file into triangles."""

from collections.abc import Sequence

import numpy as np


def triangulate(points: np.ndarray, polygons: Sequence[Sequence[int]]) -> np.ndarray:
    """Triangles in the polygons' order. Each is a fan, unless that would cover a notch."""
    sizes = np.array([len(polygon) for polygon in polygons])
    triangles, owners = [], []
    for size in np.unique(sizes[sizes >= 3]):
        chosen = np.flatnonzero(sizes == size)
        corners = np.array([polygons[k] for k in chosen.tolist()], np.int64)
        arms = points[corners[:, 1:]] - points[corners[:, :1]]
        areas = np.cross(arms[:, :-1], arms[:, 1:])
        normals = areas.sum(axis=1)
        is_notched = (np.einsum("pti,pi->pt", areas, normals) < 0).any(axis=1)
        fan = [[0, k, k + 1] for k in range(1, size - 1)]
        triangles.append(corners[~is_notched][:, fan].reshape(-1, 3))
        owners.append(np.repeat(chosen[~is_notched], size - 2))
        for k in np.flatnonzero(is_notched):
            triangles.append(corners[k][_ears(points[corners[k]], normals[k])])
            owners.append(np.full(len(triangles[-1]), chosen[k]))
    return np.concatenate(triangles)[np.argsort(np.concatenate(owners), kind="stable")]


def _ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    import mapbox_earcut

    flat = np.delete(outline - outline[0], np.argmax(abs(normal)), axis=1)
    ears = mapbox_earcut.triangulate_float64(
        np.ascontiguousarray(flat), np.array([len(flat)], np.uint32)
    ).reshape(-1, 3)
    a, b, c = outline[ears.T]
    return np.where((np.cross(b - a, c - a) @ normal < 0)[:, None], ears[:, ::-1], ears)
