"""A picture to draw on. Positions are in pixels from its lower left corner."""

import functools
import math
import operator
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._display.optional import require

_MAX_SIDE = 16384


def as_resolution(res: Any) -> tuple[int, int]:
    """A window's width and height, from one number or two."""
    try:
        width, height = map(operator.index, (res, res) if np.ndim(res) == 0 else res)
    except (TypeError, ValueError):
        raise TypeError(f"res must be an integer or a pair of integers, not {res!r}") from None
    if not (0 < width <= _MAX_SIDE and 0 < height <= _MAX_SIDE):
        raise ValueError(f"res must be between 1 and {_MAX_SIDE} pixels each way, not {res!r}")
    return width, height


@functools.lru_cache(maxsize=32)
def _font(size: int) -> Any:
    return require("PIL.ImageFont", "Drawing text").load_default(size)


@functools.lru_cache(maxsize=256)
def _lettering(text: str, size: int) -> np.ndarray:
    """The coverage of each pixel, as (x, y)."""
    image, draw = (require(f"PIL.{name}", "Drawing text") for name in ("Image", "ImageDraw"))
    *_, width, height = draw.Draw(image.new("L", (1, 1))).textbbox((0, 0), text, _font(size))
    mask = image.new("L", (int(width) + 1, int(height) + 1))
    draw.Draw(mask).text((0, 0), text, 255, _font(size))
    return np.asarray(mask).T[:, ::-1] / np.float32(255)


class Surface:
    """Radii and colours are one for all, or one for each shape or vertex."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self.scale = np.array(size, np.float32)
        self.pixels = np.zeros((*size, 4), np.float32)

    def in_pixels(self, points: np.ndarray) -> np.ndarray:
        """Scales rows of x, y, x, y... up from [0, 1]. NumPy is slow at broadcasting short rows."""
        scaled = points.reshape(-1) * self.scale[0]
        scaled[1::2] = points.reshape(-1)[1::2] * self.scale[1]
        return scaled.reshape(points.shape)

    def fill(self, colour: Any) -> None:
        _core.raster_fill(self.pixels, *colour)

    def paste(self, image: np.ndarray) -> None:
        """Stretches an (x, y, channels) image over everything."""
        _core.raster_paste(self.pixels, image)

    def discs(self, centres: Any, radii: Any, colours: Any) -> None:
        _core.raster_discs(self.pixels, centres, radii, colours)

    def lines(self, ends: Any, radii: Any, colours: Any) -> None:
        _core.raster_segments(self.pixels, ends, radii, colours)

    def triangles(self, corners: Any, colours: Any) -> None:
        _core.raster_triangles(self.pixels, corners, colours)

    def box(self, left: float, top: float, size: Any, colour: Any, opacity: float = 1) -> None:
        self._blend(left, top, np.broadcast_to(np.float32(opacity), np.int32(size).clip(0)), colour)

    def text(self, text: str, left: float, top: float, size: float, colour: Any) -> None:
        self._blend(left, top, _lettering(text, max(round(size), 1)), colour)

    @staticmethod
    def text_width(text: str, size: int) -> int:
        return len(_lettering(text, size))

    def rows(self) -> np.ndarray:
        """The picture as a screen or a file wants it: rows from the top, of 8-bit RGB."""
        return _core.raster_to_rows(self.pixels)

    def _blend(self, left: float, top: float, coverage: np.ndarray, colour: Any) -> None:
        if not math.isfinite(left + top):  # like a shape at such a place, it is not drawn
            return
        x, y = round(left), round(top) - coverage.shape[1]
        coverage = coverage[max(-x, 0) :, max(-y, 0) :]
        area = self.pixels[max(x, 0) :, max(y, 0) :, :3][: len(coverage), : coverage.shape[1]]
        area += (np.float32(colour[:3]) - area) * coverage[: len(area), : area.shape[1], None]
