"""`ti.field` and `ti.tensor`, and the methods of the value types that make storage.

The value types belong to a lower layer that knows nothing of storage. This module adds the methods
to them, and the package exports the completed classes from here.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from taichi_like._base.errors import BadValueError, TaichiTypeError
from taichi_like._storage.dense import as_extents
from taichi_like._storage.field import Layout, MatrixField, ScalarField
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._storage.orders import node_for, order_of
from taichi_like._storage.struct_field import StructField
from taichi_like._storage.tensor import Backend
from taichi_like._values import matrix, matrix_types, quant, struct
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
    *,
    fill: Any = None,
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
        fill: The value that every element starts with, in place of zero. It needs a shape.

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
        return _filled(MatrixField(dtype.dtype, dtype.get_shape(), *options), fill)
    if isinstance(dtype, struct.StructType):
        return _filled(_struct_field(dtype, *options), fill)
    return _filled(ScalarField(dtype, (), *options), fill)


def _filled(made: Any, value: Any) -> Any:
    if value is not None:
        made.fill(value)
    return made


def tensor(
    dtype: Any,
    shape: Any,
    *,
    backend: Backend = Backend.NDARRAY,
    layout: Any = None,
    needs_grad: bool | None = None,
    fill: Any = None,
) -> Any:
    """Makes an ndarray or a field, so that a program can choose between them in one place.

    Args:
        dtype: The type of an element. Only a field can hold structs.
        shape: The number of elements along each axis.
        backend: `ti.Backend.NDARRAY` or `ti.Backend.FIELD`.
        layout: The axes from the slowest in memory to the fastest, such as (1, 0) for column-major.
            Indices keep their order.
        needs_grad: As for `ti.field`, except that integers just get no gradient.
        fill: The value that every element starts with, in place of zero.

    Example::

        heights = ti.tensor(float, (2, 3), backend=ti.Backend.FIELD, layout=(1, 0), fill=7)
        assert heights.shape == (2, 3) and heights[1, 2] == 7
    """
    if backend not in tuple(Backend):
        raise BadValueError(f"backend is ti.Backend.NDARRAY or ti.Backend.FIELD, not {backend!r}")
    scalar = dtype.dtype if isinstance(dtype, matrix_types.MatrixType) else dtype
    if needs_grad and not isinstance(scalar, struct.StructType) and not as_dtype(scalar)._is_float:
        needs_grad = None
    if backend == Backend.NDARRAY:
        return ndarray(dtype, shape, needs_grad, layout=layout, fill=fill)
    order = order_of(layout, len(as_extents(shape)))
    return field(dtype, shape, order, needs_grad=needs_grad, fill=fill)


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


def _one_type(dtype: Any, count: int) -> Any:
    """Taichi also takes a type for each entry. They may differ only if all are quantised."""
    if not isinstance(dtype, list | tuple):
        return dtype
    rows = [row if isinstance(row, list | tuple) else [row] for row in dtype]
    kinds: list[Any] = [as_dtype(kind) for row in rows for kind in row]
    if len(set(kinds)) == 1:
        return kinds[0]
    if len(kinds) != count or not all(kind._is_quantised for kind in kinds):
        raise TaichiTypeError(
            f"all entries need one type, or each its own quantised type, not {dtype}: use a "
            "struct field"
        )
    return quant.described(("mixed", *(kind._facts for kind in kinds)))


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
        fill: Any = None,
    ) -> MatrixField:
        """Makes a field of `n` x `m` matrices with entries of the scalar type `dtype`.

        With `ndim=1` and `m=1`, the elements are vectors. The other arguments are those of
        `ti.field`.
        """
        element = (n,) if ndim == 1 and m == 1 else (n, m)
        options = shape, order, name, offset, needs_grad, needs_dual, layout
        return _filled(MatrixField(_one_type(dtype, n * m), element, *options), fill)

    @classmethod
    def ndarray(
        cls,
        n: int,
        m: int,
        dtype: Any,
        shape: Any,
        needs_grad: bool | None = None,
        *,
        layout: Any = None,
        fill: Any = None,
    ) -> Any:
        """Makes an ndarray of `n` x `m` matrices. The other arguments are those of `ti.ndarray`."""
        return ndarray(
            matrix_types.matrix(n, m, dtype), shape, needs_grad, layout=layout, fill=fill
        )

    @classmethod
    def tensor(
        cls,
        n: int,
        m: int,
        dtype: Any,
        shape: Any,
        *,
        backend: Backend = Backend.NDARRAY,
        layout: Any = None,
        needs_grad: bool | None = None,
        fill: Any = None,
    ) -> Any:
        """Makes a tensor of `n` x `m` matrices. The other arguments are those of `ti.tensor`."""
        return tensor(
            matrix_types.matrix(n, m, dtype),
            shape,
            backend=backend,
            layout=layout,
            needs_grad=needs_grad,
            fill=fill,
        )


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
        fill: Any = None,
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
        options = shape, order, name, offset, needs_grad, needs_dual, layout
        return Matrix.field(n, 1, dtype, *options, ndim=ndim, fill=fill)

    @classmethod
    def ndarray(  # type: ignore[override]
        cls,
        n: int,
        dtype: Any,
        shape: Any,
        needs_grad: bool | None = None,
        *,
        layout: Any = None,
        fill: Any = None,
    ) -> Any:
        """Makes an ndarray of vectors with `n` entries. The rest is as for `ti.ndarray`."""
        return ndarray(matrix_types.vector(n, dtype), shape, needs_grad, layout=layout, fill=fill)

    @classmethod
    def tensor(  # type: ignore[override]
        cls,
        n: int,
        dtype: Any,
        shape: Any,
        *,
        backend: Backend = Backend.NDARRAY,
        layout: Any = None,
        needs_grad: bool | None = None,
        fill: Any = None,
    ) -> Any:
        """Makes a tensor of vectors with `n` entries. The rest is as for `ti.tensor`."""
        return tensor(
            matrix_types.vector(n, dtype),
            shape,
            backend=backend,
            layout=layout,
            needs_grad=needs_grad,
            fill=fill,
        )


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

    def ndarray(
        self, shape: Any, needs_grad: bool | None = None, *, layout: Any = None, fill: Any = None
    ) -> Ndarray:
        """Makes an ndarray of this shape with elements of this type."""
        return ndarray(self, shape, needs_grad, layout=layout, fill=fill)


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
