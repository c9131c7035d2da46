"""A substitute for weak references to objects that allow none, such as those with `__slots__`.

A guard refers weakly to a `Keeper`, which a global table holds. A garbage-collector callback drops
the keeper once it is the object's only owner.
"""

import gc
import sys
from typing import Any

from taichi_like._base.runtime import on_reset

# An object in a cycle always has another owner. Dropping its keeper costs only a translation.
_MOST_KEPT = 1024


class Keeper:
    """Holds one object on behalf of the guards."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def references(self) -> int:
        """The object's reference count, including this call's temporary references."""
        return sys.getrefcount(self.value)


_UNSHARED = Keeper(object()).references()
_keepers: dict[int, Keeper] = {}
on_reset(_keepers.clear)


def keeper_of(value: Any) -> Keeper:
    """Returns a weakly referenceable object that lives about as long as `value` is in use."""
    _sweep("start", {})
    keeper = _keepers.setdefault(id(value), Keeper(value))
    if len(_keepers) > _MOST_KEPT:
        _keepers.pop(next(iter(_keepers)), None)
    if _sweep not in gc.callbacks:
        gc.callbacks.append(_sweep)
    return keeper


def _sweep(phase: str, details: dict[str, int]) -> None:
    """Drops the unused keepers. It skips young collections, which are too frequent."""
    if phase == "start" and details.get("generation", 2) == 2:
        for key, keeper in _keepers.copy().items():
            if keeper.references() == _UNSHARED:
                _keepers.pop(key, None)
