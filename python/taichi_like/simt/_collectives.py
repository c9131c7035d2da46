"""Reductions, scans and ranks over a CUDA block: within each warp, and then across the warps."""

from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiTypeError
from taichi_like._values import monoids
from taichi_like._values.dtypes import INTEGERS, cast_to, i32, u32
from taichi_like._values.ops import popcnt, select
from taichi_like.simt import _lanes
from taichi_like.simt._operands import require_cuda
from taichi_like.simt._shared_array import SharedArray


def _warps_of(block_dim: Any) -> int:
    require_cuda("a reduction or a scan over a block")
    if not isinstance(block_dim, INTEGERS) or block_dim <= 0 or block_dim % _lanes.LANES:
        raise TaichiTypeError(
            f"block_dim is a compile-time multiple of {_lanes.LANES}, not {block_dim!r}"
        )
    return int(block_dim) // _lanes.LANES


def _thread() -> _core.Expr:
    return _core.simt("thread_in_block", ())


def _store_if(condition: Any, place: Any, value: Any) -> None:
    _core.begin_if(condition)
    _core.store(place, value)
    _core.end_if()


def _wait() -> None:
    _core.simt("block_sync", ())


def _by_warp(value: Any, block_dim: int, op: Any, dtype: Any) -> tuple[Any, list[Any]]:
    """Each thread's inclusive scan within its warp, and the running totals of the warps."""
    warps = _warps_of(block_dim)
    own = _lanes.scanned(cast_to(value, dtype), op, _lanes.LANES)
    if warps == 1:
        return own, [_lanes.moved("shuffle", own, _lanes.LANES - 1)]
    shared = SharedArray(warps, dtype)
    _wait()  # in a loop, other warps may still be reading the last totals
    _store_if(_lanes.lane() == _lanes.LANES - 1, shared[_thread() >> _lanes.LOG2_LANES], own)
    _wait()
    totals = [_core.value(shared[0])]
    for warp in range(1, warps):
        totals.append(cast_to(op(totals[-1], _core.value(shared[warp])), dtype))
    return own, totals


def _of_earlier_warps(totals: list[Any]) -> Any:
    """Undefined in the first warp."""
    warp, found = _thread() >> _lanes.LOG2_LANES, totals[0]
    for number, total in enumerate(totals[1:-1], 2):
        found = select(warp == number, total, found)
    return found


def scan_with_total(
    value: Any, block_dim: int, op: Any, identity: Any, dtype: Any
) -> tuple[Any, Any]:
    """The exclusive scan, and the whole block's total."""
    own, totals = _by_warp(value, block_dim, op, dtype)
    identity = cast_to(identity, dtype)
    earlier = select(_thread() < _lanes.LANES, identity, _of_earlier_warps(totals))
    return cast_to(op(earlier, _lanes.shifted(own, identity, _lanes.LANES)), dtype), totals[-1]


def reduce_all(value: Any, block_dim: int, op: Any, dtype: Any) -> Any:
    """Combines all threads' values in order, with the associative func `op`, for each one."""
    return _by_warp(value, block_dim, op, dtype)[1][-1]


def inclusive_scan(value: Any, block_dim: int, op: Any, dtype: Any) -> Any:
    """Combines the values of the earlier threads and this one, with the associative func `op`."""
    own, totals = _by_warp(value, block_dim, op, dtype)
    return select(_thread() < _lanes.LANES, own, cast_to(op(_of_earlier_warps(totals), own), dtype))


def exclusive_scan(value: Any, block_dim: int, op: Any, identity: Any, dtype: Any) -> Any:
    """Combines the values of the earlier threads. Thread 0 gets `identity`."""
    return scan_with_total(value, block_dim, op, identity, dtype)[0]


_SCOPES = {
    "reduce_all": "the whole block, in each thread",
    "inclusive": "this thread and the earlier ones",
    "exclusive": "the earlier threads",
}


def of_operation(name: str) -> Callable[[Any, int, Any], Any]:
    """The function that a name such as "exclusive_min" stands for."""
    kind, _, operation = name.rpartition("_")
    monoid = monoids.BY_NAME[operation]

    def apply(value: Any, block_dim: int, dtype: Any) -> Any:
        if kind == "exclusive":
            return exclusive_scan(value, block_dim, monoid.combine, monoid.identity(dtype), dtype)
        whole = reduce_all if kind == "reduce_all" else inclusive_scan
        return whole(value, block_dim, monoid.combine, dtype)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = f"The {monoid.noun} over {_SCOPES[kind]}."
    return apply


def peers_of(digit: Any, bits: int) -> _core.Expr:
    """The lanes of this warp that have the same digit, as the bits of a u32."""
    peers = ~u32(0)
    for bit in range(bits):
        is_set = (digit >> bit) & 1
        voters = _lanes.votes(is_set)
        peers = peers & select(is_set, voters, ~voters)
    return peers


def radix_rank_match_atomic_or(
    key: Any,
    block_dim: int,
    radix_bits: int,
    bit_start: Any,
    num_bits: int,
    bins: SharedArray,
    excl_prefix: SharedArray,
) -> Any:
    """The place that this thread's key takes when the block's keys are stably sorted by one digit.

    The digit is the `num_bits` bits of the u32 `key` from `bit_start` on. `block_dim` must be
    `2 ** radix_bits`. The shared arrays get the count of each digit, and that of all lower digits.
    """
    warps = _warps_of(block_dim)
    if block_dim != 1 << radix_bits or num_bits > radix_bits:
        raise TaichiTypeError("block_dim must be 2 ** radix_bits, and num_bits at most radix_bits")
    thread, warp = _thread(), _thread() >> _lanes.LOG2_LANES
    digit = cast_to(cast_to(key, u32) >> cast_to(bit_start, u32), i32) & ((1 << num_bits) - 1)
    counts = SharedArray((warps, block_dim), i32)
    _wait()
    for each in range(warps):
        counts[each, thread] = 0
    _wait()
    peers = peers_of(digit, num_bits)
    ahead = cast_to(popcnt(peers & ((u32(1) << cast_to(_lanes.lane(), u32)) - u32(1))), i32)
    _store_if(ahead == 0, counts[warp, digit], cast_to(popcnt(peers), i32))
    _wait()
    # Here each thread looks after one digit.
    total = i32(0)
    for each in range(warps):
        own = _core.value(counts[each, thread])
        counts[each, thread], total = total, total + own
    bins[thread] = total
    excl_prefix[thread] = exclusive_scan(total, block_dim, monoids.ADD.combine, 0, i32)
    _wait()
    return excl_prefix[digit] + counts[warp, digit] + ahead
