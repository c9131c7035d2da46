#!/usr/bin/env python3
"""Times forward plus backward of differentiable MPM beside Taichi, and compares the gradients.

Exits with 1 if taichi_like fails or the gradients differ.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measure import HostPeak, duration, free_device_bytes, median_seconds, timed
from peers import OURS, is_installed, load, title
from worker import in_new_processes
from workloads import Case

TOLERANCE = 2e-2  # of a gradient in f32, through hundreds of steps


@dataclass(frozen=True)
class Scene:
    dim: int
    side: int  # particles along each edge of the block
    cells: int
    steps: int

    def __str__(self) -> str:
        return f"{self.side**self.dim} particles, {self.cells}^{self.dim} cells, {self.steps} steps"


SCENES = {
    "tiny": Scene(2, 8, 16, 8),
    "2d": Scene(2, 80, 128, 256),
    "3d": Scene(3, 32, 48, 64),
    "2d_large": Scene(2, 320, 256, 64),
}


@dataclass(frozen=True)
class Outcome:
    seconds: float
    compile_seconds: float
    host_bytes: int | None
    device_bytes: int | None
    gradient: np.ndarray


def measure(peer: str, arch: str, scene: Scene, threads: int, budget: float) -> Outcome:
    """Runs in a process of its own, with empty caches."""
    with tempfile.TemporaryDirectory() as name:
        os.environ |= {"CUDA_CACHE_PATH": name, "ENABLE_TAICHI_HEADER_PRINT": "0"}
        os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
        os.dup2(2, 1)
        peak, free = HostPeak(), free_device_bytes() if arch == "cuda" else None
        module = load(peer, "usual", Path(name))
        module.start(arch, threads, Path(name))
        from taichi_programs.differentiable_mpm import Simulation

        simulation = Simulation(scene.dim, scene.side, scene.cells, scene.steps)
        run = simulation.forward_and_backward
        first = timed(run, module.sync)
        gradient = simulation.activation.grad.to_numpy()
        seconds = median_seconds(Case(run, lambda: gradient), module.sync, budget, 10**9)
        device_bytes = free and free - (free_device_bytes() or 0)
        outcome = Outcome(seconds, first - seconds, peak.bytes(), device_bytes, gradient)
        module.language.ti.reset()  # which may write to the cache
        return outcome


def describe(outcome: Outcome) -> str:
    sizes = (outcome.host_bytes, outcome.device_bytes)
    host, device = ("-" if size is None else f"{size / 2**20:.0f} MiB" for size in sizes)
    return f"{duration(outcome.seconds)} | {duration(outcome.compile_seconds)} | {host} | {device}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--arch", nargs="+", choices=["cpu", "cuda"], default=["cpu"])
    add("--scene", nargs="+", choices=list(SCENES), default=["2d", "2d_large"])
    add("--alone", action="store_true", help="without Taichi, which takes minutes to compile 3d")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--seconds", type=float, default=1, help="of timing, for each scene and peer")
    options = parser.parse_args()

    print("| Arch | Scene | Peer | Forward + backward | Compiling | Host peak | GPU | Comparison |")
    print("|---" * 8 + "|")
    agree = True
    for arch in options.arch:
        for scene in map(SCENES.get, options.scene):
            outcomes = []
            for peer in [OURS] if options.alone or not is_installed("taichi") else [OURS, "taichi"]:
                with in_new_processes() as process:
                    arguments = peer, arch, scene, options.threads, options.seconds
                    outcomes.append(process.submit(measure, *arguments).result())
                ours, theirs, comparison = outcomes[0], outcomes[-1], ""
                if theirs is not ours:
                    gap = (
                        np.abs(ours.gradient - theirs.gradient).max() / np.abs(ours.gradient).max()
                    )
                    agree &= bool(gap <= TOLERANCE)
                    comparison = (
                        f"{theirs.seconds / ours.seconds:.1f}x the time, "
                        f"{theirs.compile_seconds / ours.compile_seconds:.1f}x the compiling; "
                        f"gradients differ by {gap:.0e}"
                    )
                agree &= bool(np.isfinite(ours.gradient).all() and ours.gradient.any())
                row = (arch, scene, title(peer), describe(theirs), comparison)
                print(f"| {' | '.join(map(str, row))} |", flush=True)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
