"""The memory of a random program: its first contents, and the ways in which it can be laid out."""

import math
from dataclasses import dataclass

import numpy as np

import taichi_like as ti

INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
FLOATS = ["f16", "f32", "f64"]
NUMPY_TYPES = {name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in INTEGERS + FLOATS}
NUMPY_TYPES["u1"] = np.dtype(bool)

DENSE = ["field", "blocked", "by_columns", "entries_apart", "interleaved"]
SPARSE = ["pointer", "bitmasked"]
ARGUMENTS = ["ndarray", "array", "strided"]
# Arguments that share memory with another buffer, and the storage which that one must have.
ALIASES = {"same": "array", "mirrored": "array", "between": "strided"}


@dataclass(frozen=True)
class Buffer:
    name: str
    role: str
    dtype: str
    shape: tuple
    element: tuple
    storage: str
    combine: str = "add"
    origin: int = 0  # the lowest index of each axis
    alias_of: str = ""

    @property
    def is_argument(self):
        return self.storage not in DENSE + SPARSE


def initial_data(buffers, seed):
    """NumPy arrays, which are already strided or overlapping if their buffers are."""
    generator, data = np.random.default_rng(seed), {}
    for buffer in buffers:
        shape, dtype = buffer.shape + buffer.element, NUMPY_TYPES[buffer.dtype]
        values = generator.integers(*((0, 2) if buffer.dtype == "u1" else (-20, 20)), shape)
        if buffer.role == "real":
            values = generator.uniform(-3, 3, shape)
        if buffer.storage in SPARSE:
            values[generator.random(buffer.shape) < generator.choice([0.5, 0.95])] = 0
        if buffer.storage == "strided":
            data[buffer.name] = np.ones((*shape[::-1], 2), dtype).T[0, ::-1]
            data[buffer.name][...] = values.astype(dtype)
        elif buffer.storage == "between":
            data[buffer.name] = data[buffer.alias_of].base.T[1, ::-1]
        elif buffer.storage == "mirrored":
            data[buffer.name] = data[buffer.alias_of][..., ::-1]
        else:
            data[buffer.name] = data[buffer.alias_of] if buffer.alias_of else values.astype(dtype)
    return data


def element_type(buffer):
    make = [lambda dtype: dtype, ti.types.vector, ti.types.matrix][len(buffer.element)]
    return make(*buffer.element, getattr(ti, buffer.dtype))


def make_field(buffer):
    rank = len(buffer.shape)
    offset = (buffer.origin,) * rank if buffer.origin else None
    if buffer.storage == "field":
        return ti.field(element_type(buffer), buffer.shape, offset=offset)
    if buffer.storage == "by_columns":
        order = "ijk"[:rank][::-1]
        return ti.field(element_type(buffer), buffer.shape, offset=offset, order=order)
    if buffer.storage == "entries_apart" and buffer.element:
        return element_type(buffer).field(shape=buffer.shape, offset=offset, layout=ti.Layout.SOA)
    field, axes = ti.field(element_type(buffer)), ti.axes(*range(rank))
    block = [math.gcd(length, 8) for length in buffer.shape]
    blocks = [length // side for length, side in zip(buffer.shape, block, strict=True)]
    if buffer.storage == "blocked":
        node = ti.root.dense(axes, blocks).dense(axes, block)
    elif buffer.storage == "pointer":
        node = ti.root.pointer(axes, blocks).dense(axes, block)
    elif buffer.storage == "bitmasked":
        node = ti.root.pointer(axes, blocks).bitmasked(axes, block)
    else:
        node = ti.root.dense(axes, buffer.shape).place(ti.field(ti.i16))
    node.place(field, offset=offset)
    return field


@ti.kernel
def copy_unless_zero(values: ti.types.ndarray(), field: ti.template(), origin: int):
    for index in ti.grouped(ti.ndrange(*field.shape)):
        if any(values[index] != 0):
            field[index + origin] = values[index]


def store(buffers, data):
    """What the kernel is given for each buffer."""
    stored = {}
    for buffer in buffers:
        values = data[buffer.name]
        if buffer.storage == "ndarray":
            values = ti.ndarray(element_type(buffer), buffer.shape)
            values.from_numpy(data[buffer.name])
        elif buffer.storage in DENSE:
            values = make_field(buffer)
            values.from_numpy(data[buffer.name])
        elif buffer.storage in SPARSE:
            values, source = make_field(buffer), ti.ndarray(element_type(buffer), buffer.shape)
            source.from_numpy(data[buffer.name])
            copy_unless_zero(source, values, buffer.origin)
        stored[buffer.name] = values
    return stored
