"""Fields and ndarrays: layouts, access from Python, and lifetime."""

import copy
import gc

import numpy as np
import pytest

import taichi_like as ti

LAYOUTS = [
    {},
    {"order": "kij"},
    {"layout": ti.Layout.SOA},
    {"offset": (-2, 0, 5)},
    {"order": "jki", "layout": ti.Layout.SOA, "offset": (1, -7, 0)},
]


@pytest.mark.parametrize("options", LAYOUTS)
def test_a_layout_changes_no_result(arch, options):
    shape, offset = (3, 4, 19), np.array(options.get("offset", (0, 0, 0)))
    x = ti.Matrix.field(2, 3, ti.i32, shape, **options)
    plain = ti.Matrix.field(2, 3, ti.i32, shape)

    @ti.kernel
    def stamp():
        for i, j, k in x:
            x[i, j, k][1, :] += ti.Vector([i, j, k])

    expected = np.arange(3 * 4 * 19 * 6).reshape(*shape, 2, 3)
    x.from_numpy(expected)
    stamp()
    expected[..., 1, :] += np.moveaxis(np.indices(shape), 0, -1) + offset
    x[tuple(offset + 1)][0, 2] = expected[1, 1, 1, 0, 2] = -5
    np.testing.assert_array_equal(x.to_numpy(), expected)
    np.testing.assert_array_equal(x[tuple(offset + 2)], expected[2, 2, 2])

    plain.copy_from(x)
    x.fill([[1, 2, 3], [4, 5, 6]])
    assert (x.to_numpy() == [[1, 2, 3], [4, 5, 6]]).all()
    x.copy_from(plain)
    np.testing.assert_array_equal(x.to_numpy(), expected)


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
@pytest.mark.parametrize(
    ("dtype", "value"),
    [(ti.u1, 1), (ti.i8, -128), (ti.u16, 65535), (ti.u64, 2**64 - 1), (ti.f16, 0.5), (ti.f64, 0.1)],
)
def test_every_bit_of_a_value_survives(arch, make, dtype, value):
    for size in (5, 300_001):
        x = make(dtype, size)
        x[3] = value
        assert (x[2], x[3]) == (0, value)
        x.fill(value)
        assert set(x.to_numpy().tolist()) == {value}


def test_fields_with_no_axes(arch):
    total = ti.Vector.field(2, float, shape=())

    @ti.kernel
    def double():
        for index in ti.grouped(total):
            total[index] *= 2

    total[None] = 1, 2
    total[None].y += 1
    double()
    assert total.to_numpy().tolist() == [2, 6]


def test_one_entry_as_a_field_shares_memory(arch):
    v = ti.Vector.field(3, ti.i32, shape=4)
    y = v.get_scalar_field(1)

    @ti.kernel
    def mix():
        for i in y:
            y[i] += i
            v[i].z = v[i].y

    y.fill(10)
    mix()
    assert y.to_numpy().tolist() == [10, 11, 12, 13]
    assert v[2].to_list() == [0, 12, 12]


def test_copies_convert_their_type(arch):
    reals, integers = ti.ndarray(ti.f32, (2, 2)), ti.field(ti.i16, (2, 2))
    reals.from_numpy(np.array([[1.5, 2.5], [3.5, 4.5]]).T)
    twin = copy.deepcopy(reals)
    reals.fill(0)
    integers.copy_from(twin)
    assert integers.to_numpy(dtype=np.float64).tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda x: x[4, 0], IndexError, r"\(4, 0\) is out of range for the shape \(4, 3\)"),
        (lambda x: x[0, -1], IndexError, "out of range"),
        (lambda x: x[0, 2**70], IndexError, "out of range"),
        (lambda x: x[1], IndexError, "takes 2 indices"),
        (lambda x: x[:, 0], TypeError, "to_numpy"),
        (lambda x: x.from_numpy(np.zeros((3, 4, 2))), ValueError, r"\(4, 3, 2\)"),
        (lambda x: x.from_numpy([1]), TypeError, "NumPy array"),
        (lambda x: x.fill([1]), ValueError, "cannot take shape"),
        (lambda x: x.copy_from(ti.field(float, (4, 3))), ValueError, "elements of shape"),
        (lambda x: list(x), TypeError, "to_numpy"),
        (lambda x: ti.field(float, (3, -1)), ValueError, "positive"),
        (lambda x: ti.field(float, 2.5), ValueError, "integer"),
        (lambda x: ti.field(np.float32, 2), TypeError, "scalar type"),
        (lambda x: ti.field(float, (2, 2), order="ii"), SyntaxError, "each of the axes"),
        (lambda x: ti.field(ti.f64, (2**22, 2**22, 2**20)), MemoryError, "more than any device"),
    ],
)
def test_misuse_is_explained(arch, misuse, error, words):
    x = ti.Vector.field(2, float, shape=(4, 3))
    with pytest.raises(error, match=words):
        misuse(x)
    assert not x.to_numpy().any()


def test_unreachable_memory_is_freed_without_the_collector(arch):
    @ti.data_oriented
    class Tank:
        def __init__(self):
            self.level = ti.field(ti.i32, shape=2**18)

        @ti.kernel
        def pour(self, other: ti.template(), more: ti.types.ndarray()):
            for i in self.level:
                self.level[i] += other[0][i] + more[i] + 1

    def use_once():
        tank = Tank()
        tank.pour((ti.field(ti.i32, shape=2**18),), ti.ndarray(ti.i32, 2**18))
        assert tank.level[5] == 1

    use_once()
    before = ti.memory_stats().in_use_bytes
    gc.disable()
    try:
        for _ in range(3):
            use_once()
        assert ti.memory_stats().in_use_bytes == before < 2**20
    finally:
        gc.enable()


def test_fields_end_with_their_runtime(arch):
    old, old_array = ti.field(ti.i32, shape=4), ti.ndarray(ti.i32, 4)

    @ti.kernel
    def touch(a: ti.types.ndarray()):
        old[0] = a[0]

    touch(old_array)
    ti.init(arch=arch)
    new = ti.ndarray(ti.i32, 4)
    for use in (old.to_numpy, lambda: old[0], lambda: touch(new), lambda: touch(old_array)):
        with pytest.raises(ti.TaichiRuntimeError, match=r"test_fields.py:\d+ ended with"):
            use()


def test_a_shallow_copy_of_an_ndarray_shares_its_memory(arch):
    original = ti.ndarray(ti.math.ivec2, 2)
    shallow, deep = copy.copy(original), copy.deepcopy(original)
    shallow[1] = [3, 4]
    assert (original[1].to_list(), deep[1].to_list()) == ([3, 4], [0, 0])
    assert (shallow.element_type.shape(), shallow.element_type.element_type()) == ([2], ti.i32)


def test_the_field_of_one_entry_checks_its_input_like_any_other(arch):
    vectors = ti.Vector.field(2, int, 2)
    entry = vectors.get_scalar_field(1)
    with pytest.raises(ti.TaichiTypeError, match="real numbers"):
        entry.from_numpy(np.array([1j, 2]))
    with pytest.raises(ValueError, match="cannot take shape"):
        entry.fill([1, 2])
    for indices in ((), (0.5,), (2,), (0, 0, 0)):
        with pytest.raises(ti.TaichiIndexError, match="have no entry"):
            vectors.get_scalar_field(*indices)
    assert not vectors.to_numpy().any()


def test_taichis_rarer_ways_to_make_a_matrix_field(arch):
    vectors = ti.Vector.field(2, [ti.f32, float], 3, ndim=1)
    matrices = ti.Matrix.field(1, 2, [[ti.i8, ti.i8]], 3)
    assert (vectors.dtype, vectors.ndim, matrices.dtype) == (ti.f32, 1, ti.i8)
    with pytest.raises(ti.TaichiTypeError, match="need one type"):
        ti.Vector.field(2, [ti.f32, ti.i32], 3)


@pytest.mark.parametrize("layout", ["packed", "by columns", "sparse"])
@pytest.mark.parametrize("element", [(70,), (30, 50)])
def test_wide_elements_are_filled_and_copied(arch, layout, element):
    kind = (ti.types.vector if len(element) == 1 else ti.types.matrix)(*element, ti.i32)
    shape = (6, 20)
    if layout == "sparse":
        x = ti.field(kind)
        ti.root.pointer(ti.ij, 2).dense(ti.ij, (3, 10)).place(x)
    else:
        x = ti.field(kind, shape, order="ij" if layout == "packed" else "ji")
    values = np.arange(120 * np.prod(element), dtype=np.int32).reshape(shape + element)
    source = ti.field(kind, shape)
    source.from_numpy(values)
    x.copy_from(source)
    np.testing.assert_array_equal(x.to_numpy(), values)
    x.fill(7)
    np.testing.assert_array_equal(x.to_numpy(), np.full_like(values, 7))
    x.from_numpy(-values)
    np.testing.assert_array_equal(x.to_numpy(), -values)
    if len(element) == 1:
        x.fill(ti.Vector(values[0, 0]))
        np.testing.assert_array_equal(x.to_numpy()[5, 19], values[0, 0])
