"""Overlap queries among axis-aligned boxes."""

from typing import Any

from taichi_like import _core
from taichi_like._base.scope import require_kernel_scope
from taichi_like._frontend.generic import origin
from taichi_like._frontend.library import NativeLoops, Parts, library, viewing
from taichi_like._values.iteration import LoopNest
from taichi_like.geometry._lists import as_coordinates, require_constructible, update


class BVH:
    """A bounding volume hierarchy of boxes, which finds those that overlap one, inside a kernel.

    Queries see the boxes as they were when it was made, refitted or rebuilt. A box whose lower
    corner exceeds its upper one is empty, and overlaps nothing.

    Args:
        lower: The lower corners: a field or an ndarray of 2-vectors or 3-vectors, which the BVH
            goes on using. A NumPy array is copied into a new field.
        upper: The upper corners, likewise.
        dtype: The type of those new fields. By default it is the default float.

    Example::

        boxes = ti.geometry.BVH([[0, 0], [1, 1], [5, 5]], [[2, 2], [3, 3], [6, 6]])

        @ti.kernel
        def count_pairs() -> int:
            pairs = 0
            for a in boxes.lower:
                for b in boxes.query(boxes.lower[a], boxes.upper[a]):
                    pairs += a < b
            return pairs

        assert count_pairs() == 1
    """

    _saved_attributes = ("_lower", "_upper", "_parts")

    def __init__(self, lower: Any, upper: Any, dtype: Any = None) -> None:
        require_constructible("a BVH")
        self._lower = as_coordinates(lower, "the lower corners", dtype, (2, 3))
        self._upper = as_coordinates(upper, "the upper corners", dtype, (2, 3))
        self._parts = Parts()
        with viewing(self._lower, self._upper) as views:
            lists = (view.as_vectors() for view in views)
            self._native = _core.BoxTree(library(), self._parts.allocate, *lists)

    @property
    def lower(self) -> Any:
        """The field or the ndarray of the lower corners. After changing it, call `refit`."""
        return self._lower

    @property
    def upper(self) -> Any:
        """The field or the ndarray of the upper corners."""
        return self._upper

    def refit(self) -> None:
        """Takes the boxes' new corners, and keeps the hierarchy. It can be captured."""
        update(self._native.refit, self._lower, self._upper)

    def rebuild(self) -> None:
        """Like `refit`, but slower, and makes queries fast again after the boxes have mixed."""
        update(self._native.rebuild, self._lower, self._upper)

    def query(self, lower: Any, upper: Any) -> LoopNest:
        """Gives a kernel's `for` the index of each box that overlaps or touches this one."""
        require_kernel_scope("BVH.query")
        return NativeLoops(self._native.query, lower, upper, origin(self._lower))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._lower, self._upper), dict(self._parts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._parts.copy_from(state)
