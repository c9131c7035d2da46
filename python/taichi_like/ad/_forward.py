"""Forward mode: each kernel carries a derivative along with its values."""

import math
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import BadValueError, TaichiTypeError
from taichi_like._base.runtime import current_context
from taichi_like._base.scope import user_location
from taichi_like._frontend.parameters import Derivative
from taichi_like._storage.field import Field
from taichi_like._storage.struct_field import StructField
from taichi_like.ad._observer import Observer


def _dual_of(field: Any, role: str) -> Any:
    if not isinstance(field, Field) or isinstance(field, StructField):
        raise TaichiTypeError(
            f"{user_location()}: {role} of FwdMode is a field of numbers, not "
            f"{type(field).__name__}"
        )
    if field._is_derivative and field._snode is not None:
        field._put_beside("dual")  # a gradient's dual is a second derivative
    if field.dual is None or field.dual._snode is None:
        raise BadValueError(
            f"{user_location()}: {role} of FwdMode has no dual: make it with a float type and "
            "needs_dual=True, or call ti.root.lazy_dual()"
        )
    return field.dual


class FwdMode(Observer):
    """Computes directional derivatives by forward-mode differentiation of a `with` block.

    Afterwards, the `.dual` of each field holds its derivative along one direction of `param`. This
    suits few inputs and many outputs; for the opposite, use `Tape`.

    Args:
        loss: The field whose derivative is wanted, or a list of them. It may be a field's `.grad`.
        param: The input field. Like the loss, it needs `needs_dual=True`.
        seed: The direction, with a number for each scalar of `param`. It may be left out if there
            is only one.
        clear_gradients: First set all duals to zero.

    Raises:
        ValueError: A field has no dual, or the seed has the wrong size.

    Example::

        time = ti.field(float, shape=(), needs_dual=True)
        height = ti.field(float, shape=(), needs_dual=True)
        time[None] = 2

        @ti.kernel
        def fall():
            height[None] = -5 * time[None] ** 2

        with ti.ad.FwdMode(loss=height, param=time):
            fall()
        assert height.dual[None] == -20
    """

    _is_reverse = False

    def __init__(
        self, loss: Any, param: Any, seed: Any = None, clear_gradients: bool = True
    ) -> None:
        self.loss = loss
        self.param = param
        self.seed = seed
        self.clear_gradients = clear_gradients

    def _direction(self) -> np.ndarray:
        shape = self.param.shape + self.param._element
        seed = np.asarray(1.0 if self.seed is None else self.seed, float)
        if seed.size != math.prod(shape):
            given = "none is given" if self.seed is None else f"it has {seed.size}"
            raise BadValueError(
                f"{user_location()}: the seed needs {math.prod(shape)} numbers, one for each "
                f"scalar of the parameter, but {given}"
            )
        return seed.reshape(shape)

    def __enter__(self) -> "FwdMode":
        self._require_alone()
        for loss in self.loss if isinstance(self.loss, list | tuple) else [self.loss]:
            _dual_of(loss, "the loss")
        dual = _dual_of(self.param, "the parameter")
        direction = self._direction()
        if self.clear_gradients:
            _core.clear_derivatives(current_context(), Derivative.DUAL)
        dual.from_numpy(direction)
        self._native = self._begin(_core.ForwardMode.begin)
        _core.observe_launches(self)
        return self

    def __exit__(self, *details: Any) -> None:
        _core.observe_launches(None)
        self._native.close()
        self.param.dual.fill(0)
