"""Random kernels must give what plain Python gives, on every arch, width and thread count.

DIFFERENTIAL_PROGRAMS sets how many are tried.
"""

import itertools
import linecache
import math
import os
import re

import numpy as np
import pytest
from random_kernels import FLOATS, INTEGERS, Program
from shrinking import shrink

import taichi_like as ti

SEEDS = range(int(os.environ.get("DIFFERENTIAL_PROGRAMS", "40")))
SERIALS = itertools.count()
NUMPY_TYPES = {name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in INTEGERS + FLOATS}
COMBINES = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
CPU_VARIANTS = [
    {"cpu_simd": "auto", "cpu_max_num_threads": 3},
    {"cpu_simd": "off", "cpu_max_num_threads": 2},
    {"cpu_simd": "auto", "cpu_max_num_threads": 1},
]
with open("/proc/cpuinfo") as cpuinfo:
    if "avx512vl" in cpuinfo.read():
        CPU_VARIANTS.append({"cpu_simd": "avx2", "cpu_max_num_threads": 2})


def initial_data(program, seed):
    generator = np.random.default_rng(seed)
    return {
        buffer.name: generator.integers(-20, 20, buffer.shape + buffer.element).astype(
            NUMPY_TYPES[buffer.dtype]
        )
        for buffer in program.buffers
    }


def arguments(program, data):
    return [data[buffer.name] for buffer in program.buffers if buffer.is_argument]


def run_in_python(program, data):
    # Plain Python has no references to elements, so an atomic becomes an assignment.
    atomic = r"atomic_(\w+)\((\w+\[[^]]*\](?:\[[^]]*\])?), "
    source = re.sub(atomic, r"\2 = COMBINES['\1'](\2, ", program.source)
    names = {
        name: lambda value, dtype=dtype: np.asarray(value).astype(dtype)[()]
        for name, dtype in NUMPY_TYPES.items()
    }
    names |= data | {
        "COMBINES": COMBINES,
        "annotations": data,
        "kernel": lambda function: function,
        "func": lambda function: function,
        "ndrange": lambda *extents: itertools.product(*map(range, extents)),
        "zeros": lambda size: np.zeros(size, np.int32),
        "vector": np.array,
        "matrix": np.array,
        "lesser": min,
        "greater": max,
        "floor": np.floor,
        "sqrt": np.sqrt,
    }
    exec(source, names)
    with np.errstate(all="ignore"):
        names["run"](np.int32(program.shape[-1]), np.int32(3), *arguments(program, data))


def element_type(buffer):
    dtype = getattr(ti, buffer.dtype)
    make = [lambda dtype: dtype, ti.types.vector, ti.types.matrix][len(buffer.element)]
    return make(*buffer.element, dtype)


def stored_as(buffer, values):
    if buffer.storage == "array":
        return values
    if buffer.storage == "strided":
        view = np.zeros((*values.shape[::-1], 2), values.dtype).T[0, ::-1]
        view[...] = values
        return view
    if buffer.storage == "blocked":
        field, axes = ti.field(element_type(buffer)), ti.axes(*range(len(buffer.shape)))
        block = [math.gcd(length, 8) for length in buffer.shape]
        blocks = [length // side for length, side in zip(buffer.shape, block, strict=True)]
        ti.root.dense(axes, blocks).dense(axes, block).place(field)
    else:
        field = ti.field(element_type(buffer), buffer.shape)
    field.from_numpy(values)
    return field


def caster(dtype):
    return lambda value: ti.cast(value, dtype)


def run_as_kernel(program, data, filename):
    stored = {buffer.name: stored_as(buffer, data[buffer.name]) for buffer in program.buffers}
    names = stored | {f"atomic_{name}": getattr(ti, f"atomic_{name}") for name in COMBINES}
    names |= {name: getattr(ti, name) for name in ["kernel", "func", "ndrange", "floor", "sqrt"]}
    names |= {name: caster(getattr(ti, name)) for name in NUMPY_TYPES}
    names |= {
        "annotations": {
            buffer.name: ti.types.ndarray(element_type(buffer), len(buffer.shape))
            for buffer in program.buffers
        },
        "zeros": lambda size: ti.Vector.zero(ti.i32, size),
        "vector": ti.Vector,
        "matrix": ti.Matrix,
        "lesser": ti.min,
        "greater": ti.max,
    }
    lines = program.source.splitlines(keepends=True)
    linecache.cache[filename] = (len(program.source), None, lines, filename)
    exec(compile(program.source, filename, "exec"), names)
    names["run"](program.shape[-1], 3, *arguments(program, stored))
    return {
        name: value if isinstance(value, np.ndarray) else value.to_numpy()
        for name, value in stored.items()
    }


def wrong_buffers(program, seed):
    """The names of those that the kernel leaves otherwise than Python does."""
    expected = initial_data(program, seed)
    run_in_python(program, expected)
    got = run_as_kernel(program, initial_data(program, seed), f"<program {next(SERIALS)}>")
    return [
        name for name in expected if not np.array_equal(got[name], expected[name], equal_nan=True)
    ]


def shrunk(program, seed):
    def still_fails(source):
        program.source = source
        try:
            return bool(wrong_buffers(program, seed))
        except Exception:  # a name has gone, or an index is no longer guarded
            return False

    return shrink(program.source, still_fails)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(arch, seed):
    program = Program(seed)
    for options in CPU_VARIANTS if arch == ti.cpu else [{}]:
        ti.init(arch, enable_fallback=False, fast_math=False, **options)
        if wrong := wrong_buffers(program, seed):
            pytest.fail(f"{wrong} with {options}\n{program.buffers}\n{shrunk(program, seed)}")


@pytest.mark.filterwarnings("ignore")
def test_a_planted_fault_is_caught_and_shrunk(monkeypatch):
    ti.init(ti.cpu, fast_math=False)
    monkeypatch.setattr(ti, "atomic_max", ti.atomic_min)
    programs = ((Program(seed), seed) for seed in range(100))
    suspects = (pair for pair in programs if "atomic_max" in pair[0].source)
    program, seed = next(pair for pair in suspects if wrong_buffers(*pair))
    length = len(program.source.splitlines())
    small = shrunk(program, seed)
    assert small.count("atomic_max") == 1
    assert len(small.splitlines()) < min(length, 25)
