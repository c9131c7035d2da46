"""The annotations of parameters that are not passed by value, and reading annotations."""

from collections.abc import Callable
from typing import Any

from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._base.scope import user_frame
from taichi_like._values.dtypes import DataType, as_dtype, is_dtype
from taichi_like._values.matrix_types import MatrixType, value_type
from taichi_like._values.struct import StructType


class Template:
    """Marks a compile-time parameter: a field, a func, an object or a constant.

    A kernel is compiled for each such argument. A func takes it by reference.
    """

    def __init__(self, tensor: Any = None, dim: Any = None) -> None:
        """As in Taichi, the arguments have no effect."""


class NdarrayType:
    """Marks a parameter that takes an ndarray or any DLPack array, of `dtype` and `ndim` if given.

    With `boundary="clamp"`, an index out of range means the nearest one in range. With
    `needs_grad=False`, the array's gradient is left alone.
    """

    def __init__(
        self,
        dtype: Any = None,
        ndim: int | None = None,
        element_dim: int | None = None,
        element_shape: tuple[int, ...] | None = None,
        field_dim: int | None = None,
        needs_grad: bool | None = None,
        boundary: str = "unsafe",
    ) -> None:
        if field_dim is not None:
            raise ValueError("field_dim is gone: give the number of axes as ndim")
        if element_dim is not None or element_shape is not None:
            dtype = _with_element(dtype, element_dim, element_shape)
        if boundary not in ("unsafe", "clamp"):
            raise ValueError(f"boundary is 'unsafe' or 'clamp', not {boundary!r}")
        if not (dtype is None or is_dtype(dtype) or isinstance(dtype, MatrixType)):
            raise TaichiTypeError(f"expected a scalar, vector or matrix type, not {dtype!r}")
        self.dtype = dtype
        self.ndim = ndim
        self.needs_grad = needs_grad
        self.boundary = boundary
        self._element_rank = dtype.ndim if isinstance(dtype, MatrixType) else 0

    def _mismatch(self, dtype: DataType | None, rank: int, element: tuple[int, ...]) -> str | None:
        """Why such an array does not suit this annotation, if it does not. None is any dtype."""
        wanted = self.dtype
        if wanted is not None:
            is_matrix = isinstance(wanted, MatrixType)
            if not (wanted._matches(element) if is_matrix else element == ()):
                return f"takes elements of {wanted}, not of shape {element}"
            scalar = wanted._dtype if is_matrix else wanted
            if scalar is not None and dtype is not None and as_dtype(scalar) is not dtype:
                return f"takes elements of {wanted}, not {value_type(dtype, element)}"
        if self.ndim is not None and self.ndim != rank:
            return f"takes an array with ndim={self.ndim}, not {rank}"
        return None


def _with_element(dtype: Any, rank: Any, shape: Any) -> Any:
    """The type that the older `element_dim` or `element_shape` stands for."""
    shape = (None,) * rank if shape is None else tuple(shape)
    if isinstance(dtype, MatrixType) or len(shape) > 2 or rank not in (None, len(shape)):
        raise ValueError(
            "element_dim and element_shape must agree on at most two axes, and need a scalar "
            "dtype: give only a vector or matrix type as dtype"
        )
    return value_type(dtype, shape)


class RefType:
    """Marks a parameter of a `ti.real_func` that takes a variable of `dtype` by reference."""

    def __init__(self, dtype: Any) -> None:
        if not is_value_type(dtype):
            raise TaichiTypeError(
                f"ti.ref takes a scalar, vector, matrix or struct type: {dtype!r}"
            )
        self.dtype = dtype


def defining_scope(function: Callable[..., Any]) -> dict[str, Any]:
    """The local names that a function's postponed annotations may use. Call it when decorating."""
    texts = [text for text in function.__annotations__.values() if isinstance(text, str)]
    frame, _ = user_frame()
    if not texts or frame.f_locals is frame.f_globals:
        return {}
    scopes = [frame.f_locals]
    if "__qualname__" in frame.f_locals and frame.f_back:  # a class body: add what encloses it
        scopes.insert(0, frame.f_back.f_locals)
    used = {name for text in texts for name in compile(text, "", "eval").co_names}
    return {name: scope[name] for scope in scopes for name in used if name in scope}


def resolve(annotation: Any, function: Callable[..., Any], scope: dict[str, Any]) -> Any:
    """Evaluates a postponed annotation, and instantiates a marker that was given as a class."""
    while isinstance(annotation, str):
        try:
            annotation = eval(annotation, function.__globals__, scope)
        except Exception as error:
            raise TaichiSyntaxError(
                f"the annotation '{annotation}' of {function.__name__} cannot be evaluated: {error}"
            ) from None
    return annotation() if annotation is Template or annotation is NdarrayType else annotation


def is_value_type(annotation: Any) -> bool:
    """Whether it is a scalar, vector, matrix or struct type."""
    return is_dtype(annotation) or isinstance(annotation, MatrixType | StructType)


def tuple_members(annotation: Any) -> tuple[Any, ...] | None:
    """The types in `tuple[a, b]` or `(a, b)`; None for any other annotation."""
    if getattr(annotation, "__origin__", None) is tuple:
        return annotation.__args__
    return tuple(annotation) if isinstance(annotation, tuple | list) else None
