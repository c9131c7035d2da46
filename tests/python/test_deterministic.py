"""deterministic=True: the same bits in every run, for any number of threads."""

import math

import numpy as np
import pytest

import taichi_like as ti

COUNT = 50_000


@pytest.fixture
def start(arch):
    def start(**options):
        ti.init(arch, enable_fallback=False, deterministic=True, **options)

    start()
    return start


def wide_values(dtype=np.float32, count=COUNT):
    random = np.random.default_rng(0)
    return (random.normal(size=count) * 10.0 ** random.integers(-6, 6, count)).astype(dtype)


def total_of(values, dtype):
    @ti.kernel
    def total(x: ti.types.ndarray()) -> dtype:
        result = dtype(0.0)
        for i in x:
            result += x[i]
        return result

    return total(values)


def test_a_sum_is_rounded_once(start):
    values = wide_values()
    assert total_of(values, ti.f32) == np.float32(math.fsum(values.tolist()))
    values = wide_values(np.float64)
    assert total_of(values, ti.f64) == pytest.approx(math.fsum(values), rel=1e-15)


@pytest.mark.parametrize(("dtype", "kind"), [(ti.f32, np.float32), (ti.f64, np.float64)])
def test_every_exponent_is_kept(start, dtype, kind):
    limits = np.finfo(kind)
    powers = np.arange(limits.minexp + 120 * (kind == np.float64) + 1, limits.maxexp)
    values = np.ldexp(np.random.default_rng(1).uniform(-0.99, -0.5, len(powers)), powers).astype(
        kind
    )
    values[::2] *= -1

    @ti.kernel
    def scatter(x: ti.types.ndarray(), place: ti.types.ndarray(), sums: ti.types.ndarray()):
        for i in x:
            sums[place[i]] += x[i]

    sums = np.zeros_like(values)
    scatter(values, np.arange(len(values), dtype=np.int32), sums)
    assert np.array_equal(sums, values)
    assert total_of(np.array([limits.max, 1, -limits.max], kind), dtype) == 1


@pytest.mark.parametrize(("dtype", "kind"), [(ti.f32, np.float32), (ti.f64, np.float64)])
@pytest.mark.parametrize(
    "values", [[1, math.inf], [-math.inf, 2, -math.inf], [math.inf, -math.inf], [3, math.nan], []]
)
def test_special_values_survive(start, dtype, kind, values):
    np.testing.assert_equal(total_of(np.array(values, kind), dtype), sum(values))


def simulate(layout):
    """Scatters, a stencil with library calls, random numbers, a reduction and its gradient."""
    x = ti.Vector.field(2, float, COUNT, needs_grad=True)
    grid = ti.Vector.field(3, float, needs_grad=True)
    if layout == "sparse":
        ti.root.pointer(ti.ij, 8).dense(ti.ij, 8).place(grid, grid.grad)
    else:
        ti.root.dense(ti.ij, 64).place(grid, grid.grad, offset=(-2, -2))
    smooth = ti.field(float, (61, 59), needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)

    @ti.kernel
    def place():
        for p in x:
            x[p] = [2 + 55 * ti.random(), 2 + 55 * ti.random() ** 3]

    @ti.kernel
    def scatter():
        for p in x:
            for offset in ti.static(ti.grouped(ti.ndrange(2, 2))):
                away = x[p] - ti.floor(x[p]) - offset
                grid[int(x[p]) + offset] += ti.Vector([away.x, away.y, ti.exp(-away.norm_sqr())])

    @ti.kernel
    def blur():
        for i, j in smooth:
            smooth[i, j] = ti.sin(grid[max(i - 1, 0), j].z) * 0.3 + grid[i, min(j + 1, 58)].x

    @ti.kernel
    def measure():
        for i, j in smooth:
            loss[None] += smooth[i, j] ** 2

    place()
    with ti.ad.Tape(loss):
        scatter()
        blur()
        measure()
    return [field.to_numpy() for field in (grid, smooth, loss, x.grad)]


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_a_simulation_gives_the_same_bits_for_any_threads(arch, start, layout, caplog):
    runs = []
    for threads in (1, 2, 3, 7):
        start(cpu_max_num_threads=threads, autotune=threads == 3)
        runs.append(simulate(layout))
    assert "not deterministic" not in caplog.text
    assert len({b"".join(array.tobytes() for array in run) for run in runs}) == 1
    ti.init(arch, enable_fallback=False)
    for exact, usual in zip(runs[0], simulate(layout), strict=True):
        assert np.abs(exact - usual).max() <= 2e-3 * np.abs(usual).max()


def blocked_field():
    field = ti.field(float)
    ti.root.dense(ti.i, 125).dense(ti.i, 8).place(field)
    return field


TARGETS = {
    "private copies": lambda: ti.field(float, 1000),
    "too large to copy": lambda: ti.field(float, 9 << 20),
    "blocked": blocked_field,
    "f16": lambda: ti.field(ti.f16, 1000),
}


@pytest.mark.parametrize(
    "target",
    [pytest.param(name, marks=[pytest.mark.heavy] * ("large" in name)) for name in TARGETS],
)
@pytest.mark.parametrize("reach", [1, 1000])
def test_each_kind_of_target_gets_the_same_bits_for_any_threads(start, target, reach):
    values = np.random.default_rng(3).normal(size=8 * COUNT).astype(np.float32)
    runs = []
    for threads in (1, 2, 5):
        start(cpu_max_num_threads=threads)

        @ti.kernel
        def scatter(x: ti.types.ndarray(), sums: ti.template()):
            for i in x:
                sums[i % reach] += ti.cast(x[i], sums.dtype)

        sums = TARGETS[target]()
        scatter(values, sums)
        runs.append(sums.to_numpy()[:1000])
    assert len({run.tobytes() for run in runs}) == 1
    if target != "f16":
        assert runs[0][:reach] == pytest.approx(values.reshape(-1, reach).sum(0, float), abs=0.02)


def test_a_sum_over_sparse_cells_ignores_their_order_of_activation(start):
    values = wide_values(count=4096)

    @ti.kernel
    def activate(cells: ti.template(), order: ti.types.ndarray(), x: ti.types.ndarray()):
        ti.loop_config(serialize=True)
        for k in range(order.shape[0]):
            cells[order[k]] = x[order[k]]

    @ti.kernel
    def scatter(cells: ti.template(), sums: ti.template()):
        for i in cells:
            sums[i % 3] += cells[i]

    for seed in range(2):
        cells, sums = ti.field(float), ti.field(float, 3)
        ti.root.pointer(ti.i, 1024).dense(ti.i, 4).place(cells)
        activate(cells, np.random.default_rng(seed).permutation(4096).astype(np.int32), values)
        scatter(cells, sums)
        expected = [math.fsum(values[k::3].tolist()) for k in range(3)]
        assert np.array_equal(sums.to_numpy(), np.float32(expected))


@pytest.mark.ti_archs("cuda")
def test_the_order_of_the_input_does_not_matter_even_in_a_replay(start):
    values = wide_values()
    bins = np.arange(COUNT, dtype=np.int32) % 1000
    x, place, sums = ti.field(float, COUNT), ti.field(int, COUNT), ti.field(float, 1000)

    @ti.kernel
    def scatter():
        for i in x:
            sums[place[i]] += x[i]

    with ti.capture() as step:
        sums.fill(0)
        scatter()
    expected = [math.fsum(values[k::1000].tolist()) for k in range(1000)]
    for order in (np.arange(COUNT), np.random.default_rng(2).permutation(COUNT)):
        x.from_numpy(values[order])
        place.from_numpy(bins[order])
        step.replay(3)
        assert np.array_equal(sums.to_numpy(), np.float32(expected))


def test_what_cannot_be_promised_is_named_with_its_line(start, caplog):
    x, count, slots = ti.field(float, 100), ti.field(int, ()), ti.field(int, 100)
    cells = ti.field(float)
    ti.root.pointer(ti.i, 4).dense(ti.i, 4).place(cells)

    @ti.kernel
    def racy():
        for i in x:
            slots[i] = ti.atomic_add(count[None], 1)
        for i in x:
            ti.atomic_mul(x[slots[i]], 1.5)
        for i in x:
            x[slots[i]] += x[i]
        for i in cells:
            cells[i] = ti.random()
        for i in x:
            slots[i] = ti.atomic_add(slots[i], 1)  # its own element

    racy()
    first = racy.__wrapped__.__code__.co_firstlineno
    lines = [line for line in caplog.text.splitlines() if "not deterministic" in line]
    causes = {3: "old value", 5: "multiplies", 7: "also reads"}
    assert len(lines) == len(causes)
    for offset, cause in causes.items():
        assert any(f"{__file__}:{first + offset}:" in line and cause in line for line in lines)
    assert count[None] == 100


@pytest.mark.parametrize("kind", ["pointer", "bitmasked"])
def test_a_serial_loop_is_warned_of_if_activation_gives_its_order(start, caplog, kind):
    cells = ti.field(int)
    getattr(ti.root, kind)(ti.i, 4).dense(ti.i, 1).place(cells)
    cells[3], cells[1] = 3, 1

    @ti.kernel
    def digits() -> int:
        number = 0
        ti.loop_config(serialize=True)
        for i in cells:
            number = 10 * number + cells[i]
        return number

    number = digits()
    if kind == "pointer":
        line = digits.__wrapped__.__code__.co_firstlineno + 4
        assert f"{__file__}:{line}: this line is not deterministic: this serial" in caplog.text
    else:
        assert number == 13
        assert "not deterministic" not in caplog.text


def test_a_matrix_builder_is_warned_of_at_the_users_line(start, caplog):
    @ti.kernel
    def assemble(builder: ti.types.sparse_matrix_builder()):
        for i in range(8):
            builder[i % 2, 0] += 0.5

    assemble(ti.linalg.SparseMatrixBuilder(2, 2, max_num_triplets=8))
    line = assemble.__wrapped__.__code__.co_firstlineno + 3
    assert f"{__file__}:{line}: this line is not deterministic" in caplog.text


def test_the_gradient_of_an_extremum_warns_of_ties(start, caplog):
    x, top = ti.field(float, 8, needs_grad=True), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def largest():
        for i in x:
            ti.atomic_max(top[None], x[i])

    with ti.ad.Tape(top):
        largest()
        assert "not deterministic" not in caplog.text
    assert "any one may get the gradient" in caplog.text
    assert "old value" not in caplog.text
    assert x.grad.to_numpy().sum() == 1


def test_an_array_of_exact_sums_must_not_be_another_argument_too(start):
    cells = ti.field(int)
    ti.root.pointer(ti.i, 2).dense(ti.i, 4).place(cells)
    cells[0] = cells[4] = 1

    @ti.kernel
    def scatter(x: ti.types.ndarray(), sums: ti.types.ndarray()):
        for i in cells:
            sums[i // 2] += x[i]

    x, sums = np.ones(8, np.float32), np.zeros(8, np.float32)
    with pytest.raises(Exception, match="sums into `sums`, which overlaps"):
        scatter(x, x)
    scatter(x, sums)
    assert sums.tolist() == [2] * 4 + [0] * 4


def test_debug_mode_still_checks_the_users_index(start):
    start(debug=True)
    sums = ti.field(float, (4, 4))

    @ti.kernel
    def scatter(reach: int):
        for i in range(reach):
            sums[0, i // 2] += 1

    with pytest.raises(AssertionError, match="sums"):
        scatter(10)
    sums.fill(0)
    scatter(8)
    assert sums.to_numpy().sum() == 8
