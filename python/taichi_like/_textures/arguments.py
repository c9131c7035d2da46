"""Textures as kernels see them: sampling, fetching, loading and storing."""

import functools
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._storage.field import Indexable
from taichi_like._storage.ndarray import ArrayArgument
from taichi_like._textures.formats import Format, encoding_of
from taichi_like._values import ops
from taichi_like._values.dtypes import cast_to, exact_value, f32, holds_floats, i32


def format_of(argument: Any) -> Any:
    """A texture's format. None for any other argument."""
    return getattr(argument, "fmt", None)


class TextureArgument(Indexable):
    """What both kinds of texture parameter have. A loop over one visits every texel."""

    def __init__(self, texels: ArrayArgument, fmt: Format) -> None:
        self._texels = texels
        self._encoding = encoding_of(fmt)
        self.fmt = fmt
        self.num_dims = texels._rank

    def _guard(self, reads: Any, position: int, texture: Any) -> None:
        """Two formats may store the same scalars, which is all that the launcher tells apart."""
        reads.of_argument(position, texture, format_of, varies=False)

    @property
    def shape(self) -> tuple[_core.Expr, ...]:
        """The extents, which are run-time values."""
        return self._texels.shape

    def _grid(self, name: str) -> _core.Grid:
        return self._texels._grid(name)

    def _subscript(self, key: Any, name: str) -> Any:
        raise TaichiSyntaxError(
            "a texture cannot be indexed: call fetch or sample_lod on a ti.types.texture, or load "
            "or store on a ti.types.rw_texture"
        )

    def _coordinates(self, given: Any, what: str) -> list[Any]:
        value = _core.value(given)
        if (value._shape or (1,)) != (self.num_dims,):
            raise TaichiTypeError(
                f"{what} of this texture needs a vector of {self.num_dims}, not {value!r}"
            )
        return list(value) if value._shape else [value]

    def _texel(self, index: Any) -> Any:
        coordinates = self._coordinates(index, "an index")
        if holds_floats(coordinates[0]):
            raise TaichiTypeError("an index of a texture must be integers: convert it with int()")
        return self._texels[tuple(coordinates)]


class Sampler(TextureArgument):
    """The argument of a `ti.types.texture` parameter."""

    def fetch(self, index: Any, lod: Any) -> Any:
        """Returns the colour of one texel."""
        return self._encoding.decode(self._texel(index))

    def sample_lod(self, uv: Any, lod: Any) -> Any:
        """Returns the colour at `uv`, interpolated linearly. The texture repeats outside [0, 1]."""
        if self._encoding.colour_type is not f32:
            raise TaichiTypeError(
                f"the integers of {self.fmt} cannot be interpolated: use fetch, or a format such "
                "as ti.Format.rgba8"
            )
        axes = self._coordinates(uv, "a position")
        return self._blend([*map(_neighbours, axes, self.shape)], ())

    def _blend(self, axes: list[tuple[Any, Any, Any]], index: tuple[Any, ...]) -> Any:
        if not axes:
            return self._encoding.decode(self._texels[index])
        (lower, upper, weight), *rest = axes
        first, second = (self._blend(rest, (*index, own)) for own in (lower, upper))
        return first + (second - first) * weight


def _neighbours(coordinate: Any, extent: Any) -> tuple[Any, Any, Any]:
    """The two texels on either side of a coordinate, and the weight of the second."""
    single = functools.partial(exact_value, dtype=f32)
    coordinate = cast_to(coordinate, f32)
    # Texels have their centres at halves. The maximum turns a NaN into a valid position.
    position = (coordinate - ops.floor(coordinate)) * cast_to(extent, f32) - single(0.5)
    position = ops.max(position, single(-0.5))
    below = ops.floor(position)
    lower: Any = ops.min(cast_to(below, i32), extent - 1)
    return (
        ops.select(lower < 0, extent - 1, lower),
        ops.select(lower + 1 == extent, 0, lower + 1),
        position - below,
    )


class Accessor(TextureArgument):
    """The argument of a `ti.types.rw_texture` parameter."""

    def load(self, index: Any) -> Any:
        """Returns the colour of one texel."""
        return self._encoding.decode(self._texel(index))

    def store(self, index: Any, value: Any) -> None:
        """Sets one texel. The format drops the channels that it lacks."""
        colour = _core.value(value)
        if colour._shape != (4,):
            raise TaichiTypeError(
                f"store takes a vector of red, green, blue and alpha, not {colour!r}"
            )
        _core.store(self._texel(index), self._encoding.encode(colour))
