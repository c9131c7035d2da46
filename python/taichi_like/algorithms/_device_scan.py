"""An exclusive scan as a run of a kernel's top-level loops, for a count known only on the device.

The items come from a function and the results go to one, so that a caller can compute on the way.
The totals of the tiles are scanned in the same way, one level up. The top level takes any count.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._base.runtime import current_context
from taichi_like._base.scope import require_kernel_scope
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import Static, origin
from taichi_like._frontend.library import library
from taichi_like._storage.field import Indexable
from taichi_like._values.dtypes import INTEGERS, DataType, cast_to, i32
from taichi_like._values.iteration import loop_config
from taichi_like._values.monoids import Monoid
from taichi_like._values.ops import bit_cast
from taichi_like.simt._collectives import scan_with_total

THREADS = _core.scan_threads
_MOST_LEVELS = 3  # the top block then takes 2 ** 24 items in each step

Read = Callable[[Any], Any]  # takes an index
Write = Callable[[Any, Any, Any], Any]  # takes an index, the total before it, and its item


class Items:
    """A field or an array with one axis, indexed from zero."""

    def __init__(self, grid: Any, name: str) -> None:
        if not isinstance(grid, Indexable) or len(grid._extents()) != 1:
            raise TaichiTypeError(f"{name} must be a field or an array with one axis, not {grid!r}")
        self.grid: Any = grid
        self.name = name

    def __getitem__(self, index: Any) -> Any:
        return self.grid._place(index + origin(self.grid), self.name)


class Scan(NamedTuple):
    """What all levels of a scan share."""

    monoid: Monoid
    dtype: DataType
    scratch: Items


def require_top_level(name: str) -> None:
    """Raises unless the loops of this algorithm would be parallel here."""
    require_kernel_scope(f"ti.algorithms.{name}")
    if not _core.at_top_level():
        raise TaichiSyntaxError(
            f"ti.algorithms.{name} is made of parallel loops, so it cannot stand in a run-time "
            "loop or branch: call it at the top level of the kernel, or in a do_while loop"
        )


def tiles_of(count: Any) -> Any:
    """How many tiles cover so many items."""
    return (count + (THREADS - 1)) // THREADS


def scratch_slots(count: Any) -> Any:
    """The most scratch that a scan of so many items takes. It is at least 1."""
    return tiles_of(count) + tiles_of(tiles_of(count)) + 1


def levels_for(log256_max_n: Any) -> int:
    """The levels of a scan, for a count that is expected to stay within 256 ** log256_max_n."""
    if not isinstance(log256_max_n, INTEGERS) or log256_max_n < 1:
        raise TaichiTypeError(
            f"log256_max_n is a compile-time integer from 1 up, not {log256_max_n!r}"
        )
    if current_context().arch == "cuda":
        return min(int(log256_max_n), _MOST_LEVELS)
    return 2 if _core.is_worth_threads(library(), THREADS ** min(int(log256_max_n), 4)) else 1


def run_scan(
    scan: Scan,
    count: Any,
    read: Read,
    write: Write | None,
    finish: Callable[[Any], Any] | None,
    levels: int,
    first_slot: Any = 0,
) -> None:
    """Gives each item to `write`, and the total of all to `finish`. Either may be None."""
    on_gpu, count = current_context().arch == "cuda", cast_to(count, i32)
    steps = _Steps(scan, read, write, finish)
    if levels == 1:
        return (_in_one_block if on_gpu else _in_one_thread)(steps, count)
    tiles, each_tile = tiles_of(count), _tiles_by_blocks if on_gpu else _tiles_by_threads

    def total_of(tile: Any) -> Any:
        return bit_cast(scan.scratch[first_slot + tile], scan.dtype)

    def keep(tile: Any, total: Any, *unused: Any) -> None:
        _core.store(scan.scratch[first_slot + tile], bit_cast(total, scan.scratch.grid.dtype))

    each_tile(_Steps(scan, read, None, keep), count, lambda tile: steps.identity())
    run_scan(scan, tiles, total_of, write and keep, finish, levels - 1, first_slot + tiles)
    if write is not None:
        each_tile(_Steps(scan, read, write, None), count, total_of)
    return None


class _Steps:
    """What one pass does with its items. A missing step does nothing."""

    def __init__(self, scan: Scan, read: Read, write: Write | None, finish: Any) -> None:
        self.dtype = scan.dtype
        self.identity = lambda: scan.monoid.identity(scan.dtype)
        self.combine = lambda a, b: cast_to(scan.monoid.combine(a, b), scan.dtype)
        self.read = lambda index: cast_to(read(index), scan.dtype)
        self.write = write or (lambda index, before, item: None)
        self.finish = finish or (lambda *total: None)


@func
def _in_order(steps: Static, begin: Any, end: Any, total: Any) -> Any:
    loop_config(serialize=True)
    for i in range(begin, end):
        item = steps.read(i)
        steps.write(i, total, item)
        total = steps.combine(total, item)
    return total


@func
def _in_one_thread(steps: Static, count: Any) -> None:
    steps.finish(_in_order(steps, 0, count, steps.identity()))


@func
def _tiles_by_threads(steps: Static, count: Any, start_of: Static) -> None:
    for tile in range(tiles_of(count)):
        end = min((tile + 1) * THREADS, count)
        steps.finish(tile, _in_order(steps, tile * THREADS, end, start_of(tile)))


@func
def _one_tile(steps: Static, i: Any, count: Any, start: Any) -> Any:
    item = steps.read(i) if i < count else steps.identity()
    before, total = scan_with_total(item, THREADS, steps.combine, steps.identity(), steps.dtype)
    if i < count:
        steps.write(i, steps.combine(start, before), item)
    return steps.combine(start, total)


@func
def _in_one_block(steps: Static, count: Any) -> None:
    loop_config(block_dim=THREADS)
    for thread in range(THREADS):
        total = steps.identity()
        for tile in range(tiles_of(count)):
            total = _one_tile(steps, tile * THREADS + thread, count, total)
        if thread == 0:
            steps.finish(total)


@func
def _tiles_by_blocks(steps: Static, count: Any, start_of: Static) -> None:
    loop_config(block_dim=THREADS)
    for i in range(tiles_of(count) * THREADS):
        total = _one_tile(steps, i, count, start_of(i // THREADS))
        if i % THREADS == 0:
            steps.finish(i // THREADS, total)
