"""Prefix sums of fields and arrays."""

from typing import Any

from taichi_like import _core
from taichi_like._base.errors import BadValueError, TaichiRuntimeTypeError
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._frontend.generic import (
    checked_count,
    describe_list,
    refuse_derivatives,
    require_writable,
)
from taichi_like._frontend.library import library, viewing
from taichi_like._values.dtypes import u1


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
        refuse_derivatives()
        with viewing(input_arr, writes=True, count=self._length) as (values,):
            _core.prefix_sum(library(), values)
