"""Divides a machine's GPUs, memory and cores among the ranks that run on it."""

import ctypes
import os
from typing import Any

from taichi_like._base.runtime import as_text

_SHARED_FRACTION = 0.9  # the rest is for the ranks' own runtimes
_CAPS = ("device_memory_fraction", "device_memory_GB")
_CPU_NAMES = {"cpu", "x64", "x86_64", "arm64"}
_UUID_BYTES = 16


def share_of_machine(neighbours: Any, arch: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options of `ti.init` for this rank. `neighbours` is the machine's communicator."""

    def given(name: str) -> str:
        value = options.get(name)
        return os.getenv(f"TI_{name.upper()}", "").strip() if value is None else str(value)

    share: dict[str, Any] = {}
    device = "cpu"
    if gpus := _visible_gpus() if _wants_gpu(arch) else []:
        share["device_id"] = int(given("device_id") or neighbours.rank % len(gpus))
        device = gpus[share["device_id"] % len(gpus)]
    cores = os.sched_getaffinity(0)
    devices, affinities = zip(*neighbours.allgather((device, cores)), strict=True)
    neighbours.Free()

    if (sharers := devices.count(device)) > 1:
        caps = {name: float(given(name).replace(",", ".")) for name in _CAPS if given(name)}
        for name, whole in (caps or {_CAPS[0]: _SHARED_FRACTION}).items():
            share[name] = whole / sharers
    if not given("cpu_max_num_threads"):
        rivals = sum(not cores.isdisjoint(others) for others in affinities)
        share["cpu_max_num_threads"] = max(len(cores) // rivals, 1)
    return share


def _wants_gpu(arch: Any) -> bool:
    names = os.getenv("TI_ARCH") or ("cpu" if arch is None else as_text(arch))
    return names.split(",")[0].strip().lower() not in _CPU_NAMES


def _visible_gpus() -> list[str]:
    """Their UUIDs, which are the same whatever CUDA_VISIBLE_DEVICES says. Opens none."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, device = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return []  # ti.init says why
    # Only the second form, of CUDA 11.4, tells the MIG slices of a card apart.
    read_uuid = getattr(driver, "cuDeviceGetUuid_v2", None) or driver.cuDeviceGetUuid
    uuids = []
    for number in range(count.value):
        uuid = ctypes.create_string_buffer(_UUID_BYTES)
        driver.cuDeviceGet(ctypes.byref(device), number)
        read_uuid(uuid, device)
        uuids.append(uuid.raw.hex())
    return uuids
