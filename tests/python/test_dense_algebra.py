"""Solves, factors and eigenvalues of matrices of many sizes, beside NumPy's."""

import re

import numpy as np
import pytest

import taichi_like as ti

TYPES = {np.float32: ti.f32, np.float64: ti.f64}
# One size beyond 12 runs as loops.
CASES = [(2, np.float32), (3, np.float64), (5, np.float32), (6, np.float64), (12, np.float32)]
CASES += [(13, np.float64), pytest.param(32, np.float32, marks=pytest.mark.heavy)]
sizes = pytest.mark.parametrize(("n", "dtype"), CASES)


def field_of(shape, dtype, **options):
    element = ti.types.matrix(*shape[1:], dtype) if shape[2:] else ti.types.vector(shape[1], dtype)
    return ti.field(element, shape[0], **options)


def on_each(function, matrices, *shapes):
    """Applies a function with a tuple of results, of the given shapes, to each matrix."""
    dtype = TYPES[matrices.dtype.type]
    given = field_of(matrices.shape, dtype)
    results = [field_of((len(matrices), *shape), dtype) for shape in shapes]
    given.from_numpy(matrices)

    @ti.kernel
    def apply():
        for i in given:
            found = function(given[i])
            for k in ti.static(range(len(shapes))):
                results[k][i] = found[k]

    apply()
    return [
        result.to_numpy().astype(float).reshape(len(matrices), *shape)
        for result, shape in zip(results, shapes, strict=True)
    ]


def transposed(a):
    return a.swapaxes(-1, -2)


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def with_spectra(spectra):
    q = np.linalg.qr(normal(len(spectra), len(spectra[0]), len(spectra[0])))[0]
    a = q * np.array(spectra)[:, None, :] @ transposed(q)
    return (a + transposed(a)) / 2


def hard_symmetric(n):
    ramp = np.arange(n, dtype=float)
    spectra = [*normal(12, n), ramp * 0 + 1, ramp % 2, ramp // 3 - 1, 0.1**ramp, 1 + 1e-6 * ramp]
    spectra += [ramp * 1e30, -ramp * 1e-25]
    special = [np.zeros((n, n)), np.ones((n, n)), np.diag(-ramp), np.eye(n)[::-1]]
    return np.concatenate([with_spectra(spectra), special])


def assert_near(got, right, size, dtype):
    """To a few rounding errors for each row, relative to the largest entry of `size`."""
    axes = tuple(range(1, got.ndim))
    bound = 8 * size.shape[1] * np.finfo(dtype).eps * np.abs(size).max((1, 2)).astype(float)
    np.testing.assert_array_less(np.abs(got - right).max(axes), bound + 1e-300)


@sizes
def test_solve_and_inverse(arch, n, dtype):
    a = np.linalg.qr(normal(20, n, n))[0] * np.linspace(1, 3, n)
    a = np.concatenate([a, [np.roll(np.eye(n), 1, 0)], a[:1] * 1e15]).astype(dtype)
    right = ti.Matrix(normal(n, 2).astype(dtype).tolist(), TYPES[dtype])
    x, many, inverse = on_each(
        lambda m: (ti.solve(m, m[0, :]), ti.solve(m, right), m.inverse()), a, (n,), (n, 2), (n, n)
    )
    exact = np.linalg.inv(a.astype(float))
    assert_near(inverse, exact, exact, dtype)
    assert_near(x, (exact @ a[:, 0, :, None])[..., 0], np.ones_like(a) * 3, dtype)
    assert_near(many, exact @ right.to_numpy(), exact * n, dtype)


@sizes
def test_cholesky_reads_the_lower_triangle(arch, n, dtype):
    a = with_spectra([*np.exp(normal(20, n) / 2), np.full(n, 1e30)]).astype(dtype)
    (lower,) = on_each(lambda m: (ti.cholesky(m),), np.tril(a), (n, n))
    exact = np.linalg.cholesky(a.astype(float))
    assert_near(lower, exact, exact, dtype)
    assert not np.triu(lower, 1).any()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (6, 2), (2, 5), (12, 12), (15, 4), (13, 14)])
def test_qr_of_any_rank(arch, shape, dtype):
    rows, columns, steps = *shape, min(shape)
    a = normal(20, *shape)
    a[0], a[1], a[2, :, 0], a[3], a[4], a[5] = 0, 1, 0, -np.eye(*shape), a[4] * 1e30, a[5] * 1e-25
    a = a.astype(dtype)
    q, r = on_each(ti.qr, a, (rows, steps), (steps, columns))
    assert_near(q @ r, a, a, dtype)
    assert_near(transposed(q) @ q, np.eye(steps), np.ones_like(a), dtype)
    assert not np.tril(r, -1).any()
    assert (np.diagonal(r, 0, 1, 2) >= 0).all()


@sizes
def test_sym_eig_with_repeated_and_graded_values(arch, n, dtype):
    a = hard_symmetric(n).astype(dtype)
    values, vectors = on_each(ti.sym_eig, a, (n,), (n, n))
    assert_near(
        values[:, :: -1 if n == 2 else 1], np.linalg.eigvalsh(a.astype(float)), a * n, dtype
    )
    assert_near(vectors * values[:, None, :] @ transposed(vectors), a, a, dtype)
    assert_near(transposed(vectors) @ vectors, np.eye(n), np.ones_like(a), dtype)


def clamped(a, least):
    values, vectors = np.linalg.eigh((a + transposed(a)) / 2)
    return vectors * np.maximum(values, least)[..., None, :] @ transposed(vectors)


@pytest.mark.parametrize(("n", "dtype"), CASES[:5])
def test_make_spd_clamps_the_symmetric_part(arch, n, dtype):
    a = np.concatenate([hard_symmetric(n), normal(3, n, n)]).astype(dtype)
    semi, definite = on_each(
        lambda m: (ti.make_spd(m), ti.make_spd(m, least=0.5)), a, *[(n, n)] * 2
    )
    assert_near(semi, clamped(a.astype(float), 0), a, dtype)
    assert_near(definite, clamped(a.astype(float), 0.5), np.abs(a) + 0.5, dtype)
    np.testing.assert_array_equal(semi, transposed(semi))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_an_entry_that_is_not_finite_spoils_the_results(arch, bad):
    a = np.eye(4)[None].repeat(2, 0)
    a[0, 1, 2] = a[0, 2, 1] = a[1, 0, 0] = bad
    results = on_each(
        lambda m: (ti.sym_eig(m)[0], ti.make_spd(m), ti.qr(m)[1]), a, (4,), *[(4, 4)] * 2
    )
    assert not any(np.isfinite(matrix).all() for result in results for matrix in result)


def positive_r(a):
    r = np.linalg.qr(a)[1]
    return r * np.sign(np.diag(r))[:, None]


def square_by_eigenvalues(m):
    values, vectors = ti.sym_eig(m + m.transpose())
    return vectors @ (vectors * ti.Matrix.one(ti.f64, m.n).outer_product(values**2)).transpose()


SMOOTH = {
    "solve": (
        lambda m: ti.solve(m, m[0, :]).outer_product(m[1, :]),
        lambda a: np.outer(np.linalg.solve(a, a[0]), a[1]),
    ),
    "inverse": (lambda m: m.inverse(), np.linalg.inv),
    "cholesky": (ti.cholesky, np.linalg.cholesky),
    "rotation": (lambda m: ti.qr(m)[0], lambda a: a @ np.linalg.inv(positive_r(a))),
    "qr": (lambda m: ti.qr(m)[1], positive_r),
    "make_spd": (lambda m: ti.make_spd(m, least=1.5), lambda a: clamped(a, 1.5)),
    "sym_eig": (square_by_eigenvalues, lambda a: (a + a.T) @ (a + a.T)),
}


@pytest.mark.parametrize(
    ("name", "n"),
    [
        *((name, 5) for name in SMOOTH),
        ("cholesky", 13),
        ("inverse", 13),
        ("solve", 14),
        ("rotation", 13),
        ("qr", 13),
    ],
)
def test_gradients_match_differences_at_repeated_values_too(arch, name, n):
    ours, theirs = SMOOTH[name]
    a = with_spectra([1 + np.arange(n) * 0.4, 1 + np.arange(n) % 2])
    x, y = (field_of(a.shape, ti.f64, needs_grad=True) for _ in range(2))
    seed, direction = normal(2, 2, n, n)

    @ti.kernel
    def apply():
        for i in x:
            y[i] = ours(x[i])

    x.from_numpy(a)
    y.grad.from_numpy(seed)
    apply.grad()
    for point, weight, step, gradient in zip(a, seed, direction, x.grad.to_numpy(), strict=True):
        slope = (theirs(point + 1e-6 * step) - theirs(point - 1e-6 * step)) / 2e-6
        assert (gradient * step).sum() == pytest.approx((slope * weight).sum(), 1e-5)


@pytest.mark.ti_archs("cuda")
def test_a_kernel_in_pieces_takes_no_address_of_a_parameter(arch):
    x, y = field_of((2, 12, 12), ti.f32), field_of((2, 12), ti.f32)

    @ti.kernel
    def apply():
        for i in x:
            y[i] = ti.solve(x[i], y[i])
            x[i] = x[i].inverse()

    ptx = apply.inspect().assembly
    assert "outlined_piece" in ptx and not re.search(r"mov\S+\s+%\w+, outlined\w+_param_", ptx)


def test_debug_mode_names_a_matrix_that_cannot_be_factorised(arch):
    ti.init(arch, debug=True, enable_fallback=False)
    with pytest.raises(ti.TaichiAssertionError, match="cholesky needs a positive definite"):
        on_each(lambda m: (ti.cholesky(m),), np.diag([1.0, -1, 1])[None], (3, 3))
    with pytest.raises(ti.TaichiAssertionError, match="singular matrix"):
        on_each(lambda m: (ti.solve(m, m[0, :]),), np.ones((1, 5, 5)), (5,))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda m: ti.solve(m, ti.Vector([1, 2])), "a vector of 3, or a matrix of 3 rows"),
        (lambda m: ti.qr(m[0, :]), "qr takes a matrix from 1x1 to 32x32"),
        (lambda m: ti.cholesky(m[:2, :]), "cholesky takes a square matrix"),
        (lambda m: ti.make_spd(m, least=m), "a scalar as `least`"),
        (lambda m: ti.cholesky(ti.Matrix.identity(float, 33)), "from 1x1 to 32x32"),
        (lambda m: ti.qr(m, ti.i32), "computes in a float type"),
    ],
)
def test_wrong_operands_are_refused(arch, function, message):
    with pytest.raises(ti.TaichiTypeError, match=message):
        on_each(function, np.eye(3)[None], (3, 3))
