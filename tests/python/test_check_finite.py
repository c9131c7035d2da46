"""The setting that raises at the line that first makes a NaN or an infinity."""

import inspect

import numpy as np
import pytest
from meshes import results, sphere

import taichi_like as ti

pytestmark = pytest.mark.ti_init(check_finite=True)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(k for k, line in enumerate(lines) if text in line)


@pytest.mark.parametrize(
    ("value", "made", "text"),
    [
        (-1, "a square root made a NaN in f32", "ti.sqrt"),
        (0, "`log` made an infinity", "ti.log"),
        (1, "a division made an infinity", "3 / "),
        (1e30, "a multiplication made an infinity", "* 1e20"),
        (1e9, "a conversion made an infinity in f16", "half[i]"),
    ],
)
def test_the_first_operation_is_named(arch, value, made, text):
    x, half = ti.field(float, 100), ti.field(ti.f16, 100)

    @ti.kernel
    def compute():
        for i in x:
            root = ti.sqrt(x[i])
            scale = ti.log(x[i])
            ratio = 3 / scale
            large = x[i] * 1e20
            half[i] = x[i]
            x[i] = max(root + ratio, 0) + int(large) * 1e-9

    x.fill(2)
    compute()
    x.fill(2)
    x[77] = value
    with pytest.raises(AssertionError, match=made) as raised:
        compute()
    assert f"line {line_of(compute.__wrapped__, text)}" in str(raised.value)


def test_sums_funcs_and_adjoints_are_checked(arch):
    x, total = ti.field(float, 4, needs_grad=True), ti.field(float, (), needs_grad=True)

    @ti.func
    def inverse(a):
        return 1 / a

    @ti.kernel
    def add():
        for i in x:
            total[None] += inverse(x[i])

    with pytest.raises(AssertionError, match=r"(?s)a division.*inverse"):
        add()
    x.fill(1.2e-38)
    total[None] = 3e38
    with pytest.raises(AssertionError, match="an addition made an infinity"):
        add()
    x.fill(1e-25)
    with pytest.raises(AssertionError, match="made an infinity"), ti.ad.Tape(total):
        add()
        assert np.isfinite(total[None])


def test_discarded_and_inherited_values_are_not_faults(arch):
    x, y = ti.field(float, 3), ti.field(float, 3)
    x.from_numpy(np.array([0, np.inf, np.nan]))

    @ti.kernel
    def guard():
        for i in x:
            series = 1 / x[i]
            for _ in ti.static(range(20)):
                series = series * 0.5 + 1
            y[i] = ti.select(x[i] != 0, series, 7)
            if x[i] != 0 and series > 99:
                y[i] = x[i] + ti.math.inf

    guard()
    np.testing.assert_allclose(y.to_numpy(), [7, 2, np.nan], rtol=1e-5)


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64], ids=str)
def test_the_library_raises_no_false_alarm(arch, dtype):
    mesh = ti.geometry.TriangleMesh(*sphere(5), dtype=dtype)
    assert results(mesh.signed_distance, dtype, [[0, 0, 3], mesh.points[0].to_list()])[0] == 2
    assert results(mesh.cast_ray, dtype, [[0, 0, 3]] * 2, [[0, 0, 1], [0, 0, 0]])["hit"].sum() == 0
    m, b, x = ti.Matrix.field(3, 3, dtype, 2), ti.field(dtype, 4), ti.field(dtype, 4)
    m[1] = np.eye(3)
    b.fill(1)

    @ti.kernel
    def factorise():
        for i in m:
            u, s, v = ti.svd(m[i], dtype)
            m[i] = u @ s @ v.transpose() + 0 * ti.sym_eig(m[i], dtype)[1] + 0 * ti.qr(m[i])[0]

    @ti.kernel
    def double(v: ti.template(), product: ti.template()):
        for i in v:
            product[i] = 2 * v[i]

    factorise()
    assert ti.linalg.MatrixFreeBICGSTAB(ti.linalg.LinearOperator(double), b, x)


@pytest.mark.ti_init(deterministic=True)
def test_it_can_be_switched_on_later(arch):
    x = ti.field(float)
    ti.root.pointer(ti.i, 4).dense(ti.i, 4).place(x)

    @ti.kernel
    def invert(a: float):
        for i in range(8):
            x[i // 4] += 1 / a

    ti.cfg.check_finite = False
    invert(0)
    x.fill(0)
    ti.cfg.check_finite = True
    invert(2)
    with pytest.raises(AssertionError, match="a division"):
        invert(0)
