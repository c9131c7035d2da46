"""Parallel prefix sums: each chunk is scanned on its own, and then the chunks' totals are."""

from typing import Any

from taichi_like._base.errors import BadValueError, TaichiRuntimeTypeError
from taichi_like._base.runtime import current_context
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import (
    GenericKernel,
    Grid,
    Static,
    checked_count,
    chunks_of,
    describe_list,
    origin,
    require_writable,
)
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.dtypes import DataType, i32, u1
from taichi_like._values.iteration import loop_config, ndrange
from taichi_like._values.ops import cast, static
from taichi_like.simt import block

THREADS = 256
_ITEMS = 11  # for each GPU thread; odd, so that neighbouring threads use different memory banks
_TILE = THREADS * _ITEMS
_CPU_CHUNK = 256
# The parallel scan passes over memory twice, so it wins only with several threads.
_FEWEST_CPU_THREADS = 4
_FEWEST_CPU_ITEMS = 1 << 19


@func
def sum_of_earlier_threads(value: Any, thread: Any, dtype: Static) -> Any:
    """The sum of `value` over the threads before this one, in a block of THREADS."""
    sums = block.SharedArray((2, THREADS), dtype)
    sums[0, thread] = value
    for step in static(range(8)):
        block.sync()
        total = sums[step % 2, thread]
        if thread >= 1 << step:
            total += sums[step % 2, thread - (1 << step)]
        sums[1 - step % 2, thread] = total
    block.sync()
    return sums[0, thread - 1] if thread > 0 else cast(0, dtype)


@GenericKernel
def _sum_tiles(values: Grid, length: int, totals: Grid, tiles: int) -> None:
    loop_config(block_dim=THREADS)
    for t in range(tiles * THREADS):
        tile, thread = t // THREADS, t % THREADS
        own = cast(0, values.dtype)
        for k in static(range(_ITEMS)):
            i = tile * _TILE + k * THREADS + thread
            if i < length:
                own += values[i + origin(values)]
        before = sum_of_earlier_threads(own, thread, values.dtype)
        if thread == THREADS - 1:
            totals[tile] = before + own


@GenericKernel
def _scan_tiles(values: Grid, length: int, totals: Grid, tiles: int) -> None:
    loop_config(block_dim=THREADS)
    for t in range(tiles * THREADS):
        tile, thread = t // THREADS, t % THREADS
        staged = block.SharedArray(_TILE, values.dtype)
        zero = cast(0, values.dtype)
        for k in static(range(_ITEMS)):
            i = tile * _TILE + k * THREADS + thread
            staged[k * THREADS + thread] = values[i + origin(values)] if i < length else zero
        block.sync()
        own = [staged[thread * _ITEMS + k] for k in range(_ITEMS)]
        for k in static(range(1, _ITEMS)):
            own[k] += own[k - 1]
        before = sum_of_earlier_threads(own[_ITEMS - 1], thread, values.dtype)
        if tile > 0:
            before += totals[tile - 1]
        for k in static(range(_ITEMS)):
            staged[thread * _ITEMS + k] = before + own[k]
        block.sync()
        for k in static(range(_ITEMS)):
            i = tile * _TILE + k * THREADS + thread
            if i < length:
                values[i + origin(values)] = staged[k * THREADS + thread]


@func
def _scan_range(values: Grid, begin: Any, end: Any, total: Any) -> Any:
    loop_config(serialize=True)
    for i in range(begin + origin(values), end + origin(values)):
        total += values[i]
        values[i] = total
    return total


@GenericKernel
def _scan_in_order(values: Grid, length: int) -> None:
    _scan_range(values, 0, length, cast(0, values.dtype))


@GenericKernel
def _scan_chunks(values: Grid, length: int, totals: Grid) -> None:
    zero = cast(0, values.dtype)
    chunks = length // _CPU_CHUNK
    for chunk in range(chunks):
        totals[chunk] = _scan_range(values, chunk * _CPU_CHUNK, (chunk + 1) * _CPU_CHUNK, zero)
    _scan_range(values, chunks * _CPU_CHUNK, length, _scan_range(totals, 0, chunks, zero))
    for later, k in ndrange((1, chunks), _CPU_CHUNK):
        i = later * _CPU_CHUNK + k + origin(values)
        values[i] = values[i] + totals[later - 1]


class PrefixSumExecutor:
    """Computes inclusive prefix sums of `length` numbers, in place.

    Example::

        counts = ti.field(int, shape=4)
        counts.fill(2)
        ti.algorithms.PrefixSumExecutor(4).run(counts)
        assert counts.to_numpy().tolist() == [2, 4, 6, 8]
    """

    def __init__(self, length: int) -> None:
        self._length = checked_count(length, "the length of a prefix sum")
        self._on_gpu = current_context().arch == "cuda"
        self._counts: list[int] = []  # of the totals at each level
        if self._on_gpu:
            self._counts = [chunks_of(self._length, _TILE)]
            while self._counts[-1] > 1:
                self._counts.append(chunks_of(self._counts[-1], _TILE))
        elif is_worth_threads(self._length):
            self._counts = [self._length // _CPU_CHUNK]
        self._totals: dict[DataType, list[Ndarray]] = {}
        self._totals_of(i32)  # now, since a capture cannot allocate

    def run(self, input_arr: Any) -> None:
        """Replaces each of the first `length` numbers of a field or array by the running sum."""
        require_python_scope("a prefix sum")
        length, dtype, element = describe_list(input_arr, "the input of a prefix sum")
        if element or dtype is u1:
            raise TaichiRuntimeTypeError(
                f"{user_location()}: a prefix sum takes integers or floats, not {input_arr!r}"
            )
        if length < self._length:
            raise BadValueError(
                f"{user_location()}: this executor sums {self._length} elements, and the input "
                f"has {length}: make one for that length"
            )
        require_writable(input_arr, "the input of a prefix sum")
        totals = self._totals_of(dtype)
        if self._on_gpu:
            self._run_level(input_arr, self._length, totals, 0)
        elif totals:
            _scan_chunks(input_arr, self._length, totals[0])
        else:
            _scan_in_order(input_arr, self._length)

    def _totals_of(self, dtype: DataType) -> list[Ndarray]:
        if dtype not in self._totals:
            self._totals[dtype] = [ndarray(dtype, max(count, 1)) for count in self._counts]
        return self._totals[dtype]

    def _run_level(self, values: Any, length: int, totals: list[Ndarray], level: int) -> None:
        tiles = self._counts[level]
        if tiles > 1:
            _sum_tiles(values, length, totals[level], tiles)
            self._run_level(totals[level], tiles, totals, level + 1)
        _scan_tiles(values, length, totals[level], tiles)


def is_worth_threads(length: int) -> bool:
    """Whether the CPU scans so many items faster in parallel."""
    return length >= _FEWEST_CPU_ITEMS and cpu_threads() >= _FEWEST_CPU_THREADS


def cpu_threads() -> int:
    """The size of the CPU's thread pool."""
    return current_context().device_info()["cpu_threads"]
