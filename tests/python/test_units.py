"""Lengths, directions and inverses that fit their type, though a square or determinant does not."""

import numpy as np
import pytest

import taichi_like as ti


@pytest.mark.parametrize(
    ("dtype", "unit"), [(ti.f16, 500), (ti.i8, -25), (ti.u8, 50), (ti.i32, 10**8), (ti.i64, 10**15)]
)
def test_narrow_vectors_are_squared_in_a_wider_type(arch, dtype, unit):
    v = ti.Vector.field(3, dtype, ())
    v[None] = [3 * unit, 0, 4 * unit]

    @ti.kernel
    def measure() -> tuple[float, float, float]:
        return v[None].norm(), 1 / v[None].norm_inv(), abs(v[None].normalized().z)

    np.testing.assert_allclose(measure(), [5 * abs(unit), 5 * abs(unit), 0.8], 1e-6)


@pytest.mark.parametrize(("dtype", "digits"), [(np.float32, 36), (np.float64, 300)])
def test_a_direction_does_not_depend_on_the_units(arch, dtype, digits):
    @ti.kernel
    def normalize(v: ti.types.ndarray(ti.types.vector(3, ti.f32 if digits == 36 else ti.f64))):
        for i in v:
            v[i] = v[i].normalized()

    v = np.outer(np.logspace(-digits, digits, 99), [2, -3, 6]).astype(dtype)
    normalize(v)
    np.testing.assert_allclose(v, np.tile([2, -3, 6], (99, 1)) / 7, 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize(("dtype", "digits"), [(ti.f32, 35), (ti.f64, 300)])
def test_an_inverse_does_not_depend_on_the_units(arch, size, dtype, digits):
    units = np.logspace(-digits, digits, 51)[:, None, None]
    plain = 3 * np.eye(size) + np.random.default_rng(size).uniform(0.3, 0.9, (size, size))
    cells = ti.Matrix.field(size, size, dtype, len(units))
    cells.from_numpy(units * plain)

    @ti.kernel
    def invert():
        for i in cells:
            cells[i] = cells[i].inverse()

    invert()
    np.testing.assert_allclose(cells.to_numpy() * units - np.linalg.inv(plain), 0, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_a_solution_does_not_depend_on_the_units(arch, unit):
    @ti.kernel
    def solved(unit: float) -> ti.math.vec3:
        return ti.solve(
            unit * ti.math.mat3(2, 1, 0, 1, 3, 1, 0, 1, 4), unit * ti.Vector([4, 10, 14])
        )

    np.testing.assert_allclose(solved(unit).to_list(), [1, 2, 3], 1e-5)


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_complex_quotients_and_roots_do_not_depend_on_the_units(arch, unit):
    vec2 = ti.math.vec2

    @ti.kernel
    def compute(a: vec2, b: vec2) -> tuple[vec2, vec2, vec2, vec2]:
        return ti.math.cdiv(a, b), ti.math.cinv(b), ti.math.csqrt(b), ti.math.clog(b)

    a, b = unit * (1 + 2j), unit * (3 + 4j)
    got = [complex(*pair) for pair in compute([a.real, a.imag], [b.real, b.imag])]
    np.testing.assert_allclose(got, [a / b, 1 / b, np.sqrt(b), np.log(b)], 1e-5)
