"""Random programs of conditional loads and stores, in the loops that go to LLVM's vectoriser.

It takes only short bodies whose every index moves in even steps, which other programs rarely have.
"""

from buffers import FLOATS, INTEGERS
from random_short import Short

KINDS = ["serial", "serial_nest", "rows", "rows", "while", "parallel"]
VARIABLES = ["v0", "v1", "v2"]


class Walks(Short):
    def __init__(self, seed):
        super().__init__(seed)
        # The longer rows reach the vectoriser's unrolled body, its narrower one and its scalar one.
        self.shape = (self.pick([1, 2, 3]), self.pick([17, 40, 75, 141]))
        self.dtype = self.pick(["i32", "f32", "f64", self.pick(INTEGERS)])
        self.flags = self.add("input", self.pick(["i32", self.dtype, "i8"]))
        self.source_row = self.add("input", self.dtype)
        self.written = [self.add("output", self.dtype) for _ in range(2)]
        self.kept = self.add("late", self.dtype)
        self.sums = self.add("total", self.dtype, self.shape[:1])
        self.kind = None
        self.finish()

    def write_loops(self):
        for _ in range(self.pick([1, 1, 2])):
            self.kind = self.pick(KINDS)
            depth = self.open_loops(self.kind)
            for name in VARIABLES:
                self.emit(depth, f"{name} = {self.pick([self.load, self.number])()}")
            self.statements(depth, self.pick([1, 2, 3]), levels=2)
            self.emit(depth, f"{self.kept}[i, j] = {self.pick(['v0', 'v0 + v1', 'v0 + v1 - v2'])}")
            if depth == 3:
                self.emit(2, f"{self.sums}[i] += partial")
        return "0"

    def before_row(self):
        self.emit(2, f"partial = {self.dtype}(1)")

    def number(self):
        return f"{self.dtype}({self.random.randrange(10)})"

    def load(self):
        return f"{self.pick([self.source_row, *self.written])}[i, j]"

    def term(self):
        a, b = self.pick(VARIABLES), self.pick([self.pick(VARIABLES), self.load(), self.number()])
        forms = [a, b, b, f"{a} + {b}", f"{a} - {b}", f"lesser({a}, {b})"]
        return self.pick([*forms, f"({a} if {self.test()} else {b})"])

    def test(self):
        flag = f"{self.flags}[i, j] {self.pick(['>', '!=', '<='])} {self.pick([0, 3, 8])}"
        return self.pick([flag, flag, f"{self.pick(VARIABLES)} < {self.load()}", "j & 2 == 0"])

    def small(self, text):
        return self.clamp(self.dtype, text) if self.dtype in FLOATS else text

    def statements(self, depth, count, levels):
        kinds = [self.set_variable, self.set_element, self.exchange, self.swap, self.read_beside]
        kinds += [self.add_to_row] * (self.kind not in ("serial", "parallel"))
        for _ in range(count):
            if levels and self.chance(0.4 * levels):
                self.choose(depth, levels - 1)
            else:
                self.pick(kinds)(depth)

    def choose(self, depth, levels):
        self.emit(depth, f"if {self.test()}:")
        self.statements(depth + 1, self.pick([1, 1, 2, 3]), levels)
        if self.chance(0.1):
            self.emit(depth + 1, "continue")
        elif self.chance(0.3):
            self.emit(depth, "else:")
            self.statements(depth + 1, self.pick([1, 2]), levels)

    def set_variable(self, depth):
        self.emit(depth, f"{self.pick(VARIABLES)} = {self.term()}")

    def set_element(self, depth):
        operator = self.pick(["=", "=", "+="])
        strays = self.kind != "parallel" and self.dtype not in FLOATS and self.chance(0.15)
        index = f"stray(j + {self.pick([-1, 2])})" if strays else "j"
        self.emit(depth, f"{self.pick(self.written)}[i, {index}] {operator} {self.term()}")

    def exchange(self, depth):
        """The old value outlives the store that replaces it."""
        element, old = f"{self.pick(self.written)}[i, j]", self.fresh("old")
        self.emit(depth, f"{old} = {element}")
        self.emit(depth, f"{element} = {self.term()}")
        self.emit(depth, f"{self.pick(VARIABLES[:2])} = {old}")

    def swap(self, depth):
        a, b = (f"{name}[i, j]" for name in self.written)
        self.emit(depth, f"{a}, {b} = {b}, {a}")

    def read_beside(self, depth):
        """Where a row runs in order, this may be what an earlier or a later iteration writes."""
        names = [self.source_row, *self.written * (self.kind != "parallel")]
        step = self.pick([-9, -1, 1, 20])
        is_guarded = self.chance(0.7)
        if is_guarded:
            self.emit(depth, f"if 0 <= j + {step} < n:")
        index = f"j + {step}" if is_guarded else f"stray(j + {step})"
        beside = self.small(f"{self.pick(names)}[i, {index}]")
        self.emit(depth + is_guarded, f"{self.pick(VARIABLES)} = {beside}")

    def add_to_row(self, depth):
        self.emit(depth, f"partial += {self.small(self.term())}")
