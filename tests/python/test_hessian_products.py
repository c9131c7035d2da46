"""Forward mode over an adjoint."""

import numpy as np
import pytest
from gradients import variable

import taichi_like as ti

pytestmark = pytest.mark.ti_init(default_fp=ti.f64)


def product(x, loss, direction, *kernels):
    x.grad.fill(0)
    loss.grad[None] = 1
    with ti.ad.FwdMode(x.grad, x, direction):
        for kernel in kernels:
            kernel()
        for kernel in reversed(kernels):
            kernel.grad()
    return x.grad.dual.to_numpy()


def test_a_product_through_two_kernels_and_a_long_loop(arch):
    x, y, loss = variable([1.01, 2]), variable([0]), variable(0)

    @ti.kernel
    def power():
        for k in y:
            value = 1.0
            for _ in range(200 + k):
                value *= x[0]
            y[k] = value

    @ti.kernel
    def energy():
        loss[None] += y[0] * x[1] ** 2

    mixed = 200 * 1.01**199 * 4
    hessian = np.array([[200 * 199 * 1.01**198 * 4, mixed], [mixed, 2 * 1.01**200]])
    np.testing.assert_allclose(product(x, loss, [1, 10], power, energy), hessian @ [1, 10])


def test_a_body_at_rest_has_its_stiffness(arch):
    start = np.eye(3).ravel()
    x, loss = variable(start), variable(0)

    @ti.kernel
    def energy():
        F = ti.Matrix([[x[3 * i + j] for j in range(3)] for i in range(3)])
        rotation, _ = ti.polar_decompose(F)
        loss[None] += (F - rotation).norm_sqr() + 5 * ti.log(F.determinant()) ** 2

    change = np.arange(9.0).reshape(3, 3) ** 2
    expected = change + change.T + 10 * change.trace() * np.eye(3)
    np.testing.assert_allclose(product(x, loss, change, energy), expected.ravel(), atol=1e-9)


def test_marks_on_funcs_hold_in_the_second_derivative(arch):
    x, loss = variable([2, 3]), variable(0)

    @ti.ad.no_grad
    @ti.func
    def frozen(value):
        return value

    @ti.ad.grad_replaced
    @ti.func
    def rounded_cube(value):
        cube = 0.0
        if value > 0:
            cube = ti.round(value) ** 3
        return cube

    @ti.ad.grad_for(rounded_cube)
    @ti.func
    def backward(value, gradient):
        return 3 * value**2 * gradient

    @ti.kernel
    def energy():
        loss[None] += frozen(x[0]) * x[0] ** 2 + rounded_cube(x[1]) ** 2

    assert product(x, loss, [1, 1], energy).tolist() == [4, 30 * 3**4]


def test_a_mixed_derivative_that_a_branch_would_hide_is_refused(arch):
    x, loss = variable([2, 3]), variable(0)

    @ti.ad.grad_replaced
    @ti.func
    def weigh(value):
        size = value
        if value < 0:
            size = -value
        return size * x[1]

    @ti.ad.grad_for(weigh)
    @ti.func
    def backward(value, gradient):
        return gradient * x[1]

    @ti.kernel
    def energy():
        loss[None] += weigh(x[0])

    with pytest.raises(ti.ad.NotDifferentiableError, match="Pass that as an argument"):
        product(x, loss, [1, 0], energy)
