"""Promotion, operators and math functions, against NumPy."""

import linecache
import math

import numpy as np
import pytest

import taichi_like as ti

Array = ti.types.ndarray()
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


@ti.kernel
def apply1(function: ti.template(), a: Array, out: Array):
    for i in a:
        out[i] = function(a[i])


@ti.kernel
def apply2(function: ti.template(), a: Array, b: Array, out: Array):
    for i in a:
        out[i] = function(a[i], b[i])


def mapped(function, *arrays, dtype=None):
    out = np.zeros(len(arrays[0]), dtype or arrays[0].dtype)
    (apply1 if len(arrays) == 1 else apply2)(function, *arrays, out)
    return out


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators_wrap_and_round_down(arch, dtype):
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(limits.min, limits.max, (2, 67), dtype, endpoint=True)
    b[::2] >>= limits.bits - 4
    b[b == 0] = 3

    def mixed(x, y):
        return (x + y) * x - (x & y) ^ (~x | y)

    for function in (mixed, lambda x, y: x // y, lambda x, y: x % y):
        np.testing.assert_array_equal(mapped(function, a, b), function(a, b))
    np.testing.assert_array_equal(mapped(ti.raw_mod, a, b), np.fmod(a, b))
    np.testing.assert_array_equal(mapped(lambda x: x >> 3, a), a >> 3)
    unsigned = a.view(f"u{a.itemsize}")
    np.testing.assert_array_equal(mapped(lambda x: ti.bit_shr(x, 3), a), unsigned >> 3)
    np.testing.assert_array_equal(mapped(lambda x, y: x > y, a, b, dtype=bool), a > b)


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (ti.u8, ti.u8, "u8"),
        (ti.i8, ti.u8, "u8"),
        (ti.u16, ti.i32, "i32"),
        (ti.i64, ti.f32, "f32"),
        (ti.f16, ti.f64, "f64"),
        (ti.u1, ti.i16, "i16"),
    ],
)
def test_promotion(arch, left, right, expected):
    seen = []

    @ti.kernel
    def multiply(a: left, b: right):
        seen.extend([repr(a * b), repr(b * a)])

    multiply(1, 1)
    assert seen == [f"<run-time {expected}>"] * 2


def test_literals_keep_their_digits_beside_other_types(arch):
    @ti.kernel
    def tenths(x: ti.f64) -> tuple[ti.f64, ti.f64, ti.f64, ti.i32]:
        return x * 0.1, x * ti.f64(0.1), x * (1e40 / 1e41), ti.u8(200) + 100

    assert tenths(1.0) == (0.1, 0.1, 0.1, 300)


@pytest.mark.ti_init(default_fp=ti.f64, default_ip=ti.i64)
def test_wide_default_types(arch):
    @ti.kernel
    def compute(n: int) -> tuple[float, int]:
        return n / 3, n << 40

    assert compute(1) == (pytest.approx(1 / 3, rel=1e-15), 2**40)


def test_float_floor_division_and_modulo(arch):
    a, b = np.float32([7.5, -7.5, 7.5, -7.5, 0.25]), np.float32([2, 2, -2, -2, 4])
    np.testing.assert_array_equal(mapped(lambda x, y: x // y, a, b), a // b)
    np.testing.assert_array_equal(mapped(lambda x, y: x % y, a, b), a % b)
    np.testing.assert_array_equal(mapped(ti.raw_mod, a, b), np.fmod(a, b))


@pytest.mark.parametrize("exponent", [0, 1, 2, 5, -3, 0.5, -0.5, 1.5, -2.5, 3.0, 0.37, 40.0])
def test_constant_powers(arch, exponent):
    a = np.linspace(0.3, 2.2, 21, dtype=np.float32)
    np.testing.assert_allclose(mapped(lambda x: x**exponent, a), a**exponent, rtol=2e-5)


def test_run_time_integer_powers_keep_the_sign_and_type_of_the_base(arch):
    bases, exponents = np.int64([-3, -3, 2, 7, 0, 5]), np.int32([3, 4, 62, 0, 0, 1])
    np.testing.assert_array_equal(mapped(ti.pow, bases, exponents), bases**exponents)
    reals, signed = np.float32([-2, -2, 0.5]), np.int32([3, -3, -10])
    np.testing.assert_array_equal(mapped(ti.pow, reals, signed), [-8, -0.125, 1024])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_math_functions(arch, dtype, tolerance):
    a = np.linspace(0.05, 0.95, 37, dtype=dtype)
    for name in ("sin", "cos", "tan", "asin", "acos", "tanh", "exp", "log", "sqrt"):
        expected = [getattr(math, name)(x) for x in a]
        np.testing.assert_allclose(mapped(getattr(ti, name), a), expected, rtol=tolerance)
    np.testing.assert_allclose(mapped(ti.rsqrt, a), a**-0.5, rtol=tolerance)
    np.testing.assert_allclose(mapped(ti.atan2, a, a - 1), np.arctan2(a, a - 1), rtol=tolerance)


def test_rounding_and_casts(arch):
    a = np.float32([-2.5, -0.6, 0.5, 1.5, 2.5])
    assert mapped(ti.round, a).tolist() == [-3, -1, 1, 2, 3]
    assert mapped(lambda x: ti.floor(x, int), a, dtype=np.int32).tolist() == [-3, -1, 0, 1, 2]
    assert mapped(lambda x: ti.cast(x, int), a, dtype=np.int32).tolist() == [-2, 0, 0, 1, 2]
    bits = mapped(lambda x: ti.bit_cast(x, ti.u32), a, dtype=np.uint32)
    np.testing.assert_array_equal(bits, a.view(np.uint32))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nan_and_infinity_are_seen_under_fast_math(arch, dtype):
    a = np.array([0, np.nan, -np.inf, np.finfo(dtype).max, np.inf, -np.nan], dtype)
    np.testing.assert_array_equal(mapped(ti.math.isnan, a, dtype=bool), np.isnan(a))
    np.testing.assert_array_equal(mapped(ti.math.isinf, a, dtype=bool), np.isinf(a))


def test_logic_gives_an_operand_and_skips_the_other(arch):
    calls = ti.field(ti.i32, shape=())

    @ti.func
    def counted(value):
        calls[None] += 1
        return value

    @ti.kernel
    def logic(a: int, b: int) -> tuple[int, int, int, float, float]:
        return a and counted(b), a or counted(b), 0 < a <= b, a if a else 0.5, 0.5 if a else b

    assert logic(3, 5) == (5, 3, 1, 3.0, 0.5)
    assert logic(0, 5) == (0, 5, 0, 0.5, 5.0)
    assert calls[None] == 2


def test_a_dropped_fraction_warns_at_the_users_line(arch):
    @ti.kernel
    def lossy(x: float) -> int:
        whole = 0
        whole = x
        return whole

    with pytest.warns(SyntaxWarning, match="fraction") as caught:
        assert lossy(2.7) == 2
    assert "whole = x" in linecache.getline(caught[0].filename, caught[0].lineno)


def test_random_numbers(arch):
    a = np.zeros(100_000, np.float32)
    uniform = mapped(lambda _: ti.random(), a)
    assert uniform.min() >= 0 and uniform.max() < 1
    assert (uniform.mean(), uniform.var()) == pytest.approx((1 / 2, 1 / 12), abs=0.005)
    normal = mapped(lambda _: ti.randn(), a)
    assert (normal.mean(), normal.var()) == pytest.approx((0, 1), abs=0.03)
    assert (mapped(lambda _: ti.random(int), a, dtype=np.int32) < 0).mean() == pytest.approx(
        0.5, abs=0.01
    )


def test_shader_functions_agree_between_the_scopes(arch):
    tm = ti.math

    def shade(v):
        normal = tm.normalize(tm.vec3(v.yx, 2))
        bent = tm.refract(tm.normalize(v), normal, 0.8) + tm.reflect(v, normal)
        turned = tm.rot_by_axis(normal, 0.4) @ tm.rotation3d(0.1, 0.2, 0.3) @ tm.vec4(bent, 1)
        z = tm.cdiv(tm.cexp(tm.clog(v.xy)), tm.csqrt(v.yz))
        return tm.mix(tm.fract(turned), tm.vec4(z, tm.step(0, z)), tm.smoothstep(0, 2, v.x))

    @ti.kernel
    def in_kernel(v: tm.vec3) -> tm.vec4:
        return shade(v)

    v = tm.vec3(0.7, -0.2, -1.3)
    np.testing.assert_allclose(in_kernel(v), shade(v), atol=1e-5)
    np.testing.assert_allclose(tm.cmul(tm.csqrt(v.yz), tm.csqrt(v.yz)), v.yz)
    np.testing.assert_allclose(tm.rotation2d(math.pi / 2) @ tm.vec2(1, 0), [0, 1], atol=1e-12)


@pytest.mark.parametrize("dtype", [ti.i8, ti.u8, ti.i16, ti.u16])
def test_narrow_integers_in_a_light_loop(arch, dtype):
    n = 67
    source, target = ti.Vector.field(3, dtype, n), ti.Vector.field(4, dtype, n)
    values = np.arange(3 * n).reshape(n, 3) % 41
    source.from_numpy(values.astype(source.to_numpy().dtype))

    @ti.kernel
    def shift(count: int):
        for i in range(count):
            target[i][2] = ti.cast(count, dtype) - (ti.cast(5, dtype) - source[(i - 1) % n][0])

    shift(n)
    assert np.array_equal(target.to_numpy()[:, 2], n - 5 + np.roll(values[:, 0], 1))
    assert "16x2" not in shift.inspect(n).assembly


@pytest.mark.parametrize(
    ("real", "whole", "part"),
    [("f64", "i64", "i32"), ("f64", "u64", "u8"), ("f32", "u32", "u16"), ("f16", "u16", "u8")],
)
@pytest.mark.ti_init(fast_math=False)
def test_the_low_bits_of_a_float_are_stored_as_bits(arch, real, whole, part):
    real, whole, part = (getattr(ti, name) for name in (real, whole, part))
    values, low = ti.field(real, 67), ti.field(part, 67)
    values.from_numpy(np.linspace(1, 20, 67).astype(values.to_numpy().dtype))

    @ti.kernel
    def run(count: int):
        for i in range(count):
            low[i] = ti.cast(ti.bit_cast(values[i] * values[i], whole), part)

    run(67)
    squares, got = values.to_numpy() ** 2, low.to_numpy()
    np.testing.assert_array_equal(got, squares.view(f"u{squares.itemsize}").astype(got.dtype))


def test_small_f16_numbers_are_not_flushed(arch):
    @ti.kernel
    def run(a: ti.f16, tiny: ti.f16) -> tuple[float, int]:
        return a * a, tiny < tiny + tiny

    @ti.kernel
    def compare(a: ti.f16, b: ti.f16) -> int:
        return a < b

    assert run(2.0**-10, 2.0**-22) == (2.0**-20, 1)
    assert compare(2.0**-22, 2.0**-21) == 1


def test_min_and_max_promote_constants_and_pass_a_lone_operand_through(arch):
    step, constant = 0.25, ti.Vector([4, 2])

    @ti.kernel
    def extremes(n: int) -> tuple[float, float, int, int, ti.math.ivec2, ti.math.ivec2]:
        plain, static = max(1, step), ti.static(min(0, step)) + 0
        plain += step
        static += step
        return plain, static, min(*[n]), max([n, 7]), min(ti.Vector([n, 1])), max(constant)

    *scalars, vector, from_python = extremes(3)
    assert scalars == [1.25, 0.25, 3, 7]
    assert (vector.to_list(), from_python.to_list()) == ([3, 1], [4, 2])


def test_numpys_names_for_the_operators_take_run_time_values(arch):
    @ti.kernel
    def mixed(a: float, n: int) -> float:
        return np.abs(a) + np.power(a, 2) + np.square(n) + np.mod(-7, n) + np.divide(n, np.abs(-8))

    assert mixed(-1.5, 4) == 1.5 + 2.25 + 16 + 1 + 0.5


def test_adding_to_a_truth_value_keeps_it_true(arch):
    @ti.kernel
    def either(a: int, b: int) -> bool:
        found = False
        found += a > 0
        found += b
        return found

    assert [either(a, b) for a in (0, 1) for b in (0, 2)] == [0, 1, 1, 1]


def test_the_upper_bound_of_a_clamp_wins(arch):
    @ti.kernel
    def clamped(x: float, low: float, high: float) -> float:
        return ti.math.clamp(x, low, high)

    for clamp in (clamped, ti.math.clamp):
        assert [clamp(x, 1, 2) for x in (0, 1.5, 3, np.nan)] == [1, 1.5, 2, 1]
        assert clamp(0, 1, 0.25) == 0.25  # programs that give the bounds first rely on it


def test_a_complex_power_is_zero_only_at_zero(arch):
    @ti.kernel
    def power(z: ti.math.vec2, n: float) -> ti.math.vec2:
        return ti.math.cpow(z, n)

    assert np.isnan(power([np.nan, 1], 0.5).to_numpy()).all()
    assert power([1e-25, 0], 0).to_list() == [1, 0]
    assert power([0, 0], -1).to_list() == [0, 0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("is_operator", [True, False])
def test_fast_math_fuses_no_step_of_a_float_remainder(arch, dtype, is_operator):
    @ti.kernel
    def wrap(a: ti.types.ndarray(), b: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in a:
            out[i] = a[i] % b[i] if ti.static(is_operator) else ti.math.mod(a[i], b[i])

    b = np.resize([0.1, -0.1, 3, 0.7], 400).astype(dtype)
    a = np.arange(-200, 200).astype(dtype) * b
    out = np.empty_like(a)
    wrap(a, b, out)
    np.testing.assert_array_equal(out, a - np.floor(a / b) * b)
