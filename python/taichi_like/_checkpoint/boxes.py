"""Moving the elements of a field or an ndarray in pieces of bounded size."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from taichi_like._checkpoint.archive import PIECE_BYTES, Stored
from taichi_like._storage.dense import Dense

Index = tuple[int, ...]
Boxes = tuple[np.ndarray, Index]  # a row for each corner, counted from zero; and their one extent


def element_bytes(grid: Dense) -> int:
    return math.prod(grid._element) * grid.dtype._numpy.itemsize


def slabs(shape: Index, item_bytes: int) -> Iterator[tuple[Index, Index]]:
    """Splits a shape into boxes of at most PIECE_BYTES, and yields their corners and extents."""
    most = max(PIECE_BYTES // max(item_bytes, 1), 1)
    if math.prod(shape) <= most:
        yield (0,) * len(shape), shape
        return
    axis = next(k for k in range(len(shape)) if math.prod(shape[k + 1 :]) <= most)
    rest = shape[axis + 1 :]
    step = most // math.prod(rest)
    for outer in np.ndindex(shape[:axis]):
        for first in range(0, shape[axis], step):
            length = min(step, shape[axis] - first)
            yield (*outer, first, *(0,) * len(rest)), (*(1,) * axis, length, *rest)


def as_slices(corner: Iterable[int], extents: Index) -> tuple[slice, ...]:
    return tuple(slice(low, low + length) for low, length in zip(corner, extents, strict=True))


def part_of(array: np.ndarray, corner: Iterable[int], extents: Index) -> np.ndarray:
    """A view, even of an array with no axes."""
    index: Any = (*as_slices(corner, extents), ...)
    return array[index]


def batches(grid: Dense, corners: np.ndarray, extents: Index) -> Iterator[Boxes]:
    """Regroups boxes into pieces of bounded size: small ones together, large ones in slabs."""
    together = PIECE_BYTES // (math.prod(extents) * element_bytes(grid) + corners[:1].nbytes or 1)
    if together:
        for first in range(0, len(corners), together):
            yield corners[first : first + together], extents
        return
    for corner in corners:
        for offset, part in slabs(extents, element_bytes(grid)):
            yield (corner + offset)[None], part


def one_box(grid: Dense, corner: Index, extents: Index) -> Iterator[Boxes]:
    return batches(grid, np.array([corner], np.int64), extents)


def whole(grid: Dense) -> Iterator[Boxes]:
    return one_box(grid, (0,) * len(grid.shape), grid.shape)


def read(grid: Dense, all_boxes: Iterable[Boxes]) -> Iterator[np.ndarray]:
    """The elements of each group of boxes."""
    for corners, extents in all_boxes:
        piece = np.empty((len(corners), *extents, *grid._element), grid.dtype._numpy)
        grid._storage.copy_boxes_to_host(corners, extents, piece)
        yield piece


def write(grid: Dense, all_boxes: Iterable[Boxes], stored: Stored, first: int = 0) -> None:
    """Fills the boxes with the stored scalars, from the `first` on."""
    for corners, extents in all_boxes:
        piece = stored.read(first, (len(corners), *extents, *grid._element))
        grid._storage.copy_boxes_from_host(corners, extents, piece)
        first += piece.size
