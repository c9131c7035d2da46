"""The base class of Tape and FwdMode.

While one is open, it is this thread's *launch observer*: kernel calls, fills, copies and element
accesses from Python are routed through it, so that they can be differentiated.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import NotDifferentiableError, TaichiRuntimeError
from taichi_like._base.runtime import current_context
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.annotations import NdarrayType, Template
from taichi_like._frontend.func import func
from taichi_like._frontend.kernel import kernel
from taichi_like._storage.dense import Dense
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import ndarray
from taichi_like._values.dtypes import BY_CODE, u1
from taichi_like._values.iteration import grouped
from taichi_like._values.matrix import Vector
from taichi_like._values.matrix_types import value_type
from taichi_like._values.ops import static
from taichi_like.ad._elements import Entry, Read, Reading, is_current, unfollowed, write
from taichi_like.ad._returned import marked


@functools.cache
def _filler(is_field: bool, dtype: Any, element: tuple[int, ...]) -> Callable[[Any, Any], None]:
    """The value is an argument, so that a new one compiles nothing."""
    kind: Any = value_type(dtype, element)

    def fill_field(target: Template, value: kind) -> None:
        target.fill(value)

    def fill_array(target: NdarrayType, value: kind) -> None:
        for index in grouped(target):
            target[index] = value

    return kernel(fill_field if is_field else fill_array)


@kernel
def _fill_tensor(target: NdarrayType, value: int) -> None:
    for index in grouped(target):
        target[index] = value


def fill_unobserved(target: Any, value: int) -> None:
    """Fills a field, an ndarray or a tensor outside any observer, as a capture can record."""
    fill = type(target).fill if isinstance(target, Dense) else _fill_tensor
    _core.call_unobserved(lambda: fill(target, value))


@func
def _copy(target: Template, source: Template, shift: Template) -> None:
    for index in grouped(target):
        if static(any(shift)):
            target[index] = source[index + Vector(shift)]
        else:
            target[index] = source[index]


@kernel
def _copy_field(target: Template, source: Template, shift: Template) -> None:
    _copy(target, source, shift)


@kernel
def _copy_array(target: NdarrayType, source: NdarrayType, shift: Template) -> None:
    _copy(target, source, shift)


@kernel
def _copy_array_to_field(target: Template, source: NdarrayType, shift: Template) -> None:
    _copy(target, source, shift)


@kernel
def _copy_field_to_array(target: NdarrayType, source: Template, shift: Template) -> None:
    _copy(target, source, shift)


# By whether the target and the source are fields.
_COPIES = {
    (True, True): _copy_field,
    (True, False): _copy_array_to_field,
    (False, True): _copy_field_to_array,
    (False, False): _copy_array,
}


def _flat(value: Any) -> list[Any]:
    return [x for part in value for x in _flat(part)] if type(value) in (list, tuple) else [value]


class Observer:
    """The Python side of a native differentiator. It turns fills and copies into kernels."""

    _origin = ""
    _is_reverse: bool
    _is_suspended = False  # inside a function whose kernels are not differentiated
    _native: _core.Differentiator
    # The (grid id, index) of each element that was read as a whole vector since the last launch. An
    # index of None means any arithmetic on that grid's vectors. Each launch makes a new set, so its
    # identity also serves as a timestamp.
    _whole_reads: set[tuple[int, tuple[int, ...] | None]]

    def __call__(self, launcher: _core.Launcher, args: tuple[Any, ...]) -> Any:
        if Read in map(type, args) and not self._is_suspended:
            self._refuse_read("is passed to a kernel")
        self._whole_reads = set()
        result = launcher._launch_as(False, None, *args)
        return None if result is None else marked(self._native, result)

    def _refuse_read(self, what: str) -> NoReturn:
        raise NotDifferentiableError(
            f"{user_location()}: a value that Python read from an element with a derivative {what}"
            f", which the {type(self).__name__} of {self._origin} cannot follow. Read the element "
            "in a kernel; or, to make the value a constant, take float() of each number"
        )

    def _follows(self, grid: Dense) -> bool:
        is_followed = not self._is_suspended and not grid.dtype._is_quantised
        return is_followed and self._native.follows(grid._storage)

    def _read(self, grid: Dense, index: tuple[int, ...], numbers: Any) -> Any:
        """Wraps an element's entries in numbers that record where they were read."""
        if not self._follows(grid) or not all(map(math.isfinite, numbers)):
            return numbers
        return [
            Read.of(x, [(Reading(Entry(grid, index, k), x, self._whole_reads), 1)])
            for k, x in enumerate(numbers)
        ]

    def _as_operand(self, grid: Dense, index: tuple[int, ...], numbers: list[Any]) -> list[Any]:
        """Marks the numbers untracked if the element was read whole, as in `v / v.norm()`."""
        if self._follows(grid):
            self._whole_reads.add((id(grid), None))
        if (id(grid), index) not in self._whole_reads:
            return numbers
        return [unfollowed(x) if type(x) is Read else x for x in numbers]

    def _note_whole_read(self, grid: Dense, index: tuple[int, ...]) -> None:
        if self._follows(grid):
            self._whole_reads |= {(id(grid), index), (id(grid), None)}

    def _store(
        self,
        grid: Dense,
        index: tuple[int, ...],
        first: int,
        count: int,
        given: Any,
        is_whole: bool,
    ) -> bool:
        """Writes the entries through kernels if any has a derivative. True if it did."""
        if self._is_suspended or not grid.dtype._is_float:
            return False
        parts = _flat(given)
        parts = parts * count if len(parts) == 1 else parts
        entries = [Entry(grid, index, first + k) for k in range(count)]
        followed = [(entry, x) for entry, x in zip(entries, parts, strict=False) if type(x) is Read]
        if not followed:
            if is_whole and (id(grid), None) in self._whole_reads:
                self._refuse_read("is computed with as a whole vector, and written back")
            return False
        moment = self._whole_reads
        if not all(is_current(number, moment) for _, number in followed):
            self._refuse_read("is written after a launch, another write, or work on a whole vector")
        constants = [
            (e, Read.of(x, [])) for e, x in zip(entries, parts, strict=True) if type(x) is not Read
        ]
        write(followed + constants)
        self._whole_reads = moment  # those launches changed only the element
        return True

    def _run_as_one(self, step: Any, args: tuple[Any, ...]) -> Any:
        """Records a step that has a custom gradient, or none, as a single call."""
        results = []
        backward = None if step._is_constant else lambda: step.grad(*args)
        was_suspended = self._is_suspended
        self._is_suspended |= self._is_reverse or step._is_constant
        try:
            self._native.run_as_one(lambda: results.append(step._forward(*args)), backward)
        finally:
            self._is_suspended = was_suspended
        return results[0]

    def _note_host_write(self, method: Callable[..., None], *args: Any) -> None:
        """Called after `method(*args)` has written a field or an ndarray from the host."""

    def _begin(self, begin: Callable[..., Any], *options: Any) -> Any:
        try:
            return begin(current_context(), self._origin, *options)
        except ValueError as error:
            raise TaichiRuntimeError(f"{self._origin}: {error}") from None

    def _require_alone(self) -> None:
        require_python_scope(f"ti.ad.{type(self).__name__}")
        if (other := _core.launch_observer()) is not None:
            raise TaichiRuntimeError(
                f"{user_location()}: a {type(self).__name__} cannot begin inside the "
                f"{type(other).__name__} of {other._origin}: end that one first. For a force "
                "that is differentiated in turn, use ti.ad.gradient inside a kernel"
            )
        self._origin = user_location()
        self._whole_reads = set()

    def _fill(self, target: Any, entries: list[Any]) -> None:
        element = target._element
        if not target.dtype._is_float:  # an integer argument would refuse a float
            entries = [*map(bool if target.dtype is u1 else int, entries)]
        columns = element[-1] if element else 1
        rows = [entries[k : k + columns] for k in range(0, len(entries), columns)]
        fill = _filler(isinstance(target, Field), target.dtype, element)
        fill(target, (entries[0], entries, rows)[len(element)])

    def _copy(self, target: Dense, source: Dense) -> None:
        lowest = zip(target._lowest_index(), source._lowest_index(), strict=True)
        shift = tuple(theirs - ours for ours, theirs in lowest)
        _COPIES[isinstance(target, Field), isinstance(source, Field)](target, source, shift)

    def _copy_from_host(self, target: Dense, values: np.ndarray) -> None:
        source = ndarray(value_type(BY_CODE[target.dtype._code], target._element), target.shape)
        source.from_numpy(values)
        self._copy(target, source)
