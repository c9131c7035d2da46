"""Random formulas of real numbers, which must give the same bits in every kind of loop."""

from random_short import Short

FUNCTIONS = ["sin({})", "cos({})", "tan({})", "tanh({})", "exp(-abs({}))", "log(abs({}))"]
FUNCTIONS += ["asin(sin({}))", "acos(tanh({}))"]
OF_VECTORS = ["{}.norm()", "{}.norm_inv({eps})", "({one} / {}.norm({eps}))", "{}.normalized()[1]"]
OF_VECTORS += ["{}.norm_sqr()", "{}.dot({other})", "{}.cross({other})[0]", "({} + {other})[2]"]


class Reals(Short):
    """Each output gets the formula of the same inputs. `is_plain` says that NumPy rounds alike."""

    def __init__(self, seed):
        super().__init__(seed)
        self.shape = (self.pick([1, 2]), self.pick([37, 70, 131]))
        self.dtype = self.pick(["f32"] * 6 + ["f64"] * 3 + ["f16"])
        self.fast_math = self.chance(0.8)
        self.is_plain = not self.fast_math and self.dtype != "f16" and self.chance(0.7)
        self.inputs = [self.add("real", self.dtype) for _ in range(3)]
        self.numbers = [self.number() for _ in range(3)]
        # Those that a compiler likes to simplify.
        if self.chance(0.3):
            self.numbers[2] = f"{self.dtype}({self.pick([0.0, 1.0, -1.0, 2.0, 41.0])})"
        self.write_formula()
        self.contexts = [self.in_serial, self.in_rows, self.in_stragglers, self.with_uniform]
        self.contexts += [self.with_constant, self.with_all_constant]
        self.contexts = [self.in_parallel, *self.random.sample(self.contexts, 2)]
        self.outputs = [self.add("formula", self.dtype) for _ in self.contexts]
        self.finish()

    def number(self):
        return f"{self.dtype}({self.random.uniform(0.1, 3):.3f})"

    def real(self, names, depth):
        if depth == 0 or self.chance(0.1):
            return self.number() if self.chance(0.2) else self.pick(names)
        a, b = (self.real(names, depth - 1) for _ in range(2))
        c, one = self.real(names, 0), f"{self.dtype}(1.0)"
        forms = [f"({a} {op} {b})" for op in "++-**/"]
        forms += [f"({a} * {c} + {b})", f"({c} + {a} * {b})", f"({a} * {c} - {b} * {c})"]
        forms += [f"(-{a})", f"sqrt(abs({a}))", f"rsqrt(abs({a}))", f"({one} / sqrt(abs({a})))"]
        forms += [f"({c} / sqrt(abs({a})))", f"({a} if {b} < {c} else {c})", f"floor({a})"]
        # Between two zeros, the sign is either's.
        forms += [f"greater({a}, {self.number()})"]
        if self.is_plain:
            return self.pick(forms)
        vector = f"vector([{a}, {b}, {c}])"
        other = f"vector([{', '.join(self.real(names, 0) for _ in range(3))}])"
        forms += [text.format(a) for text in self.random.sample(FUNCTIONS, 3)]
        forms += [f"atan2({a}, {b})", f"(abs({a}) ** sin({c}))", f"({a} % {b})", f"({a} ** 3)"]
        special = self.pick(["atan", "sinh", "cosh", "erf", "expm1", "log1p", "log10", "cbrt"])
        forms += [f"{special}({a})", f"hypot({a}, {b})", f"copysign({a}, {self.number()})"]
        forms += [
            text.format(vector, other=other, eps=self.number(), one=1)
            for text in self.random.sample(OF_VECTORS, 3)
        ]
        forms += [f"matrix([[{a}, {c}], [{self.number()}, {b}]]).inverse()[0, 1]"]
        return self.pick([f"{self.dtype}({text})" if "[" in text else text for text in forms])

    def write_formula(self):
        names = ["a", "b", "c"]
        self.emit(0, "@func")
        self.emit(0, "def formula(a, b, c):")
        for _ in range(self.pick([0, 1, 2])):
            name = self.fresh("v")
            self.emit(1, f"{name} = {self.real(names, 2)}")
            names.append(name)
            depth = 1 + self.chance(0.3)
            if depth == 2:
                self.emit(1, f"if {self.pick(names)} < {self.number()}:")
            operator = self.pick(["+=", "+=", "-=", "*="])
            self.emit(depth, f"{name} {operator} {self.real(names, 1)}")
        self.emit(1, f"return {self.real(names, 2)} + {names[-1]}")

    def write_loops(self):
        for name, number in zip(self.inputs, self.numbers, strict=True):
            self.emit(1, f"{name}[0, 0] = {number}")
        depth = self.open_loops("parallel")
        self.emit(depth, f"{self.inputs[2]}[i, j] = {self.numbers[2]}")
        for context, output in zip(self.contexts, self.outputs, strict=True):
            context(output)
        return "0"

    def call(self, index="i, j", last=None):
        a, b, c = (f"{name}[{index}]" for name in self.inputs)
        return f"formula({a}, {b}, {last or c})"

    def in_parallel(self, output, last=None):
        self.emit(self.open_loops("parallel"), f"{output}[i, j] = {self.call(last=last)}")

    def in_serial(self, output):
        depth = self.open_loops(self.pick(["serial", "serial_nest", "while"]))
        self.emit(depth, f"{output}[i, j] = {self.call()}")

    def in_rows(self, output):
        self.emit(1, f"for i in range({self.shape[0]}):")
        self.emit(2, "count = i32(0)")
        self.emit(2, "for j in range(n):")
        self.emit(3, f"{output}[i, j] = {self.call()}")
        self.emit(3, f"count += i32({self.inputs[0]}[i, j] > 0)")
        self.emit(2, "if count < 0:")
        self.emit(3, f"{output}[i, 0] = {self.number()}")

    def in_stragglers(self, output):
        """Most lanes leave the loop early. Each one's last iteration is at its own index."""
        self.open_loops("parallel")
        self.emit(2, f"last, rounds = {self.number()}, 1 + 9 // (1 + j * 7 % 11) ** 2")
        self.emit(2, "for k in range(rounds):")
        self.emit(3, f"last = {self.call('i, (j + (rounds - 1 - k) * 5) % n')}")
        self.emit(2, f"{output}[i, j] = last")

    def with_uniform(self, output):
        self.in_parallel(output, f"{self.inputs[2]}[0, 1]")

    def with_constant(self, output):
        self.in_parallel(output, self.numbers[2])

    def with_all_constant(self, output):
        self.emit(self.open_loops("parallel"), f"{output}[i, j] = {self.outputs[0]}[i, j]")
        self.emit(1, f"{output}[0, 0] = formula({', '.join(self.numbers)})")
