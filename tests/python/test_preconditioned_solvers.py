"""Preconditioners, GMRES, block matrices, matrices from SciPy and the sparse Cholesky."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp

import taichi_like as ti
from taichi_like import linalg
from taichi_like.linalg import SparseMatrix, _factors

pytestmark = pytest.mark.ti_init(default_fp=ti.f64)


def chain(n, wind=0.0):
    """Badly scaled, and symmetric unless there is wind."""
    scales = sp.diags_array(np.geomspace(1, 30, n))
    line = sp.diags_array([-1 - wind, 2.5, -1 + wind], offsets=[-1, 0, 1], shape=(n, n))
    return (scales @ line @ scales).tocsr()


def field_of(numbers, **options):
    grid = ti.field(float if numbers.ndim == 1 else ti.math.vec3, len(numbers), **options)
    grid.from_numpy(numbers)
    return grid


def operator_of(dense):
    entries = ti.field(float, dense.shape)
    entries.from_numpy(dense)

    @ti.kernel
    def multiply(v: ti.template(), product: ti.template()):
        for i in v:
            total = 0.0
            for j in range(entries.shape[1]):
                total += entries[i, j] * v[j]
            product[i] = total

    return multiply


@pytest.mark.parametrize("solver", ["CG", "BICGSTAB", "GMRES"])
@pytest.mark.parametrize("kind", ["factors", "kernel"])
def test_a_preconditioner_speeds_up_a_matrix_free_solve(arch, solver, kind):
    a = chain(40, 0 if solver == "CG" else 0.4).toarray()
    A, b, x = linalg.LinearOperator(operator_of(a)), field_of(a.sum(1)), ti.field(float, 40)
    inverse = field_of(1 / a.diagonal()) if kind == "factors" else operator_of(np.linalg.inv(a))
    solve, most = getattr(linalg, f"MatrixFree{solver}"), 39 if kind == "factors" else 2
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert not solve(A, b, x, 1e-5, most)
    x.fill(0)
    assert solve(A, b, x, 1e-5, most, preconditioner=inverse)
    np.testing.assert_allclose(x.to_numpy(), 1, atol=1e-5)


@pytest.mark.parametrize("restart", [3, 30, 1000])
@pytest.mark.parametrize(("dtype", "tolerance"), [(ti.f32, 1e-5), (ti.f64, 1e-12)], ids=str)
def test_gmres_meets_its_tolerance(arch, restart, dtype, tolerance):
    a, b = chain(25, 0.7).astype(dtype._numpy), np.random.default_rng(0).normal(size=25)
    solver = linalg.SparseGMRES(SparseMatrix.from_scipy(a), b, atol=tolerance, restart=restart)
    x, converged = solver.solve()
    assert converged
    assert np.linalg.norm(b - a.astype(float) @ x) == pytest.approx(solver.residual, rel=0.05)
    assert solver.residual <= tolerance * np.linalg.norm(b)


def test_gmres_on_degenerate_systems(arch):
    shift, b = np.roll(np.eye(6), 1, 0), np.eye(6)[0]

    def solved(a, side, **options):
        return linalg.SparseGMRES(SparseMatrix.from_scipy(sp.csr_array(a)), side, **options).solve()

    assert solved(shift, b)[0] == pytest.approx(np.eye(6)[5])
    assert solved(shift, 0 * b)[1]
    assert solved(2 * np.eye(6), b)[0] == pytest.approx(b / 2)
    with pytest.warns(RuntimeWarning, match="larger restart"):
        assert not solved(shift, b, restart=3)[1]
    for matrix, side in ((np.diag(1 - b), b + 1), (0 * shift, b), (shift, b * np.nan)):
        with pytest.warns(RuntimeWarning, match="broke down|did not converge"):
            assert not solved(matrix, side)[1]


def test_every_kind_of_sparse_preconditioner(arch):
    a = chain(60)
    A, b = SparseMatrix.from_scipy(a), a @ np.ones(60)
    similar = linalg.SparseSolver()
    similar.compute(SparseMatrix.from_scipy(a + sp.eye_array(60) / 100))
    diagonal = field_of(a.diagonal())

    @ti.kernel
    def divide(r: ti.types.ndarray(), z: ti.types.ndarray()):
        for i in r:
            z[i] = r[i] / diagonal[i]

    def iterations(preconditioner):
        solver = linalg.SparseCG(A, b, max_iter=999, atol=1e-10, preconditioner=preconditioner)
        np.testing.assert_allclose(solver.solve()[0], 1, atol=1e-6)
        return solver.iterations

    alike = [divide, SparseMatrix.from_scipy(sp.diags_array(1 / a.diagonal())), "block_diagonal"]
    assert {iterations(given) for given in alike} == {iterations("diagonal")}
    assert 2 * iterations(similar) < iterations("diagonal") < iterations(None) / 2
    with pytest.raises(ValueError, match="a preconditioner is"):
        iterations("ilu")
    with pytest.raises(ValueError, match=r"60 rows, but its preconditioner has the shape \(2, 2\)"):
        iterations(SparseMatrix(2))


@ti.kernel
def add_springs(builder: ti.types.sparse_matrix_builder(), k: ti.template()):
    for e in k:
        a, b = e, (7 * e + 1) % k.shape[0]
        builder[a, a] += k[e] + ti.Matrix.identity(float, k.n)
        builder[b, b] += k[e]
        builder[a, b] -= k[e]
        builder[b, a] -= k[e]


def springs(count, size, **options):
    """A field of stiff blocks, a builder for them, and the dense matrix."""
    roots = np.random.default_rng(0).normal(size=(count, size, 1)) * 10
    k = ti.Matrix.field(size, size, float, count, **options)
    k.from_numpy(roots @ roots.swapaxes(1, 2))
    dense = np.eye(count * size)
    for e, block in enumerate(k.to_numpy()):
        ends = np.eye(count)[e] - np.eye(count)[(7 * e + 1) % count]
        dense += np.kron(np.outer(ends, ends), block)
    return k, linalg.SparseMatrixBuilder(count, count, 4 * count, block_size=size), dense


@pytest.mark.parametrize("size", [2, 3, 6])
def test_blocks_add_up_and_precondition(arch, size):
    k, builder, dense = springs(20, size)
    add_springs(builder, k)
    A = pickle.loads(pickle.dumps(builder)).build()
    np.testing.assert_allclose(A.to_numpy(), dense, atol=1e-11)
    assert (A + 2 * A).transpose().block_size == size
    b, x = (ti.Vector.field(size, float, 20) for _ in range(2))
    wanted = np.sin(np.arange(20 * size)).reshape(20, size)
    x.from_numpy(wanted)
    b.from_numpy(A @ x)
    counts = []
    for preconditioner in ("diagonal", "block_diagonal", "diagonal"):
        solver = linalg.SparseCG(A, b, max_iter=999, atol=1e-12, preconditioner=preconditioner)
        assert solver.solve(out=x)[1]
        np.testing.assert_allclose(x.to_numpy(), wanted, atol=1e-7)
        counts.append(solver.iterations)
        if len(counts) == 2:
            A[0, 5 * size] = A[5 * size, 0] = 0  # stored alone, so the pattern is no longer blocked
    assert counts[1] < counts[0]
    direct = linalg.SparseSolver()
    direct.compute(A)
    np.testing.assert_allclose(direct.solve(b), wanted, atol=1e-9)


def test_a_block_of_the_wrong_size_is_refused(arch):
    k, _, _ = springs(4, 2)
    with pytest.raises(TypeError, match="takes 3 x 3 blocks"):
        add_springs(linalg.SparseMatrixBuilder(4, 4, 99, block_size=3), k)
    with pytest.raises(TypeError, match="give the builder a block_size"):
        add_springs(linalg.SparseMatrixBuilder(4, 4, 99), k)


@pytest.mark.parametrize("solver", ["SparseCG", "SparseGMRES", "SparseSolver"])
def test_a_solve_with_blocks_and_vectors_has_derivatives(arch, solver):
    k, builder, dense = springs(5, 3, needs_grad=True)
    side = np.cos(np.arange(15))
    b, loss = field_of(side.reshape(5, 3), needs_grad=True), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def measure(x: ti.types.ndarray()):
        for i in x:
            loss[None] += x[i].sum() * i

    with ti.ad.Tape(loss):
        add_springs(builder, k)
        A = builder.build()
        if solver == "SparseSolver":
            direct = linalg.SparseSolver()
            direct.compute(A)
            measure(direct.solve(b))
            direct.compute(2 * A)
        else:
            measure(getattr(linalg, solver)(A, b, max_iter=200, atol=1e-12).solve()[0])
    x, back = (np.linalg.solve(dense, v).reshape(5, 3) for v in (side, np.arange(15) // 3))
    np.testing.assert_allclose(b.grad.to_numpy(), back, atol=1e-8)
    others = (7 * np.arange(5) + 1) % 5
    right = -(back - back[others])[:, :, None] * (x - x[others])[:, None]
    np.testing.assert_allclose(k.grad.to_numpy(), right, atol=1e-8)


def test_the_adjoint_of_gmres_is_transposed(arch):
    a = chain(12, 0.6)
    b, loss = field_of(np.ones(12), needs_grad=True), ti.field(float, (), needs_grad=True)
    A, x = SparseMatrix.from_scipy(a), ti.field(float, 12, needs_grad=True)
    operator = linalg.LinearOperator(operator_of(a.toarray()))

    @ti.kernel
    def measure():
        loss[None] = x[3]

    for solve in (
        lambda: linalg.SparseGMRES(A, b, atol=1e-12).solve(out=x),
        lambda: linalg.MatrixFreeGMRES(operator, b, x, 1e-11),
    ):
        with ti.ad.Tape(loss):
            solve()
            measure()
        np.testing.assert_allclose(b.grad.to_numpy(), np.linalg.inv(a.toarray())[3], atol=1e-9)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_matrices_from_scipy(arch, form):
    given = sp.coo_array(([1, 2, 3, 4], ([3, 0, 3, 1], [5, 2, 5, 0])), (4, 6)).asformat(form)
    A = SparseMatrix.from_scipy(given)
    assert (A.to_numpy() == given.toarray()).all()
    assert (A.dtype, A[3, 5]) == (ti.f64, 4)


def test_what_from_scipy_keeps_and_refuses(arch):
    unsorted = sp.csr_matrix((np.ones(3, "f4"), [1, 0, 1], [0, 3, 3]), (2, 2))
    A = SparseMatrix.from_scipy(unsorted)
    assert (A.dtype, A[0, 1], unsorted.indices.tolist()) == (ti.f32, 2, [1, 0, 1])
    assert SparseMatrix.from_scipy(sp.bsr_array(np.eye(6), blocksize=(3, 3))).block_size == 3
    assert SparseMatrix.from_scipy(sp.csr_array((3, 2))).nnz == 0
    for wrong, text in ((np.eye(2), "csr_array"), (unsorted * 1j, "real numbers")):
        with pytest.raises(TypeError, match=text):
            SparseMatrix.from_scipy(wrong)


@pytest.mark.parametrize("most_density", [0, 99])
def test_cholesky_keeps_its_analysis_while_the_pattern_stays(arch, monkeypatch, most_density):
    monkeypatch.setattr(_factors, "_MOST_DENSITY", most_density)
    analyses, make = [], _factors.Analysis
    monkeypatch.setattr(_factors, "Analysis", lambda *given: analyses.append(1) or make(*given))
    solver, wider = (
        linalg.SparseSolver(),
        chain(30) + sp.eye_array(30, k=9) + sp.eye_array(30, k=-9),
    )
    for a, count in (
        (chain(30), 1),
        (3 * chain(30), 1),
        (-chain(30), 1),
        (wider, 2),
        (wider * 2, 2),
    ):
        solver.analyze_pattern(A := SparseMatrix.from_scipy(a))
        solver.factorize(A)
        np.testing.assert_allclose(solver.solve(a @ np.ones(30)), 1, atol=1e-10)
        assert (len(analyses), solver.info()) == (count, a[0, 0] > 0)


def test_a_result_in_rows_is_taken_back(arch):
    A = ti.linalg.SparseMatrix.from_scipy(sp.diags(np.arange(1.0, 7)))
    x, _ = ti.linalg.SparseCG(A, ti.Vector.field(3, float, 2, fill=6)).solve()
    assert x == pytest.approx(np.array([[6, 3, 2], [1.5, 1.2, 1]]))
    b, out = np.asfortranarray(A @ x), np.zeros((2, 3), order="F")
    assert b == pytest.approx(np.full((2, 3), 6))
    ti.linalg.SparseGMRES(A, b, x0=x).solve(out)
    direct = ti.linalg.SparseSolver()
    direct.compute(A)
    assert out == pytest.approx(x) and direct.solve(b) == pytest.approx(x)
    with pytest.raises(TypeError, match="two arguments"):
        ti.linalg.SparseCG(A, b, preconditioner=lambda r: r)
