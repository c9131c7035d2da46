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
    """Gives every field with a `.dual` its derivative along `seed`, a direction of `param`.

    `loss` is a field, a field's `.grad`, or a list of them. `seed` has a number for each scalar of
    `param`, and may be left out if there is only one. With `clear_gradients`, entering zeroes all
    duals.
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
