"""Random funcs that call each other, with references, early returns and sums into a field."""

import random

SIZE = 40

# Calling `pad` makes a kernel so long that its real funcs are compiled once. It returns 0.
LINK = "@ti.real_func\ndef pad{0}(a: int) -> int:\n    return pad{1}(a) ^ pad{1}(a + 1)\n"
PADDING = (
    "@ti.real_func\ndef pad0(a: int) -> int:\n    return a * a + never[None]\n"
    + "".join(LINK.format(k, k - 1) for k in range(1, 14))
    + "@ti.real_func\ndef pad(a: int) -> int:\n    return pad13(a) if never[None] else 0\n"
)


class RandomCalls:
    """`source` needs `func` to decorate with, `Ref` to annotate a reference, and `pad`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.funcs = 0
        for _ in range(self.random.randint(2, 3)):
            self.write_func()
        self.emit(0, "@ti.kernel", "def kernel():", "    for i in range(SIZE):")
        self.emit(2, "a, v, r = x[i], ti.Vector([x[0], x[i] * 0.5]), 0.5", "n = pad(i)")
        self.statements(2, 6, ["continue"])
        self.emit(2, f"a += {self.call()} + {self.call()} + pad(n)", "loss[None] += a + r * v.y")
        self.source = "\n".join(self.lines) + "\n"

    def emit(self, depth, *lines):
        self.lines += ["    " * depth + line for line in lines]

    def write_func(self):
        parameters = "i: int, a: float, v: ti.math.vec2, r: Ref, n: int, c: ti.template()"
        self.emit(0, "@func", f"def f{self.funcs}({parameters}) -> float:")
        self.emit(1, "a += c * 0.125")
        self.statements(1, 5, [f"return {self.number(0)}"])
        self.emit(1, f"return ti.sin({self.number(2)})")
        self.funcs += 1

    def call(self):
        if not self.funcs:
            return "a"
        choose = self.random.choice
        index, vector = choose(["i", "i", "(i + 3) % SIZE"]), choose(["v", "v.yx", "v * 0.5"])
        count, constant = choose(["n", "2", "i % 3"]), choose([1, 1, 1, 2])
        callee = f"f{self.random.randrange(self.funcs)}"
        return f"{callee}({index}, {self.number(0)} * 0.5, {vector}, r, {count}, {constant})"

    def number(self, depth):
        if depth == 0:
            return self.random.choice(["a", "v.x", "v[i % 2]", "x[i]", "x[n % SIZE]", "0.75"])
        form = self.random.choice(["({} + {})", "ti.sin({} * {})", "({} - ti.cos({}))"])
        return form.format(self.number(depth - 1), self.number(depth - 1))

    def statements(self, depth, count, exits):
        for _ in range(count):
            kind = self.random.randrange(9 if depth < 4 else 6)
            test = f"(i + n) % {self.random.randint(2, 5)} == 0"
            if kind < 2:
                self.emit(depth, f"a = ti.sin(a) + {self.call()}")
            elif kind < 6:
                target = ["v.y =", "r = 0.5 * r +", "sums[i % 4] +=", "a ="][kind - 2]
                self.emit(depth, f"{target} ti.sin({self.number(2)})")
            elif kind == 6:
                self.emit(depth, f"if {test}:", f"    {self.random.choice(exits)}")
            elif kind == 7:
                self.emit(depth, f"if {test}:")
                self.statements(depth + 1, 2, exits)
            else:
                self.emit(depth, f"for _{depth} in range(n % 2 + 1):")
                self.statements(depth + 1, 2, ["break", "continue"])
