"""Structs and their types.

The IR has no structs. In a kernel, a struct is a Python record whose members are run-time values.
"""

import inspect
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import (
    MemberTypeError,
    TaichiSyntaxError,
    TaichiTypeError,
    UnknownMemberError,
)
from taichi_like._base.scope import user_location
from taichi_like._values.dtypes import NUMBERS, cast_to, is_dtype, peek_dtype
from taichi_like._values.matrix import Matrix, vector_or_matrix
from taichi_like._values.matrix_types import MatrixType

_METHODS_KEY = "__struct_methods"  # among members, it gives a dict of methods
_MEMBERS_KEY = "__struct_members__"  # in a class that a dataclass derives from


class Struct:
    """A record of named scalars, vectors, matrices and structs. It works in kernels and in Python.

    Read a member as `s.mass` or `s["mass"]`. A struct also has `keys`, `items`, `entries` and
    `methods`, unless a member takes that name. To give structs a type and methods, use
    `ti.dataclass`.

    Args:
        members: A dict of the members, in place of keyword arguments.
        **named: The members by name. A list becomes a vector or a matrix.

    Example::

        body = ti.Struct(mass=2.0, velocity=[3.0, 4.0])
        assert body.mass * body.velocity.norm() == 10
    """

    _members: dict[str, Any]
    _struct_type: "StructType | None"

    def __init__(self, members: Any = None, /, **named: Any) -> None:
        if isinstance(members, Struct):
            members = members._members
        if members is not None and (named or not isinstance(members, Mapping)):
            raise TaichiSyntaxError("a struct is made from one dict, or from keyword arguments")
        given = dict(members or named)
        methods = given.pop(_METHODS_KEY, None)
        values = {name: _as_member(value) for name, value in given.items()}
        vars(self).update(_members=values, _struct_type=methods and StructType({}, methods))

    def _get_member(self, name: str) -> Any:
        return self._members[name]

    def _set_member(self, name: str, value: Any) -> None:
        old = self._members[name]
        if _core.is_building():
            value = as_struct(value, old._members) if isinstance(old, Struct) else value
        elif isinstance(old, Struct):
            given, value = (
                as_struct(value, old._members),
                make_struct({**old._members}, old._struct_type),
            )
            for key, part in given._members.items():
                value._set_member(key, part)
        elif isinstance(old, Matrix):
            value = _in_place_of(
                old, value, self._struct_type.members.get(name) if self._struct_type else None
            )
        self._members[name] = _as_member(value)

    def _member_names(self) -> Collection[str]:
        return self._members.keys()

    def __getattr__(self, name: str) -> Any:
        if "_struct_type" not in vars(self):  # copy and pickle ask before they fill it
            raise AttributeError(name)
        if name in self._member_names():
            return self._get_member(name)
        methods = self._struct_type.methods if self._struct_type else {}
        if name in methods:
            return _bound(methods[name], self, self._struct_type)
        if name in ("keys", "items", "entries", "methods"):
            members = self._members
            views = {"keys": list(members), "items": members.items(), "entries": members}
            return views.get(name, methods)
        raise AttributeError(self._no_such(name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._member_names():
            self._set_member(name, value)
        elif self._struct_type and isinstance(
            method := self._struct_type.methods.get(name), property
        ):
            method.__set__(self, value)
        elif type(self) is Struct:
            vars(self)[name] = value
        else:  # a field's element has nowhere to keep it
            raise UnknownMemberError(f"{user_location()}: {self._no_such(name)}")

    def _no_such(self, name: str) -> str:
        return (
            f"the struct has no member '{name}': its members are {', '.join(self._member_names())}"
        )

    def __getitem__(self, name: str) -> Any:
        if name not in self._member_names():
            raise KeyError(self._no_such(name))
        return self._get_member(name)

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._member_names():
            raise KeyError(self._no_such(name))
        self._set_member(name, value)

    def __len__(self) -> int:
        return len(self._member_names())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members.values())

    def _as_operand(self) -> NoReturn:
        names = ", ".join(self._member_names())
        raise TaichiTypeError(f"a whole struct is not a number: use one of its members ({names})")

    def to_dict(self) -> dict[str, Any]:
        """Returns the members as a dict, with lists for vectors and dicts for nested structs."""
        return {name: _plain(value) for name, value in self._members.items()}

    def __repr__(self) -> str:
        return str(self.to_dict())


def _in_place_of(old: Matrix, value: Any, kind: MatrixType | None) -> Any:
    """Converts a value that replaces the matrix member `old`. Untyped floats stay floats."""
    if kind is not None:
        return kind(value)
    new = vector_or_matrix(np.full(old.get_shape(), value) if isinstance(value, NUMBERS) else value)
    return new * 1.0 if old.entries.dtype.kind == "f" else new


def _bound(attribute: Any, instance: Any, owner: Any) -> Any:
    return attribute.__get__(instance, owner) if hasattr(attribute, "__get__") else attribute


def _plain(value: Any) -> Any:
    if isinstance(value, Struct):
        return value.to_dict()
    return value.to_list() if isinstance(value, Matrix) else value


def _as_member(value: Any) -> Any:
    """Converts a value for storage in a struct. A kernel copies it, and Python shares it."""
    if isinstance(value, Mapping):
        return Struct(value)
    if not _core.is_building():
        return vector_or_matrix(value) if isinstance(value, list | tuple | np.ndarray) else value
    if isinstance(value, Struct):
        copies = {name: _as_member(member) for name, member in value._members.items()}
        return make_struct(copies, value._struct_type)
    return _core.value(value)


def make_struct(members: dict[str, Any], kind: "StructType | None") -> Struct:
    """Wraps these members in a struct of the type `kind`, without copying or converting them."""
    made = object.__new__(Struct)
    vars(made).update(_members=members, _struct_type=kind)
    return made


def as_struct(value: Any, names: Collection[str]) -> Struct:
    """A struct or a dict as a struct. Raises unless it has just these members."""
    given = value._members if isinstance(value, Struct) else value
    if isinstance(given, Mapping) and not isinstance(given, dict):
        given = dict(given)
    if not isinstance(given, dict) or set(given) != set(names):
        shown = f"one with {', '.join(given)}" if isinstance(given, dict) else repr(value)
        raise TaichiTypeError(f"expected a struct with the members {', '.join(names)}, not {shown}")
    return make_struct(given, getattr(value, "_struct_type", None))


def members_of(value: Any, names: Collection[str]) -> dict[str, Any]:
    """The members of a struct or a dict. Raises unless it has exactly these names."""
    return as_struct(value, names)._members


class StructType:
    """The type of structs with given members, as `ti.dataclass` and `ti.types.struct` make it.

    Use it as an annotation, call it to make a struct, or make a field of it with `field`.
    """

    field: Callable[..., Any]  # a method that _storage/constructors.py adds

    def __init__(
        self, members: Mapping[str, Any], methods: Any = None, name: str = "struct"
    ) -> None:
        for key, member in members.items():
            is_matrix = isinstance(member, MatrixType) and None not in member.get_shape()
            if not (is_matrix or is_dtype(member) or isinstance(member, StructType)):
                raise MemberTypeError(
                    f"the member '{key}' needs a scalar, vector, matrix or struct type, not "
                    f"{member!r}"
                )
        self.members = dict(members)
        self.methods: dict[str, Any] = dict(methods or {})
        self.__name__ = name
        self._as_base: type | None = None

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        """Lets a dataclass derive from this type, through a plain class that stands for it."""
        if self._as_base is None:
            self._as_base = type(self.__name__, (), {**self.methods, _MEMBERS_KEY: self.members})
        return (self._as_base,)

    def __call__(self, /, *args: Any, **named: Any) -> Struct:
        """Takes the members in order or by name, and converts them. The rest are zero."""
        given = dict(zip(self.members, args, strict=False))
        wrong = [name for name in named if name in given or name not in self.members]
        if wrong or len(args) > len(self.members):
            cause = f"'{wrong[0]}' is unknown or given twice" if wrong else f"{len(args)} are given"
            raise TaichiSyntaxError(f"{self} takes each of its members once, but {cause}")
        given.update(named)
        members = self.members.items()
        return make_struct({key: _convert(kind, given.get(key, 0)) for key, kind in members}, self)

    def cast(self, struct: Any) -> Struct:
        """Converts a struct or a dict with the same member names to this type."""
        return self(**members_of(struct, self.members))

    def filled_with_scalar(self, value: Any) -> Struct:
        """A struct in which every entry has this value."""
        kinds = self.members.values()
        return self(
            *(k.filled_with_scalar(value) if type(k) is StructType else value for k in kinds)
        )

    def __deepcopy__(self, memo: Any) -> "StructType":
        return self  # as a class does: a struct's copy needs no copy of its methods

    def __instancecheck__(self, value: Any) -> bool:
        if not isinstance(value, Struct) or list(value._member_names()) != list(self.members):
            return False
        return all(_suits(kind, value[name]) for name, kind in self.members.items())

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("methods", ()):
            raise AttributeError(f"the struct type has no attribute '{name}'")
        return _bound(self.methods[name], None, self)

    def __repr__(self) -> str:
        parts = (f"{key}={getattr(kind, '__name__', kind)}" for key, kind in self.members.items())
        return f"{self.__name__}({', '.join(parts)})"


def _suits(kind: Any, value: Any) -> bool:
    if isinstance(kind, StructType):
        return kind.__instancecheck__(value)
    shape = value.get_shape() if isinstance(value, Matrix | _core.Expr) else ()
    return not isinstance(value, Struct) and shape == (() if is_dtype(kind) else kind.get_shape())


def _convert(kind: Any, value: Any) -> Any:
    if isinstance(kind, StructType) and isinstance(value, Struct | Mapping):
        return kind.cast(value)
    if not is_dtype(kind):
        return kind(value)
    if _core.is_building():
        converted = cast_to(value, kind)
        if not converted._shape:
            return converted
    elif isinstance(value, str) or (hasattr(value, "__float__") and np.ndim(value) == 0):
        return float(value) if peek_dtype(kind)._is_float else int(value)
    raise TaichiTypeError(f"a member of type {peek_dtype(kind)} takes a scalar, not {value!r}")


def struct(**members: Any) -> StructType:
    """Returns the type of structs with these members.

    Args:
        **members: The scalar, vector, matrix or struct type of each member.

    Example::

        Body = ti.types.struct(mass=float, position=ti.math.vec3)
        assert Body(mass=2).position.to_list() == [0, 0, 0]
    """
    methods = members.pop(_METHODS_KEY, None)
    return StructType(members, methods)


def dataclass(cls: type) -> Any:
    """Turns a class into a struct type, whose members are the class's annotations.

    Call the type to make a struct: it takes the members in order or by name, and the rest are zero.
    Methods marked `@ti.func` can be called in kernels. The class may derive from other struct
    types, whose members come first.

    Raises:
        TaichiTypeError: An annotation is not a scalar, vector, matrix or struct type.
        TaichiSyntaxError: A member has a default value.

    Example::

        @ti.dataclass
        class Particle:
            velocity: ti.math.vec2
            mass: float

            @ti.func
            def energy(self):
                return 0.5 * self.mass * self.velocity.norm_sqr()

        particles = Particle.field(shape=100)
        particles[7] = Particle(velocity=[3, 4], mass=2)

        @ti.kernel
        def total_energy() -> float:
            total = 0.0
            for p in particles:
                total += particles[p].energy()
            return total

        assert total_energy() == 25
    """
    caller = sys._getframe(1)
    own = inspect.get_annotations(
        cls, globals=caller.f_globals, locals=dict(caller.f_locals), eval_str=True
    )
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__[1:]):
        members.update(vars(base).get(_MEMBERS_KEY, {}))
    members.update(own)
    methods = {
        name: attribute
        for base in reversed(cls.__mro__[:-1])
        for name, attribute in vars(base).items()
        if not name.startswith("__")
    }
    if defaults := [name for name in members if name in methods]:
        raise TaichiSyntaxError(
            f"the member '{defaults[0]}' of {cls.__name__} cannot have a default value: members "
            "start at zero"
        )
    made = StructType(members, methods, cls.__name__)
    made.__doc__, made._as_base = cls.__doc__, cls
    setattr(cls, _MEMBERS_KEY, own)
    for method in methods.values():  # their postponed annotations may name the class itself
        getattr(getattr(method, "__func__", method), "_scope", {})[cls.__name__] = made
    return made
