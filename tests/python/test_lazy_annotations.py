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
