"""The base class of distributed fields: this rank's part, which kernels use like a field."""

from collections.abc import Iterator
from typing import Any, NoReturn

from taichi_like import _core
from taichi_like._base.errors import TaichiTypeError, UnsupportedFeatureError
from taichi_like._base.scope import active_observer, user_location
from taichi_like._storage.constructors import field
from taichi_like._storage.field import Indexable
from taichi_like._values.struct import StructType


class Part(Indexable):
    """Kernels use it as a field. `local` is the plain field that holds this rank's elements."""

    def __init__(self, dtype: Any, shape: Any, offset: Any = None, name: str = "") -> None:
        if isinstance(dtype, StructType):
            raise TaichiTypeError(
                "a spread field holds numbers, vectors or matrices: make one for each member"
            )
        self.local = field(dtype, shape, name=name, offset=offset)
        self.dtype = self.local.dtype
        self._element: tuple[int, ...] = self.local._element

    def _refuse_derivatives(self) -> None:
        """Raises under a Tape or FwdMode: messages between ranks carry no derivatives."""
        observer = active_observer()
        if observer and any(d and d._snode for d in (self.local.grad, self.local.dual)):
            raise UnsupportedFeatureError(
                f"{user_location()}: derivatives do not pass between ranks: move this field's "
                f"values outside the {type(observer).__name__}, or under ti.ad.no_grad or "
                "ti.ad.grad_replaced"
            )

    def _grid(self, name: str) -> _core.Grid:
        return self.local._grid(name)

    def __getitem__(self, key: Any) -> Any:
        return self.local[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.local[key] = value

    def __iter__(self) -> Iterator[Any]:
        raise TaichiTypeError("only a kernel's `for` can loop over a field: use gather()")

    def fill(self, val: Any) -> None:
        """Sets all that this rank holds, from Python or at the top level of a kernel."""
        self.local.fill(val)

    def to_numpy(self) -> NoReturn:
        """Refused, since no one rank has the whole."""
        raise TaichiTypeError(
            "this field is spread over the ranks: call gather() on all of them, or "
            ".local.to_numpy() for this rank's part"
        )
