"""The associative operations of reductions and scans, each with its identity."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from taichi_like import _core
from taichi_like._values import ops
from taichi_like._values.dtypes import DataType, as_dtype, exact_value


class Monoid(NamedTuple):
    """An operation on two run-time values, and the number that it leaves any other unchanged by."""

    combine: Callable[[Any, Any], Any]
    neutral: Callable[[DataType], int | float]
    noun: str  # what docstrings call its result

    def identity(self, dtype: Any) -> _core.Expr:
        """That number, as a run-time value of this type."""
        return exact_value(self.neutral(as_dtype(dtype)), dtype)


def _highest(dtype: DataType) -> int | float:
    return math.inf if dtype._is_float else int(np.iinfo(dtype._numpy.name).max)


def _lowest(dtype: DataType) -> int | float:
    return -math.inf if dtype._is_float else int(np.iinfo(dtype._numpy.name).min)


ADD = Monoid(operator.add, lambda dtype: 0, "sum")
BY_NAME = {
    "add": ADD,
    "mul": Monoid(operator.mul, lambda dtype: 1, "product"),
    "min": Monoid(ops.min, _highest, "minimum"),
    "max": Monoid(ops.max, _lowest, "maximum"),
    "and": Monoid(
        operator.and_, lambda dtype: -1 if _lowest(dtype) < 0 else _highest(dtype), "bitwise and"
    ),
    "or": Monoid(operator.or_, lambda dtype: 0, "bitwise or"),
    "xor": Monoid(operator.xor, lambda dtype: 0, "bitwise xor"),
}
