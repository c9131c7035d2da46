"""Kernels so long that they are compiled in pieces."""

import re

import numpy as np
import pytest

import taichi_like as ti

COUNT = 37


def assert_is_in_pieces(kernel):
    assert len(re.findall(r"^define internal", kernel.inspect().llvm_ir, re.MULTILINE)) > 2


def test_values_masks_and_sums_cross_the_cuts(arch):
    steps = 700
    x, rounds = ti.field(ti.i32, COUNT), ti.field(ti.i32, steps)
    seen, total = ti.field(ti.i32, (steps, COUNT)), ti.field(ti.i32, ())
    rounds.from_numpy(np.arange(steps, dtype=np.int32) % 3)

    @ti.kernel
    def run():
        for i in x:
            first = 3 * i + 1
            value = first
            if i % 5 != 0:
                for k in ti.static(range(steps)):
                    for j in range(rounds[k]):
                        value += j + 1
                    if value % 2 == 0:
                        seen[k, i] = value
                        value //= 2
                    if ti.static(k % 100 == 0):
                        total[None] += value
            x[i] = value + first

    run()
    first = 3 * np.arange(COUNT) + 1
    value, takes_part, right_total = first, np.arange(COUNT) % 5 != 0, 0
    right_seen = np.zeros((steps, COUNT))
    for k in range(steps):
        value = value + takes_part * (0, 1, 3)[k % 3]
        halves = takes_part & (value % 2 == 0)
        right_seen[k] = halves * value
        value = np.where(halves, value // 2, value)
        right_total += value[takes_part].sum() * (k % 100 == 0)
    np.testing.assert_array_equal(x.to_numpy(), value + first)
    np.testing.assert_array_equal(seen.to_numpy(), right_seen)
    assert total[None] == right_total
    assert_is_in_pieces(run)


@pytest.mark.ti_archs("cpu")
def test_a_short_task_beside_one_in_pieces(arch):
    steps = 900
    row, rounds, x = ti.field(ti.i32, 100, fill=2), ti.field(ti.i32, steps), ti.field(ti.i32, COUNT)
    total = ti.field(ti.i32, ())
    rounds.fill(2)

    @ti.kernel
    def run():
        squares = 0
        ti.loop_config(serialize=True)
        for j in range(rounds[0] * 50):
            squares += row[j] * row[j]
        total[None] = squares
        for i in x:
            value = total[None] + i
            for k in ti.static(range(steps)):
                for j in range(rounds[k]):
                    value += j
            x[i] = value

    run()
    np.testing.assert_array_equal(x.to_numpy(), 400 + steps + np.arange(COUNT))
    assert_is_in_pieces(run)
    # Only the part that defines a function may run LLVM's loop passes on it.
    assert "vector-loops" in run.inspect().llvm_ir


@pytest.mark.ti_init(debug=True)
def test_a_failure_leaves_every_piece(arch):
    steps = 1500
    x, limit = ti.field(ti.i32, steps), ti.field(ti.i32, ())

    @ti.kernel
    def run():
        for k in ti.static(range(steps)):
            assert k < limit[None], "past the limit"
            x[k] = 1

    limit[None] = steps - 100
    with pytest.raises(ti.TaichiAssertionError, match="past the limit"):
        run()
    np.testing.assert_array_equal(x.to_numpy(), np.arange(steps) < steps - 100)
    assert_is_in_pieces(run)


@pytest.mark.parametrize("block", [128, 1024])
def test_pieces_that_want_many_registers_fit_any_block(arch, block):
    count, rounds = 60, 100
    x = ti.field(ti.u32, (count, COUNT))
    start = np.arange(count * COUNT, dtype=np.uint32).reshape(count, COUNT)
    x.from_numpy(start)

    @ti.kernel
    def run():
        ti.loop_config(block_dim=block)
        for i in range(COUNT):
            v = ti.Vector([x[k, i] for k in ti.static(range(count))])
            for step in ti.static(range(rounds * count)):
                v[step % count] += v[(step + 1) % count] * v[(step + 51) % count]
            for k in ti.static(range(count)):
                x[k, i] = v[k]

    run()
    for step in range(rounds * count):
        start[step % count] += start[(step + 1) % count] * start[(step + 51) % count]
    np.testing.assert_array_equal(x.to_numpy(), start)
    assert_is_in_pieces(run)


def most_arguments(kernel):
    heads = re.findall(r"^define internal.*", kernel.inspect().llvm_ir, re.MULTILINE)
    return max(head.count(",") + 1 for head in heads)


def test_values_and_truths_that_outlive_many_pieces(arch):
    steps = 1500
    x = ti.field(ti.f32, (steps, COUNT), needs_grad=True)
    y = ti.field(ti.f32, (steps, COUNT), needs_grad=True)
    values = np.random.default_rng(0).integers(-4, 5, x.shape).astype(np.float32)
    x.from_numpy(values)

    @ti.kernel
    def run():
        for i in range(COUNT):
            for k in ti.static(range(steps)):
                y[k, i] = ti.select(x[k, i] > 0, x[k, i] * x[k, i], x[k, i])

    y.grad.fill(1)
    run.grad()
    np.testing.assert_array_equal(x.grad.to_numpy(), np.where(values > 0, 2 * values, 1))
    assert most_arguments(run.grad) < steps / 2


def test_a_long_loop_that_swaps_many_variables(arch):
    count, rounds, steps = 128, 3, 6000
    x, trips = ti.field(ti.u32, (count, COUNT)), ti.field(ti.i32, COUNT)
    start = np.arange(count * COUNT, dtype=np.uint32).reshape(x.shape)
    x.from_numpy(start)
    trips.from_numpy(np.arange(COUNT, dtype=np.int32) % rounds)

    @ti.kernel
    def run():
        for i in range(COUNT):
            v = ti.Vector([x[k, i] for k in ti.static(range(count))])
            for _ in range(trips[i]):
                for step in ti.static(range(steps)):
                    v[0] = v[0] * 3 + step
                v = ti.Vector([v[(k + 1) % v.n] for k in ti.static(range(v.n))])
            for k in ti.static(range(v.n)):
                x[k, i] = v[k]

    run()
    for done in range(rounds):
        following = start.copy()
        for step in range(steps):
            following[0] = following[0] * 3 + step
        start = np.where(done < trips.to_numpy(), np.roll(following, -1, axis=0), start)
    np.testing.assert_array_equal(x.to_numpy(), start)
    assert_is_in_pieces(run)


def test_hundreds_of_sums_share_the_gpu_s_shared_memory(arch):
    count = 220
    sums = ti.field(ti.f64, count)

    @ti.kernel
    def run():
        ti.loop_config(block_dim=1024)
        for i in range(1100):
            for k in ti.static(range(count)):
                sums[k] += i * (k + 1)

    run()
    np.testing.assert_array_equal(sums.to_numpy(), 1099 * 550 * np.arange(1, count + 1))
    assert run.inspect().llvm_ir.count("addrspace(3) global") <= 2


def test_a_sum_of_more_terms_than_python_nests_calls(run_program):
    terms = " + ".join(f"{k} * a" for k in range(900))
    source = f"@ti.kernel\ndef run(a: int) -> int:\n    return {terms}\nprint(run(2))"
    assert run_program(source).stdout.split() == [str(899 * 900)]
