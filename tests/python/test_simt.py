"""Threads that work together, and the optimisations that must leave them alone."""

import numpy as np
import pytest

import taichi_like as ti
from taichi_like.simt import block, grid, warp

on_cuda = pytest.mark.ti_archs("cuda")
ALL = 0xFFFFFFFF


@on_cuda
def test_warp_operations(arch):
    numbers = np.random.default_rng(0).integers(0, 4, (4, 32), np.int32)
    numbers[1], numbers[2] = 0, 3
    got = ti.Vector.field(10, ti.f64, (4, 32))

    @ti.kernel
    def exchange(numbers: ti.types.ndarray()):
        for w, lane in numbers:
            x = numbers[w, lane]
            results = [
                warp.all_nonzero(ALL, x),
                warp.any_nonzero(ALL, x * 0.1),
                warp.unique(ALL, x),
                ti.cast(warp.ballot(x), ti.u32),
                warp.shfl_sync_i32(ALL, x, 31 - lane),
                warp.shfl_up_f32(ALL, x + 0.5, 3),
                warp.shfl_down_i32(ALL, -x, 3),
                warp.shfl_xor_f32(ALL, x, 5),
                block.thread_idx(),
                ti.global_thread_idx(),
            ]
            for k in ti.static(range(10)):
                got[w, lane][k] = results[k]

    exchange(numbers)
    lanes = np.arange(32)
    for w, x in enumerate(numbers):
        votes = [x.all(), x.any(), x.all() or not x.any(), (x != 0) @ 2**lanes]
        moved = [x[::-1], np.r_[x[:3], x[:-3]] + 0.5, -np.r_[x[3:], x[-3:]], x[lanes ^ 5]]
        expected = np.broadcast_arrays(*votes, *moved, *[32 * w + lanes] * 2)
        np.testing.assert_array_equal(got.to_numpy()[w].T, expected)


@on_cuda
def test_warp_matches_work_or_name_the_card_that_they_need(arch):
    numbers = np.random.default_rng(0).integers(0, 4, (2, 32), np.int32)
    numbers[1] = 3
    got = ti.Vector.field(2, ti.u32, (2, 32))

    @ti.kernel
    def match(x: ti.types.ndarray()):
        for at in ti.grouped(x):
            got[at] = warp.match_any(ALL, x[at]), warp.match_all(ALL, x[at])

    if ti.device_info().compute_capability < (7, 0):
        with pytest.raises(ti.TaichiCompilationError, match=r"match_any.*capability 7\.0"):
            match(numbers)
        return
    match(numbers)
    for x, (same, agreed) in zip(numbers, got.to_numpy().transpose(0, 2, 1), strict=True):
        np.testing.assert_array_equal(same, (x[:, None] == x) @ 2 ** np.arange(32))
        np.testing.assert_array_equal(agreed, ALL * int((x == x[0]).all()))


@on_cuda
@pytest.mark.parametrize("options", [{}, {"autotune": True}, {"debug": True}])
@pytest.mark.parametrize("bound_is_in_memory", [False, True])
@pytest.mark.heavy
def test_blocks_reverse_their_items_though_the_last_is_partly_filled(
    arch, bound_is_in_memory, options
):
    ti.init(arch, **options)
    n = 3_000_000 + 45
    x, counts, bound, total = (ti.field(ti.i32, shape) for shape in (n, n, (), ()))
    bound[None] = n

    @ti.kernel
    def reverse():
        for i in range(bound[None] if ti.static(bound_is_in_memory) else n):
            staged = block.SharedArray(128, ti.i32)
            staged[i % 128] = x[i]
            present = block.sync_count_nonzero(True)
            x[i] = staged[present - 1 - i % 128]
            counts[i] = present
            total[None] += 1

    x.from_numpy(np.arange(n))
    for _ in range(9):
        reverse()
    whole = np.arange(n - n % 128).reshape(-1, 128)[:, ::-1].ravel()
    np.testing.assert_array_equal(x.to_numpy(), np.r_[whole, n - 1 : len(whole) - 1 : -1])
    assert (counts[0], counts[n - 1], total[None]) == (128, n % 128, 9 * n)


@on_cuda
def test_a_barrier_shows_what_other_threads_wrote_to_a_field(arch):
    x, seen = ti.field(ti.i32, 256), ti.Vector.field(3, ti.i32, 256)

    @ti.kernel
    def relay(rounds: int):
        ti.loop_config(block_dim=256)
        for i in x:
            for _ in range(rounds):
                following = x[(i + 1) % 256]
                block.sync()
                x[i] = following + 1
                block.mem_sync()
                grid.memfence()
                block.sync()
            seen[i] = x[i], block.sync_all_nonzero(i), block.sync_any_nonzero(i == 200)

    x.from_numpy(1000 * np.arange(256))
    relay(50)
    np.testing.assert_array_equal(seen.to_numpy()[:, 0], 1000 * np.roll(np.arange(256), -50) + 50)
    assert (seen.to_numpy()[:, 1:] == [0, 1]).all()


@on_cuda
def test_large_shared_arrays_of_vectors_take_atomics_in_a_replay(arch):
    sums = ti.Vector.field(4, ti.f32, 5)

    @ti.kernel
    def add_up():
        ti.loop_config(block_dim=96)
        for i in range(5 * 96):
            flags = block.SharedArray(3, ti.u8)
            table = block.SharedArray((2, 1750), ti.math.vec4)
            if i % 96 == 0:
                table[1, 1749], flags[2] = 0, 7
            block.sync()
            table[1, 1749] += ti.Vector([1, i, flags[2], -1])
            block.sync()
            if i % 96 == 0:
                sums[i // 96] += table[1, 1749]

    add_up()
    with ti.capture() as step:
        add_up()
    step.replay(2)
    expected = [[96, row.sum(), 7 * 96, -96] for row in np.arange(5 * 96).reshape(5, 96)]
    np.testing.assert_array_equal(sums.to_numpy(), 3 * np.array(expected))


@on_cuda
@pytest.mark.ti_init(debug=True)
def test_misuse_of_shared_arrays_is_reported(arch):
    x = ti.field(ti.f32, 64)

    @ti.kernel
    def use(size: ti.template(), shift: int):
        for i in x:
            staged = block.SharedArray(size, ti.f32)
            staged[i + shift] = i
            block.sync()
            x[i] = staged[63 - i]

    @ti.kernel
    def outside_a_loop():
        block.SharedArray(4, ti.f32)

    with pytest.raises(ti.TaichiCompilationError, match=r"test_simt\.py.*4000000 bytes"):
        use(1_000_000, 0)
    with pytest.raises(ti.TaichiAssertionError, match=r"index \[64\] is out of range"):
        use(64, 1)
    with pytest.raises(ti.TaichiSyntaxError, match="inside that loop"):
        outside_a_loop()
    use(64, 0)
    assert x[0] == 63


@pytest.mark.ti_archs("cpu")
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ti.simt.block.sync", ()),
        ("ti.simt.warp.shfl_up_f32", (ALL, 1.0, 1)),
        ("ti.simt.grid.memfence", ()),
    ],
)
def test_the_cpu_refuses_each_by_name(arch, name, arguments):
    function = eval(name)

    @ti.kernel
    def use():
        function(*arguments)

    with pytest.raises(NotImplementedError, match=f"{name} needs CUDA"):
        use()


@pytest.mark.ti_archs("cpu")
def test_the_cpu_refuses_a_shared_array_only_if_it_is_used(arch):
    x = ti.field(int, 4)

    @ti.kernel
    def stage(is_used: ti.template()):
        for i in x:
            staged = block.SharedArray(4, int)
            x[i] = i
            if ti.static(is_used):
                staged[i] = 1

    stage(False)
    assert x[3] == 3
    with pytest.raises(NotImplementedError, match="SharedArray needs CUDA"):
        stage(True)


@pytest.mark.ti_archs("cpu")
def test_the_cpu_refuses_only_what_may_run(arch):
    x = ti.field(int, 64)

    @ti.kernel
    def mirror(lanes: ti.template()):
        for i in x:
            is_shared = False
            if ti.static(lanes > 1):
                is_shared = x[i] == 0
            x[i] = i
            if is_shared:
                x[i] = warp.shfl_xor_i32(ALL, i, 31)

    mirror(1)
    assert x.to_numpy().tolist() == list(range(64))
    with pytest.raises(ti.TaichiCompilationError, match=r"py:\d+: .* needs CUDA"):
        mirror(32)


def test_a_threads_number_picks_scratch_that_no_running_iteration_shares(arch):
    shape = 40, 50
    scratch, sums = ti.field(int, 8 * 4096), ti.field(int, shape)

    @ti.kernel
    def add_up(count: int):
        for i, j in sums:
            start = ti.global_thread_idx() * count
            for k in range(count):
                scratch[start + k] = i + j * k
            for k in range(count):
                sums[i, j] += scratch[start + (k * 3) % count]

    add_up(8)
    np.testing.assert_array_equal(sums.to_numpy(), np.tensordot([8, 28], np.indices(shape), 1))


@on_cuda
def test_a_block_that_is_too_large_is_refused_if_its_threads_work_together(arch):
    counts = ti.field(int, 2048)

    @ti.kernel
    def count(together: ti.template()):
        ti.loop_config(block_dim=2048)
        for i in counts:
            counts[i] = block.sync_count_nonzero(1) if ti.static(together) else 1

    with pytest.raises(ti.TaichiCompilationError, match="block_dim=2048"):
        count(True)
    count(False)
    assert counts.to_numpy().sum() == 2048
