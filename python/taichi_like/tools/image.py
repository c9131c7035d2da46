"""Images are arrays of shape (x, y) or (x, y, channels), with y upwards."""

import os
from typing import Any

import numpy as np

from taichi_like._display import arrays, screen
from taichi_like._display.gui import GUI
from taichi_like._values.dtypes import INTEGERS
from taichi_like.tools._decoding import read_rows

__all__ = ["imread", "imresize", "imshow", "imwrite"]

_LUMA = np.array([19595, 38470, 7471], np.uint32)  # Rec. 601, in parts of 65,536
_JPEG = (".jpg", ".jpeg", ".jpe", ".jfif")
_HOLD_GREY_WITH_ALPHA = (".png", ".tif", ".tiff", ".tga", ".jp2")


def imread(filename: Any, channels: int = 0) -> np.ndarray:
    """Reads an image as an array of bytes, with 1 to 4 `channels` or by default the file's own."""
    if channels not in range(5):
        raise ValueError(f"channels must be 0 to 4, not {channels}")
    rows = read_rows(filename)
    if channels:
        rows = _with_channels(rows, channels)
    return np.ascontiguousarray(rows[::-1].swapaxes(0, 1))


def _with_channels(rows: np.ndarray, channels: int) -> np.ndarray:
    """Converts between grey, grey with alpha, RGB and RGBA."""
    own = rows.shape[2]
    colour = rows[..., : 1 if own < 3 else 3]
    if channels < 3 <= own:
        colour = ((colour @ _LUMA + 2**15) >> 16)[..., None]
    converted = np.empty((*rows.shape[:2], channels), np.uint8)
    converted[..., : 1 if channels < 3 else 3] = colour
    if channels % 2 == 0:
        converted[..., -1] = rows[..., -1] if own % 2 == 0 else 255
    return converted


def _as_bytes(img: Any) -> np.ndarray:
    image = arrays.as_array(img)
    scaled = arrays.as_image(image)
    if image.dtype.kind == "f":
        return (np.nan_to_num(scaled).clip(0, 1) * 255 + 0.5).astype(np.uint8)
    if image.dtype != np.uint8:
        image = (image // (np.iinfo(image.dtype).max // 256)).clip(0, 255).astype(np.uint8)
    return image.reshape(scaled.shape)


def imwrite(img: Any, filename: Any) -> None:
    """Writes floats in [0, 1] or unsigned integers, in the format that the name's ending says.

    The channels are grey, grey and alpha, RGB or RGBA.
    """
    rows = _as_bytes(img).swapaxes(0, 1)[::-1]
    name = os.fsdecode(filename).lower()
    if name.endswith(_JPEG):
        rows = rows[..., : 1 if rows.shape[2] < 3 else 3]
    elif rows.shape[2] == 2 and not name.endswith(_HOLD_GREY_WITH_ALPHA):
        rows = _with_channels(rows, 4)
    screen.save_rows(rows[..., 0] if rows.shape[2] == 1 else rows, filename)


def imresize(img: Any, w: int, h: int | None = None) -> np.ndarray:
    """The image with `w` by `h` pixels, each the nearest old one. `h` is `w` by default."""
    image = arrays.as_array(img)
    h = w if h is None else h
    if image.ndim < 2 or not all(isinstance(side, INTEGERS) and side > 0 for side in (w, h)):
        raise ValueError(
            f"imresize takes an image and positive whole sizes, not shape {image.shape}, {w!r} "
            f"and {h!r}"
        )
    return image[np.arange(w) * image.shape[0] // w][:, np.arange(h) * image.shape[1] // h]


def imshow(img: Any, title: str = "imshow") -> None:
    """Shows an image in a notebook, or in a window until that is closed or Escape is pressed."""
    image = arrays.as_image(img)
    with GUI(title, image.shape[:2]) as gui:
        while gui.running and not gui.get_event(GUI.ESCAPE):
            gui.set_image(image)
            gui.show()
            if not gui._screen.takes_input:
                break
