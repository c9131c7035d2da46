"""The values that quantised types hold, compared with exact arithmetic in Python."""

import math

import numpy as np
import pytest

import taichi_like as ti

quant = ti.types.quant


def stored_by_kernel(dtype, values):
    """What a field gives back. Unlike Python, a kernel may store values out of range."""
    x = ti.field(dtype, shape=len(values))

    @ti.kernel
    def store(given: ti.types.ndarray()):
        for i in x:
            x[i] = given[i]

    store(values)
    return x.to_numpy()


def nearest_float(value, exp, mantissa):
    bias = 2 ** (exp - 1) - 1
    step = 2.0 ** (math.frexp(value)[1] - 1 - mantissa)
    size = math.floor(abs(value) / step + 0.5) * step
    largest = (2 - 2.0**-mantissa) * 2.0 ** (2**exp - 1 - bias)
    return math.copysign(0 if size < 2.0 ** (1 - bias) else min(size, largest), value)


@pytest.mark.parametrize(
    ("bits", "signed", "compute"),
    [(1, False, None), (1, True, None), (5, True, ti.i8), (11, False, None), (32, True, None),
     (40, True, ti.i64), (64, False, ti.u64)],
)  # fmt: skip
def test_an_integer_keeps_its_lowest_bits(arch, bits, signed, compute):
    values = np.random.default_rng(bits).integers(-(2**62), 2**62, 100)
    lowest = -(2 ** (bits - 1)) if signed else 0
    wanted = [(value - lowest) % 2**bits + lowest for value in values.tolist()]
    assert stored_by_kernel(quant.int(bits, signed, compute), values).tolist() == wanted


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize(("bits", "compute"), [(6, ti.f32), (32, ti.f32), (45, ti.f64)])
def test_a_fixed_point_number_rounds_and_saturates(arch, bits, signed, compute):
    values = np.random.default_rng(bits).uniform(-4, 4, 200).astype(np.float32)
    values[:3] = 3, np.inf, -np.inf
    steps = 2 ** (bits - signed)
    wanted = (
        np.clip(np.round(values / np.float64(3) * steps), -steps * signed, steps - 1) * 3 / steps
    )
    found = stored_by_kernel(quant.fixed(bits, signed, max_value=3, compute=compute), values)
    np.testing.assert_allclose(found, wanted, rtol=1e-7 if compute is ti.f32 else 1e-15)


@pytest.mark.parametrize(
    ("exp", "frac", "signed", "compute"),
    [(4, 4, True, ti.f32), (5, 11, True, ti.f32), (6, 3, False, ti.f32), (7, 1, True, ti.f32),
     (9, 40, True, ti.f64)],
)  # fmt: skip
def test_a_float_rounds_saturates_and_flushes(arch, exp, frac, signed, compute):
    rng = np.random.default_rng(exp)
    powers = rng.integers(-(2 ** (exp - 1)) - 3, 2 ** (exp - 1) + 4, 300)
    values = rng.uniform(-2, 2, 300) * 2.0**powers
    values = values.astype(np.float32) if compute is ti.f32 else values
    wanted = [
        nearest_float(x if signed else max(x, 0), exp, frac - signed) for x in values.tolist()
    ]
    assert stored_by_kernel(quant.float(exp, frac, signed, compute), values).tolist() == wanted


def test_a_float_with_a_whole_exponent_keeps_infinities_and_nans(arch):
    values = np.array([np.inf, -np.inf, np.nan, 3e38, 1.5], np.float32)
    found = stored_by_kernel(quant.float(exp=8, frac=8), values)
    np.testing.assert_allclose(found, values, rtol=2**-8)


def test_a_shared_exponent_follows_the_largest_entry(arch):
    v = ti.Vector.field(3, quant.float(exp=5, frac=9))
    word = ti.BitpackedFields(max_num_bits=32)
    word.place(v, shared_exponent=True)
    ti.root.dense(ti.i, 200).place(word)
    rng = np.random.default_rng(1)
    values = (rng.uniform(-1, 1, (200, 3)) * 2.0 ** rng.integers(-8, 12, (200, 1))).astype("f")
    v.from_numpy(values)
    step = 2.0 ** (np.floor(np.log2(np.abs(values).max(1, keepdims=True))) - 7)
    wanted = np.sign(values) * np.minimum(np.floor(np.abs(values) / step + 0.5), 255) * step
    assert np.array_equal(v.to_numpy(), wanted)
    v[0] = [0.5, 0.25, -1]
    v[0].x = 128
    assert v[0].to_list() == [128, 0, -1]


@pytest.mark.parametrize("debug", [False, True])
def test_old_values_do_not_coarsen_a_whole_new_struct(arch, debug):
    ti.init(arch, debug=debug)
    real = quant.float(exp=6, frac=13)
    pairs = ti.Struct.field({"a": real, "b": real})
    word = ti.BitpackedFields(max_num_bits=32)
    word.place(pairs, shared_exponent=True)
    ti.root.dense(ti.i, 4).place(word)
    small = ti.Struct(a=2.0**-20, b=3 * 2.0**-20)

    @ti.kernel
    def assign(i: int):
        pairs[i] = small

    for replace in [
        lambda: assign(1),
        lambda: pairs.fill(small),
        lambda: pairs.__setitem__(1, small),
        lambda: pairs.from_numpy({"a": np.full(4, small.a), "b": np.full(4, small.b)}),
    ]:
        pairs.fill(1e6)
        replace()
        assert pairs[1].to_dict() == small.to_dict()


def test_entries_may_have_types_of_their_own(arch):
    five, six = quant.int(5, signed=False), quant.int(6, signed=False)
    colour = ti.Vector.field(3, [five, six, five], shape=8)

    @ti.kernel
    def paint():
        for i in colour:
            colour[i] = [i, 63, 33]

    paint()
    assert colour[7].to_list() == [7, 63, 1]
    for write in [
        lambda: colour.fill(40),
        lambda: colour[0].__setitem__(2, 32),
        lambda: colour.from_numpy(np.full((8, 3), 32)),
    ]:
        with pytest.raises(OverflowError, match="bits=5"):
            write()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(quant.int(4), 8), (quant.int(4), -9), (quant.int(4, signed=False), -1),
     (quant.fixed(8, max_value=2), 2.5), (quant.fixed(8), math.nan), (quant.float(4, 4), 600),
     (quant.float(4, 4, signed=False), -1)],
)  # fmt: skip
def test_python_cannot_store_what_does_not_fit(arch, dtype, value):
    x = ti.field(dtype, shape=3)
    wide = ti.field(ti.f32, shape=3)
    wide.fill(value)
    for write in [
        lambda: x.__setitem__(0, value),
        lambda: x.fill(value),
        lambda: x.from_numpy(np.array([1, value, 1])),
        lambda: x.copy_from(wide),
    ]:
        with pytest.raises(OverflowError, match=r"test_quantised_types.py.*does not fit in quant"):
            write()
    assert not x.to_numpy().any()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: quant.int(0), "from 1 to 32"),
        (lambda: quant.int(9, compute=ti.i8), "from 1 to 8"),
        (lambda: quant.int(4, compute=ti.f32), "an integer type"),
        (lambda: quant.fixed(8, max_value=0), "positive"),
        (lambda: quant.float(9, 4), "exp must be"),
        (lambda: quant.float(5, 30), "frac must be"),
        (lambda: ti.ndarray(quant.int(4), 3), "only a field"),
        (lambda: ti.field(quant.fixed(8), 3, needs_grad=True), "cannot have derivatives"),
        (lambda: ti.field(quant.int(4), 3).to_numpy(copy=False), "quantised"),
    ],
)
def test_what_has_no_meaning_is_refused(arch, make, cause):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=cause):
        make()


def test_a_tape_refuses_to_lose_a_gradient_in_a_quantised_field(arch):
    x, loss = ti.field(float, 4, needs_grad=True), ti.field(float, (), needs_grad=True)
    x.fill(0.5)

    @ti.kernel
    def round_off(rounded: ti.template()):
        for i in x:
            rounded[i] = x[i]

    @ti.kernel
    def total(rounded: ti.template()):
        for i in x:
            loss[None] += rounded[i] * x[i]

    rounded = ti.field(quant.fixed(8), 4)
    with pytest.raises(RuntimeError, match=r"quantised field.*needs_grad=False"), ti.ad.Tape(loss):
        round_off(rounded)
    constant = ti.field(quant.fixed(8), 4, needs_grad=False)
    with ti.ad.Tape(loss):
        round_off(constant)
        total(constant)
    assert x.grad.to_numpy().tolist() == [0.5] * 4


def test_a_tape_sees_the_flags_that_each_kernel_saw(arch):
    x, loss = ti.field(float, 32, needs_grad=True), ti.field(float, (), needs_grad=True)
    weight = ti.field(quant.int(2, signed=False))
    ti.root.dense(ti.i, 2).quant_array(ti.i, 16, max_num_bits=32).place(weight)

    @ti.kernel
    def total():
        for i in x:
            loss[None] += weight[i] * x[i]

    @ti.kernel
    def reweigh():
        for i in x:
            weight[i] = i

    weight.fill(1)
    with ti.ad.Tape(loss):
        total()
        reweigh()
        total()
        weight[0] = 3
        total()
        weight.fill(2)
    assert x.grad.to_numpy().tolist() == [4] + [1 + 2 * (i % 4) for i in range(1, 32)]
    assert (weight.to_numpy() == 2).all()
