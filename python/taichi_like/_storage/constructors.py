"""`ti.field`, and the `field` and `ndarray` methods of the value types.

The value types belong to a lower layer that knows nothing of storage. This module adds the methods
to them, and the package exports the completed classes from here.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from taichi_like._base.errors import TaichiTypeError
from taichi_like._storage.field import Layout, MatrixField, ScalarField, node_for
from taichi_like._storage.ndarray import MatrixNdarray, Ndarray, VectorNdarray, ndarray
from taichi_like._storage.struct_field import StructField
from taichi_like._values import matrix, matrix_types, struct
from taichi_like._values.dtypes import as_dtype

_Class = TypeVar("_Class", bound=type)


def field(
    dtype: Any,
    shape: Any = None,
    order: str | None = None,
    name: str = "",
    offset: Any = None,
    needs_grad: bool | None = None,
    needs_dual: bool | None = None,
    layout: Layout = Layout.AOS,
) -> Any:
    """A field of any value type.

    Without a shape, it must be placed in a layout tree. `order`, such as "ji", lists the axes from
    the slowest in memory to the fastest. `offset` is the index of the first element.
    `layout=ti.Layout.SOA` keeps each entry in a block of its own. `needs_grad=True` gives it a
    `.grad`, and False makes it a constant; with neither, gradients pass through it unseen.
    """
    options = shape, order, name, offset, needs_grad, needs_dual, layout
    if isinstance(dtype, matrix_types.MatrixType):
        return MatrixField(dtype.dtype, dtype.get_shape(), *options)
    if isinstance(dtype, struct.StructType):
        return _struct_field(dtype, *options)
    return ScalarField(dtype, (), *options)


def _struct_field(
    kind: struct.StructType,
    shape: Any,
    order: str | None,
    name: str,
    offset: Any,
    needs_grad: bool | None,
    needs_dual: bool | None,
    layout: Layout,
) -> StructField:
    members = kind.members.items()
    made = StructField({k: field(t, name=name and f"{name}.{k}") for k, t in members}, kind)
    for path, leaf in made._leaves().items():
        leaf._member_path = path
    made._ask_for_derivatives(needs_grad, needs_dual)
    node = node_for(shape, order, offset)
    if node is not None:
        made._put(node, offset, shares_memory=layout is Layout.AOS)
        if needs_grad:
            made._put_derivative("grad")
        if needs_dual:
            made._put_derivative("dual")
    return made


def _one_type(dtype: Any) -> Any:
    """Taichi also takes a type for each entry, if they are all the same."""
    if not isinstance(dtype, list | tuple):
        return dtype
    kinds = {as_dtype(_one_type(part)) for part in dtype}
    if len(kinds) != 1:
        raise TaichiTypeError(f"all entries need one type, not {dtype}: use a struct field")
    return kinds.pop()


def _extends(base: type) -> Callable[[_Class], _Class]:
    """Moves the decorated class's methods to `base`, and returns `base` in its place.

    Editors and type checkers see a subclass, so they know the added methods.
    """

    def extend(addition: Any) -> Any:
        for name, method in vars(addition).items():
            if not name.startswith("_"):
                setattr(base, name, method)
        return base

    return extend


class _OfClassOnly(classmethod):
    """Leaves its name free for an instance's members."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is not None:
            raise AttributeError
        return super().__get__(None, owner)


@_extends(matrix.Matrix)
class Matrix(matrix.Matrix):
    @classmethod
    def field(
        cls,
        n: int,
        m: int,
        dtype: Any,
        shape: Any = None,
        order: str | None = None,
        name: str = "",
        offset: Any = None,
        needs_grad: bool | None = None,
        needs_dual: bool | None = None,
        layout: Layout = Layout.AOS,
        *,
        ndim: int | None = 2,
    ) -> MatrixField:
        """A field of n x m matrices. The other arguments are those of `ti.field`."""
        element = (n,) if ndim == 1 and m == 1 else (n, m)
        return MatrixField(
            _one_type(dtype), element, shape, order, name, offset, needs_grad, needs_dual, layout
        )

    @classmethod
    def ndarray(cls, n: int, m: int, dtype: Any, shape: Any) -> MatrixNdarray:
        """An ndarray of n x m matrices."""
        return MatrixNdarray(n, m, dtype, shape)


@_extends(matrix.Vector)
class Vector(matrix.Vector, Matrix):
    @classmethod
    def field(  # type: ignore[override]
        cls,
        n: int,
        dtype: Any,
        shape: Any = None,
        order: str | None = None,
        name: str = "",
        offset: Any = None,
        needs_grad: bool | None = None,
        needs_dual: bool | None = None,
        layout: Layout = Layout.AOS,
        *,
        ndim: int | None = 1,
    ) -> MatrixField:
        """A field of vectors of n. The other arguments are those of `ti.field`."""
        return Matrix.field(
            n, 1, dtype, shape, order, name, offset, needs_grad, needs_dual, layout, ndim=ndim
        )

    @classmethod
    def ndarray(cls, n: int, dtype: Any, shape: Any) -> VectorNdarray:  # type: ignore[override]
        """An ndarray of vectors of n."""
        return VectorNdarray(n, dtype, shape)


@_extends(matrix_types.MatrixType)
class MatrixType(matrix_types.MatrixType):
    def field(
        self,
        shape: Any = None,
        order: str | None = None,
        name: str = "",
        offset: Any = None,
        needs_grad: bool | None = None,
        needs_dual: bool | None = None,
        layout: Layout = Layout.AOS,
    ) -> MatrixField:
        """A field with elements of this type. The arguments are those of `ti.field`."""
        return field(self, shape, order, name, offset, needs_grad, needs_dual, layout)

    def ndarray(self, shape: Any) -> Ndarray:
        """An ndarray with elements of this type."""
        return ndarray(self, shape)


@_extends(struct.StructType)
class StructType(struct.StructType):
    def field(
        self,
        shape: Any = None,
        name: str = "",
        offset: Any = None,
        needs_grad: bool | None = None,
        needs_dual: bool | None = None,
        layout: Layout = Layout.AOS,
        order: str | None = None,
    ) -> StructField:
        """A field with elements of this type. The arguments are those of `ti.field`."""
        return field(self, shape, order, name, offset, needs_grad, needs_dual, layout)


@_extends(struct.Struct)
class Struct(struct.Struct):
    @_OfClassOnly
    def field(
        cls: Any,
        members: dict[str, Any],
        methods: Any = None,
        shape: Any = None,
        name: str = "",
        offset: Any = None,
        needs_grad: bool | None = None,
        needs_dual: bool | None = None,
        layout: Layout = Layout.AOS,
        order: str | None = None,
    ) -> StructField:
        """A field of structs with these member types. The other arguments are `ti.field`'s."""
        kind = StructType(members, methods)
        return field(kind, shape, order, name, offset, needs_grad, needs_dual, layout)
