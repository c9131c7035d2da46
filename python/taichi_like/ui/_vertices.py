"""The arguments that describe vertices, as the canvas and the scene both take them."""

from typing import Any

import numpy as np

from taichi_like._display import arrays

GREY = (0.5, 0.5, 0.5)


def positions(vertices: Any, name: str = "vertices") -> np.ndarray:
    """A copy, as (n, 3), since the frame is drawn later; 2-D points get z = 0."""
    given = arrays.as_rows(vertices, name, 2, 3)
    points = np.zeros((len(given), 3), np.float32)
    points[:, : given.shape[1]] = given
    return points


def colours(color: Any, per_vertex_color: Any, count: int) -> np.ndarray:
    """An RGB row for each vertex."""
    if per_vertex_color is None:
        return np.broadcast_to(arrays.as_colour(color), (count, 3))
    rows = arrays.as_rows(per_vertex_color, "per_vertex_color", 3, 4)
    return arrays.one_each(rows, count, "per_vertex_color")[:, :3].copy()


def radii(radius: float, per_vertex_radius: Any, count: int) -> np.ndarray:
    if per_vertex_radius is None:
        return np.full(count, radius, np.float32)
    values = arrays.as_array(per_vertex_radius).astype(np.float32).reshape(-1)
    return arrays.one_each(values, count, "per_vertex_radius")


def part(values: np.ndarray, offset: int, count: int | None) -> np.ndarray:
    if offset < 0 or (count is not None and count < 0):
        raise ValueError(f"an offset and a count cannot be negative, not {offset} and {count}")
    return values[offset:][:count]


def order(
    indices: Any,
    total: int,
    corners: int,
    vertex_range: tuple[int, int | None] = (0, None),
    index_range: tuple[int, int | None] = (0, None),
) -> np.ndarray:
    """The vertices of each line or triangle to draw, as (shapes, corners)."""
    if indices is None:
        chosen = part(np.arange(total), *vertex_range)
    else:
        given = arrays.as_array(indices).astype(np.intp).reshape(-1)
        chosen = part(given, *index_range) + vertex_range[0]
        if chosen.size and not 0 <= chosen.min() <= chosen.max() < total:
            raise ValueError(
                f"indices run from {chosen.min()} to {chosen.max()}, but there are {total} vertices"
            )
    return chosen[: len(chosen) // corners * corners].reshape(-1, corners)
