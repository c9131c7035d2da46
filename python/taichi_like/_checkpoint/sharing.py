"""Resolves aliasing in a checkpoint: objects that were saved under several names."""

import json
from collections.abc import Iterator
from typing import Any

from taichi_like._checkpoint import kinds
from taichi_like._checkpoint.archive import Node
from taichi_like._checkpoint.kinds import Kind
from taichi_like._checkpoint.saver import encoded_keys


def descriptions_in(tree: Node) -> dict[int, Node]:
    """Indexes the shared nodes by id, since a load may skip the name that holds the description."""
    found, waiting = {}, [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict) and isinstance(node.get("kind"), str) and "id" in node:
            found[node["id"]] = node
        parts = node.values() if isinstance(node, dict) else node
        waiting += (part for part in parts if isinstance(part, dict | list))
    return found


def _grids_by_place(node: Node, current: Any) -> Iterator[tuple[Node, Any]]:
    kind = kinds.kind_of(current) if isinstance(node, dict) else Kind.SCALAR
    pairs: Any = ()
    if kind in (Kind.FIELD, Kind.STRUCT_FIELD):
        yield node, current
    elif kind is Kind.OBJECT and node["kind"] == "object":
        own = kinds.attributes_of(current)
        pairs = ((part, own.get(key)) for key, part in node["parts"].items())
    elif kind is Kind.DICT and node["kind"] == "dict":
        own = dict(zip(map(json.dumps, encoded_keys(current)), current.values(), strict=True))
        pairs = zip(node["values"], (own.get(json.dumps(key)) for key in node["keys"]), strict=True)
    elif kind is Kind.SEQUENCE and node["kind"] in ("list", "tuple", "deque"):
        pairs = zip(node["items"], current, strict=False)
    for pair in pairs:
        yield from _grids_by_place(*pair)


def choose_grids(tree: Node, state: Any) -> dict[int, Any]:
    """Picks a field for each shared id: one that has one of its names and is not needed elsewhere.

    After a double-buffer swap, `self.current` aliases another item of `self.buffers` than it does
    in a freshly built state.
    """
    places = list(_grids_by_place(tree, state))
    taken = {id(grid) for node, grid in places if "id" not in node and node["kind"] != "same"}
    chosen: dict[int, Any] = {}
    for node, grid in places:
        number = node["as"] if node["kind"] == "same" else node.get("id")
        if number is not None and number not in chosen and id(grid) not in taken:
            chosen[number] = grid
            taken.add(id(grid))
    return chosen
