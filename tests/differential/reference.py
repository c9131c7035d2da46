"""Runs a random program as plain Python on NumPy's scalars. It shares nothing with the compiler."""

import ast
import functools
import itertools
import math
import operator
import re

import numpy as np
from buffers import NUMPY_TYPES
from faults import Faults, Guarded

COMBINES = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
SNAP_SCALE, SNAP_SHIFT = 4, 0.40625


def atomic_as_assignments(match):
    """Plain Python has no references to elements."""
    indent, old_value, call = match.groups()
    target = ast.unparse(ast.parse(call, mode="eval").body.args[0])
    return indent + (f"{old_value}{target}; " if old_value else "") + f"{target} = {call}"


def converter(dtype):
    known = functools.cache(lambda value: np.asarray(value).astype(dtype)[()])
    return lambda value: known(value) if type(value) is int else np.asarray(value).astype(dtype)[()]


def unsigned(x):
    return x.view(f"u{x.itemsize}")


def raw_div(a, b):
    quotient = abs(int(a)) // abs(int(b)) if b else 0
    return np.uint64((quotient if (a < 0) == (b < 0) else -quotient) % 2**64).astype(a.dtype)


def raw_mod(a, b):
    if a.dtype.kind == "f":
        return np.fmod(a, b)
    return a - raw_div(a, b) * b if b else b


def snap(x):
    shifted = float(x) * SNAP_SCALE + SNAP_SHIFT
    assert abs(shifted - round(shifted)) > 1e-4 or x.itemsize == 2, "too close to call"
    return math.floor(shifted)


def ndrange(*axes):
    ranges = [range(*axis) if isinstance(axis, tuple) else range(axis) for axis in axes]
    return itertools.product(*ranges) if len(axes) > 1 else ranges[0]


def active_cells(buffer, values):
    active = values != 0 if buffer.storage in ("pointer", "bitmasked") else values == values
    if buffer.storage == "pointer":
        blocks = np.indices(buffer.shape).T // np.gcd(buffer.shape, 8)
        used = {tuple(block) for block in blocks[active.T]}
        active = np.apply_along_axis(lambda block: tuple(block) in used, -1, blocks).T
    return [tuple(cell) if len(cell) > 1 else cell[0] for cell in np.argwhere(active).tolist()]


NAMES = {name: converter(dtype) for name, dtype in NUMPY_TYPES.items()}
NAMES |= {f"atomic_{name}": combine for name, combine in COMBINES.items()}
NAMES |= {name: getattr(np, name) for name in ["floor", "ceil", "sqrt", "exp", "log", "tanh"]}
NAMES |= {name: getattr(np, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "cbrt"]}
NAMES |= {name: getattr(np, name) for name in ["expm1", "log1p", "log10", "hypot"]}
NAMES |= dict.fromkeys(["kernel", "func", "real_func"], lambda function: function)
NAMES |= {function.__name__: function for function in [raw_div, raw_mod, snap, ndrange]}
NAMES |= {
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "erf": lambda x: x.dtype.type(math.erf(x)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "nearest": lambda x: np.copysign(np.floor(abs(x) + x.dtype.type(0.5)), x),
    "stray": lambda index: index,
    "nonzero": lambda x: x | (x == 0),
    "lesser": min,
    "greater": lambda a, b: max(a, b) if a == a else b,  # a number beats a NaN
    "select": lambda condition, a, b: a if condition else b,
    **dict.fromkeys(["bits_f16", "bits_f32", "bits_f64"], unsigned),
    "bit_shr": lambda a, count: (unsigned(a) >> unsigned(count)).view(a.dtype),
    "popcnt": lambda x: int(unsigned(x)).bit_count(),
    "clz": lambda x: 8 * x.itemsize - int(unsigned(x)).bit_length(),
    "zeros": lambda size: np.zeros(size, np.int32),
    "vector": np.array,
    "matrix": np.array,
    "draw": lambda: np.int32(0),
    "loop_config": lambda serialize: None,
    "result_type": None,
}


def run_in_python(program, data, *scalars):
    """Changes the data, and gives the kernel's result, or "fault" if the launch must raise."""
    faults = Faults()
    names = NAMES | data | {"annotations": data}
    names["divided"] = faults.checked(operator.floordiv, lambda b: b == 0)
    names["remainder"] = faults.checked(operator.mod, lambda b: b == 0)
    names["raised"] = faults.checked(operator.pow, lambda b: b < 0)
    for buffer in program.buffers:
        names[f"{buffer.name}_origin"] = 0
        if buffer.role == "cells":
            names[buffer.name] = active_cells(buffer, data[buffer.name])
        elif "stray(" in program.source:
            names[buffer.name] = Guarded(data[buffer.name], buffer.shape, faults)
    exec(re.sub(r"(?m)^( +)(\w+ = )?(atomic_.*)", atomic_as_assignments, program.source), names)
    arrays = [names[buffer.name] for buffer in program.buffers if buffer.is_argument]
    with np.errstate(all="ignore"):
        result = names["run"](*map(np.int32, scalars), *arrays)
    return "fault" if faults.happened else result
