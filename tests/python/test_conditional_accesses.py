"""A load under a condition sees memory as it was before a later store under the same one."""

import numpy as np
import pytest
from loops import WIDTHS

import taichi_like as ti

Array = ti.types.ndarray()


@ti.func
def exchange(kept: ti.template(), offered: ti.template(), wanted: ti.template(), i, j):
    held = offered[i, j]
    if wanted[i, j] > 0:
        previous = kept[i, j]
        kept[i, j] = held
        held = previous
    return held


@ti.kernel
def serial(kept: Array, offered: Array, wanted: Array, out: Array):
    ti.loop_config(serialize=True)
    for i in range(kept.shape[0]):
        for j in range(kept.shape[1]):
            out[i, j] = exchange(kept, offered, wanted, i, j)


@ti.kernel
def by_rows(kept: Array, offered: Array, wanted: Array, out: Array):
    for i in range(kept.shape[0]):
        count = 0
        for j in range(kept.shape[1]):
            out[i, j] = exchange(kept, offered, wanted, i, j)
            count += 1
        wanted[i, 0] = count


@ti.kernel
def parallel(kept: Array, offered: Array, wanted: Array, out: Array):
    for i, j in kept:
        out[i, j] = exchange(kept, offered, wanted, i, j)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.float32, np.float64])
@pytest.mark.parametrize("kernel", [serial, by_rows, parallel], ids=["serial", "rows", "parallel"])
def test_conditional_exchange_gives_the_old_value(arch, kernel, dtype):
    kept = np.arange(3 * 200, dtype=dtype).reshape(3, 200)
    offered = -kept - 1
    wanted = np.random.default_rng(0).integers(0, 2, kept.shape, np.int32)
    for options in [{"cpu_simd": width} for width in WIDTHS] if arch == ti.cpu else [{}]:
        ti.init(arch, enable_fallback=False, **options)
        changed, out = kept.copy(), np.zeros_like(kept)
        kernel(changed, offered, wanted.copy(), out)
        np.testing.assert_array_equal(out, np.where(wanted, kept, offered))
        np.testing.assert_array_equal(changed, np.where(wanted, offered, kept))
