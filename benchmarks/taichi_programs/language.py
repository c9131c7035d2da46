"""Chooses the implementation of the language, by the variable BENCHMARK_PEER."""

import importlib
import os
from pathlib import Path
from typing import Any

import numpy as np

ti = importlib.import_module(os.environ.get("BENCHMARK_PEER", "taichi_like"))
sync = ti.sync


def start(arch: str, threads: int, cache: Path) -> None:
    # A step is repeated to time it, and fusing the repeats would hide what one of them costs.
    ours = {"fuse_launches": "off", "memory_pool": "device" if arch == "cuda" else "auto"}
    ti.init(
        arch=getattr(ti, arch),
        enable_fallback=False,
        offline_cache=True,
        offline_cache_file_path=str(cache),
        cpu_max_num_threads=threads,
        **(ours if ti.__name__ == "taichi_like" else {}),
    )


def field_of(values: np.ndarray, element_axes: int = 0) -> Any:
    shape = values.shape[: values.ndim - element_axes]
    dtype = {"int32": ti.i32, "float64": ti.f64}.get(values.dtype.name, ti.f32)
    if element_axes == 0:
        field = ti.field(dtype, shape)
    else:
        kind = ti.Vector if element_axes == 1 else ti.Matrix
        field = kind.field(*values.shape[-element_axes:], dtype, shape)
    field.from_numpy(values)
    return field
