"""Vectors and matrices in kernels and in Python, against NumPy."""

import copy
import pickle

import numpy as np
import pytest

import taichi_like as ti
from taichi_like.math import ivec3, vec2, vec3

RANDOM = np.random.default_rng(1)


@pytest.mark.ti_init(default_fp=ti.f64)
@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_algebra(arch, n):
    Square, Vector = ti.types.matrix(n, n, float), ti.types.vector(n, float)

    def algebra(a, v):
        scalars = a.determinant(), a.trace(), v @ v, a.norm(), v.norm(0.5), a.max(), a.sum()
        vectors = a @ v, v @ a, v.normalized(0.5)
        return *scalars, *vectors, a.inverse(), a @ a.transpose(), v.outer_product(2 * v), a * a

    @ti.kernel
    def in_kernel(a: Square, v: Vector) -> [float] * 7 + [Vector] * 3 + [Square] * 4:
        return algebra(a, v)

    a, v = RANDOM.normal(size=(n, n)) + 2 * np.eye(n), RANDOM.normal(size=n)
    expected = [np.linalg.det(a), a.trace(), v @ v, np.linalg.norm(a), np.sqrt(v @ v + 0.5)]
    expected += [a.max(), a.sum(), a @ v, v @ a, v / (np.linalg.norm(v) + 0.5)]
    expected += [np.linalg.inv(a), a @ a.T, np.outer(v, 2 * v), a * a]
    for results in (in_kernel(a, v), algebra(ti.Matrix(a), ti.Vector(v))):
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-11)


def test_cross_products_and_constructors(arch):
    @ti.kernel
    def build(v: vec3) -> tuple[vec3, float, ti.types.matrix(3, 2, float), ivec3]:
        columns = ti.Matrix.cols([v, vec3(v.zy, 9)])
        return v.cross([0, 0, 1]), v.xy.cross(vec2(0, 1)), columns, ti.Vector.unit(3, int(v.x))

    crossed, wedge, columns, unit = build([1, 2, 3])
    assert (crossed.to_list(), wedge, unit.to_list()) == ([2, -1, 0], 1, [0, 1, 0])
    assert columns.to_list() == [[1, 3], [2, 2], [3, 9]]


def test_parts_can_be_read_and_written_with_run_time_indices(arch):
    grid = ti.Matrix.field(3, 4, ti.i32, shape=2)

    @ti.func
    def edit(m: ti.template(), row, column):
        m[row, column] = -1
        m[row, :] += 100
        m[:, 0] = m[:, column]
        m[0:2, 1:3] *= 2
        m[:, 3][row] = 7

    @ti.kernel
    def edit_both(row: int, column: int) -> int:
        local = grid[0]
        edit(local, row, column)
        edit(grid[0], row, column)
        grid[1] = local
        return (local + 1)[row, column]

    expected = np.arange(12).reshape(3, 4)
    grid[0] = expected
    expected[1, 2] = -1
    expected[1] += 100
    expected[:, 0] = expected[:, 2]
    expected[:2, 1:3] *= 2
    expected[1, 3] = 7
    assert edit_both(1, 2) == expected[1, 2] + 1
    np.testing.assert_array_equal(grid.to_numpy(), [expected] * 2)


def test_assignment_reads_everything_before_it_writes(arch):
    @ti.kernel
    def shuffle() -> tuple[ivec3, ivec3, ti.types.matrix(2, 2, int)]:
        a = ti.Vector([1, 2, 3])
        b = a
        a.zyx = a
        a[0], b[0] = b[0], a[0]
        m = ti.Matrix([[1, 2], [3, 4]])
        m = m.transpose()
        return a, b, m

    assert [part.to_list() for part in shuffle()] == [[1, 2, 1], [3, 2, 3], [[1, 3], [2, 4]]]


def test_a_large_constant_table_takes_a_run_time_index(arch):
    squares = ti.Vector([k * k for k in range(40)])

    @ti.kernel
    def look_up(out: ti.types.ndarray()):
        for i in out:
            out[i] = squares[39 - i]

    out = np.zeros(40, np.int32)
    look_up(out)
    assert out.tolist() == squares.to_list()[::-1]


def hard_matrices(n):
    """Random ones, and ones with repeated, tiny, vanishing and huge singular values."""
    count = 3000
    left, right = (np.linalg.qr(RANDOM.normal(size=(count, n, n)))[0] for _ in range(2))
    values = RANDOM.choice([1, 1, -1, 1 + 1e-6, 0.99, 0.3, 1e-3, 1e-6, 1e-12, 0], (count, n, 1))
    shaped = left @ (values * right)
    small_integers = RANDOM.integers(-1, 2, (count, n, n))
    special = [np.zeros((n, n)), np.eye(n), -np.eye(n), np.ones((n, n))]
    random = RANDOM.normal(size=(count, n, n))
    return np.concatenate(
        [random, shaped, small_integers, special, random[:9] * 1e25, 1e-25 * left]
    )


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize(("dtype", "numpy_type"), [(ti.f32, np.float32), (ti.f64, np.float64)])
def test_svd_and_polar_decomposition(arch, n, dtype, numpy_type):
    Matrices = ti.types.ndarray(ti.types.matrix(n, n, dtype))

    @ti.kernel
    def decompose(a: Matrices, out: Matrices):
        for i in a:
            out[0, i], out[1, i], out[2, i] = ti.svd(a[i], dtype)
            out[3, i], out[4, i] = ti.polar_decompose(a[i], dtype)

    a = hard_matrices(n).astype(numpy_type)
    out = np.zeros((5, *a.shape), numpy_type)
    decompose(a, out)
    u, s, v, rotation, stretch = out.astype(np.float64)
    size = np.maximum(np.abs(a).max(axis=(1, 2), keepdims=True), 1e-30).astype(np.float64)
    a, s, stretch = a / size, s / size, stretch / size
    tolerance = 100 * np.finfo(numpy_type).eps

    def check(actual, wanted):
        np.testing.assert_allclose(actual, np.broadcast_to(wanted, actual.shape), 0, tolerance)

    check(u @ s @ v.swapaxes(1, 2), a)
    check(rotation @ stretch, a)
    check(stretch, stretch.swapaxes(1, 2))
    for orthogonal in (u, v, rotation):
        check(orthogonal @ orthogonal.swapaxes(1, 2), np.eye(n))
    values = np.linalg.svd(a, compute_uv=False)
    check(np.linalg.det(v), 1)
    if n == 3:
        check(np.linalg.det(u), 1)
        values[:, 2] *= np.sign(np.linalg.det(a))
    check(s, values[:, None] * np.eye(n))


def test_python_scope():
    v = ti.Vector([1, 2, 3])
    assert (v.n, v.m, v.x, v.zy.to_list(), list(2 - v)) == (3, 1, 1, [3, 2], [1, 0, -1])
    v.xy = 5, 6
    v[2] += 1
    assert str(v) == "[5 6 4]"
    assert (v / 2).cast(int).to_list() == [2, 3, 2]
    assert ti.max(v, 5).to_list() == [5, 6, 5]
    assert (v > 4).sum() == 2
    assert v.cross(vec3(0, 0, 1)).to_list() == [6, -5, 0]
    assert ti.Matrix.diag(2, 3).to_list() == (3 * ti.Matrix.identity(int, 2)).to_list()
    assert pickle.loads(pickle.dumps(v)).to_list() == copy.deepcopy(v).to_list() == [5, 6, 4]
    with pytest.raises(ti.TaichiTypeError, match="cannot be combined"):
        v + vec2(1, 2)
    with pytest.raises(ti.TaichiSyntaxError, match="takes 3 entries, not 2"):
        vec3(1, 2)


def test_typed_vectors_keep_their_type_in_python(arch):
    @ti.kernel
    def tenths() -> ti.math.vec2:
        return ti.math.vec2(0.1)

    for vector in (ti.math.vec2(0.1), ti.Vector([0.1, 0.1], ti.f32), tenths()):
        assert (vector * 3).to_numpy().dtype == np.float32
        assert vector.x == float(np.float32(0.1))
    assert ti.Vector([0.1, 0.1]).x == 0.1
    assert (ti.math.uvec2(1, 2) - 2).to_list() == [2**32 - 1, 0]
    assert (ti.math.ivec2(1, 2) / 2).to_list() == [0.5, 1]


def test_a_slice_shares_its_matrix_and_no_write_to_a_part_is_lost(arch):
    m = ti.Matrix([[1, 2], [3, 4]])
    m[0, :][1] = 8
    m[0], m[1] = m[1], m[0]
    assert m.to_list() == [[3, 4], [1, 8]]
    field = ti.Matrix.field(2, 2, int, 1)
    for part in (m[0], field[0][0], field[0][0, :]):
        with pytest.raises(ti.TaichiRuntimeError, match="give all indices at once"):
            part[1] = 9
        own = ti.Vector(part)
        own[1] = 9
        assert own[1] == 9


def test_inverting_a_comparison_of_python_vectors_swaps_ones_and_zeros(arch):
    v = ti.Vector([1.0, 2.0, np.nan])
    flags = ti.Vector.field(3, bool, ())
    flags[None] = [0, 1, 0]

    @ti.kernel
    def masks() -> tuple[ivec3, ivec3]:
        kept = v > 1
        return ~(v > 1), ~kept

    for mask in (*masks(), ~(v > 1), ~((v > 1) & (v < 3)), ~flags[None]):
        assert mask.to_list() == [1, 0, 1]
    assert (~ti.math.isnan(v)).to_list() == [1, 1, 0]
    assert (~(v > 1).yx).to_list() == [0, 1]
    assert ((v > 0) + (v > 1)).to_list() == [1, 2, 0]


def test_entries_past_the_range_of_i64_keep_every_digit(arch):
    entries = [2**63 + 1, 1]
    Pair = ti.types.vector(2, ti.u64)
    field = Pair.field(3)
    field.fill(entries)
    field[1] = entries
    field[2].xy = entries

    @ti.kernel
    def same(pair: Pair) -> Pair:
        return pair

    assert field.to_numpy().tolist() == [entries] * 3
    for made in (Pair(*entries), ti.Vector(entries), same([np.uint64(entries[0]), 1])):
        assert made.to_list() == entries


def test_a_narrow_type_wraps_neither_a_length_nor_a_kernels_constants(arch):
    colour = ti.Vector([200, 150, 0], ti.u8)

    @ti.kernel
    def doubled() -> ivec3:
        return colour + colour

    assert doubled().to_list() == [400, 300, 0]
    assert colour.norm() == 250
    assert ivec3(50_000, 0, 0).norm() == 50_000
    assert vec2(0).norm_inv() == np.inf


def test_a_kernel_makes_vectors_and_rows_of_ranges(arch):
    @ti.kernel
    def product() -> vec2:
        return ti.Matrix([range(3), range(1, 4)]) @ ti.Vector(range(3))

    assert product().to_list() == [5, 8]


@pytest.mark.parametrize("product", ["m.dot(m)", "m.outer_product(v)", "m @ v", "v @ m", "m @ 2"])
def test_python_refuses_the_products_that_a_kernel_does(product):
    with pytest.raises(ti.TaichiTypeError, match="shapes"):
        eval(product, {"m": ti.Matrix([[1, 2], [3, 4]]), "v": ti.Vector([1, 2, 3])})


def test_makers_widen_a_narrow_integer_as_a_literal_does(arch):
    @ti.kernel
    def run(pixel: ti.u8) -> tuple[int, int, int]:
        total = ti.zero(pixel)
        for _ in range(3):
            total += pixel
        return total, ti.one(pixel) * pixel * pixel, ti.Matrix.diag(2, pixel).trace()

    assert run(200) == (600, 40_000, 400)


def test_lengths_and_inverses_are_at_least_in_the_default_type(arch):
    @ti.kernel
    def run(small: ti.f16) -> tuple[float, float, float, float]:
        v = ti.Vector([small, small])
        return v.norm(), v.norm_inv(), v.normalized().x, ti.Matrix.diag(2, small).inverse()[0, 0]

    # The determinant's reciprocal is beyond f16, and the roots need more digits than it has.
    small, root = 2.0**-9, 2**0.5
    assert run(small) == pytest.approx((small * root, 1 / (small * root), 1 / root, 512), 1e-6)


def test_complex_functions_give_floats_for_any_argument(arch):
    @ti.kernel
    def run(z: ti.math.ivec2, half: ti.f16) -> tuple[vec2, vec2, float]:
        square = ti.math.cmul(z, z)
        square /= 4
        return square, ti.math.cconj(ti.Vector([half, half])) * half, ti.math.degrees(half)

    square, large, degrees = run([3, 1], 400)
    assert (square.to_list(), large.to_list()) == ([2, 1.5], [160_000, -160_000])
    assert degrees == pytest.approx(np.degrees(400))
    assert ti.math.cconj(ti.Vector([3, 1])).to_numpy().dtype == np.float64


def test_a_product_sums_narrow_integers_in_the_default_type(arch):
    @ti.kernel
    def run(a: ti.i8) -> ti.types.vector(4, ti.i32):
        m, v = ti.Matrix([[a, a], [a, a]]), ti.Vector([a, a])
        return [(m @ m)[0, 1], (m @ v)[0], (v @ m)[1], v.dot(v)]

    assert run(11).to_list() == [242, 242, 242, 242 - 256]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("transpose", [[4, 0], [2, 1]]),
        ("inverse", [[0.25, -0.5], [0, 1]]),
        *{"trace": 5, "determinant": 4, "sum": 7, "min": 0, "max": 4, "norm_sqr": 21}.items(),
        *{"any": 1, "all": 0, "norm": 21**0.5}.items(),
    ],
)
def test_a_method_can_be_called_through_the_class(arch, name, expected):
    method, result = getattr(ti.Matrix, name), ti.Matrix.field(2, 2, float, ())

    @ti.kernel
    def apply(m: ti.math.mat2):
        result[None] = method(m)

    apply([[4, 2], [0, 1]])
    assert np.allclose(result.to_numpy(), expected)


def test_a_run_time_vector_tells_its_scalar_type(arch):
    @ti.kernel
    def like(v: ti.math.ivec2) -> float:
        return ti.cast(2.75, v.element_type()) + ti.cast(0.25, (v / 2).element_type())

    assert like([1, 2]) == 2.25
