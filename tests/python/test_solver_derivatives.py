"""Gradients through sparse matrices and solvers, against f64 finite differences."""

import numpy as np
import pytest

import taichi_like as ti

pytestmark = pytest.mark.ti_init(default_fp=ti.f64)
N = 9
RANDOM = np.random.default_rng(3)
Array, Builder = ti.types.ndarray(), ti.types.sparse_matrix_builder()


@ti.data_oriented
class Chain:
    """Springs of stiffness k between N masses, under the loads f."""

    def __init__(self, skew=0.0, lower_only=False):
        self.skew, self.lower_only = skew, lower_only
        self.k, self.f, self.b, self.x = (ti.field(float, N, needs_grad=True) for _ in range(4))
        self.loss = ti.field(float, (), needs_grad=True)
        self.k.from_numpy(RANDOM.uniform(1, 2, N))
        self.f.from_numpy(RANDOM.normal(size=N))
        self.builder = ti.linalg.SparseMatrixBuilder(N, N, 6 * N)

    @ti.kernel
    def fill(self, A: Builder, scale: float):
        for i in self.k:
            k = scale * self.k[i] ** 2
            A[i, i] += 1 + k
            if i > 0:
                A[i - 1, i - 1] += k
                A[i, i - 1] -= k
                if ti.static(not self.lower_only):
                    A[i - 1, i] -= k * (1 + self.skew)

    def matrix(self, scale=1.0):
        self.fill(self.builder, scale)
        return self.builder.build()

    @ti.kernel
    def load(self):
        for i in self.b:
            self.b[i] = ti.sin(self.f[i]) + self.k[i]

    @ti.kernel
    def measure(self, x: Array):
        for i in x:
            self.loss[None] += (i + 1) * x[i] ** 2

    @ti.kernel
    def measure_field(self, x: ti.template()):
        for i in x:
            self.loss[None] += (i + 1) * x[i] ** 2

    @ti.func
    def row(self, x: ti.template(), i):
        total = (1 + self.k[i] ** 2) * x[i]
        if i > 0:
            total -= self.k[i] ** 2 * x[i - 1]
        if i < N - 1:
            total += self.k[i + 1] ** 2 * (x[i] - (1 + self.skew) * x[i + 1])
        return total

    @ti.kernel
    def apply(self, x: ti.template(), Ax: ti.template()):
        for i in x:
            Ax[i] = self.row(x, i)

    @ti.kernel
    def apply_to_array(self, x: Array, Ax: Array):
        for i in x:
            Ax[i] = self.row(x, i)

    def check(self, simulate):
        """The Tape's gradients against differences of runs that no Tape sees."""
        for _ in range(2):  # nothing is left over from the first
            with ti.ad.Tape(self.loss):
                simulate()
        taped = self.loss[None]
        for parameter in (self.k, self.f):
            start, expected = parameter.to_numpy(), []
            for step in 1e-5 * np.eye(N):
                losses = []
                for point in (start + step, start - step):
                    parameter.from_numpy(point)
                    self.loss[None] = 0
                    simulate()
                    losses.append(self.loss[None])
                expected.append((losses[0] - losses[1]) / 2e-5)
            parameter.from_numpy(start)
            assert taped == pytest.approx(np.mean(losses))
            assert np.abs(expected).max() > 1e-3
            np.testing.assert_allclose(parameter.grad.to_numpy(), expected, rtol=1e-5, atol=1e-5)


def by_cg(A, b):
    x, converged = ti.linalg.SparseCG(A, b, max_iter=200, atol=1e-13).solve()
    assert converged
    return x


def directly(kind):
    def solve(A, b):
        pytest.importorskip("scipy")
        solver = ti.linalg.SparseSolver(solver_type=kind)
        solver.compute(A)
        return solver.solve(b)

    return solve


@pytest.mark.parametrize(
    ("solve", "options"),
    [
        (by_cg, {}),
        (directly("LLT"), {}),
        (directly("LDLT"), {"lower_only": True}),
        (directly("LU"), {"skew": -0.5}),
    ],
    ids=["CG", "LLT", "half", "LU"],
)
def test_gradients_reach_the_right_side_and_the_entries(arch, solve, options):
    chain = Chain(**options)

    def simulate():
        chain.load()
        x = chain.b
        for scale in (1.0, 0.5, 3.0):
            x = solve(chain.matrix(scale), x)
        chain.measure(x)

    chain.check(simulate)


def test_gradients_pass_through_matrix_arithmetic(arch):
    chain = Chain(skew=0.5)

    def simulate():
        chain.load()
        A, B = chain.matrix(), chain.matrix(0.1)
        C = A.transpose() @ A + 3 * (B * B.transpose())
        C -= -(B + B.transpose())
        ti.linalg.SparseCG(C, A @ chain.b, max_iter=200, atol=1e-13).solve(out=chain.x)
        chain.measure_field(chain.x)

    chain.check(simulate)


def test_a_matrix_from_outside_the_tape_or_under_no_grad_is_constant(arch):
    chain = Chain()
    outside = chain.matrix()
    with ti.ad.Tape(chain.loss):
        chain.fill(chain.builder, 1.0)
        frozen = ti.ad.no_grad(chain.builder.build)()
        chain.measure(by_cg(outside + frozen + chain.matrix(0.0), chain.f))
    dense = 2 * outside.to_numpy() + np.eye(N)
    x = np.linalg.solve(dense, chain.f.to_numpy())
    expected = np.linalg.solve(dense, 2 * np.arange(1, N + 1) * x)
    np.testing.assert_allclose(chain.f.grad.to_numpy(), expected, rtol=1e-9)
    assert not chain.k.grad.to_numpy().any()


@pytest.mark.parametrize("on_arrays", [False, True])
@pytest.mark.parametrize(("name", "skew"), [("MatrixFreeCG", 0.0), ("MatrixFreeBICGSTAB", -0.5)])
def test_gradients_reach_what_an_operator_reads(arch, name, skew, on_arrays):
    chain, solve = Chain(skew), getattr(ti.linalg, name)
    operator = ti.linalg.LinearOperator(chain.apply_to_array if on_arrays else chain.apply)
    make = ti.ndarray if on_arrays else ti.field
    b, x = make(float, N, needs_grad=True), make(float, N, needs_grad=True)

    def simulate():
        chain.load()
        b.copy_from(chain.b)
        assert solve(operator, b, x, tol=1e-12)
        assert solve(operator, x, x, tol=1e-12)
        (chain.measure if on_arrays else chain.measure_field)(x)

    chain.check(simulate)


def test_an_operator_of_two_kernels_on_vectors_with_an_offset(arch):
    chain = Chain()
    b, x, half = (ti.Vector.field(2, float, N, offset=-3, needs_grad=True) for _ in range(3))

    @ti.kernel
    def scale(source: ti.template(), target: ti.template()):
        for i in source:
            target[i] = chain.k[i + 3] * (ti.Matrix([[2, 1], [1, 3]]) @ source[i])

    @ti.kernel
    def load():
        for i in b:
            b[i] = [chain.f[i + 3], 1]

    @ti.kernel
    def measure():
        for i in x:
            chain.loss[None] += x[i].norm_sqr()

    operator = ti.linalg.LinearOperator(lambda v, Av: (scale(v, half), scale(half, Av)))

    def simulate():
        load()
        assert ti.linalg.MatrixFreeCG(operator, b, x, tol=1e-12)
        measure()

    chain.check(simulate)
    with pytest.raises(ti.ad.NotDifferentiableError, match="one kernel"), ti.ad.Tape(chain.loss):
        ti.linalg.MatrixFreeBICGSTAB(operator, b, x)


def test_a_tape_can_repeat_its_solves(arch):
    chain = Chain()
    with ti.ad.Tape(chain.loss, grad_check=[chain.k, chain.f]):
        chain.load()
        ti.linalg.MatrixFreeCG(ti.linalg.LinearOperator(chain.apply), chain.b, chain.x, tol=1e-12)
        chain.measure(by_cg(2 * chain.matrix(), chain.x))
    assert chain.k.grad.to_numpy().all()


@pytest.mark.parametrize("budget", [None, 0])
def test_implicit_steps_overwrite_their_state(arch, budget):
    chain = Chain()
    operator = ti.linalg.LinearOperator(chain.apply)

    @ti.kernel
    def take(x: Array):
        for i in x:
            chain.b[i] = ti.sin(x[i]) + chain.f[i]

    def simulate():
        chain.load()
        chain.x.fill(0)
        for step in range(4):
            ti.linalg.MatrixFreeCG(operator, chain.b, chain.x, tol=1e-12)
            take(by_cg(chain.matrix(1 + step), chain.x))
        chain.measure_field(chain.b)

    chain.check(simulate)
    simulate()
    expected, last = chain.k.grad.to_numpy(), chain.b.to_numpy()
    with ti.ad.Tape(chain.loss, memory_GB=budget):
        simulate()
    np.testing.assert_allclose(chain.k.grad.to_numpy(), expected, atol=1e-8)
    np.testing.assert_allclose(chain.b.to_numpy(), last, atol=1e-8)


@pytest.mark.ti_init(default_fp=ti.f32)
def test_gradients_in_f32(arch):
    chain = Chain()
    with ti.ad.Tape(chain.loss):
        A = chain.matrix()
        chain.measure(ti.linalg.SparseCG(A, chain.f, atol=1e-5).solve()[0])
    x = np.linalg.solve(A.to_numpy(), chain.f.to_numpy())
    pull = np.linalg.solve(A.to_numpy(), 2 * np.arange(1, N + 1) * x)
    by_k = -2 * chain.k.to_numpy() * np.diff(pull, prepend=0) * np.diff(x, prepend=0)
    np.testing.assert_allclose(chain.f.grad.to_numpy(), pull, atol=1e-3)
    np.testing.assert_allclose(chain.k.grad.to_numpy(), by_k, atol=1e-3)


def test_what_would_give_a_wrong_gradient_is_refused(arch):
    chain, refused = Chain(), ti.ad.NotDifferentiableError
    operator = ti.linalg.LinearOperator(chain.apply)
    with pytest.raises(refused, match="has changed since the solve"), ti.ad.Tape(chain.loss):
        ti.linalg.MatrixFreeBICGSTAB(operator, chain.f, chain.x)
        chain.measure_field(chain.x)
        chain.skew = -0.5
    with pytest.raises(refused, match="give the builder that entry"), ti.ad.Tape(chain.loss):
        chain.matrix()[0, 5] = 1
    chain.skew = 0.0
    with (
        pytest.warns(RuntimeWarning, match="did not converge"),
        pytest.raises(refused, match=r"derivatives.py:\d+: the backward pass"),
        ti.ad.Tape(chain.loss),
    ):
        chain.measure(ti.linalg.SparseCG(chain.matrix(), chain.f, max_iter=1).solve()[0])

    A, x = chain.matrix(), ti.field(float, (), needs_dual=True)
    with pytest.raises(NotImplementedError, match="only under a Tape"), ti.ad.FwdMode(x, x):
        by_cg(A, chain.f)
