"""Marks the floats that kernels return under differentiation.

Python arithmetic on them cannot be differentiated. It is reported to the core, which refuses a
later launch that takes such a number as an argument.
"""

from collections.abc import Callable
from typing import Any

from taichi_like import _core

_OPERATIONS = ("add", "sub", "mul", "truediv", "mod", "pow")


class Returned(float):
    """A kernel's result that has a derivative, or a number that Python computed from one."""

    __slots__ = ("_native",)
    _native: _core.Differentiator

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def marked(native: _core.Differentiator, value: Any) -> Any:
    """A kernel's result, in which each float that has a derivative is a Returned."""
    if type(value) is tuple:
        return tuple(marked(native, part) for part in value)
    if type(value) is not float or not native.has_derivative(value):
        return value
    number = Returned(value)
    number._native = native
    return number


def _noting(operation: Callable[..., Any]) -> Callable[..., Any]:
    def apply(self: Returned, *others: Any) -> Any:
        result = operation(self, *others)
        if type(result) is float:
            self._native.note_derived(self, result)
        return marked(self._native, result)

    return apply


for _name in (*_OPERATIONS, *(f"r{name}" for name in _OPERATIONS), "neg", "pos", "abs"):
    setattr(Returned, f"__{_name}__", _noting(getattr(float, f"__{_name}__")))
