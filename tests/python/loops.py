"""What the tests of loop transformations share."""

from pathlib import Path

import numpy as np
import pytest

import taichi_like as ti

FLAGS = Path("/proc/cpuinfo").read_text().split()
LANES = 4 if ti.cpu == ti.arm64 else 16 if "avx512vl" in FLAGS else 8 if "avx2" in FLAGS else 1
WITHOUT_MASK_REGISTERS = "avx2" if LANES == 16 else "auto"
WIDTHS = list(dict.fromkeys(["auto", WITHOUT_MASK_REGISTERS, "off"]))
needs_simd = pytest.mark.skipif(LANES == 1, reason="this CPU has no AVX2")
on_x86 = pytest.mark.skipif(ti.cpu != ti.x64, reason="it reads x86's assembly")
on_cpu = pytest.mark.ti_archs("cpu")


def numbered(*shape):
    field = ti.field(int, shape)
    field.from_numpy(np.arange(np.prod(shape), dtype=np.int32).reshape(shape))
    return field
