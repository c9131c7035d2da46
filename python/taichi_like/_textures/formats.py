"""The formats of texels, and how a kernel converts between a texel and its colour."""

import dataclasses
import enum
import functools
import re
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import BadValueError, TaichiTypeError, unsupported
from taichi_like._values import dtypes, ops
from taichi_like._values.dtypes import DataType, cast_to, exact_value, f32


class Format(enum.Enum):
    """The channels of a texel, and the bits of each.

    With no suffix, a channel is an unsigned integer that stands for a number in [0, 1]. With `srgb`
    its colours are also gamma-encoded. The suffixes `f`, `i` and `u` mean floats, signed integers
    and unsigned integers.
    """

    unknown = 0
    r8 = 1
    rg8 = 2
    rgba8 = 3
    rgba8srgb = 4
    bgra8 = 5
    bgra8srgb = 6
    r8u = 7
    rg8u = 8
    rgba8u = 9
    r8i = 10
    rg8i = 11
    rgba8i = 12
    r16 = 13
    rg16 = 14
    rgb16 = 15
    rgba16 = 16
    r16u = 17
    rg16u = 18
    rgb16u = 19
    rgba16u = 20
    r16i = 21
    rg16i = 22
    rgb16i = 23
    rgba16i = 24
    r16f = 25
    rg16f = 26
    rgb16f = 27
    rgba16f = 28
    r32u = 29
    rg32u = 30
    rgb32u = 31
    rgba32u = 32
    r32i = 33
    rg32i = 34
    rgb32i = 35
    rgba32i = 36
    r32f = 37
    rg32f = 38
    rgb32f = 39
    rgba32f = 40
    depth16 = 41
    depth24stencil8 = 42
    depth32f = 43


@dataclasses.dataclass(frozen=True)
class Encoding:
    """How a format stores a colour. Its methods work only in kernels."""

    channels: str  # in memory order
    stored: DataType
    is_normalised: bool
    is_srgb: bool

    @property
    def colour_type(self) -> DataType:
        """The type of the entries that kernels read and write."""
        if self.is_normalised or self.stored._is_float:
            return f32
        return dtypes.i32 if self.stored._numpy.kind == "i" else dtypes.u32

    @property
    def steps(self) -> int:
        """The stored integer that stands for 1 in a normalised format."""
        return (1 << 8 * self.stored._numpy.itemsize) - 1

    def decode(self, texel: Any) -> Any:
        """Returns the red, green, blue and alpha. A missing colour is 0, and a missing alpha 1."""
        entries: Any = cast_to(texel, self.colour_type)
        if self.is_normalised:
            entries = entries / _single(self.steps)
        found = dict(zip(self.channels, entries, strict=True))
        if self.is_srgb:
            found.update({name: _from_srgb(found[name]) for name in "rgb"})
        colour = [found.get(name, exact_value(name == "a", self.colour_type)) for name in "rgba"]
        return _core.concatenate(colour, self.colour_type._code)

    def encode(self, colour: Any) -> Any:
        """Returns the texel for a vector of red, green, blue and alpha."""
        given = dict(zip("rgba", cast_to(colour, self.colour_type), strict=True))
        if self.is_normalised:
            given = {name: ops.min(ops.max(x, 0), 1) for name, x in given.items()}
        if self.is_srgb:
            given.update({name: _to_srgb(given[name]) for name in "rgb"})
        texel: Any = _core.concatenate([given[c] for c in self.channels], self.colour_type._code)
        if self.is_normalised:
            texel = ops.round(texel * _single(self.steps))
        return cast_to(texel, self.stored)


def _single(number: float) -> Any:
    return exact_value(float(number), f32)


# The transfer function of IEC 61966-2-1.
def _from_srgb(x: Any) -> Any:
    curve = ((x + _single(0.055)) / _single(1.055)) ** _single(2.4)
    return ops.select(x <= _single(0.04045), x / _single(12.92), curve)


def _to_srgb(x: Any) -> Any:
    curve = _single(1.055) * x ** _single(1 / 2.4) - _single(0.055)
    return ops.select(x <= _single(0.0031308), x * _single(12.92), curve)


def encoding_of(fmt: Any) -> Encoding:
    """Raises unless a texture can have this format."""
    if not isinstance(fmt, Format):
        raise TaichiTypeError(f"expected a format such as ti.Format.rgba8, not {fmt!r}")
    return _encoding_of(fmt)


@functools.cache
def _encoding_of(fmt: Format) -> Encoding:
    if fmt is Format.depth24stencil8:
        raise unsupported("textures with a stencil (ti.Format.depth24stencil8)")
    parts = re.fullmatch(r"([rgba]+)(\d+)(\w*)", fmt.name.replace("depth", "r"))
    if parts is None:
        raise BadValueError(f"a texture needs a format such as ti.Format.rgba8, not {fmt}")
    channels, bits, suffix = parts.groups()
    is_normalised = suffix in ("", "srgb")
    stored = getattr(dtypes, ("u" if is_normalised else suffix) + bits)
    return Encoding(channels, stored, is_normalised, suffix == "srgb")
