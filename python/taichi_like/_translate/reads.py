"""Guards what a translation reads from Python.

An object that a read gives is *tracked*: its type is guarded, and so is whatever is then read from
it. That is enough while it is only looked into, as `self.options` is in `self.options.dt`. For any
other use it must first be *expanded*, which guards all the data in it, or *pinned*, which also
guards the identity of other objects and leaves no Varying.
"""

import collections
import operator
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from taichi_like import _core
from taichi_like._dtypes import DataType, as_dtype, f64
from taichi_like._matrix import Matrix
from taichi_like._struct import make_struct
from taichi_like._translate.guards import Guards, Op, Step
from taichi_like._translate.history import Freedom, History
from taichi_like._translate.objects import (
    MISSING,
    Kind,
    find_attribute,
    find_outer,
    has_no_identity,
    is_library,
    kind_of,
    namespace_of,
)
from taichi_like._translate.reach import Reach, Via
from taichi_like._varying import Varying, VaryingMethod, holds_varying, present

# In place of a key: all of an object, and which keys a container has.
WHOLE: Any = object()
KEYS: Any = object()

# CUDA passes arguments by value, in a block of 4 KiB.
_MOST_HIDDEN_ARGUMENTS = 256
_SCALARS = (Kind.NUMBER, Kind.CONSTANT)


class NotRepeatableError(Exception):
    """A launch could not get this object again."""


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


_TO_LIST = operator.methodcaller("tolist")


def is_plain(value: Any) -> bool:
    """Whether it is a number, a text or the like, or a tuple of them."""
    return kind_of(value) in _SCALARS or (type(value) is tuple and all(map(is_plain, value)))


def is_data(value: Any) -> bool:
    """Whether it is such a thing, an array, or a list or a tuple of them."""
    kind = kind_of(value)
    if kind is Kind.SEQUENCE:
        return all(map(is_data, value))
    if kind is Kind.ARRAY:
        return isinstance(value, Matrix) or not value.dtype.hasobject
    return kind in _SCALARS and value is not None and not isinstance(value, range | slice)


class Reads:
    """One translation's. Most methods give what they read, or a Varying in its place."""

    def __init__(self, history: History, freedom: Freedom) -> None:
        self._history = history
        self._freedom = freedom
        self._guards = Guards()
        self._arguments: list[Any] = []
        self._tracked: dict[int, _Tracked] = {}
        self._results: dict[int, tuple[Any, Any]] = {}  # by slot: what was read, and what was given
        self._slots: dict[int, dict[Any, list[int]]] = {}  # of the reads, by owner and key
        self._unguarded: dict[tuple[int, Any], Any] = {}
        self._expanded: dict[int, Any] = {}
        self._pinned: set[int] = set()
        self._reaches: dict[tuple[int, ...], Reach] = {}
        self._positions: dict[tuple[int, int], int] = {}  # of hidden arguments, by slot and type
        self.hidden: list[Any] = []  # the hidden arguments' present values
        self.fixed: dict[str, Any] = {}  # the numbers and arrays that the code is specialised for
        self.has_varying = False

    def finish(self) -> list[Step]:
        """The guards."""
        return self._guards.finish()

    def close(self) -> None:
        """Lets go of the program's objects, which must not have to wait for the cycle collector."""
        for table in (self._tracked, self._results, self._unguarded, self._expanded, self._reaches):
            table.clear()
        self._arguments.clear()
        self._guards = Guards()

    # Where reads begin.

    def argument(self, position: int, value: Any, name: str) -> None:
        """Tracks a template argument. The launcher's key already covers plain values."""
        if not is_plain(value):
            self._arguments.append(value)
            self._take(self._guards.add(Op.ARGUMENT, (), position), value, name)

    def root(self, value: Any, name: str = "", owner: Any = None) -> None:
        """Tracks an object that lasts as long as `owner`, or else for ever."""
        if id(value) not in self._tracked:
            slot = self._guards.add(Op.CONSTANT, (), value, name, owner)
            self._tracked[id(value)] = _Tracked(slot, name, value, False)

    def outer(self, function: Any, name: str) -> Any:
        """A function's global or closure variable, or MISSING."""
        place, value = find_outer(function, name)
        is_lasting = id(function) in self._tracked
        if type(place) is dict:
            self.root(place, owner=function if is_lasting else None)
            return self._read(place, Op.ABSENT if value is MISSING else Op.ENTRY, name, value, name)
        if is_lasting:
            self.root(place, owner=function)
        return value if value is MISSING else self._read(place, Op.CELL, None, value, name)

    # Looking into an object.

    def is_tracked(self, value: Any) -> bool:
        """Whether a read gave it."""
        return id(value) in self._tracked

    def name_of(self, value: Any) -> str:
        """What the source calls it, if that is known."""
        known = value if type(value) is Varying else self._tracked.get(id(value))
        return "" if known is None else known.name

    def stored(self, owner: Any, name: str) -> Any:
        """An attribute as it is stored, or MISSING."""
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
        """An attribute that each launch must ask the object for."""
        return self._read(owner, Op.ATTRIBUTE, name, value, f"{self.name_of(owner)}.{name}")

    def item(self, owner: Sequence[Any], index: int) -> Any:
        """Of a list or a tuple."""
        return self._read(owner, Op.ITEM, index, owner[index], f"{self.name_of(owner)}[{index}]")

    def entry(self, owner: dict[Any, Any], key: Any) -> Any:
        """Of a dict, or MISSING."""
        value, title = dict.get(owner, key, MISSING), f"{self.name_of(owner)}[{key!r:.40}]"
        if is_plain(key):
            return self._read(owner, Op.ABSENT if value is MISSING else Op.ENTRY, key, value, title)
        if not self._is_guarded(owner, WHOLE):
            return value
        try:
            slot = self._call_slot(dict.get, (owner, key), {})
        except NotRepeatableError:
            self.pinned(owner)
            return value
        taken = self._take(
            self._note(owner, WHOLE, slot), None if value is MISSING else value, title
        )
        return value if value is MISSING else taken

    def length(self, owner: Any) -> Any:
        """`len`."""
        return self._read(owner, Op.LENGTH, None, len(owner), f"len({self.name_of(owner)})")

    def items(self, owner: Sequence[Any]) -> Sequence[Any]:
        """All of a list's or a tuple's."""
        if id(owner) not in self._tracked:
            return owner
        return [self.item(owner, k) for k in range(self.length(owner))]

    def keys(self, owner: Iterable[Any]) -> Sequence[Any]:
        """What a dict or another container gives when it is looped over."""
        listed = list(owner)
        if not self._is_guarded(owner, KEYS):
            return listed
        slot = self._note(owner, KEYS, self._call_slot(list, (owner,), {}))
        name = f"the keys of {self.name_of(owner)}"
        if all(map(is_plain, listed)):
            self._guards.add(Op.EQUAL, (slot,), listed, name)
            return listed
        return [self.pinned(key) for key in self.items(self._take(slot, listed, name))]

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
        """Guards what the slot gives."""
        kind, result = kind_of(value), value
        if earlier := self._results.get(slot):
            is_same_type = type(earlier[0]) is type(value) and kind in _SCALARS
            if earlier[0] is value or (is_same_type and repr(earlier[0]) == repr(value)):
                return earlier[1]
        if kind is Kind.NUMBER and (varies or self._history.varies(name, value, self._freedom)):
            self._check_type(slot, value, name)
            result = self._varying(slot, value, name)
        elif kind in _SCALARS:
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
        self._guards.add(Op.TYPE, (slot,), own, name, None if is_library(own) else own)

    def _check_identity(self, slot: int, value: Any, name: str) -> None:
        if type(value).__weakrefoffset__:
            self._guards.add(Op.IS, (slot,), value, name, value)
        else:
            self._guards.add(Op.EQUAL, (slot,), value, name)

    def _varying(self, slot: int, value: Any, name: str) -> Varying:
        self.has_varying = True
        return Varying(self, slot, value, name)

    # Using an object as a whole.

    def expanded(self, value: Any) -> Any:
        """The value with all its data guarded. If some of that varies, containers are copies."""
        kind = kind_of(value)
        if kind is Kind.TRACED:
            return value.value if type(value) is Varying and value.is_pinned else value
        if kind is Kind.INSTANCE and hasattr(type(value), "tolist"):
            return self.pinned(value)
        if kind not in (Kind.SEQUENCE, Kind.ARRAY, Kind.STRUCT) and type(value) is not dict:
            return value
        if id(value) not in self._tracked:
            return value if kind is Kind.ARRAY else self._map_parts(self.expanded, value, kind)
        if id(value) in self._pinned:
            return value
        if id(value) not in self._expanded:
            self._expanded[id(value)] = value  # it may hold itself
            self._expanded[id(value)] = (
                self._array(value)
                if kind is Kind.ARRAY
                else self._map_parts(self.expanded, value, kind)
            )
        return self._expanded[id(value)]

    def pinned(self, value: Any) -> Any:
        """The value, guarded so that any Python code may use it."""
        kind = kind_of(value)
        if kind is Kind.TRACED:
            if type(value) is VaryingMethod:
                return getattr(value.owner.pin(), value.name)
            return value.pin() if type(value) is Varying else value
        if kind in _SCALARS or kind is Kind.SEALED or id(value) in self._pinned:
            return value
        if kind is Kind.NAMED and is_library(value):
            return value
        if id(value) in self._tracked:
            self._pinned.add(id(value))
        elif kind in (Kind.SEQUENCE, Kind.DICT, Kind.STRUCT):
            # In place if possible: the code that gets the container may change it.
            copy = self._map_parts(self.pinned, value, kind)
            if copy is not value and isinstance(value, list | dict):
                value.clear()
                (value.extend if isinstance(value, list) else value.update)(copy)
                return value
            return copy
        for varying in self.guard(Reach([value]).assume_special_methods()):
            varying.pin()
        return value

    def operand(self, value: Any) -> Any:
        """Data expanded, and any other object pinned."""
        kind = kind_of(value)
        expands = kind not in (Kind.INSTANCE, Kind.NAMED, Kind.DICT) or type(value) is dict
        return self.expanded(value) if expands else self.pinned(value)

    def reach(self, roots: list[Any]) -> Reach:
        """What Python code may read if it is given these. A property is often read many times."""
        objects = [root for root in roots if kind_of(root) not in (*_SCALARS, Kind.TRACED)]
        if not all(map(self.is_tracked, objects)):
            return Reach(objects)
        key = tuple(map(id, objects))
        if key not in self._reaches:
            self._reaches[key] = Reach(objects)
        return self._reaches[key]

    def guard(self, reach: Reach) -> list[Varying]:
        """Guards all that Python code may read, but for the changing values, which it gives."""
        found: list[Any] = []
        for via, owner, name in reach.accesses[reach.guarded :]:
            if via is Via.ATTRIBUTE:
                found.append(self.stored(owner, name))
            elif via is Via.BASE:
                self.of_base(owner, name)
            elif via is Via.OUTER:
                found.append(self.outer(owner, name))
            else:
                found += self._whole(owner)
        reach.guarded = len(reach.accesses)
        reach.changing += [value for value in found if type(value) is Varying]
        return reach.changing

    def _whole(self, value: Any) -> Iterable[Any]:
        known, kind = self._tracked.get(id(value)), kind_of(value)
        if known is None:
            return value if kind is Kind.SEQUENCE else ()
        if kind is Kind.ARRAY:
            return [self.expanded(value) if id(value) not in self._pinned else self._array(value)]
        if kind is Kind.SEQUENCE:
            return [self.length(value), *(self.item(value, k) for k in range(len(value)))]
        if kind is Kind.DICT:
            return [self.entry(value, key) for key in self.keys(value)]
        if kind is Kind.STRUCT:
            self.stored(value, "_struct_type")
        elif isinstance(value, set | collections.deque):
            self.keys(value)
        elif hasattr(type(value), "tolist") and is_library(value):
            slot = self._note(value, WHOLE, self._call_slot(_TO_LIST, (value,), {}))
            self._guards.add(Op.EQUAL, (slot,), value.tolist(), known.name)
        elif not has_no_identity(value):
            self._check_identity(known.slot, value, known.name)
        return ()

    def _map_parts(self, function: Callable[[Any], Any], value: Any, kind: Kind) -> Any:
        """The container itself, unless the function replaces one of its parts."""
        if kind is Kind.STRUCT:
            members = function(self.stored(value, "_members"))
            struct_type = self.stored(value, "_struct_type")
            return value if members is value._members else make_struct(members, struct_type)
        if kind is Kind.DICT:
            entries = {key: function(self.entry(value, key)) for key in self.keys(value)}
            is_same = all(map(_is_unchanged, entries.values(), dict.values(value)))
            return value if is_same else entries
        parts = [function(item) for item in self.items(value)]
        if all(map(_is_unchanged, parts, value)):
            return value
        if type(value) is list or type(value) is tuple:
            return type(value)(parts)
        if hasattr(value, "_make"):  # a named tuple
            return value._make(parts)
        for part in parts:
            self.pinned(part)
        return value

    def _array(self, value: Any) -> Any:
        known = self._tracked[id(value)]
        if (id(value), WHOLE) in self._unguarded:
            return value
        slot, entries, is_mask = known.slot, value, False
        if isinstance(value, Matrix):
            entries, is_mask = value.entries, self.stored(value, "_is_mask")
            slot = self._guards.add(Op.ATTRIBUTE, (slot,), "entries")
        if entries.dtype.hasobject:
            listed = self._note(value, WHOLE, self._call_slot(_TO_LIST, (value,), {}))
            self.pinned(self._take(listed, value.tolist(), known.name))
            return value
        snapshot = np.array(entries, order="C")
        can_vary = entries.dtype.kind in "iuf" and not is_mask
        if can_vary and (known.varies or self._history.varies(known.name, snapshot, self._freedom)):
            self._note(value, WHOLE, self._guards.add(Op.FORM, (slot,), snapshot, known.name))
            return self._varying(known.slot, value, known.name)
        self._note(value, WHOLE, self._guards.add(Op.CONTENTS, (slot,), snapshot, known.name))
        if can_vary:
            self.fixed[known.name] = snapshot
        return value

    # Values that change.

    def pin_varying(self, varying: Varying) -> Any:
        """See Varying.pin."""
        slot, value, name = varying.slot, varying.value, varying.name
        if not varying.is_pinned:
            varying.is_pinned = True
            if isinstance(value, Matrix):
                slot = self._guards.add(Op.ATTRIBUTE, (slot,), "entries")
            fixed = self.fixed[name] = value if varying.is_scalar else np.array(value, order="C")
            self._guards.add(Op.EQUAL if varying.is_scalar else Op.CONTENTS, (slot,), fixed, name)
        return value

    def derive(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Calls a pure function. If it is given a Varying, it gives one, or pins that."""
        args = [self.expanded(arg) for arg in args]
        kwargs = {name: self.expanded(arg) for name, arg in kwargs.items()}
        given = [*args, *kwargs.values()]
        if holds_varying(given) and self.can_repeat(given):
            result = function(*present(args), **{k: present(x) for k, x in kwargs.items()})
            if is_data(result):
                return self.expanded(self.repeat(function, args, kwargs, result, varies=True))
            self.pinned(given)
            return result
        return function(*self.pinned(args), **self.pinned(kwargs))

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
        """Has each launch make a call that has just given `result`, and takes that as a read."""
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

    def hidden_argument(self, varying: Varying, dtype: DataType) -> Any:
        """See Varying.as_type."""
        key = varying.slot, dtype._code
        if key not in self._positions:
            is_full = len(self.hidden) == _MOST_HIDDEN_ARGUMENTS
            misfit = _core.first_misfit([varying.value], dtype._code)
            if varying.is_pinned or is_full or misfit is not None:
                return varying.pin()
            self._guards.add(Op.PARAMETER, (varying.slot,), dtype._code, varying.name)
            self.hidden.append(varying.value)
            self._positions[key] = _core.add_hidden_parameter(dtype._code)
        return _core.parameter_at(self._positions[key])

    def hidden_operand(self, varying: Varying) -> Any:
        """What acts in a kernel as the value would: a run-time value, or the value itself."""
        if varying.is_scalar:
            is_float = isinstance(varying.value, float | np.floating)
            argument = self.hidden_argument(varying, f64 if is_float else as_dtype(int))
            default = as_dtype(float if is_float else int)._code
            return _core.cast(argument, default) if type(argument) is _core.Expr else argument
        if varying.is_pinned or np.size(varying.value) > _MOST_HIDDEN_ARGUMENTS:
            return varying.pin()
        to_list = Matrix.to_list if isinstance(varying.value, Matrix) else _TO_LIST
        return _core.value(self.derive(to_list, (varying,), {}))

    # What the kernel's own Python code changes.

    def forget(self, owner: Any, key: Any, for_good: bool) -> None:
        """Drops the guards of something that has just changed, since they would never hold."""
        if (id(owner), key) in self._unguarded:
            return
        if for_good:
            self._unguarded[id(owner), key] = owner
        self._expanded.clear()
        self._pinned.clear()
        self._reaches.clear()
        by_key = self._slots.get(id(owner), {})
        keys = list(by_key) if key is WHOLE else [key]
        if slots := [slot for each in keys for slot in by_key.pop(each, ())]:
            dropped = self._guards.drop(slots)
            self._tracked = {k: x for k, x in self._tracked.items() if x.slot not in dropped}
        # With guards missing, other objects cannot be told from these.
        for argument in self._arguments:
            if (known := self._tracked.get(id(argument))) and kind_of(argument) is Kind.INSTANCE:
                self._check_identity(known.slot, argument, known.name)


def _is_unchanged(new: Any, old: Any) -> bool:
    return new is old or (kind_of(new) in _SCALARS and type(new) is type(old))
