"""torch tensors, on each device that torch has, with kernels on each arch."""

import importlib
import warnings
from pathlib import Path

import numpy as np
import pytest

import taichi_like as ti

torch = pytest.importorskip("torch", reason="torch is not installed; see scripts/test-torch")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch has no GPU")
    return request.param


@pytest.fixture
def own_device(arch):
    if arch == ti.cuda and not torch.cuda.is_available():
        pytest.skip("torch has no GPU")
    return "cuda" if arch == ti.cuda else "cpu"


@ti.kernel
def double(values: ti.types.ndarray()):
    for index in ti.grouped(values):
        values[index] *= 2


@ti.kernel
def sum_squares(x: ti.types.ndarray(), loss: ti.types.ndarray()):
    for i in x:
        loss[None] += x[i] ** 2


@ti.kernel
def swing(
    angle: ti.types.ndarray(),
    steps: int,
    pull: ti.types.ndarray(),
    end: ti.types.ndarray(ti.types.vector(2, ti.f64)),
    turns: ti.types.ndarray(ti.i32),
):
    for i in angle:
        position, speed = angle[i], 0 * angle[i]
        for _ in range(steps):
            speed -= 0.1 * pull[None] * ti.sin(position)
            position += 0.1 * speed
        end[i] = [position, speed]
        turns[i] = steps


def test_strided_and_overlapping_tensors_are_written_in_place(arch, device):
    @ti.kernel
    def add(target: ti.types.ndarray(), source: ti.types.ndarray()):
        for i, j in target:
            target[i, j] += source[i, j]

    whole = torch.arange(48.0, device=device).reshape(6, 8)
    expected = whole.clone()
    for _ in range(2):  # the first tensor of a process takes another way
        add(whole[:, 1::2].T, whole[:, ::2].T)
        add(whole, torch.ones(8, device=device).expand(6, 8))
        expected[:, 1::2] += expected[:, ::2]
        expected += 1
    assert torch.equal(whole, expected)
    double(torch.zeros((0, 2), device=device))


@pytest.mark.parametrize(
    "make, reason",
    [
        (lambda: torch.ones(2, dtype=torch.bfloat16), "of torch.bfloat16"),
        (lambda: torch.ones(2, dtype=torch.complex64).conj().imag, "resolve_neg"),
        (lambda: torch.ones(2).to_sparse(), "layout"),
        (lambda: torch.ones(2, device="meta"), "meta"),
    ],
)
def test_a_tensor_that_is_not_plain_memory_is_refused_by_name(arch, make, reason):
    double(torch.ones(2))
    with pytest.raises(ValueError, match=f"'values' of double .*{reason}"):
        double(make())


@pytest.mark.parametrize("layout", ["packed", "apart", "blocked", "sparse", "entry", "ndarray"])
def test_copies_go_both_ways_and_convert(arch, device, layout):
    if layout == "ndarray":
        x = ti.ndarray(ti.math.vec2, (4, 4))
    elif layout in ("packed", "apart"):
        x = ti.Vector.field(2, ti.f32, (4, 4), layout=ti.Layout(1 + (layout == "apart")))
    else:
        x = ti.Vector.field(2, ti.f32)
        (ti.root.pointer if layout == "sparse" else ti.root.dense)(ti.ij, 2).dense(ti.ij, 2).place(
            x
        )
        for index in np.ndindex(2, 2):
            x[2 * index[0], 2 * index[1]] = 0
    values = torch.arange(32.0, device=device).reshape(2, 4, 4).permute(1, 2, 0)
    if layout == "entry":
        x, values = x.get_scalar_field(1), values[..., 1]
    x.from_torch(values.bfloat16().requires_grad_())
    assert x.to_numpy().tolist() == values.tolist()
    copy = x.to_torch(device)
    x.fill(0)
    assert torch.equal(copy, values) and copy.is_contiguous()
    assert x.to_torch().device.type == "cpu"
    with pytest.raises(ValueError, match="from_torch needs the shape"):
        x.from_torch(values[1:])
    with pytest.raises(TypeError, match="from_torch takes a tensor"):
        x.from_torch(np.zeros(values.shape))


def test_views_share_memory_and_outlive_the_runtime(own_device):
    bodies = ti.Struct.field({"mass": ti.f64, "at": ti.math.vec3}, shape=5)
    views = bodies.to_torch(copy=False)
    assert views["at"].device.type == own_device
    assert views["at"].data_ptr() == torch.from_dlpack(bodies.at).data_ptr()
    views["at"][2] = 1.5
    bodies.mass.fill(4)
    assert bodies[2].at.y == 1.5
    assert bodies.at.to_torch(keep_dims=True, copy=False).shape == (5, 3, 1)
    with pytest.raises(ValueError, match="not on meta"):
        bodies.mass.to_torch("meta", copy=False)
    del bodies
    ti.init(ti.cpu)
    double(views["mass"])
    assert views["mass"].tolist() == [8] * 5 and views["at"].sum() == 4.5


def test_from_torch_takes_a_view_of_the_same_field(own_device):
    x = ti.field(ti.i32, (300, 300))
    values = torch.arange(90_000, dtype=torch.int32).reshape(300, 300)
    x.from_torch(values)
    x.from_torch(x.to_torch(copy=False).T)
    assert torch.equal(x.to_torch(), values.T)


def test_a_tape_fills_in_the_gradients_of_tensors(arch, device):
    x = torch.arange(4.0, device=device, requires_grad=True)
    inner = x + 1
    loss = torch.full((), 9.0, device=device, requires_grad=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with ti.ad.Tape(loss):
            sum_squares(x, loss)
            sum_squares(inner, loss)
    assert loss.item() == 44
    assert x.grad.tolist() == [0, 2, 4, 6] and inner.grad.tolist() == [2, 4, 6, 8]
    assert ti.ad.check_gradients(lambda: sum_squares(x, loss), loss, [x])[0] < 1e-2
    with pytest.raises(ValueError, match="requires_grad=True"), ti.ad.Tape(loss.detach()):
        pass


def test_a_capture_keeps_the_memory_of_its_tensors(own_device):
    x = torch.ones(1000, device=own_device, requires_grad=True)
    loss = torch.zeros((), device=own_device, requires_grad=True)
    with ti.capture() as step, ti.ad.Tape(loss):
        sum_squares(x, loss)
    gradient = x.grad
    x.data = torch.zeros(1, device=own_device)
    litter = [torch.zeros(1000, device=own_device) for _ in range(4)]
    step.replay(2)
    assert loss.item() == 1000 and gradient.unique().tolist() == [4]
    assert not any(tensor.any() for tensor in litter)


@pytest.mark.ti_init(default_fp=ti.f64)
def test_a_torch_function_passes_torchs_gradient_check(arch, device):
    Swing = ti.ad.torch_function(swing, end=lambda angle, *_: (len(angle), 2), turns="angle")
    assert issubclass(Swing, torch.autograd.Function)
    angle = torch.linspace(0, 1, 6, dtype=torch.float64, device=device, requires_grad=True)
    pull = torch.tensor(2.0, dtype=torch.float64, device=device, requires_grad=True)

    def twice(angle, pull):
        end, turns = Swing.apply(angle[::2], 3, pull)
        assert turns.tolist() == [3] * 3 and turns.dtype == torch.int32
        return Swing.apply(end[:, 0], 20, pull)[0]

    assert torch.autograd.gradcheck(twice, (angle, pull))
    assert angle.grad is None and pull.grad is None


def test_a_torch_function_takes_a_method_and_one_tensor_twice(own_device):
    @ti.data_oriented
    class Scaled:
        factor = 3

        @ti.kernel
        def dot(self, a: ti.types.ndarray(), out: ti.types.ndarray(), b: ti.types.ndarray()):
            for i in a:
                out[None] += self.factor * a[i] * b[i]

    x = torch.arange(3.0, device=own_device, requires_grad=True)
    result = ti.ad.torch_function(Scaled().dot, out=()).apply(x, x)
    result.backward()
    assert result.item() == 15 and x.grad.tolist() == [0, 6, 12]


def test_a_torch_function_finds_the_winner_among_row_sums(own_device):
    @ti.kernel
    def largest_row(table: ti.types.ndarray(), top: ti.types.ndarray()):
        for i in range(table.shape[0]):
            total = 0.0
            for j in range(table.shape[1]):
                total += table[i, j]
            ti.atomic_max(top[None], total)

    for seed in range(4):
        values = torch.rand(8, 1000, generator=torch.Generator().manual_seed(seed))
        table = values.to(own_device).requires_grad_()
        ti.ad.torch_function(largest_row, top=()).apply(table).backward()
        assert table.grad.sum() == 1000 and table.grad[values.sum(1).argmax()].all()


def test_a_torch_function_refuses_what_torch_could_not_follow(arch):
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(ValueError, match="output 'y' is not one of its array parameters"):
        ti.ad.torch_function(sum_squares, y="x")
    with pytest.raises(TypeError, match=r"apply takes \(x\), not 2"):
        ti.ad.torch_function(sum_squares, loss=()).apply(x, x)
    with pytest.raises(ti.ad.NotDifferentiableError, match="input 'loss' is written"):
        ti.ad.torch_function(sum_squares, x=3).apply(torch.ones(()))
    inner = x * 1
    loss = ti.ad.torch_function(sum_squares, loss=()).apply(inner)
    inner += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_thrower_learns_to_hit_its_targets(own_device, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    misses = importlib.import_module("torch_thrower").train(120, own_device)
    assert misses[-1] < misses[0] / 10


def test_a_numpy_input_may_be_reused_before_the_backward_pass(arch, own_device):
    @ti.kernel
    def squares(x: ti.types.ndarray(), picks: ti.types.ndarray(), y: ti.types.ndarray()):
        for i in picks:
            y[i] = x[picks[i]] ** 2

    function = ti.ad.torch_function(squares, y=lambda x, picks: picks.shape)
    x = torch.arange(1.0, 5.0, device=own_device, requires_grad=True)
    picks, loss = np.zeros(1, np.int32), 0
    for k in range(4):
        picks[0] = k
        loss = loss + function.apply(x, picks).sum()
    loss.backward()
    assert x.grad.tolist() == [2, 4, 6, 8]


class CopiesWhenDetached(torch.Tensor):
    def detach(self):
        return super().detach().clone()


class CopiesEveryResult(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        with torch._C.DisableTorchFunction():
            return result.clone() if isinstance(result, torch.Tensor) else result


@pytest.mark.parametrize("subclass", [CopiesWhenDetached, CopiesEveryResult])
def test_a_subclass_and_its_gradient_are_written_in_place(arch, device, subclass):
    memory = torch.ones(3, device=device)
    tensor, loss = memory.as_subclass(subclass), ti.ndarray(ti.f32, (), needs_grad=True)
    double(tensor)
    double(tensor)
    assert memory.tolist() == [4, 4, 4]
    with torch._C.DisableTorchFunction():
        tensor.requires_grad_()
    with ti.ad.Tape(loss):
        sum_squares(tensor, loss)
    assert tensor.grad.tolist() == [8, 8, 8]


def test_a_tensor_that_does_not_fit_is_refused(arch, device):
    counts, halves = ti.field(ti.i32, 2), ti.field(ti.f16, 2)
    for field, values in [(counts, [1, 2**31]), (counts, [1, torch.nan]), (halves, [1, 1e5])]:
        with pytest.raises(OverflowError, match="from_torch is given"):
            field.from_torch(torch.tensor(values, device=device))
        assert not field.to_numpy().any()
    halves.from_torch(torch.tensor([1, torch.inf], device=device))
    assert halves.to_numpy().tolist() == [1, np.inf]


def test_a_kernel_sees_changes_to_a_tensor_that_it_reads_while_compiling(arch):
    table = torch.zeros(3)

    @ti.kernel
    def read() -> float:
        return table[1].item() + table[2]

    for number in range(4):
        table += 1
        assert read() == 2 * (number + 1)


def test_a_kernel_under_inference_mode_leaves_training_alone(arch, own_device):
    @ti.kernel
    def first(x: ti.types.ndarray()) -> float:
        return x[0]

    @ti.kernel
    def first_gradient(x: ti.types.ndarray()) -> float:
        return x.grad[0]

    read, asked = (torch.ones(2, device=own_device, requires_grad=True) for _ in range(2))
    with torch.inference_mode():
        assert (first(read), first_gradient(asked)) == (1, 0)
    assert read.grad is None
    (2 * read + 3 * asked).sum().backward()
    assert (read.grad.tolist(), asked.grad.tolist()) == ([2, 2], [3, 3])


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_kernels_first_called_inside_torch_compile(arch, own_device):
    class Gain:
        steps = 1.0

        @property
        def value(self):
            return float(np.float32(self.steps) * 2)

    gain = Gain()

    @ti.kernel
    def amplify(x: ti.types.ndarray()):
        for i in x:
            x[i] *= gain.value

    @ti.kernel
    def square(x: ti.types.ndarray(), y: ti.types.ndarray()):
        for i in x:
            y[i] = x[i] ** 2

    squared = ti.ad.torch_function(square, y="x")

    @torch.compile(backend="aot_eager")
    def model(x):
        weights = torch.ones_like(x) + 1
        amplify(weights)
        return (weights * squared.apply(x + 1)).sum()

    for gain.steps in (1.0, 2.0, 3.0):
        x = torch.ones(3, device=own_device, requires_grad=True)
        loss = model(x)
        loss.backward()
        assert (loss.item(), x.grad.tolist()) == (48 * gain.steps, [16 * gain.steps] * 3)
    with pytest.raises(TypeError, match="parameter 'x' of amplify"):
        torch.compile(lambda: amplify("text"), backend="eager")()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="torch has no second GPU")
def test_a_tensor_on_another_gpu_than_torchs_current_one(arch):
    x = torch.ones(3, device="cuda:1")
    double(x)
    assert x.tolist() == [2] * 3 and torch.cuda.current_device() == 0


def test_a_checkpoint_restores_a_model_its_optimiser_and_tensors(arch, tmp_path):
    class Policy(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Linear(2, 1))

    def made():
        policy = Policy()
        optimiser = torch.optim.Adam(policy.parameters())
        return {"policy": policy, "optimiser": optimiser, "x": torch.rand(2, dtype=torch.bfloat16)}

    def train(state):
        state["optimiser"].zero_grad()
        (loss := state["policy"].layers(state["x"].float()).square().sum()).backward()
        state["optimiser"].step()
        return loss.item()

    saved = made()
    train(saved)
    ti.save(tmp_path / "state.npz", saved)
    loaded = ti.load(tmp_path / "state.npz", made())
    assert [train(loaded) for _ in range(3)] == [train(saved) for _ in range(3)]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_wrapped_kernel_is_part_of_a_compiled_graph(arch, dynamic):
    gain = 2.0

    @ti.kernel
    def wave(x: ti.types.ndarray(), n: int, y: ti.types.ndarray(), sums: ti.types.ndarray()):
        for i in x:
            y[i] = gain * ti.sin(x[i]) * n
            sums[i // 2] += x[i] ** 2

    function = ti.ad.torch_function(wave, y="x", sums=lambda x, n: (x.shape[0] // 2,))

    @torch.compile(backend="aot_eager", fullgraph=True, dynamic=dynamic)
    def model(x):
        y, sums = function.apply(3 * x, x.shape[0])
        return y.sum() + sums.sum()

    for n in (4, 6):
        x = torch.linspace(0, 1, n, requires_grad=True)
        expected = (gain * n * torch.sin(3 * x)).sum() + 9 * (x**2).sum()
        loss = model(x)
        gain += 1  # the adjoint takes the value that the kernel saw
        torch.testing.assert_close(loss, expected)
        torch.testing.assert_close(*(torch.autograd.grad(z, x) for z in (loss, expected)))


def test_a_compiled_model_steps_out_of_its_graph_for_a_field(arch):
    weights = ti.field(float, 3)
    weights.fill(2)

    @ti.kernel
    def weigh(x: ti.types.ndarray(), by: ti.template(), y: ti.types.ndarray()):
        for i in x:
            y[i] = by[i] * x[i] ** 2

    function = ti.ad.torch_function(weigh, y="x")
    model = torch.compile(lambda x: function.apply(x + 1, weights).sum(), backend="aot_eager")
    x = torch.arange(3.0, requires_grad=True)
    model(x).backward()
    assert x.grad.tolist() == [4, 8, 12]


def test_a_second_derivative_of_a_wrapped_kernel_raises(arch):
    @ti.kernel
    def cube(x: ti.types.ndarray(), y: ti.types.ndarray()):
        for i in x:
            y[i] = x[i] ** 3

    function = ti.ad.torch_function(cube, y="x")
    with pytest.raises(ti.ad.NotDifferentiableError, match="no second derivative"):
        torch.autograd.functional.hessian(lambda x: function.apply(x).sum(), torch.ones(1))


def test_a_python_vector_combines_with_a_tensor():
    assert (ti.Vector([1.0, 2.0]) * torch.tensor(3.0)).to_list() == [3, 6]
