"""Each math function's error in units of the last place, and its special values."""

import math

import numpy as np
import pytest
from loops import WIDTHS

import taichi_like as ti

COUNT = 50_000
UNARY = {
    "sqrt": (np.sqrt, 1e-30, 1e30),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 1e-30, 1e30),
    "exp": (np.exp, -80, 80),
    "log": (np.log, 1e-30, 1e30),
    "sin": (np.sin, -1e4, 1e4),
    "cos": (np.cos, -1e4, 1e4),
    "tan": (np.tan, -1e4, 1e4),
    "asin": (np.arcsin, -1, 1),
    "acos": (np.arccos, -1, 1),
    "tanh": (np.tanh, -20, 20),
    "atan": (np.arctan, -1e4, 1e4),
    "sinh": (np.sinh, -80, 80),
    "cosh": (np.cosh, -80, 80),
    "erf": (np.vectorize(math.erf), -6, 6),
    "expm1": (np.expm1, -80, 80),
    "log1p": (np.log1p, 1e-30, 1e30),
    "log10": (np.log10, 1e-30, 1e30),
    "cbrt": (np.cbrt, -1e30, 1e30),
}
BINARY = {
    "atan2": (np.arctan2, -100, 100),
    "pow": (np.power, 1e-2, 15),
    "hypot": (np.hypot, 1e-30, 1e30),
    "copysign": (np.copysign, -100, 100),
    "divide": (np.divide, 1e-15, 1e15),
}
# The bounds of docs/accuracy.md. What is not named here is within 4.
CORRECTLY_ROUNDED = {"sqrt", "divide", "copysign"}
SPECIALS = [0.0, -0.0, 1.0, -1.0, 2.0, np.inf, -np.inf, np.nan]
EACH_WIDTH = [{"cpu_simd": width} for width in WIDTHS]


@ti.kernel
def apply(
    name: ti.template(), x: ti.types.ndarray(), y: ti.types.ndarray(), out: ti.types.ndarray()
):
    for i in x:
        if ti.static(name == "divide"):
            out[i] = x[i] / y[i]
        elif ti.static(name in BINARY):
            out[i] = ti.static(getattr(ti, name))(x[i], y[i])
        else:
            out[i] = ti.static(getattr(ti, name))(x[i])


def both_results(name, x, y):
    got = np.empty_like(x)
    apply(name, x, y, got)
    operands = [value.astype(np.longdouble) for value in (x, y)][: 1 + (name in BINARY)]
    with np.errstate(all="ignore"):
        return got, (UNARY | BINARY)[name][0](*operands)


def spread(generator, low, high):
    """Half evenly over the range, and half over its orders of magnitude."""
    sizes = np.exp(generator.uniform(np.log(low if low > 0 else 1e-6), np.log(high), COUNT))
    signs = generator.choice([1, np.sign(low)], COUNT)
    return np.concatenate([generator.uniform(low, high, COUNT), signs * sizes])


def ulps(got, right):
    return float(np.max(np.abs(got - right) / np.spacing(np.abs(right).astype(got.dtype))))


@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_errors_stay_within_the_documented_bounds(arch, dtype, fast_math):
    generator, found = np.random.default_rng(0), {}
    for options in EACH_WIDTH if arch == ti.cpu else [{}]:
        ti.init(arch, enable_fallback=False, fast_math=fast_math, **options)
        for name, (_, low, high) in (UNARY | BINARY).items():
            x, y = (spread(generator, low, high).astype(dtype) for _ in range(2))
            found[name] = max(found.get(name, 0), ulps(*both_results(name, x, y)))
    print({name: round(error, 2) for name, error in found.items()})
    assert {
        n: e for n, e in found.items() if not e <= (0.501 if n in CORRECTLY_ROUNDED else 4)
    } == {}


@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values_follow_ieee(arch, dtype, fast_math):
    x, y = (axis.ravel().astype(dtype) for axis in np.meshgrid(SPECIALS, SPECIALS))
    for options in EACH_WIDTH if arch == ti.cpu else [{}]:
        ti.init(arch, enable_fallback=False, fast_math=fast_math, **options)
        for name in UNARY | BINARY:
            got, right = both_results(name, x, y)
            np.testing.assert_allclose(
                got, right.astype(dtype), 1e-6, 0, err_msg=f"{name} {options}"
            )
            is_zero = right == 0
            np.testing.assert_array_equal(
                np.signbit(got[is_zero]), np.signbit(right[is_zero]), name
            )


def test_sines_near_their_zeros_and_of_huge_angles(arch):
    quarters = np.pi / 2 * np.arange(1, 50_000)
    huge = np.geomspace(1e4, 1e38, 1000)
    x = np.random.default_rng(0).permutation([*quarters, *-quarters, *huge]).astype(np.float32)
    results = []
    for options in EACH_WIDTH if arch == ti.cpu else [{}]:
        ti.init(arch, enable_fallback=False, **options)
        pairs = [both_results(name, x, x) for name in ("sin", "cos")]
        assert max(ulps(*pair) for pair in pairs) <= 4
        results.append([got for got, _ in pairs])
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_at_the_ends_of_its_range(arch, dtype):
    limits = np.finfo(dtype)
    low, high = np.log(limits.tiny) + 0.01, np.log(limits.max) - 0.01
    x = np.array([low, high, high + 0.02, 1e30, 1.1 * low - 9, -1e30], dtype)
    got, right = both_results("exp", x, x)
    assert ulps(got[:2], right[:2]) <= 4
    assert got[2:].tolist() == [np.inf, np.inf, 0, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.ti_archs("cpu")
def test_a_power_that_the_type_holds_is_exact(arch, dtype):
    most = 2 ** (np.finfo(dtype).nmant + 1)
    cases = [(a, n, a**n) for a in range(1, 3000) for n in range(54) if a**n <= most]
    cases += [(a * a, 0.5, a) for a in range(4096)] + [(2, n, 2.0**n) for n in range(-126, 128)]
    cases += [(a, 1, a) for a in spread(np.random.default_rng(0), 1e-3, 1e3)]
    x, y, right = np.array(cases, dtype).T.copy()
    np.testing.assert_array_equal(both_results("pow", x, y)[0], right)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_over_the_whole_range_of_results(arch, dtype):
    generator, reach = np.random.default_rng(0), np.log(np.finfo(dtype).max) - 2
    logs = [generator.uniform(-size, size, COUNT) for size in (1e-4, 0.8, reach)]
    x = np.exp(np.concatenate(logs)).astype(dtype)
    x = x[x != 1]
    y = (generator.uniform(-reach, reach, len(x)) / np.log(x)).astype(dtype)
    assert ulps(*both_results("pow", x, y)) <= 4
    x, y = np.array([[-2, 3], [-2, 0.5], [3, 1e30], [3, -1e30], [0, 1e-30], [1, 1e38]], dtype).T
    got, _ = both_results("pow", x.copy(), y.copy())
    np.testing.assert_array_equal(got, [-8, np.nan, np.inf, 0, 0, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hyperbolic_functions_at_the_ends_of_their_range(arch, dtype):
    limits = np.finfo(dtype)
    top = np.log(limits.max)
    for name, last in ("expm1", top), ("sinh", top + np.log(2)), ("cosh", top + np.log(2)):
        x = np.array(
            [limits.tiny * 1.3, 1e-17, -last + 0.01, last - 0.01, last + 0.01, 1e30], dtype
        )
        got, right = both_results(name, x, x)
        assert ulps(got[:4], right[:4]) <= 4, name
        assert got[4:].tolist() == [np.inf, np.inf], name
    x = np.array([limits.tiny * 1.3, 25, -1e30], dtype)
    assert both_results("tanh", x, x)[0].tolist() == [x[0], 1, -1]
