"""Seeded, race-free programs whose one text runs both as a kernel and as plain Python on NumPy."""

import random
from dataclasses import dataclass

INTEGERS = ["i32", "i32", "i32", "i64", "u32", "u8", "i16"]
FLOATS = ["f32", "f64"]
ELEMENTS = [(), (), (), (2,), (3,), (4,), (5,), (3, 3)]
SHAPES = [(1,), (7,), (32,), (67,), (200,), (5, 3), (3, 16), (4, 37), (2, 3, 9), (2, 2, 64)]
SHAPES += [(3, 70), (8, 24)]
TABLE = 24  # the length of the buffers that are gathered from and scattered into


@dataclass(frozen=True)
class Buffer:
    name: str
    role: str  # input and output have the loop's shape; table is gathered, bins scattered into
    dtype: str
    shape: tuple
    element: tuple
    storage: str  # field, blocked, array or strided
    combine: str = "add"

    @property
    def is_argument(self):
        return self.storage in ("array", "strided")


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.shape = self.pick(SHAPES)
        self.indices = [f"i{axis}" for axis in range(len(self.shape))]
        self.buffers = []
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
            self.add_buffer(role)
        self.finished = {"input"}  # the roles that no iteration writes, so any element can be read
        self.names = 0
        self.lines = []
        self.write_helper()
        self.write_kernel()
        self.source = "\n".join(self.lines) + "\n"

    def pick(self, options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def add_buffer(self, role):
        shape = {"table": (TABLE,), "bins": self.pick([(TABLE,), (6, TABLE)]), "total": (2,)}
        dtype = self.pick(INTEGERS + FLOATS * 2)
        storage = self.pick(["field", "field", "blocked", "array", "strided"])
        combines = ["add"] * 4 + ["min", "max"] + ([] if dtype in FLOATS else ["or", "xor"])
        self.buffers.append(
            Buffer(
                f"{role}{len(self.buffers)}",
                role,
                dtype,
                shape.get(role, self.shape),
                self.pick(ELEMENTS),
                storage,
                self.pick(combines),
            )
        )

    def buffer(self, *roles):
        return self.pick([buffer for buffer in self.buffers if buffer.role in roles])

    def emit(self, depth, text):
        self.lines.append("    " * depth + text)

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    # Expressions. `scope` maps each visible name to its type; the kernel's has a uniform `u`.

    def value(self, dtype, scope, depth=2):
        if depth == 0 or self.chance(0.15):
            return self.leaf(dtype, scope)
        a, b = (self.value(dtype, scope, depth - 1) for _ in range(2))
        forms = [f"({a} + {b})", f"({a} - {b})", f"lesser({a}, {b})", f"greater({a}, {b})"]
        forms.append(f"({a} if {self.condition(scope, depth - 1)} else {b})")
        if dtype in FLOATS:  # whole numbers only, so that sums are exact in any order
            forms += [f"floor({a} / {dtype}(4))", f"floor(sqrt(abs({a})))"]
            return f"lesser({dtype}(99), greater({dtype}(-99), {self.pick(forms)}))"
        forms += [f"({a} {op} {b})" for op in ("*", "//", "%", "&", "|", "^")]
        forms += [
            f"({a} {op} {dtype}({self.pick([1, 2, 3, 4, 7])}))" for op in ("//", "%", ">>", "<<")
        ]
        if dtype == "i32" and "u" in scope:
            forms.append(f"helper({a}, {b})")
        return self.pick(forms)

    def leaf(self, dtype, scope):
        if self.chance(0.2):
            return f"{dtype}({self.random.randrange(10)})"
        if "u" in scope and self.chance(0.3):
            buffer = self.buffer("input", "table", "output")
            text, source = self.element(buffer, scope) + self.component(buffer, scope), buffer.dtype
        else:
            text, source = self.pick(list(scope.items()))
        if source == dtype:
            return text
        if dtype in FLOATS:
            return f"{dtype}(i32({text}) % i32(50))"
        return f"{dtype}(i32({text}))" if source in FLOATS else f"{dtype}({text})"

    def condition(self, scope, depth=1):
        if depth > 0 and self.chance(0.3):
            a, b = (self.condition(scope, depth - 1) for _ in range(2))
            return self.pick([f"({a} and {b})", f"({a} or {b})", f"(not {a})"])
        dtype = self.pick(INTEGERS + FLOATS)
        a, b = (self.value(dtype, scope, depth) for _ in range(2))
        return f"{a} {self.pick(['<', '<=', '==', '!=', '>'])} {b}"

    def below(self, limit, scope):
        names = [name for name, dtype in scope.items() if dtype == "i32"]
        return f"({self.pick(names)} * i32({self.pick([1, 3, 7])})) % i32({limit})"

    def nearby(self, axis, index):
        """Another valid index: mirrored, halved, clamped or wrapped."""
        length, step = f"i32({self.shape[axis]})", f"i32({self.pick([-2, -1, 1, 3])})"
        if axis == len(self.shape) - 1 and self.chance(0.4):
            length = "n"
        last = f"{length} - i32(1)"
        return self.pick(
            [
                index,
                f"{last} - {index}",
                f"{index} // i32({self.pick([2, 4])})",
                f"lesser(greater({index} + {step}, i32(0)), {last})",
                f"({index} + {step}) % {length}",
                f"({index} + {length} + {step}) % {length}",
                f"({index} - i32(1) if {index} != 0 else {last})",
                f"({index} + i32(1) if {index} < {last} else i32(0))",
            ]
        )

    def element(self, buffer, scope):
        if buffer.role in ("input", "output", "late"):
            index = list(self.indices)
            if buffer.role in self.finished and self.chance(0.5):
                index = [self.nearby(*axis) for axis in enumerate(index)]
        elif buffer.role == "total":
            index = [self.pick(["0", "1", "u % i32(2)"])]
        else:
            index = [
                f"{self.below(n - 2, scope)} + i32({self.pick([0, 1, 2])})" for n in buffer.shape
            ]
        return f"{buffer.name}[{', '.join(index)}]"

    def component(self, buffer, scope):
        dynamic = self.chance(0.2)
        index = [
            self.below(n, scope) if dynamic else self.random.randrange(n) for n in buffer.element
        ]
        return f"[{', '.join(map(str, index))}]" if index else ""

    def whole(self, buffer, scope):
        def entries(shape):
            if not shape:
                return self.value(buffer.dtype, scope, 1)
            return "[" + ", ".join(entries(shape[1:]) for _ in range(shape[0])) + "]"

        return ["{}", "vector({})", "matrix({})"][len(buffer.element)].format(
            entries(buffer.element)
        )

    # Statements. Names that start with v are variables; the rest are read-only.

    def block(self, depth, scope, exits, size):
        scope = dict(scope)
        for _ in range(size):
            kinds = [self.declare, self.assign, self.assign]
            if "u" in scope:
                kinds += [self.store, self.store, self.accumulate, self.look_up, self.shifted_load]
            if depth < 5:
                kinds += [self.branch, self.branch, self.counted_loop, self.while_loop]
            if exits:
                kinds.append(self.leave)
            self.pick(kinds)(depth, scope, exits)
        return scope

    def declare(self, depth, scope, exits):
        dtype, name = self.pick(INTEGERS + FLOATS), self.fresh("v")
        self.emit(depth, f"{name} = {self.value(dtype, scope)}")
        scope[name] = dtype

    def assign(self, depth, scope, exits):
        name = self.pick([name for name in scope if name.startswith("v")])
        self.emit(depth, f"{name} = {self.value(scope[name], scope)}")

    def store(self, depth, scope, exits):
        buffer = self.buffer("output")
        target, operator = self.element(buffer, scope), self.pick(["=", "=", "+="])
        if self.chance(0.6):
            self.emit(depth, f"{target} {operator} {self.whole(buffer, scope)}")
        else:
            value = self.value(buffer.dtype, scope)
            self.emit(depth, f"{target}{self.component(buffer, scope)} {operator} {value}")

    def accumulate(self, depth, scope, exits):
        buffer = self.buffer("bins", "total")
        target = self.element(buffer, scope)
        if self.chance(0.7):
            value = self.whole(buffer, scope)
        else:
            target, value = (
                target + self.component(buffer, scope),
                self.value(buffer.dtype, scope, 1),
            )
        self.emit(depth, f"atomic_{buffer.combine}({target}, {value})")

    def look_up(self, depth, scope, exits):
        name, size = self.pick([("small", 4), ("large", 20)])
        self.emit(depth, f"{name}[{self.below(size, scope)}] += {self.value('i32', scope, 1)}")
        self.emit(depth, f"v0 = v0 + {name}[{self.below(size, scope)}]")

    def shifted_load(self, depth, scope, exits):
        """A load whose address is valid only in the lanes that make it."""
        buffer, step = self.buffer("input"), self.pick([-5, -1, 1, 9, 100000])
        *rows, last = self.indices
        index = ", ".join([*rows, f"{last} + {step}"])
        self.emit(depth, f"if 0 <= {last} + {step} < {self.shape[-1]}:")
        self.emit(
            depth + 1, f"v0 = v0 + i32({buffer.name}[{index}]{self.component(buffer, scope)})"
        )

    def branch(self, depth, scope, exits):
        self.emit(depth, f"if {self.condition(scope)}:")
        self.block(depth + 1, scope, exits, self.pick([1, 2, 3]))
        if self.chance(0.5):
            self.emit(depth, "else:")
            self.block(depth + 1, scope, exits, self.pick([1, 2]))

    def loop_body(self, depth, scope, exits):
        inner = ["break", "continue", *(text for text in exits if text.startswith("return"))]
        self.block(depth + 1, scope, inner, self.pick([1, 2, 3]))

    def counted_loop(self, depth, scope, exits):
        raw, name = self.fresh("raw"), self.fresh("k")
        origin = self.pick([name for name in scope if name[0] in "iu"] or ["0"])
        bounds = [
            self.below(5, scope),
            "3",
            f"{self.below(3, scope)}, 4",
            f"{origin}, {origin} + 2",
        ]
        self.emit(depth, f"for {raw} in range({self.pick(bounds)}):")
        self.emit(depth + 1, f"{name} = i32({raw})")
        self.loop_body(depth, scope | {name: "i32"}, exits)

    def while_loop(self, depth, scope, exits):
        name = self.fresh("w")
        self.emit(depth, f"{name} = i32(0)")
        self.emit(depth, f"while {self.condition(scope)} and {name} < {self.pick([3, 5])}:")
        self.emit(depth + 1, f"{name} += i32(1)")
        scope[name] = "i32"
        self.loop_body(depth, scope, exits)

    def leave(self, depth, scope, exits):
        self.emit(depth, f"if {self.condition(scope)}:")
        self.emit(depth + 1, self.pick(exits))

    def write_helper(self):
        self.emit(0, "@func")
        self.emit(0, "def helper(a, b):")
        self.emit(1, "v0 = a")
        self.emit(1, "for raw in range(b % i32(3)):")
        # Indented deeply, which keeps it shallow: it is inlined many times.
        self.block(4, {"a": "i32", "b": "i32", "v0": "i32"}, ["return v0 + b", "break"], 2)
        self.emit(1, "return v0")

    def open_loop(self, header):
        self.emit(1, header)
        for index in self.indices:
            self.emit(2, f"{index} = i32(raw_{index})")
        self.emit(2, f"v0 = {self.indices[-1]}")

    def write_second_loop(self, header):
        """One that may or may not be fused with the first, after a value that is read between."""
        self.finished.add("output")
        early = self.buffer("table", "total")
        entry = str([0] * len(early.element)) if early.element else ""
        self.emit(1, f"between = i32({early.name}[1]{entry})")
        self.open_loop(header)
        scope = dict.fromkeys(["n", "u", "v0", "between", *self.indices], "i32")
        late = self.buffer("late")
        target = self.element(late, scope) + self.component(late, scope)
        self.emit(2, f"{target} = {self.value(late.dtype, scope)}")

    def write_kernel(self):
        arrays = [buffer for buffer in self.buffers if buffer.is_argument]
        parameters = "".join(f", {buffer.name}: annotations['{buffer.name}']" for buffer in arrays)
        raw = ", ".join(f"raw_{index}" for index in self.indices)
        last = "n" if self.chance(0.5) else self.shape[-1]
        extents = ", ".join(map(str, [*self.shape[:-1], last]))
        self.emit(0, "@kernel")
        self.emit(0, f"def run(n: int, u: int{parameters}):")
        header = f"for {raw} in {'ndrange' if len(self.shape) > 1 else 'range'}({extents}):"
        self.open_loop(header)
        self.emit(2, "small, large = zeros(4), zeros(20)")
        scope = dict.fromkeys(["n", "u", "v0", *self.indices], "i32")
        scope = self.block(2, scope, ["continue"], self.pick([1, 3, 6, 9]))
        buffer = self.buffer("output")
        for name in [name for name in scope if name[0] in "vw"]:
            target = self.element(buffer, scope) + self.component(buffer, scope)
            self.emit(2, f"{target} += {self.leaf(buffer.dtype, {name: scope[name]})}")
        self.write_second_loop(header)
