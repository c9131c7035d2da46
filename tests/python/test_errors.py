"""Each mistake is shown at the user's own line, and leaves the runtime usable."""

import math
import re
import runpy
import sys
import textwrap

import numpy as np
import pytest

import taichi_like as ti

PROGRAM = """\
import math
import numpy as np
import taichi_like as ti
x = ti.field(float, shape=(4, 4))
table = [1, 2]
kept = []

@ti.func
def forever(n):
    return forever(n)

@ti.func
def sometimes(n):
    if n > 0:
        return n

@ti.kernel
def faulty(n: int, f: float, v: ti.math.vec3):
{body}
"""
FIRST_LINE = PROGRAM.splitlines().index("{body}") + 1


@pytest.mark.parametrize(
    ("body", "error", "words"),
    [
        ("a = f & 1", ti.TaichiTypeError, "'&' takes integers, not f32"),
        ("a = ti.sin(n)", ti.TaichiTypeError, "convert the value with float"),
        ("a = v + v.xy", ti.TaichiTypeError, "a vector of 3 with a vector of 2"),
        ("a = v @ ti.math.mat2(1)", ti.TaichiTypeError, "3 columns must match the right's 2 rows"),
        ("a = 0x80000000", ti.TaichiTypeError, "does not fit in i32"),
        ("a = 1.0\na = v", ti.TaichiTypeError, "keeps its first shape"),
        ("x[f, 0] = 1", ti.TaichiTypeError, "an index of 'x' must be an integer"),
        ("a = f + x", ti.TaichiTypeError, "index it"),
        ("a = table[n]", ti.TaichiTypeError, "ti.static"),
        ("a = math.sqrt(f)", ti.TaichiTypeError, "ti's own function"),
        ("a = np.sqrt(f)", ti.TaichiTypeError, "ti's own function"),
        ("a = divmod(n, 2)", ti.TaichiTypeError, "'run-time value' and 'int'"),
        ("a = super().step()", ti.TaichiCompilationError, r"write super\(TheClass, self\)"),
        ("a = [k for k in range(n)]", ti.TaichiTypeError, "known while compiling"),
        ("if v > 0: pass", ti.TaichiSyntaxError, r"use \.all\(\) or \.any\(\)"),
        ("if ti.static(n > 0): pass", ti.TaichiTypeError, "run-time value"),
        ("for a in table: pass", ti.TaichiTypeError, r"write ti.static\(...\)"),
        ("print(f'{n:.2f}')", ti.TaichiTypeError, "does not suit i32"),
        ("a = ti.svd(ti.math.mat4(1))", ti.TaichiTypeError, "from 2x2 to 3x3"),
        ("x[0] = 1", ti.TaichiIndexError, "'x' takes 2 indices, not 1"),
        ("a = v[3]", ti.TaichiIndexError, "index 3 is out of range for a vector of 3"),
        ("a = v[:-1]", ti.TaichiSyntaxError, "negative indices"),
        ("a = tabel[0]", ti.TaichiNameError, "did you mean 'table'"),
        ("if n: a = 1\nb = a", ti.TaichiNameError, "declare it earlier"),
        ("n = 1", ti.TaichiSyntaxError, "read-only"),
        ("a = v.w", ti.TaichiSyntaxError, "its entries are 'xyz'"),
        ("a = ti.Vector(range(10**12))", ti.TaichiTypeError, "at most 1048576 entries"),
        ("a = ti.Matrix([range(10**12)])", ti.TaichiTypeError, "at most 1048576 entries"),
        ("a = ti.types.vector(10**9, float)(f)", ti.TaichiTypeError, "at most 1048576 entries"),
        ("a = ti.types.vector(dtype=float)(f)", ti.TaichiTypeError, "no fixed shape"),
        ("a = [*range(10**12)]", ti.TaichiSyntaxError, "at most 1048576 values"),
        ("a, b = iter(int, 1)", ti.TaichiSyntaxError, "at most 1048576 values"),
        ("print('%(n)d' % {'n': n})", ti.TaichiSyntaxError, "by position"),
        ("a, b = v", ti.TaichiSyntaxError, "3 values cannot go to 2"),
        ("for i in x: pass", ti.TaichiSyntaxError, "ti.grouped"),
        ("for i in range(n):\n    break", ti.TaichiSyntaxError, "serialize=True"),
        ("if n:\n    for i, j in x: pass", ti.TaichiSyntaxError, "top of the kernel"),
        ("for i in ti.static(table):\n    if n: break", ti.TaichiSyntaxError, "unrolled"),
        ("if n: ti.static(kept.append(f + 1))\na = kept[0]", ti.TaichiSyntaxError, "has ended"),
        ("return n", ti.TaichiSyntaxError, "needs an annotation"),
        ("a = sometimes(n)", ti.TaichiSyntaxError, "without returning"),
        ("faulty(n, f, v)", ti.TaichiSyntaxError, "make the callee a @ti.func"),
        ("x.to_numpy()", ti.TaichiSyntaxError, "call it from Python"),
        ("ti.init()", ti.TaichiSyntaxError, "ti.init cannot run inside a kernel"),
        ("ti.reset()", ti.TaichiSyntaxError, "ti.reset cannot run inside a kernel"),
        ("import os", ti.TaichiSyntaxError, r"statement \(Import\)"),
        ("a = forever(n)", ti.TaichiCompilationError, "recursion must end"),
        ("a = 1 / 0", ti.TaichiCompilationError, "ZeroDivisionError"),
        ("ti.static_assert(len(table) == 3, 'short')", ti.TaichiCompilationError, "short"),
    ],
)
def test_mistake(arch, tmp_path, body, error, words):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM.format(body=textwrap.indent(body, "    ")))
    faulty = runpy.run_path(str(path))["faulty"]
    with pytest.raises(error, match=words) as caught:
        faulty(1, 2.0, [1, 2, 3])
    line = FIRST_LINE + body.count("\n")
    shown = f'File "{path}", line {line}, in faulty:\n    {body.splitlines()[-1].strip()}\n'
    assert shown in str(caught.value)
    assert len(caught.traceback) == 1 and caught.value.__context__ is None

    @ti.kernel
    def sound() -> int:
        return 42

    assert sound() == 42


def test_the_chain_of_calls_is_shown(arch):
    def helper(angle):
        return math.cos(angle)

    @ti.func
    def inner(angle):
        return 2 * helper(angle)

    @ti.kernel
    def outer(angle: float):
        print("é", inner(angle))

    with pytest.raises(ti.TaichiTypeError) as caught:
        outer(1.0)
    assert re.sub(r'File ".*test_errors.py", line \d+, ', "", str(caught.value)).splitlines()[
        1:-1
    ] == [
        "in outer:",
        '    print("é", inner(angle))',
        "               ^^^^^^^^^^^^",
        "in inner:",
        "    return 2 * helper(angle)",
        "               ^^^^^^^^^^^^^",
        "in helper:",
        "    return math.cos(angle)",
    ]


@ti.kernel
def checked(a: ti.types.ndarray(), i: int, entry: int, exponent: int) -> int:
    assert i != 1, f"i must not be {i}"
    return a[i] + ti.Vector([10, 20])[entry] + 2**exponent


@pytest.mark.ti_init(debug=True)
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((1, 0, 0), "i must not be 1"),
        ((7, 0, 0), "7"),
        ((0, 2, 0), "index 2 is out of range for a vector of 2"),
        ((0, 0, -3), "negative power"),
    ],
)
def test_debug_mode_checks_at_run_time(arch, arguments, words):
    a = np.zeros(3, np.int32)
    with pytest.raises(ti.TaichiAssertionError, match=words) as caught:
        checked(a, *arguments)
    assert "test_errors.py" in str(caught.value)
    assert checked(a, 0, 1, 2) == 24


def test_assertions_do_nothing_outside_debug_mode(arch):
    assert checked(np.zeros(3, np.int32), 1, 0, 0) == 11


def test_bad_definitions():
    with pytest.raises(ti.TaichiSyntaxError, match="'n' needs an annotation"):

        @ti.kernel
        def unannotated(n):
            pass

    with pytest.raises(ti.TaichiSyntaxError, match="cannot be annotated with <class 'str'>"):

        @ti.kernel
        def worded(n: str):
            pass

    @ti.func
    def inner():
        pass

    with pytest.raises(ti.TaichiSyntaxError, match="only from a kernel"):
        inner()


def test_missing_source_is_explained(arch):
    scope = {"ti": ti}
    exec("@ti.kernel\ndef hidden():\n    pass", scope)
    with pytest.raises(ti.TaichiSyntaxError, match="source of hidden cannot be found"):
        scope["hidden"]()


@pytest.mark.parametrize("decorator", ["func", "real_func"])
def test_an_endless_recursion_is_named_under_any_recursion_limit(run_program, decorator):
    program = f"""
        import sys
        sys.setrecursionlimit(10**6)

        @ti.{decorator}
        def deeper(level: ti.template(), n: int):
            if n > 0:
                deeper(level + 1, n - 1)

        @ti.kernel
        def run(n: int):
            deeper(0, n)

        try:
            run(3)
        except ti.TaichiCompilationError as error:
            print(error)
    """
    message = run_program(program).stdout
    assert "recursion must end while compiling" in message
    # Python 3.12 has a fixed limit of its own on calls through C, which may come first.
    is_pythons = sys.version_info[:2] == (3, 12) and "Python's recursion limit" in message
    assert is_pythons or "the limit of 1000 levels" in message


@pytest.mark.parametrize(
    ("use", "feature"),
    [(lambda: ti.Mesh.TriMesh(), "meshes"), (lambda: ti.aot.Module(), "ahead-of-time")],
)
def test_an_unbuilt_feature_is_named(use, feature):
    with pytest.raises(NotImplementedError, match=feature):
        use()
