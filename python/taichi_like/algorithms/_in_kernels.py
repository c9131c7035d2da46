"""Reductions, scans, selection and sorting that a kernel calls, at its top level."""

from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiTypeError
from taichi_like._base.runtime import current_context
from taichi_like._frontend.func import func
from taichi_like._frontend.generic import Static
from taichi_like._storage.field import Indexable
from taichi_like._values import monoids, ops
from taichi_like._values.dtypes import INTEGERS, as_dtype, cast_to, i32
from taichi_like.algorithms._device_scan import (
    Items,
    Scan,
    levels_for,
    require_top_level,
    run_scan,
    scratch_slots,
)

_DIGIT_BITS = 8


def reduce_scratch_slots(n: Any, log256_max_n: int | None = None) -> Any:
    """The length of the scratch that a reduction, a scan or a selection of `n` items needs."""
    return scratch_slots(n)


exclusive_scan_scratch_slots = select_scratch_slots = reduce_scratch_slots
reduce_by_key_scratch_slots = reduce_scratch_slots


def sort_scratch_slots(n: Any, log256_max_n: int | None = None) -> Any:
    """The length of the scratch that `sort` needs for `n` keys."""
    counts = ((n // _core.sort_tile + 1) << _DIGIT_BITS) + 1
    return counts + scratch_slots(counts)


def _scan_of(monoid: monoids.Monoid, dtype: Any, scratch: Any) -> Scan:
    items, dtype = Items(scratch, "scratch"), as_dtype(dtype)
    if items.grid.dtype._numpy.itemsize != dtype._numpy.itemsize:
        raise TaichiTypeError(
            f"the scratch for {dtype} needs a type as wide, not {items.grid.dtype}: make it of "
            f"ti.u{8 * dtype._numpy.itemsize}"
        )
    return Scan(monoid, dtype, items)


def _count_of(n: Any) -> _core.Expr:
    return ops.max(cast_to(n._place(None, "n") if isinstance(n, Indexable) else n, i32), 0)


def _first_of(grid: Any, name: str) -> Callable[[Any], None]:
    """What stores a total in a field or an array of shape () or (1,)."""
    is_single = isinstance(grid, Indexable) and not grid._extents()
    items = None if is_single else Items(grid, name)
    return lambda total: _core.store(grid._place(None, name) if items is None else items[0], total)


def _reduction(operation: str) -> Callable[..., None]:
    monoid = monoids.BY_NAME[operation]

    def reduce(arr: Any, out: Any, scratch: Any, n: Any, dtype: Any, log256_max_n: int) -> None:
        require_top_level(reduce.__name__)
        scan, read = _scan_of(monoid, dtype, scratch), Items(arr, "arr").__getitem__
        run_scan(scan, _count_of(n), read, None, _first_of(out, "out"), levels_for(log256_max_n))

    reduce.__name__ = reduce.__qualname__ = f"reduce_{operation}"
    reduce.__doc__ = (
        f"Sets `out[0]` to the {monoid.noun} of the first `n` items of `arr`. Kernels only."
    )
    return reduce


def _exclusive_scan(operation: str) -> Callable[..., None]:
    monoid = monoids.BY_NAME[operation]

    def scan(arr: Any, out: Any, scratch: Any, n: Any, dtype: Any, log256_max_n: int) -> None:
        require_top_level(scan.__name__)
        results = Items(out, "out")
        run_scan(
            _scan_of(monoid, dtype, scratch),
            _count_of(n),
            Items(arr, "arr").__getitem__,
            lambda i, before, item: _core.store(results[i], before),
            None,
            levels_for(log256_max_n),
        )

    scan.__name__ = scan.__qualname__ = f"exclusive_scan_{operation}"
    scan.__doc__ = (
        f"Sets `out[i]` to the {monoid.noun} of `arr[:i]`, for each i below `n`. Kernels only.\n\n"
        "`out` may be `arr`."
    )
    return scan


reduce_add, reduce_min, reduce_max = map(_reduction, ("add", "min", "max"))
exclusive_scan_add, exclusive_scan_min, exclusive_scan_max = map(
    _exclusive_scan, ("add", "min", "max")
)


@func
def _copy_if(condition: Any, target: Static, source: Static, place: Any, index: Any) -> None:
    if condition:
        target[place] = source[index]


def select(
    arr: Any, flags: Any, out: Any, num_out: Any, scratch: Any, n: Any, log256_max_n: int
) -> None:
    """Copies those of the first `n` items whose flag is not zero to the start of `out`, in order.

    `num_out[0]` gets their number. `scratch` is of u32. Kernels only.

    Example::

        values, flags = np.array([5, 6, 7, 8], np.int32), np.array([0, 1, 0, 1], np.int32)
        kept, count = ti.field(int, shape=4), ti.field(int, shape=1)
        scratch = ti.field(ti.u32, shape=ti.algorithms.select_scratch_slots(4))

        @ti.kernel
        def keep(values: ti.Tensor, flags: ti.Tensor):
            ti.algorithms.select(values, flags, kept, count, scratch, values.shape[0], 1)

        keep(values, flags)
        assert kept.to_numpy()[: count[0]].tolist() == [6, 8]
    """
    require_top_level("select")
    source, target, marks = Items(arr, "arr"), Items(out, "out"), Items(flags, "flags")
    run_scan(
        _scan_of(monoids.ADD, i32, scratch),
        _count_of(n),
        lambda i: marks[i] != 0,
        lambda i, before, is_kept: _copy_if(is_kept, target, source, before, i),
        _first_of(num_out, "num_out"),
        levels_for(log256_max_n),
    )


@func
def _starts_run(keys: Static, i: Any) -> Any:
    return i == 0 or keys[i] != keys[i - 1]


@func
def _open_run(is_first: Any, keys: Static, sums: Static, source: Static, run: Any, i: Any) -> None:
    if is_first:
        keys[run] = source[i]
        sums[run] = 0


def reduce_by_key_add(
    keys_in: Any,
    values_in: Any,
    keys_out: Any,
    values_out: Any,
    num_runs: Any,
    scratch: Any,
    n: Any,
    value_dtype: Any,
    log256_max_n: int,
) -> None:
    """Sums the values of each run of equal keys among the first `n`. Kernels only.

    The runs' keys and sums go to the start of `keys_out` and `values_out`, and their number to
    `num_runs[0]`. `scratch` is of u32.
    """
    require_top_level("reduce_by_key_add")
    keys, values = Items(keys_in, "keys_in"), Items(values_in, "values_in")
    new_keys, sums = Items(keys_out, "keys_out"), Items(values_out, "values_out")
    scan, count = _scan_of(monoids.ADD, i32, scratch), _count_of(n)

    def open_run(i: Any, before: Any, is_first: Any) -> None:
        _open_run(is_first, new_keys, sums, keys, before, i)

    def add_to_run(i: Any, before: Any, is_first: Any) -> None:
        ops.atomic_add(sums[before + is_first - 1], cast_to(values[i], value_dtype))

    for write, finish in ((open_run, _first_of(num_runs, "num_runs")), (add_to_run, None)):
        run_scan(
            scan, count, lambda i: _starts_run(keys, i), write, finish, levels_for(log256_max_n)
        )


def sort(
    keys: Any,
    tmp_keys: Any,
    values: Any,
    tmp_values: Any,
    scratch: Any,
    n: Any,
    key_dtype: Any,
    has_values: bool,
    end_bit: int,
    log256_max_n: int,
) -> None:
    """Sorts the first `n` keys in ascending order, in place. Equal keys keep their order.

    Kernels only. From Python, call `parallel_sort`.

    Args:
        keys: A field or an array of scalars.
        tmp_keys: Another of the same type and length, which is overwritten.
        values: What is reordered with the keys.
        tmp_values: Likewise for the values.
        scratch: `sort_scratch_slots(n)` or more of u32.
        n: The count, or a field or an array of shape () that holds it.
        key_dtype: The type of `keys`.
        has_values: If False, `values` and `tmp_values` are not used.
        end_bit: The keys differ only in so many of their lowest bits.
        log256_max_n: `n` is usually within 256 to this power. It chooses only the speed.
    """
    require_top_level("sort")
    own, spare = Items(keys, "keys").grid, Items(tmp_keys, "tmp_keys").grid
    if own is spare or own.dtype is not as_dtype(key_dtype) or spare.dtype is not own.dtype:
        raise TaichiTypeError(f"keys and tmp_keys must be two fields or arrays of {key_dtype}")
    width = 8 * own.dtype._numpy.itemsize
    if not isinstance(end_bit, INTEGERS) or not 0 < end_bit <= width:
        raise TaichiTypeError(
            f"end_bit is a compile-time integer from 1 to {width}, not {end_bit!r}"
        )
    moved = (Items(values, "values"), Items(tmp_values, "tmp_values")) if has_values else None
    if has_values and values is tmp_values:
        raise TaichiTypeError("values and tmp_values must be two fields or arrays")
    lists = Items(keys, "keys"), Items(tmp_keys, "tmp_keys")
    scan, count = _scan_of(monoids.ADD, i32, scratch), _count_of(n)
    starts = scan.scratch
    if current_context().arch == "cuda":
        chunks = -(-count // _core.sort_tile)
    else:
        threads = current_context().device_info()["cpu_threads"]
        chunks = ops.min(count // _core.fewest_in_cpu_chunk + 1, threads)
    counts = (chunks << _DIGIT_BITS) + 1

    def run_pass(source: int, target: int, shift: int) -> None:
        def put(place: Any, key: Any, index: Any) -> None:
            _core.store(lists[target][place], key)
            if moved:
                _core.store(moved[target][place], moved[source][index])

        digits = _core.DigitPass(
            lists[source].__getitem__,
            starts.grid._grid("scratch"),
            count,
            chunks,
            shift,
            _DIGIT_BITS,
        )
        digits.count()
        run_scan(
            scan,
            counts - 1,
            lambda i: starts[i + 1],
            lambda i, before, item: _core.store(starts[i + 1], before + item),
            lambda total: _core.store(starts[0], 0),
            levels_for(max(log256_max_n - 1, 1) if isinstance(log256_max_n, int) else log256_max_n),
            counts,
        )
        digits.move(put)

    # An even number of passes, so that the last one writes `keys`.
    for number in range(-(-end_bit // (2 * _DIGIT_BITS)) * 2):
        run_pass(number % 2, 1 - number % 2, number * _DIGIT_BITS)
