"""Detects the Python numbers that keep changing, by comparing a kernel's translations."""

import collections
import enum
import logging
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

# An integer with only two values is often a mode or a buffer index, and is worth specialising for.
_MOST_INTEGER_VALUES = 2
_MOST_SETTINGS_KEPT = 8
_TRANSLATIONS_BEFORE_WARNING = 32


class Freedom(enum.IntEnum):
    """Which changing values a translation may turn into hidden arguments."""

    NONE = 0
    FLOATS = 1
    ALL = 2


def _is_integer(value: Any) -> bool:
    return (
        value.dtype.kind != "f" if isinstance(value, np.ndarray | np.number) else type(value) is int
    )


def _token(value: Any) -> Hashable:
    return hash(value.tobytes()) if isinstance(value, np.ndarray) else repr(value)


class History:
    """The values that one kernel has been specialised for, keyed by their names in the source."""

    def __init__(self, kernel: str) -> None:
        self._kernel = kernel
        # The Python functions that forced a changing number to be pinned, each with its Formula.
        self.formulas: dict[types.CodeType, Any] = {}
        self._changing: set[str] = set()
        self._seen: dict[Hashable, dict[str, set[Hashable]]] = {}
        self._latest: dict[str, Hashable] = {}
        self._recompiles: collections.Counter[str] = collections.Counter()

    def varies(self, name: str, value: Any, freedom: Freedom) -> bool:
        """Whether the number or the array should be an argument."""
        if name not in self._changing:
            return False
        return freedom >= (Freedom.ALL if _is_integer(value) else Freedom.FLOATS)

    def learn(self, setting: Hashable, fixed: dict[str, Any]) -> bool:
        """Records the values that a translation is specialised for. Returns True if more now vary.

        Only translations with the same `setting` are compared: simulations of different sizes
        differ in many numbers that never change during a run.
        """
        seen = self._seen[setting] = self._seen.pop(setting, {})
        if len(self._seen) > _MOST_SETTINGS_KEPT:
            self._seen.pop(next(iter(self._seen)), None)
        known = len(self._changing)
        for name, value in fixed.items():
            token = _token(value)
            if name in self._changing:
                self._count_recompile(name, token)
                continue
            tokens = seen.setdefault(name, set())
            tokens.add(token)
            if len(tokens) > (_MOST_INTEGER_VALUES if _is_integer(value) else 1):
                self._changing.add(name)
        return len(self._changing) > known

    def _count_recompile(self, name: str, token: Hashable) -> None:
        if self._latest.get(name) == token:
            return
        self._latest[name] = token
        self._recompiles[name] += 1
        if self._recompiles[name] == _TRANSLATIONS_BEFORE_WARNING:
            logging.getLogger("taichi_like").warning(
                f"the kernel {self._kernel} has been compiled for {_TRANSLATIONS_BEFORE_WARNING} "
                f"values of `{name}`, which it needs while compiling. To compile it once, keep "
                "that value out of ti.static, shapes and plain Python functions of run-time values"
            )
