#!/usr/bin/env python3
"""Times two first calls, each in new processes that take turns, and prints the best of each.

One compiles a kernel of 30 large loops, on one core and on several. The other is the MPM step's,
with a warm cache; `--against` names the `python` folder of another build to compare that with.
"""

import argparse
import gc
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import WORKLOADS


def measure(what: str, arch: str, cache: Path) -> float:
    from taichi_programs import language, long_kernels, mpm

    language.start(arch, 0, cache)
    if what == "loops":
        run = long_kernels.large_loops(30)
    else:
        workload = WORKLOADS["mpm_step"]
        run = mpm.mpm_step(workload.small, workload.inputs(workload.small)).run
    gc.collect()  # or the call may pay for collecting what the imports have left
    start = time.perf_counter()
    run()
    language.sync()
    return time.perf_counter() - start


def in_new_process(what: str, arch: str, cache: str, cores: int, build: str | None = None) -> float:
    environment = {**os.environ, "CUDA_CACHE_PATH": f"{cache}/driver"}
    if build:
        environment["PYTHONPATH"] = build
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    output = subprocess.check_output(
        [sys.executable, __file__, "--arch", arch, "--measure", what, cache],
        env=environment,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    return float(output)


def cold(arch: str, cores: int) -> float:
    with tempfile.TemporaryDirectory() as cache:
        return in_new_process("loops", arch, cache, cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--against")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    arch, cores, repeats = options.arch, options.cores, range(options.repeats)
    if options.measure:
        return print(measure(options.measure[0], arch, Path(options.measure[1])))

    one, several = map(
        min, zip(*[(cold(arch, 1), cold(arch, cores)) for _ in repeats], strict=True)
    )
    print(
        f"30 large loops: {one:.2f} s on one core, {several:.2f} s on {cores}: {one / several:.2f}x"
    )

    builds = [None, options.against] if options.against else [None]
    with tempfile.TemporaryDirectory() as cache:
        rows = [
            [in_new_process("mpm", arch, cache, cores, b) for b in builds] for _ in [0, *repeats]
        ]
    ours, *other = map(min, zip(*rows[1:], strict=True))
    ratio = (
        f", {ours / other[0]:.2f} of the other build's {1000 * other[0]:.1f} ms" if other else ""
    )
    print(f"MPM step, warm: {1000 * ours:.1f} ms{ratio}")


if __name__ == "__main__":
    main()
