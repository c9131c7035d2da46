"""The functions that Taichi lacks: in Python, in f16, and under autodiff."""

import math

import numpy as np
import pytest

import taichi_like as ti

UNARY = ["atan", "sinh", "cosh", "erf", "expm1", "log1p", "log10", "cbrt"]
BINARY = ["hypot", "copysign"]


def formula(name, module):
    function = getattr(np if (name, module) == ("cbrt", math) else module, name)
    return function if name in UNARY else lambda x: function(x, 1 - 3 * x)


@pytest.mark.parametrize("name", UNARY + BINARY)
def test_values_and_two_derivatives(arch, name):
    ours, exact = formula(name, ti), formula(name, math)

    @ti.func
    def scalar(v):
        return ours(v[0])

    @ti.kernel
    def evaluate(x: ti.f64, half: ti.f16) -> ti.types.vector(4, ti.f64):
        v = ti.Vector([x])
        return [ours(x), ti.ad.gradient(scalar)(v)[0], ti.ad.hessian(scalar)(v)[0, 0], ours(half)]

    h = 1e-4
    for x in (0.25, 1.5):
        value, slope, curvature, half = evaluate(x, x)
        before, here, after = exact(x - h), exact(x), exact(x + h)
        assert [value, ours(x), formula(name, ti.math)(ti.Vector([x]))[0]] == pytest.approx(
            [here] * 3
        )
        assert slope == pytest.approx((after - before) / (2 * h), 1e-6)
        assert curvature == pytest.approx((after - 2 * here + before) / h**2, 1e-5, 1e-6)
        assert half == pytest.approx(here, 2e-3)
