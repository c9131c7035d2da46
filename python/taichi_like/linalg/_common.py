"""The checks and conversions of arguments that matrices and solvers share."""

import importlib
import math
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np

from taichi_like._base.errors import BadValueError, ShapeError
from taichi_like._base.scope import user_frame, user_location
from taichi_like._frontend.generic import describe_list
from taichi_like._storage.ndarray import Ndarray, ndarray
from taichi_like._values.dtypes import DataType, as_dtype, f32, f64


def real_type(dtype: Any) -> DataType:
    """The type, if it is f32 or f64."""
    if as_dtype(dtype) not in (f32, f64):
        raise BadValueError(f"{user_location()}: ti.linalg works in f32 or f64, not {dtype}")
    return as_dtype(dtype)


def in_type_of(vector: Any, otherwise: DataType) -> DataType:
    """The type of a result for this vector. As in Taichi, an ndarray of floats keeps its own."""
    return vector.dtype if isinstance(vector, Ndarray) and vector.dtype in (f32, f64) else otherwise


def one_of(value: Any, choices: Collection[str], what: str) -> str:
    """The value, if it is among the choices."""
    if not isinstance(value, str) or value not in choices:
        listed = " or ".join(map(repr, choices))
        raise BadValueError(f"{user_location()}: {what} is {listed}, not {value!r}")
    return value


def without_column(vector: Any) -> Any:
    """A NumPy array of one column as a vector; anything else as it is."""
    is_column = isinstance(vector, np.ndarray) and vector.shape[1:] == (1,)
    return np.asarray(vector)[:, 0] if is_column else vector


def require_vector(vector: Any, length: int, what: str) -> None:
    """Raises unless it is a field or an array of so many scalars, perhaps grouped in vectors."""
    if isinstance(vector, np.ndarray) and vector.ndim == 2:
        describe_list(np.empty(0, vector.dtype), what)  # checks the type
        found, element = len(vector), vector.shape[1:]
    else:
        found, _, element = describe_list(vector, what)
    if found * math.prod(element) != length or len(element) > 1:
        raise ShapeError(
            f"{user_location()}: {what} must hold {length} scalars to suit the matrix, but its "
            f"shape is {(found, *element)}"
        )


def on_device(array: np.ndarray, dtype: DataType) -> Ndarray:
    """An ndarray with these numbers. An empty array gets one spare element."""
    copy = ndarray(dtype, max(len(array), 1))
    if len(array):
        copy.from_numpy(array)
    return copy


def scipy(module: str, purpose: str) -> Any:
    """Imports a module of SciPy, or says how to get it."""
    try:
        return importlib.import_module(f"scipy.{module}")
    except ImportError as error:
        raise ImportError(
            f'{purpose} needs SciPy ({error}). Run: pip install "taichi_like[linalg]"'
        ) from None


def warn(text: str) -> None:
    """A RuntimeWarning at the user's line. Python shows the same text only once for each line."""
    _, level = user_frame()
    warnings.warn(text, RuntimeWarning, stacklevel=level)
