import re

import numpy as np
import pytest
from loops import on_x86

import taichi_like as ti
from taichi_like.math import ivec2

Span = ti.types.struct(ends=ivec2, depth=ti.i8)


@ti.real_func
def choose(n: int, k: int) -> int:
    if k == 0 or k == n:
        return 1
    return choose(n - 1, k - 1) + choose(n - 1, k)


@ti.real_func
def is_even(n: int) -> bool:
    if n == 0:
        return True
    return is_odd(n - 1)


@ti.real_func
def is_odd(n: int) -> bool:
    if n == 0:
        return False
    return is_even(n - 1)


def test_recursion_in_a_parallel_loop(arch):
    row, parity = ti.field(int, shape=9), ti.field(int, shape=9)

    @ti.kernel
    def fill():
        for k in row:
            row[k] = choose(8, k)
            parity[k] = is_even(k)

    fill()
    assert row.to_numpy().tolist() == [1, 8, 28, 56, 70, 56, 28, 8, 1]
    assert parity.to_numpy().tolist() == [1, 0] * 4 + [1]


def test_structs_tuples_and_templates_pass_through_recursion(arch):
    @ti.real_func
    def total(values: ti.template(), span: Span) -> tuple[float, Span]:
        first, end = span.ends
        if end - first == 1:
            return values[first], span
        middle = (first + end) // 2
        left, _ = total(values, Span([first, middle], span.depth + 1))
        right, last = total(values, Span([middle, end], span.depth + 1))
        return left + right, last

    a, b = ti.field(int, shape=8), ti.field(float, shape=8)
    a.from_numpy(np.arange(8))
    b.fill(0.5)

    @ti.kernel
    def both() -> tuple[float, Span]:
        return total(a, Span([0, 8]))[0] + total(b, Span([0, 8]))[0], total(a, Span([0, 8]))[1]

    value, last = both()
    assert (value, last.to_dict()) == (32, {"ends": [7, 8], "depth": 3})


def test_references_through_recursion(arch):
    @ti.real_func
    def count_nodes(depth: int, count: ti.ref(int)):
        count += 1
        if depth > 0:
            count_nodes(depth - 1, count)
            count_nodes(depth - 1, count)

    @ti.real_func
    def factorial(n: int, result: ti.ref(int)):
        below = 1
        if n > 1:
            factorial(n - 1, below)
        result = n * below  # noqa: F841

    hits = ti.field(int, shape=())

    @ti.kernel
    def run(n: int) -> ivec2:
        for _ in range(100):
            count_nodes(2, hits[None])
        found = ivec2(0)
        count_nodes(n, found[0])
        factorial(n, found[1])
        return found

    assert run(5).to_list() == [63, 120]
    assert hits[None] == 700


def test_arguments_are_copies_and_loops_are_serial(arch):
    @ti.real_func
    def first_multiple(start: int, of: float) -> int:
        for _ in range(100):
            if start % int(of) == 0:
                break
            start += 1
        return start

    @ti.kernel
    def run() -> ivec2:
        start = 15
        return [first_multiple(start, 7), start]

    assert run().to_list() == [21, 15]


def test_endless_recursion_raises_and_the_runtime_lives_on(arch):
    @ti.kernel
    def binomial(n: int, k: int) -> int:
        return choose(n, k)

    with pytest.raises(ti.TaichiAssertionError, match=r"(?s)cuda_stack_limit.*in choose"):
        binomial(3, 5)
    assert binomial(5, 3) == 10


def test_mistakes_are_explained(arch):
    with pytest.raises(ti.TaichiSyntaxError, match="'x' needs an annotation"):
        ti.real_func(_unannotated)

    @ti.real_func
    def silent(x: int):
        return x

    @ti.real_func
    def bump(x: ti.ref(ti.f64)):
        x += 1

    @ti.kernel
    def call(function: ti.template()):
        value = 1
        function(value)

    with pytest.raises(ti.TaichiSyntaxError, match="needs an annotation, as in"):
        call(silent)
    with pytest.raises(ti.TaichiTypeError, match="'x' of bump takes a variable of f64"):
        call(bump)


def _unannotated(x):
    pass


def test_a_compile_error_shows_the_way_through_methods_and_real_funcs(arch):
    @ti.dataclass
    class Cell:
        heat: float

        @ti.func
        def bits(self):
            return self.heat & 1

    @ti.real_func
    def probe(cell: Cell) -> int:
        return cell.bits()

    @ti.kernel
    def run():
        probe(Cell())

    with pytest.raises(ti.TaichiTypeError) as caught:
        run()
    assert re.findall(r"line \d+, in (\w+):", str(caught.value)) == ["run", "probe", "bits"]
    assert len(caught.traceback) == 1


@pytest.mark.ti_archs("cpu")
@on_x86
def test_a_large_frame_is_probed_before_anything_is_computed(arch):
    """The probing loop overwrites r11, even where that holds a value such as a row's length."""

    @ti.real_func
    def gcd(a: int, b: int) -> int:
        if b == 0:
            return a
        return gcd(b, a % b)

    @ti.kernel
    def run(x: ti.types.ndarray(), n: int):
        for i, j in ti.ndrange(5, (1, n)):
            x[i, j] = gcd(i, j)

    x = np.zeros((5, 31), np.int32)
    run(x, 31)
    assert np.array_equal(x[:, 1:], np.gcd.outer(range(5), range(1, 31)))
    assert not x[:, 0].any()
    before_probing = run.inspect(x, 31).assembly.partition("movq\t%rsp, %r11")[0]
    before_probing = before_probing.replace("\tmovq\t%rsp, %rbp", "")
    assert set(re.findall(r"^\t([a-z]+)\t", before_probing, re.MULTILINE)) == {"pushq"}
