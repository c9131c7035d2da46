"""Prefix sums and sorts against NumPy, and the hash grid against brute force."""

import numpy as np
import pytest

import taichi_like as ti


def filled(numbers, dtype, **options):
    field = ti.field(dtype, len(numbers), **options)
    field.from_numpy(numbers)
    return field


@pytest.mark.ti_init(cpu_max_num_threads=4)
def test_prefix_sums_of_every_length_class(arch):
    random = np.random.default_rng(0)
    for length in (1, 2, 255, 2816, 2817, 100_003, 2**19 + 77, 2816**2 + 5):
        numbers = random.integers(-100, 100, length, np.int32)
        array = ti.ndarray(ti.i32, length)
        array.from_numpy(numbers)
        ti.algorithms.PrefixSumExecutor(length).run(array)
        np.testing.assert_array_equal(array.to_numpy(), numbers.cumsum())


@pytest.mark.parametrize("dtype", [ti.i32, ti.u8, ti.i64, ti.f32, ti.f64])
def test_a_prefix_sum_keeps_to_its_length_in_a_field_with_an_offset(arch, dtype):
    field = filled(np.random.default_rng(1).integers(0, 9, 7000), dtype, offset=-31)
    expected = field.to_numpy()
    expected[:6000] = expected[:6000].cumsum(dtype=expected.dtype)
    ti.algorithms.PrefixSumExecutor(6000).run(field)
    np.testing.assert_array_equal(field.to_numpy(), expected)


@pytest.mark.parametrize("name", ["u1", "i8", "u16", "i32", "u32", "i64", "f16", "f32", "f64"])
def test_sorting_is_stable_for_each_type(arch, name):
    random = np.random.default_rng(2)
    keys = ti.ndarray(getattr(ti, name), 40_001)
    kind = keys.to_numpy().dtype
    pool = random.integers(0, 2 if name == "u1" else 256, 8 * 5000, np.uint8).view(kind)
    if kind.kind == "f":
        pool[:6] = 0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan
    numbers = random.choice(pool[:5000], 40_001)
    keys.from_numpy(numbers)
    order = ti.ndarray(ti.i32, 40_001)
    order.from_numpy(np.arange(40_001))
    ti.algorithms.parallel_sort(keys, order)
    np.testing.assert_array_equal(order.to_numpy(), np.argsort(numbers, kind="stable"))
    assert keys.to_numpy().tobytes() == numbers[order.to_numpy()].tobytes()


@pytest.mark.parametrize("where", ["apart", "member", "entry"])
def test_sorting_moves_whole_structs(arch, where):
    numbers = np.random.default_rng(0).permutation(100)
    Inner = ti.types.struct(at=ti.math.vec2)
    bodies = ti.Struct.field({"name": int, "inner": Inner}, shape=100, offset=-3)
    bodies.from_numpy({"name": numbers, "inner": {"at": numbers[:, None] * [1, -2]}})
    keys = {
        "apart": filled(numbers, ti.i32, offset=5),
        "member": bodies.name,
        "entry": bodies.inner.at.get_scalar_field(0),
    }[where]
    ti.algorithms.parallel_sort(keys, bodies)
    np.testing.assert_array_equal(keys.to_numpy(), np.arange(100))
    np.testing.assert_array_equal(bodies.name.to_numpy(), np.arange(100))
    np.testing.assert_array_equal(bodies.inner.at.to_numpy(), np.arange(100)[:, None] * [1, -2])


def test_sorting_fields_with_offsets_and_vector_values(arch):
    numbers = np.random.default_rng(3).permutation(5000) - 2500
    keys, values = filled(numbers, ti.i32, offset=-7), ti.Vector.field(2, float, 5000, offset=9)
    values.from_numpy(numbers[:, None] * np.array([1, -2]))
    ti.algorithms.parallel_sort(keys, values)
    np.testing.assert_array_equal(keys.to_numpy(), np.arange(-2500, 2500))
    np.testing.assert_array_equal(values.to_numpy(), np.arange(-2500, 2500)[:, None] * [1, -2])


def test_sorting_numpy_keys_of_every_length_class(arch):
    for length in (0, 1, 2, 33, 3072, 3073, 300_000):
        numbers = np.random.default_rng(length).normal(size=length).astype(np.float32)
        expected = np.sort(numbers)
        ti.algorithms.parallel_sort(numbers)
        np.testing.assert_array_equal(numbers, expected)


@ti.kernel
def tally(
    grid: ti.template(), centres: ti.types.ndarray(), radius: ti.f64, hits: ti.types.ndarray()
):
    for i in range(centres.shape[0]):
        for j in grid.query([centres[i, axis] for axis in range(grid.dim)], radius):
            hits[i, j] += 1


def check_queries(grid, points, centres, radius):
    hits = np.zeros((len(centres), max(len(points), 1)), np.int32)
    tally(grid, centres, radius, hits)
    with np.errstate(invalid="ignore"):
        distances = np.linalg.norm(centres[:, None].astype(float) - points[None], axis=2)
    is_clear = ~np.isclose(distances, radius, rtol=1e-5, atol=0) | (distances == radius)
    assert hits.max() <= 1
    np.testing.assert_array_equal(hits[:, : len(points)][is_clear], (distances <= radius)[is_clear])
    return hits.sum()


@pytest.mark.parametrize(("dim", "dtype"), [(1, ti.f32), (2, ti.f64), (3, ti.f32)])
def test_the_hash_grid_finds_what_brute_force_finds(arch, dim, dtype):
    grid = ti.algorithms.HashGrid(700, 0.25, dim, dtype)
    found = 0
    for seed in range(12):
        random = np.random.default_rng(seed)
        spread = random.choice([0.05, 1, 4, 300], dim)
        points = random.normal(size=(random.integers(0, 701), dim)) * spread
        points += random.choice([0, -1000, 1e12])
        if seed % 3 == 0:
            points = np.round(points * 4) / 4  # on the cells' faces, at exactly the radius
        points = points.astype(np.float32)
        centres = np.concatenate([points[:60], random.normal(size=(20, dim))], dtype=np.float32)
        grid.build(points)
        for radius in (0, 0.1, 0.25, 0.6, 1.25, 50, -1):
            found += check_queries(grid, points, centres, radius)
    assert found > 50_000


@pytest.mark.parametrize("dim", [1, 3])
@pytest.mark.ti_init(check_out_of_bound=True)
def test_no_radius_or_position_reaches_outside_the_grid(arch, dim):
    grid = ti.algorithms.HashGrid(5, 0.25, dim)
    points = np.float32([0, 0.1, -3e38, np.inf, np.nan]).repeat(dim).reshape(5, dim)
    grid.build(points)
    for radius, expected in [(-1, 0), (-1e30, 0), (np.nan, 0), (1, 2), (1e18, 2)]:
        hits = np.zeros((5, 5), np.int32)
        tally(grid, points, radius, hits)
        assert hits[0].sum() == expected


def test_rows_that_share_slots_give_each_point_once(arch):
    grid = ti.algorithms.HashGrid(64, 1.0)
    points = np.random.default_rng(4).uniform(-2, 2, (64, 3)).astype(np.float32)
    points[:2] = [[np.nan, 0, 0], [0, np.inf, 0]]
    grid.build(points)
    assert check_queries(grid, points, points, 1.0) > 100


@pytest.mark.parametrize("options", [{}, {"debug": True, "default_ip": ti.i64}])
def test_break_and_continue_in_a_query_and_the_order_of_cells(arch, options, capfd):
    ti.init(arch, **options)
    numbers = np.random.default_rng(5).uniform(-1, 1, (500, 3)).astype(np.float32)
    points = ti.Vector.field(3, ti.f32, 500, offset=10)
    points.from_numpy(numbers)
    grid = ti.algorithms.HashGrid(400, 0.3)
    counts = ti.field(ti.i32, 500, offset=10)

    @ti.kernel
    def count_up_to_five_others():
        for k in range(400):
            i = grid.point_id(k)
            for j in grid.query(points[i]):
                if j == i:
                    continue
                counts[i] += 1
                if counts[i] == 5:
                    break

    with ti.capture() as step:
        grid.build(points, 400)
        count_up_to_five_others()
    step.replay()
    near = np.linalg.norm(numbers[:400, None] - numbers[:400], axis=2) <= 0.3
    expected = np.minimum(near.sum(axis=1) - 1, 5)
    np.testing.assert_array_equal(counts.to_numpy(), np.pad(expected, (0, 100)))
    assert "verflow" not in "".join(capfd.readouterr())


def test_a_tape_differentiates_a_query_and_refuses_a_build(arch):
    numbers = np.random.default_rng(6).uniform(0, 1, (80, 2)).astype(np.float32)
    x, loss = ti.Vector.field(2, float, 80, needs_grad=True), ti.field(float, (), needs_grad=True)
    x.from_numpy(numbers)
    grid = ti.algorithms.HashGrid(80, 0.2, 2)

    @ti.kernel
    def energy():
        for i in x:
            for j in grid.query(x[i]):
                loss[None] += (x[i] - x[j]).norm_sqr()

    with pytest.raises(NotImplementedError, match="have no derivatives"), ti.ad.Tape(loss):
        grid.build(x)
    grid.build(x)
    with ti.ad.Tape(loss):
        energy()
    gaps = numbers[:, None] - numbers
    near = np.linalg.norm(gaps, axis=2, keepdims=True) <= 0.2
    np.testing.assert_allclose(x.grad.to_numpy(), 4 * (gaps * near).sum(axis=1), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("PrefixSumExecutor(-1)", ValueError, "whole number"),
        ("PrefixSumExecutor(9).run(scalars)", ValueError, "sums 9 elements"),
        ("PrefixSumExecutor(4).run(vectors)", TypeError, "integers or floats"),
        ("parallel_sort([2, 1])", TypeError, "one axis, not list"),
        ("parallel_sort(vectors)", TypeError, "keys must be scalars"),
        ("parallel_sort(scalars, np.zeros(3))", ValueError, "4 keys and 3 values"),
        ("parallel_sort(np.broadcast_to(0, 4))", ValueError, "keys cannot be read-only"),
        ("parallel_sort(np.zeros(4, complex))", TypeError, "type complex128"),
        ("PrefixSumExecutor(4).run(np.broadcast_to(0, 4))", ValueError, "cannot be read-only"),
        ("HashGrid(4, 0.0)", ValueError, "cell_size must be a positive"),
        ("HashGrid(4, 1.0).build(vectors)", TypeError, "vectors of 3"),
        ("HashGrid(3, 1.0, 2).build(vectors)", ValueError, "4 points do not fit"),
    ],
)
@pytest.mark.ti_archs("cpu")
def test_bad_arguments_are_named(arch, call, error, words):
    names = {"scalars": ti.field(int, 4), "vectors": ti.Vector.field(2, float, 4), "np": np}
    with pytest.raises(error, match=f"<string>:1: .*{words}"):
        eval(call, vars(ti.algorithms) | names)


def test_each_adjoint_queries_the_grid_that_its_kernel_saw(arch):
    near = ti.Vector.field(1, float, 2, needs_grad=True)
    far = ti.Vector.field(1, float, 2, needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)
    near[1], far[1] = [0.5], [5]
    grid = ti.algorithms.HashGrid(2, 1.0, 1)
    build = ti.ad.no_grad(grid.build)

    @ti.kernel
    def add_energy(x: ti.template()):
        for i in x:
            for j in grid.query(x[i]):
                loss[None] += (x[i] - x[j]).norm_sqr()

    with ti.ad.Tape(loss):
        for points in near, far, near, far:
            build(points)
            add_energy(points)
    assert near.grad.to_numpy().ravel().tolist() == [-4, 4]
    assert not far.grad.to_numpy().any()
    loss[None] = 0
    add_energy(near)  # in the last grid, where only the point at 0 is close
    assert loss[None] == 0.25
