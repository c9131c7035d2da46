"""What a solver says of its result is true of the real residual, and of the whole matrix."""

import warnings

import numpy as np
import pytest
from test_linalg import add_entries, on_device, poisson, sparse

import taichi_like as ti
from taichi_like import linalg

MATRIX_FREE = [linalg.MatrixFreeCG, linalg.MatrixFreeBICGSTAB]
on_the_host = pytest.mark.ti_archs("cpu")


def chain(n, centre=2.0):
    return centre * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)


def noise(n):
    return np.random.default_rng(0).random(n, np.float32)


def miss(a, x, b):
    return np.linalg.norm(a @ np.float64(x) - b)


@ti.kernel
def pull(x: ti.types.ndarray(), ax: ti.types.ndarray()):
    for i in x:
        ax[i] = (x[i] - x[i - 1]) + (x[i] - x[i + 1])


@pytest.mark.parametrize("solve", MATRIX_FREE)
def test_a_tolerance_below_rounding_is_not_claimed_and_not_chased(arch, solve):
    products = []
    A = linalg.LinearOperator(lambda x, ax: products.append(pull(x, ax)))
    b, x = noise(100), ti.ndarray(ti.f32, 100)
    with pytest.warns(RuntimeWarning, match="stopped falling in f32: .* use ti.f64"):
        assert not solve(A, on_device(b, ti.f32), x)
    assert 1e-6 < miss(chain(100), x.to_numpy(), b) < 2e-3
    assert len(products) < 1000


@pytest.mark.parametrize("solve", MATRIX_FREE)
def test_a_restart_meets_a_tolerance_that_the_first_run_only_thinks_it_met(arch, solve):
    b, x = noise(100), on_device(1e7 * noise(100), ti.f32)
    assert solve(linalg.LinearOperator(pull), on_device(b, ti.f32), x, tol=2e-3)
    assert miss(chain(100), x.to_numpy(), b) <= 2e-3


@on_the_host
@pytest.mark.parametrize("solve", MATRIX_FREE)
def test_a_restart_does_not_spoil_the_solution_of_a_singular_system(arch, solve):
    @ti.kernel
    def ring(x: ti.types.ndarray(), ax: ti.types.ndarray()):
        for i in x:
            ax[i] = 2 * x[i] - x[(i - 1) % 64] - x[(i + 1) % 64]

    a, claims = chain(64) - np.eye(64, k=63) - np.eye(64, k=-63), []
    for seed in range(20):
        b = np.random.default_rng(seed).integers(-9, 10, 64) / 8
        b -= b.mean()
        x = on_device(np.full(64, 1000.0), ti.f32)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            claims.append(solve(linalg.LinearOperator(ring), on_device(b, ti.f32), x, tol=1e-4))
        assert miss(a, x.to_numpy(), b) < 0.01
    assert not any(claims)


@on_the_host
@pytest.mark.parametrize("solve", MATRIX_FREE)
def test_a_restart_that_makes_things_worse_is_undone(arch, solve):
    b, x, judged = noise(20), ti.ndarray(ti.f32, 20), []

    def turns_bad(v, av):
        pull(v, av)
        if np.array_equal(v.to_numpy(), x.to_numpy()):
            judged.append(x.to_numpy())
        elif len(judged) > 1:
            av.from_numpy(1e-4 * av.to_numpy())

    with pytest.warns(RuntimeWarning, match="stopped falling"):
        assert not solve(linalg.LinearOperator(turns_bad), on_device(b, ti.f32), x, tol=1e-7)
    _, first, worse = judged
    assert miss(chain(20), worse, b) > 100 * miss(chain(20), first, b)
    np.testing.assert_array_equal(x.to_numpy(), first)


@pytest.mark.parametrize("solve", MATRIX_FREE)
def test_the_right_side_may_be_the_unknown(arch, solve):
    x = on_device(noise(20))
    assert solve(linalg.LinearOperator(pull), x, x, tol=1e-9)
    assert miss(chain(20), x.to_numpy(), noise(20)) <= 1e-9


@on_the_host
@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
def test_sparse_cg_reports_the_real_residual_of_any_matrix(arch, dtype):
    skewed = chain(60, 3) + np.eye(60, k=1)
    singular = chain(60) - np.diag(np.isin(np.arange(60), [0, 59]))
    b, claims = noise(60), []
    for a in chain(60), chain(60, 1.25), -chain(60), skewed, singular:
        for atol in 1e-2, 1e-4, 1e-6, 1e-10, 1e-20:
            solver = linalg.SparseCG(sparse(a, dtype), b, max_iter=400, atol=atol)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                x, converged = solver.solve()
            assert converged == (miss(a, x, b) <= atol * np.linalg.norm(b)) == (not caught)
            assert solver.residual == pytest.approx(miss(a, x, b), rel=0.05, abs=1e-12)
            claims.append(converged)
    assert claims[:5] == [True, True, dtype is ti.f64, dtype is ti.f64, False]


def test_sparse_cg_judges_the_vector_that_it_delivers(arch):
    A, b = sparse(chain(30)), np.float64(noise(30)) / 3
    with pytest.warns(RuntimeWarning, match="stopped falling in f32"):
        assert not linalg.SparseCG(A, b, max_iter=500, atol=1e-10).solve(np.zeros(30, "f4"))[1]
    x = b.copy()
    assert linalg.SparseCG(A, x, atol=1e-10).solve(out=x)[1]
    assert miss(chain(30), x, b) < 1e-9


@pytest.mark.parametrize(("dtype", "scale"), [(ti.f64, 1e-200), (ti.f64, 1e200), (ti.f32, 1e-36)])
def test_sparse_cg_in_units_whose_squares_leave_the_range(arch, dtype, scale):
    b = 1 + np.float64(noise(10))
    x, converged = linalg.SparseCG(sparse(chain(10, 3), dtype), scale * b, atol=1e-5).solve()
    assert converged and miss(chain(10, 3), np.float64(x) / scale, b) <= 1e-5 * np.linalg.norm(b)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("place", ["matrix", "b", "x0"])
def test_sparse_cg_claims_nothing_of_numbers_that_are_not_finite(arch, place, poison):
    given = {"matrix": chain(4), "b": np.ones(4), "x0": np.ones(4)}
    given[place].flat[0] = poison
    with pytest.warns(RuntimeWarning, match="broke down"):
        assert not linalg.SparseCG(sparse(given["matrix"]), given["b"], given["x0"]).solve()[1]


def direct(a, kind="LLT", dtype=ti.f64):
    pytest.importorskip("scipy")
    solver = linalg.SparseSolver(dtype, kind)
    solver.compute(sparse(np.array(a, float), dtype))
    return solver


@on_the_host
@pytest.mark.parametrize("kind", ["LLT", "LDLT", "LU"])
def test_every_direct_solver_solves_an_unsymmetric_matrix(arch, kind):
    held = chain(12)
    held[0] = np.eye(12)[0]
    nearly = poisson(4) + 1e-6 * np.eye(16, k=1)
    for a in held, nearly, np.triu(poisson(3)), [[1e-20, 1], [-1, 1]], [[4, 3], [1, 3]]:
        solver, b = direct(a, kind), noise(len(a))
        np.testing.assert_allclose(solver.solve(b), np.linalg.solve(a, b), rtol=1e-10)
        assert solver.info()


@on_the_host
@pytest.mark.parametrize("block", [1, 2, 3])
def test_the_lower_half_stands_for_a_symmetric_matrix_except_under_lu(arch, block):
    whole, b = np.kron(chain(5), np.eye(block) + 0.25), noise(5 * block)
    half = whole * np.kron(np.tri(5), np.ones((block, block)))
    for kind, meant in ("LLT", whole), ("LDLT", whole), ("LU", half):
        np.testing.assert_allclose(direct(half, kind).solve(b), np.linalg.solve(meant, b))


@on_the_host
@pytest.mark.parametrize("a", [[[1, 2], [2, 1]], [[0, 1], [1, 0]], [[1e-20, 1], [1, 1]], -chain(2)])
def test_llt_solves_an_indefinite_matrix_and_still_tells_that_it_is_one(arch, a):
    solver = direct(a)
    np.testing.assert_allclose(solver.solve(np.array([1, 3])), np.linalg.solve(a, [1, 3]))
    assert not solver.info() and direct(a, "LDLT").info()


@on_the_host
@pytest.mark.parametrize("kind", ["LLT", "LDLT", "LU"])
def test_a_singular_system_that_the_pivots_hide_is_no_success(arch, kind):
    for side in 10, 20, 30:
        free = poisson(side) - np.diag(poisson(side).sum(axis=1))
        solver = direct(0.1 * free, kind, ti.f32)
        with pytest.warns(RuntimeWarning, match="singular within f32 rounding"):
            solver.solve(noise(side**2))
        assert not solver.info()


@on_the_host
def test_a_poor_direct_solution_is_refined_and_judged_as_it_is_delivered(arch):
    a, b = chain(600), noise(600)
    solver = direct(a, dtype=ti.f32)
    np.testing.assert_allclose(solver.solve(b), np.linalg.solve(a, b), rtol=2e-6)
    assert solver.info()
    a, b = chain(3000), noise(3000)
    solver = direct(a, dtype=ti.f32)
    with pytest.warns(RuntimeWarning, match="rounding to f32 leaves"):
        assert miss(a, solver.solve(b), b) > 0.01 * np.linalg.norm(b)
    assert not solver.info()


@on_the_host
def test_info_follows_the_last_solve(arch):
    solver = direct(chain(2) / 1e10, dtype=ti.f32)
    for poison in np.nan, 1e35:
        with pytest.warns(RuntimeWarning, match="not finite in f32"):
            solver.solve(np.array([1, poison]))
        assert not solver.info()
    assert not solver.solve(np.zeros(2)).any() and solver.info()


@on_the_host
def test_factors_belong_to_the_last_matrix_whatever_its_pattern(arch):
    solver, other = direct(np.eye(4)), sparse(poisson(3))
    solver.analyze_pattern(other)
    assert not solver.info()
    with pytest.raises(RuntimeError, match=r"call factorize\(A\)"):
        solver.solve(np.ones(4))
    solver.factorize(sparse(chain(9)))
    assert miss(chain(9), solver.solve(np.ones(9)), 1) < 1e-12


def test_types_follow_default_fp_and_an_ndarray_keeps_its_own(arch):
    pytest.importorskip("scipy")
    ti.init(arch, default_fp=ti.f64)
    builder, solver = linalg.SparseMatrixBuilder(1, 1, 2), linalg.SparseSolver()
    add_entries(builder, np.zeros((1, 2), int), np.array([1 / 3]))
    A = builder.build()
    solver.compute(A)
    assert (A[0, 0], linalg.SparseMatrix(1).dtype) == (1 / 3, ti.f64)
    assert solver.solve(np.array([0.1]))[0] == pytest.approx(0.3, rel=1e-15)
    b = on_device(np.ones(1), ti.f32)
    assert (A @ b).dtype is solver.solve(b).dtype is ti.f32


@on_the_host
def test_a_failed_mmwrite_keeps_the_earlier_file(arch, tmp_path, monkeypatch):
    A, path = sparse(chain(2)), tmp_path / "a.mtx"
    A.mmwrite(path)
    earlier = path.read_text()
    monkeypatch.setattr(A, "_row_numbers", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        A.mmwrite(path)
    assert path.read_text() == earlier
