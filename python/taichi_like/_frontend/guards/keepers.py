"""Weak references of a sort, to the objects that allow none, such as those with `__slots__`.

A guard refers weakly to the object's keeper. That goes at the first garbage collection that finds
it the object's only owner.
"""

import gc
import sys
from typing import Any

from taichi_like._base.runtime import on_reset

# An object in a cycle always has another owner. Dropping its keeper costs only a translation.
_MOST_KEPT = 1024


class Keeper:
    """It keeps one object alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def references(self) -> int:
        """To the object, with some of this call's own."""
        return sys.getrefcount(self.value)


_UNSHARED = Keeper(object()).references()
_keepers: dict[int, Keeper] = {}
on_reset(_keepers.clear)


def keeper_of(value: Any) -> Keeper:
    """What lives about as long as the program uses the object."""
    _sweep("start", {})
    keeper = _keepers.setdefault(id(value), Keeper(value))
    if len(_keepers) > _MOST_KEPT:
        _keepers.pop(next(iter(_keepers)), None)
    if _sweep not in gc.callbacks:
        gc.callbacks.append(_sweep)
    return keeper


def _sweep(phase: str, details: dict[str, int]) -> None:
    """Young collections come too often for this."""
    if phase == "start" and details.get("generation", 2) == 2:
        for key, keeper in _keepers.copy().items():
            if keeper.references() == _UNSHARED:
                _keepers.pop(key, None)
