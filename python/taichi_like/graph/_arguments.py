"""The named arguments of a graph, and their checks against parameters and values."""

import enum
import math
from typing import Any

import numpy as np

from taichi_like._base.errors import ArrayMismatchError, BadValueError, TaichiRuntimeTypeError
from taichi_like._frontend.annotations import NdarrayType
from taichi_like._frontend.parameters import Array, Parameter
from taichi_like._textures.annotations import RWTextureType, TextureParameter, TextureType
from taichi_like._textures.formats import Format
from taichi_like._values.dtypes import NUMBERS, is_dtype, peek_dtype
from taichi_like._values.matrix import Matrix, widen
from taichi_like._values.matrix_types import MatrixType


class ArgKind(enum.Enum):
    """What an argument of a graph is: `SCALAR`, `MATRIX`, `NDARRAY`, `TEXTURE` or `RWTEXTURE`.

    A `MATRIX` may also be a vector.
    """

    SCALAR = 0
    MATRIX = 1
    NDARRAY = 2
    TEXTURE = 3
    RWTEXTURE = 4


_TEXTURES = ArgKind.TEXTURE, ArgKind.RWTEXTURE


class Arg:
    """Stands for a value that each run of a graph supplies under `name`.

    Args:
        tag: The kind of the value.
        name: Its key in the dict that `Graph.run` takes.
        dtype: The type of a scalar, of a vector or a matrix, or of an array's elements.
        ndim: The number of axes of an array or a texture.
        fmt: The format of a texture that kernels write.
        field_dim: An older name for `ndim`.
        **removed: Refused. Older releases of Taichi took more options.
    """

    def __init__(
        self,
        tag: ArgKind,
        name: str,
        dtype: Any = None,
        ndim: int = 0,
        *,
        fmt: Format | None = None,
        field_dim: int | None = None,
        **removed: Any,
    ) -> None:
        if removed:
            raise TaichiRuntimeTypeError(
                f"Arg has no option {', '.join(removed)}: describe the value with dtype, ndim and "
                "fmt"
            )
        ndim = ndim if field_dim is None else field_dim
        if not isinstance(tag, ArgKind) or not isinstance(name, str):
            raise TaichiRuntimeTypeError(
                f"Arg takes a ti.graph.ArgKind and then a name, not {tag!r} and {name!r}"
            )
        self.tag, self.name, self.ndim, self.fmt = tag, name, ndim, fmt
        self._scalar: Any = None
        self._element: tuple[int, ...] = ()
        self._parameter: Parameter | None = None  # which checks an array or a texture
        title = "the graph"
        if tag in _TEXTURES:
            wanted = TextureType(ndim) if tag is ArgKind.TEXTURE else RWTextureType(ndim, fmt=fmt)
            self._parameter = wanted._parameter(title, name)
            return
        is_matrix = isinstance(dtype, MatrixType) and None not in dtype.get_shape()
        if not (
            (is_matrix and tag is not ArgKind.SCALAR)
            or (is_dtype(dtype) and tag is not ArgKind.MATRIX)
        ):
            raise BadValueError(f"the {tag.name} '{name}' cannot have the dtype {dtype!r}")
        self._scalar = peek_dtype(dtype._dtype if is_matrix else dtype)
        self._element = dtype.get_shape() if is_matrix else ()
        if tag is ArgKind.NDARRAY:
            self._parameter = Array(title, name, NdarrayType(dtype, ndim))

    def _agrees_with(self, other: "Arg") -> bool:
        """Whether one value can serve both. A texture may be written, and then sampled."""
        if self._scalar is None and other._scalar is None:
            return self.ndim == other.ndim and (
                None in (self.fmt, other.fmt) or self.fmt is other.fmt
            )
        return str(self) == str(other)

    def _mismatch(self, parameter: Parameter) -> str | None:
        """Why a kernel's parameter cannot take this, if it cannot."""
        wanted = parameter.annotation
        if isinstance(parameter, TextureParameter):
            if self.tag not in _TEXTURES:
                return f"takes a texture, not {self}"
            return parameter.wanted._mismatch(self.ndim, self.fmt or parameter.wanted.fmt)
        if isinstance(wanted, NdarrayType):
            if self.tag is not ArgKind.NDARRAY:
                return f"takes an NDARRAY, not {self}"
            return wanted._mismatch(self._scalar, self.ndim, self._element)
        form: tuple[Any, ...]
        if is_dtype(wanted):
            form = ArgKind.SCALAR, peek_dtype(wanted), ()
        elif isinstance(wanted, MatrixType):
            form = ArgKind.MATRIX, peek_dtype(wanted._dtype), wanted.get_shape()
        else:
            return (
                "is not a scalar, a vector, a matrix, an array or a texture, which a graph passes"
            )
        return (
            None
            if form == (self.tag, self._scalar, self._element)
            else f"takes {wanted}, not {self}"
        )

    def _checked(self, value: Any) -> Any:
        """The value as a kernel takes it. Numbers are copied, for later comparisons."""
        if self._parameter is not None:
            self._parameter.examine(value)
            return value
        if self.tag is ArgKind.SCALAR:
            if isinstance(value, NUMBERS):
                return value
        elif isinstance(value, Matrix | list | tuple | np.ndarray):
            entries = np.array(widen(value))
            if entries.shape in (self._element, (math.prod(self._element),)):
                return entries.reshape(self._element)
        raise ArrayMismatchError(f"the graph takes {self}, not {value!r}")

    def __repr__(self) -> str:
        facts = [self._scalar, self.fmt, self._element and f"shape {self._element}"]
        if self._parameter is not None:
            facts.append(f"ndim={self.ndim}")
        return f"the {self.tag.name} '{self.name}' ({', '.join(map(str, filter(None, facts)))})"
