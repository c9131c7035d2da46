"""Quantised types, which store a field's numbers in a few bits each.

Kernels compute on such a number in its `compute` type. `ti.BitpackedFields` and
`SNode.quant_array` say which numbers share a word of memory.
"""

import builtins as _builtins
from typing import Any as _Any

from taichi_like._values import quant as _quant
from taichi_like._values.dtypes import DataType as _DataType


def int(bits: _builtins.int, signed: bool = True, compute: _Any = None) -> _DataType:
    """Returns the type of integers with this many bits, the sign included.

    A kernel's store keeps the lowest bits, so it wraps. By default, `compute` is the default
    integer type, or its unsigned form.

    Example::

        level = ti.field(ti.types.quant.int(bits=4, signed=False))
        ti.root.dense(ti.i, 100).quant_array(ti.i, 8, max_num_bits=32).place(level)
        level[799] = 15
        assert level.to_numpy().sum() == 15
    """
    return _quant.integer_type(bits, signed, compute)


def fixed(
    bits: _builtins.int,
    signed: bool = True,
    max_value: _builtins.float = 1.0,
    compute: _Any = None,
    scale: _builtins.float | None = None,
) -> _DataType:
    """Returns the type of fixed-point numbers: integers with this many bits, times a step.

    The step is `scale`. Without one, the steps divide the range up to `max_value` evenly. A
    kernel's store rounds to the nearest step, and saturates at the ends of the range.

    Example::

        opacity = ti.field(ti.types.quant.fixed(bits=8, signed=False), shape=10)
        opacity[0] = 0.3
        assert opacity[0] == 77 / 256
    """
    return _quant.fixed_type(bits, signed, max_value, compute, scale)


def float(
    exp: _builtins.int, frac: _builtins.int, signed: bool = True, compute: _Any = None
) -> _DataType:
    """Returns the type of floats with `exp` bits of exponent, and `frac` of sign and mantissa.

    A kernel's store rounds to the nearest, and saturates. Numbers too small for the exponent become
    zero.

    Example::

        radiance = ti.field(ti.types.quant.float(exp=5, frac=3, signed=False), shape=10)
        radiance[0] = 1000
        assert radiance[0] == 1024
    """
    return _quant.float_type(exp, frac, signed, compute)
