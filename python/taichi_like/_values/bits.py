"""Searches for set bits in integers."""

from typing import Any

from taichi_like import _core
from taichi_like._values.dtypes import BY_CODE, cast_to, exact_value, i32, u32
from taichi_like._values.ops import popcnt, select

_NONE = 0xFFFFFFFF


def ffs(x: Any) -> Any:
    """The position of the lowest bit that is set, counted from 1; 0 if none is. Kernels only."""
    value = _core.value(x)
    one = cast_to(1, BY_CODE[value._type])
    return select(value == 0, 0, cast_to(popcnt(value ^ (value - one)), i32))


def fns(mask: Any, base: Any, offset: Any) -> Any:
    """The position of a set bit of the 32-bit `mask`, searching from bit `base`. Kernels only.

    An `offset` of k finds the k-th one upwards, -k the k-th downwards, and 0 tests `base` alone.
    The result is a u32, which is 0xFFFFFFFF if there is no such bit.
    """
    mask, base, offset = exact_value(mask, u32), cast_to(base, u32), cast_to(offset, i32)
    mask, one = cast_to(mask, u32), u32(1)
    lower = (one << base) - one
    below = cast_to(popcnt(mask & lower), i32)
    is_set = cast_to((mask >> base) & one, i32)
    # The wanted bit has this many set bits below it.
    rank = select(
        offset > 0, below + offset - 1, select(offset < 0, below + is_set + offset, below)
    )
    position = u32(0)
    for step in (16, 8, 4, 2, 1):
        further = position + u32(step)
        fits = cast_to(popcnt(mask & ((one << further) - one)), i32) <= rank
        position = select(fits, further, position)
    exists = (rank >= 0) & (rank < cast_to(popcnt(mask), i32)) & ((offset != 0) | (is_set != 0))
    return select(exists & (base < u32(32)), position, u32(_NONE))
