"""A stable radix sort from the lowest digit up.

Each pass counts the digits in each chunk, sums the counts, and moves the items to their places.
"""

from typing import Any

import numpy as np

from taichi_like._base.errors import BadValueError, TaichiRuntimeTypeError
from taichi_like._base.runtime import current_context
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import (
    GenericKernel,
    Grid,
    Static,
    chunks_of,
    copy_list,
    describe_list,
    origin,
    require_writable,
)
from taichi_like._storage.dense import making_workspace
from taichi_like._storage.ndarray import ndarray
from taichi_like._storage.struct_field import StructField
from taichi_like._values.dtypes import BY_NUMPY, DataType, i32, u1, u16, u32, u64
from taichi_like._values.iteration import loop_config
from taichi_like._values.matrix import Vector
from taichi_like._values.matrix_types import value_type
from taichi_like._values.ops import bit_cast, cast, select, static
from taichi_like.algorithms._scan import (
    THREADS,
    PrefixSumExecutor,
    cpu_threads,
    sum_of_earlier_threads,
)
from taichi_like.math import popcnt
from taichi_like.simt import block, warp
from taichi_like.simt._collectives import peers_of

_CPU_BITS = 11
FEWEST_IN_CPU_CHUNK = 1 << 14

_GPU_BITS = 8  # one digit for each thread of a block
_ITEMS = 12
TILE = THREADS * _ITEMS
_WARPS = THREADS // 32


def _in_order(key: Any, dtype: DataType) -> Any:
    """An unsigned integer that sorts as the key does. NaNs come last, and -0 equals 0."""
    kind = np.dtype(dtype._numpy)
    wide: Any = u64 if kind.itemsize == 8 else u32
    if kind.kind in "ub":
        return cast(key, wide)
    unsigned = np.dtype(f"u{kind.itemsize}")
    bits: Any = cast(bit_cast(key, BY_NUMPY[unsigned]), wide)
    sign = 1 << (8 * kind.itemsize - 1)
    if kind.kind == "i":
        return bits ^ wide(sign)
    size, last = bits & wide(sign - 1), wide(2 * sign - 1)
    infinity = wide(int(np.array(np.inf, kind).view(unsigned)))
    flipped = select(bits > wide(sign), bits ^ last, bits | wide(sign))
    return select(size > infinity, last, flipped)


@func
def _digit(key: Any, dtype: Static, shift: Any, bits: Static) -> Any:
    return cast((_in_order(key, dtype) >> shift) & ((1 << bits) - 1), i32)


@func
def count_chunks(
    keys: Grid, length: Any, shift: Any, starts: Grid, chunks: Any, bits: Static
) -> None:
    """Counts the digits of each CPU thread's chunk. The counts go to `starts`, from entry 1 on."""
    size = (length - 1) // chunks + 1
    for chunk in range(chunks):
        counts = Vector.zero(i32, 1 << bits)
        for i in range(chunk * size, min((chunk + 1) * size, length)):
            counts[_digit(keys[i + origin(keys)], keys.dtype, shift, bits)] += 1
        for digit in range(1 << bits):
            starts[digit * chunks + chunk + 1 + origin(starts)] = counts[digit]


@func
def move_chunks(
    keys: Grid,
    values: Grid,
    new_keys: Grid,
    new_values: Grid,
    length: Any,
    shift: Any,
    starts: Grid,
    chunks: Any,
    bits: Static,
) -> None:
    """Moves each chunk's items to the places that the summed `starts` give."""
    size = (length - 1) // chunks + 1
    for chunk in range(chunks):
        places = Vector.zero(i32, 1 << bits)
        for digit in range(1 << bits):
            places[digit] = cast(starts[digit * chunks + chunk + origin(starts)], i32)
        for i in range(chunk * size, min((chunk + 1) * size, length)):
            key = keys[i + origin(keys)]
            digit = _digit(key, keys.dtype, shift, bits)
            place = places[digit]
            places[digit] = place + 1
            new_keys[place + origin(new_keys)] = key
            if static(values is not None):
                new_values[place + origin(new_values)] = values[i + origin(values)]


@func
def count_tiles(
    keys: Grid, length: Any, shift: Any, starts: Grid, tiles: Any, bits: Static
) -> None:
    """Like `count_chunks`, on a GPU. There is one digit for each thread of a block."""
    loop_config(block_dim=THREADS)
    for t in range(tiles * THREADS):
        tile, thread = t // THREADS, t % THREADS
        first = tile * TILE + thread
        held = [keys[min(first + k * THREADS, length - 1) + origin(keys)] for k in range(_ITEMS)]
        counts = block.SharedArray(THREADS, i32)
        counts[thread] = 0
        block.sync()
        for k in static(range(_ITEMS)):
            if first + k * THREADS < length:
                counts[_digit(held[k], keys.dtype, shift, bits)] += 1
        block.sync()
        starts[thread * tiles + tile + 1 + origin(starts)] = counts[thread]


@func
def _rank_in_warp(digit: Any, seen: Static, thread: Any) -> Any:
    """Counts the warp's items with this digit so far: in earlier calls, and in lower lanes."""
    peers = peers_of(digit, _GPU_BITS)
    lower_lanes = (u32(1) << cast(thread % 32, u32)) - u32(1)
    ahead = cast(popcnt(peers & lower_lanes), i32)
    rank = seen[thread // 32, digit] + ahead
    warp.sync(-1)
    if ahead == 0:
        seen[thread // 32, digit] = rank + cast(popcnt(peers), i32)
    warp.sync(-1)
    return rank


@func
def move_tiles(
    keys: Grid,
    values: Grid,
    new_keys: Grid,
    new_values: Grid,
    length: Any,
    shift: Any,
    starts: Grid,
    tiles: Any,
    bits: Static,
) -> None:
    """A tile is sorted in shared memory first, so that equal digits are written side by side."""
    loop_config(block_dim=THREADS)
    for t in range(tiles * THREADS):
        tile, thread = t // THREADS, t % THREADS
        begin = tile * TILE
        first = thread // 32 * 32 * _ITEMS + thread % 32
        held = [keys[min(begin + first + 32 * k, length - 1) + origin(keys)] for k in range(_ITEMS)]
        # What lies past the end takes the highest digit, and so stays at the end.
        digits = [
            _digit(held[k], keys.dtype, shift, bits)
            | select(begin + first + 32 * k < length, 0, THREADS - 1)
            for k in range(_ITEMS)
        ]
        seen = block.SharedArray((_WARPS, THREADS), i32)
        for w in static(range(_WARPS)):
            seen[w, thread] = 0
        block.sync()
        ranks = [_rank_in_warp(digit, seen, thread) for digit in digits]
        block.sync()

        # Here each thread looks after one digit.
        counts = Vector([seen[w, thread] for w in range(_WARPS)])
        start = sum_of_earlier_threads(counts.sum(), thread, i32)
        distances = block.SharedArray(THREADS, i32)
        distances[thread] = cast(starts[thread * tiles + tile + origin(starts)], i32) - start
        for w in static(range(_WARPS)):
            seen[w, thread] = start
            start += counts[w]
        block.sync()

        staged = block.SharedArray(TILE, keys.dtype)
        sources = block.SharedArray(TILE, u16)
        for k in static(range(_ITEMS)):
            at = seen[thread // 32, digits[k]] + ranks[k]
            staged[at] = held[k]
            if static(values is not None):
                sources[at] = first + 32 * k
        block.sync()
        for k in static(range(_ITEMS)):
            at = thread + k * THREADS
            if begin + at < length:
                place = at + distances[_digit(staged[at], keys.dtype, shift, bits)]
                new_keys[place + origin(new_keys)] = staged[at]
                if static(values is not None):
                    source = begin + sources[at] + origin(values)
                    new_values[place + origin(new_values)] = values[source]


@GenericKernel
def _count(
    count: Static, keys: Grid, length: int, shift: int, starts: Grid, chunks: int, bits: Static
) -> None:
    count(keys, length, shift, starts, chunks, bits)


@GenericKernel
def _move(
    move: Static,
    keys: Grid,
    values: Grid,
    new_keys: Grid,
    new_values: Grid,
    length: int,
    shift: int,
    starts: Grid,
    chunks: int,
    bits: Static,
) -> None:
    move(keys, values, new_keys, new_values, length, shift, starts, chunks, bits)


def sort_by_low_bits(keys: Any, values: Any, length: int, bits: int) -> None:
    """Sorts the first `length` items, whose keys differ only in so many of their lowest bits."""
    if length < 2:
        return
    if current_context().arch == "cuda":
        count, move, step = count_tiles, move_tiles, _GPU_BITS
        chunks = chunks_of(length, TILE)
    else:
        count, move, step = count_chunks, move_chunks, _CPU_BITS
        chunks = min(chunks_of(length, FEWEST_IN_CPU_CHUNK), cpu_threads())
    starts = ndarray(i32, (chunks << step) + 1)
    sums = PrefixSumExecutor(starts.shape[0])

    passes = max(chunks_of(bits, step), 2)
    own = keys, values
    spare = _spare(keys, length), _spare(values, length)
    route = [own, spare] * (passes // 2) + [own]
    if passes % 2:
        route.insert(-1, (_spare(keys, length), _spare(values, length)))
    for number in range(passes):
        source, target = route[number : number + 2]
        _count(count, source[0], length, number * step, starts, chunks, step)
        sums.run(starts)
        _move(move, *source, *target, length, number * step, starts, chunks, step)


def _spare(like: Any, length: int) -> Any:
    if like is None:
        return None
    _, dtype, element = describe_list(like, "the input")
    return ndarray(value_type(dtype, element), length)


@GenericKernel
def _number(order: Grid) -> None:
    for i in order:
        order[i] = i


@GenericKernel
def _gather(source: Grid, order: Grid, target: Grid) -> None:
    for i in order:
        target[i] = source[order[i] + origin(source)]


def _sort_with_members(keys: Any, members: list[Any], length: int, bits: int) -> None:
    """The keys may lie in one of the members, so nothing is written until all is gathered."""
    sorted_keys, order = _spare(keys, length), ndarray(i32, length)
    copy_list(keys, sorted_keys)
    _number(order)
    sort_by_low_bits(sorted_keys, order, length, bits)
    gathered = [_spare(member, length) for member in members]
    for member, spare in zip(members, gathered, strict=True):
        _gather(member, order, spare)
    for source, target in zip([sorted_keys, *gathered], [keys, *members], strict=True):
        copy_list(source, target)


def parallel_sort(keys: Any, values: Any = None) -> None:
    """Sorts `keys` in ascending order, in place. Equal keys keep their order.

    Args:
        keys: A field or an array of scalars with one axis.
        values: An optional field or array of the same length, which is reordered with the keys. It
            may hold vectors, matrices or structs.

    Raises:
        ValueError: The lengths differ.

    Example::

        keys, values = np.array([30, 10, 20]), np.array([0.3, 0.1, 0.2])
        ti.algorithms.parallel_sort(keys, values)
        assert values.tolist() == [0.1, 0.2, 0.3]
    """
    require_python_scope("parallel_sort")
    length, dtype, element = describe_list(keys, "the keys")
    if element:
        raise TaichiRuntimeTypeError(f"{user_location()}: keys must be scalars, not {keys!r}")
    members = [*values._leaves().values()] if isinstance(values, StructField) else [values]
    if values is not None and describe_list(members[0], "the values")[0] != length:
        raise BadValueError(
            f"{user_location()}: there are {length} keys and {values.shape[0]} values: give one "
            "value for each key"
        )
    require_writable(keys, "the keys")
    require_writable(values, "the values")
    bits = 1 if dtype is u1 else 8 * np.dtype(dtype._numpy).itemsize
    with making_workspace():
        if isinstance(values, StructField):
            _sort_with_members(keys, members, length, bits)
        else:
            sort_by_low_bits(keys, None if values is keys else values, length, bits)
