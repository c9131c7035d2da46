"""The time and the extra memory of ti.save and ti.load, beside NumPy's uncompressed files.

python benchmarks/checkpoints.py [--arch cuda] [--gib 2] [--folder /scratch]
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import taichi_like as ti

ROUNDS = 3


def make_state(layout: str, scalars: int) -> dict[str, Any]:
    side = round(scalars**0.5 / 64) * 64
    if layout == "dense":
        return {"x": ti.field(ti.f32, (side, side))}
    if layout == "struct":
        return {"x": ti.Struct.field({"at": ti.math.vec3, "mass": ti.f32}, shape=scalars // 4)}
    x = ti.field(ti.f32)
    ti.root.pointer(ti.ij, side // 16).dense(ti.ij, 16).place(x)

    @ti.kernel
    def activate() -> None:
        for i, j in ti.ndrange(side, side):
            x[i, j] = 1

    activate()
    return {"x": x}


def resident_mib(row: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{row}:")[2].split()[0]) / 1024


def measure(action: Callable[[], Any]) -> tuple[float, float]:
    """Seconds, and the peak of the process's memory over what it held before."""
    os.sync()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = resident_mib("VmRSS"), time.perf_counter()
    action()
    return time.perf_counter() - start, resident_mib("VmHWM") - before


def compare(layout: str, scalars: int, folder: Path) -> None:
    state = make_state(layout, scalars)
    state["x"].fill(1)
    array, ours, theirs = np.ones(scalars, np.float32), folder / "ours.npz", folder / "theirs.npz"

    def savez_to_disk() -> None:
        with open(theirs, "wb") as file:
            np.savez(file, x=array)
            file.flush()
            os.fsync(file.fileno())

    actions: dict[str, Callable[[], Any]] = {
        "np.save": lambda: np.save(theirs.with_suffix(".npy"), array),
        "np.savez": lambda: np.savez(theirs, x=array),
        "np.savez + fsync": savez_to_disk,
        "ti.save": lambda: ti.save(ours, state),
        "ti.load": lambda: ti.load(ours, state),
    }
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in actions}
    for _ in range(ROUNDS):
        for name, action in actions.items():
            results[name].append(measure(action))
            for file in () if name == "ti.save" else folder.iterdir():
                file.unlink()  # or the page cache would slow the next one down
    seconds = {name: statistics.median(s for s, _ in runs) for name, runs in results.items()}
    for name, runs in results.items():
        print(
            f"{layout:7} {name:17} {seconds[name]:6.2f} s "
            f"{seconds[name] / seconds['np.savez']:5.2f}"
            f" of np.savez {max(extra for _, extra in runs):6.0f} MiB more"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layouts", nargs="*", default=["dense", "struct", "sparse"])
    parser.add_argument("--arch", default="cpu")
    parser.add_argument("--gib", type=float, default=2)
    parser.add_argument("--folder", default=".", help="on the disk to be measured")
    options = parser.parse_args()
    for layout in options.layouts:
        ti.init(options.arch, enable_fallback=False)
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            compare(layout, int(options.gib * 2**28), Path(folder))


if __name__ == "__main__":
    main()
