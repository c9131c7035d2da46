"""The layout nodes that a field's `shape=` and `order=` stand for."""

from typing import Any

import numpy as np

from taichi_like._base.errors import TaichiSyntaxError
from taichi_like._storage.dense import as_extents, require_valid_shape
from taichi_like._storage.snode import SNode, axes, root
from taichi_like._values.iteration import axis_order

_AXIS_LETTERS = "ijklmnopqrst"


def order_of(layout: Any, rank: int) -> str | None:
    """The `order=` of a field that has this `layout=` of a tensor."""
    numbers = axis_order(layout, rank, "layout")
    return None if layout is None else "".join(_AXIS_LETTERS[axis] for axis in numbers)


def node_for(shape: Any, order: str | None, offset: Any) -> SNode | None:
    """The node under `ti.root` that `shape=` and `order=` stand for; None without a shape."""
    if shape is None:
        if order is not None or offset is not None:
            raise TaichiSyntaxError("a field with an order or an offset needs a shape")
        return None
    extents = as_extents(shape)
    require_valid_shape(extents, ())
    if order is None:
        return root.dense(axes(*range(len(extents))), extents)
    letters = _AXIS_LETTERS[: len(extents)]
    if not np.iterable(order) or sorted(order) != list(letters):
        raise TaichiSyntaxError(f"the order '{order}' must name each of the axes '{letters}' once")
    node: SNode = root
    for axis in map(letters.index, order):
        node = node.dense(axes(axis), extents[axis])
    return node
