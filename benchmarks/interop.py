"""What an array argument adds to a launch: an ndarray, against the arrays of other libraries.

    python benchmarks/interop.py [--arch cuda] [--module taichi]

Prints microseconds for each launch of a kernel that writes one element. Cases take turns, and each
figure is the median of its turns. Libraries that are not installed are left out.
"""

import argparse
import contextlib
import importlib
import importlib.util
import statistics
import time
from typing import Any

import numpy as np

LAUNCHES = 500
TURNS = 21


def make_cases(ti: Any, arch: str) -> dict[str, tuple[Any, Any]]:
    """Each case's argument, and a context manager to launch it in."""
    plain = contextlib.nullcontext()
    cases: dict[str, tuple[Any, Any]] = {"ndarray": (ti.ndarray(ti.f32, 64), plain)}
    if arch == "cpu":
        cases["NumPy"] = np.zeros(64, np.float32), plain
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        cases["torch"] = torch.zeros(64, device=arch), plain
        cases["torch, requires_grad"] = torch.zeros(64, device=arch, requires_grad=True), plain
        if arch == "cuda":
            stream = torch.cuda.stream(torch.cuda.Stream())
            cases["torch, its own stream"] = torch.zeros(64, device=arch), stream
    if arch == "cuda" and ti.__name__ != "taichi" and importlib.util.find_spec("cupy"):
        cases["CuPy"] = importlib.import_module("cupy").zeros(64, np.float32), plain
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--module", choices=["taichi_like", "taichi"], default="taichi_like")
    options = parser.parse_args()
    ti = importlib.import_module(options.module)
    ti.init(arch=getattr(ti, options.arch), enable_fallback=False)

    @ti.kernel
    def touch(values: ti.types.ndarray(ti.f32, ndim=1)):  # noqa: ANN202 - Taichi fails on None
        values[0] += 1

    cases = make_cases(ti, options.arch)
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(TURNS):
        for name, (array, surroundings) in cases.items():
            with surroundings:
                touch(array)
                ti.sync()
                start = time.perf_counter()
                for _ in range(LAUNCHES):
                    touch(array)
                ti.sync()
                times[name].append((time.perf_counter() - start) / LAUNCHES * 1e6)
    medians = {name: statistics.median(turns) for name, turns in times.items()}
    print("| Argument | Launch, us | Added, us |\n|---|---|---|")
    for name, median in medians.items():
        print(f"| {name} | {median:.2f} | {median - medians['ndarray']:.2f} |")


if __name__ == "__main__":
    main()
