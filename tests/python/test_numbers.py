"""Literals are weakly typed, and u1 counts as an integer."""

import math

import numpy as np

import taichi_like as ti

TILT = ti.Vector([0.1, 0.7])
f64 = ti.f64


@ti.func
def times(x, factor):
    return x * factor


def test_a_python_float_keeps_its_digits_beside_an_f64(arch):
    out = ti.field(f64, 16)

    @ti.kernel
    def compute(x: f64, n: int):
        step = 0.1
        out[0] = x * step
        out[1] = times(x, 0.1)
        out[2] = ti.select(n > 0, 0.1, x)
        out[3] = 0.1 if n > 0 else x
        out[4] = x if n < 0 else 0.1
        out[5] = 0.1 if n > 0 else 0
        out[6] = (ti.Vector([0.1, 2]) * x)[0]
        out[7] = (x * TILT).x
        out[8] = ti.cast(0.1, f64)
        out[9] = ti.Vector([0.1, 0.2], f64)[0]
        out[10] += 0.1
        out[11] = ti.math.clamp(x, 0.0, 0.1)
        out[12] = n / 10
        out[13] = ti.Vector([0.3, 0.1])[n]
        out[14] = ti.math.mix(0.0, x, 0.1)
        out[15] = 0.1 * (x * 0.1 == 0.1)

    compute(1, 1)
    assert out.to_numpy().tolist() == [0.1] * 16


def test_functions_and_matrices_of_literals_keep_their_digits(arch):
    @ti.kernel
    def compute(x: f64, n: int) -> tuple[f64, f64, f64, f64, f64]:
        turned = ti.math.rotation2d(0.3) @ ti.Vector([x, 0])
        tiny = ti.Vector([x - 1, 0]).norm(1e-60)
        return turned.y, ti.sin(n * 0.3), (x * 2) ** 0.3, tiny, ti.Vector([n, 0.3]).norm()

    expected = math.sin(0.3), math.sin(0.3), 2**0.3, 1e-30, math.hypot(1, 0.3)
    np.testing.assert_allclose(compute(1, 1), expected, 1e-15)


def test_literal_parts_of_a_system_or_a_rotation_keep_their_digits(arch):
    @ti.kernel
    def compute(x: f64) -> tuple[f64, f64, f64]:
        by_matrix = ti.solve(ti.Matrix([[x, 0], [0, x]]), ti.Vector([0.3, 0.1]))
        by_vector = ti.solve(ti.Matrix([[0.1, 0], [0, 1]]), ti.Vector([x, x]))
        turned = ti.math.rot_by_axis(ti.Vector([0.0, 0.0, 1.0]), 0.3) @ ti.Vector([x, 0, 0, 0])
        return by_matrix.y, by_vector.x, turned.x

    np.testing.assert_allclose(compute(1), [0.1, 10, math.cos(0.3)], 1e-15)


def test_a_type_that_was_asked_for_is_kept(arch):
    @ti.kernel
    def compute(x: f64, y: ti.f32) -> tuple[f64, f64, f64, f64, int]:
        fixed: ti.f32 = 0.0
        fixed += x * 0.1
        return x * ti.f32(0.1), x * ti.cast(0.1, ti.f32), y * 0.1, fixed, ti.u8(255) + 1

    assert compute(1, 1) == (*[float(np.float32(0.1))] * 4, 256)


def test_f32_code_has_no_f64_left_in_it(arch):
    x = ti.field(ti.f32, 64)

    @ti.kernel
    def fill(n: int):
        for i in x:
            position = ti.Vector([i, n]) * 0.1
            for _ in range(n):
                position += 0.5 * position.normalized() if i > 3 else 0.25
            x[i] = position.norm()

    assert "f64" not in fill.inspect(1).ir


def test_comparisons_count_as_integers(arch):
    @ti.kernel
    def compute(a: float) -> tuple[int, int, int, int, int, int]:
        under = ti.Vector([a, a, 1]) < 0
        bit = (a < 0) << 3
        return (a > 0) - (a < 0), (a < 0) + (a < 1), -(a < 0), bit, under.sum(), ~under.z

    assert compute(-2) == (-1, 2, -1, 8, 2, 1)


def test_adding_to_a_true_element_leaves_it_true(arch):
    seen = ti.field(ti.u1, ())

    @ti.kernel
    def mark():
        for i in range(6):
            ti.atomic_add(seen[None], i < 4)

    mark()
    assert seen[None]
