import numpy as np
import pytest

import taichi_like as ti

TYPES = [(ti.f32, np.float32, 2e-5), (ti.f64, np.float64, 1e-13)]


def matrices(size, symmetric):
    """Random ones of many scales, and ones with zeros and repeated eigenvalues."""
    rng = np.random.default_rng(size)
    whole = rng.integers(-1, 2, (400, size, size))
    batch = np.concatenate([rng.normal(size=(400, size, size)), whole])
    batch *= 10.0 ** rng.integers(-12, 12, (len(batch), 1, 1))
    return batch + batch.swapaxes(1, 2) if symmetric else batch


def scale_of(batch):
    return np.maximum(abs(batch).max(axis=(1, 2), keepdims=True), 1e-30)


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize(("dtype", "kind", "tolerance"), TYPES)
def test_sym_eig(arch, size, dtype, kind, tolerance):
    matrix, vector = ti.types.matrix(size, size, dtype), ti.types.vector(size, dtype)

    @ti.kernel
    def run(a: ti.types.ndarray(matrix), w: ti.types.ndarray(vector), v: ti.types.ndarray(matrix)):
        for i in a:
            w[i], v[i] = ti.sym_eig(a[i])

    a = matrices(size, symmetric=True).astype(kind)
    w, v = np.zeros(a.shape[:2], kind), np.zeros_like(a)
    run(a, w, v)
    scale = scale_of(a)
    rising = np.linalg.eigvalsh(a.astype(float))
    expected = rising[:, ::-1] if size == 2 else rising
    assert abs((w - expected) / scale[:, 0]).max() < tolerance
    assert abs((a @ v - v * w[:, None]) / scale).max() < tolerance
    assert abs(v @ v.swapaxes(1, 2) - np.eye(size)).max() < tolerance


def test_eig_gives_real_and_complex_pairs(arch):
    square, tall = ti.types.matrix(2, 2, ti.f64), ti.types.matrix(4, 2, ti.f64)

    @ti.kernel
    def run(a: ti.types.ndarray(square), w: ti.types.ndarray(square), v: ti.types.ndarray(tall)):
        for i in a:
            w[i], v[i] = ti.eig(a[i])

    a = matrices(2, symmetric=False)
    w, v = np.zeros_like(a), np.zeros((len(a), 4, 2))
    run(a, w, v)
    values, vectors = w[..., 0] + 1j * w[..., 1], v[:, ::2] + 1j * v[:, 1::2]
    assert (values.imag != 0).any()
    assert (values[:, 0].real >= values[:, 1].real).all()
    assert abs((a @ vectors - vectors * values[:, None]) / scale_of(a)).max() < 1e-7
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1)


@pytest.mark.parametrize("size", [2, 3])
def test_solve_pivots(arch, size):
    matrix, vector = ti.types.matrix(size, size, ti.f64), ti.types.vector(size, ti.f64)

    @ti.kernel
    def run(a: ti.types.ndarray(matrix), b: ti.types.ndarray(vector)):
        for i in a:
            b[i] = ti.solve(a[i], b[i])

    a = matrices(size, symmetric=False)
    a = a[np.linalg.cond(a) < 1e3]
    x = np.random.default_rng(0).normal(size=a.shape[:2])
    b = np.einsum("nij,nj->ni", a, x)
    run(a, b)
    np.testing.assert_allclose(b, x, atol=1e-11)


@pytest.mark.ti_init(debug=True)
def test_debug_mode_checks_the_matrix(arch):
    @ti.kernel
    def run(a: ti.math.mat2):
        ti.sym_eig(a)
        ti.solve(a, [1, 2])

    with pytest.raises(ti.TaichiAssertionError, match="needs a symmetric matrix"):
        run([[1, 2], [3, 4]])
    with pytest.raises(ti.TaichiAssertionError, match="singular"):
        run([[1, 2], [2, 4]])


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
def test_frexp(arch, kind):
    @ti.kernel
    def split(x: ti.types.ndarray(), exponents: ti.types.ndarray()):
        for i in x:
            x[i], exponents[i] = ti.frexp(x[i])

    x = np.array([0, 1, -1, 0.75, 12.5, -1e-3, 6e4, np.inf], kind)
    fractions, exponents = x.copy(), np.ones(len(x), np.int32)
    split(fractions, exponents)
    np.testing.assert_array_equal((fractions, exponents), np.frexp(x))
