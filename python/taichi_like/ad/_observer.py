"""What Tape and FwdMode share: inside them, this thread's kernel calls come here."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._annotations import NdarrayType, Template
from taichi_like._compound import value_type
from taichi_like._dense import Dense
from taichi_like._dtypes import u1
from taichi_like._errors import TaichiRuntimeError
from taichi_like._field import Field
from taichi_like._func import func
from taichi_like._iteration import grouped
from taichi_like._kernel import kernel
from taichi_like._matrix import Vector
from taichi_like._ndarray import ndarray
from taichi_like._ops import static
from taichi_like._runtime import current_context
from taichi_like._scope import require_python_scope, user_location
from taichi_like.ad._returned import marked


@functools.cache
def _filler(is_field: bool, dtype: Any, element: tuple[int, ...]) -> Callable[[Any, Any], None]:
    """The value is an argument, so that a new one compiles nothing."""
    kind: Any = value_type(dtype, element)

    def fill_field(target: Template, value: kind) -> None:
        target.fill(value)  # type: ignore[attr-defined]

    def fill_array(target: NdarrayType, value: kind) -> None:
        for index in grouped(target):
            target[index] = value  # type: ignore[index]

    return kernel(fill_field if is_field else fill_array)


@kernel
def _fill_tensor(target: NdarrayType, value: int) -> None:
    for index in grouped(target):
        target[index] = value  # type: ignore[index]


def fill_unobserved(target: Any, value: int) -> None:
    """Fills a field, an ndarray or a tensor outside any observer, as a capture can record."""
    fill = type(target).fill if isinstance(target, Dense) else _fill_tensor
    _core.call_unobserved(lambda: fill(target, value))


@func
def _copy(target: Template, source: Template, shift: Template) -> None:
    for index in grouped(target):
        if static(any(shift)):  # type: ignore[arg-type]
            target[index] = source[index + Vector(shift)]  # type: ignore[index]
        else:
            target[index] = source[index]  # type: ignore[index]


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


class Observer:
    """Python's side of a differentiator of the core. Fills and copies run as kernels here."""

    _origin = ""
    _is_reverse: bool
    _is_suspended = False  # inside a function whose kernels are not differentiated
    _native: _core.Differentiator

    def __call__(self, launcher: _core.Launcher, args: tuple[Any, ...]) -> Any:
        result = launcher._launch_as(False, None, *args)
        return None if result is None else marked(self._native, result)

    def _run_as_one(self, step: Any, args: tuple[Any, ...]) -> Any:
        """Runs a step that has a gradient of its own, or none."""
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
        """Comes after `method(*args)` has written a field or an ndarray."""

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
                f"{type(other).__name__} of {other._origin}: end that one first"
            )
        self._origin = user_location()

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
        source = ndarray(value_type(target.dtype, target._element), target.shape)
        source.from_numpy(values)
        self._copy(target, source)
