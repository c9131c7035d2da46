"""An adjoint must find the winner of an atomic minimum or maximum, however its value rounds."""

from pathlib import Path

import numpy as np
import pytest
from gradients import gradient, variable

import taichi_like as ti

SHAPE = (8, 1000)


def rows(seed):
    return np.random.default_rng(seed).uniform(-1, 1, SHAPE).astype(np.float32)


def ones_in_row(row):
    expected = np.zeros(SHAPE)
    expected[row] = 1
    return expected


@ti.func
def row_sum(table, i):
    total = 0.0
    for j in range(SHAPE[1]):
        total += table[i, j]
    return total


@ti.kernel
def largest_row(table: ti.types.ndarray(), top: ti.types.ndarray()):
    for i in range(SHAPE[0]):
        total = 0.0
        for j in range(SHAPE[1]):
            total += table[i, j]
        ti.atomic_max(top[0], total)


def test_the_least_row_sum_in_a_field(arch):
    table, least = variable(rows(0)), variable(0)

    @ti.kernel
    def least_row():
        for i in range(SHAPE[0]):
            ti.atomic_min(least[None], row_sum(table, i))

    for seed in range(4):
        table.from_numpy(rows(seed))
        found = gradient(least, table, least_row)
        np.testing.assert_array_equal(found, ones_in_row(rows(seed).sum(1).argmin()))


def test_the_largest_row_sums_in_a_sparse_field(arch):
    table, loss = variable(rows(0)), variable(0)
    tops = ti.field(float)
    ti.root.pointer(ti.i, 2).dense(ti.i, 2).place(tops, tops.grad)

    @ti.kernel
    def largest_of_each_pair():
        for i in range(SHAPE[0]):
            ti.atomic_max(tops[i // 2], 100 + row_sum(table, i))
        for k in range(4):
            loss[None] += tops[k]

    winners = rows(0).sum(1).reshape(4, 2).argmax(1) + np.arange(0, 8, 2)
    np.testing.assert_array_equal(gradient(loss, table, largest_of_each_pair), ones_in_row(winners))


def test_the_largest_row_sum_in_a_variable(arch):
    table, loss = variable(rows(0)), variable(0)

    @ti.kernel
    def norm():
        top = -1e9
        for i in range(SHAPE[0]):
            ti.atomic_max(top, row_sum(table, i))
        loss[None] = top

    for seed in range(4):
        table.from_numpy(rows(seed))
        found = gradient(loss, table, norm)
        np.testing.assert_array_equal(found, ones_in_row(rows(seed).sum(1).argmax()))


def test_the_largest_row_sum_in_an_ndarray_without_a_tape(arch):
    for seed in range(4):
        table, top = (ti.ndarray(float, shape, needs_grad=True) for shape in (SHAPE, 1))
        table.from_numpy(rows(seed))
        largest_row(table, top)
        top.grad.fill(1)
        largest_row.grad(table, top)
        expected = ones_in_row(rows(seed).sum(1).argmax())
        np.testing.assert_array_equal(table.grad.to_numpy(), expected)


@pytest.mark.heavy
def test_a_maximum_that_depends_on_a_parallel_sum(arch):
    values = np.random.default_rng(0).uniform(1, 2, 2**20).astype(np.float32)
    values[0] = 3
    x, top = variable(values), variable(0)

    @ti.kernel
    def largest_share():
        total = 0.0
        for i in x:
            total += x[i]
        for i in x:
            ti.atomic_max(top[None], x[i] / total)

    total = values.sum(dtype=float)
    expected = np.full(values.shape, -values.max() / total**2)
    expected[0] += 1 / total
    for _ in range(20):
        np.testing.assert_allclose(gradient(top, x, largest_share), expected, rtol=1e-4)


def test_an_extremum_without_a_gradient_keeps_fast_math(arch):
    table, plain = ti.ndarray(float, SHAPE, needs_grad=True), ti.ndarray(float, 1)
    assert "strict_math" not in largest_row.inspect(table, plain).ir
    assert "strict_math" in largest_row.inspect(table, ti.ndarray(float, 1, needs_grad=True)).ir


def test_an_array_parameter_that_declines_gradients_keeps_fast_math(arch):
    @ti.kernel
    def largest(x: ti.types.ndarray(), top: ti.types.ndarray(needs_grad=False)):
        for i in x:
            ti.atomic_max(top[0], x[i])

    x, top = (ti.ndarray(float, 4, needs_grad=True) for _ in range(2))
    assert "strict_math" not in largest.inspect(x, top).ir


@pytest.mark.parametrize("launches_again", [False, True])
def test_a_gradient_that_comes_after_the_launch_is_refused(arch, launches_again):
    table, top = ti.ndarray(float, SHAPE, needs_grad=True), ti.ndarray(float, 1)
    table.from_numpy(rows(0))
    largest_row(table, top)
    top.grad = ti.ndarray(float, 1)
    top.grad.fill(1)
    if launches_again:
        top.fill(0)
        largest_row(table, top)
        largest_row.grad(table, top)
        np.testing.assert_array_equal(table.grad.to_numpy(), ones_in_row(rows(0).sum(1).argmax()))
    else:
        source = Path(__file__).read_text().splitlines()
        line = 1 + source.index("        ti.atomic_max(top[0], total)")
        with pytest.raises(ti.ad.NotDifferentiableError, match=f":{line}: .* atomic minimum"):
            largest_row.grad(table, top)


def test_a_field_that_gets_its_gradient_after_the_launch_is_refused(arch):
    table, least = variable(rows(0)), ti.field(float, ())

    @ti.kernel
    def least_row():
        for i in range(SHAPE[0]):
            ti.atomic_min(least[None], row_sum(table, i))

    least_row()
    ti.root.lazy_grad()
    with pytest.raises(ti.ad.NotDifferentiableError, match="its gradient first"):
        least_row.grad()


def test_the_refusal_cites_the_extremum_that_got_the_gradient(arch):
    @ti.kernel
    def bounds(x: ti.types.ndarray(), low: ti.types.ndarray(), high: ti.types.ndarray()):
        for i in x:
            ti.atomic_min(low[0], x[i])
            ti.atomic_max(high[0], x[i])

    x, low, high = ti.ndarray(float, 4, needs_grad=True), ti.ndarray(float, 1), ti.ndarray(float, 1)
    bounds(x, low, high)
    high.grad = ti.ndarray(float, 1)
    source = Path(__file__).read_text().splitlines()
    line = 1 + source.index("            ti.atomic_max(high[0], x[i])")
    with pytest.raises(ti.ad.NotDifferentiableError, match=f":{line}: .* atomic minimum"):
        bounds.grad(x, low, high)
