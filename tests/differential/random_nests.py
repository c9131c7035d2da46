"""Random programs whose loops are nested, reversed, walk along rows, or end lane by lane."""

from buffers import FLOATS
from random_kernels import Program

LONG_AXES = [16, 17, 19, 24, 32, 33]


class Nest(Program):
    """Bodies are short, as only simple loops are reordered or left to LLVM's vectoriser."""

    def __init__(self, seed, on_cpu):
        self.on_cpu = on_cpu
        super().__init__(seed)

    def choose_shape(self):
        outer = self.pick([(2,), (5,), (17,), (18,), (16,), (2, 3), (17, 2)])
        return (*outer, self.pick(LONG_AXES + [3, 70, 131] * (len(outer) == 1)))

    def header(self):
        """One header for each group of axes. Only the first is parallel."""
        end = self.pick(["n", self.shape[-1], self.shape[-1], "n - u"])
        bounds = [f"0, {length}" for length in self.shape[:-1]]
        bounds.append(f"{self.pick([0, 0, 1, 'u'])}, {end}")
        axes = list(zip(self.indices, bounds, strict=True))
        if self.chance(0.4):
            self.random.shuffle(axes)
        cut = self.pick([1, 1, len(axes) - 1, len(axes)])
        groups = [axes[:cut], *([axis] for axis in axes[cut:])]
        return [self.header_of(group) for group in groups], ""

    def header_of(self, axes):
        names = ", ".join(f"raw_{index}" for index, _ in axes)
        if len(axes) == 1:
            return f"for {names} in range({axes[0][1]}):"
        return f"for {names} in ndrange({', '.join(f'({bounds})' for _, bounds in axes)}):"

    def open_loop(self, header, shift, *names):
        if isinstance(header, str):
            return super().open_loop(header, shift, *names)
        # Inner headers step in by one space, so that the body's depth stays the same.
        self.lines += ["    " + " " * k + text for k, text in enumerate(header[:-1])]
        return super().open_loop(" " * (len(header) - 1) + header[-1], shift, *names)

    def write_first_loop(self, header):
        scope = self.open_loop(*header, "early")
        self.effects = [effect for effect in self.effects if effect != self.look_up]
        self.block(2, scope, ["continue"], self.pick([0, 1, 2]))
        self.store(2, scope, [])

    def write_later_loops(self, header):
        super().write_later_loops(header)
        self.finished.discard("late")
        self.pick([self.write_row_walk, self.write_double_buffer])()
        if self.chance(0.6):
            self.write_long_tail()
        if self.on_cpu and self.chance(0.6):
            self.write_sweep_in_place()
        self.write_escape()

    def write_sweep_in_place(self):
        """A race on a GPU, but the CPU runs so short a loop in order."""
        bounds = [*["0, 2"] * (len(self.shape) - 1), f"{self.pick([0, 1])}, n"]
        scope = self.open_loop(self.header_of(list(zip(self.indices, bounds, strict=True))), "")
        self.calls = []
        for _ in range(self.pick([2, 4, 6])):
            self.declare(2, scope, [])
        for _ in range(self.pick([1, 2, 3])):
            self.finished.discard("late")
            self.emit(2, f"if {self.condition(scope)}:")
            inner = dict(scope)
            self.declare(3, inner, [])
            self.assign(3, inner, [])
            self.finished.add("late")
            self.assign(3, inner, [])
            if self.chance(0.3):
                self.leave(3, inner, ["continue"])
        late = self.buffer("late")
        self.finished.discard("late")
        beside = [*self.indices[:-1], self.nearby(len(self.shape) - 1, self.indices[-1])]
        source = self.subscript(late, beside) + self.component(late, scope)
        terms = [self.convert("i32", source, late.dtype)]
        terms += [self.convert("i32", name, scope[name]) for name in scope if name[0] == "v"]
        target = self.element(late, scope) + self.component(late, scope)
        total = f"({' + '.join(reversed(terms))})"
        self.emit(2, f"{target} = {self.convert(late.dtype, total, 'i32')}")

    def write_long_tail(self):
        """A loop of gathers that most lanes leave early, so that the last ones go on alone."""
        scope = self.open_loop(*super().header())
        dtype, table = self.pick(self.types), self.buffer("table")
        self.emit(2, f"large, v1 = zeros({self.large}), {self.value(dtype, scope, 1)}")
        scope["v1"] = dtype
        rounds = f"i32(14) // ({self.below(11, scope)} + i32(1))"
        self.emit(2, f"for raw in range({self.pick(['0', self.below(2, scope)])}, {rounds}):")
        self.emit(3, "k = i32(raw)")
        inner = scope | {"k": "i32"}
        for _ in range(3):
            entry = self.subscript(table, [f"(v0 + k) % i32({table.shape[0]})"])
            entry += self.component(table, {"k": "i32"})
            self.emit(3, f"v0 = v0 + {self.convert('i32', entry, table.dtype)}")
        self.emit(3, f"v1 = {self.value(dtype, inner, 1)}")
        if self.chance(0.4):
            self.leave(3, inner, ["break", "continue"])
        if self.chance(0.4):
            self.emit(3, f"large[{self.below(self.large, inner)}] += v0")
        self.emit(2, f"v0 = v0 + large[{self.below(self.large, scope)}]")
        late = self.buffer("late")
        total = f"v0 + {self.convert('i32', 'v1', dtype)}"
        target = self.element(late, scope) + self.component(late, scope)
        self.emit(2, f"{target} = {self.convert(late.dtype, f'({total})', 'i32')}")

    def write_escape(self):
        """A loop so light that two vectors run it together, whose lanes leave at any time."""
        *rows, last = self.indices
        late, dtype = self.buffer("late"), self.pick(["i32", "f32", "f64"])
        self.emit(1, f"for raw_{last} in range({self.pick([0, 1])}, n):")
        self.emit(2, f"{last} = i32(raw_{last})")
        self.emit(2, f"total, k = {dtype}({last}), i32(0)")
        forms = ["{} // i32(3)", "{} * i32(7) % i32(37)", "(n - {}) // i32(2)"]
        self.emit(2, f"limit = {self.pick(forms).format(last)}")
        counted = self.chance(0.5)
        self.emit(2, "for raw in range(limit):" if counted else "while k < limit and k < 30:")
        self.emit(3, f"total += {dtype}(k)")
        self.emit(3, "k += i32(1)")
        target = self.subscript(late, [*["1"] * len(rows), last])
        target += self.component(late, {"n": "i32"})
        total = f"(({self.convert('i32', target, late.dtype)} + i32(total) + k) % i32(50))"
        self.emit(2, f"{target} = {self.convert(late.dtype, total, 'i32')}")

    def write_row_walk(self):
        *rows, last = self.indices
        late, dtype = self.buffer("late"), self.pick(["i32", "f32", self.sum_type])
        axes = [(index, f"0, {length}") for index, length in zip(rows, self.shape, strict=False)]
        self.emit(1, self.header_of(axes))
        for index in rows:
            self.emit(2, f"{index} = i32(raw_{index})")
        self.emit(2, f"partial = {dtype}(1)")
        self.emit(
            2, f"for raw in range({self.pick([0, 'u'])}, {self.pick(['n', self.shape[-1]])}):"
        )
        self.emit(3, f"{last} = i32(raw)")
        scope = dict.fromkeys(["n", *self.indices], "i32")
        source = self.buffer("input", "output")
        entry = self.subscript(source, self.indices) + self.component(source, {"n": "i32"})
        self.emit(3, f"term = {self.convert(dtype, entry, source.dtype)}")
        scope["term"] = dtype
        term = self.value(dtype, scope, 1)
        term = self.clamp(dtype, term) if dtype in FLOATS else term
        if self.chance(0.3):
            target = self.subscript(late, self.indices) + self.component(late, {"n": "i32"})
            self.emit(3, f"{target} = {self.convert(late.dtype, 'term', dtype)}")
        self.emit(3, f"if {self.pick(['True', self.condition(scope, 0)])}:")
        forms = ["partial + {}", "partial - {}", "greater(partial, {})", "lesser({}, partial)"]
        self.emit(4, f"partial = {self.pick(forms).format(term)}")
        target = self.subscript(late, [*rows, "0"]) + self.component(late, {"n": "i32"})
        self.emit(2, f"{target} = {self.convert(late.dtype, 'partial', dtype)}")

    def write_double_buffer(self):
        """Two rows of one buffer, which only the launch tells apart."""
        *rows, last = self.indices
        late, step = self.buffer("late"), self.pick([-3, -1, 1])
        old, new = self.pick([("u % 2", "1 - u % 2"), ("(u + 1) % 2", "(u & 1)"), ("0", "u - 2")])
        rest = ["1"] * (len(rows) - 1)
        self.emit(1, f"for {last} in range({self.pick(['n', self.shape[-1]])}):")
        self.emit(2, f"if 0 <= {last} + {step} < n:")
        source = self.subscript(late, [old, *rest, f"{last} + {step}"])
        self.emit(3, f"{self.subscript(late, [new, *rest, last])} = {source}")
