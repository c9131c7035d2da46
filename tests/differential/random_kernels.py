"""Seeded, race-free programs whose one text runs both as a kernel and as plain Python on NumPy."""

import dataclasses

from buffers import ALIASES, ARGUMENTS, DENSE, FLOATS, INTEGERS, SPARSE, Buffer
from random_statements import Statements

ELEMENTS = [(), (), (), (2,), (3,), (4,), (5,), (2, 2), (3, 3)]
# Around the multiples of each width, and long enough for several threads.
ROWS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 37, 63, 64, 65, 70]
LINES = [*ROWS, 127, 129, 200, 264, 523]
TABLE = 24  # the length of the buffers that are gathered from and scattered into


class Program(Statements):
    """A buffer's role says how it is used:

    input, table      read, near the loop's index and anywhere
    output, late      written at the loop's index, by the first loop and by the later ones
    bins, total       combined into, anywhere and at one place
    counter, claims   see take_ticket
    quotients         see divide
    noise             random numbers, which only another run of the kernel can check
    cells             what the first loop may run over
    """

    def __init__(self, seed):
        super().__init__(seed)
        self.shape = self.choose_shape()
        self.indices = [f"i{axis}" for axis in range(len(self.shape))]
        self.storages = ["field", *self.random.sample(DENSE + ARGUMENTS, 3)]
        self.storages += [self.pick(SPARSE)] * self.chance(0.12)
        self.add_buffers()
        self.options = {
            "fast_math": self.fast_math,
            "check_out_of_bound": self.chance(0.04) and not self.faults,
            "deterministic": self.chance(0.08) and not any(b.alias_of for b in self.buffers),
        }
        self.write_funcs()
        self.write_kernel()
        self.source = "\n".join(self.lines) + "\n"

    def choose_shape(self):
        outer = self.pick([(), (), (), (), (2,), (3,), (5,), (8,), (2, 2), (2, 3)])
        return (*outer, self.pick(ROWS if outer else LINES))

    def add_buffers(self):
        for role in [
            "input",
            "input",
            "output",
            "output",
            "table",
            "bins",
            "bins",
            "total",
            "late",
        ]:
            if self.buffers and self.chance(0.3):  # alike, so that they can be copied or joined
                dtype, element = self.buffers[-1].dtype, self.buffers[-1].element
            else:
                dtype, element = self.pick(self.types), self.pick(ELEMENTS)
            self.add_buffer(role, dtype, element, self.pick(self.storages))
        if self.take_ticket in self.effects:
            self.add_buffer("counter", self.pick([*INTEGERS, "f32", "f64"]), (), "field")
            self.add_buffer("claims", "i32", (), "field")
        if self.divide in self.effects:
            self.add_buffer("quotients", "i32", (), "field")
        if self.draw in self.effects:
            self.add_buffer("noise", "i32", (), "field")
        elif self.chance(0.3):  # a sparse loop's random numbers follow the order of activation
            self.add_buffer("cells", "i32", (), self.pick([*DENSE, "array", *SPARSE]))
        if self.chance(0.3):
            self.add_alias()

    def add_buffer(self, role, dtype, element, storage):
        shapes = dict.fromkeys(["table", "counter", "claims", "quotients"], (TABLE,))
        shapes |= {"bins": self.pick([(TABLE,), (6, TABLE)]), "total": (2,)}
        if role == "bins" and self.buffers[-1].role == "bins" and self.chance(0.5):
            shapes["bins"] = self.buffers[-1].shape
        combines = ["add"] * 6 + ["min", "max", "mul"] + ["and", "or", "xor"] * (dtype in INTEGERS)
        combine = self.pick(["and", "or", "xor"] if dtype == "u1" else combines)
        origin = self.pick([0, 0, 0, -8, 16]) if storage in DENSE + SPARSE else 0
        name, shape = f"{role}{len(self.buffers)}", shapes.get(role, self.shape)
        self.buffers.append(Buffer(name, role, dtype, shape, element, storage, combine, origin))

    def add_alias(self):
        """A second name for some memory. It has the same role, so it brings no race."""
        storage = self.pick(list(ALIASES))
        first = self.buffer("output", "bins", "late")
        if storage == "mirrored" and not first.element:
            storage = "same"
        place = self.buffers.index(first)
        self.buffers[place] = first = dataclasses.replace(first, storage=ALIASES[storage], origin=0)
        self.buffers.append(
            dataclasses.replace(first, name="alias", storage=storage, alias_of=first.name)
        )

    def write_funcs(self):
        self.emit(0, "@func")
        self.emit(0, "def helper(a, b):")
        self.emit(1, "v0 = a")
        self.emit(1, "for raw in range(b % i32(3)):")
        # Indented deeply, which keeps it shallow: it is inlined many times.
        self.block(4, {"a": "i32", "b": "i32", "v0": "i32"}, ["return v0 + b", "break"], 2)
        self.emit(1, "return v0")
        self.emit(0, "@real_func")
        self.emit(0, "def recursive(a: int, b: int) -> int:")
        self.emit(1, "if b % i32(4) == 0: return a")
        deeper = self.value("i32", {"a": "i32", "b": "i32"}, 1)
        self.emit(1, f"return recursive({deeper}, b % i32(4) - i32(1)) - a")

    def header(self):
        """Of a parallel loop, and what to take from its indices."""
        raw = ", ".join(f"raw_{index}" for index in self.indices)
        for cells in self.buffers:
            if cells.role == "cells" and self.chance(0.8):
                return f"for {raw} in {cells.name}:", f" - {cells.name}_origin"
        end = self.pick(["n", "n", self.shape[-1], self.shape[-1], "n - u", "i64(n)"])
        last = f"{self.pick([0, 0, 0, 0, 1, 'u'])}, {end}"
        if len(self.shape) == 1:
            return f"for {raw} in range({last}):", ""
        return f"for {raw} in ndrange({', '.join(map(str, self.shape[:-1]))}, ({last})):", ""

    def open_loop(self, header, shift, *names):
        self.emit(1, header)
        for index in self.indices:
            self.emit(2, f"{index} = i32(raw_{index}){shift}")
        self.emit(2, f"v0 = {self.indices[-1]}")
        return dict.fromkeys(["n", "u", "v0", *names, *self.indices], "i32")

    def write_first_loop(self, header):
        scope = self.open_loop(*header, "early")
        self.emit(2, f"small, large = zeros(4), zeros({self.large})")
        scope = self.block(2, scope, ["continue"], self.pick([1, 3, 6, 9]))
        buffer = self.buffer("output")
        for name in [name for name in scope if name[0] in "vw"]:
            target = self.element(buffer, scope) + self.component(buffer, scope)
            value = self.convert(buffer.dtype, name, scope[name])
            self.emit(2, f"{target} {'^=' if buffer.dtype == 'u1' else '+='} {value}")

    def read_between(self, name, *roles):
        buffer = self.buffer(*roles)
        text = self.subscript(buffer, ["1"]) + self.component(buffer, {"n": "i32"})
        self.emit(1, f"{name} = {self.convert('i32', text, buffer.dtype)}")

    def set_late(self, scope):
        late = self.buffer("late")
        target = self.element(late, scope) + self.component(late, scope)
        self.emit(2, f"{target} = {self.value(late.dtype, scope)}")

    def write_later_loops(self, header):
        """One that may or may not be fused with the first; then perhaps a sweep in place."""
        self.finished.add("output")
        self.read_between("between", "table", "total")
        self.set_late(self.open_loop(*(header if self.chance(0.7) else self.header()), "between"))
        if self.chance(0.3):
            self.pick([self.write_serial_sweep, self.write_red_black_sweep])()

    def write_serial_sweep(self):
        self.finished.add("late")
        raw = ", ".join(f"raw_{index}" for index in self.indices)
        self.emit(1, "loop_config(serialize=True)")
        scope = self.open_loop(f"for {raw} in ndrange(*{self.shape}):", "")
        self.set_late(scope)
        self.leave(2, scope, ["break", "continue"])
        self.set_late(scope)

    def write_red_black_sweep(self):
        self.open_loop(*self.header())
        *rows, last = self.indices
        step, total = self.pick([-3, -1, 1]), " + ".join(self.indices)
        colour = self.pick([f"({total}) % 2 == u % 2", f"({total}) & 1 == 0", f"{last} % 4 == 1"])
        own = self.subscript(self.buffer("late"), self.indices)
        other = self.subscript(self.buffer("late"), [*rows, f"{last} + {step}"])
        self.emit(2, f"if 0 <= {last} + {step} < n and {colour}:")
        self.emit(3, f"{own} = {other}")

    def write_kernel(self):
        arrays = [buffer for buffer in self.buffers if buffer.is_argument]
        parameters = "".join(f", {buffer.name}: annotations['{buffer.name}']" for buffer in arrays)
        self.emit(0, "@kernel")
        self.emit(0, f"def run(n: int, u: int{parameters}) -> result_type:")
        self.emit(1, f"overall, highest = {self.sum_type}(1), {self.sum_type}(2)")
        self.read_between("early", "table", "total")
        header = self.header()
        self.write_first_loop(header)
        self.write_later_loops(header)
        real = "i32" if self.sum_type in FLOATS else ""
        self.emit(1, f"return i64({real}(overall)) * i64(1000) + i64({real}(highest))")
