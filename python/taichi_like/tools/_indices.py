"""The corners of a mesh's faces or cells."""

from typing import Any

import numpy as np

from taichi_like._display import arrays


def as_indices(indices: Any, vertices: int) -> np.ndarray:
    """Whole numbers that each name one of so many vertices, in the shape that they came in."""
    given = arrays.as_array(indices)
    if given.dtype.kind not in "iuf":
        raise TypeError(f"indices must be whole numbers, not {given.dtype}")
    if given.dtype.kind == "f" and (broken := given[given != np.floor(given)]).size:
        raise ValueError(f"indices must be whole numbers, and {broken[0]} is not")
    for extreme in (given.min().item(), given.max().item()) if given.size else ():
        if not 0 <= extreme < vertices:
            raise ValueError(
                f"the index {extreme} is out of range: with {vertices} vertices, indices must lie "
                f"in [0, {vertices})"
            )
    return given.astype(np.int64, copy=False)
