"""Classifies the Python objects in a state, to decide how each is saved."""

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

from taichi_like._base.scope import PACKAGE_FOLDER
from taichi_like._checkpoint.cells import sparse_path
from taichi_like._checkpoint.scalars import is_scalar
from taichi_like._interop.libraries import is_tensor
from taichi_like._storage.dense import Dense
from taichi_like._storage.field import Field
from taichi_like._storage.snode import SNode
from taichi_like._storage.struct_field import StructField
from taichi_like._values.matrix import Matrix
from taichi_like._values.struct import Struct


class Spread(abc.ABC):  # noqa: B024  # classes register with it
    """An object that is distributed over MPI ranks. `mpi/_checkpoint.py` saves and loads it."""

    job: ClassVar[Any] = None  # with a collective `save` and `load`, once there is a job


class Kind(enum.Enum):
    """The kinds of saved objects. Each value is the wording for error messages."""

    SCALAR = "a plain value"
    SEQUENCE = "a list, a tuple or a set"
    DICT = "a dict"
    MATRIX = "a vector or a matrix"
    STRUCT = "a struct"
    ARRAY = "a NumPy array"
    TENSOR = "a tensor"
    STATEFUL = "a random generator, or a model or an optimiser"
    OBJECT = "an object"
    FIELD = "a field or an ndarray"
    STRUCT_FIELD = "a struct field"
    NODE = "a sparse node"
    SPREAD = "spread over ranks"
    LEFT_OUT = "left out"


GRIDS = frozenset({Kind.FIELD, Kind.STRUCT_FIELD, Kind.NODE, Kind.SPREAD})
SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, collections.deque)}

# Their objects stand for files, threads, windows or types, and are no data of a simulation's.
_PACKAGES_OF_HANDLES = {
    *(__name__.partition(".")[0], "_io", "_thread", "concurrent", "contextlib", "logging"),
    *(
        "multiprocessing",
        "pathlib",
        "re",
        "socket",
        "subprocess",
        "tempfile",
        "threading",
        "weakref",
    ),
}
_BY_CLASS: list[tuple[Any, Kind]] = [
    (tuple(SEQUENCES.values()), Kind.SEQUENCE),
    (dict, Kind.DICT),
    (Spread, Kind.SPREAD),
    (Matrix, Kind.MATRIX),
    (Struct, Kind.STRUCT),
    (random.SystemRandom, Kind.LEFT_OUT),
    ((np.random.Generator, np.random.RandomState, random.Random), Kind.STATEFUL),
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
    own = type(value)
    has_state = hasattr(own, "state_dict") and hasattr(own, "load_state_dict")
    if (
        value is random
        or value is np.random
        or (has_state and _origin(own.__module__) is _Origin.INSTALLED)
    ):
        return Kind.STATEFUL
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
    """Whether an object is saved: the program's own are, and a library's that hold fields."""
    own = type(value)
    if hasattr(own, "_data_oriented") or hasattr(own, "_saved_attributes"):
        return True
    if isinstance(value, types.ModuleType):
        return _origin(value.__name__) is _Origin.PROGRAM and bool(attributes_of(value))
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
    """Whether an object that is left out might hold data, and so deserves a warning."""
    package = type(value).__module__.partition(".")[0]
    is_code = callable(value) or isinstance(value, types.ModuleType) or type(value) is object
    return not is_code and package not in _PACKAGES_OF_HANDLES


def function_name(value: Any) -> str:
    """The qualified name of a function, a method or a kernel, or "" for anything else."""
    name = getattr(value, "__qualname__", "") if callable(value) else ""
    return name if isinstance(name, str) and not isinstance(value, type) else ""


def holds_functions(value: Any) -> bool:
    if isinstance(value, list | tuple | dict | collections.deque):
        return any(map(holds_functions, _items(value)))
    return kind_of(value) is Kind.LEFT_OUT and bool(function_name(value))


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
    """What the object holds itself, and the fields of its class or module. No property runs."""
    if names := getattr(type(value), "_saved_attributes", None):
        return {name: getattr(value, name) for name in names}
    is_module = isinstance(value, types.ModuleType)
    shared = [value] if is_module else reversed(type(value).__mro__)
    grids = {
        k: v for space in shared for k, v in vars(space).items() if isinstance(v, Dense | Spread)
    }
    slots = {name: getattr(value, name) for name in slots_of(type(value)) if hasattr(value, name)}
    return grids if is_module else {**grids, **slots, **getattr(value, "__dict__", {})}


def can_take(value: Any, attribute: str) -> bool:
    return hasattr(value, "__dict__") or attribute in slots_of(type(value))


def _items(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def grids_in(state: Any) -> Iterator[Any]:
    """Yields the fields, ndarrays, nodes and distributed objects that a save would include."""
    seen, waiting = set(), [state]
    while waiting:
        value = waiting.pop()
        kind = kind_of(value)
        if kind in GRIDS:
            yield value
        elif kind in (Kind.SEQUENCE, Kind.DICT, Kind.OBJECT) and id(value) not in seen:
            seen.add(id(value))
            waiting += _items(attributes_of(value) if kind is Kind.OBJECT else value)


def state_of(owner: Any) -> Any:
    if isinstance(owner, np.random.Generator):
        return owner.bit_generator.state
    if hasattr(owner, "state_dict"):
        return owner.state_dict()
    return owner.get_state(legacy=False) if hasattr(owner, "get_state") else owner.getstate()


def set_state_of(owner: Any, state: Any) -> None:
    if isinstance(owner, np.random.Generator):
        owner.bit_generator.state = state
    else:
        setter = next(
            name for name in ("load_state_dict", "set_state", "setstate") if hasattr(owner, name)
        )
        getattr(owner, setter)(state)
