"""Quantised types: numbers that take only a few bits in a field."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from taichi_like._base.errors import BadValueError, TaichiTypeError
from taichi_like._values import dtypes
from taichi_like._values.dtypes import NUMBERS, DataType, f64, peek_dtype

# A sum of two of them must fit in an i64.
_MOST_FIXED_BITS = 62


class QuantType(DataType):
    """A quantised type. Outside a field's memory, it behaves as its compute type."""

    _is_quantised = True

    def __init__(
        self, kind: str, bits: int, signed: bool, compute: str, exponent_bits: int, scale: float
    ) -> None:
        super().__init__(compute)
        self._facts: tuple[Any, ...] = kind, bits, signed, compute, exponent_bits, scale
        self._kind, self._bits, self._is_signed = kind, bits, signed
        self._exponent_bits, self._scale = exponent_bits, scale
        self._compute = getattr(dtypes, compute)
        size = f"exp={exponent_bits}, frac={bits}" if kind == "float" else f"bits={bits}"
        step = f", scale={scale!r}" if kind == "fixed" else ""
        self._name = f"quant.{kind}({size}, signed={signed}{step}, compute={compute})"

    def __call__(self, *values: Any, **named: Any) -> Any:
        raise TaichiTypeError(
            f"only a field can hold {self}: store the value in one, or convert it with "
            f"ti.{self._compute}(...)"
        )

    def _entry(self, position: int) -> "QuantType":
        return self

    def _limits(self) -> tuple[float, float]:
        """The least and the greatest number that Python may store."""
        digits = self._bits - self._is_signed
        if self._kind == "int":
            return -(self._is_signed << digits), (1 << digits) - 1
        if self._kind == "fixed":
            highest = self._scale * 2.0**digits
        elif self._exponent_bits == (11 if self._compute is f64 else 8):
            highest = math.inf
        else:
            highest = 2.0 ** (2 ** (self._exponent_bits - 1) + 1)
        return -highest if self._is_signed else 0, highest


class MixedQuantType(QuantType):
    """The type of a vector or matrix field whose entries have different quantised types."""

    def __init__(self, entries: Sequence[QuantType]) -> None:
        if len({entry._is_float for entry in entries}) != 1:
            raise TaichiTypeError(
                f"the entries must be all integers or all real, not {entries}: use a struct field"
            )
        widest = max(entries, key=lambda entry: (entry._numpy.itemsize, entry._is_signed))
        compute = widest._compute._name
        self._entries = [described((*e._facts[:3], compute, *e._facts[4:])) for e in entries]
        vars(self).update(vars(widest), _facts=("mixed", *(e._facts for e in self._entries)))
        self._name = str(self._entries)

    def _entry(self, position: int) -> QuantType:
        return self._entries[position]

    def _limits(self) -> tuple[float, float]:
        lows, highs = zip(*(entry._limits() for entry in self._entries), strict=True)
        return min(lows), max(highs)


@functools.cache
def described(facts: tuple[Any, ...]) -> Any:
    """The one type that has these `_facts`."""
    return (
        MixedQuantType([*map(described, facts[1:])]) if facts[0] == "mixed" else QuantType(*facts)
    )


def _count(number: Any, what: str, lowest: int, highest: int, compute: DataType) -> int:
    if not hasattr(number, "__index__") or not lowest <= operator.index(number) <= highest:
        raise BadValueError(
            f"with the compute type {compute}, {what} must be an integer from {lowest} to "
            f"{highest}, not {number!r}"
        )
    return operator.index(number)


def _compute_type(compute: Any, default: Any) -> DataType:
    dtype = peek_dtype(default if compute is None else compute)
    if dtype._is_float != (default is float) or dtype._is_quantised or dtype is dtypes.u1:
        wanted = (
            "a float type such as ti.f32" if default is float else "an integer type such as ti.i32"
        )
        raise TaichiTypeError(f"the compute type must be {wanted}, not {dtype}")
    return dtype


def integer_type(bits: Any, signed: Any, compute: Any) -> QuantType:
    """Checks the arguments of `ti.types.quant.int`."""
    dtype = _compute_type(compute, int if signed else dtypes.uint)
    bits = _count(bits, "bits", 1, 8 * dtype._numpy.itemsize, dtype)
    return described(("int", bits, bool(signed), dtype._name, 0, 1.0))


def fixed_type(bits: Any, signed: Any, max_value: Any, compute: Any, scale: Any) -> QuantType:
    """Checks the arguments of `ti.types.quant.fixed`."""
    dtype = _compute_type(compute, float)
    bits = _count(bits, "bits", 1, _MOST_FIXED_BITS, dtype)
    name, given = ("max_value", max_value) if scale is None else ("scale", scale)
    if not isinstance(given, NUMBERS) or not 0 < given < math.inf:
        raise BadValueError(f"{name} must be a positive number, not {given!r}")
    step = float(given) / 2 ** (bits - bool(signed)) if scale is None else float(given)
    return described(("fixed", bits, bool(signed), dtype._name, 0, step))


def float_type(exp: Any, frac: Any, signed: Any, compute: Any) -> QuantType:
    """Checks the arguments of `ti.types.quant.float`."""
    dtype = _compute_type(compute, float)
    exponent_bits, mantissa_bits = (11, 52) if dtype is f64 else (8, 23)
    exp = _count(exp, "exp", 1, exponent_bits, dtype)
    frac = _count(frac, "frac", 1, mantissa_bits + bool(signed), dtype)
    return described(("float", frac, bool(signed), dtype._name, exp, 1.0))
