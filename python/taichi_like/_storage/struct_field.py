"""Fields of structs: one field for each member."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import NotIterableError, TaichiTypeError
from taichi_like._base.scope import require_python_scope
from taichi_like._interop.views import refuse_view
from taichi_like._storage.field import Field
from taichi_like._storage.snode import SNode
from taichi_like._storage.torch_copies import checked_tensor, copy_in
from taichi_like._storage.words import Entry, place_entries
from taichi_like._values.struct import Struct, StructType, make_struct, members_of

_LEFT_TO_MEMBERS = {
    "append", "deactivate", "dual", "element_shape", "grad", "has_dual", "has_grad", "layout",
    "length", "parent", "to_dlpack",
}  # fmt: skip


class _StructView(Struct):
    """One element of a struct field, from Python: members are read and written where they lie."""

    def __init__(self, owner: "StructField", index: tuple[int, ...]) -> None:
        vars(self).update(
            _struct_field=owner, _element_index=index, _struct_type=owner._struct_type
        )

    @property
    def _members(self) -> dict[str, Any]:  # type: ignore[override]
        return {name: self._get_member(name) for name in self._member_names()}

    def _member_names(self) -> Collection[str]:
        return self._struct_field._member_fields.keys()

    def _get_member(self, name: str) -> Any:
        return self._struct_field._member_fields[name][self._element_index]

    def _set_member(self, name: str, value: Any) -> None:
        self._struct_field._member_fields[name][self._element_index] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return make_struct, (self._members, self._struct_type)


class StructField(Field):
    """A field of structs.

    Each member is a field too, so `bodies.mass[i]` is `bodies[i].mass`. Copies to and from NumPy
    and torch use a dict with an array for each member.
    """

    def __init__(self, fields: dict[str, Any], kind: StructType) -> None:
        if not fields:
            raise TaichiTypeError("a field of structs needs at least one member")
        self._member_fields = fields
        self._struct_type = kind
        self._first_member: Field = next(iter(fields.values()))
        vars(self).update(keys=list(fields), field_dict=fields, dtype=self._first_member.dtype)
        # A member named like any other attribute of every field is reached with get_member_field.
        taken = set(dir(Field)) - _LEFT_TO_MEMBERS
        vars(self).update({name: f for name, f in fields.items() if name not in taken})

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...  # the members

    def get_member_field(self, key: str) -> Any:
        """Returns the field of the member `key`, even if a method of fields has the same name."""
        return self._member_fields[key]

    def _leaves(self) -> dict[tuple[str, ...], Field]:
        """Returns the scalar and matrix fields in it, keyed by their member paths."""
        leaves: dict[tuple[str, ...], Field] = {}
        for name, member in self._member_fields.items():
            inner = member._leaves() if isinstance(member, StructField) else {(): member}
            leaves.update({(name, *path): leaf for path, leaf in inner.items()})
        return leaves

    @property
    def snode(self) -> SNode:
        """The place of its first member."""
        return self._first_member.snode

    def _is_placed(self) -> bool:
        return self._first_member._is_placed()

    def _put(self, node: SNode, offset: Any, shares_memory: bool = True) -> None:
        leaves = self._leaves().values()
        packed = [leaf for leaf in leaves if leaf.dtype._is_quantised and shares_memory]
        for leaf in leaves:
            if leaf not in packed:
                leaf._put(node, offset, shares_memory)
            elif leaf is packed[0]:
                place_entries([e for own in packed for e in own._scalar_entries()], node, offset)

    def _scalar_entries(self) -> list[Entry]:
        return [entry for leaf in self._leaves().values() for entry in leaf._scalar_entries()]

    def _clear_shared_exponents(self) -> None:
        for leaf in self._leaves().values():
            leaf._clear_shared_exponents()

    def _put_derivative(self, name: str) -> None:
        for member in self._member_fields.values():
            member._put_derivative(name)

    def _ask_for_derivatives(self, *wanted: bool | None) -> None:
        for member in self._member_fields.values():
            member._ask_for_derivatives(*wanted)

    def _derivative(self, name: str) -> Any:
        parts = {
            key: member._derivative(name) if type(member) is StructField else getattr(member, name)
            for key, member in self._member_fields.items()
        }
        parts = {key: part for key, part in parts.items() if part is not None}
        return StructField(parts, self._struct_type) if parts else None

    def _grid(self, name: str) -> _core.Grid:
        return self._first_member._grid(f"{name}.{next(iter(self._member_fields))}")

    def _index(self, key: Any) -> tuple[int, ...]:
        return self._first_member._index(key)

    def _address(self, key: Any) -> _core.Expr:
        return self._first_member._address(key)

    def _place(self, key: Any, name: str) -> Struct:
        places = {n: member._place(key, f"{name}.{n}") for n, member in self._member_fields.items()}
        return make_struct(places, self._struct_type)

    def __getitem__(self, key: Any) -> Any:
        if _core.is_building():
            return self._subscript(key, "field")
        self._first_member[key]  # raises now if the index is out of range
        return _StructView(self, self._index(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        parts = self._parts(value, members_of)
        for leaf, part in parts:
            leaf._entries_of(part)
        for leaf, _ in parts:
            if leaf._shares_exponent():  # so that no old value coarsens a new one
                leaf[key] = 0
        for leaf, part in parts:
            leaf[key] = part

    def _parts(self, whole: Any, split: Callable[[Any, Any], Any]) -> list[tuple[Field, Any]]:
        """Pairs each leaf field with its part of `whole`, so that all can be checked before any
        write.

        `split(whole, names)` splits one level by member name.
        """
        parts = split(whole, self._member_fields)
        pairs: list[tuple[Field, Any]] = []
        for name, member in self._member_fields.items():
            is_nested = isinstance(member, StructField)
            pairs += member._parts(parts[name], split) if is_nested else [(member, parts[name])]
        return pairs

    def __iter__(self) -> Iterator[Any]:
        raise NotIterableError("only a kernel's `for` can loop over a field: use to_numpy()")

    def fill(self, val: Any) -> None:
        """Sets every element to a struct, or every entry of every member to a scalar."""
        parts = self._parts(val, _split_filling)
        for leaf, part in () if _core.is_building() else parts:
            leaf._entries_of(part)
        self._clear_shared_exponents()
        for leaf, part in parts:
            leaf.fill(part)

    def to_numpy(self, *, copy: bool | None = True) -> dict[str, Any]:  # type: ignore[override]
        """Returns a dict with a NumPy array for each member. `copy` is as for `Field.to_numpy`."""
        return {name: member.to_numpy(copy=copy) for name, member in self._member_fields.items()}

    def to_torch(self, device: Any = None, *, copy: bool | None = True) -> dict[str, Any]:
        """Returns a dict with a torch tensor for each member. `copy` is as for `Field.to_numpy`."""
        return {
            name: member.to_torch(device, copy=copy) for name, member in self._member_fields.items()
        }

    def from_torch(self, array_dict: Any) -> None:
        """Copies in a tensor for each member, from a dict."""
        require_python_scope("from_torch")
        parts = self._parts(array_dict, functools.partial(_split_arrays, "from_torch"))
        tensors = [(leaf, checked_tensor(leaf, part)) for leaf, part in parts]
        self._clear_shared_exponents()
        for leaf, tensor in tensors:
            copy_in(leaf, tensor)

    def _view(self) -> NoReturn:
        refuse_view("an array has one type, and a struct several", "take each member on its own")

    def _host_copy(self) -> NoReturn:
        self._view()

    _packed_copy = _host_copy

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._first_member.__dlpack_device__()

    def from_numpy(self, array_dict: Any) -> None:
        """Copies in an array for each member, from a mapping or a structured array."""
        parts = self._parts(array_dict, functools.partial(_split_arrays, "from_numpy"))
        arrays = [(leaf, leaf._from_array(part)) for leaf, part in parts]
        self._clear_shared_exponents()
        for leaf, array in arrays:
            leaf._copy_from_host(array)

    def copy_from(self, other: Any) -> None:
        """Copies all elements from a struct field with the same members and shape."""
        parts = self._parts(other, _split_field)
        for leaf, part in parts:
            leaf._require_copy(part)
        if other is not self:
            self._clear_shared_exponents()
        for leaf, part in parts:
            leaf._copy(part)

    @functools.cached_property
    def _element(self) -> NoReturn:  # type: ignore[override]
        raise TaichiTypeError("this needs a field of numbers: pass one member of the struct field")

    def __str__(self) -> str:
        return repr(self) if _core.is_building() else str(self.to_numpy())

    def __repr__(self) -> str:
        return f"<ti.field of {self._struct_type}>"


def _split_filling(value: Any, names: Collection[str]) -> Any:
    is_struct = isinstance(value, Struct | Mapping)
    return members_of(value, names) if is_struct else dict.fromkeys(names, value)


def _split_arrays(what: str, arrays: Any, names: Collection[str]) -> Any:
    if isinstance(arrays, np.ndarray) and arrays.dtype == object and not arrays.ndim:
        arrays = arrays.item()  # as np.save and np.savez keep a dict
    given = getattr(getattr(arrays, "dtype", None), "names", None)
    if given is None and callable(getattr(arrays, "keys", None)):
        given = list(arrays.keys())
    if given is None or set(given) != set(names):
        shown = "" if given is None else f", not for {', '.join(map(str, given))}"
        kind = "tensors" if what == "from_torch" else "arrays"
        raise TaichiTypeError(f"{what} needs a dict of {kind} for {', '.join(names)}{shown}")
    return arrays


def _split_field(other: Any, names: Collection[str]) -> Any:
    if not isinstance(other, StructField) or set(other._member_fields) != set(names):
        raise TaichiTypeError(f"copy_from needs a struct field with {', '.join(names)}")
    return other._member_fields
