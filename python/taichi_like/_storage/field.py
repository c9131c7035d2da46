"""Fields: grids whose shape and layout are known when a kernel compiles."""

import enum
import functools
import math
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import (
    LayoutError,
    TaichiIndexError,
    TaichiRuntimeError,
    TaichiTypeError,
    UnplacedError,
)
from taichi_like._base.live_set import LiveSet
from taichi_like._base.recordings import discard_users
from taichi_like._base.runtime import current_context
from taichi_like._base.scope import current, printable, require_kernel_scope, user_location
from taichi_like._interop.views import View
from taichi_like._storage import hooks
from taichi_like._storage.activity import CellList, scalars_of
from taichi_like._storage.dense import Dense, allocate, as_extents, require_valid_shape
from taichi_like._storage.orders import node_for
from taichi_like._storage.snode import Placeable, SNode, lowest_index
from taichi_like._storage.words import Entry, Words, place_entries
from taichi_like._values.dtypes import INTEGERS, as_dtype, exact_value
from taichi_like._values.matrix_types import value_type

DERIVATIVES = ("grad", "dual")  # in the core's order

_placed: "LiveSet[Field]" = LiveSet()


class _Awaited(threading.local):
    """Fields made with needs_grad or needs_dual, whose derivatives are still to be checked.

    Each thread checks its own, since another's may be half placed.
    """

    def __init__(self) -> None:
        self.fields: weakref.WeakKeyDictionary[Field, list[str]] = weakref.WeakKeyDictionary()


_awaited = _Awaited()


class Layout(enum.Enum):
    """How a field stores the entries of its vectors, or the members of its structs.

    `AOS` (array of structures) keeps each element's entries together. `SOA` (structure of arrays)
    keeps each entry in an array of its own.
    """

    AOS = enum.auto()
    SOA = enum.auto()


class Indexable:
    """What a kernel can index and loop over: a field, or an array argument."""

    def _grid(self, name: str) -> _core.Grid:
        """The buffer in the current kernel. `name` is what the source calls it."""
        raise NotImplementedError

    def _place(self, key: Any, name: str) -> Any:
        indices = key if type(key) is tuple else () if key is None else (key,)
        return self._grid(name).element(indices)

    def _domain(self) -> Any:
        """What a `for` loop over this object iterates over."""
        return self

    def _subscript(self, key: Any, name: str) -> Any:
        """What `x[key]` means in a kernel."""
        return self._place(key, name)

    def _fill_in_kernel(self, val: Any, dtype: Any) -> None:
        value = exact_value(val, dtype)
        loop = _core.begin_elements(self._grid("field"), False, 0, 0)
        _core.store(self._place(loop.index, "field"), value)
        _core.end_loop()

    def _extents(self) -> tuple[Any, ...]:
        """The shape as a kernel knows it: numbers for a field, run-time values for an array."""
        return self.shape  # type: ignore[attr-defined]

    def _as_operand(self) -> NoReturn:
        raise TaichiTypeError(
            "a whole field or array is not a value: index it, as in x[i], or x[None] if it has "
            "no axes"
        )


class Field(Dense, Indexable, Placeable):
    """A grid in the device's memory whose shape is fixed when kernels compile. `ti.field` makes
    one.

    Kernels and Python index it as `x[i, j]`. In a kernel, `for i, j in x` visits every element, or
    every active one in a sparse layout. `dtype` is its scalar type. Each access from Python waits
    for the device, so move bulk data with `to_numpy` and `from_numpy`.
    """

    _snode: SNode | None = None
    _allocate: Callable[[], _core.Storage] | None = None
    _is_derivative = False
    _refused: Sequence[int] = ()  # the derivatives switched off by needs_grad or needs_dual=False
    _primal: "weakref.ref[Field] | None" = None  # of a derivative
    _member_path: tuple[str, ...] = ()  # the names that lead to it in a struct field
    # The words and the member of each entry of a quantised field, as far as they are placed.
    _packing: Mapping[int, tuple[Words, int]] = MappingProxyType({})

    def __init__(
        self,
        dtype: Any,
        element: tuple[int, ...],
        shape: Any = None,
        order: str | None = None,
        name: str = "",
        offset: Any = None,
        needs_grad: bool | None = None,
        needs_dual: bool | None = None,
        layout: Layout = Layout.AOS,
    ) -> None:
        self.dtype = as_dtype(dtype)
        self._element = as_extents(element, "size")
        require_valid_shape((), self._element)
        self._name = name
        self._context = current_context()
        self._origin = user_location()
        self._entries_apart = layout is Layout.SOA and bool(element)
        self._ask_for_derivatives(needs_grad, needs_dual)
        node = node_for(shape, order, offset)
        if node is None:
            return
        self._put(node, offset)
        self._open_storage()
        if needs_grad:
            self._put_derivative("grad")
        if needs_dual:
            self._put_derivative("dual")
        if hooks.note_new_field():
            storage = vars(self).pop("_storage")
            self._allocate = lambda: storage

    def _ask_for_derivatives(self, *wanted: bool | None) -> None:
        self._refused = [kind for kind, k in enumerate(wanted) if k is not None and not k]
        if any(wanted):
            if self.dtype._is_quantised:
                raise TaichiRuntimeError(
                    f"a field of {self.dtype} cannot have derivatives, since rounding to its steps "
                    "has none: use a float field"
                )
            if not self.dtype._is_float:
                raise TaichiRuntimeError(
                    f"a field of {self.dtype} cannot have derivatives: ti.root.lazy_grad() gives "
                    "them to float fields and members alone"
                )
            _awaited.fields[self] = [name for name, k in zip(DERIVATIVES, wanted, strict=True) if k]

    def _attach_derivatives(self) -> None:
        """Registers the placed derivatives with the core, once the field itself is allocated."""
        for kind, name in enumerate(DERIVATIVES):
            derivative = vars(self).get(name)
            if "_storage" in vars(self) and derivative is not None and derivative._allocate:
                _core.attach_derivative(self._storage, kind, derivative._storage)

    def _take_place(self, node: SNode, offset: Any) -> tuple[int, ...]:
        """Records the field's leaf node, and returns its lowest index."""
        if self._snode is not None:
            raise LayoutError(f"the field made at {self._origin} is already placed")
        lowest = lowest_index(node, offset)
        self._snode = SNode(node, "place", node._node)
        self._snode._offset = lowest
        return lowest

    def _put(self, node: SNode, offset: Any, shares_memory: bool = True) -> None:
        if self.dtype._is_quantised:
            entries = self._scalar_entries()
            for part in [[entry] for entry in entries] if self._entries_apart else [entries]:
                place_entries(part, node, offset)
            return
        if node._kind == "quant_array":
            raise LayoutError(
                f"a quant array holds only the types in ti.types.quant, not {self.dtype}"
            )
        lowest = self._take_place(node, offset)
        label = f"`{self._name}`" if self._name else f"made at {self._origin}"
        try:
            if node._native() is None and self._entries_apart:
                in_memory = list(node._extents())
                order = [sorted(in_memory).index(axis) for axis in in_memory]
                where = self._context, self._origin
                self._allocate = functools.partial(
                    allocate, self.dtype, node.shape, self._element, lowest, order, True, where
                )
            else:
                self._allocate = node._reserve(
                    self._context, self.dtype._code, self._element, lowest, label, not shares_memory
                )
        except Exception:
            self._snode = None
            raise
        node._root._fields.add(self)
        if self.dtype._is_float and not self._is_derivative:
            for waiting in node._root._underived.values():
                waiting[self.snode._serial] = self
        _placed.add(self)
        if primal := self._primal and self._primal():
            primal._attach_derivatives()

    def _scalar_entries(self) -> list[Entry]:
        return [Entry(self, position) for position in range(math.prod(self._element))]

    def _require_packable(self, position: int, node: SNode, lowest: tuple[int, ...]) -> None:
        if position in self._packing or self._snode:
            raise LayoutError(f"the field made at {self._origin} is already placed")
        for words, _ in self._packing.values():
            if (words.node.shape, words.offset) != (node.shape, lowest):
                raise LayoutError(
                    f"all entries of the field made at {self._origin} need one shape and offset, "
                    f"not {words.node.shape} at {words.offset} and {node.shape} at {lowest}"
                )

    def _pack(self, position: int, words: Words, member: int) -> None:
        """Gives one entry of a quantised field its bits. The last one places the field."""
        self._packing = {**self._packing, position: (words, member)}
        if len(self._packing) < math.prod(self._element):
            return
        entries = [(own.native, k) for _, (own, k) in sorted(self._packing.items())]
        first, _ = self._packing[0]
        self._take_place(first.node, first.offset or None)
        self._allocate = functools.partial(_core.quantised_field, entries, self._element)
        first.node._root._fields.add(self)
        _placed.add(self)

    def _shares_exponent(self) -> bool:
        return any(words.has_shared_exponent for words, _ in self._packing.values())

    def _clear_shared_exponents(self) -> None:
        """Call it before replacing several fields, so that no old value coarsens a new one."""
        if self._shares_exponent():
            self.fill(0)

    def _put_derivative(self, name: str) -> None:
        if not self._is_derivative:
            self._put_beside(name)

    def _put_beside(self, name: str) -> None:
        derivative = getattr(self, name) if self._context.is_open else None
        if derivative is not None and derivative._snode is None:
            derivative._entries_apart = self._entries_apart
            derivative._put(self.parent(), self.snode._offset or None, shares_memory=False)

    def _destroy(self) -> None:
        if storage := vars(self).pop("_storage", None):
            _core.forget_users(storage)
            discard_users(storage, self._origin)
        self._allocate = None
        self._packing = {}
        for node in self.snode._path():
            node._release()

    @functools.cached_property
    def _storage(self) -> _core.Storage:  # type: ignore[override]
        if not _core.is_building():  # a kernel has run them before its translation
            hooks.run_due()
        return self._open_storage()

    def _open_storage(self) -> _core.Storage:
        if self.snode and self._allocate is None:
            raise LayoutError(f"the field made at {self._origin} was destroyed with its tree")
        # Of two threads that come here at once, both must get the same storage.
        storage = vars(self).setdefault("_storage", self._allocate())  # type: ignore[misc]
        for kind in self._refused:
            _core.refuse_derivative(storage, kind)
        primal = self._primal() if self._primal else None
        if primal is not None and primal._allocate and "_storage" not in vars(primal):
            primal._storage  # noqa: B018 - reading it allocates, and attaches this one
        self._attach_derivatives()
        return storage

    @property
    def snode(self) -> SNode:
        """The field's leaf node in its layout tree."""
        if self._snode is None:
            what = "the derivative of the field" if self._is_derivative else "the field"
            remedy = "needs_grad=True or needs_dual=True" if self._is_derivative else "a shape"
            raise UnplacedError(
                f"{what} made at {self._origin} is not placed: give the field {remedy}, or call "
                "place() on a node such as ti.root.dense(ti.i, n)"
            )
        return self._snode

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        """The number of elements along each axis."""
        return self.snode.shape

    def parent(self, n: int = 1) -> Any:
        """Returns the layout node `n` levels above the field, or None above the root."""
        return self.snode.parent(n)

    def _derivative(self, name: str) -> Any:
        primal = self._primal() if self._primal else None
        is_gradient = primal is not None and vars(primal).get("grad") is self
        if (
            (self._is_derivative and not (is_gradient and name == "dual"))
            or not self.dtype._is_float
            or self.dtype._is_quantised
        ):
            return None
        twin = object.__new__(type(self))
        kept = ("dtype", "_element", "_context", "_origin", "_entries_apart")
        vars(twin).update({key: vars(self)[key] for key in kept})
        twin._name = self._name and f"{self._name}.{name}"
        twin._is_derivative = True
        twin._primal = weakref.ref(self)
        return vars(self).setdefault(name, twin)  # so that two threads get the same one

    @functools.cached_property
    def grad(self) -> Any:
        """The field that holds its gradients, or None for integers and quantised types.

        It has memory only after `needs_grad=True`, `lazy_grad()`, or being placed like any field.
        """
        return self._derivative("grad")

    @functools.cached_property
    def dual(self) -> Any:
        """The field that holds its forward-mode derivatives. It gets memory as `grad` does."""
        return self._derivative("dual")

    def _has_derivative(self, name: str) -> bool:
        derivative = getattr(self, name)
        return isinstance(derivative, Field) and derivative._is_placed()

    def _is_placed(self) -> bool:
        return self._snode is not None

    def _axis_order(self) -> tuple[int, ...]:
        in_memory = list(self.snode._extents())
        return tuple(map(sorted(in_memory).index, in_memory))

    def _observer(self) -> Any:
        return None if self._is_derivative else super()._observer()

    def _lowest_index(self) -> tuple[int, ...]:
        return self.snode._lowest_index()

    def _address(self, key: Any) -> _core.Expr:
        return _core.address_of(self._place(key, "field"), self._storage)

    def _grid(self, name: str) -> _core.Grid:
        grids = current.translation.grids
        grid = grids.get(self._storage)
        if grid is None:
            grid = grids[self._storage] = _core.use_field(
                self._storage, printable(self._name or name)
            )
        return grid

    def _subscript(self, key: Any, name: str) -> Any:
        node: Any = self.snode.parent()  # a struct's member may be named `parent`
        if node._kind == "dynamic" and len(scalars_of(key)) == len(self.shape) - 1:
            return CellList(self, scalars_of(key))
        return self._place(key, name)

    def __getitem__(self, key: Any) -> Any:
        return self._subscript(key, "field") if _core.is_building() else super().__getitem__(key)

    def append(self, val: Any) -> Any:
        """In a kernel, appends to a field that is a single dynamic list. Returns the new index."""
        return CellList(self, []).append(val)

    def length(self) -> Any:
        """In a kernel, returns the length of a field that is a single dynamic list."""
        return CellList(self, []).length()

    def deactivate(self) -> None:
        """In a kernel, empties a field that is a single dynamic list."""
        CellList(self, []).deactivate()

    def fill(self, val: Any) -> None:
        """Sets every element to `val`, from Python or at the top level of a kernel."""
        return self._fill_in_kernel(val, self.dtype) if _core.is_building() else super().fill(val)

    def __str__(self) -> str:
        return repr(self) if _core.is_building() or not self._snode else str(self.to_numpy())

    def __repr__(self) -> str:
        where = f"shape {self.shape}" if self._snode else "not placed"
        return f"<ti.field of {value_type(self.dtype, self._element)}, {where}>"


class ScalarField(Field):
    """A field of scalars."""


class MatrixField(Field):
    """A field of vectors or matrices, with `n` rows and `m` columns."""

    @property
    def n(self) -> int:
        """The rows of an element."""
        return self._element[0]

    @property
    def m(self) -> int:
        """The columns of an element; 1 for vectors."""
        return (*self._element, 1)[1]

    @property
    def ndim(self) -> int:
        """1 for vectors, 2 for matrices."""
        return len(self._element)

    def _put_entry(self, entry: tuple[int, ...], node: SNode, offset: Any) -> None:
        """Places one entry. Once all are placed, the field is AOS if they share a node."""
        places = vars(self).setdefault("_entry_places", {})
        if entry in places or self._snode:
            raise LayoutError(
                f"entry {entry} of the field made at {self._origin} is already placed"
            )
        first, first_offset = next(iter(places.values()), (node, offset))
        if node.shape != first.shape or offset != first_offset:
            raise LayoutError(
                f"all entries of a field need one shape and offset, but entry {entry} is given "
                f"{node.shape} and {offset}, and another {first.shape} and {first_offset}"
            )
        places[entry] = node, offset
        if len(places) == self.n * self.m:
            self._entries_apart = any(other is not first for other, _ in places.values())
            self._put(first, offset)

    def _outer_shape(self, keep_dims: bool) -> tuple[int, ...]:
        return self.shape + ((self.n,) if self.m == 1 and not keep_dims else (self.n, self.m))

    def to_numpy(  # type: ignore[override]
        self, keep_dims: bool = False, dtype: Any = None, *, copy: bool | None = True
    ) -> np.ndarray:
        """Returns the data as a NumPy array. The axes of the elements come last.

        Vectors and one-column matrices take one axis, or two with `keep_dims`. The other arguments
        are those of `Field.to_numpy`.
        """
        return super().to_numpy(dtype, copy=copy).reshape(self._outer_shape(keep_dims))

    def to_torch(
        self, device: Any = None, keep_dims: bool = False, *, copy: bool | None = True
    ) -> Any:
        """Returns the data as a torch tensor, in the shape that `to_numpy` gives."""
        return super().to_torch(device, copy=copy).reshape(self._outer_shape(keep_dims))

    def _require_shape(self, shape: tuple[int, ...], what: str) -> None:
        if self.ndim != 1 or shape not in ((*self.shape, self.n, 1), (*self.shape, 1, self.n)):
            super()._require_shape(shape, what)

    def get_scalar_field(self, *indices: int) -> ScalarField:
        """Returns one entry of every element, as a scalar field that shares this field's memory."""
        row, column = (*indices, 0, 0)[:2]
        is_entry = len(indices) in (1, 2) and all(isinstance(i, INTEGERS) for i in indices)
        if not (is_entry and 0 <= row < self.n and 0 <= column < self.m):
            raise TaichiIndexError(f"elements of shape {self._element} have no entry {indices}")
        return EntryField(self, (row, column)[: self.ndim])


class EntryField(ScalarField):
    """One entry of every element of a MatrixField."""

    def __init__(self, whole: MatrixField, entry: tuple[int, ...]) -> None:
        self._position = int(np.ravel_multi_index(entry, whole._element))
        self.dtype, self._element = whole.dtype._entry(self._position), ()
        self._whole = whole
        self._entry = entry
        self._slice: Any = (..., *entry)

    @property
    def _snode(self) -> SNode | None:  # type: ignore[override]
        return self._whole._snode

    @property
    def snode(self) -> SNode:
        return self._whole.snode

    def _put(self, node: SNode, offset: Any, shares_memory: bool = True) -> None:
        if self.dtype._is_quantised:
            return place_entries(self._scalar_entries(), node, offset)
        return self._whole._put_entry(self._entry, node, offset)

    def _scalar_entries(self) -> list[Entry]:
        return [Entry(self._whole, self._position)]

    def _derivative(self, name: str) -> Any:
        whole = getattr(self._whole, name)
        return None if whole is None else EntryField(whole, self._entry)

    def _address(self, key: Any) -> _core.Expr:
        return _core.address_of(self._place(key, "field"), self._whole._storage)

    def _owns_storage(self) -> bool:
        return False

    def _grid(self, name: str) -> _core.Grid:
        return self._whole._grid(name)

    def _place(self, key: Any, name: str) -> _core.Expr:
        return self._whole._place(key, name)[self._entry]

    def __getitem__(self, key: Any) -> Any:
        return self._whole[key][self._entry]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._whole[key][self._entry] = value

    def fill(self, val: Any) -> None:
        if _core.is_building() or self._observer():
            return super().fill(val)
        _core.forbid_in_capture("filling one entry of a matrix field", "fill it in a kernel")
        return self.from_numpy(np.full(self.shape, self._entries_of(val)[0]))

    def _view(self) -> View:
        return self._whole._view().entry(self._entry)

    def _host_copy(self) -> np.ndarray:
        return self._whole._host_copy()[self._slice].copy()

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._whole.__dlpack_device__()

    def _copy_from_host(self, arr: np.ndarray) -> None:
        if observer := self._observer():  # the other entries keep their derivatives
            return observer._copy_from_host(self, arr)
        whole = self._whole._host_copy()
        whole[self._slice] = arr
        return self._whole.from_numpy(whole)


def get_addr(f: Field | SNode, indices: Any) -> Any:
    """Returns the device address of the element `f[indices]`, as a u64. Kernels only."""
    require_kernel_scope("ti.get_addr")
    if isinstance(f, SNode):
        f = next((placed for placed in f._root._fields if placed.snode is f), f)
    if not isinstance(f, Field):
        raise TaichiTypeError(f"get_addr takes a field or its snode, and an index, not {f!r}")
    return f._address(tuple(indices) if type(indices) is list else indices)


def stop_grad(x: Any) -> None:
    """Treats what the current block reads from the field or array `x` as constant. Kernels only.

    No gradient flows back to `x` through those reads.
    """
    require_kernel_scope("ti.stop_grad")
    if not isinstance(x, Indexable) or isinstance(x, EntryField):
        raise TaichiTypeError(f"stop_grad takes a whole field or array, not {x!r}")
    if current.translation.open_derivatives:
        raise TaichiTypeError(
            "stop_grad cannot stand in a func that is differentiated in place: put it in the caller"
        )
    for member in getattr(x, "field_dict", {}).values():
        stop_grad(member)
    _core.stop_gradient(x._grid("field"))


def placed_fields() -> list[Field]:
    """Returns the live fields that have a place, without their derivatives."""
    return [f for f in _placed if f._context.is_open and f._allocate and not f._is_derivative]


def require_derivatives_placed() -> None:
    """Raises, once, for a field that was placed without the derivative that it asked for."""
    awaited = _awaited.fields
    for field in [field for field in awaited if field._snode is not None]:
        missing = [name for name in awaited.pop(field) if getattr(field, name)._snode is None]
        if missing and field._context.is_open:
            raise LayoutError(
                f"the field made at {field._origin} has needs_{missing[0]}=True, but its "
                f".{missing[0]} is not placed: place it beside the field, or call "
                f"ti.root.lazy_{missing[0]}()"
            )
