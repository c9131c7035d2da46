"""`ti.ndrange`, `ti.grouped` and `ti.loop_config`: what a kernel's `for` loops are made with."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import ShapeError, TaichiSyntaxError, TaichiTypeError
from taichi_like._base.scope import current, is_traced, require_kernel_scope
from taichi_like._core import Expr, Loop
from taichi_like._values.dtypes import INTEGERS
from taichi_like._values.matrix import Matrix, from_array
from taichi_like._values.ops import require_integer
from taichi_like._values.varying import present

_MOST_THREADS = 1 << 30  # fits the IR; each arch applies its own limit


class NdRange:
    """A box of indices. `bounds` lists its axes from the outermost to the innermost."""

    def __init__(self, axes: tuple[Any, ...], order: Any = None) -> None:
        order = axis_order(order, len(axes), "axes")
        self.bounds = [bound for axis in order for bound in _begin_and_end(axes[axis])]
        self._depths = [order.index(axis) for axis in range(len(axes))]

    def __iter__(self) -> Iterator[Any]:
        if is_traced(self.bounds):
            raise TaichiTypeError("a static ndrange needs bounds that are known while compiling")
        nested = _product(list(map(range, self.bounds[::2], self.bounds[1::2])))
        return (tuple([index[depth] for depth in self._depths]) for index in nested)

    def in_own_order(self, nested: Expr) -> Expr:
        """Reorders a loop's indices, which follow `bounds`, as the program lists the axes."""
        if self._depths == sorted(self._depths):
            return nested
        return _core.value([nested[depth] for depth in self._depths])

    def grouped(self) -> "Grouped":
        """Makes a loop give each index as one vector, as `ti.grouped` does."""
        return Grouped(self)


class Grouped:
    """The indices of a field, an array or an ndrange, each as one vector."""

    def __init__(self, source: Any) -> None:
        self.source = source

    def __iter__(self) -> Iterator[Any]:
        if not isinstance(self.source, NdRange):
            raise TaichiSyntaxError("a loop over a field or an array cannot be static")
        return (from_array(np.array(index, np.int64)) for index in self.source)


class LoopNest:
    """Nested serial loops that a single `for` runs over. `break` leaves the outermost."""

    index: Expr
    outermost: Loop
    innermost: Loop

    def begin(self) -> None:
        """Opens the loops, and sets the three attributes."""
        raise NotImplementedError

    def end(self) -> None:
        """Closes what `begin` opened."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        raise TaichiSyntaxError("only a run-time `for` can loop over this")


def axis_order(order: Any, rank: int, name: str) -> tuple[int, ...]:
    """Checks a permutation of the axes, which the option `name` gives. None is their own order."""
    if order is None:
        return tuple(range(rank))
    if not isinstance(order, tuple | list):
        raise TaichiTypeError(f"{name} is a tuple of axes, such as (1, 0), not {order!r}")
    if any(type(axis) is not int for axis in order) or sorted(order) != list(range(rank)):
        raise ShapeError(
            f"{name}={order} must be a permutation of {tuple(range(rank))}: name each axis once, "
            "the slowest first"
        )
    return tuple(order)


def _product(axes: list[range]) -> Iterator[tuple[int, ...]]:
    """Unlike itertools.product, this does not first make a list of each axis."""
    if not axes:
        yield ()
    elif len(axes) == 1:
        yield from zip(axes[0])
    elif all(axes):
        for first in axes[0]:
            yield from ((first, *rest) for rest in _product(axes[1:]))


def _begin_and_end(axis: Any) -> tuple[Any, ...]:
    is_pair = isinstance(present(axis), list | tuple | Matrix) or (
        type(axis) is Expr and axis._shape
    )
    bounds = tuple(axis) if is_pair else (0, axis)
    if len(bounds) != 2:
        raise TaichiSyntaxError(
            f"an axis of an ndrange is an end or a pair (begin, end), not {len(bounds)} values"
        )
    for bound in bounds:
        if not isinstance(present(bound), (Expr, *INTEGERS)):
            raise TaichiTypeError(f"the bounds of an ndrange must be integers, not {bound!r}")
    return bounds


def ndrange(*extents: Any, axes: Any = None) -> NdRange:
    """Returns all index tuples of a box, so that one `for` loop covers several axes.

    Only a kernel's outermost loop is parallel, so this gives more parallel iterations than nested
    `range` loops do.

    Args:
        *extents: For each axis, an end `n` or a pair `(begin, end)`. The end is excluded.
        axes: The axes from the slowest to the fastest, such as (1, 0). By default the last varies
            fastest. The indices keep their order.

    Example::

        grid = ti.field(int, shape=(4, 5))

        @ti.kernel
        def mark_interior():
            for i, j in ti.ndrange((1, 3), (1, 4)):
                grid[i, j] = 1

        mark_interior()
        assert grid.to_numpy().sum() == 2 * 3
    """
    return NdRange(extents, axes)


def grouped(x: Any) -> Grouped:
    """Makes a `for` loop give its indices as one vector, so that it works for any number of axes.

    Args:
        x: A field, an array parameter or a `ti.ndrange`.

    Example::

        @ti.kernel
        def double(values: ti.template):
            for index in ti.grouped(values):
                values[index] *= 2

        line, cube = ti.field(float, shape=8), ti.field(float, shape=(2, 2, 2))
        for values in (line, cube):
            values.fill(1)
            double(values)
            assert values.to_numpy().sum() == 16
    """
    return Grouped(x)


def loop_config(
    *,
    block_dim: int | None = None,
    serialize: bool = False,
    parallelize: int | None = None,
    block_dim_adaptive: bool = True,
    bit_vectorize: bool = False,
    name: str | None = None,
) -> None:
    """Sets how the next `for` loop of a kernel runs.

    Args:
        block_dim: The number of threads in each GPU block.
        serialize: Run the iterations one after another, in order. This also allows `break`.
        parallelize: The most CPU threads to use. 1 is the same as `serialize`.
        block_dim_adaptive: Accepted for Taichi programs. It has no effect.
        bit_vectorize: Accepted for Taichi programs. It has no effect.
        name: What the profiler calls the loop.

    Raises:
        TaichiSyntaxError: It is called outside a kernel, or a count is negative or not a
            compile-time integer.

    Example::

        values = ti.field(int, shape=100)
        values[40] = values[70] = 1

        @ti.kernel
        def first_nonzero() -> int:
            found = -1
            ti.loop_config(serialize=True)
            for i in range(100):
                if values[i] != 0:
                    found = i
                    break
            return found

        assert first_nonzero() == 40
    """
    require_kernel_scope("ti.loop_config")
    translation = current.translation
    if parallelize is not None:
        translation.next_cpu_threads = _thread_count(parallelize, "parallelize")
    if serialize or parallelize == 1:
        translation.next_loop_is_serial = True
    if name is not None:
        translation.next_loop_name = str(name)
    if block_dim is not None:
        translation.next_block_size = _thread_count(block_dim, "block_dim")


def _thread_count(value: Any, option: str) -> int:
    count = require_integer(value, option)
    if count < 0:
        raise TaichiSyntaxError(f"{option} must be positive, not {count}")
    return min(count, _MOST_THREADS)
