"""Sums, minima and maxima over all ranks."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from taichi_like._storage.field import Field
from taichi_like._values.matrix import Matrix
from taichi_like.mpi import _library
from taichi_like.mpi._library import MPI, communicator, gather_objects

_OPERATIONS = {"sum": MPI.SUM, "min": MPI.MIN, "max": MPI.MAX}
_ON_OBJECTS = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_SIGN_BIT = np.uint64(1 << 63)


class _Offer(NamedTuple):
    """What a rank announces before the reduction, since MPI does not check types and sizes."""

    operation: str
    shape: tuple[int, ...]
    dtype: np.dtype
    least: Any  # a lone number itself; of an array of floats, only whether it holds a NaN
    most: Any


def reduce(value: Any, operation: str = "sum") -> Any:
    """The "sum", "min" or "max" over all ranks, entry by entry, which every rank gets.

    A number gives a number. A vector, a matrix, a NumPy array or a field gives an array. Integers
    stay exact, in a wider type if need be. If any rank passes floats, all get floats.
    """
    offer: _Offer | Exception
    try:
        own = _as_array(value)
        offer = _offer(own, operation)
    except (TypeError, ValueError) as error:
        offer = error  # every rank must raise, or the others would wait
    offers = communicator().allgather(offer)
    for each in offers:
        if isinstance(each, Exception):
            raise each
    for what in ("operation", "shape"):
        given = [getattr(each, what) for each in offers]
        if len(set(given)) > 1:
            raise ValueError(f"reduce needs one {what} on all ranks, not {given}")
    has_floats = any(each.dtype.kind == "f" for each in offers)
    if not own.shape:
        return _combine(
            [float(each.least) if has_floats else each.least for each in offers], operation
        )
    reduce_arrays = _reduce_floats if has_floats else _reduce_integers
    return reduce_arrays(own, offers, operation)


def _as_array(value: Any) -> np.ndarray:
    """Integers that no type of NumPy's holds are Python's own, in an array of objects."""
    own = np.asarray(value.to_numpy() if isinstance(value, Field | Matrix) else value)
    if own.dtype.kind == "O" or (own.dtype.kind == "f" and isinstance(value, list | tuple)):
        items = np.array(value, object)  # NumPy makes floats of [-1, 2**63]
        if items.size and all(isinstance(item, int | np.integer) for item in items.flat):
            return np.array([int(item) for item in items.flat], object).reshape(items.shape)
    if own.dtype.kind not in "biuf":
        raise TypeError(
            f"reduce takes a number, an array of numbers or a plain field, not {value!r}"
        )
    return own


def _offer(own: np.ndarray, operation: str) -> _Offer:
    if not isinstance(operation, str) or operation not in _OPERATIONS:
        raise ValueError(f"the operation is 'sum', 'min' or 'max', not {operation!r}")
    least: Any = 0
    most: Any = 0
    if own.dtype.kind != "f":
        if own.size:
            least, most = int(own.min()), int(own.max())
    elif not own.shape:
        least = float(own)
    elif operation != "sum" and np.isnan(own).any():
        least = np.nan
    return _Offer(operation, own.shape, own.dtype, least, most)


def _is_nan(number: Any) -> bool:
    return isinstance(number, float) and bool(np.isnan(number))


def _combine(numbers: list[Any], operation: str) -> Any:
    if operation == "sum":
        return functools.reduce(operator.add, numbers)
    return next(filter(_is_nan, numbers), (min if operation == "min" else max)(numbers))


def _reduce_floats(own: np.ndarray, offers: list[_Offer], operation: str) -> np.ndarray:
    types = {np.dtype(np.float64) if each.dtype.kind == "O" else each.dtype for each in offers}
    total = own.astype(np.result_type(np.float32, *types), order="C")
    # MPI's minimum and maximum keep a NaN or drop it, as the order of the ranks has it.
    are_nan = np.isnan(total).view(np.uint8) if any(_is_nan(x.least) for x in offers) else None
    _in_place(total, _OPERATIONS[operation])
    if are_nan is not None:
        total[_in_place(are_nan, MPI.BOR) != 0] = np.nan
    return total


def _reduce_integers(own: np.ndarray, offers: list[_Offer], operation: str) -> np.ndarray:
    least, most = [each.least for each in offers], [each.most for each in offers]
    bounds = [*least, *most, *((sum(least), sum(most)) if operation == "sum" else ())]
    usual = np.result_type(*{each.dtype for each in offers})
    choices = [
        usual if usual == np.uint64 else np.result_type(usual, np.int32),
        np.int64,
        np.uint64,
    ]
    dtype = _first_that_holds(choices, min(bounds), max(bounds))
    if dtype.kind == "O":
        parts = gather_objects(communicator(), own, None) or []
        total = functools.reduce(_ON_OBJECTS[operation], [part.astype(object) for part in parts])
        return total.astype(_first_that_holds(choices, total.min(), total.max()))
    total = own.astype(dtype, order="C")
    if dtype != np.uint64 or operation == "sum":
        return _in_place(total, _OPERATIONS[operation])
    # Some releases of Open MPI compare unsigned longs as if they had a sign.
    total ^= _SIGN_BIT
    _in_place(total.view(np.int64), _OPERATIONS[operation])
    return total ^ _SIGN_BIT


def _first_that_holds(types: list[Any], least: int, most: int) -> np.dtype:
    dtype: Any
    for dtype in map(np.dtype, types):
        if dtype.kind in "iu" and np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max:
            return np.dtype(dtype.name)  # long and long long are two types to MPI
    return np.dtype(object)


def _in_place(array: np.ndarray, operation: Any) -> np.ndarray:
    flat, step = array.reshape(-1), _library.MOST_BYTES // array.itemsize
    for at in range(0, len(flat), step):
        communicator().Allreduce(MPI.IN_PLACE, flat[at : at + step], operation)
    return array
