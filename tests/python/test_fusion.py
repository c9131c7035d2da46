"""Which launches a replay fuses, what it says about that, and that the bits stay the same."""

import re

import numpy as np
import pytest

import taichi_like as ti

pytestmark = pytest.mark.ti_init(fuse_launches="always")
N, M = 44, 260  # wide enough for a warp's tile to lie in the interior


def noise(*grids):
    for seed, grid in enumerate(grids):
        grid.from_numpy(np.random.default_rng(seed).random(grid.to_numpy().shape))
    return grids


def fusions(captured, n=1000):
    return [group.fusion for group in captured.inspect(n).groups]


def replays_like_launches(step, grids, n):
    """Returns the capture, after comparing `n` replays with `n` plain steps."""
    with ti.capture() as captured:
        step()
    noise(*grids)
    captured.replay(n)
    replayed = [grid.to_numpy() for grid in grids]
    noise(*grids)
    for _ in range(n):
        step(ti.sync)
    for grid, bits in zip(grids, replayed, strict=True):
        assert grid.to_numpy().tobytes() == bits.tobytes()
    return captured


@ti.kernel
def heat(u: ti.template(), v: ti.template()):
    for i, j in u:
        if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
            v[i, j] = 0.2 * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@ti.kernel
def insulate(u: ti.template()):
    for j in range(1, M - 1):
        u[0, j], u[N - 1, j] = u[1, j], u[N - 2, j]
    for i in range(N):
        u[i, 0], u[i, M - 1] = u[i, 1], u[i, M - 2]


@ti.kernel
def scale(x: ti.template(), y: ti.template(), factor: float):
    for i in x:
        y[i] += factor * x[i]


def in_turn(*launches):
    """A step that calls `between` after each launch, which keeps a GPU from fusing them."""

    def step(between=lambda: None):
        for kernel, *arguments in launches:
            kernel(*arguments)
            between()

    return step


@pytest.mark.parametrize("element", [ti.f32, ti.f64, ti.math.vec3])
@pytest.mark.parametrize("n", [2, 7])
def test_swapped_buffers_are_blocked(arch, element, n):
    u, v = (ti.field(element, (N, M)) for _ in range(2))
    captured = replays_like_launches(in_turn((heat, u, v), (heat, v, u)), (u, v), n)
    assert fusions(captured, n)[0] == "blocked"


def test_a_boundary_kernel_joins_the_block(arch):
    u, v = (ti.field(float, (N, M)) for _ in range(2))
    step = in_turn((heat, u, v), (insulate, v), (heat, v, u), (insulate, u))
    group = replays_like_launches(step, (u, v), 4).inspect(4).groups[0]
    assert group.fusion == "blocked"
    assert group.kernels[:4] == ("heat", "insulate", "heat", "insulate")


def test_rows_for_each_step_are_blocked(arch):
    u = ti.ndarray(float, (9, N, M))

    @ti.kernel
    def advance(u: ti.types.ndarray(), t: int):
        for i, j in ti.ndrange((1, u.shape[1] - 1), (1, u.shape[2] - 1)):
            u[t + 1, i, j] = u[t, i - 1, j] - 0.5 * u[t, i + 1, j + 1] + t

    step = in_turn(*[(advance, u, t) for t in range(8)])
    assert fusions(replays_like_launches(step, (u,), 1), 1)[0] == "blocked"


def test_fields_that_update_each_other_in_place_are_blocked_in_three_dimensions(arch):
    shape = 20, 26, 136
    height, speed = ti.field(float, shape), ti.field(float, shape)

    @ti.kernel
    def advance():
        for cell in ti.grouped(height):
            for axis in ti.static(range(3)):
                ahead = (cell + ti.Vector.unit(3, axis, int)) % ti.Vector(shape)
                speed[cell] += 0.1 * (height[ahead] - height[cell])
        for cell in ti.grouped(height):
            height[cell] += speed[cell]

    captured = replays_like_launches(in_turn((advance,)), (height, speed), 2)
    assert fusions(captured, 2) == ["blocked"]


def test_a_clock_is_advanced_ahead_of_the_sweeps_that_read_it(arch):
    u, v, time = ti.field(float, (N, M)), ti.field(float, (N, M)), ti.Vector.field(2, float, ())

    @ti.kernel
    def drive(u: ti.template(), dt: float):
        for j in range(M):
            u[0, j] = ti.sin(time[None].x + j)
        time[None].x += dt
        if time[None].x > 1.5:
            time[None].y += time[None].x
        u[9, 9] += time[None].y

    step = in_turn((heat, u, v), (drive, v, 0.25), (heat, v, u), (drive, u, 0.125))
    assert fusions(replays_like_launches(step, (u, v, time), 6), 6)[0] == "blocked"


def test_a_probe_of_the_grid_is_named(arch):
    u, v, peak = ti.field(float, (N, M)), ti.field(float, (N, M)), ti.field(float, ())

    @ti.kernel
    def probe():
        if u[5, 5] > 0.5:
            peak[None] += 1

    step = in_turn((heat, u, v), (heat, v, u), (probe,))
    reason = replays_like_launches(step, (u, v, peak), 3).inspect().groups[0].reason
    assert reason.startswith("probe writes `peak` between the sweeps, from their results")


def test_column_major_fields_with_fixed_walls_are_blocked(arch):
    u, v = (ti.field(float, (M, M), order="ji") for _ in range(2))

    @ti.kernel
    def walls(u: ti.template(), value: float):
        for k in range(M):
            u[0, k] = u[M - 1, k] = u[k, 0] = u[k, M - 1] = value

    step = in_turn((heat, u, v), (walls, v, 1), (heat, v, u), (walls, u, 2))
    assert fusions(replays_like_launches(step, (u, v), 2), 2) == ["blocked"]


def test_arrays_may_wrap_at_their_own_length(arch):
    u, v = (ti.ndarray(float, (N, M)) for _ in range(2))

    @ti.kernel
    def shift(u: ti.types.ndarray(), v: ti.types.ndarray(), m: int):
        for i, j in v:
            v[i, j] = u[(i + 1) % u.shape[0], j] - u[i, (j - 1) % m]

    step = in_turn((shift, u, v, M), (shift, v, u, M))
    assert fusions(replays_like_launches(step, (u, v), 3), 3) == ["blocked"]


def test_neighbouring_loops_over_their_own_elements_are_merged(arch):
    x, y, z = (ti.field(float, 1000) for _ in range(3))
    step = in_turn((scale, x, y, 2), (scale, y, z, -0.5), (scale, z, x, 0.25))
    captured = replays_like_launches(step, (x, y, z), 11)
    assert str(captured.inspect(1)) == "scale x3: merged: 3 loops run as one"


def test_inspect_says_why_not(arch):
    x, y, short, total = (
        ti.field(float, 99),
        ti.field(float, 99),
        ti.field(float, 5),
        ti.field(float, ()),
    )

    @ti.kernel
    def shift():
        for i in range(98):
            x[i] = y[i + 1]

    @ti.kernel
    def copy_some():
        for i in range(98):
            y[i] = x[i]

    @ti.kernel
    def add_up():
        for i in x:
            total[None] += x[i]

    @ti.kernel
    def shake():
        for i in x:
            x[i] = ti.random()

    with ti.capture() as captured:
        in_turn((scale, short, short, 1), (shift,), (copy_some,), (add_up,), (shake,))()
    assert re.sub(r" \(test_fusion.py:\d+\)", " (here)", str(captured.inspect())).splitlines() == [
        "scale: not fused: the next loop has other bounds",
        "shift: not fused: it and the next kernel would use a written field at different indices",
        "copy_some: not fused: no launch that could be fused follows",
        "add_up: not fused: add_up has a sum or an atomic, whose order fusion would change (here)",
        "shake: not fused: shake draws random numbers",
    ]


def test_a_boundary_kernel_whose_iterations_race_is_named(arch):
    u, v = (ti.field(float, (N, N)) for _ in range(2))

    @ti.kernel
    def edges(u: ti.template()):
        for k in range(N):
            u[0, k] = u[1, k]
            u[k, 0] = u[k, 1]

    with ti.capture() as captured:
        in_turn((heat, u, v), (edges, v), (heat, v, u), (edges, u))()
    reason = captured.inspect().groups[0].reason
    assert "edges writes `u` at an element that another iteration" in reason
    assert "test_fusion.py:" in reason


def test_a_view_that_overlaps_a_field_keeps_them_apart(arch):
    pairs, other = ti.Vector.field(2, float, 500), ti.field(float, 500)

    @ti.kernel
    def swap():
        for i in pairs:
            pairs[i] = pairs[i].yx

    step = in_turn((swap,), (scale, pairs.get_scalar_field(1), other, 1), (swap,))
    replays_like_launches(step, (pairs, other), 3)


@pytest.mark.ti_archs("cpu")
def test_the_launches_after_a_fault_do_not_run(arch):
    x, y = ti.field(float, 10), ti.field(float, 10)

    @ti.kernel
    def stray(k: int):
        for i in x:
            x[i + k] = 1

    with ti.capture() as captured:
        in_turn((stray, 1), (scale, x, y, 1))()
    assert "may write out of range" in captured.inspect().groups[0].reason
    with pytest.raises(ti.TaichiAssertionError):
        captured.replay(5)
    assert not y.to_numpy().any()


@pytest.mark.ti_archs("cuda")
def test_shadows_count_as_cached_and_come_back_after_they_are_released(arch):
    u, v = (ti.field(float, (N, M)) for _ in range(2))
    step = in_turn((heat, u, v), (heat, v, u))
    heat(u, v)
    used = ti.memory_stats().in_use_bytes
    captured = replays_like_launches(step, (u, v), 2)
    expected = u.to_numpy()
    assert ti.memory_stats().in_use_bytes == used
    ti.empty_cache()
    assert ti.memory_stats().cached_bytes == 0
    bystander = ti.field(float, (N, 288), fill=7)
    noise(u, v)
    captured.replay(2)
    np.testing.assert_array_equal(u.to_numpy(), expected)
    assert (bystander.to_numpy() == 7).all()


@pytest.mark.ti_archs("cuda")
@pytest.mark.ti_init(device_memory_GB=2**-9)
def test_sweeps_run_one_by_one_where_no_shadow_fits(arch):
    u, v = (ti.field(float, (300, 400)) for _ in range(2))
    with ti.capture() as captured:
        in_turn((heat, u, v), (heat, v, u))()
    assert "too little memory is free" in captured.inspect(2).groups[0].reason


def test_by_default_a_small_grid_is_not_blocked_and_off_fuses_nothing(arch):
    for setting, reason in [("auto", "and this one has 11440"), (False, "fuse_launches is off")]:
        ti.init(arch, fuse_launches=setting)
        u, v = (ti.field(float, (N, M)) for _ in range(2))
        with ti.capture() as captured:
            in_turn((heat, u, v), (heat, v, u))()
        assert [reason in group.reason for group in captured.inspect().groups] == [True, True]


@pytest.mark.heavy
def test_by_default_a_large_grid_is_blocked(arch):
    ti.init(arch)
    u, v = (ti.field(float, (1500, 9000)) for _ in range(2))
    captured = replays_like_launches(in_turn((heat, u, v), (heat, v, u)), (u, v), 11)
    assert fusions(captured) == ["blocked"]


def test_inspect_checks_its_count(arch):
    with ti.capture() as captured:
        pass
    assert str(captured.inspect()) == "The capture has no launch."
    with pytest.raises(ValueError, match="inspect takes a count, a whole number from 1 up"):
        captured.inspect(0)
