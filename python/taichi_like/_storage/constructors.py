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
    """Makes a field: a grid of scalars, vectors, matrices or structs in the device's memory.

    Kernels use a field by its name, and are compiled for its shape. It starts at zero, and is freed
    when nothing refers to it. For data whose shape changes from call to call, use `ti.ndarray`.

    Args:
        dtype: The type of an element, such as `float`, `ti.i32`, `ti.math.vec3` or a struct type.
        shape: The number of elements along each axis. `()` makes a single element, which is written
            `x[None]`. Without a shape, the field must be given one by `SNode.place`.
        order: The axes from the slowest in memory to the fastest, such as "ji" for column-major.
        name: What messages and the IR call the field.
        offset: The index of the first element, for each axis. It may be negative.
        needs_grad: True gives the field a `.grad` for `ti.ad.Tape`. False makes it a constant for
            derivatives. With None, gradients flow through it but cannot be read.
        needs_dual: The same for `.dual` and `ti.ad.FwdMode`.
        layout: `ti.Layout.SOA` stores each entry or member of the elements in an array of its own.

    Returns:
        A `ScalarField`, a `MatrixField` or a `StructField`.

    Raises:
        ValueError: An extent is not a positive integer.
        TaichiTypeError: `dtype` is not a type.
        OutOfMemoryError: The field does not fit in the device's memory.

    Example::

        heat = ti.field(float, shape=(64, 32))

        @ti.kernel
        def warm_up():
            for i, j in heat:  # every element, in parallel
                heat[i, j] = i + j

        warm_up()
        assert heat[3, 4] == 7
        assert heat.to_numpy().shape == (64, 32)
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
    """A class method that instances do not see, so that a struct's member can have its name."""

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
        """Makes a field of `n` x `m` matrices with entries of the scalar type `dtype`.

        With `ndim=1` and `m=1`, the elements are vectors. The other arguments are those of
        `ti.field`.
        """
        element = (n,) if ndim == 1 and m == 1 else (n, m)
        return MatrixField(
            _one_type(dtype), element, shape, order, name, offset, needs_grad, needs_dual, layout
        )

    @classmethod
    def ndarray(cls, n: int, m: int, dtype: Any, shape: Any) -> MatrixNdarray:
        """Makes an ndarray of `n` x `m` matrices with entries of the scalar type `dtype`."""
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
        """Makes a field of vectors with `n` entries of the scalar type `dtype`.

        With `ndim=2`, the elements are `n` x 1 matrices. The other arguments are those of
        `ti.field`.

        Example::

            velocity = ti.Vector.field(3, float, shape=1000)
            velocity[0] = [1, 2, 2]
            assert velocity[0].norm() == 3
            assert velocity.to_numpy().shape == (1000, 3)
        """
        return Matrix.field(
            n, 1, dtype, shape, order, name, offset, needs_grad, needs_dual, layout, ndim=ndim
        )

    @classmethod
    def ndarray(cls, n: int, dtype: Any, shape: Any) -> VectorNdarray:  # type: ignore[override]
        """Makes an ndarray of vectors with `n` entries of the scalar type `dtype`."""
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
        """Makes a field with elements of this type. The arguments are those of `ti.field`."""
        return field(self, shape, order, name, offset, needs_grad, needs_dual, layout)

    def ndarray(self, shape: Any) -> Ndarray:
        """Makes an ndarray of this shape with elements of this type."""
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
        """Makes a field with elements of this type. The arguments are those of `ti.field`."""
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
        """Makes a field of structs.

        `members` is a dict of each member's type, and `methods` an optional dict of funcs. The
        other arguments are those of `ti.field`.
        """
        kind = StructType(members, methods)
        return field(kind, shape, order, name, offset, needs_grad, needs_dual, layout)
