"""Range checks for Python numbers that are stored in a scalar type. Rounding is allowed."""

import math
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import OutOfRangeError
from taichi_like._base.scope import user_location
from taichi_like._values.dtypes import DataType
from taichi_like._values.quant import MixedQuantType, QuantType


def require_fit(numbers: Iterable[Any], dtype: DataType, what: str) -> None:
    """Raises if a number would wrap or become infinite. `what` names the target in the message."""
    if isinstance(dtype, QuantType):
        numbers = list(numbers)
        _require_in_limits(numbers, dtype, what)
        dtype = dtype._compute
    misfit = _core.first_misfit(numbers, dtype._code)
    if misfit is not None:
        _refuse(misfit, dtype, what)


def converted(array: np.ndarray, dtype: DataType, what: str) -> np.ndarray:
    """Converts the array to `dtype`, without a copy if possible. Raises as `require_fit` does."""
    if isinstance(dtype, MixedQuantType):
        columns = array.reshape(-1, len(dtype._entries)).T
        for column, entry in zip(columns, dtype._entries, strict=True):
            converted(column, entry, what)
    elif isinstance(dtype, QuantType) and array.size:
        _require_in_limits([array.min().item(), array.max().item()], dtype, what)
    wanted = dtype._numpy
    if array.dtype == wanted:
        return array
    if wanted.kind in "iu" and array.size and not np.can_cast(array.dtype, wanted):
        require_fit((array.min().item(), array.max().item()), dtype, what)
    try:
        with np.errstate(all="ignore", over="raise"):
            return array.astype(wanted)
    except FloatingPointError:
        finite = array[np.isfinite(array)]
    _refuse(max(finite.min().item(), finite.max().item(), key=abs), dtype, what)


def _require_in_limits(numbers: list[Any], dtype: QuantType, what: str) -> None:
    is_element = isinstance(dtype, MixedQuantType) and len(numbers) == len(dtype._entries)
    for position, number in enumerate(numbers):
        own = dtype._entry(position) if is_element else dtype
        lowest, highest = own._limits()
        # A store truncates a float that it gives to an integer.
        fits = lowest <= number <= highest if own._is_float else lowest - 1 < number < highest + 1
        if not fits and (number == number or highest != math.inf):
            raise OutOfRangeError(
                f"{user_location()}: {what} is given {number}, which does not fit in {own}, whose "
                f"range goes from {lowest} to {highest}: use a wider type, or clip it"
            )


def _refuse(number: Any, dtype: DataType, what: str) -> NoReturn:
    kind: Any = dtype._numpy
    if dtype._is_float:
        limits = f"reaches {np.finfo(kind).max:.4g}"
        remedy = "use a wider type, or math.inf if that is meant"
    else:
        limits = f"goes from {np.iinfo(kind).min} to {np.iinfo(kind).max}"
        remedy = "use a type that holds it, or clip it, or wrap it with NumPy's astype()"
    is_vast = isinstance(number, int) and number.bit_length() > 128
    shown = f"an integer of {number.bit_length()} bits" if is_vast else number
    raise OutOfRangeError(
        f"{user_location()}: {what} is given {shown}, which does not fit in {dtype}, whose range "
        f"{limits}: {remedy}"
    )
