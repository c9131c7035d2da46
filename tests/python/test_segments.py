"""`do_while`, parallel sections and streams: what orders whole loops and launches."""

import numpy as np
import pytest

import taichi_like as ti


def test_do_while_repeats_parallel_loops_until_its_flag_is_zero(arch):
    @ti.kernel
    def halve(values: ti.Tensor, rounds: ti.Tensor, goes_on: ti.Tensor, limit: int):
        rounds[None] = 0
        while ti.graph.do_while(goes_on):
            goes_on[None] = 0
            for i in values:
                values[i] //= 2
                if values[i] > limit:
                    goes_on[None] = 1
            rounds[None] += 1
        for i in values:
            values[i] += 1

    rounds, goes_on = ti.ndarray(int, ()), ti.ndarray(int, ())
    short, long = ti.ndarray(int, 10), ti.ndarray(int, 3000)
    # Repeated arguments take the device's loop, and new ones must not.
    for values, limit in [(short, 3)] * 3 + [(long, 3)] * 3 + [(long, 200)] * 3 + [(short, 9999)]:
        values.fill(1024)
        halve(values, rounds, goes_on, limit)
        expected = max(11 - limit.bit_length(), 1) if limit != 200 else 3
        assert rounds[None] == expected
        assert (values.to_numpy() == (1024 >> expected) + 1).all()


def test_do_while_loops_nest_and_share_the_kernels_variables(arch):
    total = ti.field(int, 50)

    @ti.kernel
    def triangle(rows: int) -> int:
        row = 0
        steps = 0
        while ti.graph.do_while(row < rows):
            row += 1
            column = 0
            while ti.graph.do_while(column < row):
                column += 1
                for i in total:
                    total[i] += column
                    steps += 1
        return steps

    assert [triangle(4) for _ in range(3)] == [500] * 3
    assert (total.to_numpy() == 3 * (1 + 3 + 6 + 10)).all()


def test_a_do_while_loop_in_a_capture(arch):
    left, done = ti.field(int, ()), ti.field(int, 9)

    @ti.kernel
    def work():
        while ti.graph.do_while(left):
            for i in done:
                done[i] += 1
            left[None] -= 1

    with ti.capture() as step:
        work()
    for count in (3, 1, 5):
        left[None] = count
        step.replay()
    assert (done.to_numpy() == 9).all()


def test_a_tape_follows_each_run_of_a_do_while_loop(arch):
    x, loss = ti.field(float, 3, needs_grad=True, fill=2), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def power(n: int):
        factor = x[0]
        k = 0
        while ti.graph.do_while(k < n):
            for i in range(1, 3):
                x[i] *= factor
            k += 1
        for i in range(1, 3):
            loss[None] += x[i]

    with ti.ad.Tape(loss):
        power(3)
    assert loss[None] == 32 and x.grad.to_numpy().tolist() == [48, 8, 8]
    with pytest.raises(Exception, match="do_while"):
        power.grad(3)


def test_misplaced_do_while_loops_are_refused(arch):
    flag, row = ti.field(int, ()), ti.field(int, 2)

    @ti.kernel
    def in_a_loop():
        for _ in row:
            while ti.graph.do_while(flag):
                pass

    @ti.kernel
    def left_early():
        while ti.graph.do_while(flag):
            break

    @ti.kernel
    def on_a_row():
        while ti.graph.do_while(row):
            pass

    for kernel, cause in [(in_a_loop, "top level"), (left_early, "break"), (on_a_row, "shape")]:
        with pytest.raises(ti.TaichiCompilationError, match=cause):
            kernel()


def test_sections_run_after_what_precedes_them_and_before_what_follows(arch):
    base, left, right = (ti.field(int, 4000) for _ in range(3))

    @ti.kernel
    def step():
        for i in base:
            base[i] += 1
        with ti.graph.parallel_context():
            with ti.graph.parallel():
                for i in left:
                    left[i] = base[i]
                for i in left:
                    left[i] *= 2
            with ti.graph.parallel():
                for i in right:
                    right[i] = 3 * base[i]
        for i in base:
            base[i] = left[i] + right[i]

    for _ in range(4):
        step()
    assert (base.to_numpy() == 780).all()


@ti.kernel
def add(target: ti.Tensor, source: ti.Tensor):
    for i in target:
        target[i] += source[i]


def test_streams_keep_their_order_with_events_and_with_ordinary_work(arch):
    ones, a, b = (ti.ndarray(int, 5000) for _ in range(3))
    ones.fill(1)
    with ti.create_stream() as first, ti.create_stream() as second, ti.create_event() as ready:
        for _ in range(5):
            first.launch(add, a, ones)
        ready.record(first)
        ready.wait(second)
        add(b, a, qd_stream=second)
        add(b, ones)
        np.testing.assert_array_equal(b.to_numpy(), 6)
    with pytest.raises(ti.TaichiRuntimeError, match="destroyed"):
        first.launch(add, a, ones)
