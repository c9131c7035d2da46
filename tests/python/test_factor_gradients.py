"""The derivatives of svd, polar_decompose and sym_eig, at repeated values too."""

import numpy as np
import pytest

import taichi_like as ti


def matrices(n):
    generator = np.random.default_rng(n)
    rotation, other = (np.linalg.qr(generator.standard_normal((n, n)))[0] for _ in range(2))
    rotation *= np.sign(np.linalg.det(rotation)) ** np.eye(n)[0]
    other *= np.sign(np.linalg.det(other)) ** np.eye(n)[0]
    spectra = [[1, 1, 1], [2, 2, 0.5], [2, 0.7, 0.7], [1 + 1e-7, 1, 1], [1.001, 1, 0.999]]
    general = np.eye(n) + 0.25 * generator.standard_normal((6, n, n))
    return np.array([np.eye(n), *(rotation * s[:n] @ other for s in spectra), *general])


@ti.func
def logarithmic_strain(a):
    u, s, v = ti.svd(a)
    for k in ti.static(range(a.n)):
        s[k, k] = ti.log(s[k, k])
    return u @ s @ v.transpose()


@ti.func
def polar_mix(a):
    rotation, stretch = ti.polar_decompose(a)
    return rotation + stretch @ stretch @ stretch


@ti.func
def symmetric_root(a):
    values, vectors = ti.sym_eig(a.transpose() @ a)
    roots = ti.zero(a)
    for k in ti.static(range(a.n)):
        roots[k, k] = ti.sqrt(values[k])
    return vectors @ roots @ vectors.transpose()


def in_numpy(function, a):
    u, s, vt = np.linalg.svd(a)
    v = vt.swapaxes(1, 2)
    if function is logarithmic_strain:
        return u * np.log(s)[:, None] @ vt
    return u @ vt + v * s[:, None] ** 3 @ vt if function is polar_mix else v * s[:, None] @ vt


@pytest.mark.parametrize("function", [logarithmic_strain, polar_mix, symmetric_root])
@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize(("dtype", "tolerance"), [(ti.f32, 3e-3), (ti.f64, 1e-6)])
def test_both_modes_match_finite_differences(arch, function, n, dtype, tolerance):
    points = matrices(n)
    a, b = (
        ti.Matrix.field(n, n, dtype, len(points), needs_grad=True, needs_dual=True) for _ in "ab"
    )

    @ti.kernel
    def apply():
        for i in a:
            b[i] = function(a[i])

    direction, weights = np.random.default_rng(0).uniform(-1, 1, (2, *points.shape))
    above, below = (in_numpy(function, points + h * direction) for h in (1e-5, -1e-5))
    change = (above - below) / 2e-5
    a.from_numpy(points)
    with ti.ad.FwdMode(b, a, direction):
        apply()
    np.testing.assert_allclose(b.dual.to_numpy(), change, atol=tolerance * 2, rtol=tolerance)

    b.grad.from_numpy(weights)
    apply.grad()
    slopes = (a.grad.to_numpy() * direction).sum(axis=(1, 2))
    expected = (change * weights).sum(axis=(1, 2))
    np.testing.assert_allclose(slopes, expected, atol=tolerance * 2, rtol=tolerance)


@pytest.mark.parametrize("n", [2, 3])
def test_singular_and_reflecting_matrices_give_finite_gradients(arch, n):
    points = np.array([np.zeros((n, n)), np.ones((n, n)), np.diag([1.0] * (n - 1) + [-1.0])])
    a = ti.Matrix.field(n, n, float, len(points), needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def add_up():
        for i in a:
            u, s, v = ti.svd(a[i])
            rotation, stretch = ti.polar_decompose(a[i])
            loss[None] += (u + s + v + rotation + stretch).sum()

    a.from_numpy(points)
    with ti.ad.Tape(loss):
        add_up()
    assert np.isfinite(a.grad.to_numpy()).all()
