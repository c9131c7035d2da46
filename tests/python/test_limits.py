"""A kernel that would never finish compiling, or running, can be got out of."""

import math
import sys

import pytest

import taichi_like as ti

PREAMBLE = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
x = ti.field(float, 4)

@ti.func
def endless(a):
    return endless(a) + 1

@ti.func
def doubling(n: ti.template(), a):
    if ti.static(n == 0):
        return a
    return doubling(n - 1, a) + doubling(n - 1, a)

@ti.func
def search(a):
    for k in ti.static(range(5000)):
        if a == k:
            return k
    return -1

@ti.kernel
def run():
    {body}

try:
    run()
except ti.TaichiCompilationError as error:
    print(error)
x[0] = 1
"""


@pytest.mark.parametrize(
    ("body", "limit"),
    [
        ("for i, j in ti.static(ti.ndrange(10**9, 10**9)): pass", "200000 unrolled"),
        ("x[0] = len([k for k in range(10**12)])", "200000 unrolled"),
        ("x[0] = doubling(60, 1)", "200000 unrolled"),
        (
            "x[0] = endless(1)",
            "Python's recursion limit: funcs are inlined, so a recursion must end",
        ),
        ("x[0] = ti.Matrix.zero(float, 10**5, 10**5)[0, 0]", "at most 1048576 entries"),
        ("x[0] = ti.Matrix.diag(10**5, 1.0)[0, 0]", "at most 1048576 entries"),
        ("m = ti.Matrix.one(float, 300, 300) * x[0]; x[1] = (m @ m)[0, 0]", "2000000 operations"),
    ],
)
def test_a_limit_is_named_with_the_users_line(run_program, body, limit):
    output = run_program(PREAMBLE.format(body=body)).stdout
    assert limit in output
    assert body in output


def test_thousands_of_early_exits_are_refused_with_their_line(run_program):
    output = run_program(PREAMBLE.format(body="x[0] = search(x[1])")).stdout
    assert "limit of 4000 nested branches" in output
    assert "program.py:" in output


ROUNDS = 60  # of steps that use a value twice, so that 2^60 ways lead through them


def test_a_reduction_at_a_hashed_index_compiles(arch):
    sums = ti.field(int, 64)

    @ti.kernel
    def run(seed: int):
        for i in range(100):
            place = seed
            for k in ti.static(range(ROUNDS)):
                place ^= (place >> 3) + k
            sums[place % 64] += i

    run(12345)
    place = 12345
    for k in range(ROUNDS):
        place ^= (place >> 3) + k
    assert sums[place % 64] == sums.to_numpy().sum() == 4950


def test_conditions_that_share_their_terms_compile(arch):
    x = ti.field(int, 100)

    @ti.func
    def is_no_square(value):
        a, b = value >= 0, value < 90
        for k in ti.static(range(ROUNDS)):
            a = a & b & (value != k * k)
            b = b & a
        return b

    @ti.kernel
    def run():
        for i in x:
            value = i
            while is_no_square(value):
                value += 1
            if is_no_square(i):
                x[i] = value

    run()
    expected = [min(math.ceil(i**0.5) ** 2, 90) * (i < 90 and i**0.5 % 1 > 0) for i in range(100)]
    assert x.to_numpy().tolist() == expected


def test_many_local_tables_fit_a_small_stack(run_program):
    run_program("""
        import threading
        ti.init(ti.cpu, cpu_max_num_threads=1)
        x = ti.field(int, 64)

        @ti.func
        def look_up(place):
            table = ti.Vector.zero(ti.f64, 1000)
            table[place] = 1
            return int(table[place * 21 % 1000])

        @ti.kernel
        def run():
            for i in x:
                for k in ti.static(range(50)):
                    x[i] += look_up(i + k)

        threading.stack_size(1 << 20)
        thread = threading.Thread(target=run)
        thread.start()
        thread.join()
        assert x.to_numpy().tolist() == [1] * 64
    """)


@ti.func
def nested(depth: ti.template()):
    if ti.static(depth == 0):
        return 0
    return nested(depth - 1) + 1


def test_calls_nest_deeply(arch):
    @ti.kernel
    def run() -> int:
        return nested(DEPTH)

    assert run() == DEPTH


def test_a_deep_recursion_that_ends_is_told_a_remedy_that_works(arch):
    @ti.kernel
    def run() -> int:
        return nested(150)

    with pytest.raises(ti.TaichiCompilationError) as raised:
        run()
    assert "sys.setrecursionlimit" in str(raised.value).splitlines()[-1]
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    try:
        assert run() == 150
    finally:
        sys.setrecursionlimit(usual)


DEPTH = 80
LONG_LOOP = """
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
ti.init(cpu_max_num_threads={threads})
bins = ti.field(ti.i32, 64)

@ti.kernel
def count(n: int, rounds: int):
    for i in range(n):
        x = 0.0
        for _ in range(rounds):
            x = ti.sin(x + i)
        bins[int(x * 30) + 32] += 1

count(1, 1)
bins.fill(0)
{handler}
threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    count({n}, 1000)
except KeyboardInterrupt:
    print("interrupted")
print(bins.to_numpy().sum())
bins.fill(0)
count(1000, 1)
assert bins.to_numpy().sum() == 1000
"""


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_a_long_loop_and_leaves_the_runtime_usable(run_program, threads):
    result = run_program(LONG_LOOP.format(threads=threads, n=10**8, handler=""))
    word, done = result.stdout.split()
    assert word == "interrupted"
    assert int(done) < 10**8


ONE_THREAD_LOOP = """
import os, signal, threading
import numpy as np
signal.signal(signal.SIGINT, signal.default_int_handler)
ti.init(deterministic=True)
n = 1 << 20
x, sums = np.zeros(n + 1, np.int32), ti.field(float)
ti.root.pointer(ti.i, 4).dense(ti.i, 16).place(sums)

@ti.kernel
def walk(done: ti.types.ndarray(), other: ti.types.ndarray(), rounds: int):
    for i in range(n):
        y = 0.0
        for _ in range(rounds):
            y = ti.sin(y + i)
        {statement}
        done[i] = 1

walk(x, {other}, 0)
x[:] = 0
threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    walk(x, {other}, 10_000)
except KeyboardInterrupt:
    print(x[n - 1])
"""


@pytest.mark.parametrize(
    ("statement", "other"), [("sums[i % 64] += y", "x.copy()"), ("other[i] = int(y + 2)", "x[1:]")]
)
@pytest.mark.heavy
def test_ctrl_c_stops_a_parallel_loop_that_one_thread_must_run(run_program, statement, other):
    assert run_program(ONE_THREAD_LOOP.format(statement=statement, other=other)).stdout == "0\n"


@pytest.mark.heavy
def test_a_handler_of_the_programs_own_gets_a_whole_loop(run_program):
    handler = "signal.signal(signal.SIGINT, lambda *_: print('handled'))"
    result = run_program(LONG_LOOP.format(threads=2, n=10**6, handler=handler))
    assert result.stdout.split() == ["handled", "1000000"]
