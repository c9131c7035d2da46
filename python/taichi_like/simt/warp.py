"""Cooperation among the 32 threads, or lanes, of a CUDA warp.

Bit k of a `mask` selects lane k, and every selected lane must make the same call.
"""

from typing import Any

from taichi_like import _core
from taichi_like._values.dtypes import DataType, cast_to, f32, i32, u32
from taichi_like.simt._operands import require_cuda, truth, word

__all__ = [
    "active_mask",
    "all_nonzero",
    "any_nonzero",
    "ballot",
    "match_all",
    "match_any",
    "shfl_down_f32",
    "shfl_down_i32",
    "shfl_sync_f32",
    "shfl_sync_i32",
    "shfl_up_f32",
    "shfl_up_i32",
    "shfl_xor_f32",
    "shfl_xor_i32",
    "sync",
    "unique",
]


def _vote(name: str, kind: str, mask: Any, predicate: Any) -> _core.Expr:
    require_cuda(f"ti.simt.warp.{name}")
    return _core.simt(kind, (word(mask), truth(predicate)))


def _match(kind: str, mask: Any, value: Any) -> _core.Expr:
    require_cuda(f"ti.simt.warp.{kind}")
    return cast_to(_core.simt(kind, (word(mask), word(value))), u32)


def _shuffle(name: str, kind: str, dtype: DataType, mask: Any, val: Any, lane: Any) -> _core.Expr:
    require_cuda(f"ti.simt.warp.{name}_{dtype}")
    moved = _core.simt(kind, (word(mask), cast_to(val, dtype), word(lane)))
    return _core.bit_cast(moved, dtype._code)


def all_nonzero(mask: Any, predicate: Any) -> Any:
    """1 if the predicate holds in every lane, else 0."""
    return _vote("all_nonzero", "warp_all", mask, predicate)


def any_nonzero(mask: Any, predicate: Any) -> Any:
    """1 if the predicate holds in some lane, else 0."""
    return _vote("any_nonzero", "warp_any", mask, predicate)


def unique(mask: Any, predicate: Any) -> Any:
    """1 if the predicate holds in every lane or in none, else 0."""
    return _vote("unique", "warp_uniform", mask, predicate)


def ballot(predicate: Any) -> Any:
    """The lanes of the whole warp in which the predicate holds, as the bits of an i32."""
    return _vote("ballot", "ballot", -1, predicate)


def match_any(mask: Any, value: Any) -> Any:
    """The lanes that have the same 32-bit integer as this one, as a u32."""
    return _match("match_any", mask, value)


def match_all(mask: Any, val: Any) -> Any:
    """The mask if all its lanes have the same 32-bit integer, else 0."""
    return _match("match_all", mask, val)


def shfl_sync_i32(mask: Any, val: Any, offset: Any) -> Any:
    """The value of lane `offset`."""
    return _shuffle("shfl_sync", "shuffle", i32, mask, val, offset)


def shfl_sync_f32(mask: Any, val: Any, offset: Any) -> Any:
    """The value of lane `offset`."""
    return _shuffle("shfl_sync", "shuffle", f32, mask, val, offset)


def shfl_up_i32(mask: Any, val: Any, offset: Any) -> Any:
    """The value of the lane `offset` below; this lane's own if there is none."""
    return _shuffle("shfl_up", "shuffle_up", i32, mask, val, offset)


def shfl_up_f32(mask: Any, val: Any, offset: Any) -> Any:
    """The value of the lane `offset` below; this lane's own if there is none."""
    return _shuffle("shfl_up", "shuffle_up", f32, mask, val, offset)


def shfl_down_i32(mask: Any, val: Any, offset: Any) -> Any:
    """The value of the lane `offset` above; this lane's own if there is none."""
    return _shuffle("shfl_down", "shuffle_down", i32, mask, val, offset)


def shfl_down_f32(mask: Any, val: Any, offset: Any) -> Any:
    """The value of the lane `offset` above; this lane's own if there is none."""
    return _shuffle("shfl_down", "shuffle_down", f32, mask, val, offset)


def shfl_xor_i32(mask: Any, val: Any, offset: Any) -> Any:
    """The value of the lane whose number differs from this one's in the bits of `offset`."""
    return _shuffle("shfl_xor", "shuffle_xor", i32, mask, val, offset)


def shfl_xor_f32(mask: Any, val: Any, offset: Any) -> Any:
    """The value of the lane whose number differs from this one's in the bits of `offset`."""
    return _shuffle("shfl_xor", "shuffle_xor", f32, mask, val, offset)


def active_mask() -> Any:
    """The lanes that are here together, as a u32."""
    require_cuda("ti.simt.warp.active_mask")
    return cast_to(_core.simt("active_mask", ()), u32)


def sync(mask: Any) -> None:
    """Waits for the lanes, and then sees what they wrote."""
    require_cuda("ti.simt.warp.sync")
    _core.simt("warp_sync", (word(mask),))
