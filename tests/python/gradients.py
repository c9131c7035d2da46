"""Shared by the tests of autodiff."""

import numpy as np

import taichi_like as ti


def variable(values):
    values = np.asarray(values, float)
    field = ti.field(float, values.shape, needs_grad=True, needs_dual=True)
    field.from_numpy(values)
    return field


def gradient(loss, field, run, **options):
    with ti.ad.Tape(loss, **options):
        run()
    return field.grad.to_numpy()


@ti.kernel
def add_squares(state: ti.template(), loss: ti.template()):
    for i in state:
        loss[None] += state[i] ** 2


@ti.kernel
def square(source: ti.template(), target: ti.template()):
    for i in source:
        target[i] = source[i] ** 2
