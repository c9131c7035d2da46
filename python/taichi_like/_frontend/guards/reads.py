"""Guards whole Python objects, and turns changing numbers into hidden arguments.

A tracked object (see tracking.py) is guarded only by its type. Before it is used as a whole, it
must be *expanded*, which guards all the data in it, or *pinned*, which also guards the identity of
other objects and replaces each Varying by its value.
"""

import collections
import operator
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._frontend.guards.history import Freedom, History
from taichi_like._frontend.guards.objects import (
    MISSING,
    Kind,
    has_no_identity,
    is_library,
    kind_of,
)
from taichi_like._frontend.guards.reach import Reach, Via
from taichi_like._frontend.guards.steps import Op
from taichi_like._frontend.guards.tracking import (
    KEYS,
    SCALARS,
    WHOLE,
    NotRepeatableError,
    Tracker,
    is_plain,
)
from taichi_like._values.dtypes import DataType, as_dtype, f64
from taichi_like._values.matrix import Matrix
from taichi_like._values.struct import make_struct
from taichi_like._values.varying import Varying, VaryingMethod, holds_varying, present

# CUDA passes arguments by value, in a block of 4 KiB.
_MOST_HIDDEN_ARGUMENTS = 256
_SIMPLE = {_core.Expr, int, float, types.NoneType}  # most values, for which there is nothing to do
_TO_LIST = operator.methodcaller("tolist")


def is_data(value: Any) -> bool:
    """Whether it is a number, a string, an array, or a list or a tuple of them."""
    kind = kind_of(value)
    if kind is Kind.SEQUENCE:
        return all(map(is_data, value))
    if kind is Kind.ARRAY:
        return isinstance(value, Matrix) or not value.dtype.hasobject
    return kind in SCALARS and value is not None and not isinstance(value, range | slice)


class Reads(Tracker):
    """Everything that one translation reads from Python, and the resulting hidden arguments."""

    def __init__(self, history: History, freedom: Freedom) -> None:
        super().__init__(history, freedom)
        self._expanded: dict[int, Any] = {}
        self._pinned: set[int] = set()
        self._reaches: dict[tuple[int, ...], Reach] = {}
        self._positions: dict[tuple[int, int], int] = {}  # of hidden arguments, by slot and type
        self.hidden: list[Any] = []  # the hidden arguments' present values

    def _forget_shortcuts(self) -> None:
        super()._forget_shortcuts()
        for table in (self._expanded, self._pinned, self._reaches):
            table.clear()

    def entry(self, owner: dict[Any, Any], key: Any) -> Any:
        """Reads and guards one entry of a dict. Returns MISSING if it is absent."""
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

    def keys(self, owner: Iterable[Any]) -> Sequence[Any]:
        """Reads and guards what iterating over a dict or another container yields."""
        listed = list(owner)
        if not self._is_guarded(owner, KEYS):
            return listed
        slot = self._note(owner, KEYS, self._call_slot(list, (owner,), {}))
        name = f"the keys of {self.name_of(owner)}"
        if all(map(is_plain, listed)):
            self._guards.add(Op.EQUAL, (slot,), listed, name)
            return listed
        return [self.pinned(key) for key in self.items(self._take(slot, listed, name))]

    def expanded(self, value: Any) -> Any:
        """The value with all its data guarded. If some of that varies, containers are copies."""
        if type(value) in _SIMPLE or self.is_simple_sequence(value):
            return value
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

    def is_simple_sequence(self, value: Any) -> bool:
        """Whether it is a list or a tuple of numbers that the kernel itself has made."""
        return (
            (type(value) is list or type(value) is tuple)
            and id(value) not in self._tracked
            and _SIMPLE.issuperset(map(type, value))
        )

    def pinned(self, value: Any) -> Any:
        """The value, guarded so that any Python code may use it."""
        kind = kind_of(value)
        if kind is Kind.TRACED:
            if type(value) is VaryingMethod:
                return getattr(value.owner.pin(), value.name)
            return value.pin() if type(value) is Varying else value
        if kind in SCALARS or kind is Kind.SEALED or id(value) in self._pinned:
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

    def for_kernel(self, value: Any) -> Any:
        """Pins a value for code that sees an ndarray only as a kernel does, whichever it is."""
        return value if kind_of(value) is Kind.NDARRAY else self.pinned(value)

    def operand(self, value: Any) -> Any:
        """Expands data, and pins any other object."""
        if type(value) in _SIMPLE or self.is_simple_sequence(value):
            return value
        kind = kind_of(value)
        expands = kind not in (Kind.INSTANCE, Kind.NAMED, Kind.DICT) or type(value) is dict
        return self.expanded(value) if expands else self.pinned(value)

    def reach(self, roots: list[Any]) -> Reach:
        """Returns what Python code may read from these objects. Cached, as properties are read
        often.
        """
        objects = [root for root in roots if kind_of(root) not in (*SCALARS, Kind.TRACED)]
        if not all(map(self.is_tracked, objects)):
            return Reach(objects)
        key = tuple(map(id, objects))
        if key not in self._reaches:
            self._reaches[key] = Reach(objects)
        return self._reaches[key]

    def guard(self, reach: Reach) -> list[Varying]:
        """Guards every access in `reach`, except for the changing values, which it returns."""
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
        if self.is_simple_sequence(value):
            return value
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
        """Calls a pure function. Given a Varying, it returns one, or else pins the arguments."""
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

    @property
    def formulas(self) -> dict[types.CodeType, Any]:
        """See History. A retry after a failed attempt uses no formulas."""
        return self._history.formulas if self._freedom is Freedom.ALL else {}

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

    def hidden_array(self, array: Any, form: Any, examine: Callable[..., Any] | None) -> None:
        """Makes each launch pass the array that lies where this one was found.

        It must have this `form`. For another library's array, `examine(array, element_rank)` tells.
        """
        known = self._tracked.get(id(array))
        if known is None or not self.take_freedom():
            slot = self._guards.add(Op.CONSTANT, (), array, owner=array)
            if known is not None:
                self._check_identity(known.slot, array, known.name)
        else:
            slot = known.slot
        name = known.name if known else ""
        if examine is not None:
            inputs = self._slot_of(examine), slot, self._slot_of(len(form.element))
            self._guards.add(Op.EQUAL, (self._guards.add(Op.CALL, inputs),), form, name)
        native = None if examine else (form.dtype._code, *form[1:])
        self._guards.add(Op.ARRAY, (slot,), native, name)

    def hidden_operand(self, varying: Varying) -> Any:
        """Converts a Varying to a kernel operand: a hidden argument if possible, else its value."""
        if varying.is_scalar:
            is_float = isinstance(varying.value, float | np.floating)
            argument = self.hidden_argument(varying, f64 if is_float else as_dtype(int))
            return _core.weak(argument) if type(argument) is _core.Expr else argument
        if varying.is_pinned or np.size(varying.value) > _MOST_HIDDEN_ARGUMENTS:
            return varying.pin()
        to_list = Matrix.to_list if isinstance(varying.value, Matrix) else _TO_LIST
        return _core.value(self.derive(to_list, (varying,), {}))


def _is_unchanged(new: Any, old: Any) -> bool:
    return new is old or (kind_of(new) in SCALARS and type(new) is type(old))
