"""A ready-made sparse grid of structs."""

import math
from typing import Any

from taichi_like._errors import ShapeError, TaichiTypeError
from taichi_like._field import Field
from taichi_like._iteration import grouped
from taichi_like._kernel import kernel
from taichi_like._ops import atomic_add
from taichi_like._snode import axes, root
from taichi_like._struct import StructType
from taichi_like._struct_field import StructField
from taichi_like.types import i64, template

__all__ = ["grid", "usage"]


def grid(field_dict: dict[str, Any], shape: tuple[int, ...]) -> StructField:
    """A field of structs with these members, whose cells are activated one by one."""
    if not isinstance(shape, tuple | list) or not shape:
        raise ShapeError(f"the shape of a sparse grid is a tuple of extents, not {shape!r}")
    made: StructField = StructType(field_dict).field()
    root.bitmasked(axes(*range(len(shape))), shape).place(made)
    return made


@kernel
def _count_active(x: template()) -> i64:  # type: ignore[valid-type]
    count = i64(0)
    for _ in grouped(x):
        atomic_add(count, 1)
    return count


def usage(x: Field) -> float:
    """The part of a field's cells that is active, from 0 to 1."""
    if not isinstance(x, Field):
        raise TaichiTypeError(f"usage takes a field, not {x!r}")
    return float(_count_active(x) / math.prod(x.shape))
