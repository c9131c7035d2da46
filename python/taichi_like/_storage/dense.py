"""The base class of fields and ndarrays: element access, fills and copies from Python."""

import contextlib
import contextvars
import dataclasses
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import (
    ElementIndexError,
    NotIterableError,
    NoViewError,
    ShapeError,
    TaichiRuntimeError,
    TaichiTypeError,
)
from taichi_like._base.runtime import current_context
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._interop.libraries import DeviceKind
from taichi_like._interop.views import View, device_of, refuse_view
from taichi_like._storage import hooks
from taichi_like._storage.tensor import Tensor
from taichi_like._storage.torch_copies import checked_tensor, copy_in, to_tensor
from taichi_like._values.dtypes import BY_CODE, INTEGERS, NUMBERS, DataType, as_numpy_dtype, u1
from taichi_like._values.fitting import converted, require_fit
from taichi_like._values.matrix import Matrix, Vector, as_subscript, from_array, widen

_is_workspace = contextvars.ContextVar("is_workspace", default=False)


@contextlib.contextmanager
def making_workspace() -> Iterator[None]:
    """Lets a capture's block make ndarrays, for an algorithm that writes them before it reads."""
    token = _is_workspace.set(True)
    try:
        yield
    finally:
        _is_workspace.reset(token)


def as_extents(shape: Any, what: str = "shape") -> tuple[int, ...]:
    """A tuple of Python ints from one integer or a sequence of them."""
    try:
        extents = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError:
        raise ShapeError(f"a {what} is an integer or a tuple of integers, not {shape!r}") from None
    if any(abs(extent) >= 2**62 for extent in extents):
        raise ShapeError(f"the {what} {extents} is too large")
    return extents


def require_valid_shape(shape: tuple[int, ...], element: tuple[int, ...]) -> None:
    """Raises unless a field or an ndarray of this shape can be made here."""
    require_python_scope("making a field or an ndarray")
    if not _is_workspace.get():
        _core.forbid_in_capture(
            "making a field or an ndarray", "make it before, and fill it with zeros inside"
        )
    if any(extent <= 0 for extent in (*shape, *element)):
        raise ShapeError(f"every extent must be positive, but the shape is {(*shape, *element)}")
    if len(shape) > _core.max_rank:
        raise ShapeError(f"a shape has at most {_core.max_rank} axes, not {len(shape)}")


def allocate(
    dtype: DataType,
    shape: tuple[int, ...],
    element: tuple[int, ...],
    offset: Sequence[int] = (),
    order: Sequence[int] | None = None,
    entries_apart: bool = False,
    where: tuple[_core.Context, str] | None = None,
) -> _core.Storage:
    """Zeroed storage. `where` is a context and a "file:line", by default the current ones."""
    if dtype._is_quantised:
        raise TaichiTypeError(f"only a field can hold {dtype}: use ti.field, or a plain type")
    context, origin = where or (current_context(), user_location())
    axes = range(len(shape)) if order is None else order
    return _core.Storage(context, dtype._code, shape, element, offset, axes, entries_apart, origin)


def _write(method: Callable[..., None], *args: Any) -> None:
    """Calls a method that writes from the host. A gradient check records it, to replay it."""
    method(*args)
    if (observer := _core.launch_observer()) is not None:
        observer._note_host_write(method, *args)


def _store(grid: "Dense", index: tuple[int, ...], first: int, numbers: Any, given: Any) -> None:
    """Writes entries of one element. `given` is the value as the program passed it."""
    observer = _core.launch_observer()
    is_whole = isinstance(given, Matrix | np.ndarray)
    if observer is not None and isinstance(given, Matrix):
        given = _numbers_of(given)
    if observer is None or not observer._store(grid, index, first, len(numbers), given, is_whole):
        _write(grid._storage.write, index, first, numbers)


def _followed(name: str) -> Callable[[Any, Any], Any]:
    """Makes an operator whose result also records, for a tape, the elements that it came from."""
    operation = getattr(operator, name.removeprefix("r"))

    def apply(self: "_ElementView", other: Any) -> Any:
        plain = getattr(Matrix, f"__{name}__")
        if (observer := _core.launch_observer()) is None or _core.is_building():
            return plain(self, other)
        result = _core.call_unobserved(lambda: plain(self, other))
        if not isinstance(result, Matrix):
            return result
        own = observer._as_operand(self._owner, self._index, self._numbers())
        others = _numbers_of(other) if isinstance(other, Matrix) else other
        others = [other] * len(own) if isinstance(other, NUMBERS) else others
        if isinstance(others, list) and len(others) == len(own):
            with contextlib.suppress(ArithmeticError, TypeError):
                operands = (others, own) if name.startswith("r") else (own, others)
                vars(result)["_followed"] = result.entries.copy(), [*map(operation, *operands)]
        return result

    return apply


def _numbers_of(value: Matrix) -> list[Any]:
    """Returns the entries in order, as numbers that carry their derivatives under a tape."""
    if isinstance(value, _ElementView):
        return value._numbers()
    entries, numbers = vars(value).get("_followed", (None, None))
    return numbers if np.array_equal(entries, value.entries) else value.entries.ravel().tolist()


def _parts_of(value: Any, count: int) -> list[Any]:
    """Splits an assigned value into one part for each entry. An array marks a whole vector."""
    if isinstance(value, list | tuple) and len(value) == count:
        return list(value)
    return [np.zeros(1) if isinstance(value, Matrix | np.ndarray) else value] * count


class _ElementView(Matrix):
    """A vector or matrix element of a field or an ndarray. It reads and writes the storage."""

    _shares_slices = False

    def __new__(cls, *args: Any) -> Any:
        return object.__new__(cls)

    def __init__(self, owner: "Dense", index: tuple[int, ...]) -> None:
        self.__dict__.update(_owner=owner, _index=index, _is_mask=owner.dtype is u1)

    @property
    def entries(self) -> np.ndarray:  # type: ignore[override]
        numbers = self._owner._storage.read(self._index)
        if (observer := _core.launch_observer()) is not None:
            observer._note_whole_read(self._owner, self._index)
        kind = np.uint64 if self._owner.dtype._numpy == np.uint64 else None
        return np.array(numbers, kind).reshape(self._owner._element)

    def _numbers(self) -> list[Any]:
        """Returns the entries in order, as numbers that carry their derivatives under a tape."""
        numbers = self._owner._storage.read(self._index)
        observer = _core.launch_observer()
        return numbers if observer is None else observer._read(self._owner, self._index, numbers)

    def __getitem__(self, key: Any) -> Any:
        if _core.launch_observer() is not None and not _core.is_building():
            shape = self._owner._element
            position = np.arange(math.prod(shape)).reshape(shape)[as_subscript(key)]
            if position.ndim == 0:
                return self._numbers()[position]
        return super().__getitem__(key)

    __add__, __sub__, __mul__, __truediv__ = map(_followed, ("add", "sub", "mul", "truediv"))
    __radd__, __rsub__, __rmul__ = map(_followed, ("radd", "rsub", "rmul"))

    def __setitem__(self, key: Any, value: Any) -> None:
        require_python_scope("writing an element with Python code")
        shape = self._owner._element
        positions = np.arange(math.prod(shape)).reshape(shape)[as_subscript(key)]
        numbers = np.broadcast_to(widen(value), positions.shape).ravel().tolist()
        changes = list(zip(positions.ravel().tolist(), numbers, strict=True))
        for position, number in changes:
            require_fit((number,), self._owner.dtype._entry(position), "an element")
        for (position, number), part in zip(changes, _parts_of(value, len(numbers)), strict=True):
            _store(self._owner, self._index, position, (number,), part)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._swizzle(name) is None:
            raise TaichiRuntimeError(
                f"this element has no entry '{name}': use an index, or x, y, z, w"
            )
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_array, (self._typed_entries(),)


class _VectorView(_ElementView, Vector):
    pass


class Dense(Tensor):
    """A grid of scalars, vectors or matrices in the device's memory."""

    dtype: DataType
    shape: tuple[int, ...]
    _storage: _core.Storage
    _was_viewed = False

    def _index(self, key: Any) -> tuple[int, ...]:
        if type(key) is int:
            index: Any = (key,)
        else:
            parts = () if key is None else key if isinstance(key, tuple | list | Matrix) else (key,)
            index = [i for part in parts for i in (part if isinstance(part, Matrix) else (part,))]
            if not all(isinstance(i, INTEGERS) for i in index):
                raise TaichiTypeError(
                    f"an index must be made of integers, not {key!r}: for a slice, use to_numpy()"
                )
        if len(index) != len(self.shape):
            raise ElementIndexError(
                f"the shape {self.shape} takes {len(self.shape)} indices, not {len(index)}"
                + ("" if self.shape else ": write [None]")
            )
        if any(abs(int(i)) >= 2**63 for i in index):
            raise ElementIndexError(f"index {key} is out of range for the shape {self.shape}")
        return tuple(map(int, index))

    def _entries_of(self, value: Any) -> list[Any]:
        """One number for each entry of an element."""
        if isinstance(value, NUMBERS):
            numbers = [value] * math.prod(self._element)
            require_fit(numbers if self.dtype._is_quantised else (value,), self.dtype, "an element")
            return numbers
        array = widen(value)
        if array.dtype.kind not in "iuf":
            raise TaichiTypeError(f"an element cannot be given the value {value!r}")
        if array.ndim == 0:
            return self._entries_of(array.item())
        if array.shape != self._element and (*array.shape, 1) != self._element:
            raise ShapeError(f"an element of shape {self._element} cannot take shape {array.shape}")
        numbers = array.ravel().tolist()
        require_fit(numbers, self.dtype, "an element")
        return numbers

    def __getitem__(self, key: Any) -> Any:
        index = self._index(key)
        numbers = self._storage.read(index)
        if not self._element:
            observer = _core.launch_observer()
            return (numbers if observer is None else observer._read(self, index, numbers))[0]
        return (_VectorView if len(self._element) == 1 else _ElementView)(self, index)

    def __setitem__(self, key: Any, value: Any) -> None:
        require_python_scope("writing an element with Python code")
        if isinstance(value, _ElementView):  # a tape tracks this copy entry by entry
            numbers = _core.call_unobserved(lambda: self._entries_of(value))
        else:
            numbers = self._entries_of(value)
        _store(self, self._index(key), 0, numbers, value)

    def __iter__(self) -> Iterator[Any]:
        raise NotIterableError(
            "only a kernel's `for` can loop over a field or an ndarray: in Python, use to_numpy()"
        )

    def fill(self, val: Any) -> None:
        """Sets every element to `val`. A scalar sets all entries of vectors and matrices."""
        require_python_scope("fill")
        if observer := self._observer():
            return observer._fill(self, self._entries_of(val))
        return self._storage.fill(self._entries_of(val))

    def _observer(self) -> Any:
        """The Tape or FwdMode that must see a fill or a copy, if there is one."""
        return _core.launch_observer()

    def _lowest_index(self) -> tuple[int, ...]:
        return (0,) * len(self.shape)

    def _view(self) -> View:
        """A view of the memory, with the elements' axes last. Raises NoViewError."""
        require_python_scope("taking a view")
        view = View.of(self._storage, self.dtype, self.shape + self._element)
        self._was_viewed = True
        return view

    def _host_copy(self) -> np.ndarray:
        array = np.empty(self.shape + self._element, self.dtype._numpy)
        self._storage.copy_to_host(array)
        return array

    def _new_packed(self) -> View:
        """Zeroed memory of the same shape on the same device, in C order."""
        dtype = BY_CODE[self.dtype._code]
        storage = allocate(dtype, self.shape, self._element)
        view = View.of(storage, dtype, self.shape + self._element)
        return dataclasses.replace(view, is_copy=True)

    def _packed_copy(self) -> View:
        _core.forbid_in_capture("exporting a copy", "take it after the replay")
        packed = self._new_packed()
        if self._owns_storage():
            packed.storage.copy_from(self._storage)
        else:
            packed.storage.copy_from_host(self._host_copy())
        return packed

    def _require_shape(self, shape: tuple[int, ...], what: str) -> None:
        wanted = self.shape + self._element
        if shape != wanted and (len(self._element) != 2 or (*shape, 1) != wanted):
            raise ShapeError(f"{what} needs the shape {wanted}, not {shape}")

    def to_numpy(self, dtype: Any = None, *, copy: bool | None = True) -> np.ndarray:
        """Returns the data as a NumPy array. The axes of vector or matrix elements come last.

        Args:
            dtype: The type to convert to. By default the type is kept.
            copy: True gives a copy. False gives a view of the same memory. None gives a view if
                there can be one, and a copy otherwise.

        Raises:
            BufferError: `copy` is False and there can be no view, as for data on a GPU.
        """
        require_python_scope("to_numpy")
        wanted = self.dtype._numpy if dtype is None else as_numpy_dtype(dtype)
        if not copy:
            try:
                if wanted != self.dtype._numpy:
                    refuse_view(f"the data is of {self.dtype}, not of {wanted}")
                view = self._view()
                view.__array_interface__  # noqa: B018 - NumPy may swallow what this raises
                return np.asarray(view)
            except NoViewError:
                if copy is not None:
                    raise
        return self._host_copy().astype(wanted, copy=False)

    def from_numpy(self, arr: np.ndarray) -> None:
        """Copies a NumPy array in, and converts its type.

        Raises:
            ValueError: The array's shape is not the one that `to_numpy` gives.
            OverflowError: A number does not fit this scalar type.

        Example::

            x = ti.field(ti.f32, shape=(2, 3))
            x.from_numpy(np.arange(6).reshape(2, 3))
            assert x[1, 2] == 5
        """
        if isinstance(arr, Dense):  # as a solver gives under a tape
            return self.copy_from(arr)
        values = self._from_array(arr)
        return hooks.copiers[-1](self, values) if hooks.copiers else self._copy_from_host(values)

    def _from_array(self, arr: np.ndarray) -> np.ndarray:
        """The array in this type. Raises if `from_numpy` cannot take it."""
        require_python_scope("from_numpy")
        if not isinstance(arr, np.ndarray) or arr.dtype.kind not in "biuf":
            given = f"an array of {arr.dtype}" if isinstance(arr, np.ndarray) else type(arr)
            raise TaichiTypeError(f"from_numpy takes a NumPy array of real numbers, not {given}")
        self._require_shape(arr.shape, "from_numpy")
        return converted(np.asarray(arr), self.dtype, "from_numpy")

    def _copy_from_host(self, arr: np.ndarray) -> None:
        if self._was_viewed and self._view().overlaps(arr):
            arr = arr.copy()
        _write(self._storage.copy_from_host, np.ascontiguousarray(arr, self.dtype._numpy))

    def to_torch(self, device: Any = None, *, copy: bool | None = True) -> Any:
        """Returns the data as a torch tensor on `device`, or on torch's default device.

        `copy` is as for `to_numpy`.
        """
        require_python_scope("to_torch")
        return to_tensor(self, device, copy)

    def from_torch(self, arr: Any) -> None:
        """Copies a torch tensor in from any device, and converts its type."""
        require_python_scope("from_torch")
        (hooks.copiers or [copy_in])[-1](self, checked_tensor(self, arr))

    def to_dlpack(self) -> Any:
        """Returns a DLPack capsule that shares the memory. Most libraries need none."""
        return self.__dlpack__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return Dense.to_numpy(self, dtype, copy=copy)

    def _interface(self, name: str) -> dict[str, Any]:
        if _core.is_building():
            raise AttributeError(name)
        try:
            # The consumer keeps only this object alive, so pin the memory against a destroyed tree.
            self._pinned = self._view()
            return getattr(self._pinned, name)
        except NoViewError as error:
            raise AttributeError(f"{name}: {error}") from None

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._interface("__array_interface__")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._interface("__cuda_array_interface__")

    def __dlpack_device__(self) -> tuple[int, int]:
        return device_of(self._storage)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A DLPack capsule of its memory. Only `copy=True`, or the host as device, gives a copy."""
        own = self.__dlpack_device__()
        if dl_device is None or tuple(dl_device) == own:
            view = self._packed_copy() if copy else self._view()
            return view.__dlpack__(stream=stream, max_version=max_version)
        if copy is False or dl_device[0] != DeviceKind.CPU:
            refuse_view(
                f"the data is on DLPack's device {tuple(map(int, own))}, not on {dl_device}",
                "take it where it is, and move it with the other library",
            )
        array = self._host_copy()
        is_numpy_older = np.lib.NumpyVersion(np.__version__) < "2.1.0"
        return array.__dlpack__() if is_numpy_older else array.__dlpack__(max_version=max_version)

    def copy_from(self, other: "Dense") -> None:
        """Copies all elements from a field or an ndarray of the same shape, and converts their
        type.
        """
        self._require_copy(other)
        (hooks.copiers or [Dense._copy])[-1](self, other)

    def _require_copy(self, other: "Dense") -> None:
        require_python_scope("copy_from")
        if not isinstance(other, Dense):
            raise TaichiTypeError(f"copy_from takes a field or an ndarray, not {type(other)}")
        if (other.shape, other._element) != (self.shape, self._element):
            raise ShapeError(
                f"copy_from needs the shape {self.shape} with elements of shape {self._element}, "
                f"not {other.shape} with {other._element}"
            )
        is_narrower = self.dtype._is_quantised and other.dtype is not self.dtype
        is_narrower |= not np.can_cast(other.dtype._numpy, self.dtype._numpy)
        if is_narrower and not self._observer():
            self._forbid_converting_in_capture()
            converted(other._host_copy(), self.dtype, "copy_from")

    @staticmethod
    def _forbid_converting_in_capture() -> None:
        _core.forbid_in_capture(
            "a copy_from that changes the type, or involves one entry of a matrix field,",
            "copy with a kernel",
        )

    def _copy(self, other: "Dense") -> None:
        if observer := self._observer():
            self._activate_for(other)
            observer._copy(self, other)
        elif (
            other.dtype._code == self.dtype._code and self._owns_storage() and other._owns_storage()
        ):
            self._storage.copy_from(other._storage)
        else:
            self._forbid_converting_in_capture()
            self._activate_for(other)
            self.from_numpy(other.to_numpy())

    def _activate_for(self, source: "Dense") -> None:
        """Activates the cells of a sparse field that a copy from `source` will write."""
        own, other = (getattr(grid, "_whole", grid)._storage for grid in (self, source))
        own.activate_for(other)

    def _owns_storage(self) -> bool:
        return True
