"""A value from Python that its place cannot hold raises, and changes nothing."""

import math

import numpy as np
import pytest

import taichi_like as ti

MISFITS = [
    (ti.i32, 2**31),
    (ti.i32, -(2**31) - 1),
    (ti.u8, 256),
    (ti.u32, -1),
    (ti.i64, 2**63),
    (ti.u64, -1),
    (ti.i16, np.int64(40_000)),
    (ti.f32, 1e39),
    (ti.f16, 70_000),
]
FITS = [
    (ti.i32, -(2**31)),
    (ti.u8, 255),
    (ti.u32, 2**32 - 1),
    (ti.i64, 2**63 - 1),
    (ti.u64, 2**64 - 1),
    (ti.f32, -math.inf),
    (ti.f16, 65_504),
]


def ways_to_write(dtype):
    """Each writes one number to entry 1 of element 0 of the field that comes with them."""
    vector = ti.types.vector(2, dtype)
    record = ti.types.struct(other=ti.i32, pair=vector)
    records, array = record.field(shape=1), ti.ndarray(vector, 1)
    x = records.pair

    @ti.kernel
    def by_scalar(number: dtype):
        x[0][1] = number

    @ti.kernel
    def by_vector(pair: vector):
        x[0] = pair

    @ti.kernel
    def by_struct(whole: record):
        records[0] = whole

    def through_ndarray(number):
        array[0] = [number, number]
        x.copy_from(array)

    return records, [
        by_scalar,
        lambda n: by_vector([n, n]),
        lambda n: by_struct(ti.Struct(other=1, pair=[n, n])),
        lambda n: x.__setitem__(0, [n, n]),
        lambda n: x[0].__setitem__(1, n),
        lambda n: setattr(records[0], "pair", [n, n]),
        lambda n: records.__setitem__(0, {"other": 1, "pair": [n, n]}),
        lambda n: records.fill({"other": 1, "pair": n}),
        x.fill,
        x.get_scalar_field(1).fill,
        lambda n: x.from_numpy(np.full((1, 2), n)),
        lambda n: records.from_numpy({"other": np.ones(1), "pair": np.full((1, 2), n)}),
        lambda n: x.__setitem__(0, vector(n, n)),
        through_ndarray,
    ]


@pytest.mark.parametrize("dtype, number", MISFITS)
def test_a_number_out_of_range_is_refused_every_way(arch, dtype, number):
    records, ways = ways_to_write(dtype)
    for write in ways:
        with pytest.raises(OverflowError, match=rf"do_not_fit.py:\d+: .*does not fit in {dtype}"):
            write(number)
        assert records[0].other == 0 and records[0].pair.to_list() == [0, 0]


@pytest.mark.parametrize("dtype, number", FITS)
def test_the_ends_of_the_range_are_taken_every_way(arch, dtype, number):
    records, ways = ways_to_write(dtype)
    for write in ways:
        records.fill(0)
        write(number)
        assert records[0].pair[1] == number


def test_a_float_for_an_integer_loses_only_its_fraction(arch):
    x = ti.field(ti.u8, 2)
    x.from_numpy(np.array([-0.9, 255.9]))
    assert x.to_numpy().tolist() == [0, 255]
    for number in (3e9, 256.0, -1.0, math.nan, math.inf, 10**400):
        with pytest.raises(ValueError, match="does not fit in u8"):
            x[0] = number
    with pytest.raises(ValueError, match="from_numpy is given nan"):
        x.from_numpy(np.array([1, math.nan]))
    assert x.to_numpy().tolist() == [0, 255]


def test_a_copy_between_types_is_checked(arch):
    narrow, wide = ti.field(ti.i8, 2), ti.field(ti.f32, 2)
    wide.from_numpy(np.array([1, 200]))
    with pytest.raises(ValueError, match="copy_from is given 200"):
        narrow.copy_from(wide)
    assert not narrow.to_numpy().any()


def test_a_typed_vector_checks_its_entries_but_a_cast_wraps():
    color = ti.Vector([1, 2], ti.u8)
    with pytest.raises(OverflowError, match="300"):
        color[0] = 300
    assert color.to_list() == [1, 2] and ti.Vector([257]).cast(ti.u8).to_list() == [1]


def test_surplus_entries_and_unknown_members_are_refused(arch):
    body = ti.types.struct(mass=ti.f32, place=ti.math.vec2)
    bodies = body.field(shape=2)

    @ti.kernel
    def move(place: ti.math.vec2):
        bodies[0].place = place

    mistakes = [
        (lambda: move([1, 2, 3]), r"shape \(3,\)"),
        (lambda: ti.math.vec2(1, 2, 3), "takes 2 entries, not 3"),
        (lambda: bodies.place.fill([1, 2, 3]), r"shape \(3,\)"),
        (lambda: bodies.place.from_numpy(np.ones((3, 2))), r"not \(3, 2\)"),
        (lambda: bodies.__setitem__(0, {"mass": 1, "place": [1, 2, 3]}), r"shape \(3,\)"),
        (lambda: bodies.from_numpy({"mass": np.ones(2), "place": np.ones((2, 3))}), "shape"),
        (lambda: bodies.from_numpy({**bodies.to_numpy(), "spin": np.ones(2)}), "spin"),
        (lambda: setattr(bodies[0], "weight", 1), "no member 'weight'"),
        (lambda: setattr(bodies.place[0], "X", 1), "no entry 'X'"),
    ]
    for mistake, cause in mistakes:
        with pytest.raises((ti.TaichiRuntimeError, ti.TaichiCompilationError), match=cause):
            mistake()
    assert not any(part.any() for part in bodies.to_numpy().values())


def test_a_python_vector_that_names_no_type_takes_a_fraction():
    by_index, by_name, filled, summed, whole = (ti.Vector([0, 1]) for _ in range(5))
    by_index[0], by_name.yx, whole[0] = 0.5, (np.float32(0.25), 3), 2.0
    filled.fill(math.inf)
    summed[1] += 0.5
    matrix, mask = ti.Matrix([[0, 0], [0, 7]]), ti.Vector([1, 2]) > 1
    matrix[0, :], mask[0] = [0.5, 1e30], 0.5
    assert [v.to_list() for v in (by_index, by_name, filled, summed, mask, matrix)] == [
        [0.5, 1],
        [3, 0.25],
        [math.inf] * 2,
        [0, 1.5],
        [0.5, 1],
        [[0.5, 1e30], [0, 7]],
    ]
    assert type(whole[0]) is int


def test_a_vector_that_cannot_become_floats_keeps_its_integers():
    for typed in ti.Vector([0], ti.i32), ti.Vector([0], ti.i64), ti.types.vector(1, ti.u64)(0):
        typed[0] = 2.5
        assert typed.to_list() == [2]
        with pytest.raises(OverflowError, match="does not fit"):
            typed[0] = 1e30
    long, short = ti.Vector([0, 2**53 + 1]), ti.Vector([0, 0])
    for vector, words in (long, "too long for floats"), (short[:1], "a slice of integers"):
        with pytest.raises(TypeError, match=words):
            vector[0] = 0.5
    with pytest.raises(IndexError):
        short[2] = 0.5
    assert (long.to_list(), repr(short)) == ([0, 2**53 + 1], "[0 0]")


def test_a_kernel_sees_the_fraction_that_a_vector_of_integers_took(arch):
    gravity = ti.Vector([0, 0])

    @ti.kernel
    def fall() -> float:
        return gravity.y

    assert fall() == 0
    gravity.y = -0.5
    assert fall() == -0.5
