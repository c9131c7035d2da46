"""Random programs of the loops that particle solvers have.

Inner loops walk runs whose bounds are loaded, and reduce what they find. Other loops update
elements through a list of indices, which may repeat.
"""

from buffers import FLOATS
from random_short import Short

SUMS = ["s0", "s1", "s2"]
CELLS = 12


class Runs(Short):
    def __init__(self, seed, on_cpu):
        super().__init__(seed)
        self.on_cpu = on_cpu
        self.shape = (2, self.pick([70, 141, 300]))
        self.dtype = self.pick(["i32", "f32", "f32", "f64", "i64", "u8"])
        row = self.shape[1:]
        self.values = [self.add("input", self.dtype, row) for _ in range(2)]
        self.flags = self.add("input", "i32", row)
        self.ends = self.add("output", "i32", (2, CELLS + 3))
        self.links = self.add("output", "i32", self.shape)
        self.updated = self.add("output", self.dtype, row)
        self.totals = self.add("total", self.dtype, row)
        self.kept = self.add("late", self.dtype, (len(SUMS), CELLS + 1))
        self.forms = {}
        self.finish()

    def write_loops(self):
        self.fill_tables()
        for _ in range(self.pick([1, 2])):
            self.pick([self.walk_cells, self.walk_cells, self.update_listed])()
        return "0"

    def fill_tables(self):
        """Row 0 of `ends` has each cell's begin, and row 1 its end. Most runs touch the next."""
        step = self.shape[1] // (CELLS + self.pick([-2, 4, 4, 30]))
        self.emit(1, f"for c in range({CELLS + 3}):")
        self.emit(2, f"{self.ends}[0, c] = c * {step} + ({self.flags}[c] & 3)")
        gap = self.pick(["0", f"i32({self.flags}[c] > 12) * 9"])
        self.emit(2, f"{self.ends}[1, c] = (c + 1) * {step} + ({self.flags}[c + 1] & 3) - {gap}")
        self.emit(1, "for k in range(n):")
        for row in range(2):
            repeats = f" - i32({self.flags}[k] > {self.pick([0, 17, 99])}) * {self.pick([1, 11])}"
            shift = f"{repeats} + {row * self.pick([0, 1, 40])}" if self.on_cpu else ""
            self.emit(2, f"{self.links}[{row}, k] = (k * 11{shift}) % n")

    def load(self):
        index = self.pick(["stray(j)"] * 4 + [f"{self.links}[0, stray(j)]", "i"])
        return f"{self.pick(self.values)}[{index}]"

    def term(self):
        a, b = self.load(), self.load()
        return self.pick([a, f"{a} * {b}", f"({a} - {b}) * ({a} - {b})", f"lesser({a}, {b}) + {a}"])

    def test(self):
        reach = f"{self.term()} < {self.dtype}({self.pick([3, 50])})"
        return self.pick([reach, reach, f"j != i and {reach}", f"{self.flags}[stray(j)] > 0"])

    def walk_cells(self):
        self.forms = {name: self.pick(["+", "+", "-", "lesser", "greater"]) for name in SUMS}
        if self.chance(0.2):
            self.emit(1, "loop_config(serialize=True)")
        self.emit(1, f"for i in range({CELLS}):")
        for name in SUMS:
            # Reading the last iteration's result keeps the lanes off the outer loop.
            self.emit(2, f"{name} = {self.pick([f'{self.dtype}(1)', f'{self.kept}[0, i]'])}")
        for _ in range(self.pick([1, 1, 2])):
            self.emit(2, f"for c in range({self.pick([1, 2, 3, 3])}):")
            depth = 3
            if self.chance(0.3):
                self.emit(3, f"if {self.flags}[i + c] > -12:")
                depth = 4
            self.emit(depth, f"for j in range({self.ends}[0, i + c], {self.ends}[1, i + c]):")
            self.statements(depth + 1, self.pick([1, 2, 3]), levels=2)
            if self.chance(0.15):
                self.emit(depth, self.pick(["s1 = s0", "s2 = s2 - s2", "s0 = lesser(s0, s1)"]))
        for k, name in enumerate(SUMS):
            self.emit(2, f"{self.kept}[{k}, i + 1] = {self.small(name)}")

    def small(self, text):
        return self.clamp(self.dtype, text) if self.dtype in FLOATS else text

    def statements(self, depth, count, levels):
        for _ in range(count):
            if levels and self.chance(0.3 * levels):
                self.emit(depth, f"if {self.test()}:")
                self.statements(depth + 1, self.pick([1, 2]), levels - 1)
                if self.chance(0.2):
                    self.emit(depth, "else:")
                    self.statements(depth + 1, 1, levels - 1)
            else:
                self.pick([self.reduce] * 8 + [self.scatter, self.disturb])(depth)

    def reduce(self, depth):
        name = self.pick(SUMS)
        form = self.forms[name]
        update = f"{form}= {self.term()}" if len(form) == 1 else f"= {form}({name}, {self.term()})"
        self.emit(depth, f"{name} {update}")

    def scatter(self, depth):
        index = self.pick(["j % n", "i", "0", f"{self.links}[1, stray(j)]"])
        self.emit(depth, f"{self.totals}[{index}] += {self.load()}")

    def disturb(self, depth):
        """These look like reductions, and are none."""
        name, other = self.random.sample(SUMS, 2)
        forms = [self.load(), f"{self.load()} - {name}", f"greater({name}, {other})"]
        self.emit(depth, f"{name} = {self.pick(forms)}")

    def update_listed(self):
        self.emit(1, "for i in range(n):")
        self.emit(2, "j = i")
        depth = 2
        if self.chance(0.4):
            self.emit(2, f"if {self.flags}[i] > -9:")
            depth = 3
        self.emit(depth, f"p, q = {self.links}[0, i], {self.links}[{self.pick([0, 1])}, i]")
        self.emit(depth, f"old = {self.updated}[q]")
        for target in self.pick([["p"], ["p", "q"]]):
            value = self.small(f"old - {self.updated}[{target}] + {self.term()} + {self.term()}")
            self.emit(depth, f"{self.updated}[{target}] = {value}")
        if self.chance(0.4):
            self.emit(depth, f"{self.totals}[{self.pick(['0', 'p'])}] += old")
