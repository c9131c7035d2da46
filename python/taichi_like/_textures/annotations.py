"""`ti.types.texture` and `ti.types.rw_texture`, and the parameters that they make."""

from typing import Any, NoReturn

from taichi_like._base.errors import ArrayMismatchError, BadValueError
from taichi_like._frontend.annotations import Marker, NdarrayType
from taichi_like._frontend.parameters import Array, form_of
from taichi_like._frontend.translate.frame import Translation
from taichi_like._storage.ndarray import ArrayArgument
from taichi_like._textures.arguments import Accessor, Sampler, TextureArgument
from taichi_like._textures.formats import Format, encoding_of
from taichi_like._textures.texture import MOST_AXES, Texture


class TextureType(Marker):
    """Annotates a parameter that takes a `ti.Texture` of any format, to read from.

    In the kernel, `sample_lod(uv, lod)` interpolates linearly between the texels around `uv`, which
    goes from 0 to 1 across the texture and then repeats. `fetch(index, lod)` reads one texel. Both
    return a vector of red, green, blue and alpha. `lod` has no effect, since there is one level.

    Args:
        num_dimensions: The number of axes that the texture must have.
    """

    _argument_type: type[TextureArgument] = Sampler
    fmt: Format | None = None

    def __init__(self, num_dimensions: int) -> None:
        if num_dimensions not in range(1, MOST_AXES + 1):
            raise BadValueError(f"num_dimensions must be 1, 2 or 3, not {num_dimensions!r}")
        self.num_dimensions = num_dimensions

    def _mismatch(self, axes: int, fmt: Format | None) -> str | None:
        """Why such a texture does not suit this annotation, if it does not."""
        if axes != self.num_dimensions:
            return f"takes a texture with {self.num_dimensions} axes, not {axes}"
        if self.fmt not in (None, fmt):
            return f"takes a texture of {self.fmt}, not {fmt}"
        return None

    def _parameter(self, kernel: str, name: str) -> Array:
        return TextureParameter(kernel, name, self)

    def _member(self, translation: Translation, texture: Any, name: str) -> TextureArgument:
        """What a kernel sees of a pack's or a dataclass's member with this annotation."""
        self._parameter(translation.name, name).examine(texture)
        texels, fmt = (translation.reads.stored(texture, part) for part in ("_texels", "fmt"))
        return self._argument_type(translation.hidden_arrays.argument_for(texels, name), fmt)


class RWTextureType(TextureType):
    """Annotates a parameter that takes a `ti.Texture`, to read and write single texels.

    In the kernel, `load(index)` returns a vector of red, green, blue and alpha, and
    `store(index, colour)` writes one. `shape` has the extents, and a loop over the texture visits
    each index.

    Args:
        num_dimensions: The number of axes that the texture must have.
        lod: The level of detail, which must be 0.
        fmt: The format that the texture must have, or None for any.
    """

    _argument_type = Accessor

    def __init__(self, num_dimensions: int, lod: int = 0, fmt: Format | None = None) -> None:
        super().__init__(num_dimensions)
        if lod != 0:
            raise BadValueError(f"a texture has no mipmaps, so lod must be 0, not {lod!r}")
        if fmt is not None:
            encoding_of(fmt)
        self.lod, self.fmt = lod, fmt


class TextureParameter(Array):
    """A launch passes a texture as the array of its texels."""

    def __init__(self, kernel: str, name: str, wanted: TextureType) -> None:
        super().__init__(kernel, name, NdarrayType())
        self.wanted = wanted

    def examine(self, argument: Any) -> Any:
        if not isinstance(argument, Texture):
            self.refuse(argument)
        if reason := self.wanted._mismatch(argument.num_dims, argument.fmt):
            raise ArrayMismatchError(f"{self.title} {reason}")
        return argument

    def declare(self, argument: Any) -> Any:
        own = argument._texels
        texels = ArrayArgument(self.name, form_of(own, 1), False, None)
        return self.wanted._argument_type(texels, argument.fmt)

    def borrow(self, argument: Any) -> NoReturn:
        self.refuse(argument)

    def refuse(self, argument: Any, fault: str = "") -> NoReturn:
        self._refuse(argument, "a ti.Texture")
