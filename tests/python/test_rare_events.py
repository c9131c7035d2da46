"""Prints and faults that seldom happen: they keep a loop's lanes, and a GPU is not waited for."""

import numpy as np
import pytest
from loops import LANES, needs_simd, numbered, on_cpu

import taichi_like as ti


def raises(launch, match):
    with pytest.raises(ti.TaichiAssertionError, match=match) as caught:
        launch()
        ti.sync()
    return str(caught.value)


@on_cpu
@needs_simd
@pytest.mark.ti_init(debug=True)
def test_a_print_and_an_assert_leave_a_loop_its_lanes(arch):
    x = numbered(1000)

    @ti.kernel
    def halve():
        for i in x:
            if x[i] < 0:
                print("negative at", i)
            assert x[i] != 700, f"found at {i}"
            x[i] //= 2

    assert halve.inspect().loops[0].lanes == LANES
    raises(halve, "found at 700")


@on_cpu
def test_prints_come_in_the_order_of_the_iterations(arch, capsys):
    x = numbered(300, 1001)

    @ti.kernel
    def show():
        for i, j in x:
            if x[i, j] % 5000 < 3:
                print("at", i, j)
                for k in range(x[i, j] % 5000):
                    print(k)

    show()
    expected = [
        line
        for n in range(300 * 1001)
        if n % 5000 < 3
        for line in [f"at {n // 1001} {n % 1001}", *map(str, range(n % 5000))]
    ]
    assert capsys.readouterr().out.splitlines() == expected


def test_the_prints_of_several_kernels_arrive_in_order_by_the_next_sync(arch, capsys):
    x = numbered(64)

    @ti.kernel
    def find(wanted: int):
        for i in x:
            if x[i] == wanted:
                print("found", i)

    @ti.kernel
    def warn(level: float):
        if level > 1:
            print(f"level {level:.1f}")

    with ti.capture() as step:
        find(5)
        warn(0.5)
        warn(2.5)
    step.replay(2)
    find(9)
    ti.sync()
    assert capsys.readouterr().out == "found 5\nlevel 2.5\n" * 2 + "found 9\n"


@pytest.mark.parametrize("dtype", [ti.i32, ti.u8, ti.i64])
@pytest.mark.parametrize(
    "divide", [lambda a, b: a // b, lambda a, b: a % b, ti.raw_div, ti.raw_mod]
)
def test_an_integer_division_by_zero_raises(arch, dtype, divide):
    x = ti.field(dtype, 40)
    x.fill(4)

    @ti.kernel
    def apply():
        for i in x:
            x[i] = divide(dtype(9), x[i])

    apply()
    x[33] = 0
    assert "in kernel `apply`" in raises(apply, "by zero")


def test_a_zero_divisor_that_is_known_while_compiling_raises_when_it_is_reached(arch):
    @ti.kernel
    def share(n: int) -> int:
        parts, each = 0, -1
        if n > 0:
            each = n // parts
        return each

    assert share(0) == -1
    raises(lambda: share(1), "by zero")


def test_a_quotient_that_is_discarded_is_no_fault(arch):
    counts, means = numbered(50), ti.Vector.field(4, int, 50)

    @ti.kernel
    def average(always: int):
        for i in counts:
            n = counts[i]
            mean = 100 // n
            means[i][0] = ti.select(n != 0, 2 * (100 // n) + 1, -1)
            means[i][1] = (n > 0) & (100 % n == 0)
            if n == 0:
                mean = 7
            means[i][2] = mean
            means[i][3] = ti.select(n > 0 or always, 2 ** (n - 1), 0) if n < 20 else 0

    average(0)
    assert means.to_numpy()[:3].tolist() == [[-1, 0, 7, 0], [201, 1, 100, 1], [101, 1, 50, 2]]
    raises(lambda: average(1), "negative power")


def test_one_and_minus_one_have_negative_powers(arch):
    @ti.kernel
    def power(base: int, exponent: int) -> int:
        return base**exponent

    assert [power(-1, -3), power(-1, -2), power(1, -5)] == [-1, 1, 1]
    raises(lambda: power(2, -1), r"negative power: convert the base with float\(\)")


def test_a_full_list_raises_and_keeps_what_fits(arch):
    items = ti.field(int)
    ti.root.dense(ti.i, 2).dynamic(ti.j, 10, chunk_size=4).place(items)

    @ti.kernel
    def fill(count: int):
        for k in range(count):
            items[0].append(k + 1)

    fill(10)
    ti.sync()
    raises(lambda: fill(3), "list is full: its dynamic node holds 10")
    assert np.sort(items.to_numpy()).tolist() == [list(range(1, 11)), [0] * 10]


@pytest.mark.parametrize("size", [3, 40])
def test_an_entry_out_of_range_reads_as_zero_and_is_not_written(arch, size):
    cells = ti.Matrix.field(2, size, int, 2)
    cells.fill(5)

    @ti.kernel
    def read(k: int) -> ti.types.vector(3, int):
        local = ti.Vector([5] * size)
        return [local[k], (local + 1)[k], cells[0][0, k]]

    @ti.kernel
    def write(k: int):
        local = ti.Vector([5] * size)
        local[k] = 9
        cells[0][0, k] += 1
        cells[1][1, 0] = local.sum() // size

    assert read(size - 1).to_list() == [5, 6, 5]
    assert read(size).to_list() == read(-1).to_list() == [0, 0, 0]
    raises(lambda: write(size), "out of range")
    assert (cells.to_numpy() == 5).all()


@pytest.mark.parametrize(
    "body",
    [
        "while t < end:\n        t += 1",
        "for _ in range(1):\n        u = 0.0\n"
        "        while u < end:\n            u += 1\n        t = u",
        "ti.loop_config(serialize=True)\n"
        "    for _ in range(ti.i64(end * end)):\n        t = t * t + 0.1",
        "for i in range(ti.i64(end * end)):\n"
        "        for j in range(1000):\n            t = ti.sin(t + j)",
        "t = tree(int(ti.log(end) * 4))",
    ],
    ids=["while", "one_iteration", "for", "in_order", "recursion"],
)
def test_ctrl_c_stops_serial_code(run_program, body):
    result = run_program(f"""
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
ti.init(ti.cpu)

@ti.real_func
def tree(depth: int) -> float:
    if depth <= 0:
        return 1.0
    return tree(depth - 1) + tree(depth - 1)

@ti.kernel
def spin(end: float) -> float:
    t = 0.0
    {body}
    return t

first = spin(2)
try:
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    spin(1e9)
except KeyboardInterrupt:
    print("stopped", spin(2) == first)
""")
    assert result.stdout == "stopped True\n"
