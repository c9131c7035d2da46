"""What arranges a kernel's top-level loops: repeating them, and letting some overlap."""

import enum
from typing import Any, NoReturn

from taichi_like._base.errors import TaichiSyntaxError
from taichi_like._base.scope import require_kernel_scope


class Block(enum.Enum):
    """The contexts that a kernel's `with` statement takes."""

    SECTION = enum.auto()
    GROUP = enum.auto()


def do_while(flag: Any) -> NoReturn:
    """As the test of a kernel's `while`: runs the body, and then again until `flag` is zero.

    Unlike in a plain `while`, the body's `for` loops stay parallel. So a solver can iterate to
    convergence in one launch. On a GPU of compute capability 9.0 or more, the host takes no part.

    The loop stands at the top level of a kernel, or directly in another such loop.

    Args:
        flag: A field or an ndarray of shape (), or any scalar expression. It is read after each
            run of the body.

    Example::

        values, goes_on = ti.field(int, shape=100), ti.field(int, shape=())

        @ti.kernel
        def halve_until_small():
            while ti.graph.do_while(goes_on):
                goes_on[None] = 0
                for i in values:
                    values[i] //= 2
                    goes_on[None] |= values[i] > 3

        values.fill(100)
        halve_until_small()
        assert values[0] == 3
    """
    raise TaichiSyntaxError(
        "do_while works only as the whole test of a kernel's `while`, as in "
        "`while ti.graph.do_while(flag):`"
    )


def parallel() -> Any:
    """For a kernel's `with`: a section that may overlap with the sections directly beside it.

    No section may touch what another writes. Sections overlap only on a GPU, and only from the
    second launch with the same arguments on. `ti.stream_parallel` is another name for it.

    Example::

        left, right = ti.field(int, shape=10), ti.field(int, shape=10)

        @ti.kernel
        def set_both():
            with ti.graph.parallel():
                left.fill(1)
            with ti.graph.parallel():
                right.fill(2)

        set_both()
        assert left[0] + right[0] == 3
    """
    require_kernel_scope("a parallel section")
    return Block.SECTION


def parallel_context() -> Any:
    """For a kernel's `with`: keeps the parallel sections in it from overlapping with any others."""
    require_kernel_scope("ti.graph.parallel_context")
    return Block.GROUP
