"""Gradients of parallel loops whose iterations share data, and so reduce or run in order."""

import runpy

import numpy as np
import pytest

import taichi_like as ti

N = 30_000  # enough for several threads
EACH = "for i in x:\n    "

# `S` and `T` stand for fields with no axes, and then for variables from before the loop.
SHARED = {
    "sum": EACH + "S = S + x[i] * x[i]",
    "max": EACH + "S = max(S, x[i])",
    "tested max": EACH + "if x[i] > S: S = x[i]",
    "product": EACH + "S *= 1 + x[i] / 100",
    "temporary": EACH + "T = x[i] * x[i]; y[i] = ti.sin(T)",
    "last value": EACH + "T = x[i]",
    "argmax": EACH + "if x[i] > S: S = x[i]; T = x[i] * i / N",
    "decay": EACH + "S = S * 0.999 + x[i]",
    "nonlinear decay": EACH + "S = ti.sin(S) * 0.999 + x[i]",
    "running sum": EACH + "S += x[i]; y[i] = S * S / N",
}
ELEMENTS = {
    "recurrence": "for i in range(1, N): y[i] = y[i - 1] * 0.9 + x[i]",
    "nonlinear recurrence": "for i in range(1, N): y[i] = ti.sin(y[i - 1]) * 0.9 + x[i]",
    "recurrence of this launch": "for i in range(one, N): y[i] = y[i - one] * 0.9 + x[i]",
    "recurrence in rows": "for j, i in ti.ndrange(4, (1, N)): u[j, i] = u[j, i - 1] / 2 + x[i] * j",
    "one element read by all": "for i in x: y[i] = x[i]\nfor i in x: y[i] -= y[3] * 0.5",
    "histogram": EACH + "b = int(abs(x[i]) * 3.9); y[b] = y[b] + x[i]",
    "sums of rows": "for j, i in ti.ndrange(4, N): y[j] = y[j] + x[i] * j",
    "loop over time": "for t in range(N):\n    for i in range(4): y[i] = y[i] * 0.5 + x[t] * i",
}
IN_FIELDS = "s[None] = 0.5\n{}"
IN_VARIABLES = "S, T = 0.5, 0.0\n{}\ns[None], t[None] = S, T"
BODIES = (
    {
        f"{name} in a field": IN_FIELDS.format(body.replace("S", "s[None]").replace("T", "t[None]"))
        for name, body in SHARED.items()
    }
    | {f"{name} in a variable": IN_VARIABLES.format(body) for name, body in SHARED.items()}
    | ELEMENTS
)

PROGRAM = """
@ti.kernel
def run(one: int):
    {}

@ti.kernel
def total():
    for i in y:
        loss[None] += (y[i] + u[1, i] - u[3, i]) * ti.cos(i * 1.0)
    loss[None] += s[None] * s[None] + 3 * t[None]
"""


@pytest.mark.parametrize("case", BODIES)
def test_the_gradient_is_that_of_the_serial_loop(arch, tmp_path, case):
    ti.init(arch, default_fp=ti.f64, enable_fallback=False)
    shapes = {"x": N, "y": N, "u": (4, N), "s": (), "t": (), "loss": ()}
    fields = {name: ti.field(float, shape, needs_grad=True) for name, shape in shapes.items()}
    path = tmp_path / "program.py"
    path.write_text(PROGRAM.format(BODIES[case].replace("\n", "\n    ")))
    program = runpy.run_path(str(path), {"ti": ti, "N": N, **fields})
    x, loss, random = fields["x"], fields["loss"], np.random.default_rng(0)
    point, direction = random.uniform(-1, 1, N), random.normal(size=N)

    def start(values):
        for field in fields.values():
            field.fill(0)
        x.from_numpy(values)

    def loss_at(step):
        start(point + step * direction)
        program["run"](1), program["total"]()
        return loss[None]

    slope = (loss_at(1e-8) - loss_at(-1e-8)) / 2e-8
    start(point)
    with ti.ad.Tape(loss):
        program["run"](1), program["total"]()
    assert x.grad.to_numpy() @ direction == pytest.approx(slope, rel=1e-4)


def test_a_sum_over_sparse_cells_and_a_constant_maximum_keep_the_adjoint_parallel(arch):
    x, loss = ti.field(float, needs_grad=True), ti.field(float, (), needs_grad=True)
    ti.root.pointer(ti.i, 64).dense(ti.i, 512).place(x, x.grad)
    largest = ti.field(float, (), needs_grad=False)
    x[5], x[20_000] = 2, 3

    @ti.kernel
    def run():
        for i in x:
            loss[None] = loss[None] + x[i] * x[i]
            largest[None] = max(largest[None], x[i])

    with ti.ad.Tape(loss):
        run()
    assert (loss[None], largest[None], x.grad[5], x.grad[20_000]) == (13, 3, 4, 6)
    loops = run.grad.inspect().loops
    assert loops and not any("in order" in loop.reason for loop in loops)
