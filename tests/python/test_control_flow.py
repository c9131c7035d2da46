"""Loops, branches, funcs and compile-time evaluation, mostly against the same code in Python."""

import collections
import math

import numpy as np
import pytest

import taichi_like as ti

Array = ti.types.ndarray()


def assert_same_as_python(function, inputs):
    """Runs a pyfunc in a parallel loop, and in Python."""

    @ti.kernel
    def apply(a: Array, out: Array):
        for i in a:
            out[i] = function(a[i])

    a = np.array(inputs, np.int32)
    out = np.zeros(len(a))
    apply(a, out)
    assert out.tolist() == [function(x) for x in inputs]


def test_nested_loops_with_break_and_continue(arch):
    @ti.pyfunc
    def wander(n):
        total = 0
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            if n % 7 == 0:
                continue
            for k in range(n % 9):
                if k == 2:
                    continue
                elif k * k > n:
                    break
                total += k
            if total > 150:
                break
        return total

    assert_same_as_python(wander, range(70))


def test_early_returns_take_their_promoted_type(arch):
    @ti.pyfunc
    def factor(n):
        if n < 2:
            return 0, n
        for divisor in range(2, n):
            if n % divisor == 0:
                return divisor, n / 4
        return n, -1

    @ti.pyfunc
    def search(n):
        while True:
            first, second = factor(n)
            if first != n:
                return first + second
            n += 3

    assert_same_as_python(search, range(1, 50))


def test_ranges_with_steps(arch):
    @ti.pyfunc
    def digest(n):
        total = 0
        for i in range(n % 5 - 2, n // 5 - 6, n % 3 * 3 - 4):
            total = 3 * total + i
        for i in range(10, n % 11, -4):
            total += i
        return total

    assert_same_as_python(digest, range(90))

    @ti.kernel
    def total(begin: ti.i64, end: ti.i64, step: ti.i64) -> ti.i64:
        result = ti.i64(0)
        for i in range(begin, end, step):
            result += i
        return result

    assert total(2**40, 2**40 + 1000, 7) == sum(range(2**40, 2**40 + 1000, 7))
    assert total(0, 10, 0) == 0


def test_ndrange_and_grouped(arch):
    @ti.kernel
    def count(out: Array, end: int) -> int:
        for index in ti.grouped(ti.ndrange((1, end), 3)):
            out[index] = index.sum()
        visited = 0
        ti.loop_config(serialize=True)
        for i, j in ti.ndrange(4, (2, 5)):
            if (i == 1) & (j == 3):
                break
            visited += 1
        for _i, _j in ti.ndrange((3, 1), (5, 2)):
            visited += 100
        return visited

    out = np.zeros((4, 3), np.int32)
    assert count(out, 3) == 4
    assert out.tolist() == [[0, 0, 0], [1, 2, 3], [2, 3, 4], [0, 0, 0]]


def test_the_indices_of_an_ndrange_hide_other_variables(arch):
    visits = ti.field(int, 8)

    @ti.kernel
    def visit(last: int):
        for i in range(2):
            j = 5
            for i, j in ti.ndrange(i + 1, 3):  # noqa: B020
                visits[i] += j
            for last in ti.grouped(ti.ndrange((6, 7))):
                visits[last] += 1
            visits[i + 2] = j
            visits[last] += 10

    visit(7)
    assert visits.to_numpy().tolist() == [6, 3, 5, 5, 0, 0, 2, 20]


@pytest.mark.ti_init(default_ip=ti.i64)
def test_the_indices_of_an_ndrange_follow_default_ip(arch):
    @ti.kernel
    def products(low: ti.i32) -> int:
        total = 0
        for i, j in ti.ndrange((low, low + 1), (70_000, 70_001)):
            total += i * j
            for k in ti.ndrange((low, 70_001)):
                total += k * k
        return total

    assert products(70_000) == 2 * 70_000**2


def test_reductions_are_seen_by_later_code(arch):
    @ti.kernel
    def normalise(a: Array) -> tuple[int, int, int]:
        total, highest, bits = 0, 0, 0
        for i in a:
            total += a[i]
            bits ^= a[i]
            ti.atomic_max(highest, a[i])
        for i in range(highest % 5):
            a[i] = total
        return total, highest, bits

    a = np.random.default_rng(0).integers(0, 999, 50_000, np.int32)
    expected = a.sum(), 998, np.bitwise_xor.reduce(a)
    assert normalise(a) == expected
    assert (a == expected[0]).nonzero()[0].tolist() == [0, 1, 2]


def test_atomics_give_the_old_value(arch):
    cursor = ti.field(ti.i32, shape=())
    slots = ti.field(ti.i32, shape=20_000)
    bins = ti.Vector.field(2, ti.f32, shape=4)

    @ti.kernel
    def deal():
        for i in slots:
            slots[ti.atomic_add(cursor[None], 1)] = i
            bins[i % 4] -= ti.Vector([1, 2])

    deal()
    assert sorted(slots.to_numpy()) == list(range(20_000))
    assert bins.to_numpy().tolist() == [[-5000, -10_000]] * 4


def test_only_outermost_loops_are_parallel(arch):
    x = ti.field(ti.i32, shape=100)

    @ti.func
    def add_one():
        for i in x:
            x[i] += 1

    @ti.kernel
    def run(flag: int):
        for _ in ti.static(range(2)):
            add_one()
        if flag:
            for i in range(1, 100):
                x[i] += x[i - 1]

    assert len(run.inspect(1).loops) == 1  # both calls' loops, fused
    run(1)
    assert x.to_numpy().tolist() == list(range(2, 202, 2))


def test_static_code_runs_while_compiling(arch):
    fields = {name: ti.field(ti.i32, shape=()) for name in "abc"}
    skipped = "b"

    @ti.func
    def factorial(n: ti.template()):
        if ti.static(n == 0):
            return 1
        return n * factorial(n - 1)

    @ti.kernel
    def run(x: int):
        for position, (name, field) in ti.static(enumerate(fields.items())):
            if ti.static(name in skipped):
                continue
            alias = ti.static(field)
            powers = [x**k for k in range(4) if k != position]
            powers[0] += math.comb(4, 2)
            alias[None] = sum(powers) + factorial(4)

    run(2)
    assert [field[None] for field in fields.values()] == [14 + 30, 0, 11 + 30]


def test_arguments_are_copies_and_templates_are_references(arch):
    @ti.func
    def bump(copied, shared: ti.template(), amount: int = 1):
        copied += amount
        shared += amount

    @ti.kernel
    def run() -> tuple[int, int, int, ti.math.ivec2]:
        a, b, c = 0, 0, 5
        v = ti.Vector([0, 0])
        bump(a, b)
        bump(shared=v[1], copied=v, amount=2.9)
        for each in ti.static((c,)):
            each *= 2
        return a, b, c, v

    *scalars, v = run()
    assert (scalars, v.to_list()) == ([0, 1, 10], [0, 2])


def test_containers_hold_copies(arch):
    Pair = collections.namedtuple("Pair", "first second")

    @ti.kernel
    def run() -> tuple[int, int, int, int]:
        n = 1
        listed, keyed, named = [n], {"n": n}, Pair(n, 2)
        n = 5
        named = Pair(named.second, named.first)
        return listed[0], keyed["n"], named.first, named.second

    assert run() == (1, 1, 2, 1)


def test_print(arch, capsys):
    @ti.kernel
    def report(n: int, x: float):
        print("n:", n, x, True, [n, 0.5], ti.Matrix([[n, 2], [3, 4]]))
        print(f"{x:.2f}|{n:4d}|{ti.Vector([x, 2]):.1e}|{1.5}", "100%", sep=" ~ ", end="!\n")
        print("{1} {0:03} {name}".format(n, "first", name=x), "%d%%" % n)  # noqa: UP031

    report(7, 0.25)
    ti.sync()
    assert capsys.readouterr().out.splitlines() == [
        "n: 7 0.250000 1 [7, 0.500000] [[7, 2], [3, 4]]",
        "0.25|   7|[2.5e-01, 2.0e+00]|1.5 ~ 100%!",
        "first 007 0.250000 7%",
    ]


def test_formats_follow_the_type(arch, capsys):
    @ti.kernel
    def show(wide: ti.f64, count: ti.u8):
        print(f"{wide:e} {wide:.1f} {count:03x}", ti.Struct(at=[wide > 0, count], size=0.5))

    show(0.25, 255)
    assert capsys.readouterr().out == "2.500000000000e-01 0.2 0ff {at: [1, 255], size: 0.500000}\n"


def test_every_way_to_text_shows_a_run_time_value(arch, capsys):
    @ti.kernel
    def show(n: int):
        point = ti.Struct(x=n)
        print("n=" + str(n), str([n]), format(n, "03d"), str(1.5), sep=None, end=None)
        print({"n": n}, {"n": 1}, f"{point!r}", "{!s}".format(point), "%s" % point)  # noqa: UP031, UP032
        print("<%s>" % f"{n}", f"{str(n)!s}")  # noqa: UP031

    show(7)
    ti.sync()
    assert capsys.readouterr().out.splitlines() == [
        "n=7 [7] 007 1.5",
        "{n: 7} {'n': 1} {x: 7} {x: 7} {x: 7}",
        "<7> 7",
    ]


def test_loops_stay_parallel_in_a_branch_that_constant_variables_choose(arch):
    x = ti.field(int, 3)

    @ti.func
    def add(mode, weights):
        if mode == 1 and weights[1] > 0.5:
            for i in x:
                x[i] += 1
        else:
            for i in x:
                x[i] += 10

    @ti.kernel
    def choose():
        mode = 0
        weights = ti.Vector([0.0, 0.25])
        add(mode, weights)
        mode = mode + 1
        add(mode, weights)
        weights[1] *= 4
        add(mode, weights)

    choose()
    assert x.to_numpy().tolist() == [21, 21, 21]


def test_only_a_plain_test_of_a_constant_makes_a_range_parallel(arch):
    x = ti.field(int, 5000)

    @ti.func
    def number(mode: int):
        if mode != -1:
            for i in range(x.shape[0]):
                x[i] = i

    @ti.kernel
    def plain():
        number(1)

    @ti.kernel
    def compound():
        mode = 1
        if mode == 0 or mode == 1:
            for i in range(1, x.shape[0]):
                x[i] += x[i - 1]

    assert (len(plain.inspect().loops), len(compound.inspect().loops)) == (1, 0)
    plain()
    compound()
    assert x[4999] == sum(range(5000))


@pytest.mark.parametrize("given", [0, 1])
def test_a_variable_that_may_have_changed_is_no_constant(arch, given):
    @ti.func
    def set_unless(target: ti.template(), stops):
        if target == 0:
            pass
        if stops:
            return
        target = 1

    @ti.kernel
    def changes(n: int) -> ti.types.vector(6, int):
        in_branch, in_loop, in_func, updated, carried = 0, 0, 0, 0, 0
        entries, seen = ti.Vector([0, 0]), ti.Vector([0] * 6)
        if n:
            in_branch = 1
        for _ in range(n):
            in_loop = 1
        set_unless(in_func, not n)
        updated += n
        entries[n] = 1
        rounds = 0
        while rounds <= n:
            if carried:
                seen[5] = 1
            carried = 1
            rounds += 1
        for k, changed in ti.static(enumerate([in_branch, in_loop, in_func, updated, entries[1]])):
            if changed:
                seen[k] = 1
        return seen

    assert changes(given).to_list() == [given] * 6


@pytest.mark.parametrize(("mode", "expected"), [(0, [1, 1, 1]), (1, [0, 2, 4]), (2, [3, 3, 0])])
def test_loops_stay_parallel_in_a_branch_that_python_values_choose(arch, mode, expected):
    x = ti.field(int, 3)

    @ti.func
    def spread():
        for i in x:
            x[i] = 2 * i

    @ti.kernel
    def choose():
        if mode == 0:
            for i in range(3):
                x[i] = 1
        elif mode < 2 and x.shape[0] > 1:
            spread()
        else:
            for i, _ in ti.ndrange(3, 1):
                if i == 2:
                    break
                x[i] = 3

    choose()
    assert x.to_numpy().tolist() == expected
    assert len(choose.inspect().loops) == (mode < 2)


def test_a_side_that_never_runs_may_name_a_missing_entry(arch):
    weights = ti.Vector([10, 100])

    @ti.kernel
    def padded(flat: ti.math.vec2) -> ti.math.vec3:
        return ti.Vector([flat[k] * weights[k] if k < 2 else -1 for k in range(3)])

    assert padded([1, 2]).to_list() == [10, 200, -1]
