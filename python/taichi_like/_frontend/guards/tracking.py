"""Records a guard for each single read of a Python object.

The object that a read returns is *tracked*: its type is guarded, and so is whatever is later read
from it. That is enough for an object that is only looked into, like `self.options` in
`self.options.dt`.
"""

import gc
import numbers
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from taichi_like._frontend.guards.history import Freedom, History
from taichi_like._frontend.guards.keepers import keeper_of
from taichi_like._frontend.guards.objects import (
    MISSING,
    Kind,
    find_attribute,
    find_outer,
    has_no_identity,
    is_library,
    kind_of,
    namespace_of,
)
from taichi_like._frontend.guards.steps import Guards, Op, Step
from taichi_like._values.varying import Varying

# Pseudo-keys: the whole of an object, and the set of a container's keys.
WHOLE: Any = object()
KEYS: Any = object()

SCALARS = (Kind.NUMBER, Kind.CONSTANT)
_VALUES = (numbers.Number, slice, str, bytes)


class NotRepeatableError(Exception):
    """A launch has no way to obtain this object again."""


class _Tracked(NamedTuple):
    slot: int
    name: str
    value: Any  # which keeps its id from being used again
    varies: bool  # it was computed from a Varying


def _make_list(*items: Any) -> list[Any]:
    return list(items)


def _make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def _call_by_keywords(function: Callable[..., Any], names: tuple[str, ...], *values: Any) -> Any:
    first = len(values) - len(names)
    return function(*values[:first], **dict(zip(names, values[first:], strict=True)))


def is_plain(value: Any) -> bool:
    """Whether it is an immutable value such as a number or a string, or a tuple of them."""
    return kind_of(value) in SCALARS or (type(value) is tuple and all(map(is_plain, value)))


def _is_in_key(value: Any) -> bool:
    """Whether the launcher's cache key holds this plain value itself, and not just its address."""
    if type(value) is tuple:
        return all(map(_is_in_key, value))
    is_builtin = type(value) in (int, bool, str, types.NoneType)
    return (
        is_builtin
        or isinstance(value, float)
        or (kind_of(value) is Kind.NUMBER and is_library(value))
    )


class Tracker:
    """The reads of one translation. Most methods return the value read, or a Varying for it."""

    def __init__(self, history: History, freedom: Freedom) -> None:
        self._history = history
        self._freedom = freedom
        self._guards = Guards()
        self._arguments: list[Any] = []
        self._tracked: dict[int, _Tracked] = {}
        self._results: dict[int, tuple[Any, Any]] = {}  # by slot: what was read, and what was given
        self._slots: dict[int, dict[Any, list[int]]] = {}  # of the reads, by owner and key
        self._unguarded: dict[tuple[int, Any], Any] = {}
        # Caches attributes and outer names by their owner's id, since unrolled code reads them many
        # times. It is reset whenever something changes.
        self.recent: dict[tuple[int, str], Any] = {}
        self.fixed: dict[str, Any] = {}  # the numbers and arrays that the code is specialised for
        self.has_varying = False
        self.used_freedom = False  # so a translation that has failed may succeed with less

    def finish(self) -> list[Step]:
        """Returns the guard program."""
        return self._guards.finish()

    def close(self) -> None:
        """Releases the program's objects at once, rather than at the next garbage collection."""
        for table in (self._tracked, self._results, self._unguarded, self._arguments):
            table.clear()
        self._guards = Guards()
        self._forget_shortcuts()

    def _forget_shortcuts(self) -> None:
        self.recent = {}

    def take_freedom(self) -> bool:
        """Whether what could be a hidden argument should be one, and not a constant."""
        self.used_freedom = True
        return self._freedom is Freedom.ALL

    # Where reads begin.

    def argument(self, position: int, value: Any, name: str) -> None:
        """Tracks a template argument, unless the launcher's key already holds its value."""
        if is_plain(value):
            if not _is_in_key(value):
                self._check_plain(self._guards.add(Op.ARGUMENT, (), position), value, name)
        else:
            self._arguments.append(value)
            self._take(self._guards.add(Op.ARGUMENT, (), position), value, name)

    def of_argument(self, position: int, value: Any, function: Any, varies: bool) -> Any:
        """Returns `function(value)`, which each launch recomputes from its own argument."""
        inputs = self._slot_of(function), self._guards.add(Op.ARGUMENT, (), position)
        slot = self._guards.add(Op.CALL, inputs)
        return self._take(slot, function(value), f"{function.__name__}({position})", varies)

    def _check_plain(self, slot: int, value: Any, name: str) -> None:
        if type(value) is not tuple:
            self._check_identity(slot, value, name)
            return
        for index, item in enumerate(value):
            if not _is_in_key(item):
                self._check_plain(self._guards.add(Op.ITEM, (slot,), index), item, name)

    def root(self, value: Any, name: str = "", owner: Any = None) -> None:
        """Tracks an object that lasts as long as `owner`, or else for ever."""
        if id(value) not in self._tracked:
            slot = self._guards.add(Op.CONSTANT, (), value, name, owner)
            self._tracked[id(value)] = _Tracked(slot, name, value, False)

    def outer(self, function: Any, name: str) -> Any:
        """A function's global or closure variable, or MISSING."""
        key = id(function), f"<{name}>"
        if key in self.recent:
            return self.recent[key]
        place, value = find_outer(function, name)
        is_lasting = id(function) in self._tracked
        if type(place) is dict:
            self.root(place, owner=function if is_lasting else None)
            value = self._read(
                place, Op.ABSENT if value is MISSING else Op.ENTRY, name, value, name
            )
        elif value is not MISSING:
            if is_lasting:
                self.root(place, owner=function)
            value = self._read(place, Op.CELL, None, value, name)
        if is_lasting:
            self.recent[key] = value
        return value

    # Looking into an object.

    def is_tracked(self, value: Any) -> bool:
        """Whether the value came from a guarded read."""
        return id(value) in self._tracked

    def name_of(self, value: Any) -> str:
        """What the source calls it, if that is known."""
        known = value if type(value) is Varying else self._tracked.get(id(value))
        return "" if known is None else known.name

    def stored(self, owner: Any, name: str) -> Any:
        """Reads and guards an attribute without running descriptors. Returns MISSING if absent."""
        op, value = find_attribute(owner, name)
        if value is MISSING or not self._is_guarded(owner, name):
            return value
        known = self._tracked[id(owner)]
        title, source = f"{known.name}.{name}", known.slot
        if op in (Op.ENTRY, Op.INHERITED) and (namespace := namespace_of(owner)) is not None:
            if isinstance(owner, types.ModuleType):
                space = self._guards.add(Op.CONSTANT, (), namespace, owner=owner)
            else:
                space = self._guards.add(Op.NAMESPACE, (source,))
            if op is Op.ENTRY:
                source = space
            elif name not in namespace:
                self._note(owner, name, self._guards.add(Op.ABSENT, (space,), name, title))
        slot = self._note(owner, name, self._guards.add(op, (source,), name, title))
        return self._take(slot, value, title)

    def of_base(self, base: type, name: str) -> Any:
        """What `super()` finds in this class."""
        self.root(base, base.__name__, owner=base)
        return self.stored(base, name)

    def computed(self, owner: Any, name: str, value: Any) -> Any:
        """Guards an attribute that each launch must read with `getattr`."""
        return self._read(owner, Op.ATTRIBUTE, name, value, f"{self.name_of(owner)}.{name}")

    def varying_attribute(self, owner: Any, name: str, value: Any) -> Any:
        """Reads a number that is expected to change, so that no value of it is compiled in."""
        if self._freedom is not Freedom.ALL or not self._is_guarded(owner, name):
            return self.computed(owner, name, value)
        # Through a call, so that it has a slot apart from any read of the same value as a constant.
        slot = self._note(owner, name, self._call_slot(getattr, (owner, name), {}))
        return self._take(slot, value, f"{self.name_of(owner)}.{name}", varies=True)

    def item(self, owner: Sequence[Any], index: int) -> Any:
        """Reads and guards one item of a list or a tuple."""
        return self._read(owner, Op.ITEM, index, owner[index], f"{self.name_of(owner)}[{index}]")

    def length(self, owner: Any) -> Any:
        """Reads and guards `len(owner)`."""
        return self._read(owner, Op.LENGTH, None, len(owner), f"len({self.name_of(owner)})")

    def items(self, owner: Sequence[Any]) -> Sequence[Any]:
        """Reads and guards every item of a list or a tuple."""
        if id(owner) not in self._tracked:
            return owner
        return [self.item(owner, k) for k in range(self.length(owner))]

    def _is_guarded(self, owner: Any, key: Any) -> bool:
        address, unguarded = id(owner), self._unguarded
        if unguarded and ((address, key) in unguarded or (address, WHOLE) in unguarded):
            return False
        return address in self._tracked

    def _note(self, owner: Any, key: Any, slot: int) -> int:
        self._slots.setdefault(id(owner), {}).setdefault(key, []).append(slot)
        return slot

    def _read(self, owner: Any, op: Op, key: Any, value: Any, name: str) -> Any:
        if not self._is_guarded(owner, key) or kind_of(value) is Kind.TRACED:
            return value
        known = self._tracked[id(owner)]
        slot = self._note(owner, key, self._guards.add(op, (known.slot,), key, name))
        return value if op is Op.ABSENT else self._take(slot, value, name, known.varies)

    def _take(self, slot: int, value: Any, name: str, varies: bool = False) -> Any:
        """Guards the value in a slot, and returns it or a Varying for it."""
        kind, result = kind_of(value), value
        if earlier := self._results.get(slot):
            is_same_type = type(earlier[0]) is type(value) and kind in SCALARS
            if earlier[0] is value or (is_same_type and repr(earlier[0]) == repr(value)):
                return earlier[1]
        if kind is Kind.NUMBER and (varies or self._history.varies(name, value, self._freedom)):
            self._check_type(slot, value, name)
            result = self._varying(slot, value, name)
        elif kind in SCALARS:
            self._guards.add(Op.EQUAL, (slot,), value, name)
            if kind is Kind.NUMBER:
                self.fixed[name] = value
        elif kind in (Kind.SEALED, Kind.NAMED):
            self._check_identity(slot, value, name)
            self._tracked.setdefault(id(value), _Tracked(slot, name, value, False))
        elif (known := self._tracked.get(id(value))) and known.slot != slot:
            self._guards.add(Op.SAME, (slot, known.slot), None, name)
        elif kind is not Kind.TRACED:
            self._check_type(slot, value, name)
            self._tracked[id(value)] = _Tracked(slot, name, value, varies)
        self._results[slot] = value, result
        return result

    def _check_type(self, slot: int, value: Any, name: str) -> None:
        own = type(value)
        is_lasting = is_library(own)
        self._guards.add(Op.TYPE, (slot,), own, name, None if is_lasting else own)
        if not is_lasting:  # `type` and a class method lead to it
            self.root(own, own.__name__, owner=own)

    def _check_identity(self, slot: int, value: Any, name: str) -> None:
        if type(value).__weakrefoffset__:
            self._guards.add(Op.IS, (slot,), value, name, value)
        elif gc.is_tracked(value) and not isinstance(value, _VALUES):  # it may hold a field
            self._guards.add(Op.IS, (slot,), value, name, keeper_of(value))
        else:
            self._guards.add(Op.EQUAL, (slot,), value, name)

    def _varying(self, slot: int, value: Any, name: str) -> Varying:
        self.has_varying = self.used_freedom = True
        return Varying(self, slot, value, name)

    # Calls that each launch makes again.

    def can_repeat(self, value: Any) -> bool:
        """Whether a launch can get this object again."""
        try:
            self._slot_of(value)
        except NotRepeatableError:
            return False
        return True

    def repeat(
        self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any, varies: bool
    ) -> Any:
        """Makes each launch repeat a call that returned `result`, and guards it like a read."""
        names = ", ".join(filter(None, map(self.name_of, (*args, *kwargs.values()))))
        title = f"{getattr(function, '__name__', 'a function')}({names:.80})"
        return self._take(self._call_slot(function, args, kwargs), result, title, varies)

    def _call_slot(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> int:
        if kwargs:
            function, args = _call_by_keywords, (function, tuple(kwargs), *args, *kwargs.values())
        return self._guards.add(Op.CALL, tuple([self._slot_of(x) for x in (function, *args)]))

    def _slot_of(self, value: Any) -> int:
        if type(value) is Varying:
            return value.slot
        if known := self._tracked.get(id(value)):
            return known.slot
        kind = kind_of(value)
        if type(value) in (list, tuple) and not is_plain(value):
            return self._call_slot(_make_list if type(value) is list else _make_tuple, value, {})
        is_function = callable(value) and is_library(value) and kind is not Kind.TRACED
        if is_plain(value) or kind is Kind.ARRAY or (is_function and not has_no_identity(value)):
            return self._guards.add(Op.CONSTANT, (), value)
        raise NotRepeatableError

    # What the kernel's own Python code changes.

    def forget(self, owner: Any, key: Any, for_good: bool) -> None:
        """Drops the guards of something that has just changed, since they would never hold."""
        self._forget_shortcuts()
        if (id(owner), key) in self._unguarded:
            return
        if for_good:
            self._unguarded[id(owner), key] = owner
        by_key = self._slots.get(id(owner), {})
        keys = list(by_key) if key is WHOLE else [key]
        if slots := [slot for each in keys for slot in by_key.pop(each, ())]:
            dropped = self._guards.drop(slots)
            self._tracked = {k: x for k, x in self._tracked.items() if x.slot not in dropped}
        # Without those guards, equal-looking arguments may differ, so guard their identity.
        for argument in self._arguments:
            if (known := self._tracked.get(id(argument))) and kind_of(argument) is Kind.INSTANCE:
                self._check_identity(known.slot, argument, known.name)
