"""Reports on the current device and its memory."""

import os
from dataclasses import dataclass
from typing import Any

from taichi_like import _core
from taichi_like._base.runtime import context_if_started, current_context, release_idle_gpu


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """What `ti.device_info` returns: the device's properties, and the memory pool chosen for it.

    Attributes that belong to the other arch are None.
    """

    arch: str
    name: str
    total_bytes: int
    free_bytes: int
    pool: str
    pool_reason: str
    cap_bytes: int
    fallback_reason: str | None = None

    cpu_threads: int | None = None

    driver_path: str | None = None
    driver_version: tuple[int, int] | None = None
    ptx_version: tuple[int, int] | None = None
    device_id: int | None = None
    device_count: int | None = None
    pci_bus_id: str | None = None
    compute_capability: tuple[int, int] | None = None
    multiprocessors: int | None = None
    max_threads_per_multiprocessor: int | None = None
    max_threads_per_block: int | None = None
    max_shared_bytes_per_block: int | None = None
    max_shared_bytes_on_request: int | None = None
    unified_addressing: bool | None = None
    managed_memory: bool | None = None
    concurrent_managed_access: bool | None = None
    memory_advice: bool | None = None
    memory_pools: bool | None = None
    integrated: bool | None = None
    host_page_tables: bool | None = None


@dataclass(frozen=True, kw_only=True)
class MemoryStats:
    """What `ti.memory_stats` returns. Reserved bytes are those used, cached or padding."""

    in_use_bytes: int
    cached_bytes: int
    reserved_bytes: int
    peak_in_use_bytes: int
    peak_reserved_bytes: int
    cap_bytes: int
    live_allocations: int


def device_info() -> DeviceInfo:
    """Describes the device that kernels run on, as `ti.init` found it.

    Returns:
        An object with `arch`, `name`, `total_bytes`, `free_bytes`, `cap_bytes`, the memory `pool`
        and its `pool_reason`, and a `fallback_reason` if another arch was asked for. The CPU adds
        `cpu_threads`. A GPU adds its driver, `compute_capability` and limits.
    """
    context = current_context()
    return DeviceInfo(**context.device_info(), fallback_reason=context.fallback_reason or None)


def memory_stats() -> MemoryStats:
    """Reports the memory of the current context.

    Returns:
        An object with `in_use_bytes` (live fields and ndarrays), `cached_bytes` (freed, and kept
        for reuse), `reserved_bytes` (all that is taken from the device), `peak_in_use_bytes`,
        `peak_reserved_bytes`, `cap_bytes` and `live_allocations`.
    """
    return MemoryStats(**current_context().memory_stats())


def empty_cache() -> None:
    """Returns the cached memory of freed fields and ndarrays to the system or the GPU's driver."""
    release_idle_gpu()
    if (context := context_if_started()) is not None:
        context.empty_cache()


def try_arch(name: str) -> dict[str, Any]:
    """Opens "cpu" or "cuda" in a throwaway context, and reports whether it works and why."""
    forced = os.environ.pop("TI_ARCH", None)  # it would override `name`
    try:
        info = _core.Context({"arch": name, "enable_fallback": "0"}).device_info()
    except (_core.ArchUnavailableError, ValueError) as error:
        return {"usable": False, "reason": str(error)}
    finally:
        if forced is not None:
            os.environ["TI_ARCH"] = forced
    del info["arch"]
    reason = "a trial kernel ran" if name == "cuda" else "it needs no driver"
    return {"usable": True, "reason": reason, **info}
