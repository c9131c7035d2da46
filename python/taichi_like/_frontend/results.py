"""The results of kernels and funcs: checking their annotations, and converting their values."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._frontend.annotations import is_value_type, tuple_members
from taichi_like._values.dtypes import cast_to, is_dtype
from taichi_like._values.matrix import from_array
from taichi_like._values.struct import Struct, StructType, make_struct, members_of


def check_result_type(kernel: str, annotation: Any) -> None:
    """Raises unless a kernel can return this type."""
    members = tuple_members(annotation)
    for member in members or ():
        check_result_type(kernel, member)
    if members is None and not is_value_type(annotation):
        raise TaichiSyntaxError(
            f"{kernel} cannot return {annotation!r}: use a scalar, vector, matrix or struct type, "
            "or a tuple of them"
        )


def conform_result(annotation: Any, value: Any) -> Any:
    """Converts a value to a value type, or a tuple of them, and checks its shape."""
    members = tuple_members(annotation)
    if members is not None:
        if not isinstance(value, tuple | list) or len(value) != len(members):
            raise TaichiTypeError(f"the annotation promises a tuple of {len(members)} values")
        return tuple(map(conform_result, members, value))
    if isinstance(annotation, StructType):
        if not isinstance(value, Struct):
            raise TaichiTypeError(f"the annotation promises {annotation}, not {value!r}")
        given = members_of(value, annotation.members)
        parts = {key: conform_result(kind, given[key]) for key, kind in annotation.members.items()}
        return make_struct(parts, annotation)
    if isinstance(value, Struct):
        raise TaichiTypeError(f"the annotation promises {annotation}, not a struct")
    result = _core.value(value)
    if is_dtype(annotation):
        if result._shape:
            raise TaichiTypeError(f"the annotation promises a scalar, not shape {result._shape}")
        return cast_to(result, annotation)
    if not annotation._matches(result._shape):
        raise TaichiTypeError(f"the annotation promises {annotation}, not shape {result._shape}")
    return result if annotation._dtype is None else cast_to(result, annotation.dtype)


def cast_func_result(annotation: Any, value: Any) -> Any:
    """An inlined func's result. As in Taichi, only scalar types convert, whatever the shape."""
    members = tuple_members(annotation)
    if members is not None and isinstance(value, tuple | list) and len(value) == len(members):
        return tuple(map(cast_func_result, members, value))
    return cast_to(value, annotation) if is_dtype(annotation) else value


def unpack_result(annotation: Any, numbers: Iterator[Any]) -> Any:
    """The Python value of a kernel's result, from its numbers in order."""
    members = tuple_members(annotation)
    if members is not None:
        return tuple(unpack_result(member, numbers) for member in members)
    if is_dtype(annotation):
        return next(numbers)
    if isinstance(annotation, StructType):
        values = {key: unpack_result(kind, numbers) for key, kind in annotation.members.items()}
        return make_struct(values, annotation)
    shape = annotation.get_shape()
    entries = [next(numbers) for _ in range(math.prod(shape))]
    return from_array(np.array(entries, annotation.dtype._numpy).reshape(shape))
