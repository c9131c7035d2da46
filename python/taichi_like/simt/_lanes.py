"""Moves values of any type between the lanes of a warp, and combines them across lanes.

A *tile* here is an aligned run of 2 ** log2_size lanes. Every live lane must make the same calls.
"""

from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiTypeError
from taichi_like._core import Expr
from taichi_like._values.dtypes import INTEGERS, cast_to, dtype_of, f16, i32, u16, u32, u64
from taichi_like._values.ops import bit_cast, select
from taichi_like.simt._operands import truth, word

LOG2_LANES = 5
LANES = 1 << LOG2_LANES

Combine = Callable[[Any, Any], Any]


def lane() -> Expr:
    """This thread's number in its warp."""
    return _core.simt("thread_in_block", ()) & (LANES - 1)


def tile_size(log2_size: Any) -> int:
    """The lanes of a tile."""
    if not isinstance(log2_size, INTEGERS) or not 0 <= log2_size <= LOG2_LANES:
        raise TaichiTypeError(
            f"log2_size is a compile-time integer from 0 to {LOG2_LANES}, not {log2_size!r}"
        )
    return 1 << int(log2_size)


def moved(kind: str, value: Any, other_lane: Any) -> Expr:
    """Another lane's value, by one of the IR's shuffles. Each moves 32 bits."""
    value, other_lane = _core.value(value), word(other_lane)
    dtype = dtype_of(value)

    def move(bits: Expr) -> Expr:
        return _core.simt(kind, (word(-1), bits, other_lane))

    if value._shape:
        return _core.value([moved(kind, part, other_lane) for part in value])
    if dtype is f16:
        return bit_cast(moved(kind, bit_cast(value, u16), other_lane), f16)
    if dtype._numpy.itemsize < 4:
        return cast_to(move(cast_to(value, i32)), dtype)
    if dtype._numpy.itemsize == 4:
        return bit_cast(move(value), dtype)
    bits = bit_cast(value, u64)
    low, high = (cast_to(bit_cast(move(cast_to(x, u32)), u32), u64) for x in (bits, bits >> 32))
    return bit_cast(low | (high << 32), dtype)


def votes(predicate: Any) -> Expr:
    """The lanes in which the predicate holds, as the bits of a u32."""
    return bit_cast(_core.simt("ballot", (word(-1), truth(predicate))), u32)


def tile_mask(size: int) -> Expr:
    """The lanes of this lane's tile, as the bits of a u32."""
    return u32((1 << size) - 1) << cast_to(lane() & -size, u32)


def reduced(value: Any, combine: Combine, size: int) -> Expr:
    """The whole tile's values combined, in every lane. `combine` must be commutative too."""
    value = _core.value(value)
    dtype, distance = dtype_of(value), size
    while distance := distance // 2:
        value = cast_to(combine(value, moved("shuffle_xor", value, distance)), dtype)
    return value


def scanned(value: Any, combine: Combine, size: int, behind: Expr | None = None) -> Expr:
    """This lane's value, combined with those of the `behind` lanes before it.

    By default, those are all the earlier lanes of its tile.
    """
    value = _core.value(value)
    dtype, distance = dtype_of(value), 1
    behind = lane() & (size - 1) if behind is None else behind
    while distance < size:
        both = cast_to(combine(moved("shuffle_up", value, distance), value), dtype)
        value = select(behind >= distance, both, value)
        distance *= 2
    return value


def shifted(inclusive: Expr, first: Any, size: int) -> Expr:
    """Makes an inclusive scan exclusive. A tile's first lane gets `first`."""
    return select((lane() & (size - 1)) == 0, first, moved("shuffle_up", inclusive, 1))
