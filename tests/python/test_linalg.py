"""Sparse matrices and solvers against dense NumPy."""

import copy
import sys

import numpy as np
import pytest

import taichi_like as ti
from taichi_like import linalg
from taichi_like.linalg import _csr, _krylov, _products, _slices


@ti.kernel
def add_entries(
    builder: ti.types.sparse_matrix_builder(), places: ti.types.ndarray(), parts: ti.types.ndarray()
):
    for k in parts:
        builder[places[k, 0], places[k, 1]] += 2 * parts[k]
        builder[places[k, 0], places[k, 1]] -= parts[k]


def sparse(dense, dtype=ti.f64):
    places = np.argwhere(dense).copy()
    builder = linalg.SparseMatrixBuilder(*dense.shape, 2 * len(places), dtype)
    add_entries(builder, places, dense[dense != 0])
    return builder.build()


def scattered(seed, *shape):
    random = np.random.default_rng(seed)
    return random.integers(-9, 10, shape) * (random.random(shape) < 0.15) * 1.0


def poisson(n):
    line = 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    return np.kron(line, np.eye(n)) + np.kron(np.eye(n), line)


def on_device(numbers, dtype=ti.f64):
    array = ti.ndarray(dtype, numbers.shape)
    array.from_numpy(numbers)
    return array


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
def test_operators_match_dense_ones(arch, dtype):
    for seed, (n, m) in enumerate([(1, 1), (7, 3), (64, 129), (200, 150)]):
        a, b, x = scattered(seed, n, m), scattered(seed + 9, n, m), np.arange(m) % 5.0
        A, B = sparse(a, dtype), sparse(b, dtype)
        assert (A.shape, A.dtype, A.nnz) == ((n, m), dtype, np.count_nonzero(a))
        results = A + B, A - B, A * B, np.float32(3) * A, -A * 0.5, A @ B.transpose()
        expectations = a + b, a - b, a * b, 3 * a, -a / 2, a @ b.T
        for result, expected in zip(results, expectations, strict=True):
            np.testing.assert_array_equal(result.to_numpy(), expected)
        field = ti.field(ti.f32, m, offset=-2)
        field.from_numpy(x)
        for product in A @ x, A @ field, (A @ on_device(x, dtype)).to_numpy():
            np.testing.assert_array_equal(product, a @ x)


def test_entries_of_a_matrix_whose_places_need_64_bits(arch):
    builder = linalg.SparseMatrixBuilder(300_000, 2_000_000_000, 8)
    add_entries(builder, np.array([[299_999, 1_999_999_999], [5, 7], [5, 7]]), np.arange(1.0, 4))
    A = builder.build()
    twice = 2 * A
    A[5, 7] = 6
    A[5, 2] = -1
    A += twice
    assert [A[299_999, 1_999_999_999], A[5, 7], A[5, 2], A[6, 7], twice[5, 7]] == [3, 16, -1, 0, 10]
    assert builder.build().nnz == 0


def test_text_and_files(arch, tmp_path, capsys):
    A = linalg.SparseMatrix(2, 3)
    A.build_from_ndarray(on_device(np.array([0, 2, 1.5, 1, 0, -2, 0, 2, 1]), ti.f32))
    assert str(A) == "[  0,   0, 2.5]\n[ -2,   0,   0]"
    A.mmwrite(tmp_path / "a.mtx")
    read = pytest.importorskip("scipy.io").mmread(tmp_path / "a.mtx", spmatrix=False)
    np.testing.assert_array_equal(read.toarray(), A.to_scipy().toarray())
    builder = linalg.SparseMatrixBuilder(2, 2, 5)
    add_entries(builder, np.array([[1, 0]]), np.array([1.5]))
    builder.print_triplets()
    assert capsys.readouterr().out.endswith("=2 (max=5)\n[1, 0] = 3\n[1, 0] = -1.5\n")


def test_a_full_builder_and_a_stray_index_are_reported_and_the_builder_goes_on(arch):
    builder = linalg.SparseMatrixBuilder(3, 3, 4)
    add_entries(builder, np.zeros((5000, 2), int), np.ones(5000))
    with pytest.raises(RuntimeError, match=r"test_linalg.py.* 10000 triplets, and it holds 4"):
        builder.build()
    for column in (3, -1, 2**32):
        add_entries(builder, np.array([[1, column]]), np.ones(1))
        with pytest.raises(RuntimeError, match=r"entry \[1, .*\] of a builder of shape \(3, 3\)"):
            builder.build()
    add_entries(builder, np.array([[1, 2]]), np.ones(1))
    assert builder.build().to_numpy().tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 0]]


@pytest.mark.ti_archs("cpu")
def test_misuse_of_a_builder_is_refused(arch):
    @ti.kernel
    def misuse(builder: ti.types.sparse_matrix_builder(), way: ti.template()):
        if ti.static(way == 0):
            builder[0, 0] = 1
        elif ti.static(way == 1):
            builder[0, 0] *= 2
        else:
            builder[0.5, 0] += 1

    for way, words in enumerate([r"only \+= and -=", r"only \+= and -=", "two integers"]):
        with pytest.raises(ti.TaichiCompilationError, match=words):
            misuse(linalg.SparseMatrixBuilder(1), way)
    for wrong in (3, np.zeros(3)):
        with pytest.raises(TypeError, match=r"takes a ti\.linalg\.SparseMatrixBuilder"):
            misuse(wrong, 0)


@pytest.mark.parametrize("kind", ["LLT", "LDLT", "LU"])
def test_direct_solves(arch, kind):
    pytest.importorskip("scipy")
    a = poisson(6) - {"LLT": 0, "LDLT": 2.5 * np.eye(36), "LU": scattered(0, 36, 36)}[kind]
    a *= np.outer(*[10.0 ** (np.arange(36) % 4)] * 2)
    b = np.sin(np.arange(36.0))
    for ordering in ("AMD", "COLAMD"):
        solver = linalg.SparseSolver(ti.f64, kind, ordering)
        solver.compute(sparse(a if kind == "LU" else np.tril(a)))
        assert solver.info()
        for x in solver.solve(b), solver.solve(on_device(b)).to_numpy():
            np.testing.assert_allclose(x, np.linalg.solve(a, b), rtol=1e-7)


@pytest.mark.parametrize(
    ("kind", "a", "words"),
    [
        ("LU", [[1, 2], [2, 4]], "singular"),
        ("LDLT", [[1, 0], [0, 0]], "singular"),
        ("LLT", [[1, 2], [2, 4]], "singular"),
        ("LLT", [[1, np.inf], [0, 1]], "infinity"),
        ("LU", [[1, np.nan], [0, 1]], "NaN"),
    ],
)
@pytest.mark.ti_archs("cpu")
def test_a_failed_factorisation_is_reported(arch, kind, a, words):
    pytest.importorskip("scipy")
    solver = linalg.SparseSolver(solver_type=kind)
    solver.compute(sparse(np.eye(2)))
    solver.compute(sparse(np.array(a, float)))
    assert not solver.info()
    with pytest.raises(RuntimeError, match=rf"test_linalg\.py.*{words}"):
        solver.solve(np.ones(2))


@pytest.mark.ti_archs("cpu")
def test_a_matrix_singular_within_rounding_warns(arch):
    pytest.importorskip("scipy")
    solver = linalg.SparseSolver(ti.f64, "LU")
    solver.compute(sparse(np.array([[1, 1], [1, 1 + 2**-51]])))
    assert not solver.info()
    with pytest.warns(RuntimeWarning, match="singular within f64 rounding"):
        assert solver.solve(np.ones(2)).tolist() == [1, 0]


@pytest.mark.ti_archs("cpu")
def test_only_direct_solves_need_scipy(arch, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    A = sparse(2 * np.eye(3))
    assert linalg.SparseCG(A @ A, np.ones(3)).solve()[0].tolist() == [0.25] * 3
    with pytest.raises(ImportError, match=r"taichi_like\[linalg\]"):
        linalg.SparseSolver().compute(A)


@pytest.mark.parametrize("scale", [1e-25, 1, 1e20])
def test_sparse_cg_stops_at_the_iteration_that_converges(arch, scale):
    a, b = poisson(30), scale * np.random.default_rng(0).normal(size=900)
    A, x = sparse(a, ti.f32), ti.field(ti.f32, 900)
    solver = linalg.SparseCG(A, on_device(b, ti.f32), max_iter=500, atol=1e-5)
    assert solver.solve(out=x) == (x, True)
    assert np.linalg.norm(a @ x.to_numpy() - b) < 3e-5 * np.linalg.norm(b)
    assert 65 < solver.iterations < 100

    shorter = linalg.SparseCG(A, b, max_iter=solver.iterations - 1, atol=1e-5)
    with pytest.warns(RuntimeWarning, match="did not converge") as caught:
        assert not shorter.solve()[1]
    assert (shorter.iterations, caught[0].filename) == (solver.iterations - 1, __file__)
    warm = linalg.SparseCG(A, b, x, atol=1e-4)
    assert warm.solve()[1]
    assert warm.iterations == 0


def test_slices_of_rows_multiply_like_the_matrix(arch):
    a, x = poisson(9), np.arange(81.0)
    product, state = np.zeros(81), _krylov.new_state()
    _products.by_slices(*_slices.sliced(sparse(a)._rows), x, product, state)
    np.testing.assert_array_equal(product, a @ x)
    assert state[_products._PROJECTION] == x @ a @ x


@pytest.mark.ti_archs("cpu")
def test_a_loop_over_compressed_rows_stays_scalar(arch):
    product = _csr.multiply_vector.bind(*sparse(poisson(3))._rows[2:], np.ones(9), np.ones(9))
    assert [loop.lanes for loop in product.func.inspect(*product.args).loops] == [1]


def test_sparse_cg_with_one_full_row(arch):
    a, b = poisson(9), np.cos(np.arange(81.0))
    a[0] = a[:, 0] = 0.1
    a[0, 0] = 50
    x = np.zeros(81)
    assert linalg.SparseCG(sparse(a), b, max_iter=81, atol=1e-12).solve(out=x)[1]
    np.testing.assert_allclose(x, np.linalg.solve(a, b), atol=1e-10)


@ti.data_oriented
class Flow:
    def __init__(self, drift, centre=4.01):
        self.drift, self.centre = drift, centre

    @ti.kernel
    def apply(self, x: ti.template(), ax: ti.template()):
        for i, j in x:
            total = self.centre * x[i, j]
            for di, dj in ti.static([(-1, 0), (1, 0), (0, -1), (0, 1)]):
                if 0 <= i + di < 24 and 0 <= j + dj < 24:
                    total -= (1 + self.drift * di) * x[i + di, j + dj]
            ax[i, j] = total


SOLVERS = [(linalg.MatrixFreeCG, 0.0), (linalg.MatrixFreeBICGSTAB, 0.2)]


@pytest.mark.parametrize(("solve", "drift"), SOLVERS)
def test_matrix_free_solves_of_vector_fields(arch, solve, drift):
    b, x, ax = (ti.Vector.field(2, ti.f64, (24, 24)) for _ in range(3))
    A = linalg.LinearOperator(Flow(drift).apply)
    for seed in range(2):
        b.from_numpy(np.random.default_rng(seed).normal(size=(24, 24, 2)))
        assert solve(A, b, x, tol=1e-10)
        A.matvec(x, ax)
        assert np.linalg.norm(ax.to_numpy() - b.to_numpy()) < 2e-10
    assert solve(A, b, x, tol=1e-9, maxiter=0)
    x.fill(0)
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert not solve(A, b, x, maxiter=3)


@pytest.mark.parametrize("solve", [linalg.MatrixFreeCG, linalg.MatrixFreeBICGSTAB])
def test_matrix_free_solves_that_end_at_once_or_break_down(arch, solve, capsys):
    @ti.kernel
    def scale(x: ti.types.ndarray(), ax: ti.types.ndarray(), factor: float):
        for i in x:
            ax[i] = factor * x[i]

    b, x = on_device(np.arange(5.0)), on_device(np.zeros(5))
    with pytest.warns(RuntimeWarning, match="broke down"):
        assert not solve(linalg.LinearOperator(lambda x, ax: scale(x, ax, 0)), b, x)
    assert not x.to_numpy().any()
    doubling = linalg.LinearOperator(lambda x, ax: scale(x, ax, 2))
    assert solve(doubling, b, x, tol=0, quiet=False)
    assert x.to_numpy().tolist() == [0, 0.5, 1, 1.5, 2]
    assert "Iter =    1, Residual = 0.0" in capsys.readouterr().out
    b[2] = np.nan
    with pytest.warns(RuntimeWarning, match="broke down"):
        assert not solve(doubling, b, x)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("SparseMatrixBuilder(0, 3)", ValueError, "number of rows"),
        ("SparseMatrixBuilder(3, dtype=int)", ValueError, "f32 or f64"),
        ("SparseMatrix(2, 3, float)", TypeError, "the rest by name"),
        ("wide.build_from_ndarray(np.array([0, 0, 1j]))", TypeError, "not complex128"),
        (
            "SparseCG(SparseMatrix(2), np.ones(2)).solve(np.broadcast_to(0.0, 2))",
            ValueError,
            "read-only",
        ),
        ("wide + wide.transpose()", ValueError, "one shape"),
        ("wide @ wide", ValueError, "as many rows"),
        ("wide @ np.ones(2)", ValueError, "must hold 3 scalars"),
        ("wide[2, 0]", IndexError, r"no entry \(2, 0\)"),
        ("wide.build_from_ndarray(np.array([0, 3, 1]))", ValueError, r"no entry \[0, 3\]"),
        ("SparseSolver(solver_type='QR')", ValueError, "'LLT' or"),
        ("SparseSolver().compute(wide)", ValueError, "square"),
        ("SparseSolver().solve(np.ones(2))", RuntimeError, "no matrix yet"),
        ("SparseCG(np.eye(2), np.ones(2))", TypeError, "takes a SparseMatrix"),
        ("MatrixFreeCG(LinearOperator(print), f(float, 2), f(float, 3))", ValueError, "one shape"),
    ],
)
@pytest.mark.ti_archs("cpu")
def test_bad_arguments_are_named(arch, call, error, words):
    names = {"wide": linalg.SparseMatrix(2, 3), "np": np, "f": ti.field}
    with pytest.raises(error, match=f"<string>:1: .*{words}"):
        eval(call, vars(linalg) | names)


def test_a_matrix_does_not_pass_for_an_empty_list(arch):
    with pytest.raises(TypeError, match="to_numpy"):
        list(linalg.SparseMatrix(2))


def test_a_column_counts_as_a_vector(arch):
    builder = linalg.SparseMatrixBuilder(2, 2, 4)
    add_entries(builder, np.array([[0, 0], [1, 1]]), np.array([2.0, 4.0]))
    matrix, column = builder.build(), np.array([[8.0], [4.0]])
    solver = linalg.SparseSolver()
    solver.compute(matrix)
    assert np.allclose(solver.solve(column), [4, 1]) and (matrix @ column).tolist() == [16, 16]


@pytest.mark.parametrize("solve", [linalg.MatrixFreeCG, linalg.MatrixFreeBICGSTAB])
def test_an_operator_may_skip_other_cells_in_each_solve(arch, solve):
    x, b = ti.field(ti.f32, 6), ti.field(ti.f32, 6)

    @ti.kernel
    def scale(v: ti.template(), product: ti.template()):
        for i in v:
            if b[i] != 0:
                product[i] = (i + 1) * v[i]

    for mask in np.ones(6, "f4"), np.repeat([1, 0], 3).astype("f4"):
        b.from_numpy(mask)
        x.fill(0)
        assert solve(linalg.LinearOperator(scale), b, x, tol=1e-4)
        np.testing.assert_allclose(x.to_numpy(), mask / np.arange(1, 7), rtol=1e-3)


def test_a_zero_right_side_is_solved_from_any_guess(arch):
    solver = linalg.SparseCG(sparse(np.diag([1.0, 2, 3]) + 0.1), np.zeros(3), np.ones(3))
    x, converged = solver.solve()
    assert converged and not x.any() and solver.iterations == 0


def test_a_copy_of_a_matrix_has_its_own_entries(arch):
    original = sparse(np.eye(2))
    copy.copy(original)[0, 0] = 5
    assert (original @ np.ones(2)).tolist() == [1, 1]
