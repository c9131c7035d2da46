"""The report of `python -m taichi_like doctor`."""

import os
import platform
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from taichi_like import _core
from taichi_like._base.device import try_arch
from taichi_like._commands import nvml

_CPU_FEATURES = (
    "sse4_2",
    "avx",
    "avx2",
    "fma",
    "f16c",
    "avx512f",
    "avx512dq",
    "avx512bw",
    "avx512vl",
    "asimd",
    "asimdhp",
    "atomics",
)


def examine() -> dict[str, Any]:
    """Tries each arch under the current TI_ variables, and gathers what a bug report needs."""
    variables = {
        name: value
        for name, value in sorted(os.environ.items())
        if name.startswith("TI_") or name in ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH")
    }
    cpu, cuda = try_arch("cpu"), try_arch("cuda")
    return {
        "versions": {
            "taichi_like": _core.version,
            "llvm": _core.llvm_version,
            "python": platform.python_version(),
            "numpy": metadata.version("numpy"),
            "system": platform.platform(),
        },
        "environment": variables,
        "cpu": {**cpu, "features": _cpu_features()},
        "cuda": cuda,
        "nvml": nvml.read_health(cuda.get("pci_bus_id")),
    }


def as_text(report: dict[str, Any]) -> str:
    """The report as indented lines."""
    return "\n".join(_lines(report))


def _cpu_features() -> list[str] | None:
    try:
        words = set(Path("/proc/cpuinfo").read_text().split())
    except OSError:
        return None
    return [feature for feature in _CPU_FEATURES if feature in words]


def _lines(report: dict[str, Any]) -> Iterator[str]:
    for title, section in report.items():
        if not section:
            yield f"{title}: none"
            continue
        yield f"{title}:"
        for name, value in section.items():
            label = name.removesuffix("_bytes")
            yield f"  {label:<31} {_show(name, value)}"


def _show(name: str, value: Any) -> str:
    match value:
        case None:
            return "unknown"
        case bool():
            return "yes" if value else "no"
        case tuple():
            return ".".join(map(str, value))
        case list():
            return ", ".join(value) or "none"
        case int() if name.endswith("_bytes"):
            return f"{value / 2**30:.2f} GiB"
    return str(value)
