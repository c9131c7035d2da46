"""A ready-made sparse grid of structs."""

import math
from typing import Any

from taichi_like._base.errors import ShapeError, TaichiTypeError
from taichi_like._frontend.generic import count_active
from taichi_like._storage.constructors import StructType
from taichi_like._storage.field import Field
from taichi_like._storage.snode import axes, root
from taichi_like._storage.struct_field import StructField

__all__ = ["grid", "usage"]


def grid(field_dict: dict[str, Any], shape: tuple[int, ...]) -> StructField:
    """Makes a sparse field of structs, in which a write activates a single cell.

    Args:
        field_dict: The type of each member, by name.
        shape: A tuple with the number of cells along each axis.
    """
    if not isinstance(shape, tuple | list) or not shape:
        raise ShapeError(f"the shape of a sparse grid is a tuple of extents, not {shape!r}")
    made = StructType(field_dict).field()
    root.bitmasked(axes(*range(len(shape))), shape).place(made)
    return made


def usage(x: Field) -> float:
    """Returns the fraction of a field's cells that are active, from 0 to 1."""
    if not isinstance(x, Field):
        raise TaichiTypeError(f"usage takes a field, not {x!r}")
    return float(count_active(x) / math.prod(x.shape))
