"""Random expressions. A `scope` maps each visible name to its type; a kernel's has a uniform `u`.

Floats hold small whole numbers, so that sums are exact in any order. Where one would not, `snap`
rounds it, or `bits` takes it as an integer.
"""

import random

from buffers import FLOATS, INTEGERS, NUMPY_TYPES

OWN_ROLES = ("input", "output", "late")  # they have the loop's shape


class Values:
    def __init__(self, seed):
        self.random = random.Random(seed)
        # Each program keeps to a few types and features, so that these meet often.
        self.types = ["i32", "f32", *self.random.sample([*NUMPY_TYPES], self.pick([0, 2, 5]))]
        self.fast_math = self.chance(0.5)
        self.calls = ["helper"] + ["recursive"] * self.chance(0.05)
        self.uses_library = self.chance(0.3)
        self.odds_of_steps = self.pick([0, 0.5, 1])  # that a scatter keeps to one row
        self.buffers, self.shape, self.indices = [], (), []
        self.finished = {"input"}  # the roles that no iteration writes, so any element can be read

    def pick(self, options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def buffer(self, *roles):
        return self.pick([buffer for buffer in self.buffers if buffer.role in roles])

    def value(self, dtype, scope, depth=2):
        if depth == 0 or self.chance(0.15):
            return self.leaf(dtype, scope)
        if dtype == "u1" and self.chance(0.5):
            return f"u1({self.condition(scope, depth - 1)})"
        a, b = (self.value(dtype, scope, depth - 1) for _ in range(2))
        if self.chance(0.12):
            test = self.condition(scope, depth - 1)
            return self.pick([f"({a} if {test} else {b})", f"select({test}, {a}, {b})"])
        if dtype == "u1":
            return f"({a} {self.pick('&|^')} {b})"
        if dtype in FLOATS:
            return self.clamp(dtype, self.float_form(dtype, a, b))
        return self.integer_form(dtype, a, b, scope)

    def clamp(self, dtype, text, limit=99):
        return f"lesser({dtype}({limit}), greater({dtype}(-{limit}), {text}))"

    def float_form(self, t, a, b):
        a, b = (text if text.startswith("lesser") else self.clamp(t, text) for text in (a, b))
        positive = f"(abs({a}) + {t}(1))"
        if self.uses_library and self.chance(0.4):
            calls = [f"{name}({a})" for name in ("sin", "cos", "tanh")]
            calls += [f"{name}({a} / {t}(128))" for name in ("asin", "acos", "tan", "exp")]
            calls += [f"log({positive})", f"rsqrt({positive})", f"atan2({a}, {t}(7))"]
            calls += [f"{name}({a})" for name in ("atan", "erf", "cbrt")]
            calls += [f"{name}({a} / {t}(128))" for name in ("sinh", "cosh", "expm1", "log1p")]
            calls += [f"log10({positive})", f"hypot({a} / {t}(128), {t}(1))"]
            return f"{t}(snap({self.pick([*calls, f'{positive} ** {t}(0.25)'])}))"
        forms = [f"({a} {op} {b})" for op in "+-*"] + [f"(-{a})", f"abs({a})"]
        forms += [f"lesser({a}, {b})", f"greater({a}, {b})", f"{t}(snap(sqrt({positive})))"]
        forms += [f"{name}({a} / {t}(4))" for name in ("floor", "ceil", "nearest")]
        forms += [f"({a} // {t}(8))", f"raw_mod({b}, {positive})"]
        if not self.fast_math:
            forms += [f"({b} // {positive})", f"({b} % {positive})", f"floor({b} / {positive})"]
        return self.pick(forms)

    def integer_form(self, t, a, b, scope):
        forms = [f"({a} {op} {b})" for op in "++-*&|^"]
        forms += [f"({a} {op} nonzero({b}))" for op in ("//", "%")]
        forms += [f"{name}({a}, nonzero({b}))" for name in ("raw_div", "raw_mod")]
        forms += [f"{name}({a}, {b})" for name in ("lesser", "greater")]
        forms += [f"({a} {op} {t}({self.pick([1, 2, 3, 4, 7])}))" for op in ("//", "%", ">>", "<<")]
        count = f"({b} & {t}({int(t[1:]) - 1}))"
        shifts = [f"({a} << {count})", f"({a} >> {count})", f"bit_shr({a}, {count})"]
        unary = [f"(-{a})", f"(~{a})", f"abs({a})", f"{t}(popcnt({a}))", f"{t}(clz({a}))"]
        rounded = [f"{t}(bits_{real}({real}({a})))" for real in ("f32", "f64")]
        if not self.fast_math:
            real = self.pick(FLOATS)
            x, y = (f"{real}(u8({text}) | u8(1))" for text in (a, b))
            rounded += [f"{t}(bits_{real}({x} / {y} * {x} + sqrt({y})))"] * 2
        forms += [*map(self.pick, [shifts, unary, unary, rounded]), f"({a} ** {t}(3))"]
        if t == "i32" and "u" in scope:
            forms += [f"{name}({a}, {b})" for name in self.calls] * 2
        return self.pick(forms)

    def constant(self, dtype):
        if dtype in INTEGERS and self.chance(0.15):
            half = 1 << (int(dtype[1:]) - 1)
            near_limit = half - self.random.randrange(1, 40)
            return f"{dtype}({self.pick([near_limit, 1000003 % half])})"
        return f"{dtype}({self.random.randrange(2 if dtype == 'u1' else 10)})"

    def leaf(self, dtype, scope):
        if self.chance(0.2):
            return self.constant(dtype)
        if "u" not in scope or self.chance(0.7):
            return self.convert(dtype, *self.pick(list(scope.items())))
        buffer = self.buffer("table", "output", *self.finished)
        text = self.element(buffer, scope)
        if buffer.element and buffer.role in ("input", "table") and self.chance(0.3):
            entries = "u1({}.any())" if buffer.dtype == "u1" else buffer.dtype + "({}.sum())"
            return self.convert(dtype, entries.format(text), buffer.dtype)
        return self.convert(dtype, text + self.component(buffer, scope), buffer.dtype)

    def convert(self, dtype, text, source):
        if source == dtype:
            return text
        if source in FLOATS:
            text = self.clamp(source, f"abs({text})" if dtype[0] == "u" else text)
        elif dtype in FLOATS and source != "u1":
            text = f"{text} % {source}(50)"
        return f"{dtype}({text})"

    def condition(self, scope, depth=1):
        if depth > 0 and self.chance(0.3):
            a, b = (self.condition(scope, depth - 1) for _ in range(2))
            return self.pick([f"({a} and {b})", f"({a} or {b})", f"(not {a})"])
        comparison = self.pick(["<", "<=", "==", "!=", ">", ">="])
        if "u" in scope and self.chance(0.15):
            axis = self.random.randrange(len(self.shape))
            edge = self.pick([0, 1, self.shape[axis] - 1, self.shape[axis] - 2, "n - 1", "u"])
            return f"{self.indices[axis]} {comparison} {edge}"
        dtype = self.pick(self.types)
        a, b = (self.value(dtype, scope, depth) for _ in range(2))
        return f"{a} {comparison} {b}"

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
                f"{index} // i32({self.pick([2, 3, 4])})",
                f"lesser(greater({index} + {step}, i32(0)), {last})",
                f"({index} + {step}) % {length}",
                f"({index} + {length} + {step}) % {length}",
                f"({index} - i32(1) if {index} != 0 else {last})",
                f"({index} + i32(1) if {index} < {last} else i32(0))",
            ]
        )

    def subscript(self, buffer, index):
        if buffer.origin:  # NumPy's arrays start at 0, so the name has another value for them
            index = [f"{text} + {buffer.name}_origin" for text in index]
        elif self.chance(0.1):
            index = [f"{self.pick(['i16', 'u16', 'u32', 'i64', 'u64'])}({text})" for text in index]
        return f"{buffer.name}[{', '.join(index)}]"

    def index(self, buffer, scope):
        if buffer.role == "total":
            return [self.pick(["0", "1", "u % i32(2)"])]
        if buffer.role not in OWN_ROLES:
            index = [
                f"{self.below(n - 2, scope)} + i32({self.pick([0, 1, 2])})" for n in buffer.shape
            ]
            if len(index) == 2 and self.chance(self.odds_of_steps):
                index[0] = self.pick(["u", "u + 1", "0"])
            return index
        if buffer.role in self.finished and self.chance(0.5):
            return [self.nearby(*axis) for axis in enumerate(self.indices)]
        return self.indices

    def element(self, buffer, scope):
        return self.subscript(buffer, self.index(buffer, scope))

    def component(self, buffer, scope):
        dynamic = self.chance(0.2)
        index = [
            self.below(n, scope) if dynamic else self.random.randrange(n) for n in buffer.element
        ]
        return f"[{', '.join(map(str, index))}]" if index else ""

    def whole(self, buffer, entry):
        """An element for the buffer, whose entries come from calls of `entry`."""

        def entries(shape):
            if not shape:
                return entry()
            return "[" + ", ".join(entries(shape[1:]) for _ in range(shape[0])) + "]"

        return ["{}", "vector({})", "matrix({})"][len(buffer.element)].format(
            entries(buffer.element)
        )
