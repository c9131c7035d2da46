"""Fast math keeps exact results exact, and gives an expression the same bits wherever it stands."""

import numpy as np
import pytest
from loops import WIDTHS

import taichi_like as ti

Array = ti.types.ndarray()
COUNT = 333


def noise(dtype=np.float32, count=3):
    return np.random.default_rng(5).uniform(0.1, 50, (count, COUNT)).astype(dtype)


@ti.kernel
def evaluate(formula: ti.template(), serial: ti.template(), x: Array, out: Array):
    ti.loop_config(serialize=serial)
    for i in range(out.shape[0]):
        out[i] = formula(x[0, i], x[1, i], x[2, i])


def everywhere(arch, formula, x):
    """The formula's values, which must be the same in each kind of loop and at each width."""
    results = []
    for simd in WIDTHS if arch == ti.cpu else ["auto"]:
        ti.init(arch, enable_fallback=False, cpu_simd=simd)
        for serial in (False, True):
            results.append(np.empty_like(x[0]))
            evaluate(formula, serial, x, results[-1])
            assert results[-1].tobytes() == results[0].tobytes(), (simd, serial)
    return results[0]


@ti.func
def cancellations(a, b, twin):
    u, v = ti.Vector([a, b, a + b]), ti.Vector([twin, b, twin + b])
    square = twin * twin
    scalars = ti.Vector([a * a - twin * twin, a * a - square, a * b + -twin * b, a**2 + -twin * a])
    vectors = ti.Vector([u.cross(v).norm(), u.dot(v) - u.norm_sqr(), u.dot([0, v.z, -v.y])])
    singular = ti.Matrix([[a, b], [twin, b]])
    return abs(scalars).max() + abs(vectors).max() + abs(singular.determinant())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_products_cancel(arch, dtype):
    x = noise(dtype)
    x[2] = x[0]
    assert not everywhere(arch, cancellations, x).any()


def test_the_fraction_of_a_product_is_never_negative(arch):
    @ti.func
    def fraction(a, b, c):
        return a * b - ti.floor(a * b)

    x = noise()
    x[0] = np.arange(1, COUNT + 1) / x[1]
    product = x[0] * x[1]
    np.testing.assert_array_equal(everywhere(arch, fraction, x), product - np.floor(product))


def test_quotients_and_roots_are_correctly_rounded(arch):
    @ti.func
    def quotients(a, b, c):
        return a / 41 - a / b + ti.sqrt(c)

    x = noise()
    x[:, :100] = 41 * np.arange(1, 101), np.full(100, 41), np.arange(100) ** 2
    got = everywhere(arch, quotients, x)
    np.testing.assert_array_equal(got, x[0] / np.float32(41) - x[0] / x[1] + np.sqrt(x[2]))
    np.testing.assert_array_equal(got[:100], np.arange(100))


def test_a_number_over_itself_is_one_at_any_magnitude(arch):
    @ti.func
    def ratio(a, b, c):
        return a / b

    x = np.tile(np.geomspace(1e-36, 3e38, COUNT, dtype=np.float32), (3, 1))
    assert set(everywhere(arch, ratio, x)) == {1}


def test_roots_and_powers_of_exact_numbers_are_exact(arch):
    @ti.func
    def one(a, b, c):
        return ti.rsqrt(a * a) * a * (1 / ti.sqrt(a * a)) * a * (b**c / a)

    exponents = np.arange(COUNT) % 41 - 20
    x = np.array([2.0**exponents, np.full(COUNT, 2), exponents], np.float32)
    assert set(everywhere(arch, one, x)) == {1}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_normalized_axis_is_exactly_one(arch, dtype):
    @ti.func
    def along(a, b, c):
        return ti.Vector([b * 1e-6, a, 0]).normalized().y * ti.Vector([0, 0, -c]).normalized().z

    x = noise(dtype)
    x[1] *= 1e-6
    assert set(everywhere(arch, along, x)) == {-1}


def test_a_sine_never_exceeds_one(arch):
    @ti.func
    def sine(a, b, c):
        return max(ti.sin(a), -ti.cos(2 * a))

    x = np.tile(np.pi / 2 + 3e-6 * np.arange(-2000, 2000), (3, 1)).astype(np.float32)
    assert everywhere(arch, sine, x).max() == 1


def test_products_keep_their_order(arch):
    @ti.func
    def scaled(a, b, c):
        return (a * 1e25) * 1e25 + ((b + 1e8) - 1e8)

    x = np.array([[1e-30] * COUNT, [1.0] * COUNT, [0.0] * COUNT], np.float32)
    np.testing.assert_allclose(everywhere(arch, scaled, x), 1e20, 1e-6)


@ti.func
def functions(a, b, c):
    angles = ti.sin(a) * ti.cos(b) + ti.tan(c) + ti.atan2(a, b) + ti.asin(a / 64) * ti.acos(b / 64)
    roots = ti.rsqrt(a) + c / ti.sqrt(b) + 1 / ti.Vector([a, b]).norm()
    return angles + roots + ti.exp(a / 16) + ti.log(b) + ti.tanh(c / 32) + a ** (b / 64)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_functions_round_alike_at_every_width(arch, dtype):
    assert np.isfinite(everywhere(arch, functions, noise(dtype))).all()


@ti.func
def polynomial(a, b, c):
    total = a * b + c
    total += total * c
    return total / c + (a + b)


@pytest.mark.parametrize("formula", [functions, polynomial], ids=["functions", "polynomial"])
def test_constants_give_what_arguments_give(arch, formula):
    x = noise()[:, :24].copy()
    x[2, :4] = 1
    columns = x.T.tolist()
    folded, mixed = np.empty((2, len(columns)), np.float32)

    @ti.kernel
    def unrolled(x: Array, folded: Array, mixed: Array):
        for k in ti.static(range(len(columns))):
            folded[k] = formula(*columns[k])
            mixed[k] = formula(x[0, k], *columns[k][1:])

    unrolled(x, folded, mixed)
    expected = np.empty_like(folded)
    evaluate(formula, False, x, expected)
    assert folded.tobytes() == mixed.tobytes() == expected.tobytes()


def test_a_func_does_not_fuse_with_its_callers_product(arch):
    @ti.func
    def shifted(value, c):
        return value + c

    @ti.func
    def of_product(a, b, c):
        return shifted(a * b, c)

    x = noise()
    np.testing.assert_array_equal(everywhere(arch, of_product, x), x[0] * x[1] + x[2])


def test_a_product_that_is_written_in_a_sum_is_fused(arch):
    @ti.func
    def both_forms(a, b, c):
        total = c
        total += a * b
        return total + (a * b + c)

    x = noise()
    x[2] = -x[0] * x[1]
    residual = (x[0].astype(float) * x[1] + x[2]).astype(np.float32)
    np.testing.assert_array_equal(everywhere(arch, both_forms, x), 2 * residual)


def test_a_recurrence_along_a_row_is_not_reordered(arch):
    @ti.kernel
    def filtered(x: Array, out: Array):
        for i in range(x.shape[0]):
            running, smooth, clock = 0.0, 0.0, 0.0
            for j in range(x.shape[1]):
                running += x[i, j]
                smooth = smooth * 0.5 - x[i, j]
                clock += 0.1
                out[i, j] = running - clock
            out[i, 0] = smooth

    x, out = noise(), noise()
    filtered(x, out)
    expected = np.cumsum(x, 1) - np.cumsum(np.full_like(x, 0.1), 1)
    expected[:, 0] = 0
    for column in x.T:
        expected[:, 0] = expected[:, 0] * np.float32(0.5) - column
    np.testing.assert_array_equal(out, expected)


def test_a_row_sum_is_still_vectorised():
    ti.init(ti.cpu)

    @ti.kernel
    def products(x: Array, out: Array):
        for i in range(x.shape[0]):
            total = 0.0
            for j in range(x.shape[1]):
                total += x[i, j] * ti.rsqrt(x[0, j])
            out[i] = total

    x, out = noise(), np.empty(3, np.float32)
    products(x, out)
    np.testing.assert_allclose(out, (x / np.sqrt(x[0])).sum(1), 1e-5)
    assert "vector.reduce.fadd" in products.inspect(x, out).llvm_ir
