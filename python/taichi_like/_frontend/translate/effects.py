"""Rejects Python side effects under run-time branches and loops.

Python code in a kernel runs only once, while compiling, so its effects cannot follow run-time
control flow. An effect on an object that was created in the same branch or loop is allowed, since
every iteration would create and change its own in the same way.
"""

import collections
import io
import pickle
import random
import types
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from taichi_like._base.errors import TaichiSyntaxError
from taichi_like._frontend.guards.objects import (
    MISSING,
    Kind,
    find_attribute,
    find_outer,
    kind_of,
    links_of,
    namespace_of,
)
from taichi_like._frontend.guards.reach import RANDOM_GENERATORS, Access, Reach, Via
from taichi_like._frontend.guards.tracking import KEYS, WHOLE, is_plain
from taichi_like._frontend.translate.frame import Frame, Region

USE_TI_RANDOM = "use ti.random(), or write ti.static(...) around it to draw one number for good"
_USE_RUN_TIME_STATE = (
    "keep what changes in a variable or a field, make the object inside that {kind}, or decide "
    "the {kind} while compiling with ti.static"
)
_SHARED_GENERATORS = (random.random.__self__, np.random.mtrand._rand)  # type: ignore[attr-defined]


def forbid(frame: Frame, what: str, remedy: str) -> None:
    """Raises if run-time control flow is open here."""
    region = frame.innermost_region()
    if region is not None and not frame.is_static:
        raise TaichiSyntaxError(
            f"{what}, but Python code runs only once, while compiling, and cannot follow the "
            f"run-time {region.kind} at line {region.line} of {region.frame.source.name}: "
            + remedy.format(kind=region.kind)
        )


def require_local(frame: Frame, changed: Any, given: Iterable[Any], what: str) -> None:
    """Raises unless `changed`, reached through `given`, was created inside the open region."""
    region = frame.innermost_region()
    if region is None or frame.is_static:
        return
    older, is_tracked = _older_than(region), frame.translation.reads.is_tracked
    local = _contained(given, lambda value: id(value) in older or is_tracked(value))
    if id(changed) not in local or any(changed is each for each in _SHARED_GENERATORS):
        is_random = isinstance(changed, RANDOM_GENERATORS)
        forbid(frame, what, USE_TI_RANDOM if is_random else _USE_RUN_TIME_STATE)


def is_consumed(value: Any) -> bool:
    """Whether it is an iterator, which iterating over uses up."""
    is_candidate = kind_of(value) is Kind.INSTANCE and not isinstance(value, io.IOBase)
    return is_candidate and isinstance(value, Iterator)


def _older_than(region: Region) -> dict[int, Any]:
    """The objects that the kernel's names could reach when the region began."""
    if region.older is None:
        values = [*region.frame.names_at(region.mark).values()]
        caller = region.frame.caller
        while caller is not None:
            values += caller.names.values()
            caller = caller.caller
        region.older = _contained(values, region.frame.translation.reads.is_tracked)
    return region.older


def _contained(roots: Iterable[Any], stops: Callable[[Any], bool]) -> dict[int, Any]:
    found: dict[int, Any] = {}
    waiting = list(roots)
    while waiting:
        value = waiting.pop()
        kind = kind_of(value)
        if kind in (Kind.TRACED, Kind.NUMBER, Kind.CONSTANT, Kind.SEALED) or id(value) in found:
            continue
        if stops(value) or isinstance(value, type | types.ModuleType):
            continue
        found[id(value)] = value
        if kind is Kind.DICT:
            waiting += value.values()
        elif kind is Kind.SEQUENCE or isinstance(value, set | collections.deque):
            waiting += value
        elif type(value) is types.FunctionType:
            waiting += (find_outer(value, name)[1] for name in value.__code__.co_freevars)
        waiting += (getattr(value, name) for name in links_of(value))
        waiting += (namespace_of(value) or {}).values()
    return found


class Change(NamedTuple):
    """What a call has changed."""

    access: Access
    holder: Any  # the object, the globals or the cell
    keys: list[Any]
    fills_gap: bool  # nothing was there before, as in a cache


class Snapshot:
    """The state of everything that some Python code can reach, taken before it runs."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._states: list[tuple[Access, Any]] = []
        self.extend()

    def extend(self) -> None:
        """Adds what has been reached since."""
        if self._reach.may_change:
            added = self._reach.accesses[len(self._states) :]
            self._states += [(access, _state_of(access)) for access in added]

    def changes(self) -> Iterator[Change]:
        """Yields what has changed since the snapshot was taken."""
        for access, before in self._states:
            via, owner, name = access
            after = _state_of(access)
            if _is_same(before, after):
                continue
            if via is not Via.WHOLE:
                holder = find_outer(owner, name)[0] if via is Via.OUTER else owner
                key = None if type(holder) is types.CellType else name
                yield Change(access, holder, [key], before is None or before is MISSING)
            elif type(before) is dict and before.keys() <= after.keys():
                keys = [k for k in after if not _is_same(before.get(k, MISSING), after[k])]
                fills_gap = all(before.get(key) is None for key in keys)
                growth = [KEYS, None] if len(after) > len(before) else []
                yield Change(access, owner, keys + growth, fills_gap)
            else:
                yield Change(access, owner, [WHOLE], False)


def _state_of(access: Access) -> Any:
    via, owner, name = access
    if via is not Via.WHOLE:
        value = (find_outer if via is Via.OUTER else find_attribute)(owner, name)[1]
        return value if value is None or value is MISSING else [value]
    kind = kind_of(owner)
    if kind is Kind.DICT:
        return dict.copy(owner)
    if kind is Kind.SEQUENCE or isinstance(owner, set | collections.deque):
        return list(owner)
    if kind is Kind.ARRAY:
        return zlib.crc32(np.asarray(owner).tobytes())
    if isinstance(owner, random.SystemRandom) or is_consumed(owner):
        return object()  # its state cannot be seen
    if isinstance(owner, RANDOM_GENERATORS):
        return pickle.dumps(owner)
    return dict.fromkeys(namespace_of(owner) or (), True)


def _is_same(before: Any, after: Any, depth: int = 0) -> bool:
    """Compares two states. Plain values compare by value, and other parts by identity."""
    if before is after or type(before) is not type(after):
        return before is after
    if depth == 0 and type(before) is dict:
        return _is_same([*before, *before.values()], [*after, *after.values()])
    if depth == 0 and type(before) is list:
        return len(before) == len(after) and all(map(_is_same, before, after, [1] * len(after)))
    return is_plain(before) and repr(before) == repr(after)
