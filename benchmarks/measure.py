"""Clocks and memory gauges."""

import ctypes
import functools
import math
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from workloads import Case

MOST_SAMPLES = 15
FEWEST_SAMPLES = 3
TURNS = 3  # that each peer takes, so that a busy spell of the machine cannot fall on one alone


def timed(run: Callable[[], object], sync: Callable[[], None], repeats: int = 1) -> float:
    sync()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    sync()
    return (time.perf_counter() - start) / repeats


def median_seconds(
    case: Case, sync: Callable[[], None], budget: float, most_runs: int, turns: int = 1
) -> float:
    """Spends about `budget` seconds in `turns` calls. Short runs are repeated to fill a sample."""
    repeats, most_repeats = 1, max(1, most_runs // (MOST_SAMPLES + 2 * turns))
    once = timed(case.run, sync)
    while once * repeats < budget / MOST_SAMPLES / 2 and repeats < most_repeats:
        repeats = min(2 * repeats, most_repeats)
        once = timed(case.run, sync, repeats)
    samples = [once] if once > budget / 2 else []  # so long a run has warmed itself up
    count = min(max(round(budget / (once * repeats)), FEWEST_SAMPLES), MOST_SAMPLES)
    samples += [
        timed(case.run, sync, repeats) for _ in range(math.ceil(count / turns) - len(samples))
    ]
    return statistics.median(samples) / case.batch


def duration(seconds: float) -> str:
    scale, unit = (1e6, "us") if seconds < 5e-5 else (1e3, "ms") if seconds < 1 else (1, "s")
    value = seconds * scale
    return f"{value:.0f} {unit}" if value >= 99.95 else f"{value:#.3g} {unit}"


def kernel_bytes(file: str, key: str) -> int:
    match = re.search(rf"^{key}:\s*(\d+) kB", Path(file).read_text(), re.MULTILINE)
    if match is None:
        raise RuntimeError(f"{file} does not give {key}")
    return 1024 * int(match[1])


class HostPeak:
    """How far the process's resident memory has risen since this was made, at its highest."""

    def __init__(self) -> None:
        try:
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
            self._baseline: int | None = kernel_bytes("/proc/self/status", "VmRSS")
        except OSError:  # as in some sandboxes
            self._baseline = None

    def bytes(self) -> int | None:
        if self._baseline is None:
            return None
        return kernel_bytes("/proc/self/status", "VmHWM") - self._baseline


@functools.cache
def first_gpu() -> tuple[ctypes.CDLL, ctypes.c_void_p] | None:
    gpu = ctypes.c_void_p()
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        failed = nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(gpu))
    except (OSError, AttributeError):
        return None
    return None if failed else (nvml, gpu)


def free_device_bytes() -> int | None:
    """On the first GPU, by NVML, which needs no CUDA context."""
    if (found := first_gpu()) is None:
        return None
    nvml, gpu = found
    total_free_used = (ctypes.c_ulonglong * 3)()
    return None if nvml.nvmlDeviceGetMemoryInfo(gpu, total_free_used) else total_free_used[1]
