"""`Varying`: a proxy for a Python number, vector or array that changes between launches.

It lets a kernel take such a value as a hidden argument, instead of compiling again for each value.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.scope import is_traced
from taichi_like._core import Expr

_FORM = ("dtype", "get_shape", "m", "n", "ndim", "shape", "size")  # these never vary


def _operators(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def apply(own: "Varying", other: Any, is_reflected: bool) -> Any:
        first: Any = own
        if type(other) is Expr or (is_traced(other) and not isinstance(own.value, np.ndarray)):
            # A number times a list repeats the list.
            first = own._as_operand() if type(other) is Expr or not own.is_scalar else own.pin()
        operands = (other, first) if is_reflected else (first, other)
        return own.derive(function, *operands) if first is own else function(*operands)

    return lambda a, b: apply(a, b, False), lambda a, b: apply(a, b, True)


def _call_method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


class Varying:
    """Replaces the value while a kernel is translated. It is never passed to the user's code.

    Python arithmetic on it is recorded, and repeated before each launch in Python's precision. When
    it meets a run-time value, it becomes a hidden kernel argument. Any other use *pins* it, which
    specialises the kernel for its current value.
    """

    __array_ufunc__ = None

    def __init__(self, reads: Any, slot: int, value: Any, name: str) -> None:
        self._reads = reads
        self.slot = slot
        self.value = value
        self.name = name
        self.is_scalar = isinstance(value, int | float | np.number)
        self.is_pinned = False

    def pin(self) -> Any:
        """Specialises the kernel for the current value, and returns that value."""
        return self._reads.pin_varying(self)

    def derive(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a pure function now, and records the call to be repeated before each launch."""
        return self._reads.derive(function, args, kwargs)

    def as_type(self, dtype: Any) -> Any:
        """A scalar as a hidden argument of this type, or pinned if it cannot be one."""
        return self._reads.hidden_argument(self, dtype)

    def _as_operand(self) -> Any:
        return self._reads.hidden_operand(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.value, name)
        if name in _FORM:
            return found
        return VaryingMethod(self, name) if callable(found) else self.derive(getattr, self, name)

    def __getitem__(self, key: Any) -> Any:
        if is_traced(key):
            return (self.pin() if isinstance(self.value, np.ndarray) else _core.value(self))[key]
        return self.derive(operator.getitem, self, key)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.derive(list, self))

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return self.derive(bool, self)

    def __index__(self) -> int:
        operator.index(self.value)  # a float is not pinned just to be refused
        return operator.index(self.pin())

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pin(), dtype)

    def __format__(self, spec: str) -> str:
        return format(self.pin(), spec)

    def __str__(self) -> str:
        return str(self.pin())

    def __repr__(self) -> str:
        return repr(self.pin())

    def __neg__(self) -> Any:
        return self.derive(operator.neg, self)

    def __pos__(self) -> Any:
        return self.derive(operator.pos, self)

    def __abs__(self) -> Any:
        return self.derive(operator.abs, self)

    def __invert__(self) -> Any:
        return self.derive(operator.invert, self)

    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __mul__, __rmul__ = _operators(operator.mul)
    __matmul__, __rmatmul__ = _operators(operator.matmul)
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__ = _operators(operator.mod)
    __pow__, __rpow__ = _operators(operator.pow)
    __and__, __rand__ = _operators(operator.and_)
    __or__, __ror__ = _operators(operator.or_)
    __xor__, __rxor__ = _operators(operator.xor)
    __lshift__, __rlshift__ = _operators(operator.lshift)
    __rshift__, __rrshift__ = _operators(operator.rshift)
    __eq__, __ne__ = _operators(operator.eq)[0], _operators(operator.ne)[0]
    __lt__, __gt__ = _operators(operator.lt)
    __le__, __ge__ = _operators(operator.le)

    def __hash__(self) -> int:
        return hash(self.pin())


class VaryingMethod:
    """A method of a varying vector or array, such as `self.direction.normalized`."""

    def __init__(self, owner: Varying, name: str) -> None:
        self.owner = owner
        self.name = name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        owner = self.owner
        if self.name == "cast" or is_traced((*args, *kwargs.values())):
            is_matrix = not owner.is_scalar and not isinstance(owner.value, np.ndarray)
            method = getattr(_core.value(owner) if is_matrix else owner.pin(), self.name)
            return method(*args, **kwargs)
        return owner.derive(_call_method, owner, self.name, *args, **kwargs)


def present(value: Any) -> Any:
    """Replaces each Varying in the value by its current value, without pinning it."""
    kind = type(value)
    if kind is Varying:
        return value.value
    if (kind is list or kind is tuple) and holds_varying(value):
        return kind(map(present, value))
    return value


def holds_varying(value: Any) -> bool:
    """Whether the value is a Varying, or a list or a tuple with one in it."""
    kind = type(value)
    return kind is Varying or ((kind is list or kind is tuple) and any(map(holds_varying, value)))
