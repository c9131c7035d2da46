"""Layout trees: `ti.root`, FieldsBuilder, and the nodes in which fields are placed."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import LayoutError, ShapeError, TaichiSyntaxError, TaichiTypeError
from taichi_like._base.live_set import LiveSet
from taichi_like._base.runtime import current_context
from taichi_like._base.scope import (
    printable,
    require_kernel_scope,
    require_python_scope,
    user_location,
)
from taichi_like._storage.dense import as_extents
from taichi_like._values.matrix import traced_matrix

_serial_numbers = itertools.count()
_sparse_tops: "LiveSet[SNode]" = LiveSet()


class Axis:
    """One axis of a layout. `ti.i` and `ti.ij` are lists of them."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __repr__(self) -> str:
        return f"<axis {self._number}>"


def axes(*numbers: int) -> list[Axis]:
    """Returns the layout axes with these numbers. For example, `ti.axes(0, 2)` is `ti.ik`."""
    checked = as_extents(numbers, "list of axes")
    if not all(0 <= number < _core.max_rank for number in checked):
        raise LayoutError(f"axes are numbered from 0 to {_core.max_rank - 1}, not {checked}")
    return [Axis(number) for number in checked]


class Placeable:
    """What a node can hold: a field of any kind."""

    def _put(self, node: "SNode", offset: Any) -> None:
        """Gives the field one element in each cell of the node."""
        raise NotImplementedError


class SNode:
    """A node of a layout tree, which says how fields are arranged in memory.

    Start from `ti.root`, add levels with `dense`, `pointer`, `bitmasked` and `dynamic`, and end
    with `place`. Each level divides every cell of its parent into a block of cells, along axes such
    as `ti.i` or `ti.ij`. Kernels index a field in the same way whatever its layout.

    Example::

        pressure, density = ti.field(float), ti.field(float)
        tiles = ti.root.dense(ti.ij, 4).dense(ti.ij, 8)  # 4 x 4 tiles of 8 x 8 cells
        tiles.place(pressure, density)  # interleaved in each cell
        assert pressure.shape == (32, 32)
    """

    def __init__(self, parent: "SNode | None", kind: str, node: _core.LayoutNode) -> None:
        self._parent = parent
        self._kind = kind
        self._node = node  # a place has that of its parent
        # As the program gave them, for pickles.
        self._axes: tuple[int, ...] = ()
        self._sizes: tuple[int, ...] = ()
        self._chunk = 0  # a list's least growth, or the bits of a quant array's word
        self._serial = next(_serial_numbers)
        self._root: Any = parent._root if parent else self
        self._offset: tuple[int, ...] = ()  # only a place has one
        self._sparse: _core.SparseNode | None = None  # a sparse node, or one below it, has one
        self._layout_nodes: weakref.WeakSet[SNode]  # only the top of a sparse layout has them
        self._cells: _core.ActiveCells | None = None
        self._is_destroyed = False

    def _native(self) -> _core.SparseNode | None:
        """Its counterpart in a sparse layout; None if it and all above it are dense."""
        if self._is_destroyed:
            raise LayoutError("this node was destroyed with its tree")
        return self._parent._native() if self._kind == "place" and self._parent else self._sparse

    def _release(self) -> None:
        self._node.release()
        self._is_destroyed |= self._sparse is not None
        self._sparse = self._cells = None

    def _path(self) -> Iterator["SNode"]:
        """The nodes from the root down to this one."""
        if self._parent:
            yield from self._parent._path()
        yield self

    def _extents(self) -> dict[int, int]:
        """The extent along each axis in use, from the slowest in memory to the fastest."""
        return dict(self._node.extents())

    @property
    def shape(self) -> tuple[int, ...]:
        """The total number of cells along each axis, over this node and all above it."""
        return tuple(extent for _, extent in sorted(self._extents().items()))

    def _lowest_index(self) -> tuple[int, ...]:
        return self._offset or (0,) * len(self.shape)

    def parent(self, n: int = 1) -> "SNode | None":
        """Returns the node `n` levels up, or None above the root."""
        return self if n <= 0 else self._parent and self._parent.parent(n - 1)

    def _require_growable(self) -> None:
        require_python_scope("building a layout")
        if self._kind == "place":
            raise LayoutError("the place of a field has no cells: add to its parent()")
        if self._root._is_finalized:
            raise LayoutError("this FieldsBuilder is finalized: make another for more fields")

    def dense(self, axes: Sequence[Axis], dimensions: Any) -> "SNode":
        """Adds a level whose cells all have memory, and returns it.

        Args:
            axes: The axes that the level divides, such as `ti.i` or `ti.ij`.
            dimensions: The number of cells along each of those axes, or one number for all.

        Raises:
            ValueError: A size is not positive, or the sizes do not match the axes.

        Example::

            by_columns = ti.field(float)
            ti.root.dense(ti.j, 3).dense(ti.i, 5).place(by_columns)
            assert by_columns.shape == (5, 3)
        """
        return self._add("dense", axes, dimensions)

    def pointer(self, axes: Sequence[Axis], dimensions: Any) -> "SNode":
        """Adds a sparse level whose cells have memory only while they are active, and returns it.

        A write activates a cell. A read of an inactive cell gives zero, and a loop over a field
        skips inactive cells. The arguments are those of `dense`.

        Example::

            mass = ti.field(float)
            ti.root.pointer(ti.ij, 128).dense(ti.ij, 8).place(mass)
            mass[500, 300] = 1  # activates one 8 x 8 block

            @ti.kernel
            def count_cells() -> int:
                count = 0
                for i, j in mass:
                    count += 1
                return count

            assert count_cells() == 64
        """
        return self._add("pointer", axes, dimensions)

    def bitmasked(self, axes: Sequence[Axis], dimensions: Any) -> "SNode":
        """Adds a sparse level that keeps one activity bit for each cell, and returns it.

        All its cells have memory, but loops skip the inactive ones. The arguments are those of
        `dense`.

        Example::

            alive = ti.field(int)
            ti.root.bitmasked(ti.i, 100).place(alive)
            alive[3] = alive[60] = 1
            assert ti.sparse.usage(alive) == 0.02
        """
        return self._add("bitmasked", axes, dimensions)

    def dynamic(
        self, axis: Sequence[Axis], dimension: int, chunk_size: int | None = None
    ) -> "SNode":
        """Adds a level that is a list of variable length, and returns it.

        In a kernel, `x[i].append(value)`, `x[i].length()` and `x[i].deactivate()` work on the list
        in cell `i` of the level above.

        Args:
            axis: The one axis along which the list grows.
            dimension: The greatest length of a list.
            chunk_size: The least number of cells by which a list's memory grows.

        Example::

            members = ti.field(int)
            ti.root.dense(ti.i, 2).dynamic(ti.j, 100).place(members)

            @ti.kernel
            def count_odd() -> int:
                for k in range(10):
                    members[k % 2].append(k)
                return members[1].length()

            assert count_odd() == 5
        """
        if isinstance(axis, list | tuple) and len(axis) != 1:
            raise ShapeError(f"a dynamic node has one axis, not {len(axis)}")
        chunks = (1,) if chunk_size is None else as_extents(chunk_size, "chunk size")
        if len(chunks) != 1 or chunks[0] <= 0:
            raise ShapeError(f"chunk_size must be one positive integer, not {chunk_size!r}")
        return self._add("dynamic", axis, dimension, chunks[0])

    def quant_array(self, axes: Sequence[Axis], dimensions: Any, max_num_bits: int) -> "SNode":
        """Adds a last level whose cells share one word of memory, and returns it.

        It holds fields of the types in `ti.types.quant`. Each field, or each entry of its elements,
        gets a word of `max_num_bits` bits: 8, 16, 32 or 64. The other arguments are those of
        `dense`.

        Example::

            solid = ti.field(ti.types.quant.int(bits=1, signed=False))
            ti.root.dense(ti.ij, (64, 2)).quant_array(ti.j, 32, max_num_bits=32).place(solid)
            solid[10, 40] = 1
            assert solid.shape == (64, 64) and solid.to_numpy().sum() == 1
        """
        return self._add("quant_array", axes, dimensions, word_size(max_num_bits))

    def _add(self, kind: str, axes: Sequence[Axis], dimensions: Any, chunk: int = 0) -> "SNode":
        self._require_growable()
        if self._kind == "quant_array":
            raise LayoutError("a quant array is the last level of a layout: place fields in it")
        if not isinstance(axes, list | tuple) or not all(type(axis) is Axis for axis in axes):
            raise TaichiTypeError(f"{kind} takes axes such as ti.i or ti.ij first, not {axes!r}")
        numbers = tuple(axis._number for axis in axes)
        sizes = as_extents(dimensions)
        if len(sizes) == 1:
            sizes *= len(numbers)
        if len(sizes) != len(numbers) or len(set(numbers)) != len(numbers):
            raise ShapeError(
                f"{kind} needs a size for each distinct axis, not {sizes} for {len(axes)} axes"
            )
        if any(size <= 0 for size in sizes):
            raise ShapeError(f"every extent must be positive, but the shape is {sizes}")
        # A dense layout needs no context until a field is placed in it.
        is_dense = kind in ("dense", "quant_array")
        context = current_context() if not self._native() and not is_dense else None
        with layout_errors():
            node = self._node.add(
                kind,
                dict(zip(numbers, sizes, strict=True)),
                chunk,
                context,
                printable(user_location()),
            )
        child = SNode(self, kind, node)
        child._axes, child._sizes, child._chunk, child._sparse = (
            numbers,
            sizes,
            chunk,
            node.sparse(),
        )
        if child._sparse:
            if self._sparse is None:
                _sparse_tops.add(child)
                child._layout_nodes = weakref.WeakSet()
            next(above for above in child._path() if above._sparse)._layout_nodes.add(child)
        return child

    def place(self, *fields: Any, offset: Any = None) -> "SNode":
        """Gives each of the fields one element in every cell of this node, and returns the node.

        Args:
            *fields: Fields that were made without a shape. They are interleaved in memory.
            offset: The index of their first element, for each axis. It may be negative.

        Raises:
            ValueError: A field is already placed.

        Example::

            potential = ti.field(float)
            ti.root.dense(ti.i, 9).place(potential, offset=-4)
            potential[-4] = 1
            assert potential.to_numpy()[0] == 1
        """
        self._require_growable()
        for field in fields:
            if isinstance(field, list | tuple):
                self.place(*field, offset=offset)
            elif isinstance(field, Placeable):
                field._put(self, offset)
            else:
                raise LayoutError(f"only fields can be placed, not {field!r}")
        return self

    def _reserve(
        self,
        context: _core.Context,
        dtype: int,
        element: tuple[int, ...],
        offset: tuple[int, ...],
        name: str,
        is_apart: bool,
    ) -> Callable[[], _core.Storage]:
        """Gives a field an element in each cell, and returns the function that allocates it."""
        with layout_errors():
            return self._node.place(
                dtype,
                element,
                offset,
                printable(name),
                context,
                printable(user_location()),
                is_apart,
            )

    def _fields_below(self) -> list[Any]:
        return [field for field in self._root._fields if self in field.snode._path()]

    def lazy_grad(self) -> None:
        """Gives memory to the `.grad` of each float field below this node, laid out like it."""
        self._put_derivatives("grad")

    def lazy_dual(self) -> None:
        """Gives memory to the `.dual` of each float field below this node, laid out like it."""
        self._put_derivatives("dual")

    def _put_derivatives(self, name: str) -> None:
        waiting = self._root._underived[name]
        for serial, field in list(waiting.items()):
            if self in field.snode._path():
                field._put_derivative(name)
                del waiting[serial]

    def deactivate_all(self) -> None:
        """Deactivates every sparse cell of this node and below it. Dense cells stay as they are."""
        if self._kind == "place":
            return
        nodes = [self] if self._native() else [top for top in sparse_tops() if self in top._path()]
        for native in filter(None, (node._sparse for node in nodes)):
            native.deactivate_all_in_kernel() if _core.is_building() else native.deactivate_all()

    def __str__(self) -> str:
        levels = [f"{node._kind} {list(node.shape)}" for node in self._path()][1:]
        return " => ".join(["ti.root", *levels])

    def __repr__(self) -> str:
        return f"<ti.SNode of type {self._kind}>" if self._parent else "ti.root"


def word_size(max_num_bits: Any) -> int:
    """Checks the number of bits in a word of quantised numbers."""
    if max_num_bits not in (8, 16, 32, 64):
        raise LayoutError(f"max_num_bits must be 8, 16, 32 or 64, not {max_num_bits!r}")
    return int(max_num_bits)


def lowest_index(node: SNode, offset: Any) -> tuple[int, ...]:
    """Checks the offset of a field that is placed in the node. It is empty if there is none."""
    lowest = () if offset is None else as_extents(offset, "offset")
    if offset is not None and len(lowest) != len(node.shape):
        raise TaichiSyntaxError(f"the offset {lowest} does not match the shape {node.shape}")
    return lowest


def sparse_tops() -> list[SNode]:
    """The live sparse nodes that have only dense ones above them."""
    tops = [top for top in _sparse_tops if top._sparse and top._sparse.is_live]
    return sorted(tops, key=lambda top: top._serial)


@contextlib.contextmanager
def layout_errors() -> Iterator[None]:
    """Turns the core's refusals of a layout into LayoutError."""
    try:
        yield
    except ValueError as error:
        raise LayoutError(str(error)) from None


class _Root(SNode):
    """The top of a tree. It knows its fields, but does not keep them alive."""

    def __init__(self) -> None:
        super().__init__(None, "root", _core.LayoutNode())
        self._fields: LiveSet[Any] = LiveSet()
        # The float fields that lazy_grad and lazy_dual have yet to visit, by their places' serials.
        self._underived: dict[str, weakref.WeakValueDictionary[int, Any]] = {
            name: weakref.WeakValueDictionary() for name in ("grad", "dual")
        }
        self._is_finalized = False


class SNodeTree:
    """The fields of a finalized FieldsBuilder."""

    def __init__(self, root: _Root) -> None:
        self._root = root
        self.destroyed = False

    def destroy(self) -> None:
        """Frees their memory now. Using them afterwards raises."""
        require_python_scope("destroy")
        if self.destroyed:
            raise LayoutError("this tree is already destroyed")
        self.destroyed = True
        for field in list(self._root._fields):
            field._destroy()


class FieldsBuilder(_Root):
    """The root of a separate layout tree, whose fields can be freed together.

    Build on it as on `ti.root`, and then call `finalize`.

    Example::

        builder, scratch = ti.FieldsBuilder(), ti.field(float)
        builder.dense(ti.i, 1000).place(scratch)
        tree = builder.finalize()
        assert scratch.shape == (1000,)
        tree.destroy()  # frees the memory now
    """

    @property
    def root(self) -> SNode:
        """The root node of the tree, which is the builder itself."""
        return self

    @property
    def finalized(self) -> bool:
        """Whether `finalize` has been called."""
        return self._is_finalized

    @property
    def empty(self) -> bool:
        """Whether it holds no field."""
        return not self._fields

    def finalize(self, raise_warning: bool = True) -> SNodeTree:
        """Allocates the fields, and returns a tree whose `destroy()` frees them.

        No node can be added afterwards. `raise_warning` has no effect.
        """
        self._require_growable()
        for field in list(self._fields):
            field._storage  # noqa: B018 - reading it allocates
        self._is_finalized = True
        return SNodeTree(self)


root = _Root()
i, j, k, l = (axes(number) for number in range(4))  # noqa: E741
ij, ik, il, jk, jl, kl = i + j, i + k, i + l, j + k, j + l, k + l
ijk, ijl, ikl, jkl, ijkl = ij + k, ij + l, ik + l, jk + l, ij + kl


def rescale_index(a: Any, b: Any, I: Any) -> Any:  # noqa: E741
    """Converts the index `I` of the field or node `a` to the index of `b` at the same place.

    For example, it gives the block of a coarse level that holds a cell. Kernels only.
    """
    require_kernel_scope("ti.rescale_index")
    if not isinstance(a, SNode | Placeable) or not isinstance(b, SNode | Placeable):
        raise TaichiTypeError("rescale_index takes two fields or nodes, and then an index")
    index: list[Any] = list(traced_matrix(I))
    shapes: Any = a, b
    for axis, (_, old, new) in enumerate(zip(index, *(x.shape for x in shapes), strict=False)):
        index[axis] = index[axis] // (old // new) if old > new else index[axis] * (new // old)
    return traced_matrix(index)
