"""Translates an inlined func once for each kind of call, and replays its IR for later calls.

Two calls are of one kind if their compile-time arguments are the same, and their run-time ones are
variables of the same types. A replay must give what a translation would, so a call is translated
again after any Python code that may have an effect. `taichi_like/lang/replay.h` has the conditions
on the IR.
"""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

from taichi_like import _core
from taichi_like._core import Expr
from taichi_like._frontend.translate.frame import Frame, leaves_of, map_leaves
from taichi_like._values.struct import Struct

_BY_VALUE = (int, bool, str, type(None))
# A func's other results, such as an iterator, may hide run-time values or have state.
_PLAIN_RESULTS = (Expr, float, *_BY_VALUE)


@dataclasses.dataclass
class _Recording:
    """One translated call."""

    native: _core.RecordedCall
    result: Any
    expansions: int
    arguments: list[Any]  # kept alive, since the key holds their ids


def translate_or_replay(frame: Frame, translate: Callable[[], Any]) -> Any:
    """Gives the result of the func in `frame`, whose parameters are bound."""
    translation = frame.translation
    variables: list[Expr] = []
    key = _key_of(frame, variables)
    if key is None:
        return translate()
    if (recording := translation.recordings.get(key)) is not None:
        values = recording.native.replay(variables)
        if values is None:
            return translate()
        translation.count_expansion(recording.expansions)
        remaining = iter(values)
        return map_leaves(
            lambda leaf: next(remaining) if type(leaf) is Expr else leaf, recording.result
        )

    native, arguments = (
        _core.RecordedCall(variables),
        [*frame.names.values(), *frame.numbers.values()],
    )
    effects, expansions = translation.python_effects, translation.expansions
    result = translate()
    leaves = leaves_of(result)
    if (
        translation.python_effects == effects
        and not translation.has_loop_options()
        and all(type(leaf) in _PLAIN_RESULTS for leaf in leaves)
        and native.end([leaf for leaf in leaves if type(leaf) is Expr])
    ):
        kept = map_leaves(lambda leaf: leaf, result)  # the caller may change its own containers
        translation.recordings[key] = _Recording(
            native, kept, translation.expansions - expansions, arguments
        )
    return result


def _key_of(frame: Frame, variables: list[Expr]) -> Hashable | None:
    """The kind of a call; None if it must be translated. Collects its run-time arguments."""
    translation = frame.translation
    if translation.has_loop_options():
        return None
    is_tracked = translation.reads.is_tracked

    def describe(value: Any) -> object:
        kind = type(value)
        if kind is Expr:
            variables.append(value)
            return kind
        if kind in _BY_VALUE:
            return kind, value
        if kind is float:
            return kind, value.hex()
        # The guards follow what is read from one of the program's own objects, not from its equal.
        if (kind is list or kind is tuple) and not is_tracked(value):
            return kind, *map(describe, value)
        if isinstance(value, Struct) and not is_tracked(value):
            members = value._members
            return kind, id(value._struct_type), *members, *map(describe, members.values())
        return id(value)

    arguments = [
        (describe(frame.numbers[name]), value._type) if name in frame.constants else describe(value)
        for name, value in frame.names.items()
    ]
    kinds = _core.kinds_for_replay(variables)
    if kinds is None:
        return None
    assert frame.caller is not None
    context = frame.caller.kept_as_places, translation.open_derivatives
    return frame.function, context, kinds, *arguments
