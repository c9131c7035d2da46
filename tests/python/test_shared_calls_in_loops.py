"""A loop keeps its reductions and its order when the real funcs that it calls are not inlined."""

import runpy

import numpy as np
import pytest

import taichi_like as ti

N = 20_000

# `pad` makes the kernel too long to inline, and returns 0.
PROGRAM = """
@ti.real_func
def pad0(a: int) -> int:
    return a * a + never[None]
{chain}
@ti.real_func
def pad(a: int) -> int:
    return pad13(a) if never[None] else 0

@ti.real_func
def step(i: int, live: int):
    if live + pad(i):
        {body}

@ti.kernel
def in_callee():
    for i in range(1, {n}):
        step(i, 1)
        step(i, never[None])

@ti.kernel
def two_indices():
    for i in range({n} // 2):
        step(2 * i, i)
        step(2 * i + 1, 1)

@ti.real_func
def same(i: int) -> int:
    if never[None]:
        unused[0] = pad(i) + pad(i)
    return i

@ti.kernel
def returned_index():
    for k in range(1, {n}):
        i = same(same(k))
        {body}

@ti.kernel
def index_between_calls():
    for k in range({n} - 1):
        unused[k] = pad(k)
        i = k
        i += 1
        unused[k] = pad(k)
        {body}

@ti.kernel
def among_calls():
    for i in range(1, {n}):
        if pad(i) == 0:
            {body}
        unused[i] = pad(i)
"""
LINK = "@ti.real_func\ndef pad{0}(a: int) -> int:\n    return pad{1}(a) ^ pad{1}(a + 1)\n"


def expected_argmax(data):
    return [data[1:].max(), 1 + data[1:].argmax()]


IDIOMS = {
    "sum": ("out[0] = out[0] + data[i]", lambda data: [data[1:].sum()]),
    "max": ("out[0] = max(out[0], data[i])", lambda data: [data[1:].max()]),
    "tested max": ("if data[i] > out[0]: out[0] = data[i]", lambda data: [data[1:].max()]),
    "argmax": ("if data[i] > out[0]: out[0] = data[i]; out[1] = i", expected_argmax),
    "recurrence": ("out[i] = out[i - 1] + data[i]", lambda data: np.cumsum([0, *data[1:]])),
    "read out of range": ("out[i] = data[i + 5]", lambda data: [0, *data[6:], 0, 0, 0, 0, 0]),
}


@pytest.mark.parametrize("idiom", IDIOMS)
@pytest.mark.parametrize(
    "kernel", ["in_callee", "two_indices", "returned_index", "index_between_calls", "among_calls"]
)
def test_a_loop_gives_the_serial_result(arch, tmp_path, kernel, idiom):
    body, serial = IDIOMS[idiom]
    values = np.arange(N, dtype=np.int32) + np.random.default_rng(1).integers(0, 9, N, np.int32)
    data, out, never = ti.field(int, N), ti.field(int, N), ti.field(int, ())
    data.from_numpy(values)
    path = tmp_path / "program.py"
    chain = "".join(LINK.format(k, k - 1) for k in range(1, 14))
    path.write_text(PROGRAM.format(chain=chain, body=body, n=N))
    names = {"ti": ti, "data": data, "out": out, "never": never, "unused": ti.field(int, N)}
    run = runpy.run_path(str(path), names)[kernel]
    run()
    expected = serial(values)
    np.testing.assert_array_equal(out.to_numpy()[: len(expected)], expected)
    assert "function" in run.inspect().ir
