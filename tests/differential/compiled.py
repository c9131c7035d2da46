"""Runs a random program as a kernel, in the current context."""

import itertools
import linecache
import operator
import re

import numpy as np
from buffers import NUMPY_TYPES, element_type, store
from reference import COMBINES, SNAP_SCALE, SNAP_SHIFT

import taichi_like as ti

SERIALS = itertools.count()
UNCHANGED = """kernel func real_func ndrange loop_config select raw_div raw_mod bit_shr floor ceil
    sqrt rsqrt exp log sin cos tan asin acos atan2 tanh
    atan sinh cosh erf expm1 log1p log10 cbrt hypot copysign"""


def converter(dtype):
    return lambda value: (
        dtype(value) if dtype == ti.i64 or dtype == ti.u64 else ti.cast(value, dtype)
    )


@ti.func
def snap(x):
    return ti.floor(ti.f32(x) * SNAP_SCALE + SNAP_SHIFT)


NAMES = {name: getattr(ti, name) for name in UNCHANGED.split()}
NAMES |= {f"atomic_{name}": getattr(ti, f"atomic_{name}") for name in COMBINES}
NAMES |= {name: converter(getattr(ti, name)) for name in NUMPY_TYPES}
NAMES |= {
    "nearest": ti.round,
    "lesser": ti.min,
    "greater": ti.max,
    "snap": snap,
    "stray": lambda index: index,  # marks one that may be out of range
    "divided": operator.floordiv,
    "remainder": operator.mod,
    "raised": operator.pow,
    "nonzero": lambda x: x | (x == 0),
    "bits_f16": lambda x: ti.bit_cast(x, ti.u16),
    "bits_f32": lambda x: ti.bit_cast(x, ti.u32),
    "bits_f64": lambda x: ti.bit_cast(x, ti.u64),
    "popcnt": ti.math.popcnt,
    "clz": ti.math.clz,
    "zeros": lambda size: ti.Vector.zero(ti.i32, size),
    "vector": ti.Vector,
    "matrix": ti.Matrix,
    "draw": lambda: ti.random(ti.i32),
    "result_type": ti.i64,
}


def load(program, data):
    """The kernel, its array arguments, and all its buffers by name."""
    stored = store(program.buffers, data)
    names = NAMES | stored | {"annotations": {}}
    for buffer in program.buffers:
        names[f"{buffer.name}_origin"] = buffer.origin
        names["annotations"][buffer.name] = ti.types.ndarray(
            element_type(buffer), len(buffer.shape)
        )
    filename, lines = f"<program {next(SERIALS)}>", program.source.splitlines(keepends=True)
    linecache.cache[filename] = (len(program.source), None, lines, filename)
    exec(compile(program.source, filename, "exec"), names)
    arrays = [stored[buffer.name] for buffer in program.buffers if buffer.is_argument]
    return names["run"], arrays, stored


def run_as_kernel(program, data, *scalars):
    """Replaces the data, and gives the kernel's result, or "fault" if the launch raises one."""
    kernel, arrays, stored = load(program, data)
    try:
        result = kernel(*scalars, *arrays)
        ti.sync()
    except ti.TaichiAssertionError as error:
        if not re.search("out of range|by zero|negative power", str(error)):
            raise
        result = "fault"
    for name, value in stored.items():
        data[name] = value if isinstance(value, np.ndarray) else value.to_numpy()
    return result
