"""Matches a state with a manifest's tree. It changes nothing until all of it has matched."""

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

from taichi_like._checkpoint import boxes, kinds, scalars
from taichi_like._checkpoint.archive import Node, Reader, Stored
from taichi_like._checkpoint.grids import GridLoader
from taichi_like._checkpoint.kinds import GRIDS, Kind
from taichi_like._checkpoint.saver import encoded_keys, joined
from taichi_like._interop.tensors import import_torch
from taichi_like._matrix import from_array
from taichi_like._struct import make_struct

ABSENT: Any = object()  # in place of a part that the state lacks, or is to lack

_KINDS = {
    **dict.fromkeys(kinds.SEQUENCES, Kind.SEQUENCE),
    **dict.fromkeys(scalars.KINDS, Kind.SCALAR),
    **{kind.name.lower(): kind for kind in Kind},
    "particles": Kind.SPREAD,
}
_OR_IN_PART = "or pass strict=False to load only what both have"


def _decode_key(key: Node) -> Any:
    return tuple(map(_decode_key, key)) if isinstance(key, list) else scalars.decode(key)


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
        array[(*boxes.as_slices(corner, extents), ...)] = piece
        first += piece.size


class Loader:
    """`plan` gives what is to stand in a place: mostly what stands there, to be filled by `run`."""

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
        self._listed: set[str] = set()  # the keys of a state that is a dict

    def run(self) -> None:
        self.grids.run()
        for step in self._steps:
            step()

    def plan_state(self, node: Node, state: Any) -> None:
        """A dict and an object stand for each other, so that one can pick from the other."""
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
        self._note_shared(node)
        self.plan(node, state, "")

    def _note_shared(self, tree: Node) -> None:
        """A later name may be loaded though the first is not, so it must find the description."""
        self._descriptions: dict[int, Node] = {}
        waiting = [tree]
        while waiting:
            node = waiting.pop()
            if isinstance(node, dict) and isinstance(node.get("kind"), str) and "id" in node:
                self._descriptions[node["id"]] = node
            parts = node.values() if isinstance(node, dict) else node
            waiting += (part for part in parts if isinstance(part, dict | list))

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
        if saved is Kind.LEFT_OUT or (own is Kind.LEFT_OUT and node is None):
            return current
        if saved in GRIDS or saved is Kind.GENERATOR:
            return self._plan_in_place(node, saved, current, own, name)
        if saved is not own:
            if own is not Kind.SCALAR and (name in self._listed or self._holds_grids(current)):
                self.grids.mismatch(name, f"is {saved.value}", own.value)
            current = ABSENT
        elif id(current) in self._claimed:  # one object here, where the file has two
            current = ABSENT
        return getattr(self, f"_plan_{saved.name.lower()}")(node, current, name)

    def _plan_same(self, number: int, current: Any, name: str) -> Any:
        if number not in self._shared:
            return self.plan(self._descriptions[number], current, name)
        first = self._shared[number]
        # The program holds what it has listed in variables, which no load can point elsewhere.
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
        """For a part that the file lacks. Plain data can go, and a field cannot go unfilled."""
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
        if saved is Kind.GENERATOR:
            self._plan_generator(node, current, name)
        elif own is Kind.SPREAD:
            self.spread.append((current, name, node))
        else:
            self.grids.plan(node, current, name)
        return self._register(node, current, name)

    def _plan_generator(self, node: Node, generator: Any, name: str) -> None:
        apart = Loader(self._reader)
        state = apart.plan(node["state"], ABSENT, name)
        apart.run()
        stand_ins = {random: random.Random, np.random: np.random.RandomState}
        trial = stand_ins[generator]() if generator in stand_ins else copy.deepcopy(generator)
        try:
            kinds.set_generator_state(trial, state)
        except (TypeError, ValueError, LookupError):
            self.grids.mismatch(name, "is one kind of generator", "another")
        self._steps.append(functools.partial(kinds.set_generator_state, generator, state))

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
        contents |= {
            k: current[k] for k in own.values() if self._must_keep(current[k], joined(name, k))
        }
        contents = {key: value for key, value in contents.items() if value is not ABSENT}
        self._steps.append(functools.partial(_refill, current, contents))
        return current

    def _is_unlisted(self, node: Node, name: str) -> bool:
        """A state that is a dict gets no key that the program has not put in it."""
        if name in self._skip or node == {"kind": "left_out"}:
            return False
        word = node["kind"] if isinstance(node, dict) else "scalar"
        self._lacking(name, _KINDS.get(word, Kind.FIELD))
        return True

    def _plan_object(self, node: Node, current: Any, name: str) -> Any:
        if current is ABSENT:
            # The file names the class, so only one that is a mere record may be made.
            named = scalars.loaded_class(node["class"])
            if named is types.SimpleNamespace:
                current = types.SimpleNamespace()
            elif dataclasses.is_dataclass(named) and not hasattr(named, "__del__"):
                current = object.__new__(named)
            else:
                return self._lacking(name, Kind.OBJECT)
        self._register(node, current, name)
        own, parts = kinds.attributes_of(current), node["parts"]
        values = {k: self.plan(v, own.get(k, ABSENT), joined(name, k)) for k, v in parts.items()}
        for key in own.keys() - parts.keys():
            self._must_keep(own[key], joined(name, key))  # plain ones stay: the class has grown
        values = {key: value for key, value in values.items() if value is not ABSENT}
        if not hasattr(current, "__dict__") and (
            extra := values.keys() - kinds.slots_of(type(current)).keys()
        ):
            values = {
                k: v
                for k, v in values.items()
                if k not in extra or self._lacking(joined(name, k), Kind.SCALAR) is not ABSENT
            }
        self._steps.append(functools.partial(_set_attributes, current, values))
        return current
