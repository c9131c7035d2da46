"""What each Python object in a state counts as."""

import abc
import collections
import dataclasses
import enum
import functools
import random
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from taichi_like._checkpoint.cells import sparse_path
from taichi_like._checkpoint.scalars import is_scalar
from taichi_like._dense import Dense
from taichi_like._field import Field
from taichi_like._interop.libraries import is_tensor
from taichi_like._matrix import Matrix
from taichi_like._scope import PACKAGE_FOLDER
from taichi_like._snode import SNode
from taichi_like._struct import Struct
from taichi_like._struct_field import StructField


class Spread(abc.ABC):
    """Has a part on each rank of a job. `mpi/_checkpoint.py` saves and loads it."""

    job: ClassVar[Any]  # with a collective `save` and `load`


class Kind(enum.Enum):
    """Each value is what a message calls it."""

    SCALAR = "a plain value"
    SEQUENCE = "a list, a tuple or a set"
    DICT = "a dict"
    MATRIX = "a vector or a matrix"
    STRUCT = "a struct"
    ARRAY = "a NumPy array"
    TENSOR = "a tensor"
    GENERATOR = "a random generator"
    OBJECT = "an object"
    FIELD = "a field or an ndarray"
    STRUCT_FIELD = "a struct field"
    NODE = "a sparse node"
    SPREAD = "spread over ranks"
    LEFT_OUT = "left out"


GRIDS = frozenset({Kind.FIELD, Kind.STRUCT_FIELD, Kind.NODE, Kind.SPREAD})
SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, collections.deque)}

_BY_CLASS: list[tuple[Any, Kind]] = [
    (tuple(SEQUENCES.values()), Kind.SEQUENCE),
    (dict, Kind.DICT),
    (Spread, Kind.SPREAD),
    (Matrix, Kind.MATRIX),
    (Struct, Kind.STRUCT),
    (random.SystemRandom, Kind.LEFT_OUT),
    ((np.random.Generator, np.random.RandomState, random.Random), Kind.GENERATOR),
    ((np.ma.MaskedArray, type), Kind.LEFT_OUT),
]


def kind_of(value: Any) -> Kind:
    if is_scalar(value):
        return Kind.SCALAR
    for classes, kind in _BY_CLASS:
        if isinstance(value, classes):
            return kind
    if isinstance(value, Dense | SNode):
        return _kind_of_grid(value)
    if isinstance(value, np.ndarray):
        return Kind.LEFT_OUT if value.dtype.hasobject else Kind.ARRAY
    if is_tensor(value):
        return Kind.TENSOR
    if value is random or value is np.random:
        return Kind.GENERATOR
    return Kind.OBJECT if _is_state(value) else Kind.LEFT_OUT


def _kind_of_grid(grid: Dense | SNode) -> Kind:
    if isinstance(grid, SNode):
        return Kind.NODE if sparse_path(grid) and not grid._is_destroyed else Kind.LEFT_OUT
    if isinstance(grid, StructField):
        has_place = _kind_of_grid(grid._first_member) is not Kind.LEFT_OUT
        return Kind.STRUCT_FIELD if has_place else Kind.LEFT_OUT
    is_unplaced = isinstance(grid, Field) and whole_of(grid)._allocate is None
    return Kind.LEFT_OUT if is_unplaced else Kind.FIELD


def whole_of(grid: Any) -> Any:
    """What is saved for a grid: the grid itself, or that of which it is one entry or attribute."""
    return grid if isinstance(grid, StructField) else getattr(grid, "_whole", grid)


def _is_state(value: Any) -> bool:
    """The program's own objects are, and those of a library that directly hold its arrays."""
    own = type(value)
    if hasattr(own, "_data_oriented") or hasattr(own, "_is_state"):
        return True
    origin = _origin(own.__module__)
    if own is types.SimpleNamespace or origin is _Origin.PROGRAM:
        return True
    if origin is not _Origin.INSTALLED:
        return False
    parts = attributes_of(value).values()
    inner = (
        item for part in parts if isinstance(part, list | tuple | dict) for item in _items(part)
    )
    return dataclasses.is_dataclass(own) or any(
        isinstance(part, Dense) or hasattr(type(part), "_data_oriented") or is_tensor(part)
        for group in (parts, inner)
        for part in group
    )


def may_hide_state(value: Any) -> bool:
    """Whether something that is left out could be data, and not code, a window or a file."""
    is_installed = _origin(type(value).__module__) is _Origin.INSTALLED
    return is_installed and not callable(value)


class _Origin(enum.Enum):
    PROGRAM = enum.auto()
    INSTALLED = enum.auto()
    PYTHON_OR_OURS = enum.auto()


@functools.cache
def _origin(module: str) -> _Origin:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    if module == "__main__":
        return _Origin.PROGRAM
    if file.startswith(PACKAGE_FOLDER):
        return _Origin.PYTHON_OR_OURS
    if {"site-packages", "dist-packages"} & set(Path(file).parts):
        return _Origin.INSTALLED
    is_standard = module.partition(".")[0] in sys.stdlib_module_names and (
        not file or file.startswith(sysconfig.get_path("stdlib"))
    )
    return _Origin.PYTHON_OR_OURS if is_standard else _Origin.PROGRAM


def slots_of(own: type) -> dict[str, Any]:
    """The descriptors that `__slots__` has made."""
    return {
        name: slot
        for base in own.__mro__
        if "__slots__" in vars(base)
        for name, slot in vars(base).items()
        if isinstance(slot, types.MemberDescriptorType)
    }


def attributes_of(value: Any) -> dict[str, Any]:
    """What the object holds itself. No property runs."""
    slots = {name: getattr(value, name) for name in slots_of(type(value)) if hasattr(value, name)}
    return {**slots, **getattr(value, "__dict__", {})}


def _items(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def grids_in(state: Any) -> Iterator[Any]:
    """The fields, ndarrays and their like that a save of it would hold."""
    seen, waiting = set(), [state]
    while waiting:
        value = waiting.pop()
        kind = kind_of(value)
        if kind in GRIDS:
            yield value
        elif kind in (Kind.SEQUENCE, Kind.DICT, Kind.OBJECT) and id(value) not in seen:
            seen.add(id(value))
            waiting += _items(attributes_of(value) if kind is Kind.OBJECT else value)


def generator_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    is_numpy = hasattr(generator, "get_state")
    return generator.get_state(legacy=False) if is_numpy else generator.getstate()


def set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.setstate(state)
