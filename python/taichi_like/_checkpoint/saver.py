"""Describes a state as a tree for the manifest, and notes the arrays that go with it."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from taichi_like._base.errors import TaichiRuntimeTypeError
from taichi_like._base.scope import user_location
from taichi_like._checkpoint import boxes, kinds, scalars
from taichi_like._checkpoint.archive import Node
from taichi_like._checkpoint.grids import GridSaver, Members
from taichi_like._checkpoint.kinds import Kind


def joined(name: str, key: Any) -> str:
    """The name of a part, as in `solver.levels.0`."""
    return f"{name}.{key}" if name else str(key)


def encoded_keys(mapping: dict[Any, Any]) -> list[Node]:
    """Encodes a dict's keys. Those that are not plain values, such as fields, are numbered."""
    keys, others = [], 0
    for key in mapping:
        try:
            keys.append(_encode_key(key))
        except TypeError:
            keys.append({"kind": "position", "number": others})
            others += 1
    return keys


def _encode_key(key: Any) -> Node:
    if isinstance(key, tuple):
        return [_encode_key(part) for part in key]
    if not scalars.is_scalar(key):
        raise TypeError
    return scalars.encode(key)


def _pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    for corner, extents in boxes.slabs(array.shape, array.itemsize):
        yield boxes.part_of(array, corner, extents)


class Saver:
    """Builds the manifest's tree. Field data is read only later, as each member is written."""

    def __init__(self, skip: Collection[str] = ()) -> None:
        self.members = Members()
        self.spread: list[Any] = []  # each with the name and the node that it is to fill in
        self.doubtful: list[str] = []  # names that are left out, but may be data
        self.skipped: set[str] = set()
        self._skip = skip
        self._grids = GridSaver(self.members)
        self._seen: dict[int, tuple[Any, Node]] = {}
        self._shared = 0

    def describe_state(self, state: Any) -> Node:
        node = self._describe(state, "", is_named=True)
        # Copies, for tools that read only the arrays of an .npz file.
        parts = state if isinstance(state, dict) else kinds.attributes_of(state)
        for key, value in parts.items():
            if scalars.is_scalar(value) and str(key) not in self._skip:
                array = np.asarray(value)
                if array.dtype.kind in "biufc":
                    self._add_array(array, str(key))
        return node

    def _describe(self, value: Any, name: str, is_named: bool) -> Node:
        """`is_named` is true outside objects: the user listed those parts, so all must save."""
        if name in self._skip:
            self.skipped.add(name)
            return {"kind": "left_out"}
        kind = kinds.kind_of(value)
        if kind is Kind.SCALAR:
            return scalars.encode(value)
        if kind is Kind.LEFT_OUT:
            return self._leave_out(value, name, is_named)
        if id(value) in self._seen:
            first = self._seen[id(value)][1]
            if "id" not in first:
                first["id"] = self._shared = self._shared + 1
            return {"kind": "same", "as": first["id"]}
        node: dict[str, Node] = {}
        if not isinstance(value, tuple | frozenset):
            self._seen[id(value)] = value, node
        if kind in kinds.GRIDS:
            self._describe_grid(value, name, node)
        else:
            node.update(self._describe_parts(value, kind, name, is_named))
        return node

    def _describe_grid(self, grid: Any, name: str, node: dict[str, Node]) -> None:
        if (whole := kinds.whole_of(grid)) is not grid:
            node.update(kind="part", of=self._describe(whole, name, True))
        elif isinstance(grid, kinds.Spread):
            self.spread.append((grid, name, node))
        else:
            node.update(self._grids.describe(grid, name))

    def _describe_parts(self, value: Any, kind: Kind, name: str, is_named: bool) -> Node:
        def by_name(parts: dict[str, Any], is_named: bool) -> Node:
            return {k: self._describe(v, joined(name, k), is_named) for k, v in parts.items()}

        if kind is Kind.OBJECT:
            attributes = by_name(kinds.attributes_of(value), False)
            return {"kind": "object", "class": scalars.class_name(type(value)), "parts": attributes}
        if kind is Kind.STRUCT:
            return {"kind": "struct", "parts": by_name(value._members, False)}
        if kind is Kind.DICT:
            values = [self._describe(v, joined(name, k), is_named) for k, v in value.items()]
            return {"kind": "dict", "keys": encoded_keys(value), "values": values}
        if kind is Kind.SEQUENCE:
            return self._describe_sequence(value, name, is_named)
        if kind is Kind.MATRIX:
            entries = value._typed_entries()
            numbers = [scalars.encode(number) for number in entries.ravel().tolist()]
            shape = list(entries.shape)
            return {
                "kind": "matrix",
                "dtype": entries.dtype.str,
                "shape": shape,
                "entries": numbers,
            }
        if kind is Kind.STATEFUL:
            state = self._describe(kinds.state_of(value), f"{name}@state", False)
            return {"kind": "stateful", "state": state}
        if kind is Kind.ARRAY:
            return {"kind": "array", "data": self._add_array(np.asarray(value), name)}
        dtype = str(value.dtype).removeprefix("torch.")
        if value.is_floating_point() and value.element_size() < 4:  # NumPy lacks most of these
            value = value.float()
        data = self._add_array(value.to_dense().numpy(force=True), name)
        return {"kind": "tensor", "dtype": dtype, "data": data}

    def _describe_sequence(self, value: Any, name: str, is_named: bool) -> Node:
        kind = next(key for key, own in kinds.SEQUENCES.items() if isinstance(value, own))
        if isinstance(value, set | frozenset):
            items = encoded_keys(dict.fromkeys(value))
            if any(isinstance(item, dict) and item["kind"] == "position" for item in items):
                return self._leave_out(value, name, is_named or any(map(id, kinds.grids_in(value))))
            return {"kind": kind, "items": items}
        items = [self._describe(item, joined(name, k), is_named) for k, item in enumerate(value)]
        node = {"kind": kind, "items": items}
        if hasattr(value, "_fields"):
            node["class"] = scalars.class_name(type(value))
        if kind == "deque":
            node["maxlen"] = value.maxlen
        return node

    def _add_array(self, array: np.ndarray, name: str) -> str:
        return self.members.add(name, array.dtype, array.shape, lambda: _pieces(array))

    def _leave_out(self, value: Any, name: str, is_needed: bool) -> Node:
        if is_needed:
            getattr(value, "_storage", None)  # says so if it is a field that has no place
            raise TaichiRuntimeTypeError(
                f"{user_location()}: `{name}` is of the type {type(value).__name__}, which a "
                "checkpoint cannot hold: give its data as fields, arrays, numbers, lists or dicts"
            )
        if kinds.may_hide_state(value):
            self.doubtful.append(f"`{name}` ({type(value).__name__})")
        function = kinds.function_name(value)
        return {"kind": "left_out", **({"function": function} if function else {})}
