"""Random kernels that are smooth almost everywhere, and never overwrite what they have read."""

import random

SIZE = 37
UNARY = [
    "ti.sin({})",
    "ti.cos({})",
    "ti.tanh({})",
    "ti.tan(0.5 * ti.tanh({}))",
    "ti.asin(0.8 * ti.sin({}))",
    "ti.acos(0.8 * ti.cos({}))",
    "ti.exp(ti.sin({}))",
    "ti.log(2 + ti.cos({}))",
    "ti.sqrt(1.5 + ti.sin({}))",
    "ti.rsqrt(1.5 + ti.sin({}))",
    "abs({} + 0.123)",
    "(-{})",
    "ti.sin({}) ** 3",
    "({} % 1.7)",
    "ti.floor({} + 0.123)",
]
BINARY = [
    "({} + {})",
    "({} - {})",
    "({} * {})",
    "({} / (2 + ti.sin({})))",
    "min({}, {} + 0.123)",
    "max({}, {} - 0.123)",
    "ti.atan2({}, 2 + ti.sin({}))",
    "(2 + ti.sin({})) ** ti.cos({})",
    "ti.raw_mod({}, 2.5 + ti.sin({}))",
    "clipped({}, {})",
]
PREAMBLE = """
@ti.func
def clipped(a, b):
    if a > b + 0.321:
        return b * b
    return a
"""


class SmoothKernel:
    """`source` defines `kernel(n)`, which reads `x` and `v`, and adds to `loss`.

    Each stage is a parallel or a serial loop that fills one row of `rows` and one of `tops`, which
    later code may read. Serial statements stand between the stages.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = ["@ti.kernel", "def kernel(n: int):"]
        self.depth = 1
        self.names = 0
        self.stage = 0
        self.stages = self.random.randint(1, 3)
        self.integers = ["n"]
        self.readable = []
        self.writable = []
        self.vectors = []
        self.in_stage = False
        self.write_body()
        self.source = PREAMBLE + "\n".join(self.lines) + "\n"

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def index(self, extent=SIZE):
        first, second = self.random.choices(self.integers, k=2)
        return f"({first} * {self.random.randint(1, 5)} + {second}) % {extent}"

    def leaf(self):
        options = [f"x[{self.index()}]", f"v[{self.index()}][{self.index(3)}]"]
        options += [f"{self.random.uniform(-1, 1):.3f}", *self.readable, *self.writable * 2]
        options += [f"{name}[{self.index(size)}]" for name, size in self.vectors]
        if self.stage:
            earlier = self.random.randrange(self.stage)
            options += [f"rows[{earlier}, {self.index()}]", f"tops[{earlier}]"]
        return self.random.choice(options)

    def value(self, depth=2):
        kind = self.random.random()
        if depth == 0 or kind < 0.15:
            return self.leaf()
        if kind < 0.4:
            return self.random.choice(UNARY).format(self.value(depth - 1))
        first, second = self.value(depth - 1), self.value(depth - 1)
        if kind < 0.5:
            return f"({first} if {self.condition()} else {second})"
        return self.random.choice(BINARY).format(first, second)

    def condition(self):
        if self.random.random() < 0.5:
            return f"{self.index(3)} == 0"
        return f"ti.sin(3 * {self.leaf()}) > {self.random.uniform(-0.5, 0.5):.4f}"

    def declare(self):
        name = self.fresh("a")
        self.line(f"{name} = {self.value()}")
        self.writable.append(name)

    def block(self, levels, in_loop):
        saved = [list(names) for names in (self.integers, self.writable, self.vectors)]
        self.depth += 1
        self.assign()
        for _ in range(self.random.randint(0, 3)):
            self.statement(levels, in_loop)
        self.depth -= 1
        self.integers, self.writable, self.vectors = saved

    def assign(self):
        # A contraction, or long loops would be too chaotic for finite differences.
        entries = [f"{name}[{self.index(size)}]" for name, size in self.vectors]
        target = self.random.choice(self.writable + entries)
        self.line(f"{target} = 0.8 * {target} + 0.1 * ti.sin({self.value()})")

    def statement(self, levels, in_loop):
        kinds = ["assign", "assign", "declare", "vector"]
        kinds += ["if", "if", "while"] + ["for"] * 2 * self.in_stage if levels else []
        kinds += ["exit"] * 2 * in_loop + ["scatter", "reduce"] * self.in_stage
        kind = self.random.choice(kinds)
        if kind == "assign":
            self.assign()
        elif kind == "declare":
            self.declare()
        elif kind == "vector":
            name, size = self.fresh("w"), self.random.choice([2, 3, 18])
            self.line(f"{name} = ti.Vector([0.1 * k for k in range({size})]) + {self.value()}")
            self.vectors.append((name, size))
        elif kind == "if":
            self.line(f"if {self.condition()}:")
            self.block(levels - 1, in_loop)
            if self.random.random() < 0.5:
                self.line("else:")
                self.block(levels - 1, in_loop)
        elif kind == "exit":
            self.line(f"if {self.condition()} and {self.condition()}:")
            self.line("    " + self.random.choice(["break", "continue"]))
        elif kind == "scatter":
            self.line(f"rows[{self.stage}, {self.index()}] += 0.05 * ti.sin({self.value()})")
        elif kind == "reduce":
            self.line(f"total{self.stage} += 0.01 * ti.sin({self.value()})")
        else:
            self.loop(kind, levels)

    def loop(self, kind, levels):
        name = self.fresh("j")
        trips = self.random.choice(["3", "20", self.index(5), self.index(41)])
        if kind == "for":
            self.line(f"for {name} in range({self.random.choice(['0', '1', '-2'])}, {trips}):")
        else:
            self.line(f"{name} = 0")
            self.line(f"while {name} < {trips} and {self.random.choice(self.writable)} < 1.234:")
            self.line(f"    {name} += 1")
        self.integers.append(name)
        self.block(levels - 1, True)
        self.integers.remove(name)

    def write_stage(self):
        outer = self.writable, self.vectors
        self.line(f"total{self.stage} = {self.value(1)}")
        if self.random.random() < 0.25:
            self.line("ti.loop_config(serialize=True)")
        self.line(f"for i in range({self.random.choice(['n', SIZE])}):")
        self.depth += 1
        self.readable, self.writable, self.vectors = self.writable, [], []
        self.integers, self.in_stage = ["n", "i", "i"], True
        self.declare()
        for _ in range(self.random.randint(2, 5)):
            self.statement(2, False)
        self.line(f"rows[{self.stage}, i] += ti.sin({' + '.join(self.writable)})")
        self.line(f"ti.atomic_max(tops[{self.stage}], {self.value(1)} + x[i])")
        self.depth -= 1
        self.writable, self.vectors = outer
        self.writable.append(f"total{self.stage}")
        self.readable, self.integers, self.in_stage = [], ["n"], False
        self.stage += 1

    def write_body(self):
        self.declare()
        for _ in range(self.stages):
            self.write_stage()
            for _ in range(self.random.randint(0, 2)):
                self.statement(1, False)
        self.line(f"for i in range({SIZE}):")
        self.line(f"    loss[None] += ti.sin(rows[{self.stages - 1}, i] + {self.writable[-1]})")
        self.line(f"loss[None] += tops[0] * ({' + '.join(self.writable)})")
