"""Annotations are evaluated when they are needed, as in Python 3.14."""

import sys

import pytest

LATER = """
import taichi_like as ti
ti.init(ti.cpu)

@ti.func
def doubled(p: Pair) -> Pair:
    return 2 * p

@ti.kernel
def second(p: Pair) -> Real:
    return doubled(p)[1]

try:
    second([1, 2])
except ti.TaichiSyntaxError as error:
    print(error)
Pair, Real = ti.math.vec2, ti.f32
print(second([1, 2]))

kernels = []
for kind in (ti.i32, ti.f32):
    @ti.kernel
    def convert(x: ti.f32) -> kind:
        return ti.cast(x, ti.f32)
    kernels.append(convert)
print([type(convert(1)).__name__ for convert in kernels])
"""


@pytest.mark.parametrize("is_postponed", [True, False])
def test_an_annotation_may_name_a_later_type(run_program, tmp_path, is_postponed):
    if not is_postponed and sys.version_info < (3, 14):
        pytest.skip("this Python evaluates annotations at once")
    (tmp_path / "later.py").write_text("from __future__ import annotations" * is_postponed + LATER)
    output = run_program("import later").stdout
    assert "name 'Pair' is not defined" in output
    assert output.splitlines()[-2:] == ["4.0", "['int', 'float']"]


ENCLOSED = """
import taichi_like as ti
ti.init(ti.cpu)
real = ti.f32

def outer(real):
    def inner():
        @ti.data_oriented
        class Holder:
            @ti.func
            def narrow(self, x):
                y: real = x
                return y

            @ti.kernel
            def through(self, x: real) -> ti.f64:
                if ti.static(True):
                    z: real = self.narrow(x)
                    return z

        return Holder()
    return inner() if NOW else inner

NOW = True
print(outer(ti.f64).through(0.1), outer(ti.f16).through(0.1))
NOW = False
try:
    print(outer(ti.f64)().through(0.1))
except ti.TaichiSyntaxError as error:
    print(error)
"""


@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
def test_an_enclosing_functions_type_is_never_taken_for_a_global(run_program, tmp_path, header):
    (tmp_path / "enclosed.py").write_text(header + ENCLOSED)
    first, second = run_program("import enclosed").stdout.split("\n", 1)
    assert first == "0.1 0.0999755859375"
    if header:
        assert "'real' belongs to an enclosing function" in second
    else:
        assert second == "0.1\n"


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the type statement is newer")
def test_a_type_statement_names_a_type(run_program):
    source = """
        type Wide = ti.f64

        @ti.kernel
        def same(x: Wide) -> Wide:
            y: Wide = x
            return y

        print(same(0.1))
    """
    assert run_program(source).stdout == "0.1\n"
