"""Argument packs. Each type is a Python dataclass, so a kernel takes a pack as it takes those."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from taichi_like._base.errors import (
    MemberTypeError,
    TaichiSyntaxError,
    TaichiTypeError,
    UnknownMemberError,
)
from taichi_like._base.scope import require_python_scope, user_frame, user_location
from taichi_like._frontend.annotations import NdarrayType, as_marker, is_value_type
from taichi_like._frontend.parameters import make_parameter
from taichi_like._values.matrix import Matrix
from taichi_like._values.struct import Struct, StructType


class ArgPack:
    """Named arguments that a kernel takes as one. `ti.types.argpack` makes their types.

    Read or set a member as `pack.rate` or `pack["rate"]`. A new value is converted to the member's
    type, and the next launch sees it.
    """

    _kinds: ClassVar[dict[str, Any]] = {}

    def __init__(self, /, *args: Any, **named: Any) -> None:
        require_python_scope("making an argument pack")
        given = dict(zip(self._kinds, args, strict=False)) | named
        if given.keys() != self._kinds.keys() or len(args) + len(named) != len(given):
            raise TaichiSyntaxError(
                f"{user_location()}: this pack takes each of {', '.join(self._kinds)} once"
            )
        for name in self._kinds:
            setattr(self, name, given[name])

    def __setattr__(self, name: str, value: Any) -> None:
        require_python_scope("changing an argument pack")
        if name not in self._kinds:
            raise UnknownMemberError(
                f"{user_location()}: the pack has no member '{name}': its members are "
                f"{', '.join(self._kinds)}"
            )
        super().__setattr__(name, _converted(name, self._kinds[name], value))

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def __len__(self) -> int:
        return len(self._kinds)

    def __iter__(self) -> Iterator[Any]:
        return iter(vars(self).values())

    @property
    def keys(self) -> list[str]:
        """The names of the members."""
        return list(self._kinds)

    @property
    def items(self) -> list[tuple[str, Any]]:
        """The name and the value of each member."""
        return list(vars(self).items())

    def to_dict(self) -> dict[str, Any]:
        """Returns the members as a dict, with lists for vectors and dicts for structs and packs."""
        return {name: _plain(value) for name, value in self.items}


def _plain(value: Any) -> Any:
    if isinstance(value, ArgPack | Struct):
        return value.to_dict()
    return value.to_list() if isinstance(value, Matrix) else value


def _is_pack_type(kind: Any) -> bool:
    return issubclass(type(kind), type) and issubclass(kind, ArgPack)


def _converted(name: str, kind: Any, value: Any) -> Any:
    """The value as a member of this type keeps it. Raises if it does not suit."""
    if _is_pack_type(kind):
        if isinstance(value, kind):
            return value
        if not isinstance(value, ArgPack | Mapping):
            raise TaichiTypeError(f"the member '{name}' takes a pack or a dict, not {value!r}")
        return kind(**(vars(value) if isinstance(value, ArgPack) else value))
    parameter = make_parameter("the pack", name, kind)
    if not is_value_type(kind):
        parameter.examine(value)
        return value
    converted = StructType({name: kind})(value)[name]
    parameter.flatten(converted)
    return converted


def argpack(**members: Any) -> type[ArgPack]:
    """Returns the type of argument packs with these members. Call it to make a pack.

    Args:
        **members: The annotation of each member: a scalar, vector, matrix, struct, ndarray,
            texture or pack type.

    Example::

        Cooling = ti.types.argpack(heat=ti.types.ndarray(), rate=float)

        @ti.kernel
        def cool(job: Cooling):
            for i in job.heat:
                job.heat[i] *= job.rate

        job = Cooling(heat=np.full(4, 80, np.float32), rate=0.5)
        cool(job)
        job.rate = 0.25
        cool(job)
        assert job.heat[0] == 10
    """
    kinds = {name: k if _is_pack_type(k) else as_marker(k) for name, k in members.items()}
    for name, kind in kinds.items():
        is_array = isinstance(kind, NdarrayType) or hasattr(kind, "_member")  # or a texture
        if not (is_array or is_value_type(kind) or _is_pack_type(kind)):
            raise MemberTypeError(
                f"the member '{name}' needs a scalar, vector, matrix, struct, ndarray, texture or "
                f"pack type, not {kind!r}"
            )
        if hasattr(ArgPack, name):
            raise TaichiSyntaxError(f"every pack has '{name}': give the member another name")
    # As the program's own class, its objects are guarded by what a kernel reads from them.
    module = user_frame()[0].f_globals.get("__name__", "__main__")
    namespace = {"__annotations__": kinds, "__module__": module, "_kinds": kinds}
    return dataclasses.dataclass(init=False, eq=False)(type("ArgPack", (ArgPack,), namespace))
