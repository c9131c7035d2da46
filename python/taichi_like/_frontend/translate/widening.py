"""Translates a kernel again when a variable that starts as a literal needs a wider type."""

import itertools
from collections.abc import Callable
from typing import TypeAlias, TypeVar

from taichi_like._base.errors import TaichiCompilationError

# A type's code for each declaration: its file, its line, and how many came before on that line.
Types: TypeAlias = dict[tuple[str, int, int], int]
Result = TypeVar("Result")

# Each try translates the whole kernel, and a func's line declares its variables at every call.
_MOST_TRIES_FOR_A_LINE = 8


def with_wide_variables(translate: Callable[[Types], tuple[Result, Types]]) -> Result:
    """Calls `translate` with wider variable types until it asks for no more.

    `translate` takes the assumed types, and returns its result and the types that it wants. A
    variable keeps its first type if the kernel is invalid with the wider one: a program may add
    fractions to an integer, and then use it as an index.
    """
    assumed: Types = {}
    refused: Types = {}
    result, wanted = translate(assumed)
    while untried := _untried(wanted, assumed, refused):
        groups = [untried]
        while groups:
            group = groups.pop()
            try:
                result, wanted = translate(assumed | group)
            except TaichiCompilationError:
                smaller = _split(group)
                groups += smaller
                refused |= {} if smaller else group
            else:
                assumed |= group
    return result


def _untried(wanted: Types, assumed: Types, refused: Types) -> Types:
    return {
        key: code
        for key, code in wanted.items()
        if code not in (assumed.get(key), refused.get(key))
    }


def _split(group: Types) -> list[Types]:
    """Splits a failed group in halves by source line, or a single line into its few variables."""
    lines = [
        dict(items) for _, items in itertools.groupby(sorted(group.items()), lambda x: x[0][:2])
    ]
    if len(lines) == 1:
        is_few = 1 < len(group) <= _MOST_TRIES_FOR_A_LINE
        return [{key: code} for key, code in group.items()] if is_few else []
    middle = len(lines) // 2
    return [
        {key: code for line in half for key, code in line.items()}
        for half in (lines[:middle], lines[middle:])
    ]
