"""Classifies the Python objects that a kernel reads, and inspects them without running code."""

import dataclasses
import enum
import functools
import sys
import types
import weakref
from typing import Any

import numpy as np

from taichi_like._core import ArrayBase, Expr
from taichi_like._frontend.guards.steps import Op
from taichi_like._values.matrix import Matrix, NotAValue
from taichi_like._values.struct import Struct
from taichi_like._values.varying import Varying, VaryingMethod

MISSING: Any = object()

_PACKAGE = __name__.partition(".")[0]
# Their functions are taken to depend on their arguments alone.
_LIBRARIES = {*sys.stdlib_module_names, _PACKAGE, "numpy", "scipy", "sympy", "torch", "jax", "cupy"}
_FIXED_MODULES = ("math", "numpy", "builtins")

_CONSTANTS = (
    *(int, float, complex, str, bytes, range, slice, frozenset, np.generic, np.dtype),
    *(types.NoneType, types.EllipsisType),
)


class Kind(enum.IntEnum):
    """How an object is guarded."""

    TRACED = enum.auto()  # a run-time value, or a Varying
    NUMBER = enum.auto()  # by value, unless it keeps changing
    CONSTANT = enum.auto()  # by value
    SEALED = enum.auto()  # by identity, and nothing in it changes: a field, a func, a type of ours
    NAMED = enum.auto()  # by identity, and by what is read from it: a module, a class, a function
    SEQUENCE = enum.auto()  # all the others by type, and by what is read from them
    DICT = enum.auto()
    ARRAY = enum.auto()  # a NumPy array, a vector or a matrix
    NDARRAY = enum.auto()  # which each launch passes as a hidden argument
    STRUCT = enum.auto()
    INSTANCE = enum.auto()


_KINDS: dict[type, Kind] = {
    **dict.fromkeys((Expr, Varying, VaryingMethod), Kind.TRACED),
    **dict.fromkeys((int, float), Kind.NUMBER),
    **dict.fromkeys((bool, str, types.NoneType), Kind.CONSTANT),
    **dict.fromkeys((list, tuple), Kind.SEQUENCE),
    **dict.fromkeys(
        (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType), Kind.NAMED
    ),
    dict: Kind.DICT,
    Struct: Kind.STRUCT,
}
_KINDS_BY_ID: dict[int, Kind] = {}  # by id, so as not to keep the program's classes alive


def kind_of(value: Any) -> Kind:
    """Returns how the value is guarded, which depends only on its type."""
    own = type(value)
    return _KINDS.get(own) or _KINDS_BY_ID.get(id(own)) or _learn_kind(own)


def _learn_kind(own: type) -> Kind:
    kind = _kind_of_type(own)
    if is_library(own):
        _KINDS[own] = kind
    else:
        _KINDS_BY_ID[id(own)] = kind
        weakref.finalize(own, _KINDS_BY_ID.pop, id(own), None)
    return kind


def _kind_of_type(own: type) -> Kind:
    if issubclass(own, enum.Enum):
        return Kind.SEALED
    if issubclass(own, np.integer | np.floating):
        return Kind.NUMBER
    if issubclass(own, _CONSTANTS):
        return Kind.CONSTANT
    if issubclass(own, np.ndarray | Matrix):
        return Kind.ARRAY
    if issubclass(own, list | tuple):
        return Kind.SEQUENCE
    if issubclass(own, dict):
        return Kind.DICT
    if issubclass(own, type | types.ModuleType):
        return Kind.NAMED
    if issubclass(own, ArrayBase):
        return Kind.NDARRAY
    if issubclass(own, NotAValue) or (is_ours(own) and not hasattr(own, "_data_oriented")):
        return Kind.SEALED
    return Kind.STRUCT if issubclass(own, Struct) else Kind.INSTANCE


def module_of(thing: Any) -> str:
    """The name of the module that defines a function, a class or an object's class."""
    if type(thing) is types.FunctionType:  # `wraps` gives a wrapper another's __module__
        return thing.__globals__.get("__name__") or ""
    own = type(thing)
    if issubclass(own, types.ModuleType):
        return thing.__name__
    is_cython = own.__name__ == "cython_function_or_method"
    is_named = is_cython or issubclass(own, type | types.BuiltinFunctionType)
    name = getattr(thing if is_named else own, "__module__", None)
    return name if type(name) is str else "builtins"


def is_ours(thing: Any) -> bool:
    """Whether this package defines it."""
    return module_of(thing).partition(".")[0] == _PACKAGE


def is_library(thing: Any) -> bool:
    """Whether it comes from a library that is trusted to be pure, so its reads need no guards."""
    name = module_of(thing).partition(".")[0]
    return name in _LIBRARIES and (name not in sys.stdlib_module_names or _is_standard(name))


@functools.cache
def _is_standard(name: str) -> bool:
    """A program's own module may have the name of a standard one, such as `wave` or `test`."""
    file = getattr(sys.modules.get(name), "__file__", None)
    return file is None or file.startswith(functools.__file__.rpartition("functools")[0])


def is_fixed(owner: Any) -> bool:
    """Whether it is a module or a class whose attributes need no guard."""
    return is_ours(owner) or (
        isinstance(owner, types.ModuleType) and owner.__name__ in _FIXED_MODULES
    )


def has_no_identity(value: Any) -> bool:
    """Whether any object with equal attributes could replace it, so its identity needs no guard."""
    own = type(value)
    if own in (types.SimpleNamespace, types.MethodType):
        return True
    return dataclasses.is_dataclass(own) and own.__dataclass_params__.eq  # type: ignore[attr-defined]


def namespace_of(owner: Any) -> dict[str, Any] | None:
    """An instance's or a module's own attributes, if it has a dict for them."""
    try:
        namespace = object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return None
    return namespace if type(namespace) is dict else None


def class_entry(owner: type, name: str) -> Any:
    """What a class or one of its bases holds under the name, or MISSING."""
    for base in owner.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def find_attribute(owner: Any, name: str) -> tuple[Op, Any]:
    """Looks an attribute up without descriptors. Returns the guard opcode, and the value or
    MISSING.
    """
    if issubclass(type(owner), type):  # isinstance would ask the object for its __class__
        return Op.CLASS_ENTRY, class_entry(owner, name)
    inherited = class_entry(type(owner), name)
    if type(inherited) is types.MemberDescriptorType or name in links_of(owner):
        return Op.ATTRIBUTE, getattr(owner, name, MISSING)
    if inherited is MISSING or not hasattr(type(inherited), "__set__"):
        namespace = namespace_of(owner)
        if namespace is not None and name in namespace:
            return Op.ENTRY, namespace[name]
    return Op.INHERITED, inherited


_LINKS: dict[type, tuple[str, ...]] = {
    types.FunctionType: ("__defaults__", "__kwdefaults__"),
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinFunctionType: ("__self__",),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
}


def links_of(value: Any) -> tuple[str, ...]:
    """The attributes through which a callable or a descriptor leads to other objects."""
    if type(value) is types.BuiltinFunctionType and kind_of(value.__self__) is Kind.NAMED:
        return ()
    return _LINKS.get(type(value), ())


def find_outer(function: Any, name: str) -> tuple[Any, Any]:
    """The cell or the globals in which a function finds a name, and the value there, or MISSING."""
    if name not in function.__code__.co_freevars:
        return function.__globals__, function.__globals__.get(name, MISSING)
    cell = function.__closure__[function.__code__.co_freevars.index(name)]
    try:
        return cell, cell.cell_contents
    except ValueError:
        return cell, MISSING
