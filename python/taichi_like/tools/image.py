"""Images are arrays of shape (x, y) or (x, y, channels), with y upwards."""

from typing import Any

import numpy as np

from taichi_like._display import arrays, screen
from taichi_like._display.optional import require
from taichi_like._dtypes import INTEGERS
from taichi_like._gui import GUI

__all__ = ["imread", "imresize", "imshow", "imwrite"]

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def imread(filename: Any, channels: int = 0) -> np.ndarray:
    """An image's bytes, with 1 to 4 channels, or by default as many as the file has."""
    if channels != 0 and channels not in _MODES:
        raise ValueError(f"channels must be 0 to 4, not {channels}")
    with require("PIL.Image", "Reading an image").open(filename) as image:
        if image.mode.startswith("I;16"):
            image = image.point(lambda value: value / 256).convert("L")
        own = "RGBA" if image.has_transparency_data else "RGB"
        own = "L" if image.mode == "1" else image.mode if image.mode in _MODES.values() else own
        rows = np.atleast_3d(image.convert(_MODES.get(channels, own)))
    return np.ascontiguousarray(rows[::-1].swapaxes(0, 1))


def _as_bytes(img: Any) -> np.ndarray:
    image = arrays.as_array(img)
    scaled = arrays.as_image(image)
    if image.dtype.kind == "f":
        return (np.nan_to_num(scaled).clip(0, 1) * 255 + 0.5).astype(np.uint8)
    if image.dtype != np.uint8:
        image = (image // (np.iinfo(image.dtype).max // 256)).clip(0, 255).astype(np.uint8)
    return image.reshape(scaled.shape)


def imwrite(img: Any, filename: Any) -> None:
    """Writes floats in [0, 1] or unsigned integers, in the format that the name's ending says."""
    rows = _as_bytes(img).swapaxes(0, 1)[::-1]
    if rows.shape[2] == 2:
        rows = np.pad(rows, [(0, 0), (0, 0), (0, 1)])
    if str(filename).lower().endswith((".jpg", ".jpeg")):
        rows = rows[..., :3]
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
