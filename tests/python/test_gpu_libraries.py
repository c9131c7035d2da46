"""torch, CuPy and JAX on a GPU: the same memory, and the right order on streams that are busy."""

import os

import numpy as np
import pytest

import taichi_like as ti

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
pytestmark = pytest.mark.ti_archs("cuda")

SIZE = 1 << 20
BUSY_CYCLES = 40_000_000  # long enough for the host to get far ahead
SLOW = 100_000  # rounds of a kernel that takes as long
ROUNDS = 4


@ti.kernel
def slowly_add_one(values: ti.types.ndarray(ti.i32, ndim=1), rounds: ti.i32):
    for i in values:
        noise = ti.u32(i + 1)
        for _ in range(rounds):
            noise ^= noise >> 1  # never gives zero
        values[i] += ti.i32(noise != 0)


@ti.kernel
def slowly_copy(target: ti.template(), source: ti.types.ndarray(ti.i32, ndim=1), rounds: ti.i32):
    for i in target:
        noise = ti.u32(i + 1)
        for _ in range(rounds):
            noise ^= noise >> 1  # never gives zero
        target[i] = source[i * ti.i32(noise != 0)]


@ti.kernel
def address_of(x: ti.template()) -> ti.u64:
    return ti.get_addr(x, 0)


class Torch:
    """Its stream is not the default one, and does not order with it."""

    def __init__(self):
        self.module = pytest.importorskip("torch")
        self.stream = self.module.cuda.stream(self.module.cuda.Stream())
        self.view = self.module.from_dlpack

    def zeros(self):
        return self.module.zeros(SIZE, dtype=self.module.int32, device="cuda")

    def stall(self):
        self.module.cuda._sleep(BUSY_CYCLES)

    def from_interface(self, x):
        return self.module.as_tensor(x, device="cuda")

    def pointer(self, array):
        return array.data_ptr()


class CuPy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.stream = self.module.cuda.Stream(non_blocking=True)
        self.view = self.module.from_dlpack
        self.from_interface = self.module.asarray
        self._spin = self.module.RawKernel(
            'extern "C" __global__ void spin(long long cycles) {'
            "  for (long long start = clock64(); clock64() - start < cycles;) {} }",
            "spin",
        )

    def zeros(self):
        return self.module.zeros(SIZE, np.int32)

    def stall(self):
        self._spin((1,), (1,), (np.int64(BUSY_CYCLES),))

    def pointer(self, array):
        return array.data.ptr


@pytest.fixture(params=[Torch, CuPy])
def library(arch, request):
    library = request.param()
    with library.stream:
        yield library


def only_value(array):
    lowest, highest = int(array.min()), int(array.max())
    assert lowest == highest
    return lowest


def test_a_round_trip_keeps_the_pointer(library):
    x = ti.field(ti.i32, SIZE)
    view = library.view(x)
    assert library.pointer(view) == address_of(x) == x.__cuda_array_interface__["data"][0]
    assert library.pointer(library.from_interface(x)) == address_of(x)
    slowly_add_one(view[::2], 1)
    assert x.to_numpy().tolist() == [1, 0] * (SIZE // 2)


def test_an_argument_is_ordered_with_its_busy_stream(library):
    array = library.zeros()
    expected = 0
    for _ in range(ROUNDS):
        library.stall()
        array *= 3
        slowly_add_one(array, SLOW)
        array *= 2
        expected = (3 * expected + 1) * 2
    assert only_value(array) == expected


def test_an_argument_may_be_freed_while_the_kernel_runs(library):
    x = ti.field(ti.i32, SIZE)
    for value in range(1, ROUNDS):
        slowly_copy(x, library.zeros() + value, SLOW)
        litter = [library.zeros() for _ in range(3)]
        assert only_value(x.to_numpy()) == value and only_value(litter[0]) == 0


def test_a_view_stays_ordered_with_its_busy_stream(library):
    x = ti.ndarray(ti.i32, SIZE)
    slowly_add_one(x, SLOW)
    view = library.view(x)
    expected = 1
    for _ in range(ROUNDS):
        view *= 2
        library.stall()
        view *= 3
        slowly_add_one(x, SLOW)
        expected = 6 * expected + 1
    library.stall()
    view += 5
    assert only_value(x.to_numpy()) == expected + 5


def test_a_replay_is_ordered_with_the_stream_of_its_capture(library):
    array = library.zeros()
    with ti.capture() as step:
        slowly_add_one(array, SLOW)
    for _ in range(ROUNDS):
        library.stall()
        array *= 2
        step.replay()
        array += 1
    assert only_value(array) == 2 * (2**ROUNDS - 1)


def test_freed_memory_is_not_reused_under_another_stream(library):
    for _ in range(ROUNDS):
        x = ti.ndarray(ti.i32, SIZE)
        x.fill(7)
        view = library.view(x)
        ti.sync()
        with type(library)().stream:  # one that the export knows nothing of
            library.stall()
            copy = view + 0
            del x, view
            ti.ndarray(ti.i32, SIZE).fill(9)
            assert only_value(copy) == 7


def test_a_cpu_kernel_waits_for_a_busy_stream(library):
    ti.init(ti.cpu)
    array = library.zeros()
    for _ in range(ROUNDS):
        library.stall()
        array *= 2
        slowly_add_one(array, 1)
    assert only_value(array) == 2**ROUNDS - 1


def test_torch_copies_and_gradients_are_ordered_with_a_busy_stream(arch):
    @ti.kernel
    def square(x: ti.types.ndarray(), y: ti.types.ndarray()):
        for i in x:
            y[i] = x[i] ** 2

    torch = Torch()
    x, Square = ti.ndarray(ti.i32, SIZE), ti.ad.torch_function(square, y="x")
    with torch.stream:
        for value in range(ROUNDS):
            torch.stall()
            x.from_torch(torch.zeros() + value)
            slowly_add_one(x, SLOW)
            leaf = x.to_torch("cuda").float().requires_grad_()
            torch.stall()
            (3 * Square.apply(leaf + 1)).sum().backward()
            assert only_value(leaf.grad) == 6 * (value + 2)


def test_torch_copies_of_a_blocked_field_are_ordered_with_a_busy_stream(arch):
    torch = Torch()
    x = ti.field(ti.i32)
    ti.root.dense(ti.ij, 32).dense(ti.ij, 32).place(x)
    with torch.stream:
        for value in range(1, ROUNDS):
            torch.stall()
            x.from_torch(torch.zeros().reshape(x.shape) + value)
            torch.stall()
            assert only_value(x.to_torch("cuda")) == value


@pytest.mark.heavy
def test_jax_shares_memory_in_order_and_is_never_written(arch):
    jax = pytest.importorskip("jax")

    @jax.jit
    def late(value):
        noise = jax.lax.fori_loop(0, 300, lambda _, x: x ^ (x >> 1), 1 + jax.numpy.arange(SIZE))
        return (noise != 0).astype(np.int32) * value

    x = ti.field(ti.i32, SIZE)
    for value in range(1, ROUNDS):
        slowly_copy(x, late(value), SLOW)
        litter = late(0)
        assert only_value(litter) == 0 and only_value(x.to_numpy()) == value
        fresh = ti.ndarray(ti.i32, SIZE)
        slowly_add_one(fresh, SLOW)
        assert only_value(jax.numpy.from_dlpack(fresh)) == 1
    view = jax.numpy.from_dlpack(x)
    assert view.unsafe_buffer_pointer() == address_of(x)
    with pytest.raises(ValueError, match="'source' of slowly_copy is given a view that overlaps"):
        slowly_copy(x, view, 1)  # so it came back with the same pointer
    with pytest.raises(ValueError, match=r"'values' of slowly_add_one .* read-only"):
        slowly_add_one(view, 1)
