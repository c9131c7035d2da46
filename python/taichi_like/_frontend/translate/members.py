"""Reads the members of a Python dataclass that was passed for a parameter of a dataclass type.

Their annotations then count as those of parameters do: a number becomes a run-time value of its
type, and an array is checked. `Final` keeps a number a compile-time constant.
"""

import dataclasses
import inspect
import sys
import weakref
from typing import Any

from taichi_like._base.errors import TaichiSyntaxError
from taichi_like._frontend.annotations import NdarrayType, Record, TensorType, as_marker
from taichi_like._frontend.parameters import Array, make_parameter
from taichi_like._frontend.translate.frame import Frame
from taichi_like._storage.ndarray import Ndarray
from taichi_like._values.dtypes import as_dtype, cast_to, exact_value, is_dtype
from taichi_like._values.matrix_types import MatrixType
from taichi_like._values.struct import StructType
from taichi_like._values.varying import Varying

_annotations: "weakref.WeakKeyDictionary[type, dict[str, Any]]" = weakref.WeakKeyDictionary()


def follow_annotations(frame: Frame, record: Any) -> None:
    """Makes later reads of this object's members follow their annotations."""
    records = frame.translation.records
    if id(record) not in records and dataclasses.is_dataclass(type(record)):
        records[id(record)] = _annotations_of(type(record))
        frame.translation.kept.append(record)


def _annotations_of(cls: type) -> dict[str, Any]:
    if cls not in _annotations:
        given = {field.name: field.type for field in dataclasses.fields(cls)}
        markers = {name: as_marker(_evaluated(cls, name, each)) for name, each in given.items()}
        _annotations[cls] = {
            name: each
            for name, each in markers.items()
            if is_dtype(each)
            or isinstance(each, MatrixType | StructType | NdarrayType | Record)
            or hasattr(each, "_member")
        }
    return _annotations[cls]


def _evaluated(cls: type, name: str, annotation: Any) -> Any:
    if not isinstance(annotation, str):
        return annotation
    owner = next(base for base in cls.__mro__ if name in inspect.get_annotations(base))
    try:
        return eval(annotation, vars(sys.modules[owner.__module__]), dict(vars(owner)))
    except NameError:
        return Record()  # a local class, which the value will show
    except Exception as error:
        raise TaichiSyntaxError(
            f"the annotation '{annotation}' of {cls.__name__}.{name} cannot be evaluated: {error}"
        ) from None


def read_number(frame: Frame, record: Any, name: str, annotation: Any) -> Any:
    """A scalar member, as a run-time value."""
    reads, dtype, given = frame.translation.reads, as_dtype(annotation), getattr(record, name)
    title = f"{reads.name_of(record)}.{name}"
    make_parameter(frame.translation.name, title, annotation).flatten(given)
    value = reads.varying_attribute(record, name, given)
    return exact_value(value.as_type(dtype) if type(value) is Varying else value, dtype)


def as_annotated(frame: Frame, value: Any, name: str, annotation: Any) -> Any:
    """What the kernel sees of any other member, whose value has been read."""
    translation = frame.translation
    if type(annotation) is Record:
        follow_annotations(frame, value)
    elif isinstance(annotation, MatrixType) and not frame.is_static:
        data = translation.reads.expanded(value)
        return cast_to(data, annotation.dtype) if annotation._dtype is not None else data
    elif isinstance(annotation, StructType) and not frame.is_static:
        return annotation.cast(translation.reads.expanded(value))
    elif hasattr(type(annotation), "_member"):  # that of a texture
        return annotation._member(translation, value, name)
    elif isinstance(annotation, NdarrayType) and not isinstance(value, annotation._templates):
        if not isinstance(value, Ndarray) or annotation.boundary == "clamp":
            return translation.hidden_arrays.argument_for(value, name, annotation)
        if type(annotation) is not TensorType:
            Array(translation.name, name, annotation).examine(value)
    return value
