"""Turns the arrays that a kernel finds in objects and globals into hidden parameters.

Only those that the kernel touches are passed, however many the objects hold. A launch finds them
again through its guards, so one translation serves every object of the same kind.
"""

from typing import Any

from taichi_like._frontend.annotations import NdarrayType
from taichi_like._frontend.guards.reads import Reads
from taichi_like._frontend.parameters import Array, form_of
from taichi_like._storage.ndarray import ArrayArgument, Ndarray

_ANY_ARRAY = NdarrayType()


class HiddenArrays:
    """The hidden array parameters of one translation, in the order of their first use."""

    def __init__(self, kernel: str, reads: Reads, later: list[tuple[str | int, bool]]) -> None:
        self._kernel = kernel
        self._reads = reads
        self._later = later
        self._arguments: dict[int, ArrayArgument] = {}
        self.found: list[tuple[Array, Any]] = []  # each with the array of this launch

    def argument_for(
        self, array: Any, name: str, annotation: NdarrayType = _ANY_ARRAY
    ) -> ArrayArgument:
        """The array as the kernel sees it. `name` serves if the guards know none."""
        argument = self._arguments.get(id(array))
        if argument is None:
            name = self._reads.name_of(array) or name
            parameter = Array(self._kernel, name, annotation)
            form = parameter.examine(array)
            self._reads.hidden_array(array, form, None if isinstance(array, Ndarray) else form_of)
            self._later.append((len(self.found), False))
            argument = ArrayArgument(name, form, annotation.boundary == "clamp", len(self.found))
            self._arguments[id(array)] = argument
            self.found.append((parameter, array))
        return argument

    def extents_of(self, array: Ndarray) -> tuple[Any, ...]:
        """An ndarray's shape: run-time values, unless the translation has failed with those."""
        if self._reads.take_freedom():
            return self.argument_for(array, "ndarray").shape
        return self._reads.pinned(self._reads.computed(array, "shape", array.shape))
