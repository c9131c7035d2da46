"""`ti.Texture`, and the copies between a texture and fields, arrays and images."""

import itertools
import math
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import ShapeError, TaichiTypeError
from taichi_like._base.scope import require_python_scope
from taichi_like._display.optional import require
from taichi_like._frontend.annotations import NdarrayType, Template
from taichi_like._frontend.kernel import kernel
from taichi_like._storage.dense import Dense, as_extents
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import Ndarray, VectorNdarray
from taichi_like._textures.formats import Encoding, Format, encoding_of
from taichi_like._values.dtypes import cast_to, dtype_of, exact_value, i64
from taichi_like._values.iteration import grouped
from taichi_like._values.ops import static

MOST_AXES = 3


class Texture(_core.ArrayBase):
    """An image in the device's memory, which kernels can sample between its texels.

    A kernel reads one through a `ti.types.texture` parameter, and writes it through a
    `ti.types.rw_texture` parameter. It starts at zero, and has no mipmaps.

    Args:
        fmt: The format of a texel, such as `ti.Format.rgba8`.
        arr_shape: The number of texels along each of one to three axes.

    Example::

        @ti.kernel
        def draw(ramp: ti.types.rw_texture(num_dimensions=1, fmt=ti.Format.r32f)):
            for i in ramp:
                ramp.store(i, [10 * i, 0, 0, 0])

        @ti.kernel
        def look(ramp: ti.types.texture(num_dimensions=1), u: float) -> float:
            return ramp.sample_lod(u, 0).r

        ramp = ti.Texture(ti.Format.r32f, (4,))
        draw(ramp)
        assert look(ramp, 0.5) == 15
    """

    _saved_attributes = ("_texels",)

    def __init__(self, fmt: Format, arr_shape: Any) -> None:
        self._encoding = encoding_of(fmt)
        self.fmt = fmt
        self.shape = as_extents(arr_shape)
        self.num_dims = len(self.shape)
        if not 1 <= self.num_dims <= MOST_AXES:
            raise ShapeError(f"a texture has one to three axes, not the shape {self.shape}")
        self._texels = VectorNdarray(
            len(self._encoding.channels), self._encoding.stored, self.shape
        )
        super().__init__(self._texels._storage)

    def from_field(self, field: Field) -> None:
        """Copies a field with as many elements as the texture has texels.

        The field's last axis runs along the texture's first, as the rows of an image do. Elements
        of the format's own scalar type are copied as they are. Others are taken as colours.
        """
        self._require_source(field, Field, "from_field")
        _copy_field(self._texels, field, self._encoding, field._lowest_index())

    def from_ndarray(self, ndarray: Ndarray) -> None:
        """Copies an ndarray, in the way that `from_field` copies a field."""
        self._require_source(ndarray, Ndarray, "from_ndarray")
        _copy_array(self._texels, ndarray, self._encoding)

    def _require_source(self, source: Any, kind: type[Dense], what: str) -> None:
        require_python_scope(what)
        if not isinstance(source, kind) or len(source._element) > 1:
            raise TaichiTypeError(
                f"{what} takes a ti.{kind.__name__} of scalars or vectors, not {source!r}"
            )
        if math.prod(source.shape) != math.prod(self.shape):
            raise ShapeError(
                f"{what} needs one element for each texel of the shape {self.shape}, not the shape "
                f"{source.shape}"
            )

    def from_image(self, image: Any) -> None:
        """Copies the red, green and blue of a PIL image that has the texture's size.

        As in Taichi, the texel (0, 0) is the top right pixel, and alpha becomes 0.
        """
        self._require_picture("from_image")
        if not isinstance(image, require("PIL.Image", "from_image").Image):
            raise TaichiTypeError(f"from_image takes a PIL image, not {type(image).__name__}")
        if image.size != self.shape:
            raise ShapeError(f"from_image needs the size {self.shape}, not {image.size}")
        pixels = np.rot90(np.asarray(image.convert("RGB"))) / np.float32(255)
        _encode(self._texels, np.pad(pixels, [(0, 0), (0, 0), (0, 1)]), self._encoding)

    def to_image(self) -> Any:
        """Returns the red, green and blue as a PIL image, in the orientation of `from_image`."""
        self._require_picture("to_image")
        pixels = np.rint(np.nan_to_num(self.to_numpy()[..., :3]).clip(0, 1) * 255)
        return require("PIL.Image", "to_image").fromarray(np.rot90(pixels, -1).astype(np.uint8))

    def _require_picture(self, what: str) -> None:
        require_python_scope(what)
        if self.num_dims != 2 or not self._encoding.colour_type._is_float:
            raise TaichiTypeError(f"{what} needs two axes and a format of colours, not {self}")

    def to_numpy(self) -> np.ndarray:
        """Returns the red, green, blue and alpha of each texel, as `fetch` gives them."""
        require_python_scope("to_numpy")
        colours = np.empty((*self.shape, 4), self._encoding.colour_type._numpy)
        _decode(self._texels, colours, self._encoding)
        return colours

    def __getattr__(self, name: str) -> NoReturn:
        remedy = ": pass it to the kernel for a ti.types.texture or ti.types.rw_texture parameter"
        is_for_kernels = name in ("sample_lod", "fetch", "load", "store")
        raise AttributeError(f"a ti.Texture has no attribute '{name}'{remedy * is_for_kernels}")

    def __repr__(self) -> str:
        return f"<ti.Texture of {self.fmt}, shape {self.shape}>"


def _element_for(texels: Any, index: Any, source: Any, lowest: Any) -> tuple[Any, ...]:
    """The index whose place in C order is that of the texel, with the first axis the fastest."""
    position: Any = exact_value(0, i64)
    for coordinate, extent in reversed([*zip(index, texels.shape, strict=True)]):
        position = position * extent + coordinate
    found: list[Any] = []
    for extent, first in reversed([*itertools.zip_longest(source.shape, lowest, fillvalue=0)]):
        found.insert(0, position % extent + first)
        position //= extent
    return tuple(found)


def _as_texel(element: Any, encoding: Encoding | Template) -> Any:
    value = _core.value(element)
    entries = list(value) if value._shape else [value]
    colour = [*entries, *(0, 0, 0, 1)[len(entries) :]][:4]
    if dtype_of(value) is encoding.stored and len(entries) >= len(encoding.channels):
        return _core.concatenate(entries[: len(encoding.channels)], encoding.stored._code)
    colours: Any = _core.concatenate(colour, encoding.colour_type._code)
    if encoding.is_normalised and dtype_of(value) is encoding.stored:
        steps = [encoding.steps] * len(entries)
        colours = colours / _core.value([*steps, 1, 1, 1][:4])
    return encoding.encode(cast_to(colours, encoding.colour_type))


@kernel
def _copy_field(
    texels: NdarrayType, source: Template, encoding: Template, lowest: Template
) -> None:
    for index in grouped(texels):
        texels[index] = _as_texel(source[_element_for(texels, index, source, lowest)], encoding)


@kernel
def _copy_array(texels: NdarrayType, source: NdarrayType, encoding: Template) -> None:
    for index in grouped(texels):
        texels[index] = _as_texel(source[_element_for(texels, index, source, ())], encoding)


@kernel
def _encode(texels: NdarrayType, colours: NdarrayType, encoding: Template) -> None:
    for index in grouped(texels):
        texels[index] = encoding.encode([colours[index, k] for k in static(range(4))])


@kernel
def _decode(texels: NdarrayType, colours: NdarrayType, encoding: Template) -> None:
    for index in grouped(texels):
        colour = encoding.decode(texels[index])
        for k in static(range(4)):
            colours[index, k] = colour[k]
