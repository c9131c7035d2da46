"""Over-approximates what a Python function called from a kernel may read.

A profiler hook reports which functions run. Their reads are then found by name: any name that one
of them mentions may be read from any reachable object.
"""

import collections
import dataclasses
import dis
import enum
import functools
import random
import time
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from taichi_like import _core
from taichi_like._frontend.guards.objects import (
    MISSING,
    Kind,
    find_attribute,
    find_outer,
    has_no_identity,
    is_fixed,
    is_library,
    kind_of,
    links_of,
)

RANDOM_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
# The methods of Python's and NumPy's containers that change them.
MUTATORS = {
    "add", "append", "appendleft", "clear", "difference_update", "discard", "extend", "extendleft",
    "fill", "insert", "intersection_update", "itemset", "move_to_end", "partition", "pop",
    "popitem", "popleft", "put", "remove", "resize", "reverse", "rotate", "setdefault", "sort",
    "subtract", "symmetric_difference_update", "update", "write", "writelines", "__delitem__",
    "__iadd__", "__next__", "__setitem__", "send",
}  # fmt: skip
_CHANGING_NAMES = MUTATORS | {"setattr", "delattr", "heappush", "heappop", "insort", "copyto"}
_STORES = {
    dis.opmap[name]
    for verb in ("STORE", "DELETE")
    for place in ("ATTR", "SUBSCR", "GLOBAL", "DEREF", "SLICE")
    if (name := f"{verb}_{place}") in dis.opmap
}
# Special methods that no computation calls.
_UNCALLED = {
    "__new__", "__init__", "__post_init__",
    "__repr__", "__del__", "__setattr__", "__delattr__", "__setitem__",
    "__delitem__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__copy__",
    "__deepcopy__", "__replace__", "__annotate_func__",
}  # fmt: skip
_BYTES_PER_GUARD = 128  # comparing this many array bytes costs about as much as one guard
_MOST_ASSUMED_FUNCTIONS = 16
_NATIVE = (types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType)
_PLAIN = (Kind.TRACED, Kind.NUMBER, Kind.CONSTANT, Kind.SEALED)


class Via(enum.Enum):
    """How code reaches a value."""

    ATTRIBUTE = enum.auto()
    BASE = enum.auto()  # a base class's overridden attribute, through super()
    OUTER = enum.auto()  # a function's global or closure variable
    WHOLE = enum.auto()  # a container's contents, or an object's identity


class Access(NamedTuple):
    """One thing that may be read."""

    via: Via
    owner: Any
    name: str = ""


class _Mentions(NamedTuple):
    names: tuple[str, ...]
    texts: tuple[str, ...]  # which getattr may be given
    may_change: bool


@functools.lru_cache(1024)
def _mentions(code: types.CodeType) -> _Mentions:
    texts = [text for text in code.co_consts if type(text) is str and text.isidentifier()]
    is_pure = _STORES.isdisjoint(code.co_code[::2]) and _CHANGING_NAMES.isdisjoint(code.co_names)
    return _Mentions(code.co_names, tuple(texts), not is_pure)


def _special_methods(own: type) -> Iterator[str]:
    for base in own.__mro__:
        for name, entry in () if is_library(base) else base.__dict__.items():
            is_special = name.startswith("__") and name.endswith("__") and name not in _UNCALLED
            if is_special and isinstance(entry, types.FunctionType):
                yield name


class Reach:
    """The possible reads that start from some root objects, each listed after its owner's."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.accesses: list[Access] = []
        self.may_change = False  # whether the code could have an effect
        self.size = 0  # about how many guards it takes
        self.seconds = 0.0  # that the latest call took
        self.guarded = 0  # how many accesses Reads.guard has handled; it also fills `changing`
        self.changing: list[Any] = []
        self._seen: dict[int, Any] = {}
        self._names: dict[str, None] = {}
        self._holders: list[Any] = []
        self._entered: dict[types.CodeType, dict[str, Any]] = {}  # with its globals
        self._idle: dict[types.CodeType, list[types.FunctionType]] = {}  # reached, and not yet run
        self._waiting = collections.deque(roots)
        self._search()

    def watch(self, call: Callable[[], Any], before_code: Callable[[], None]) -> Any:
        """Runs `call` under the profiler. `before_code` runs before each new function."""

        def notice(frame: types.FrameType, event: str, argument: Any) -> None:
            if event == "call" and frame.f_code not in self._entered:
                self.seconds += time.perf_counter()
                self._enter(frame.f_code, frame.f_globals)
                before_code()
                self.seconds -= time.perf_counter()

        self.seconds = -time.perf_counter()
        result = _core.call_with_profiler(notice, call)
        self.seconds += time.perf_counter()
        if type(result) is types.GeneratorType and result.gi_frame:  # its code runs later
            self._assume(result.gi_code, result.gi_frame.f_globals)
            self._assume_calls()
        return result

    def again(self, roots: Iterable[Any]) -> "Reach":
        """Computes the reach of the same code again, after it has changed some objects."""
        fresh = Reach(roots)
        for code, scope in self._entered.items():
            fresh._enter(code, scope)
        return fresh

    def assume_special_methods(self) -> "Reach":
        """Adds the special methods, for objects that are used unprofiled, as by an operator."""
        for owner in list(self._holders):
            for name in () if kind_of(owner) is Kind.NAMED else _special_methods(type(owner)):
                self._follow(owner, name)
        self._search()
        self._assume_calls()
        return self

    def _assume_calls(self) -> None:
        for _ in range(_MOST_ASSUMED_FUNCTIONS):
            if not self._idle:
                break
            function = next(iter(self._idle.values()))[0]
            self._assume(function.__code__, function.__globals__)

    def _assume(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        self._enter(code, scope)
        for inner in code.co_consts:
            if type(inner) is types.CodeType:
                self._assume(inner, scope)

    def _enter(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        self._entered[code] = scope
        cells = tuple(types.CellType() for _ in code.co_freevars)
        # For a function that the search did not reach, only the globals are known.
        for function in self._idle.pop(code, None) or [
            types.FunctionType(code, scope, closure=cells)
        ]:
            if not is_library(function):
                self._visit_function(function)
        self._search()

    def _search(self) -> None:
        while self._waiting:
            value = self._waiting.popleft()
            kind = kind_of(value)
            self.size += 1 + (value.nbytes // _BYTES_PER_GUARD if type(value) is np.ndarray else 0)
            if kind not in _PLAIN and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value, kind)

    def _visit(self, value: Any, kind: Kind) -> None:
        own = type(value)
        if own is types.FunctionType:
            if is_library(value):
                self._follow(value, "__wrapped__")
            elif value.__code__ in self._entered:
                self._visit_function(value)
            else:
                self._idle.setdefault(value.__code__, []).append(value)
            return
        if own is types.BuiltinFunctionType and not links_of(value):
            return
        if kind is not Kind.NAMED:
            self.accesses.append(Access(Via.WHOLE, value))
        self.may_change |= issubclass(own, (*RANDOM_GENERATORS, Iterator))
        if kind is Kind.STRUCT:
            self._follow(value, "_members")
        elif kind is Kind.DICT:
            self._waiting.extend((*dict.keys(value), *dict.values(value)))
        elif kind is Kind.SEQUENCE or issubclass(own, set | collections.deque):
            self._waiting.extend(value)
        if own in (list, tuple, dict) or kind in (Kind.ARRAY, Kind.NDARRAY, Kind.STRUCT):
            return
        names = [*links_of(value)]
        if not names:
            self._holders.append(value)
            names += (*self._names, "__wrapped__")
        if own is types.SimpleNamespace:
            names += vars(value)
        elif dataclasses.is_dataclass(own) and has_no_identity(value):
            names += [field.name for field in dataclasses.fields(own)]
        for name in dict.fromkeys(names):
            self._follow(value, name)

    def _visit_function(self, function: types.FunctionType) -> None:
        mentions = _mentions(function.__code__)
        self.may_change |= mentions.may_change
        for name in (*function.__code__.co_freevars, *mentions.names):
            value = find_outer(function, name)[1]
            if value is not MISSING:
                self.accesses.append(Access(Via.OUTER, function, name))
                self._waiting.append(value)
        for name in links_of(function):
            if getattr(function, name):
                self._follow(function, name)
        for name in (*mentions.names, *mentions.texts):
            if name not in self._names:
                self._names[name] = None
                for holder in self._holders:
                    self._follow(holder, name)

    def _follow(self, owner: Any, name: str) -> None:
        value = find_attribute(owner, name)[1]
        if value is MISSING or type(value) in _NATIVE:
            return
        if kind_of(owner) is not Kind.NAMED or not is_fixed(owner):
            self.accesses.append(Access(Via.ATTRIBUTE, owner, name))
        self._waiting.append(value)
        if type(value) in (types.FunctionType, property) and kind_of(owner) is not Kind.NAMED:
            for base in [base for base in type(owner).__mro__ if name in vars(base)][1:]:
                if not is_library(base):  # super() may lead there
                    self.accesses.append(Access(Via.BASE, base, name))
                    self._waiting.append(vars(base)[name])
