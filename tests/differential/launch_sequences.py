"""Random simulations: sequences of launches and host writes on a few grids of one size."""

import functools
import linecache
import random

import numpy as np

import taichi_like as ti

SIZE = 24
ROWS = 3
LAYOUTS = ["derivatives", "plain", "ndarray", "pointer", "bitmasked", "sparse_derivatives"]

# Each is smooth, keeps values near 1, and has no race. `a` and `b` may be one grid, unless apart.
KERNELS = {
    "stencil_apart": """
    for i in range(SIZE):
        a[i] = ti.sin(b[i]) + 0.3 * weight[i] * b[(i + 1) % SIZE]""",
    "leapfrog_apart": """
    for i in range(1, SIZE - 1):
        a[i] = ti.tanh(b[i - 1] * b[i + 1] - a[i])""",
    "scatter_apart": """
    for i in range(SIZE):
        a[5 * i % SIZE // 2] += 0.1 * ti.sin(b[i]) * weight[i]""",
    "swap_apart": """
    for i in range(k, SIZE):
        a[i], b[i] = b[i] * ti.cos(a[i]), a[i] + 0.2""",
    "in_place": """
    for i in range(k):
        a[i] = a[i] * ti.cos(b[i]) + 0.5 * weight[i]""",
    "active_cells": """
    for i in a:
        a[i] = ti.cos(a[i] * weight[i])""",
    "twice": """
    for i in range(SIZE):
        a[i] = ti.sin(a[i] + weight[i])
    for i in range(SIZE):
        b[i] = ti.cos(b[i] * a[i])""",
    "sweep": """
    ti.loop_config(serialize=True)
    for i in range(1, k):
        a[i] = 0.5 * a[i] + ti.sin(a[i - 1] * b[i])""",
    "inner_steps": """
    for i in range(SIZE):
        for _ in range(k % 4):
            a[i] = ti.sin(a[i] * weight[i]) + 0.3""",
    "noise": """
    for i in range(SIZE):
        a[i] = ti.sin(b[i]) * (0.5 + ti.random())""",
    "to_row": """
    for i in range(SIZE):
        rows[k % ROWS, i] = ti.sin(a[i] * b[i])""",
    "from_row": """
    for i in range(SIZE):
        a[i] = ti.cos(rows[k % ROWS, i] + a[i])""",
    "normalise": """
    total[None] = 1
    for i in range(SIZE):
        total[None] += a[i] ** 2
    for i in range(SIZE):
        b[i] = 3 * b[i] / ti.sqrt(total[None] + b[i] ** 2)""",
    "gather_apart": """
    for i in range(SIZE):
        a[i] = ti.sin(b[order[i]] * b[i])""",
    "steer": """
    for i in range(SIZE):
        a[i] = ti.sin(a[i] * control[i])""",
    "measure": """
    for i in range(SIZE):
        loss[None] += ti.sin(a[i] + i) * (1 + b[i])""",
}


class Simulation:
    def __init__(self, seed):
        self.random = random.Random(seed)
        both = {"needs_grad": True, "needs_dual": True}
        self.weight, self.loss = ti.field(float, SIZE, **both), ti.field(float, (), **both)
        self.rows, self.total = ti.field(float, (ROWS, SIZE)), ti.field(float, ())
        self.order, self.control = ti.field(int, SIZE), np.ones(SIZE)
        self.blocks = {}
        self.layouts = ["derivatives", *self.random.choices(LAYOUTS, k=2)]
        self.grids = [self._grid(k, layout) for k, layout in enumerate(self.layouts)]
        self.kernels, self.lines = {}, []
        # A host's write to what no launch has used yet would set an input.
        self.steps = [self._launch("measure", k, k) for k in range(3)]
        for _ in range(self.random.randint(2, 4)):
            body = [self._step() for _ in range(self.random.randint(1, 5))]
            repeats = self.random.choice([1, 1, 2, 5])
            self.lines.append(f"the last {len(body)} run {repeats} times")
            self.steps += body * repeats
        self.steps += [self._launch("measure", k, k) for k in range(3)]

    def run(self):
        self.control[:] = 1
        for step in self.steps:
            step()

    def _grid(self, number, layout):
        if layout == "ndarray":
            return ti.ndarray(float, SIZE)
        has = {"needs_grad": True, "needs_dual": True} if "derivatives" in layout else {}
        if layout in ("derivatives", "plain"):
            return ti.field(float, SIZE, **has)
        grid = ti.field(float, **has)
        kind = ti.root.bitmasked if layout == "bitmasked" else ti.root.pointer
        self.blocks[number] = kind(ti.i, SIZE // 4)
        self.blocks[number].dense(ti.i, 4).place(grid, *([grid.grad, grid.dual] if has else []))
        return grid

    def _kernel(self, name, a, b, body=None):
        if (name, a, b) not in self.kernels:
            kinds = [
                "ti.types.ndarray()" if self.layouts[k] == "ndarray" else "ti.template()"
                for k in (a, b)
            ]
            source = (
                f"@ti.kernel\ndef {name}(a: {kinds[0]}, b: {kinds[1]}, k: int, "
                f"control: ti.types.ndarray()):{body or KERNELS[name]}\n"
            )
            names = vars(self) | {"ti": ti, "SIZE": SIZE, "ROWS": ROWS, "block": self.blocks.get(a)}
            file = f"<{name} {id(self)} {a} {b}>"
            linecache.cache[file] = (0, None, source.splitlines(keepends=True), file)
            exec(compile(source, file, "exec"), names)
            self.kernels[name, a, b] = names[name]
        return self.kernels[name, a, b]

    def _launch(self, name, a, b, body=None):
        k = self.random.randrange(2, SIZE)
        self.lines.append(f"{name}({a}, {b}, {k})")
        kernel = self._kernel(name, a, b, body)
        return functools.partial(kernel, self.grids[a], self.grids[b], k, self.control)

    def _step(self):
        a, b = self.random.sample(range(3), 2)
        if self.random.random() < 0.7:
            name = self.random.choice(list(KERNELS))
            is_one = not name.endswith("_apart") and self.random.random() < 0.4
            return self._launch(name, a, a if is_one else b)
        if a in self.blocks and self.random.random() < 0.3:
            return self._launch("deactivate", a, a, "\n    ti.deactivate(block, [k // 4])")
        grid, index = self.grids[a], self.random.randrange(SIZE)
        values = np.array([self.random.uniform(-1, 1) for _ in range(SIZE)])
        writes = {
            "element": lambda: grid.__setitem__(index, values[0]),
            "from_numpy": lambda: grid.from_numpy(values),
            "fill": lambda: grid.fill(values[0]),
            "copy_from": lambda: grid.copy_from(self.grids[b]),
            "order": lambda: self.order.from_numpy(np.argsort(values)),
            "control": lambda: np.copyto(self.control, values),
        }
        if a in self.blocks:
            writes["deactivate_all"] = self.blocks[a].deactivate_all
        name = self.random.choice(list(writes))
        self.lines.append(f"{name}({a}, {b})")
        return writes[name]
