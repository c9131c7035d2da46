"""Cooperation among the 32 lanes of a subgroup, which is a CUDA warp, on values of any type.

Every lane must make the same call. A function whose name ends in `_tiled` takes a last argument
`log2_size`, and works on each aligned run of `2 ** log2_size` lanes apart.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiTypeError
from taichi_like._values import monoids
from taichi_like._values.dtypes import INTEGERS, cast_to, dtype_of, i32, u32, u64
from taichi_like._values.ops import clz, select
from taichi_like.simt import _lanes
from taichi_like.simt._operands import require_cuda, truth, word

__all__ = [
    "all_equal", "all_equal_tiled", "all_true", "all_true_tiled", "any_true", "any_true_tiled",
    "ballot", "ballot_first_n", "bitonic_sort_kv", "bitonic_sort_kv_tiled", "broadcast",
    "broadcast_first", "elect", "exclusive_add", "exclusive_add_tiled", "exclusive_and",
    "exclusive_and_tiled", "exclusive_max", "exclusive_max_tiled", "exclusive_min",
    "exclusive_min_tiled", "exclusive_mul", "exclusive_mul_tiled", "exclusive_or",
    "exclusive_or_tiled", "exclusive_xor", "exclusive_xor_tiled", "group_size", "inclusive_add",
    "inclusive_add_tiled", "inclusive_and", "inclusive_and_tiled", "inclusive_max",
    "inclusive_max_tiled", "inclusive_min", "inclusive_min_tiled", "inclusive_mul",
    "inclusive_mul_tiled", "inclusive_or", "inclusive_or_tiled", "inclusive_xor",
    "inclusive_xor_tiled", "invocation_id", "lanemask_eq", "lanemask_ge", "lanemask_gt",
    "lanemask_le", "lanemask_lt", "log2_group_size", "mem_fence", "reduce_add", "reduce_add_tiled",
    "reduce_all_add", "reduce_all_add_tiled", "reduce_all_max", "reduce_all_max_tiled",
    "reduce_all_min", "reduce_all_min_tiled", "reduce_max", "reduce_max_tiled", "reduce_min",
    "reduce_min_tiled", "segmented_reduce_add", "segmented_reduce_add_tiled",
    "segmented_reduce_max", "segmented_reduce_max_tiled", "segmented_reduce_min",
    "segmented_reduce_min_tiled", "shuffle", "shuffle_down", "shuffle_up", "shuffle_xor", "sync",
]  # fmt: skip

_Function = Callable[..., Any]


def _on_cuda(function: _Function) -> _Function:
    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        require_cuda(f"ti.simt.subgroup.{checked.__name__}")
        return function(*args, **kwargs)

    return checked


def _both_forms(name: str, doc: str, tiled: _Function) -> tuple[_Function, _Function]:
    """The function for the whole subgroup, and that for tiles."""
    whole = _on_cuda(functools.partial(tiled, log2_size=_lanes.LOG2_LANES))
    signature = inspect.signature(tiled)
    whole.__signature__ = signature.replace(parameters=[*signature.parameters.values()][:-1])  # type: ignore[attr-defined]
    forms = whole, _on_cuda(tiled)
    for form, suffix, scope in zip(forms, ("", "_tiled"), ("subgroup", "tile"), strict=True):
        form.__name__ = form.__qualname__ = name + suffix
        form.__module__, form.__doc__ = __name__, doc.format(scope)
    return forms


def group_size() -> int:
    """The number of lanes, 32."""
    return _lanes.LANES


def log2_group_size() -> int:
    """Its logarithm, 5."""
    return _lanes.LOG2_LANES


@_on_cuda
def invocation_id() -> Any:
    """This lane's number."""
    return _lanes.lane()


@_on_cuda
def elect() -> Any:
    """1 in lane 0, and 0 in the others."""
    return truth(_lanes.lane() == 0)


@_on_cuda
def sync() -> None:
    """Waits for the other lanes, and then sees what they wrote."""
    _core.simt("warp_sync", (word(-1),))


@_on_cuda
def mem_fence() -> None:
    """A memory fence: the other lanes see this one's earlier writes before its later ones."""
    _core.simt("block_fence", ())


@_on_cuda
def shuffle(value: Any, index: Any) -> Any:
    """The value of lane `index`."""
    return _lanes.moved("shuffle", value, index)


@_on_cuda
def broadcast(value: Any, index: Any) -> Any:
    """The value of lane `index`, which is the same lane for all."""
    return _lanes.moved("shuffle", value, index)


@_on_cuda
def broadcast_first(value: Any) -> Any:
    """The value of lane 0."""
    return _lanes.moved("shuffle", value, 0)


@_on_cuda
def shuffle_up(value: Any, offset: Any) -> Any:
    """The value of the lane `offset` below; this lane's own if there is none."""
    return _lanes.moved("shuffle_up", value, offset)


@_on_cuda
def shuffle_down(value: Any, offset: Any) -> Any:
    """The value of the lane `offset` above; this lane's own if there is none."""
    return _lanes.moved("shuffle_down", value, offset)


@_on_cuda
def shuffle_xor(value: Any, mask: Any) -> Any:
    """The value of the lane whose number differs from this one's in the bits of `mask`."""
    return _lanes.moved("shuffle_xor", value, mask)


@_on_cuda
def ballot(predicate: Any) -> Any:
    """The lanes in which the predicate holds, as the bits of a u64."""
    return cast_to(_lanes.votes(predicate), u64)


@_on_cuda
def ballot_first_n(predicate: Any, n: int) -> Any:
    """Those of the first `n` lanes in which the predicate holds, as the bits of a u32."""
    if not isinstance(n, INTEGERS) or not 1 <= n <= _lanes.LANES:
        raise TaichiTypeError(f"n is a compile-time integer from 1 to {_lanes.LANES}, not {n!r}")
    return _lanes.votes(predicate) & u32((1 << n) - 1)


def lanemask_eq(lane_id: Any) -> Any:
    """The u32 with the bit of this lane."""
    return u32(1) << cast_to(lane_id, u32)


def lanemask_lt(lane_id: Any) -> Any:
    """The u32 with the bits of the lanes below this one."""
    return lanemask_eq(lane_id) - u32(1)


def lanemask_le(lane_id: Any) -> Any:
    """The u32 with the bits of this lane and those below."""
    return lanemask_lt(lane_id) | lanemask_eq(lane_id)


def lanemask_gt(lane_id: Any) -> Any:
    """The u32 with the bits of the lanes above this one."""
    return ~lanemask_le(lane_id)


def lanemask_ge(lane_id: Any) -> Any:
    """The u32 with the bits of this lane and those above."""
    return ~lanemask_lt(lane_id)


def _any_true(predicate: Any, log2_size: int) -> Any:
    return truth(_lanes.votes(predicate) & _lanes.tile_mask(_lanes.tile_size(log2_size)))


def _all_true(predicate: Any, log2_size: int) -> Any:
    return 1 - _any_true(truth(predicate) == 0, log2_size)


def _all_equal(value: Any, log2_size: int) -> Any:
    first = _lanes.moved("shuffle", value, _lanes.lane() & -_lanes.tile_size(log2_size))
    return _all_true(first == value, log2_size)


def _sort_pairs(key: Any, value: Any, log2_size: int) -> tuple[Any, Any]:
    key, value = _core.value(key), _core.value(value)
    place = _lanes.lane() & (_lanes.tile_size(log2_size) - 1)
    for stage in range(1, log2_size + 1):
        ascends = (place >> stage & 1) == 0
        for step in reversed(range(stage)):
            keys, values = (_lanes.moved("shuffle_xor", own, 1 << step) for own in (key, value))
            is_less = (keys < key) | ((keys == key) & (values < value))
            is_more = (key < keys) | ((keys == key) & (value < values))
            takes_other = select(ascends == ((place >> step & 1) == 0), is_less, is_more)
            key, value = select(takes_other, keys, key), select(takes_other, values, value)
    return key, value


any_true, any_true_tiled = _both_forms(
    "any_true", "1 if the predicate holds in some lane of the {}, else 0.", _any_true
)
all_true, all_true_tiled = _both_forms(
    "all_true", "1 if the predicate holds in every lane of the {}, else 0.", _all_true
)
all_equal, all_equal_tiled = _both_forms(
    "all_equal", "1 if every lane of the {} has an equal value, else 0.", _all_equal
)
bitonic_sort_kv, bitonic_sort_kv_tiled = _both_forms(
    "bitonic_sort_kv",
    "Sorts the pairs of the {} by key and then by value, and returns this lane's.",
    _sort_pairs,
)


def _reduction(name: str) -> tuple[_Function, _Function]:
    monoid = monoids.BY_NAME[name.rpartition("_")[2]]

    def reduce(value: Any, log2_size: int) -> Any:
        return _lanes.reduced(value, monoid.combine, _lanes.tile_size(log2_size))

    return _both_forms(name, f"The {monoid.noun} over the {{}}, in each of its lanes.", reduce)


def _scan(name: str) -> tuple[_Function, _Function]:
    kind, _, operation = name.partition("_")
    monoid = monoids.BY_NAME[operation]

    def scan(value: Any, log2_size: int) -> Any:
        size = _lanes.tile_size(log2_size)
        found = _lanes.scanned(value, monoid.combine, size)
        if kind == "inclusive":
            return found
        return _lanes.shifted(found, monoid.identity(dtype_of(found)), size)

    lanes = "this lane and the earlier ones" if kind == "inclusive" else "the earlier lanes"
    return _both_forms(name, f"The {monoid.noun} over {lanes} of the {{}}.", scan)


def _segmented_scan(name: str) -> tuple[_Function, _Function]:
    monoid = monoids.BY_NAME[name.rpartition("_")[2]]

    def scan(value: Any, head_flag: Any, log2_size: int) -> Any:
        size, lane = _lanes.tile_size(log2_size), _lanes.lane()
        heads = (_lanes.votes(head_flag) | lanemask_eq(lane & -size)) & lanemask_le(lane)
        head = _lanes.LANES - 1 - cast_to(clz(heads), i32)
        return _lanes.scanned(value, monoid.combine, size, behind=lane - head)

    doc = (
        f"The {monoid.noun} up to this lane, from the last lane of the {{}} that has `head_flag` "
        "set."
    )
    return _both_forms(name, doc, scan)


reduce_add, reduce_add_tiled = _reduction("reduce_add")
reduce_min, reduce_min_tiled = _reduction("reduce_min")
reduce_max, reduce_max_tiled = _reduction("reduce_max")
reduce_all_add, reduce_all_add_tiled = _reduction("reduce_all_add")
reduce_all_min, reduce_all_min_tiled = _reduction("reduce_all_min")
reduce_all_max, reduce_all_max_tiled = _reduction("reduce_all_max")
inclusive_add, inclusive_add_tiled = _scan("inclusive_add")
inclusive_mul, inclusive_mul_tiled = _scan("inclusive_mul")
inclusive_min, inclusive_min_tiled = _scan("inclusive_min")
inclusive_max, inclusive_max_tiled = _scan("inclusive_max")
inclusive_and, inclusive_and_tiled = _scan("inclusive_and")
inclusive_or, inclusive_or_tiled = _scan("inclusive_or")
inclusive_xor, inclusive_xor_tiled = _scan("inclusive_xor")
exclusive_add, exclusive_add_tiled = _scan("exclusive_add")
exclusive_mul, exclusive_mul_tiled = _scan("exclusive_mul")
exclusive_min, exclusive_min_tiled = _scan("exclusive_min")
exclusive_max, exclusive_max_tiled = _scan("exclusive_max")
exclusive_and, exclusive_and_tiled = _scan("exclusive_and")
exclusive_or, exclusive_or_tiled = _scan("exclusive_or")
exclusive_xor, exclusive_xor_tiled = _scan("exclusive_xor")
segmented_reduce_add, segmented_reduce_add_tiled = _segmented_scan("segmented_reduce_add")
segmented_reduce_min, segmented_reduce_min_tiled = _segmented_scan("segmented_reduce_min")
segmented_reduce_max, segmented_reduce_max_tiled = _segmented_scan("segmented_reduce_max")
