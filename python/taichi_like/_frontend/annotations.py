"""The annotations of template, array and reference parameters, and how annotations are resolved."""

import ast
import copy
import dataclasses
import importlib
import types
import typing
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._frontend.enclosing import values_for
from taichi_like._storage.field import Field
from taichi_like._storage.tensor import Tensor
from taichi_like._values.dtypes import DataType, as_dtype, is_dtype
from taichi_like._values.matrix_types import MatrixType, value_type
from taichi_like._values.struct import StructType


class Marker:
    """The base of the annotations that are not value types.

    To a type checker, the annotated parameter is an instance of the marker. So a marker declares
    what kernels do with the real argument, such as indexing it.
    """

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> Any: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...
        def __iter__(self) -> Iterator[Any]: ...
        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


class Template(Marker):
    """Annotates a parameter whose argument is fixed while compiling: a field, a func or any object.

    A kernel is compiled once for each such argument. A func takes it by reference, so it can change
    the caller's variable. `ti.template`, `ti.Template`, `ti.template()` and `ti.template[...]` all
    mean the same; type checkers accept all but the call. The arguments have no effect.

    Example::

        @ti.kernel
        def copy(source: ti.template, target: ti.template):
            for i in source:
                target[i] = source[i]

        old, new = ti.field(int, shape=4), ti.field(int, shape=4)
        old.fill(3)
        copy(old, new)
        assert new[2] == 3
    """

    def __init__(self, tensor: Any = None, dim: Any = None) -> None:
        pass

    def __class_getitem__(cls, hints: Any) -> "Template":
        return cls()


class Record(Template):
    """Annotates a parameter that takes any Python dataclass, as the dataclass itself would."""


class NdarrayType(Marker):
    """Annotates a parameter that takes an array: an ndarray, or a NumPy, torch, CuPy or JAX array.

    The kernel works on the array in place. `ti.types.ndarray[dtype, ndim]` means the same as
    `ti.types.ndarray(dtype, ndim)`, and pyright accepts it. `ti.types.NDArray` is another name for
    it. With `| None`, the array is optional: test it with `if ti.static(x is not None)`.

    Args:
        dtype: The type that the elements must have, or None for any. With a vector or matrix type,
            the last axes of another library's array form the elements.
        ndim: The number of axes that the array must have, without those of its elements.
        element_dim: An older way to ask for vector (1) or matrix (2) elements.
        element_shape: An older way to give their shape.
        field_dim: Refused. Use `ndim`.
        needs_grad: True requires the array to have a `.grad`. False leaves its gradient alone.
        boundary: With "clamp", an index out of range means the nearest one in range.

    Example::

        @ti.kernel
        def normalise(points: ti.types.ndarray[ti.math.vec2, 1]):
            for i in points:
                points[i] = points[i].normalized()

        points = np.array([[3, 4], [0, 2]], np.float32)
        normalise(points)
        assert np.allclose(points, [[0.6, 0.8], [0, 1]])
    """

    _templates: tuple[type, ...] = ()  # the classes of the compile-time values that it takes too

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

    def __class_getitem__(cls, arguments: Any) -> "NdarrayType":
        given = arguments if isinstance(arguments, tuple) else (arguments,)
        if len(given) > 2:
            raise TaichiTypeError(f"ti.types.ndarray[...] takes a dtype and ndim, not {given}")
        dtype, ndim = (None if each is ... else each for each in (*given, None, None)[:2])
        return cls(dtype, ndim)

    def __or__(self, other: Any) -> "NdarrayType":
        if other is not None:
            return TensorType() if isinstance(as_marker(other), NdarrayType) else NotImplemented
        optional = copy.copy(self)
        optional._templates = (*self._templates, types.NoneType)
        return optional

    __ror__ = __or__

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


class TensorType(NdarrayType):
    """What the annotation `ti.Tensor` means."""

    _templates = (Field, types.NoneType)


def _with_element(dtype: Any, rank: Any, shape: Any) -> Any:
    """The type that the older `element_dim` or `element_shape` stands for."""
    shape = (None,) * rank if shape is None else tuple(shape)
    if isinstance(dtype, MatrixType) or len(shape) > 2 or rank not in (None, len(shape)):
        raise ValueError(
            "element_dim and element_shape must agree on at most two axes, and need a scalar "
            "dtype: give only a vector or matrix type as dtype"
        )
    return value_type(dtype, shape)


class RefType(Marker):
    """Annotates a parameter of a `ti.real_func` that takes a variable by reference.

    Write `ti.ref(dtype)` or `ti.ref[dtype]`, with the variable's type.
    """

    def __init__(self, dtype: Any) -> None:
        if not is_value_type(dtype):
            raise TaichiTypeError(
                f"ti.ref takes a scalar, vector, matrix or struct type: {dtype!r}"
            )
        self.dtype = dtype

    def __class_getitem__(cls, dtype: Any) -> "RefType":
        return cls(dtype)


class UndefinedNameError(TaichiSyntaxError):
    """An annotation uses a name that is not defined, or not yet."""


class _Later(NamedTuple):
    """An annotation that Python 3.14 could not evaluate when its function was decorated."""

    annotate: Callable[[int], dict[str, Any]]
    name: str
    text: str

    def __repr__(self) -> str:
        return self.text


def settle_annotations(function: Any) -> None:
    """Evaluates annotations now, as Python did before 3.14, unless they name something later.

    A function that is made in a loop then keeps that iteration's types.
    """
    try:
        function.__annotations__  # noqa: B018 - reading evaluates them, and keeps them
    except NameError:
        library = importlib.import_module("annotationlib")
        texts = library.get_annotations(function, format=library.Format.STRING)
        annotate = function.__annotate__
        function.__annotations__ = {name: _Later(annotate, name, texts[name]) for name in texts}


def resolve(annotation: Any, function: Callable[..., Any], scope: dict[str, Any]) -> Any:
    """Evaluates a postponed annotation, and instantiates a marker that was given as a class."""
    while isinstance(annotation, str | _Later):
        try:
            if isinstance(annotation, str):
                used = values_for(ast.parse(annotation, mode="eval"), scope)
                annotation = eval(annotation, function.__globals__, used)
            else:
                annotation = annotation.annotate(1)[annotation.name]
        except Exception as error:
            kind = UndefinedNameError if isinstance(error, NameError) else TaichiSyntaxError
            raise kind(
                f"the annotation '{annotation}' of {function.__name__} cannot be evaluated: {error}"
            ) from None
    return as_marker(unaliased(annotation))


def unaliased(annotation: Any) -> Any:
    """What the name of a `type` statement stands for. Anything else is unchanged."""
    while isinstance(annotation, getattr(typing, "TypeAliasType", ())):
        annotation = annotation.__value__  # type: ignore[union-attr]
    return annotation


def as_marker(annotation: Any) -> Any:
    """The marker that a class, or a union of classes, stands for. Anything else is unchanged."""
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        kinds = [as_marker(each) for each in annotation.__args__ if each is not types.NoneType]
        if all(isinstance(kind, NdarrayType) for kind in kinds):
            return kinds[0] | None if len(kinds) == 1 else TensorType()
        return Record() if all(type(kind) is Record for kind in kinds) else annotation
    if not issubclass(type(annotation), type):  # in 3.10, tuple[int] claims to be a type
        return annotation
    if issubclass(annotation, Template | NdarrayType):
        return annotation()
    if issubclass(annotation, Tensor):
        return TensorType()
    return Record() if dataclasses.is_dataclass(annotation) else annotation


def is_value_type(annotation: Any) -> bool:
    """Whether it is a scalar, vector, matrix or struct type."""
    return is_dtype(annotation) or isinstance(annotation, MatrixType | StructType)


def tuple_members(annotation: Any) -> tuple[Any, ...] | None:
    """The types in `tuple[a, b]` or `(a, b)`; None for any other annotation."""
    if getattr(annotation, "__origin__", None) is tuple:
        return annotation.__args__
    return tuple(annotation) if isinstance(annotation, tuple | list) else None
