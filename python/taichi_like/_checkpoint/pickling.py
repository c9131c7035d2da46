"""Pickles and deep copies of fields, ndarrays and the nodes of their layouts.

A pickle names only `taichi_like.unpickle` and holds plain data, so that it outlives this module.
"""

import copy
import copyreg
import functools
import importlib
import io
import operator
import pickle
import sys
import weakref
from typing import Any, ClassVar

from taichi_like import _core
from taichi_like._base.errors import CheckpointError
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._checkpoint import archive, cells, stored_names
from taichi_like._checkpoint.loader import Loader
from taichi_like._checkpoint.saver import Saver
from taichi_like._frontend.func import Func, RealFunc
from taichi_like._frontend.kernel import BoundKernel
from taichi_like._storage.dense import Dense
from taichi_like._storage.field import (
    DERIVATIVES,
    EntryField,
    Field,
    Layout,
    MatrixField,
    ScalarField,
)
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._storage.snode import FieldsBuilder, SNode, axes, root
from taichi_like._storage.struct_field import StructField
from taichi_like._storage.words import Words
from taichi_like._textures.formats import Format
from taichi_like._textures.texture import Texture
from taichi_like._values import dtypes, quant
from taichi_like._values.matrix_types import MatrixType, value_type
from taichi_like._values.struct import StructType

_PICKLE_VERSION = 1

Recipe = tuple[Any, ...]  # a key of _MAKERS, followed by that maker's arguments


def unpickle(version: int, what: str, *parts: Any) -> Any:
    """Rebuilds a pickled field, ndarray or layout node. `pickle` calls it; programs need not."""
    if version > _PICKLE_VERSION:
        raise CheckpointError(
            f"{user_location()}: this pickle has format version {version}, and this release reads "
            f"up to {_PICKLE_VERSION}: upgrade taichi_like"
        )
    return _MAKERS[what](*parts)


unpickle.__module__ = "taichi_like"


def _reduce(thing: Any) -> tuple[Any, ...]:
    require_python_scope("copying or pickling a field")
    return unpickle, (_PICKLE_VERSION, *_recipe(thing))


def _recipe(thing: Any, with_values: bool = True) -> Recipe:
    if isinstance(thing, SNode):
        return _node_recipe(thing)
    if isinstance(thing, quant.QuantType):
        return "quantised_type", thing._facts
    if isinstance(thing, Texture):
        return "texture", thing.fmt.name, thing.shape, thing._texels._host_copy()
    if isinstance(thing, Words):
        return "words", thing.bits, thing.groups, thing.node, thing.offset
    if isinstance(thing, StructType):
        return _struct_type_recipe(thing)
    if isinstance(thing, _SparseLayout):
        return thing.recipe()
    if isinstance(thing, StructField):
        return "struct_field", thing._member_fields, thing._struct_type
    if isinstance(thing, EntryField):
        return "entry", thing._whole, thing._entry
    if isinstance(thing, Ndarray):
        values = thing._host_copy() if with_values else None
        facts = str(thing.dtype), thing._element, thing.shape
        return "ndarray", *facts, values, thing.grad, *filter(None, [thing.layout])
    if thing._is_derivative and (primal := thing._primal()) is not None:
        return "attribute", primal, "grad" if vars(primal).get("grad") is thing else "dual"
    if thing._snode and (path := cells.sparse_path(thing.snode)):
        thing._storage  # noqa: B018 - reading it raises if the field was destroyed
        return _SparseLayout.of(path[0]).recipe_of(thing)
    if thing.dtype._is_quantised:
        values = thing._host_copy() if with_values and thing._snode else None
        return "quantised_field", _field_facts(thing), dict(thing._packing), values
    places = {
        name: (part.snode._parent, part.snode._offset, part._host_copy() if with_values else None)
        for name, part in _with_derivatives(thing).items()
    }
    return "field", _field_facts(thing), places


def _with_derivatives(field: Field) -> dict[str, Field]:
    """Returns the field and its derivatives by name, if they are placed."""
    parts = {"": field, **{name: vars(field).get(name) for name in DERIVATIVES}}
    return {name: part for name, part in parts.items() if part is not None and part._snode}


def _stored_type(dtype: dtypes.DataType) -> Any:
    return dtype if dtype._is_quantised else str(dtype)


def _loaded_type(stored: Any) -> dtypes.DataType:
    return getattr(dtypes, stored) if isinstance(stored, str) else stored


def _field_facts(field: Field) -> tuple[Any, ...]:
    kept = field._element, field._name, field._entries_apart, field._member_path, field._refused
    return _stored_type(field.dtype), *kept


def _unplaced(
    dtype: Any, element: Any, name: str, entries_apart: bool, path: Any, refused: Any
) -> Field:
    kind = MatrixField if element else ScalarField
    layout = Layout.SOA if entries_apart else Layout.AOS
    field = kind(_loaded_type(dtype), element, name=name, layout=layout)
    field._member_path, field._refused = path, refused
    return field


def _make_field(facts: tuple[Any, ...], places: dict[str, Any]) -> Field:
    field = _unplaced(*facts)
    for name, (node, offset, values) in places.items():
        part = getattr(field, name) if name else field
        part._put(node, offset or None, shares_memory=False)
        if values is not None:
            part._copy_from_host(values)
    return field


def _make_quantised_field(facts: tuple[Any, ...], packing: dict[int, Any], values: Any) -> Field:
    field = _unplaced(*facts)
    for position, (words, member) in packing.items():
        field._pack(position, words, member)
    if values is not None:
        field._copy_from_host(values)
    return field


def _make_ndarray(
    dtype: str, element: Any, shape: Any, values: Any, grad: Any, layout: Any = None
) -> Ndarray:
    array = ndarray(value_type(getattr(dtypes, dtype), element), shape, layout=layout)
    if values is not None:
        array._copy_from_host(values)
    array.grad = grad
    return array


def _make_texture(fmt: str, shape: Any, texels: Any) -> Texture:
    texture = Texture(Format[fmt], shape)
    texture._texels._copy_from_host(texels)
    return texture


def _node_facts(node: SNode) -> tuple[Any, ...]:
    return node._kind, node._axes, node._sizes, node._chunk


def _add_node(parent: SNode, kind: str, numbers: Any, sizes: Any, chunk: int) -> SNode:
    return parent._add(kind, axes(*numbers), sizes, chunk)


def _node_recipe(node: SNode) -> Recipe:
    if node._parent is None:
        return ("root",) if node is root else ("builder",)
    if node._kind == "place":
        for field in node._root._fields:
            if field.snode is node:
                return "attribute", field, "snode"
        raise pickle.PicklingError(f"{user_location()}: the field of {node} is gone")
    if path := cells.sparse_path(node):
        node._native()  # raises if it was destroyed
        return _SparseLayout.of(path[0]).recipe_of(node)
    return "node", node._parent, *_node_facts(node)


class _SparseLayout:
    """A sparse node with all below it. It is pickled as a unit, as a layout in use cannot grow."""

    # A pickler's memo keeps each alive, and so writes it once for all of its parts.
    _live: ClassVar["weakref.WeakValueDictionary[SNode, _SparseLayout]"] = (
        weakref.WeakValueDictionary()
    )

    def __init__(self, top: SNode) -> None:
        self._nodes = sorted(top._layout_nodes, key=lambda node: node._serial)
        self._fields = sorted(top._fields_below(), key=lambda field: field.snode._serial)

    @classmethod
    def of(cls, top: SNode) -> "_SparseLayout":
        return cls._live.get(top) or cls._live.setdefault(top, cls(top))

    def recipe_of(self, part: Any) -> Recipe:
        number = next(k for k, own in enumerate([*self._nodes, *self._fields]) if own is part)
        return "item", self, number

    def recipe(self) -> Recipe:
        parts: list[Any] = [*self._nodes, *self._fields]
        numbers = {part: number for number, part in enumerate(parts)}
        nodes = [(numbers.get(node._parent), *_node_facts(node)) for node in self._nodes]
        fields = []
        all_words = [*{w: 0 for field in self._fields for w, _ in field._packing.values()}]
        if any(words.node not in numbers for words in all_words):
            raise pickle.PicklingError(
                f"{user_location()}: a quantised field has entries in two sparse layouts: place "
                "them under one sparse node"
            )
        words = [(own.bits, own.groups, numbers[own.node], own.offset) for own in all_words]
        packings = {
            numbers[field]: {k: (all_words.index(w), m) for k, (w, m) in field._packing.items()}
            for field in self._fields
            if field._packing
        }
        for field in self._fields:
            primal = field._primal() if field._primal else None
            role = next((n for n in DERIVATIVES if primal and vars(primal).get(n) is field), "")
            derived = (numbers[primal], role) if primal in numbers else None
            place = numbers[field.snode._parent], field.snode._offset
            fields.append((*place, _field_facts(field), derived))
        saver, contents = Saver(), io.BytesIO()
        tree = saver.describe_state(dict(enumerate(parts)))
        archive.write(contents, {"state": tree}, saver.members.all.values())
        recipe = "sparse_layout", self._nodes[0]._parent, nodes, fields, contents.getvalue()
        return (*recipe, words, packings) if words else recipe

    __reduce__ = _reduce


def _make_sparse_layout(
    above: SNode, nodes: Any, fields: Any, contents: bytes, words: Any = (), packings: Any = ()
) -> list[Any]:
    parts: list[Any] = []
    for parent, *facts in nodes:
        parts.append(_add_node(above if parent is None else parts[parent], *facts))
    parts += [_unplaced(*facts) for _, _, facts, _ in fields]
    all_words = [Words(bits, groups, parts[node], offset) for bits, groups, node, offset in words]
    for number, (node, offset, _, derived) in enumerate(fields, len(nodes)):
        if number in packings:
            for position, (own, member) in packings[number].items():
                parts[number]._pack(position, all_words[own], member)
            continue
        if derived:
            parts[number] = getattr(parts[derived[0]], derived[1])
        parts[number]._put(parts[node], offset or None)
    reader = archive.Reader(io.BytesIO(contents), "a pickled sparse layout")
    reader.check()
    loader = Loader(reader)
    loader.plan_state(reader.manifest["state"], dict(enumerate(parts)))
    loader.run()
    return parts


def _struct_type_recipe(kind: StructType) -> Recipe:
    """A type with methods is pickled by name, as a class is. Others are pickled by value."""
    if not kind.methods:
        members = {
            key: (_stored_type(own.dtype), own.get_shape())
            if isinstance(own, MatrixType)
            else own
            if isinstance(own, StructType)
            else (_stored_type(dtypes.as_dtype(own)), ())
            for key, own in kind.members.items()
        }
        return "struct_type", members, kind.__name__
    for method in kind.methods.values():
        module = getattr(getattr(method, "__func__", method), "__module__", None)
        if getattr(sys.modules.get(module or ""), kind.__name__, None) is kind:
            return "global", module, kind.__name__
    raise pickle.PicklingError(
        f"{user_location()}: the struct type {kind} has methods, so it is pickled by name: define "
        "it with @ti.dataclass at the top level of a module"
    )


def _make_struct_type(members: dict[str, Any], name: str) -> StructType:
    kinds = {
        key: own if isinstance(own, StructType) else value_type(_loaded_type(own[0]), own[1])
        for key, own in members.items()
    }
    return StructType(kinds, name=name)


_MAKERS: dict[str, Any] = {
    "root": lambda: root,
    "builder": FieldsBuilder,
    "node": _add_node,
    "field": _make_field,
    "quantised_field": _make_quantised_field,
    "quantised_type": quant.described,
    "words": Words,
    "texture": _make_texture,
    "entry": EntryField,
    "struct_field": StructField,
    "struct_type": _make_struct_type,
    "ndarray": _make_ndarray,
    "sparse_layout": _make_sparse_layout,
    "attribute": getattr,
    "item": lambda parts, number: parts[number],
    "global": lambda module, name: getattr(importlib.import_module(module), name),
}


def _deep_copy(grid: Any, memo: dict[int, Any]) -> Any:
    """Copies as pickling would, except that dense values stay on the device."""
    require_python_scope("copying a field")
    what, *parts = _recipe(grid, with_values=False)
    made = _MAKERS[what](*copy.deepcopy(parts, memo))
    if what == "ndarray":
        made.copy_from(grid)
    for name, part in (
        _with_derivatives(grid).items() if what in ("field", "quantised_field") else ()
    ):
        (getattr(made, name) if name else made).copy_from(part)
    return made


def _alias(thing: Any) -> Any:
    """What `copy.copy` does by default, which `__reduce__` would turn into a deep copy."""
    alias = object.__new__(type(thing))
    vars(alias).update(vars(thing))
    return alias


def _reduce_bound(kernel: BoundKernel) -> tuple[Any, ...]:
    owner, name = kernel.args[0], kernel.func.__name__
    is_method = getattr(type(owner), name, None) is kernel.func
    return (getattr, (owner, name)) if is_method else (functools.partial, (kernel.func, owner))


stored_names.register()

# Kernels and funcs are code, and so are found by name, as functions are.
for _code in (_core.Launcher, Func, RealFunc):
    copyreg.pickle(_code, operator.attrgetter("__qualname__"))
copyreg.pickle(BoundKernel, _reduce_bound)
for _kind in (Dense, SNode, StructType):
    _kind.__reduce__ = _reduce  # type: ignore[method-assign, assignment]
    _kind.__copy__ = _alias  # type: ignore[union-attr]
for _part in (quant.QuantType, Words, Texture):
    _part.__reduce__ = _reduce  # type: ignore[method-assign, assignment]
Dense.__deepcopy__ = _deep_copy  # type: ignore[attr-defined]
