"""Compiles with Numba, which has its own LLVM, "before" or "after" the installed package."""

import importlib
import sys
import tempfile
from pathlib import Path

import numpy as np

OURS = """
import taichi_like as ti
ti.init(arch=ti.cpu)

@ti.kernel
def total(x: ti.types.ndarray()) -> ti.f64:
    result = ti.f64(0.0)
    for i in x:
        result += ti.sin(x[i])
    return result
"""
THEIRS = """
import numba, numpy

@numba.njit
def total(x):
    return numpy.sin(x).sum()
"""

order = sys.argv[1]
sources = [THEIRS, OURS] if order == "before" else [OURS, THEIRS]
with tempfile.TemporaryDirectory() as folder:
    sys.path.append(folder)
    # The second round compiles again, with both libraries loaded.
    for k, source in enumerate(sources * 2):
        Path(folder, f"user_{k}.py").write_text(source)
        importlib.invalidate_caches()
        x = np.linspace(0, 1, 1000)
        assert np.isclose(importlib.import_module(f"user_{k}").total(x), np.sin(x).sum())
assert Path(sys.modules["taichi_like"].__file__).is_relative_to(sys.prefix)
print(f"Numba {sys.modules['numba'].__version__} works when imported {order}")
