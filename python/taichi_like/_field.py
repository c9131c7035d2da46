"""Fields: grids whose shape and layout a kernel knows when it is compiled."""

import enum
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._compound import MatrixType, describe
from taichi_like._dense import Dense, allocate, as_extents
from taichi_like._dtypes import as_dtype
from taichi_like._errors import (
    TaichiIndexError,
    TaichiRuntimeError,
    TaichiSyntaxError,
    TaichiTypeError,
    unsupported,
)
from taichi_like._scope import current

_AXIS_LETTERS = "ijklmnopqrst"


class Layout(enum.Enum):
    """Whether an element's entries lie side by side (AOS) or each in a block of its own (SOA)."""

    AOS = enum.auto()
    SOA = enum.auto()


class Indexable:
    """What a kernel can index and loop over: a field, or an array argument."""

    def _grid(self, name: str) -> _core.Grid:
        """The buffer in the current kernel. `name` is what the source calls it."""
        raise NotImplementedError

    def _place(self, key: Any, name: str) -> _core.Expr:
        indices = key if type(key) is tuple else () if key is None else (key,)
        return self._grid(name).element(indices)

    def _as_operand(self) -> NoReturn:
        raise TaichiTypeError(
            "a whole field or array is not a value: index it, as in x[i], or x[None] if it has "
            "no axes"
        )


class Field(Dense, Indexable):
    """A field. It starts at zero, and its memory is freed when nothing refers to it."""

    def __init__(
        self,
        dtype: Any,
        element: tuple[int, ...],
        shape: Any = None,
        order: str | None = None,
        name: str = "",
        offset: Any = None,
        needs_grad: bool = False,
        needs_dual: bool = False,
        layout: Layout = Layout.AOS,
    ) -> None:
        self.dtype = as_dtype(dtype)
        self._element = as_extents(element, "size")
        self._name = name
        if shape is None:
            if order is not None or offset is not None:
                raise TaichiSyntaxError("a field with an order or an offset needs a shape")
            raise unsupported("fields without a shape, placed with ti.root or a FieldsBuilder,")
        if (needs_grad or needs_dual) and not self.dtype._is_float:
            raise TaichiRuntimeError(f"a field of {self.dtype} cannot have derivatives")
        self.shape = as_extents(shape)
        lowest = () if offset is None else as_extents(offset, "offset")
        if offset is not None and len(lowest) != len(self.shape):
            raise TaichiSyntaxError(f"the offset {lowest} does not match the shape {self.shape}")
        axes = None if order is None else _axes_in(order, len(self.shape))
        self._storage = allocate(
            self.dtype, self.shape, self._element, lowest, axes, layout is Layout.SOA
        )
        self.grad, self.dual = (
            type(self)(dtype, element, shape, order, name, offset, layout=layout) if needs else None
            for needs in (needs_grad, needs_dual)
        )

    def _grid(self, name: str) -> _core.Grid:
        grids = current.translation.grids
        grid = grids.get(self._storage)
        if grid is None:
            grid = grids[self._storage] = _core.use_field(self._storage, self._name or name)
        return grid

    def __getitem__(self, key: Any) -> Any:
        return self._place(key, "field") if _core.is_building() else super().__getitem__(key)

    def fill(self, val: Any) -> None:
        """Sets every element, from Python or at the top level of a kernel."""
        if not _core.is_building():
            return super().fill(val)
        value = _core.exact_value(val, self.dtype._code)
        loop = _core.begin_elements(self._grid("field"), False, 0)
        _core.store(self._place(loop.index, "field"), value)
        return _core.end_loop()

    @property
    def snode(self) -> NoReturn:
        """Not built yet."""
        raise unsupported("SNode layouts")

    def parent(self, n: int = 1) -> NoReturn:
        """Not built yet."""
        raise unsupported("SNode layouts")

    def __str__(self) -> str:
        return repr(self) if _core.is_building() else str(self.to_numpy())

    def __repr__(self) -> str:
        return f"<ti.field of {describe(self.dtype, self._element)}, shape {self.shape}>"


class ScalarField(Field):
    """A field of scalars."""


class MatrixField(Field):
    """A field of vectors or matrices, with `n` rows and `m` columns."""

    def __init__(self, dtype: Any, element: tuple[int, ...], *args: Any, **options: Any) -> None:
        super().__init__(dtype, element, *args, **options)
        self.n, self.m = (*self._element, 1)[:2]
        self.ndim = len(element)

    def to_numpy(self, keep_dims: bool = False, dtype: Any = None) -> np.ndarray:  # type: ignore[override]
        """A copy. Elements of one column take one axis, or two with `keep_dims`."""
        element = (self.n,) if self.m == 1 and not keep_dims else (self.n, self.m)
        return super().to_numpy(dtype).reshape(self.shape + element)

    def from_numpy(self, arr: np.ndarray) -> None:
        """Copies in an array of either shape that `to_numpy` gives, and converts its type."""
        as_matrices = (*self.shape, self.n, 1), (*self.shape, 1, self.n)
        if self.ndim == 1 and isinstance(arr, np.ndarray) and arr.shape in as_matrices:
            arr = arr.reshape(*self.shape, self.n)
        super().from_numpy(arr)

    def get_scalar_field(self, *indices: int) -> ScalarField:
        """One entry of every element, as a field that shares this one's memory."""
        row, column = (*indices, 0)[:2]
        if len(indices) > 2 or not (0 <= row < self.n and 0 <= column < self.m):
            raise TaichiIndexError(f"elements of shape {self._element} have no entry {indices}")
        return _EntryField(self, (row, column)[: self.ndim])


class _EntryField(ScalarField):
    """One entry of every element of a MatrixField."""

    def __init__(self, whole: MatrixField, entry: tuple[int, ...]) -> None:
        self.dtype, self.shape, self._element = whole.dtype, whole.shape, ()
        self.grad = self.dual = None
        self._whole = whole
        self._entry = entry
        self._slice: Any = (..., *entry)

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
        if _core.is_building():
            return super().fill(val)
        return self.from_numpy(np.full(self.shape, val))

    def to_numpy(self, dtype: Any = None) -> np.ndarray:
        return Dense.to_numpy(self._whole, dtype)[self._slice].copy()

    def from_numpy(self, arr: np.ndarray) -> None:
        if np.shape(arr) != self.shape:
            raise ValueError(f"from_numpy needs the shape {self.shape}, not {np.shape(arr)}")
        whole = Dense.to_numpy(self._whole)
        whole[self._slice] = arr
        self._whole.from_numpy(whole)


def _axes_in(order: str, rank: int) -> list[int]:
    if sorted(order) != list(_AXIS_LETTERS[:rank]):
        raise TaichiSyntaxError(
            f"the order '{order}' must name each of the axes '{_AXIS_LETTERS[:rank]}' once"
        )
    return [_AXIS_LETTERS.index(letter) for letter in order]


def field(dtype: Any, *args: Any, **options: Any) -> Any:
    """A field of a scalar, vector or matrix type: `field(dtype, shape, order, name, offset)`.

    `order`, such as "ji", lists the axes from the slowest in memory to the fastest. `offset` is
    the index of the first element. `layout=ti.Layout.SOA` keeps each entry in a block of its own.
    """
    if isinstance(dtype, MatrixType):
        return MatrixField(dtype.dtype, dtype.get_shape(), *args, **options)
    return ScalarField(dtype, (), *args, **options)
