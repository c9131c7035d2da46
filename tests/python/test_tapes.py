"""What Tape and FwdMode record, and what they refuse."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gradients import gradient, variable

import taichi_like as ti

pytestmark = pytest.mark.ti_init(default_fp=ti.f64)


def test_a_tape_keeps_the_arguments_as_they_were(arch):
    @ti.data_oriented
    class Model:
        def __init__(self):
            self.x, self.loss = variable([1, 1]), variable(0)

        @ti.kernel
        def add(self, weights: ti.types.vector(2, float)):
            self.loss[None] += weights[0] * self.x[0] + weights[1] * self.x[1]

    model, weights = Model(), ti.Vector([1.0, 2.0])
    with ti.ad.Tape(model.loss):
        model.add(weights=weights)
        weights[0] = 100
    assert model.x.grad.to_numpy().tolist() == [1, 2]
    model.add.grad([5, 5])
    assert model.x.grad.to_numpy().tolist() == [6, 7]


def test_new_values_of_a_fill_in_a_tape_compile_nothing_and_can_be_captured(arch, tmp_path):
    ti.init(arch, offline_cache=True, offline_cache_file_path=tmp_path)
    weights, x, loss = (ti.field(float, shape, needs_grad=True) for shape in (3, (), ()))

    @ti.kernel
    def add():
        for i in weights:
            loss[None] += weights[i] * x[None]

    def differentiate(value):
        with ti.ad.Tape(loss):
            weights.fill(value)
            add()

    differentiate(1)
    compiled = set(tmp_path.iterdir())
    differentiate(2.5)
    assert (x.grad[None], set(tmp_path.iterdir())) == (7.5, compiled)
    with ti.capture() as step:
        differentiate(4)
    step.replay(2)
    assert x.grad[None] == 12


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(ti.u1, 1), (ti.i8, -3.5), (ti.u64, 2**63 + 1), (ti.f16, 0.5), (ti.f64, 0.1)],
)
def test_a_captured_tape_fills_each_type_exactly(arch, dtype, value):
    loss = variable(0)
    elements = [dtype, ti.types.vector(2, dtype), ti.types.matrix(2, 3, dtype)]
    targets = [make(element, 3) for element in elements for make in (ti.field, ti.ndarray)]
    with ti.capture() as step, ti.ad.Tape(loss):
        for target in targets:
            target.fill(value)
    step.replay(1)
    stored = value if dtype in (ti.f16, ti.f64) else int(value)
    assert [set(target.to_numpy().ravel().tolist()) for target in targets] == [{stored}] * 6


@pytest.mark.parametrize("dtype", [ti.i8, ti.u8, ti.i32, ti.u32, ti.i64, ti.u64])
def test_a_fill_in_a_tape_converts_floats_as_a_plain_one_does(arch, dtype):
    loss, plain, taped = variable(0), ti.field(dtype, 2), ti.field(dtype, 2)
    for value in (-0.5, np.float32(3.5), 127.9):
        plain.fill(value)
        with ti.ad.Tape(loss):
            taped.fill(value)
        assert taped[1] == plain[1], value
    with pytest.raises(OverflowError, match="does not fit"), ti.ad.Tape(loss):
        taped.fill(1e20)
    assert taped[1] == 127


def test_fills_and_copies_in_a_tape_are_differentiated(arch):
    x, loss = variable([1, 2]), variable(0)
    work = ti.field(float, 2, offset=5, needs_grad=True)
    array = ti.ndarray(float, 2, needs_grad=True)
    vectors = ti.Matrix.field(2, 2, float, (), needs_grad=True)

    @ti.kernel
    def add():
        for i in work:
            loss[None] += 3 * work[i] + vectors[None][0, 1]

    with ti.ad.Tape(loss):
        array.fill(0.1)
        assert array[0] == 0.1
        array.copy_from(x)
        work.copy_from(array)
        add()
        work.fill(7)
        vectors.fill([[0, 0.1], [0, 0]])
        add()
    assert (loss[None], x.grad.to_numpy().tolist()) == (pytest.approx(51.2, rel=1e-12), [3, 3])


def test_replaced_gradients_and_constant_steps(arch):
    x, loss = variable(2), variable(0)

    @ti.kernel
    def add(factor: float):
        loss[None] += factor * x[None]

    @ti.ad.no_grad
    def constant():
        add(100)

    @ti.ad.grad_replaced
    def step(factor, *, extra=0):
        add(factor)
        constant()

    with pytest.raises(RuntimeError, match="grad_for"), ti.ad.Tape(loss):
        step(1)

    @ti.ad.grad_for(step)
    def backward(scale, *, extra=0):
        add.grad(2 * scale + extra)

    assert gradient(loss, x, lambda: (step(factor=3, extra=1), constant())) == 7
    with ti.ad.FwdMode(loss, x):
        step(3)
    assert loss.dual[None] == 3


def test_a_tape_follows_another_threads_write_and_ends_with_an_error(arch):
    x, loss = variable(1), variable(0)

    @ti.kernel
    def add():
        loss[None] += x[None]

    with pytest.raises(KeyError), ti.ad.Tape(loss):
        add()
        raise KeyError
    with ti.ad.Tape(loss):
        add()
        other = threading.Thread(target=add)
        other.start()
        other.join()
        with pytest.raises(RuntimeError, match="inside the Tape"), ti.ad.FwdMode(loss, x):
            pass
    assert (loss[None], x.grad[None]) == (2, 2)


def test_a_whole_tape_can_be_captured(arch):
    x, loss = variable([3, -4]), variable(0)

    @ti.kernel
    def energy():
        for i in x:
            loss[None] += x[i] ** 2

    @ti.kernel
    def descend():
        for i in x:
            x[i] -= 0.25 * x.grad[i]

    with ti.capture() as step:
        with ti.ad.Tape(loss):
            energy()
        descend()
    step.replay(3)
    assert x.to_numpy().tolist() == [3 / 8, -4 / 8]


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_captures_and_replays_cannot_escape_differentiation(arch, mode):
    x, loss = (
        ti.field(float, (), needs_grad=True, needs_dual=True),
        ti.field(float, (), needs_grad=True, needs_dual=True),
    )
    x[None] = 3

    @ti.kernel
    def energy():
        loss[None] += x[None] ** 2

    with ti.capture() as step:
        energy()
    with ti.ad.Tape(loss) if mode == "reverse" else ti.ad.FwdMode(loss, x):
        with pytest.raises(ti.CaptureError, match=r"a replay inside .* capture the whole"):
            step.replay()
        with pytest.raises(ti.CaptureError, match="a capture inside"), ti.capture():
            energy()
        energy()
    assert (x.grad if mode == "reverse" else loss.dual)[None] == 6


def test_a_tape_remembers_the_containers_among_template_arguments(arch):
    x, loss = variable(np.ones(1)), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def weigh(terms: ti.template()):
        source, weights = ti.static(terms["source"], terms["weights"])
        loss[None] += source[0] * weights[0]

    terms = {"source": x, "weights": [2.0]}
    with ti.ad.Tape(loss):
        weigh(terms)
        terms["weights"][0] = 5.0
        weigh(terms)
    assert x.grad[0] == loss[None] == 7


def test_a_struct_field_or_a_lone_parameter_is_refused_for_what_it_is(arch):
    structs = ti.Struct.field({"a": float}, shape=(), needs_grad=True, needs_dual=True)
    with pytest.raises(ti.TaichiTypeError, match=r"field of numbers.*not StructField"):
        ti.ad.check_gradients(lambda: None, structs.a, [structs])
    with pytest.raises(ti.TaichiTypeError, match="field of numbers, not StructField"):
        ti.ad.FwdMode(structs.a, structs).__enter__()
    with pytest.raises(ti.TaichiTypeError, match=r"a list, as in \[x\]"):
        ti.ad.check_gradients(lambda: None, structs.a, structs.a)


def test_a_message_between_ranks_is_refused_if_it_would_drop_a_derivative(run_program):
    pytest.importorskip("mpi4py")
    run_program("""
        import pytest
        from taichi_like import mpi

        mpi.init(ti.cpu)
        grid = mpi.Grid(4, periodic=True)
        heat, drops = grid.field(float), mpi.Particles(grid, {"x": ti.types.vector(1, float)}, 4)
        loss = ti.field(float, ())
        ti.root.lazy_grad()
        constant = grid.field(float)
        with ti.ad.Tape(loss):
            for move in (lambda: grid.exchange(heat), lambda: grid.accumulate(heat), drops.migrate):
                with pytest.raises(NotImplementedError, match="do not pass between ranks"):
                    move()
            ti.ad.no_grad(grid.exchange)(heat)
            grid.exchange(constant)
    """)


def test_a_tape_never_clears_another_threads_gradients(arch):
    x, y, x_loss, y_loss = (ti.field(float, (), needs_grad=True) for _ in range(4))
    x[None], y[None] = 2, 3

    @ti.kernel
    def square(value: ti.template(), loss: ti.template()):
        loss[None] += value[None] ** 2

    def differentiate_y(clears):
        with ti.ad.Tape(y_loss, clear_gradients=clears):
            square(y, y_loss)

    def overlap(first_clears, second_clears):
        with ti.ad.Tape(x_loss, clear_gradients=first_clears), ThreadPoolExecutor() as pool:
            square(x, x_loss)
            pool.submit(differentiate_y, second_clears).result()

    for clears in (True, False), (False, True):
        with pytest.raises(ti.TaichiRuntimeError, match="another thread's tape"):
            overlap(*clears)
    overlap(False, False)
    assert (x.grad[None], y.grad[None]) == (4, 6)
