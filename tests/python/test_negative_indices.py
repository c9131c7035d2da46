"""Negative constants as indices."""

import numpy as np
import pytest

import taichi_like as ti

LAST = -1


@pytest.mark.parametrize("form", range(4))
def test_a_negative_constant_index_is_refused(arch, form):
    x, points = ti.field(float, (4, 4)), ti.Struct.field({"mass": float}, shape=4)

    @ti.kernel
    def read(a: ti.types.ndarray()):
        for i in range(4):
            if ti.static(form == 0):
                x[i, 0] = x[i, -1]
            elif ti.static(form == 1):
                x[LAST, i] = 1
            elif ti.static(form == 2):
                points[-2].mass = 1
            else:
                a[i] = a[-1]

    with pytest.raises(ti.TaichiIndexError, match="negative index does not count from the end"):
        read(np.zeros(4, np.float32))


def test_a_negative_index_that_is_valid_or_never_used_is_accepted(arch):
    x, shifted = ti.field(int, 3), ti.field(int, 3, offset=-1)
    x.fill(1)
    shifted[-1] = 10

    @ti.func
    def left_of(i):
        return ti.select(i > 0, x[i - 1], 0)

    @ti.kernel
    def read(a: ti.types.ndarray(boundary="clamp")) -> int:
        total = shifted[-1] + a[-1] + left_of(0) + (x[-1] if LAST > 0 else 0)
        for k in ti.static(range(3)):
            total += ti.select(x[k] < k + 1, x[k - 1], 0)
        for _ in range(1):
            if LAST > 0:
                total += x[-1]
                continue
        return total

    assert read(np.array([100, 0], np.int32)) == 112
