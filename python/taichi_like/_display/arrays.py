"""Whatever a program hands to a window, as NumPy arrays of points, colours and pixels."""

from typing import Any

import numpy as np

from taichi_like._display.optional import require


def as_array(data: Any) -> np.ndarray:
    """A field, an ndarray, a vector, a tensor or anything that NumPy takes."""
    if hasattr(data, "detach"):
        return data.detach().cpu().numpy()
    array = data.to_numpy() if hasattr(data, "to_numpy") else np.asarray(data)
    if isinstance(array, dict):
        raise TypeError(f"this takes numbers, not structs: pass one of {', '.join(array)}")
    return array


def as_rows(data: Any, name: str, *widths: int) -> np.ndarray:
    """A list of points or colours, each with one of `widths` entries, as float32."""
    rows = as_array(data).astype(np.float32, copy=False)
    if rows.size == 0:
        return rows.reshape(0, widths[0])
    if rows.ndim == 0 or rows.shape[-1] not in widths:
        entries = " or ".join(map(str, widths))
        raise ValueError(f"{name} must have shape (n, {entries}), not {rows.shape}")
    return rows.reshape(-1, rows.shape[-1])


def as_colour(color: Any) -> np.ndarray:
    """One colour's red, green and blue. An alpha is dropped."""
    entries = as_array(color)
    if entries.size not in (3, 4) or entries.dtype.kind not in "biuf":
        raise ValueError(
            f"a colour here is (red, green, blue), each in [0, 1], not {color!r}: ti.hex_to_rgb "
            "converts 0xRRGGBB"
        )
    return entries.astype(np.float32).ravel()[:3]


def one_each(values: np.ndarray, count: int, name: str) -> np.ndarray:
    """Checks that there is one value for each of `count` things."""
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} entries for {count} shapes or vertices")
    return values


def as_image(data: Any) -> np.ndarray:
    """An image as (x, y, channels) floats, where 1 is full brightness."""
    image = as_array(data)
    if image.ndim == 2:
        image = image[..., None]
    if image.ndim != 3 or not 1 <= image.shape[2] <= 4 or image.size == 0:
        raise ValueError(
            f"an image must have shape (x, y) or (x, y, 1 to 4 channels), not {image.shape}"
        )
    if image.dtype.kind == "u":
        return image * np.float32(1 / np.iinfo(image.dtype).max)
    if image.dtype.kind != "f":
        raise ValueError(
            f"an image must hold floats in [0, 1] or unsigned integers, not {image.dtype}"
        )
    return image


def as_grid(data: Any, name: str, *element: int) -> np.ndarray:
    """A 2-D field of scalars, or of vectors with `element` entries."""
    grid = as_array(data)
    if grid.ndim != 2 + len(element) or grid.shape[2:] != element:
        wanted = ", ".join(["x", "y", *map(str, element)])
        raise ValueError(f"{name} must have shape ({wanted}), not {grid.shape}")
    return grid


def false_colours(
    scalar_field: Any, colour_map: str, normalize: bool, size: tuple[int, int]
) -> np.ndarray:
    """A 2-D field's values, in [0, 1] unless `normalize` stretches them to that, as an image."""
    values = as_grid(scalar_field, "scalar_field").astype(np.float32)
    if normalize:
        values = (values - values.min()) / (np.ptp(values) or 1)
    image = require("PIL.Image", "A contour plot")
    smooth = image.fromarray(values).resize(size[::-1], image.Resampling.BILINEAR)
    return require("matplotlib", "A contour plot").colormaps[colour_map](np.asarray(smooth))


def arrow_lines(
    origins: np.ndarray, directions: np.ndarray, tip_scale: float = 0.2, angle: float = 45
) -> np.ndarray:
    """Three lines for each arrow, as pairs of points."""
    heads = origins + directions
    turn = np.exp(1j * np.radians(angle))
    back = -tip_scale * (directions[:, 0] + 1j * directions[:, 1])
    barbs = [heads + np.stack([z.real, z.imag], 1) for z in (back * turn, back / turn)]
    return np.concatenate([np.stack([heads, end], 1) for end in (origins, *barbs)])


def sampled_arrows(vector_field: Any, spacing: int, longest: float) -> np.ndarray:
    """The lines of an arrow for every `spacing`-th vector of a 2-D field, over the unit square."""
    if spacing < 1:
        raise ValueError(f"arrow_spacing must be at least 1, not {spacing}")
    vectors = as_grid(vector_field, "vector_field", 2)
    origins = np.moveaxis(np.indices(vectors.shape[:2]), 0, -1) / vectors.shape[:2]
    directions = vectors * (longest / (np.linalg.norm(vectors, axis=2).max() or 1))
    chosen = np.s_[::spacing, ::spacing]
    return arrow_lines(origins[chosen].reshape(-1, 2), directions[chosen].reshape(-1, 2))


def hex_to_rgb(color: Any) -> tuple[Any, Any, Any]:
    """The red, green and blue of 0xRRGGBB, each in [0, 1]. It takes arrays too."""
    if not hasattr(color, "__rshift__"):
        raise TypeError(f"a colour here is 0xRRGGBB, not {color!r}: ti.rgb_to_hex makes one")
    return ((color >> 16) & 0xFF) / 255, ((color >> 8) & 0xFF) / 255, (color & 0xFF) / 255


def rgb_to_hex(c: Any) -> Any:
    """The 0xRRGGBB of red, green and blue, each in [0, 1]. They can be arrays."""
    red, green, blue = (np.clip(np.int32(np.multiply(c[k], 255)), 0, 255) for k in range(3))
    return (red << 16) + (green << 8) + blue
