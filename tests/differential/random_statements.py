"""Random statements. Names that start with v are variables; the rest are read-only."""

from buffers import FLOATS, INTEGERS
from random_values import Values


class Statements(Values):
    def __init__(self, seed):
        super().__init__(seed)
        self.lines, self.names = [], 0
        self.large = 1024 if self.chance(0.04) else 20  # the length of a local table
        self.sum_type = self.pick([name for name in self.types if name not in ("f16", "u1")])
        odds = {
            self.accumulate: 0.7,
            self.look_up: 0.4,
            self.shifted_load: 0.5,
            self.copy_element: 0.5,
            self.reduce: 0.3,
            self.update_own: 0.3,
            self.take_ticket: 0.15,
            self.draw: 0.15,
            self.report: 0.03,
        }
        self.effects = [self.store] * 2 + [kind for kind in odds if self.chance(odds[kind])]
        # A fault hides the kernel's result, and any other fault, so few programs have them.
        faults = [self.stray_load, self.stray_store, self.stray_atomic, self.divide]
        self.faults = self.random.sample(faults, self.pick([0, 0, 0, 0, 0, 1, 1, 3]))
        self.effects += self.faults * 2

    def emit(self, depth, text):
        self.lines.append("    " * depth + text)

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def block(self, depth, scope, exits, size):
        scope = dict(scope)
        for _ in range(size):
            kinds = [self.declare, self.assign, self.assign]
            if "u" in scope:
                kinds += self.effects
            if depth < 5:
                kinds += [self.branch, self.branch, self.counted_loop, self.while_loop]
            if exits:
                kinds.append(self.leave)
            self.pick(kinds)(depth, scope, exits)
        return scope

    def declare(self, depth, scope, exits):
        dtype, name = self.pick(self.types), self.fresh("v")
        self.emit(depth, f"{name} = {self.value(dtype, scope)}")
        scope[name] = dtype

    def assign(self, depth, scope, exits):
        name = self.pick([name for name in scope if name.startswith("v")])
        self.emit(depth, f"{name} = {self.value(scope[name], scope)}")

    def operand(self, buffer, scope, combine="add"):
        """A scalar that keeps any sum or product of floats exact."""
        value = self.value(buffer.dtype, scope, 1)
        if buffer.dtype not in FLOATS:
            return value
        if combine == "mul":
            return f"({buffer.dtype}(-1) if {self.condition(scope, 0)} else {buffer.dtype}(1))"
        return self.clamp(buffer.dtype, value, 1 if buffer.dtype == "f16" else 99)

    def target_and_value(self, buffer, scope, combine="add"):
        target = self.element(buffer, scope)
        if self.chance(0.6):
            return target, self.whole(buffer, lambda: self.operand(buffer, scope, combine))
        return target + self.component(buffer, scope), self.operand(buffer, scope, combine)

    def store(self, depth, scope, exits):
        buffer = self.buffer("output")
        target, value = self.target_and_value(buffer, scope)
        operator = self.pick(["=", "=", "^=" if buffer.dtype == "u1" else "+="])
        self.emit(depth, f"{target} {operator} {value}")

    def copy_element(self, depth, scope, exits):
        target = self.buffer("output")
        alike = [
            buffer
            for buffer in self.buffers
            if buffer.role in ("input", "table", "output")
            and (buffer.dtype, buffer.element) == (target.dtype, target.element)
        ]
        self.emit(depth, f"{self.element(target, scope)} = {self.element(self.pick(alike), scope)}")

    def accumulate(self, depth, scope, exits):
        buffer = self.buffer("bins", "total")
        if buffer.dtype == "f16" and depth > 3:  # its sum could pass 2048, and be rounded
            return self.store(depth, scope, exits)
        target, value = self.target_and_value(buffer, scope, buffer.combine)
        combine = self.pick(["add", "add", "sub"]) if buffer.combine == "add" else buffer.combine
        self.emit(depth, f"atomic_{combine}({target}, {value})")

    def reduce(self, depth, scope, exits):
        """Into a variable from before the loop."""
        value = self.value(self.sum_type, scope, 1)
        if self.sum_type in FLOATS:
            value = self.clamp(self.sum_type, value)
        forms = [f"overall += {value}", f"overall = overall + {value}"]
        forms += [f"atomic_max(highest, {value})", f"highest = greater({value}, highest)"]
        if self.chance(0.2):
            name = self.fresh("candidate")
            self.emit(depth, f"{name} = {value}")
            self.emit(depth, f"if {name} > highest: highest = {name}")
        else:
            self.emit(depth, self.pick(forms))

    def stray_element(self, buffer, scope, may_meet=True):
        """An element that may be out of range. Unless it `may_meet` others, it is else its own."""
        index = list(self.index(buffer, scope))
        axis = self.random.randrange(len(index))
        length = buffer.shape[axis]
        far = self.pick([length, -length, 3 * length + 1, 10**9, -(10**9)])
        steps = [f"select({self.condition(scope, 0)}, {far}, 0)"]
        steps += [f"select({self.indices[-1]} == {self.pick([0, 5, 40])}, {far}, 0)"]
        steps += [self.pick([-2, -1, 1, 9]), "u", f"{self.below(9, scope)} - 4"] * may_meet
        index[axis] = f"stray(i32({index[axis]}) + ({self.pick(steps)}))"
        return self.subscript(buffer, index)

    def stray_load(self, depth, scope, exits):
        buffer = self.buffer("input", "table")
        load = self.stray_element(buffer, scope) + self.component(buffer, scope)
        self.emit(depth, f"v0 = v0 + {self.convert('i32', load, buffer.dtype)}")

    def stray_store(self, depth, scope, exits):
        buffer = self.buffer("output")
        target = self.stray_element(buffer, scope, may_meet=False) + self.component(buffer, scope)
        self.emit(depth, f"{target} = {self.operand(buffer, scope)}")

    def stray_atomic(self, depth, scope, exits):
        buffer = self.buffer("bins", "total")
        if buffer.dtype == "f16" and depth > 3:
            return self.store(depth, scope, exits)
        value = self.whole(buffer, lambda: self.operand(buffer, scope, buffer.combine))
        self.emit(depth, f"atomic_{buffer.combine}({self.stray_element(buffer, scope)}, {value})")

    def divide(self, depth, scope, exits):
        """Its result is always used, or else discarded by a select where it would be a fault."""
        a = f"{self.indices[-1]} + i32(2)"
        b = f"{self.below(self.pick([5, 200]), scope)} - i32({self.pick([0, 1, 4])})"
        forms = [f"{name}({a}, {b})" for name in ("divided", "remainder", "raised")]
        forms += [f"select({b} != 0, ({a}) {op} ({b}), i32(7))" for op in ("//", "%")]
        total = self.subscript(self.buffer("quotients"), ["0"])
        self.emit(depth, f"atomic_add({total}, {self.pick(forms)})")

    def update_own(self, depth, scope, exits):
        buffer, name = self.buffer("output"), self.fresh("v")
        combines = {"u1": ["and", "or"], **dict.fromkeys(INTEGERS, ("add", "min", "xor", "mul"))}
        combine = self.pick(combines.get(buffer.dtype, ["add", "min", "max"]))
        target = self.element(buffer, scope) + self.component(buffer, scope)
        self.emit(depth, f"{name} = atomic_{combine}({target}, {self.operand(buffer, scope)})")
        scope[name] = buffer.dtype

    def take_ticket(self, depth, scope, exits):
        """Who gets which ticket is a race, but the sum of their squares is not."""
        counter, claims, name = self.buffer("counter"), self.buffer("claims"), self.fresh("ticket")
        index = self.index(counter, scope)
        self.emit(
            depth, f"{name} = atomic_add({self.subscript(counter, index)}, {counter.dtype}(1))"
        )
        self.emit(depth, f"atomic_add({self.subscript(claims, index)}, i32({name}) * i32({name}))")

    def draw(self, depth, scope, exits):
        self.emit(depth, f"{self.subscript(self.buffer('noise'), self.indices)} ^= draw()")

    def report(self, depth, scope, exits):
        self.emit(depth, f"print({self.indices[-1]}, {self.value('i32', scope, 1)})")

    def look_up(self, depth, scope, exits):
        name, size = self.pick([("small", 4), ("large", self.large)])
        self.emit(depth, f"{name}[{self.below(size, scope)}] += {self.value('i32', scope, 1)}")
        self.emit(depth, f"v0 = v0 + {name}[{self.below(size, scope)}]")

    def shifted_load(self, depth, scope, exits):
        """A load whose address is valid only in the lanes that make it."""
        buffer, step = self.buffer("input"), self.pick([-5, -1, 1, 9, 100000])
        *rows, last = self.indices
        load = self.subscript(buffer, [*rows, f"{last} + {step}"]) + self.component(buffer, scope)
        self.emit(depth, f"if 0 <= {last} + {step} < {self.shape[-1]}:")
        self.emit(depth + 1, f"v0 = v0 + {self.convert('i32', load, buffer.dtype)}")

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
            f"{self.below(7, scope)}, 0, -2",
            f"i64(1), i64({self.below(9, scope)}), 3",
        ]
        if self.chance(0.15):
            header = f"for _, {raw} in ndrange({self.pick([2, self.below(3, scope)])}, (-1, 1)):"
        else:
            header = f"for {raw} in range({self.pick(bounds)}):"
        self.emit(depth, header.replace("_,", f"{raw}_row,"))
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
