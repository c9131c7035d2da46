"""Misuse that C++ can tell is a compile-time error, which gives the remedy and the user's line."""

import re

PROGRAM = """\
#include <taichi_like/taichi_like.h>
using namespace taichi_like;
extern Context context;
extern Field<float, 2> plane;
extern Field<vec2> points;
extern Array<const float> constants;
extern Expr<float> f;
extern Expr<int> i;
extern Expr<vec2> v2;
extern Expr<vec3> v3;
extern Expr<mat2> m2;
extern Var<int> count;
extern Var<bool> flag;
extern Var<unsigned char> level;
"""

REFUSALS = {
    "if (f > 0) count = 1;": "cannot decide a plain if",
    "while_(i, [] {});": "write [&] { return test; }",
    "plane[i] = 1;": "wrong rank: give one index",
    "points(i, i) = 1;": "wrong rank: give one index",
    "Field<int, 3>(context, {4, 4});": "wrong rank: give one number",
    "parallel_for(plane, [](auto, auto, auto) {});": "wrong rank: the body of a loop",
    "points[f] = 1;": "an index is an integer",
    "serial_for(f, [](auto) {});": "the bounds of a loop are integers",
    "serial_for(4, [](auto k) { return k; });": "the body of a loop returns nothing",
    "auto copy = f; copy = 2;": "declare it as a Var",
    "i += 1;": "declare this value as a Var",
    "auto element = points[i]; element = 0;": "a named element is a copy",
    "constants[i] += 1;": "only a Var or an element",
    "count = f;": "write cast<int>(value)",
    "flag += 1;": "would wrap around at 2",
    "flag &= i;": "meets only another bool",
    "atomic_min(level, i);": "would wrap before it is compared",
    "points[i] = v3;": "shape is not that of its target",
    "v2 + v3;": "the operands' shapes differ",
    "m2 * v3;": "as many columns on the left",
    "m2[0];": "a matrix takes (row, column)",
    "if_(v2 > 0, [] {});": "use all(), any() or select()",
    "sqrt(i);": "this function takes floats",
    "f & 1;": "takes integers or bools",
    "svd(Expr<mat4>(1));": "a 2x2 or 3x3 matrix",
    "Kernel(context, [](float) {});": "a kernel's parameter is an Expr<T>",
    "Kernel<void()>(context, [] { return f; });": "its signature says void",
}


def test_each_misuse_is_refused_with_its_remedy(compile_cpp):
    assert compile_cpp("-fsyntax-only", "-xc++", "-", source=PROGRAM).returncode == 0
    # One run serves all, as each case fails in an instance of its own.
    cases = [f"void case_{k}() {{ {code} }}" for k, code in enumerate(REFUSALS)]
    options = ["-fsyntax-only", "-xc++", "-"]
    if "clang" in compile_cpp("--version").stdout:
        options.append("-ferror-limit=0")
    messages = compile_cpp(*options, source=PROGRAM + "\n".join(cases)).stderr
    errors = "\n".join(re.findall(r"error: static assertion failed.*", messages))
    for line, (code, remedy) in enumerate(REFUSALS.items(), PROGRAM.count("\n") + 1):
        assert remedy in errors, code
        assert f"<stdin>:{line}:" in messages, code
