"""Matches a state against a checkpoint's manifest. Nothing changes until all of it has matched."""

import collections
import copy
import dataclasses
import functools
import json
import random
import types
from collections.abc import Callable, Collection
from typing import Any, NoReturn

import numpy as np

from taichi_like._checkpoint import boxes, kinds, scalars, sharing
from taichi_like._checkpoint.archive import Node, Reader, Stored
from taichi_like._checkpoint.grids import GridLoader
from taichi_like._checkpoint.kinds import GRIDS, Kind
from taichi_like._checkpoint.saver import encoded_keys, joined
from taichi_like._storage.torch_copies import import_torch
from taichi_like._values.matrix import from_array
from taichi_like._values.struct import make_struct

ABSENT: Any = object()  # marks a part that the state lacks, or that is to be removed

_KINDS = {
    **dict.fromkeys(kinds.SEQUENCES, Kind.SEQUENCE),
    **dict.fromkeys(scalars.KINDS, Kind.SCALAR),
    **{kind.name.lower(): kind for kind in Kind},
    "particles": Kind.SPREAD,
}
_OR_IN_PART = "name it in skip=, or pass strict=False to load only what both have"


def _decode_key(key: Node) -> Any:
    return tuple(map(_decode_key, key)) if isinstance(key, list) else scalars.decode(key)


def _names_function(node: Node) -> bool:
    if not isinstance(node, dict):
        return False
    parts: Any = node.get("items", node.get("values", ())) if node["kind"] != "left_out" else ()
    return "function" in node or any(map(_names_function, parts))


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(contents)


def _set_attributes(owner: Any, values: dict[str, Any]) -> None:
    slots = kinds.slots_of(type(owner))
    for key, value in values.items():
        slots[key].__set__(owner, value) if key in slots else vars(owner).update({key: value})


def _fill_array(array: np.ndarray, stored: Stored) -> None:
    first = 0
    for corner, extents in boxes.slabs(array.shape, array.itemsize):
        piece = stored.read(first, extents)
        boxes.part_of(array, corner, extents)[...] = piece
        first += piece.size


class Loader:
    """Loads in two phases. `plan` checks one part and queues its changes, and `run` applies them.

    `plan` returns the object that is to take the part's place, which is usually the existing one.
    """

    def __init__(
        self, reader: Reader, skip: Collection[str] = (), strict: bool = True, ranks: int = 1
    ) -> None:
        self.grids = GridLoader(reader)
        self.spread: list[Any] = []  # each with its name and its node
        self.skipped: set[str] = set()
        self._reader, self._skip, self._strict = reader, skip, strict
        self._ranks = ranks
        self._differing: set[str] = set()  # between the ranks of a job of another size
        self._steps: list[Callable[[], Any]] = []
        self._shared: dict[int, Any] = {}  # by the ids of the file
        self._claimed: dict[int, str] = {}  # the names that the state's objects were matched under
        self._descriptions: dict[int, Node] = {}
        self._chosen: dict[int, Any] = {}
        self._listed: set[str] = set()  # the keys of a state that is a dict

    def run(self) -> None:
        self.grids.run()
        for step in self._steps:
            step()

    def plan_state(self, node: Node, state: Any) -> None:
        """Plans the whole load. A saved object can be loaded into a dict, and the reverse."""
        if node["kind"] == "object" and isinstance(state, dict):
            parts = node["parts"]
            node = {**node, "kind": "dict", "keys": [*parts], "values": [*parts.values()]}
        elif node["kind"] == "dict" and not isinstance(state, dict):
            parts = {
                str(_decode_key(k)): v for k, v in zip(node["keys"], node["values"], strict=True)
            }
            node = {**node, "kind": "object", "parts": parts}
        self._listed = set(map(str, state)) if isinstance(state, dict) else set()
        job = self._reader.manifest.get("job")
        if job and len(job["random"]) != self._ranks:
            self._differing = set(job["differing"])
        self._descriptions = sharing.descriptions_in(node)
        self._chosen = sharing.choose_grids(node, state) if self._descriptions else {}
        if not self._strict and not self._have_names_in_common(node, state):
            self._reader.refuse("it has no name in common with this state: is it the right file?")
        self.plan(node, state, "")

    @staticmethod
    def _have_names_in_common(node: Node, state: Any) -> bool:
        saved = node["parts"] if node["kind"] == "object" else map(_decode_key, node["keys"])
        own = state if isinstance(state, dict) else kinds.attributes_of(state)
        return not own or any(name in own for name in saved)

    def plan(self, node: Node, current: Any, name: str) -> Any:
        if name in self._skip:
            self.skipped.add(name)
            return current
        if name in self._differing:
            ranks = len(self._reader.manifest["job"]["random"])
            self._reader.refuse(
                f"`{name}` differs between the {ranks} ranks that saved it, and this job has "
                f"{self._ranks}: restart on {ranks}, or name it in skip="
            )
        word = node["kind"] if isinstance(node, dict) else "scalar"
        if word == "same":
            return self._plan_same(node["as"], current, name)
        if word == "part" or (
            kinds.kind_of(current) in GRIDS and kinds.whole_of(current) is not current
        ):
            whole = kinds.whole_of(current)
            if self.plan(node["of"] if word == "part" else node, whole, name) is not whole:
                self.grids.mismatch(name, "is part of one field", "of another")
            return self._register(node, current) if word == "part" else current
        saved, own = _KINDS[word], Kind.SCALAR if current is ABSENT else kinds.kind_of(current)
        if saved is Kind.LEFT_OUT:
            return self._plan_left_out(node, current, name)
        if own is Kind.LEFT_OUT and node is None:
            return current
        if own in GRIDS and saved is own and name not in self._listed:
            current = self._chosen.get(node.get("id"), current)
        if saved in GRIDS or saved is Kind.STATEFUL:
            return self._plan_in_place(node, saved, current, own, name)
        if saved is not own:
            if own is not Kind.SCALAR and (name in self._listed or self._holds_grids(current)):
                self.grids.mismatch(name, f"is {saved.value}", own.value)
            current = ABSENT
        elif id(current) in self._claimed:  # one object here, where the file has two
            current = ABSENT
        return getattr(self, f"_plan_{saved.name.lower()}")(node, current, name)

    def _plan_left_out(self, node: Node, current: Any, name: str) -> Any:
        """Checks that the program has the same function here, since a file may not choose code."""
        saved, own = node.get("function"), kinds.function_name(current)
        if saved and own and saved != own:
            self._reader.refuse(
                f"`{name}` was the function {saved} when it was saved, and is {own} here: keep a "
                "name or a number that chooses the function, or name it in skip="
            )
        return current

    def _plan_same(self, number: int, current: Any, name: str) -> Any:
        if number not in self._shared:
            return self.plan(self._descriptions[number], current, name)
        first = self._shared[number]
        # The program's own variables refer to a listed field, so it must be filled, not replaced.
        is_unclaimed = id(current) not in self._claimed
        if name in self._listed and is_unclaimed and kinds.kind_of(current) in GRIDS:
            return self.plan({**self._descriptions[number], "id": None}, current, name)
        return first

    def _register(self, node: Node, value: Any, name: str = "") -> Any:
        self._claimed[id(value)] = name
        self._shared[node.get("id")] = value
        self._steps.append(lambda: value)  # so that no other object takes its id
        return value

    @staticmethod
    def _holds_grids(value: Any) -> bool:
        return any(True for _ in kinds.grids_in(value))

    def _lacking(self, name: str, saved: Kind) -> Any:
        if not self._strict:
            return ABSENT
        self._reader.refuse(
            f"the file has `{name}`, which is {saved.value}, and this state has none: make it "
            f"first, {_OR_IN_PART}"
        )

    def _surplus(self, name: str) -> NoReturn:
        self._reader.refuse(
            f"this state has `{name}`, and the file has none: drop it, {_OR_IN_PART}"
        )

    def _must_keep(self, value: Any, name: str) -> bool:
        """Whether to keep a part that the file lacks. For a field, a strict load raises."""
        if name in self._skip:
            self.skipped.add(name)
            return True
        if kinds.kind_of(value) is Kind.LEFT_OUT:
            return True
        if name not in self._listed and not self._holds_grids(value):
            return False
        return self._surplus(name) if self._strict else True

    def _plan_in_place(self, node: Node, saved: Kind, current: Any, own: Kind, name: str) -> Any:
        if current is ABSENT or current is None:
            self._lacking(name, saved)
            return current
        if saved is not own and (saved, own) != (Kind.FIELD, Kind.SPREAD):
            self.grids.mismatch(name, f"is {saved.value}", own.value)
        if id(current) in self._claimed:
            other = self._claimed[id(current)]
            self.grids.mismatch(name, f"differs from `{other}`", "is the same object")
        if saved is Kind.STATEFUL:
            self._plan_stateful(node, current, name)
        elif own is Kind.SPREAD:
            self.spread.append((current, name, node))
        else:
            self.grids.plan(node, current, name)
        return self._register(node, current, name)

    def _plan_stateful(self, node: Node, owner: Any, name: str) -> None:
        apart = Loader(self._reader)
        state = apart.plan(node["state"], ABSENT, name)
        apart.run()
        stand_ins = {random: random.Random, np.random: np.random.RandomState}
        is_module = isinstance(owner, types.ModuleType)
        trial = stand_ins[owner]() if is_module else copy.deepcopy(owner)
        try:
            kinds.set_state_of(trial, state)
        except (TypeError, ValueError, LookupError, RuntimeError) as error:
            self._reader.refuse(f"`{name}` cannot take the state that was saved: {error}")
        self._steps.append(functools.partial(kinds.set_state_of, owner, state))

    def _plan_scalar(self, node: Node, current: Any, name: str) -> Any:
        try:
            return scalars.decode(node, current)
        except LookupError:
            self.grids.mismatch(name, f"is {node['member']} of {node['class']}", "there is none")

    def _plan_matrix(self, node: Node, current: Any, name: str) -> Any:
        numbers = [scalars.decode(entry) for entry in node["entries"]]
        matrix = from_array(np.array(numbers, node["dtype"]).reshape(node["shape"]))
        is_view = hasattr(current, "_owner")  # of an element, which its field restores
        return self._register(node, current if is_view and name not in self._listed else matrix)

    def _plan_struct(self, node: Node, current: Any, name: str) -> Any:
        if hasattr(current, "_struct_field") and name not in self._listed:
            return self._register(node, current)
        own = {} if current is ABSENT else current._members
        members = {
            k: self.plan(v, own.get(k, ABSENT), joined(name, k)) for k, v in node["parts"].items()
        }
        return self._register(node, make_struct(members, getattr(current, "_struct_type", None)))

    def _plan_array(self, node: Node, current: Any, name: str) -> Any:
        stored = self._reader.array(node["data"])
        if current is not ABSENT:
            saved, own = (stored.dtype, stored.shape), (current.dtype, current.shape)
            if saved == own and current.flags.writeable:
                self._steps.append(functools.partial(_fill_array, current, stored))
                return self._register(node, current, name)
            if saved != own and name in self._listed:
                self._refuse_array(name, saved, own)
        return self._register(node, stored.read(0, stored.shape), name)

    def _plan_tensor(self, node: Node, current: Any, name: str) -> Any:
        torch = import_torch(f"loading `{name}`")
        stored, dtype = self._reader.array(node["data"]), vars(torch)[node["dtype"]]

        def read() -> Any:
            return torch.from_numpy(stored.read(0, stored.shape)).to(dtype)

        if current is ABSENT:
            return self._register(node, read(), name)
        saved, own = (dtype, stored.shape), (current.dtype, tuple(current.shape))
        if saved != own:
            if name in self._listed or current.requires_grad:
                self._refuse_array(name, saved, own)
            return self._register(node, read().to(current.device), name)
        self._steps.append(lambda: current.detach().copy_(read()))
        return self._register(node, current, name)

    def _refuse_array(self, name: str, saved: Any, own: Any) -> NoReturn:
        self._reader.refuse(
            "`{}` has {} in the shape {} in the file, but {} in {} here: make it alike, or give "
            "None in its place to get the saved one".format(name, *saved, *own)
        )

    def _plan_sequence(self, node: Node, current: Any, name: str) -> Any:
        kind: Any = kinds.SEQUENCES[node["kind"]]
        own = [] if current is ABSENT or isinstance(current, set | frozenset) else list(current)
        if kind is frozenset:
            return frozenset(map(_decode_key, node["items"]))
        if kind is not tuple:
            options = {"maxlen": node["maxlen"]} if kind is collections.deque else {}
            current = self._register(
                node, current if isinstance(current, kind) else kind(**options)
            )
        if kind is set:
            items = [_decode_key(item) for item in node["items"]]
        else:
            count = len(node["items"])
            if count != len(own) and (_names_function(node) or kinds.holds_functions(own)):
                self._reader.refuse(
                    f"`{name}` holds functions, which no file can, and has {count} items there but "
                    f"{len(own)} here: keep names or numbers in it, or name it in skip="
                )
            pairs = enumerate(zip(node["items"], own + [ABSENT] * count, strict=False))
            items = [self.plan(item, there, joined(name, k)) for k, (item, there) in pairs]
            surplus = enumerate(own[count:], count)
            items += [item for k, item in surplus if self._must_keep(item, joined(name, k))]
            items = [item for item in items if item is not ABSENT]
        if kind is not tuple:
            self._steps.append(functools.partial(_refill, current, items))
            return current
        named = (
            type(current)
            if hasattr(current, "_fields")
            else scalars.loaded_class(node.get("class", ""))
        )
        fits = issubclass(named, tuple) and len(getattr(named, "_fields", ())) == len(items) > 0
        return tuple.__new__(named if fits else tuple, items)

    def _plan_dict(self, node: Node, current: Any, name: str) -> Any:
        current = self._register(node, {} if current is ABSENT else current, name)
        own = dict(zip(map(json.dumps, encoded_keys(current)), current, strict=True))
        contents = {}
        for code, value in zip(node["keys"], node["values"], strict=True):
            key = own.pop(json.dumps(code), ABSENT)
            if key is not ABSENT:
                contents[key] = self.plan(value, current[key], joined(name, key))
            elif isinstance(code, dict) and code["kind"] == "position":
                self._lacking(joined(name, f"<key {code['number']}>"), Kind.OBJECT)
            elif name or not self._is_unlisted(value, str(code)):
                key = _decode_key(code)
                contents[key] = self.plan(value, ABSENT, joined(name, key))
        for key in own.values():
            if self._must_keep(current[key], joined(name, key)) or not self._strict:
                contents[key] = current[key]
        contents = {key: value for key, value in contents.items() if value is not ABSENT}
        self._steps.append(functools.partial(_refill, current, contents))
        return current

    def _is_ignored(self, node: Node, name: str) -> bool:
        self.skipped |= {name} & set(self._skip)
        return name in self._skip or (isinstance(node, dict) and node["kind"] == "left_out")

    def _is_unlisted(self, node: Node, name: str) -> bool:
        """Whether to drop a saved key that the top-level dict lacks. A strict load raises."""
        if self._is_ignored(node, name):
            return False
        word = node["kind"] if isinstance(node, dict) else "scalar"
        self._lacking(name, _KINDS.get(word, Kind.FIELD))
        return True

    def _require_same_class(self, node: Node, current: Any, name: str) -> None:
        saved = node.get("class", "").replace(":", ".").rpartition(".")[2]
        names = [base.__name__ for base in type(current).__mro__]
        if saved and saved not in names and "SimpleNamespace" not in (saved, names[0]):
            self.grids.mismatch(name or "the state", f"is a {saved}", f"a {names[0]}")

    def _plan_object(self, node: Node, current: Any, name: str) -> Any:
        is_new = current is ABSENT
        if is_new:
            # The file names the class, so only one that is a mere record may be made.
            named = scalars.loaded_class(node["class"])
            if named is types.SimpleNamespace:
                current = types.SimpleNamespace()
            elif dataclasses.is_dataclass(named) and not hasattr(named, "__del__"):
                current = object.__new__(named)
            else:
                return self._lacking(name, Kind.OBJECT)
        own, parts = kinds.attributes_of(current), node["parts"]
        if own and self._strict:
            self._require_same_class(node, current, name)
        self._register(node, current, name)
        values = {}
        for key, part in parts.items():
            if key in own or is_new or (self._strict and kinds.can_take(current, key)):
                values[key] = self.plan(part, own.get(key, ABSENT), joined(name, key))
            elif not self._is_ignored(part, joined(name, key)):
                self._lacking(joined(name, key), Kind.SCALAR)
        # Plain attributes that the file lacks are kept: they may have been added since the save.
        kept = [
            key
            for key in own
            if key not in parts and not self._must_keep(own[key], joined(name, key))
        ]
        added = [key for key, value in values.items() if key not in own and value is not ABSENT]
        if kept and added and not is_new:
            self._reader.refuse(
                f"the file has `{joined(name, added[0])}`, and this state has "
                f"`{joined(name, kept[0])}` instead. If it was renamed, give it its old name; "
                "else name one of them in skip="
            )
        values = {
            k: v for k, v in values.items() if v is not ABSENT and v is not own.get(k, ABSENT)
        }
        self._steps.append(functools.partial(_set_attributes, current, values))
        return current
