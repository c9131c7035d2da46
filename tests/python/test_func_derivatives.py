"""Derivatives inside kernels, against formulas and f64 finite differences."""

import numpy as np
import pytest

import taichi_like as ti

pytestmark = pytest.mark.ti_init(default_fp=ti.f64)
RANDOM = np.random.default_rng(5)
TETRAHEDRON = np.array([0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1.0])
DEFORMED = np.array([[1.3, 0.2, -0.1], [0.05, 0.9, 0.3], [0.2, -0.1, 0.6]])


def differences(function, x, step=1e-5):
    """The derivatives by each entry of x, along a last axis."""
    x = np.asarray(x, float)
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.stack([(function(x + h) - function(x - h)) / (2 * step) for h in steps], axis=-1)


def in_python(function, like):
    """The func as a function of a NumPy array."""
    shape = np.shape(like)
    kind = (float, ti.types.vector, ti.types.matrix)[len(shape)]
    x = ti.field(kind(*shape, float) if shape else float, ())
    out = ti.field(float, 160)

    @ti.kernel
    def run():
        result = function(x[None])
        if ti.static(len(result.get_shape()) == 0):
            out[0] = result
        else:
            for k, entry in ti.static(enumerate(entries(result))):
                out[k + 3] = entry
            out[1], out[2] = (*result.get_shape(), 0)[:2]

    def call(point):
        x.from_numpy(np.asarray(point, float))
        run()
        numbers = out.to_numpy()
        form = [int(n) for n in numbers[1:3] if n]
        return numbers[3 : 3 + np.prod(form)].reshape(form) if form else numbers[0]

    return call


def entries(value):
    shape = value.get_shape()
    return [value[index] for index in np.ndindex(shape)]


def both_modes(function, point):
    """The gradient of a scalar func of a vector, by a Tape and by forward mode."""
    n = len(point)
    x = ti.Vector.field(n, float, 1, needs_grad=True, needs_dual=True)
    loss = ti.field(float, (), needs_grad=True, needs_dual=True)
    x.from_numpy(np.array([point], float))

    @ti.kernel
    def measure():
        for i in x:
            loss[None] += function(x[i])

    with ti.ad.Tape(loss):
        measure()
    forward = []
    for seed in np.eye(n):
        with ti.ad.FwdMode(loss, x, seed):
            measure()
        forward.append(loss.dual[None])
    np.testing.assert_allclose(forward, x.grad.to_numpy()[0], rtol=1e-9, atol=1e-9)
    return x.grad.to_numpy()[0]


def check_two_orders(function, point, step=1e-5, tolerance=1e-6):
    value, gradient, hessian = (
        in_python(f, point) for f in (function, ti.ad.gradient(function), ti.ad.hessian(function))
    )
    n = np.size(point)
    first, second = differences(value, point, step), differences(gradient, point, step)
    assert np.shape(gradient(point)) == np.shape(point)
    np.testing.assert_allclose(np.ravel(gradient(point)), first, tolerance, tolerance)
    np.testing.assert_allclose(
        np.reshape(hessian(point), (n, n)), second.reshape(n, n), tolerance, tolerance
    )
    return hessian


@ti.func
def neo_hookean(x):
    F = ti.Matrix([[x[3 * j + 3 + i] - x[i] for j in range(3)] for i in range(3)])
    volume = ti.log(F.determinant())
    return 0.5 * (F.norm_sqr() - 3) - volume + 2 * volume**2


@ti.func
def branches(x):
    total = x[0] * x[1]
    if x[0] > 0:
        total *= ti.sin(x[2])
        if x[1] > 5:
            return total**3
    else:
        total += ti.sqrt(-x[0])
    return total * ti.exp(x[1]) + ti.max(x[2], 0.1) ** 2


@ti.func
def loops(x):
    total = x[0]
    for k in range(int(x[1] * 2)):
        total += ti.cos(total) * x[k % 3]
    while total < 20:
        total = total * x[2] + 1
        if total > 15:
            break
    return total


@ti.func
def library(x):
    total = ti.tan(x[0]) * ti.asin(x[1]) + ti.acos(x[0] * x[2]) * ti.tanh(x[1]) + x[0] ** x[2]
    return total + ti.atan2(x[0], x[1]) * ti.rsqrt(x[2]) + x.normalized()[1] / x.norm()


@ti.func
def inverse(F):
    return (F.inverse() @ F.inverse().transpose()).trace()


@ti.func
def corotated(F):
    R, S = ti.polar_decompose(F)
    return (F - R).norm_sqr() + R[0, 1] * S[1, 0] + ti.sin(R[1, 0])


@ti.func
def hencky(F):
    _, S, _ = ti.svd(F)
    return sum([ti.log(S[k, k]) ** 2 for k in range(F.n)])


@ti.func
def spectral(F):
    values, _ = ti.sym_eig(F.transpose() @ F)
    return ti.sqrt(values).sum()


@ti.func
def cubic(x):
    return x**3 - 2 * x


CASES = {
    "element": (neo_hookean, TETRAHEDRON + 0.1 * RANDOM.normal(size=12)),
    "element at rest": (neo_hookean, TETRAHEDRON),
    "first branch": (branches, [0.5, 1.2, 0.7]),
    "early return": (branches, [0.5, 5.2, 0.7]),
    "second branch": (branches, [-0.5, 1.2, 0.7]),
    "loops": (loops, [0.3, 2.2, 1.4]),
    "library": (library, [0.3, 0.6, 0.8]),
    "inverse": (inverse, DEFORMED),
    "polar": (corotated, DEFORMED),
    "polar at rest": (corotated, np.eye(3)),
    "polar 2-D": (corotated, DEFORMED[:2, :2]),
    "singular values": (hencky, DEFORMED),
    # The step must be long beside the distance by which these are moved apart.
    "equal singular values": (hencky, 1.2 * np.eye(3), 1e-3, 1e-4),
    "eigenvalues": (spectral, DEFORMED),
    "scalar": (cubic, 0.7),
}


@pytest.mark.parametrize("name", CASES)
def test_gradients_and_hessians_match_differences(arch, name):
    check_two_orders(*CASES[name])


@pytest.mark.parametrize(
    "name", ["element", "element at rest", "first branch", "loops", "library", "polar 2-D"]
)
def test_a_hessian_is_differentiable(arch, name):
    function, point = CASES[name]
    n, is_matrix = np.size(point), np.ndim(point) == 2
    weights = ti.Matrix(RANDOM.normal(size=(n, n)))

    @ti.func
    def weighted(x):
        if ti.static(is_matrix):
            return (ti.ad.hessian(function)(ti.Matrix([x[:2], x[2:]])) * weights).sum()
        else:
            return (ti.ad.hessian(function)(x) * weights).sum()

    point = np.ravel(point)
    expected = differences(in_python(weighted, point), point)
    np.testing.assert_allclose(both_modes(weighted, point), expected, rtol=1e-6, atol=1e-6)


def test_an_infinite_slope_that_is_not_used_does_no_harm(arch):
    @ti.func
    def spring(x):
        length, total = x.norm(), x.norm_sqr()
        if length > 1:
            total += (length - 1) ** 2
        return total

    assert in_python(ti.ad.hessian(spring), [0, 0])([0, 0]).tolist() == [[2, 0], [0, 2]]


@pytest.mark.ti_init(debug=True, default_fp=ti.f32)
def test_a_differentiated_func_acts_once_and_calls_any_func(arch, capfd):
    gain = ti.field(float)
    ti.root.pointer(ti.i, 2).dense(ti.i, 2).place(gain)
    gain[3] = 5

    @ti.ad.no_grad
    @ti.real_func
    def factorial(n: int, x: float) -> float:
        return x if n == 0 else n * factorial(n - 1, x)

    @ti.func
    def energy(x):
        print("called")
        assert x[0] > 0
        return gain[3] * x[0] ** 2 * x[1] + factorial(3, x[0]) * x[1] ** 2

    assert in_python(ti.ad.hessian(energy), [1, 2])([1, 2]).tolist() == [[20, 10], [10, 12]]
    ti.sync()
    assert capfd.readouterr().out.count("called") == 1


def test_a_jacobian_has_a_row_for_each_result(arch):
    @ti.func
    def bend(x):
        return ti.Vector([x[0] * x[1], ti.sin(x[2])])

    @ti.func
    def rotation(F):
        U, _, V = ti.svd(F)
        return U @ V.transpose()

    point = [2, 3, 0.5]
    found = in_python(ti.ad.jacobian(bend), point)(point)
    np.testing.assert_allclose(found, [[3, 2, 0], [0, 0, np.cos(0.5)]])
    expected = differences(in_python(rotation, DEFORMED), DEFORMED).reshape(9, 9)
    found = in_python(ti.ad.jacobian(rotation), DEFORMED)(DEFORMED)
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_other_arguments_are_constant_inside_and_have_gradients_outside(arch):
    @ti.func
    def product(a, b: ti.template(), power=2):
        return (a**power * b).sum()

    @ti.func
    def outer(x):
        return ti.ad.gradient(product)(x, x, power=3).sum()  # 3 x^3

    np.testing.assert_allclose(both_modes(outer, [1, 2]), [9, 36])


def test_a_method_is_differentiated_with_its_fields_and_attributes(arch):
    @ti.data_oriented
    class Spring:
        def __init__(self):
            self.stiffness = ti.field(float, 3, needs_grad=True)
            self.stiffness.fill(2)
            self.scale = 1.0

        @ti.func
        def energy(self, x):
            total = 0.0
            for k in self.stiffness:
                total += self.scale * self.stiffness[k] * x**3
            return total

    spring, loss = Spring(), ti.field(float, (), needs_grad=True)
    force = ti.ad.gradient(spring.energy)

    @ti.kernel
    def measure():
        loss[None] += force(2.0) + ti.ad.hessian(spring.energy)(1.0)

    for spring.scale in (1.0, 2.0, 3.0):
        with ti.ad.Tape(loss):
            measure()
        assert loss[None] == 6 * 18 * spring.scale
        assert spring.stiffness.grad.to_numpy().tolist() == [18 * spring.scale] * 3


def test_a_derivative_that_a_decomposition_lacks_is_refused(arch):
    @ti.func
    def turned(F):
        U, _, V = ti.svd(F)
        return (U @ V.transpose())[0, 1]

    @ti.func
    def slope(x):
        return ti.ad.gradient(turned)(ti.Matrix([x[:2], x[2:]])).sum()

    with pytest.raises(ti.ad.NotDifferentiableError, match="vectors of svd"):
        in_python(ti.ad.hessian(turned), DEFORMED)(DEFORMED)
    with pytest.raises(ti.ad.NotDifferentiableError, match=r"func_derivatives.py:\d+.*of svd"):
        both_modes(slope, [1, 0.2, 0.1, 2])


def test_what_cannot_be_differentiated_in_place_is_refused(arch):
    log = ti.field(float, (), needs_grad=True)

    @ti.func
    def writes(x):
        log[None] = x
        return x

    @ti.func
    def draws(x):
        return x * ti.random()

    @ti.func
    def stops(x):
        ti.stop_grad(log)
        return x

    @ti.func
    def vector(x):
        return ti.Vector([x, x])

    @ti.func
    def pair(x):
        return x, x

    for function, words in [
        (writes, "writes to a field"),
        (draws, "draws a random number"),
        (stops, "put it in the caller"),
        (vector, "use ti.ad.jacobian"),
        (pair, "not a tuple"),
    ]:
        with pytest.raises(ti.TaichiCompilationError, match=words):
            in_python(ti.ad.gradient(function), 1.0)(1.0)
    with pytest.raises(ti.TaichiSyntaxError, match="only from a kernel"):
        ti.ad.gradient(cubic)(1.0)
    with pytest.raises(ti.TaichiTypeError, match=r"takes a ti\.func"):
        ti.ad.hessian(3)


ORDERS = {
    "mark first": lambda mark: lambda function: mark(ti.func(function)),
    "func first": lambda mark: lambda function: ti.func(mark(function)),
}


@pytest.mark.parametrize("order", ORDERS)
def test_no_grad_makes_results_and_writes_constant(arch, order):
    kept = ti.field(float, 2, needs_grad=True, needs_dual=True)

    @ORDERS[order](ti.ad.no_grad)
    def frozen(x, total: ti.template()):
        kept[0] = x[0]
        total += x[0] * x[1]
        return x * x, x.outer_product(x)

    @ti.func
    def measure(x):
        total = x[0]
        squares, matrix = frozen(x, total)
        return squares.dot(x) + matrix.sum() + kept[0] + total

    np.testing.assert_allclose(both_modes(measure, [2, 3]), [4 + 1, 9])


@pytest.mark.parametrize("order", ORDERS)
def test_a_backward_func_replaces_the_derivative(arch, order):
    @ORDERS[order](ti.ad.grad_replaced)
    def rounded(x, scale, steps: ti.template()):
        return ti.round(x * steps).outer_product(x) * scale

    @ORDERS[order](ti.ad.grad_for(rounded))
    def _(x, scale, steps: ti.template(), gradient):
        return ti.Vector([gradient[0, 1], 2 * gradient[1, 0] * scale]), gradient.trace(), None

    @ti.func
    def measure(x):
        return (rounded(x, x[1], 4) * ti.Matrix([[1, 10], [100, 1000]])).sum()

    assert in_python(measure, [2, 3])([2, 3]) == 3 * (16 + 240 + 2400 + 36000)
    np.testing.assert_allclose(both_modes(measure, [2, 3]), [10, 600 + 1001])


def test_methods_take_marks_and_what_they_load_keeps_its_gradient(arch):
    @ti.data_oriented
    class Layer:
        def __init__(self):
            self.gain = ti.field(float, (), needs_grad=True)
            self.x = ti.field(float, (), needs_grad=True)
            self.loss = ti.field(float, (), needs_grad=True)

        @ti.ad.grad_replaced
        @ti.func
        def step(self, x):
            return ti.floor(x) * self.gain[None]

        @ti.ad.grad_for(step)
        @ti.func
        def step_backward(self, x, gradient):
            return gradient * self.gain[None]

        @ti.func
        @ti.ad.no_grad
        def frozen(self):
            return self.gain[None] * self.x[None]

        @ti.kernel
        def measure(self):
            self.loss[None] += self.step(self.x[None]) + self.frozen()

    layer = Layer()
    layer.gain[None], layer.x[None] = 3, 2.5
    with ti.ad.Tape(layer.loss):
        layer.measure()
    assert (layer.loss[None], layer.x.grad[None], layer.gain.grad[None]) == (13.5, 3, 2)


def test_higher_derivatives_go_through_the_backward_func(arch):
    @ti.ad.grad_replaced
    @ti.func
    def sine(x):
        return ti.bit_cast(ti.bit_cast(ti.sin(x), ti.i64), ti.f64)

    @ti.ad.grad_for(sine)
    @ti.func
    def _(x, gradient):
        return gradient * ti.cos(x)

    @ti.func
    def energy(x):
        return sine(x[0] * x[1]) ** 2

    @ti.func
    def curvature(x):
        return ti.ad.hessian(energy)(x).sum()

    point = [0.4, 1.3]
    hessian = check_two_orders(energy, point)
    expected = differences(lambda x: hessian(x).sum(), point)
    np.testing.assert_allclose(both_modes(curvature, point), expected, rtol=1e-6)


def test_a_wrong_backward_func_is_refused(arch):
    def clips(x, gradient):
        return ti.min(gradient, 1.0)

    def forgets(x, gradient):
        return 2 * x

    def too_few(x):
        return x

    def too_many(x, gradient):
        return gradient, gradient

    def misshapen(x, gradient):
        return ti.Vector([gradient, gradient])

    for backward, words in [
        (None, "has no gradient"),
        (clips, "not linear"),
        (forgets, "not linear"),
        (too_few, r"must take \(x, gradient\)"),
        (too_many, r"for each of \(x\)"),
        (misshapen, r"must have shape \(\)"),
    ]:

        @ti.ad.grad_replaced
        @ti.func
        def square(x):
            return x * x

        if backward:
            ti.ad.grad_for(square)(backward)
        with pytest.raises(ti.TaichiCompilationError, match=words):
            in_python(square, 1.0)(1.0)
