"""A kernel as a function of JAX arrays, against the same function written in JAX."""

import numpy as np
import pytest

import taichi_like as ti

jax = pytest.importorskip("jax")
jnp = jax.numpy
Array = ti.types.ndarray()
X = np.linspace(0.1, 1.2, 12, dtype=np.float32).reshape(3, 4)
W = np.array([2.0, -1.0], np.float32)


@ti.kernel
def wave(x: Array, w: Array, gain: float, y: Array, total: Array, signs: ti.types.ndarray(ti.i32)):
    for i in x:
        y[i] = gain * ti.sin(w[0] * x[i]) + w[1]
        total[0] += x[i] ** 2 * w[1]
        signs[i] = x[i] > 0.5


def plain(x, w, gain):
    y = gain * jnp.sin(w[0] * x) + w[1]
    return y, (x**2 * w[1]).sum(keepdims=True), (x > 0.5).astype(jnp.int32)


def loss_of(function):
    def loss(x, w, gain):
        y, total, signs = function(x, w, gain)
        return (y**2 * (signs + 1)).sum() + total[0]

    return loss


def batched(function):
    return jax.vmap(function, (0, None, None))


def summed(function):
    return lambda *inputs: batched(loss_of(function))(*inputs).sum()


TRANSFORMS = {
    "none": (lambda f: f, X[0]),
    "jit": (jax.jit, X[0]),
    "vmap": (batched, X),
    "grad": (lambda f: jax.grad(loss_of(f), (0, 1)), X[0]),
    "jit of grad": (lambda f: jax.jit(jax.value_and_grad(loss_of(f), 1)), X[0]),
    "grad of jit": (lambda f: jax.grad(jax.jit(loss_of(f)), (0, 1)), X[0]),
    "vmap of grad": (lambda f: batched(jax.grad(loss_of(f), (0, 1))), X),
    "jit of grad of vmap": (lambda f: jax.jit(jax.grad(summed(f), (0, 1))), X),
    "jacrev": (lambda f: jax.jacrev(lambda *inputs: f(*inputs)[0]), X[0]),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_match_plain_jax(arch, name):
    transform, x = TRANSFORMS[name]
    wrapped = ti.ad.jax_function(wave, y="x", total=1, signs=lambda x, w, gain: x.shape)
    found, expected = (jax.tree.leaves(transform(f)(x, W, 1.5)) for f in (wrapped, plain))
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_a_method_in_a_scan_keeps_the_values_that_were_traced(arch):
    @ti.data_oriented
    class Decay:
        rate = 0.5

        @ti.kernel
        def step(self, x: Array, power: ti.template(), y: Array):
            for i in x:
                y[i] = self.rate * x[i] ** power

    decay = Decay()
    step = ti.ad.jax_function(decay.step, y="x")
    _, pull = jax.vjp(lambda x: jax.lax.scan(lambda x, _: (step(x, 2), ()), x, length=2)[0], X[0])
    decay.rate = 7.0
    np.testing.assert_allclose(pull(jnp.ones(4))[0], 0.5 * X[0] ** 3, rtol=1e-5)


def test_what_jax_could_not_follow_is_refused(arch):
    wrapped = ti.ad.jax_function(wave, y="x", total=1, signs="x")
    with pytest.raises(ti.ad.NotDifferentiableError, match="'gain' is not an array"):
        jax.grad(loss_of(wrapped), 2)(X[0], W, 1.5)
    with pytest.raises(TypeError, match=r"takes \(x, w, gain\), not 1"):
        wrapped(X[0])
    with pytest.raises(ti.ad.NotDifferentiableError, match="'total' is written"):
        ti.ad.jax_function(wave, y="x", signs="x")(X[0], W, 1.5, jnp.zeros(1))
    with pytest.raises(ValueError, match="JVP"):
        jax.hessian(loss_of(wrapped))(X[0], W, 1.5)
