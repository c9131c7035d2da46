"""The kernel functions for sparse layouts: activating and testing cells, and dynamic lists."""

from collections.abc import Callable, Sequence
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiTypeError
from taichi_like._base.scope import require_kernel_scope, require_python_scope
from taichi_like._storage.snode import Placeable, SNode, sparse_tops
from taichi_like._values.matrix import Matrix
from taichi_like._values.struct import Struct, members_of


def _node(node: Any, what: str) -> SNode:
    require_kernel_scope(what)
    if not isinstance(node, SNode):
        remedy = ": pass x.parent()" if isinstance(node, Placeable) else ""
        raise TaichiTypeError(f"{what} takes a node of a layout, not {node!r}{remedy}")
    return node._parent if node._kind == "place" and node._parent else node


def _sparse(node: SNode, what: str) -> _core.SparseNode:
    native = node._native()
    if native is None:
        raise TaichiTypeError(f"{what} takes a pointer, bitmasked or dynamic node, not {node}")
    return native


def scalars_of(index: Any) -> list[Any]:
    """An index in any of its forms, as one entry for each axis."""
    is_vector = isinstance(index, Matrix) or (type(index) is _core.Expr and index._shape)
    if isinstance(index, list | tuple) or is_vector:
        return [scalar for part in index for scalar in scalars_of(part)]
    return [] if index is None else [index]


def _cell_index(node: SNode, indices: Any) -> list[Any]:
    """Converts an index for a node, which counts from zero even if its fields have an offset."""
    index = scalars_of(indices)
    if not any(type(scalar) is _core.Expr for scalar in index):
        return index
    layouts = {(field.snode._offset, field.shape) for field in node._fields_below()}
    for offset, shape in sorted(layouts):
        for axis, (lowest, length, cells) in enumerate(
            zip(offset, shape, node.shape, strict=False)
        ):
            if lowest and axis < len(index) and type(index[axis]) is _core.Expr:
                index[axis] = _core.cell_index(index[axis], lowest, length // cells)
    return index


def _list_index(node: SNode, indices: Any) -> list[Any]:
    """Drops the last axis if a program passes an element's index in place of its list's."""
    index = _cell_index(node, indices)
    return index[:-1] if node._kind == "dynamic" and len(index) == len(node.shape) else index


def is_active(node: SNode, indices: Any) -> Any:
    """Returns 1 if a cell of a layout node is active, else 0. Kernels only.

    Args:
        node: A node, such as the one that `pointer` returned.
        indices: The cell's index, counted in that node's own cells. `ti.rescale_index` converts a
            field's index to it.
    """
    node = _node(node, "ti.is_active")
    native = node._native()
    return _core.value(1) if native is None else native.is_active(_cell_index(node, indices))


def activate(node: SNode, indices: Any) -> None:
    """Activates a cell of a node and the cells above it. The arguments are as for `is_active`."""
    node = _node(node, "ti.activate")
    if native := node._native():
        native.activate(_cell_index(node, indices))


def deactivate(node: SNode, indices: Any) -> None:
    """Deactivates a cell of a node with everything in it, or empties a dynamic node's list.

    The arguments are those of `is_active`.
    """
    node = _node(node, "ti.deactivate")
    _sparse(node, "ti.deactivate").deactivate(_list_index(node, indices))


def length(node: SNode, indices: Any) -> Any:
    """Returns the length of the list at `indices` in a dynamic node. Kernels only."""
    node = _node(node, "ti.length")
    return _sparse(node, "ti.length").length(_list_index(node, indices))


def append(node: SNode, indices: Any, val: Any) -> Any:
    """Appends `val` to the list at `indices` in a dynamic node, and returns its position.

    It is atomic, and works only in kernels. A full list is left unchanged.
    """
    node = _node(node, "ti.append")
    fields = sorted(node._fields_below(), key=lambda field: field.snode._serial)
    fields = [field for field in fields if not field._is_derivative]
    leaves = _leaves(val)
    paths = [field._member_path for field in fields]
    # The fields of a struct field take members by name, and any others in order.
    values = [leaves[p] for p in paths] if sorted(paths) == sorted(leaves) else [*leaves.values()]
    if len(values) != len(fields) and node._kind == "dynamic":
        raise TaichiTypeError(
            f"this node holds {len(fields)} fields, but ti.append is given {len(values)} value(s): "
            "append a struct with a member for each, or use x[i].append(value)"
        )
    return _append(node, _list_index(node, indices), list(zip(fields, values, strict=False)))


def _leaves(value: Any) -> dict[tuple[str, ...], Any]:
    """Returns the scalars, vectors and matrices in a value, keyed by their member paths."""
    if not isinstance(value, Struct):
        return {(): value}
    members = value._members.items()
    return {(name, *path): leaf for name, part in members for path, leaf in _leaves(part).items()}


def _store(place: Any, value: Any) -> None:
    if not isinstance(place, Struct):
        return _core.store(place, value)
    for name, member in members_of(value, place._members).items():
        _store(place._members[name], member)
    return None


def _append(node: SNode, index: list[Any], contents: Sequence[tuple[Any, Any]]) -> _core.Expr:
    def fill(slot: _core.Expr) -> None:
        for field, value in contents:
            _store(field._place(tuple(_shifted(field, [*index, slot], 1)), "a list"), value)

    return _sparse(node, "append").append(index, fill)


def _shifted(field: Any, index: list[Any], sign: int) -> list[Any]:
    offset = field.snode._offset or (0,) * len(index)
    return [i + sign * lowest if lowest else i for i, lowest in zip(index, offset, strict=False)]


def no_activate(*args: Any) -> None:
    """Keeps this kernel's writes from activating cells of the given nodes.

    A write to an inactive cell is then dropped.
    """
    require_kernel_scope("ti.no_activate")
    for node in args:
        if isinstance(node, Placeable) or getattr(node, "_kind", None) == "place":
            continue  # as in Taichi, a field is not itself something that is activated
        if native := _node(node, "ti.no_activate")._native():
            native.forbid_activation()


def deactivate_all_snodes() -> None:
    """Deactivates every sparse cell of every layout."""
    require_python_scope("ti.deactivate_all_snodes")
    for top in sparse_tops():
        top.deactivate_all()


class CellList:
    """One list of a field in a dynamic node: `x[i]`, where `x[i, j]` is an element."""

    def __init__(self, field: Any, index: list[Any]) -> None:
        self._field = field
        self._index = _shifted(field, index, -1)

    def append(self, val: Any) -> Any:
        """Adds a value, and gives its slot."""
        node = _node(self._field.snode, "append")
        return _append(node, self._index, [(self._field, val)])

    def length(self) -> Any:
        """The number of its cells."""
        return self._call(length)

    def deactivate(self) -> None:
        """Empties it."""
        self._call(deactivate)

    def _call(self, operation: Callable[[SNode, Any], Any]) -> Any:
        return operation(self._field.snode, self._index)

    def _as_operand(self) -> None:
        raise TaichiTypeError(
            "this is a whole list, not a value: give one more index, or call append, length or "
            "deactivate on it"
        )
