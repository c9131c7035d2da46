"""A picture's file as rows of bytes. OpenImageIO tells the format, and decodes it."""

import os
from typing import Any

import numpy as np

from taichi_like._base.files import PathLike
from taichi_like._display.optional import require

_STRAIGHT_ALPHA = "oiio:UnassociatedAlpha"
_MAY_PREMULTIPLY = ("tiff", "openexr")
_HOLD_LINEAR_LIGHT = ("hdr", "openexr")
_GAMMA = 2.2
# For each EXIF orientation: whether rows become columns, and then the steps down and across.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def read_rows(path: PathLike) -> np.ndarray:
    """The upright picture from the top, as grey, grey with alpha, RGB or RGBA."""
    samples, spec, file_format = _decode(path)
    if samples.shape[2] > 3:
        samples = samples[..., : 4 if spec.channelnames[3] == "A" else 3]  # not depth, say
    has_alpha = samples.shape[2] % 2 == 0
    if file_format in _MAY_PREMULTIPLY and spec.alpha_channel > 0 and not spec.get(_STRAIGHT_ALPHA):
        samples = _divided_by_alpha(samples) if has_alpha else samples
    if file_format in _HOLD_LINEAR_LIGHT:
        colours = samples[..., : -1 if has_alpha else None]
        colours[...] = colours.clip(0, 1) ** (1 / _GAMMA)
    swap, down, across = _TURNS.get(spec.get("Orientation"), (False, 1, 1))
    rows = _as_bytes(samples)
    return (rows.swapaxes(0, 1) if swap else rows)[::down, ::across]


def _decode(path: PathLike) -> tuple[np.ndarray, Any, str]:
    """The samples, the library's description of them, and the name of the format."""
    oiio = require("OpenImageIO", "Reading an image")
    name = os.fsdecode(path)
    failure = f"cannot read the image {name}"
    if name.encode(errors="replace").decode() != name:
        raise ValueError(f"cannot read the image {name!r}: its path is not UTF-8. Rename it")
    with open(path, "rb"):  # for Python's own errors, such as FileNotFoundError
        wishes = oiio.ImageSpec()
        wishes[_STRAIGHT_ALPHA] = 1
        file = oiio.ImageInput.open(name, wishes)
    if file is None:
        raise OSError(f"{failure}: {oiio.geterror()}")
    try:
        spec = file.spec()
        stored = str(spec.format)
        if stored.startswith("int"):
            raise ValueError(
                f"{failure}: it holds signed integers, which have no fixed black and white. Save "
                "it with unsigned integers, or with floats in [0, 1]"
            )
        if stored == "double":  # the library gives stray memory for a TIFF in tiles or of one row
            raise ValueError(f"{failure}: it holds 64-bit floats. Save it with 32-bit ones")
        wanted = stored if stored == "uint8" else "uint16" if stored.startswith("uint") else "float"
        samples = file.read_image(wanted)
        # A JPEG that is cut short comes back filled with grey, and only the error tells.
        if samples is None or file.has_error:
            raise OSError(f"{failure}: it is damaged or cut short: {file.geterror()}")
        if samples.ndim != 3:
            raise ValueError(f"{failure}: it is a volume of {spec.depth} slices. Save one of them")
        return samples, spec, file.format_name()
    finally:
        file.close()


def _divided_by_alpha(samples: np.ndarray) -> np.ndarray:
    white = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
    scaled = samples / np.float32(white)
    colours, alpha = scaled[..., :-1], scaled[..., -1:]
    np.divide(colours, alpha, out=colours, where=alpha > 0)
    return scaled


def _as_bytes(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind == "f":
        return (np.nan_to_num(samples).clip(0, 1) * 255 + 0.5).astype(np.uint8)
    return samples if samples.dtype == np.uint8 else (samples >> 8).astype(np.uint8)
