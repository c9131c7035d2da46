"""Reads a GPU's power, temperature and throttling through NVML. It changes nothing."""

import ctypes
from typing import Any

_GPU_SENSOR = 0
_THROTTLE_REASONS = {
    0x02: "application clock setting",
    0x04: "power limit",
    0x08: "hardware slowdown",
    0x10: "sync boost",
    0x20: "temperature (software)",
    0x40: "temperature (hardware)",
    0x80: "power brake",
    0x100: "display clock setting",
}


def read_health(pci_bus_id: str | None) -> dict[str, Any] | None:
    """What NVML knows of the driver and of one GPU. None without NVML; None for an unknown."""
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None

    def call(name: str, *arguments: Any) -> bool:
        return hasattr(library, name) and getattr(library, name)(*arguments) == 0

    if not call("nvmlInit_v2"):
        return None
    device = ctypes.c_void_p()

    def read(name: str, *arguments: int) -> int | None:
        value = ctypes.c_ulonglong()  # little-endian, so it receives narrower results too
        return value.value if call(name, device, *arguments, ctypes.byref(value)) else None

    def watts(name: str) -> float | None:
        milliwatts = read(name)
        return None if milliwatts is None else milliwatts / 1000

    release = ctypes.create_string_buffer(96)
    call("nvmlSystemGetDriverVersion", release, len(release))
    health: dict[str, Any] = {"driver_release": release.value.decode() or None}
    # By bus id, because NVML's numbering ignores CUDA_VISIBLE_DEVICES.
    if pci_bus_id and call(
        "nvmlDeviceGetHandleByPciBusId_v2", pci_bus_id.encode(), ctypes.byref(device)
    ):
        reasons = read("nvmlDeviceGetCurrentClocksThrottleReasons")
        health.update(
            power_limit_watts=watts("nvmlDeviceGetEnforcedPowerLimit"),
            power_watts=watts("nvmlDeviceGetPowerUsage"),
            temperature_celsius=read("nvmlDeviceGetTemperature", _GPU_SENSOR),
            throttled_by=None
            if reasons is None
            else [name for bit, name in _THROTTLE_REASONS.items() if reasons & bit],
        )
    call("nvmlShutdown")
    return health
