"""Random programs of launches on a grid, with host accesses and failures between them.

A program is Python source. Its `run(launch_all)` returns everything that it could observe.
"""

import random
import textwrap

EDGES = ["test", "range", "clamp", "wrap", "stray", "mask", "value"]
PRELUDE = """
import numpy as np
import taichi_like as ti

SHAPE, LOW = {shape}, {low}
ELEMENT = {element}
rng = np.random.default_rng({seed})
def filled(grid, high=4):
    grid.from_numpy((high * rng.random(grid.to_numpy().shape)).astype(grid.to_numpy().dtype))
    return grid
{make}
grids = [filled(grid) for grid in grids]
history = filled(ti.field(ELEMENT, ({rows}, *SHAPE), offset=(0, *LOW)))
weight = filled(ti.field(ti.{dtype}, SHAPE, offset=LOW), 2)
solid = filled(ti.field(ti.u8, SHAPE, offset=LOW), 1.2)
table = filled(ti.field(ti.{dtype}, 5), 2)
clock = ti.field(ti.i32, ())
Grid = {annotation}

@ti.kernel
def count(u: Grid) -> ti.i32:
    total = 0
    for I in ti.grouped(u):
        total += 1 if {first} > 1 else 0
    return total

@ti.kernel
def fail(u: Grid, k: ti.i32):
    for i in range(2):
        u[ti.Vector(LOW) + i * k] = 3

@ti.kernel
def shake(u: Grid):
    for I in ti.grouped(u):
        u[I] += ti.cast(ti.random() * 2, ti.{dtype})
"""


class Program:
    def __init__(self, seed, cells):
        self.rng = rng = random.Random(seed)
        self.rank = rng.choice([2, 2, 3])
        self.shape = self._shape(cells)
        self.dtype = rng.choice(["f32", "f32", "f32", "f64", "i32", "f16", "u8"])
        self.is_vector = rng.random() < 0.3
        self.layout = rng.choice(
            ["plain", "plain", "offset", "interleaved", "apart", "ndarray", "reversed", "blocks"]
        )
        self.low = tuple(rng.randint(-3, 2) * (self.layout == "offset") for _ in self.shape)
        self.names = "ijk"[: self.rank]
        self.kernels = []
        steps = [self._step() for _ in range(2)]
        actions = [self._action(steps) for _ in range(6)]
        self.source = self._prelude(seed) + "".join(self.kernels) + self._driver(actions)

    def _shape(self, cells):
        rng = self.rng
        last = rng.choice([8, 33, 64, 130, 248, 360] + [rng.randint(5, 8000)] * 3 * (cells > 10**5))
        if self.rank == 2:
            return (min(max(cells // last, 12), rng.randint(40, 150)), last)
        last = min(last, 600 if cells > 10**4 else 66)
        middle = rng.randint(5, 90 if cells > 10**4 else 14)
        return (min(max(cells // last // middle, 6), rng.randint(30, 70)), middle, last)

    def _prelude(self, seed):
        make = "grids = [ti.field(ELEMENT, SHAPE, offset=LOW) for _ in range(3)]"
        if self.layout == "ndarray":
            make = "grids = [ti.ndarray(ELEMENT, SHAPE) for _ in range(3)]"
        elif self.layout == "interleaved":
            make = "grids = [ti.field(ELEMENT) for _ in range(3)]\n"
            make += f"ti.root.dense(ti.{self.names}, SHAPE).place(*grids)"
        elif self.layout == "reversed":
            make = make.replace("offset=LOW", f"order='{self.names[::-1]}'")
        elif self.layout == "blocks" and self.shape[-1] % 2 == 0:
            make = "grids = [ti.field(ELEMENT) for _ in range(3)]\nfor grid in grids:\n    "
            make += f"ti.root.dense(ti.{self.names}, {(*self.shape[:-1], self.shape[-1] // 2)})"
            make += f".dense(ti.{self.names[-1]}, 2).place(grid)"
        elif self.layout == "apart" and self.is_vector:
            make = make.replace("ti.field(ELEMENT", f"ti.Vector.field(2, ti.{self.dtype}")
            make = make.replace("offset=LOW", "layout=ti.Layout.SOA")
        return PRELUDE.format(
            shape=self.shape,
            low=self.low,
            element=f"ti.types.vector(2, ti.{self.dtype})"
            if self.is_vector
            else f"ti.{self.dtype}",
            seed=seed,
            make=make,
            rows=10,
            dtype=self.dtype,
            annotation="ti.types.ndarray()" if self.layout == "ndarray" else "ti.template()",
            first="u[I][0]" if self.is_vector else "u[I]",
        )

    def _kernel(self, parameters, body):
        name = f"kernel{len(self.kernels)}"
        self.kernels.append(
            f"\n@ti.kernel\ndef {name}({parameters}):\n" + textwrap.indent(body, "    ") + "\n"
        )
        return name

    def _ends(self, axis):
        return self.low[axis], self.low[axis] + self.shape[axis]

    def _loop(self, margin=0, axes=None):
        axes = range(self.rank) if axes is None else axes
        bounds = [(self._ends(axis)[0] + margin, self._ends(axis)[1] - margin) for axis in axes]
        indices = ", ".join(self.names[axis] for axis in axes)
        return f"for {indices} in ti.ndrange({', '.join(map(str, bounds))}):\n"

    def _near(self, offsets, edge):
        indices = []
        for axis, offset in enumerate(offsets):
            index, (low, end) = f"{self.names[axis]} + {offset}", self._ends(axis)
            if edge == "clamp" or (edge == "wrap" and axis in self.walls):
                index = f"min(max({index}, {low}), {end - 1})"
            elif edge == "wrap":
                index = f"({index} - {low}) % {end - low} + {low}"
            indices.append(index)
        return ", ".join(indices)

    def _stencil(self, read, write):
        """`read` and `write` are formats that take the indices."""
        rng, own = self.rng, ", ".join(self.names)
        edge, reach = rng.choice(EDGES), rng.choice([1, 1, 1, 2])
        self.walls = rng.sample(range(self.rank), rng.randint(0, 1))
        terms = [read.format(own)]
        for _ in range(rng.randint(1, 4)):
            offsets = [rng.randint(-reach, reach) * (rng.random() < 0.7) for _ in self.names]
            term = read.format(self._near(offsets, edge))
            terms.append(term + (".yx" if self.is_vector and rng.random() < 0.3 else ""))
        factor = rng.choice(
            [
                "1",
                "1",
                f"weight[{own}]",
                f"table[{self.names[-1]} % 7]",
                "step",
                "(clock[None] & 3)",
            ]
        )
        total = f"({' + '.join(terms[1:])}) * {factor} - {terms[0]}"
        value = f"({total}) * 0.23" if self.dtype[0] == "f" else f"({total}) ^ 5"
        if self.dtype[0] == "f":
            value = f"ti.math.clamp({value}, -8, 8)"
        operator = rng.choice(["=", "=", "=", "-="])
        statement = f"{write.format(own)} {operator} ti.cast({value}, ti.{self.dtype})"
        inside = [
            f"{self._ends(axis)[0] + reach} <= {name} < {self._ends(axis)[1] - reach}"
            for axis, name in enumerate(self.names)
        ]
        condition = {
            "test": " and ".join(inside),
            "mask": f"solid[{own}] == 0",
            "value": f"{terms[0]}{'[0]' * self.is_vector} < 2",
        }.get(edge)
        if condition is None:
            return self._loop(reach * (edge == "range")) + "    " + statement
        otherwise = f"\n    else:\n        {write.format(own)} = 1" * (rng.random() < 0.3)
        return f"{self._loop()}    if {condition}:\n        {statement}{otherwise}"

    def _boundary(self):
        rng, lines = self.rng, []
        kind = rng.choice(["copy", "constant", "ghost", "tested", "point", "racing"])
        if kind == "point":
            at = ", ".join(str(rng.randrange(*self._ends(axis))) for axis in range(self.rank))
            tick = "clock[None] += step + 1\nif clock[None] % 3 == 0:\n    clock[None] += 4\n"
            return f"{tick}u[{at}] += ti.cast(step + clock[None] % 2, ti.{self.dtype})"
        for axis in rng.sample(range(self.rank), rng.randint(1, 2)):
            (low, end), others = self._ends(axis), [a for a in range(self.rank) if a != axis]
            at = ", ".join("{}" if a == axis else name for a, name in enumerate(self.names))
            sources = (end - 2, low + 1) if kind == "ghost" else (low + 1, end - 2)
            if kind == "racing":
                sources = (low + 1, low)
            values = ["step" if kind == "constant" else f"u[{at.format(s)}]" for s in sources]
            values = [f"ti.cast({value}, ti.{self.dtype})" for value in values]
            if kind == "tested":
                own, name = ", ".join(self.names), self.names[axis]
                lines += [f"{self._loop()}    if {name} == {low}:\n        u[{own}] = {values[0]}"]
                lines += [f"    elif {name} == {end - 1}:\n        u[{own}] = {values[1]}"]
            else:
                lines += [f"{self._loop(0, others)}    u[{at.format(low)}] = {values[0]}"]
                lines += [f"    u[{at.format(end - 1)}] = {values[1]}"]
        return "\n".join(lines)

    def _step(self):
        """The launches of one step, as source in which `t` counts the steps."""
        rng, own = self.rng, ", ".join(self.names)
        a, b, c = (f"grids[{k}]" for k in rng.sample(range(3), 3))
        pair = "u: Grid, v: Grid, step: ti.i32"
        kind = rng.choice(["swap", "swap", "rotate", "copy", "leapfrog", "rows", "halves", "local"])
        if kind in ("rows", "halves"):
            old, new = ("t", "t + 1") if kind == "rows" else ("t % 2", "1 - t % 2")
            body = self._stencil(f"history[{old}, {{}}]", f"history[{new}, {{}}]")
            return [f"{self._kernel('t: ti.i32, step: ti.i32', body)}(t % 9, t % 3)"]
        combine = self._kernel(
            pair, f"{self._loop()}    v[{own}] = u[{own}] - v[{own}] * (step & 1)"
        )
        if kind == "local":
            return [f"{combine}({x}, {y}, t)" for x, y in [(a, b), (b, c), (a, c), (c, a)]]
        sweep = self._kernel(pair, self._stencil("u[{}]", "v[{}]"))
        edges = (
            self._kernel("u: Grid, step: ti.i32", self._boundary()) if rng.random() < 0.5 else ""
        )
        routes = {"swap": [(a, b), (b, a)], "rotate": [(a, b), (b, c), (c, a)]}.get(kind, [(a, b)])
        launches = []
        for old, new in routes:
            launches += [f"{sweep}({old}, {new}, t % 3)"] + [f"{edges}({new}, t % 3)"] * bool(edges)
        if kind == "copy":
            launches.append(f"{combine}({b}, {a}, 0)")
        elif kind == "leapfrog":
            launches.append(f"{self._kernel(pair, self._stencil('u[{}]', 'v[{}]'))}({b}, {a}, 1)")
        return launches

    def _action(self, steps):
        rng = self.rng
        grid = f"grids[{rng.randrange(3)}]"
        at = ", ".join(str(rng.randrange(*self._ends(axis))) for axis in range(self.rank))
        between = rng.choice(
            [
                "pass",
                f"seen.append(count({grid}))",
                f"seen.append(np.array({grid}[{at}]).tobytes())",
                f"{grid}[{at}] = 2",
                f"{grid}.fill(0)",
                f"{grid}.copy_from(grids[0])",
                f"shake({grid})",
                f"seen.append(failure_of(lambda: fail({grid}, 10**6)))",
            ]
        )
        body = textwrap.indent("\n".join(rng.choice(steps)), " " * 4)
        count = rng.choice([1, 2, 3, 4, 8, 9])
        return f"def step(t):\n{body}\nlaunch_all(step, {count})\n{between}\n"

    def _driver(self, actions):
        return (
            "\ndef run(launch_all, failure_of):\n    seen = []\n"
            + textwrap.indent("".join(actions), "    ")
            + "    return seen + [grid.to_numpy().tobytes() for grid in [*grids, history, clock]]\n"
        )
