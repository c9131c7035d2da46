"""`ti.Tensor`: what fields and ndarrays have in common, for code that works with either."""

import enum
import functools
from typing import TYPE_CHECKING, Any

from taichi_like._base.errors import TaichiTypeError
from taichi_like._values.matrix import NotAValue


class Backend(enum.IntEnum):
    """The two kinds of tensor.

    Kernels are compiled for the shape of a `FIELD`, which makes them a little faster. One compiled
    kernel serves every `NDARRAY` of one type and rank.
    """

    FIELD = 0
    NDARRAY = 1


class Tensor(NotAValue):
    """The base class of fields and ndarrays. `ti.tensor` makes either.

    As an annotation, it takes a field, an ndarray, another library's array, or None.

    Example::

        @ti.kernel
        def count_up(values: ti.Tensor):
            for i in range(values.shape[0]):
                values[i] = i

        for values in (ti.field(int, shape=4), ti.ndarray(int, shape=9)):
            count_up(values)
            assert values[3] == 3
    """

    _element: tuple[int, ...]

    def __init__(self, dtype: Any = None, shape: Any = None) -> None:
        raise TaichiTypeError("ti.Tensor is a base class: make a tensor with ti.tensor(...)")

    if TYPE_CHECKING:

        def __getitem__(self, key: Any) -> Any: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...

    @functools.cached_property
    def element_shape(self) -> tuple[int, ...]:
        """The shape of one element: (), (n,) or (n, m)."""
        return self._element

    @functools.cached_property
    def layout(self) -> tuple[int, ...] | None:
        """The axes from the slowest in memory to the fastest, or None if that is their order."""
        order = self._axis_order()
        return None if list(order) == sorted(order) else order

    def _axis_order(self) -> tuple[int, ...]:
        raise NotImplementedError

    def has_grad(self) -> bool:
        """Whether it has a `.grad` that holds values."""
        return self._has_derivative("grad")

    def has_dual(self) -> bool:
        """Whether it has a `.dual` that holds values."""
        return self._has_derivative("dual")

    def _has_derivative(self, name: str) -> bool:
        raise NotImplementedError


class _OfElementRank(type):
    _rank: int

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor) and len(vars(value).get("_element", ())) == cls._rank


class VectorTensor(Tensor, metaclass=_OfElementRank):
    """For `isinstance` and annotations: any field or ndarray of vectors."""

    _rank = 1


class MatrixTensor(Tensor, metaclass=_OfElementRank):
    """For `isinstance` and annotations: any field or ndarray of matrices."""

    _rank = 2
