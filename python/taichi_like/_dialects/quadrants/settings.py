"""`qd.init`: Quadrants' own options, and its `QD_` environment variables."""

import inspect
import os
from typing import Any

from taichi_like._base import runtime
from taichi_like._base.errors import unsupported

# They tune Quadrants' own compiler and caches, or serve back ends that we lack.
_IGNORED = {
    "ad_stack_experimental_enabled", "ad_stack_sparse_threshold_bytes",
    "container_alias_cache_size", "cpu_fixed_block_dim", "cpu_per_worker_min_block_dim",
    "cpu_work_scheduling", "debug_dump_path", "external_metal_command_queue",
    "external_metal_command_queue_is_torch_queue", "print_non_pure", "raise_on_templated_floats",
    "src_keyed_cache", "src_ll_cache",
}  # fmt: skip
_OPTIONS = [name for name in inspect.signature(runtime.init).parameters if name != "options"]
_VARIABLES = {name: f"QD_{name.upper()}" for name in _OPTIONS} | {"device_id": "QD_VISIBLE_DEVICE"}


def init(arch: Any = None, default_fp: Any = None, default_ip: Any = None, **options: Any) -> None:
    """`ti.init`, except that a `QD_` variable comes before the `TI_` one."""
    if os.getenv("QD_KERNEL_COVERAGE") == "1":
        raise unsupported("coverage inside kernels (QD_KERNEL_COVERAGE)")
    given = {"arch": arch, "default_fp": default_fp, "default_ip": default_ip, **options}
    for name, variable in _VARIABLES.items():
        text = os.getenv(variable, "").strip()
        if text and (name == "arch" or given.get(name) is None):
            given[name] = text
    if folder := given.get("offline_cache_file_path"):  # Quadrants may keep its own files there
        given["offline_cache_file_path"] = os.path.join(folder, "taichi_like")
    runtime.init(**{name: value for name, value in given.items() if name not in _IGNORED})
