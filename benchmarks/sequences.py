#!/usr/bin/env python3
"""Times what is gained across launches: batches, blocked sweeps and ordered particles."""

import argparse
import functools
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measure import duration, timed
from taichi_programs import mpm, sweeps
from workloads import WORKLOADS, Case

import taichi_like as ti

PLAIN = {"batch_launches": False, "fuse_launches": "off"}
SAMPLES = 7
WARMING_SECONDS = 2.0  # a batch is fused once a background job has compiled its kernel
SORTED_STEPS = (1, 10, 20)
LATTICE_SIDE = 256
# Each has the sweeps of one sample.
STENCILS: dict[str, tuple[Callable[[], sweeps.Step], int]] = {
    "heat, 512^2": (lambda: sweeps.plate(512), 2048),
    "heat, 2048^2": (lambda: sweeps.plate(2048), 192),
    "heat, 8192^2": (lambda: sweeps.plate(8192), 48),
    "the same, with a boundary kernel": (lambda: sweeps.plate(8192, insulated=True), 48),
    "heat of 3-vectors, 4096^2": (lambda: sweeps.plate(4096, ti.math.vec3), 48),
    "periodic waves in place, 8192^2": (lambda: sweeps.waves(8192), 48),
    "7 points, 512^3": (lambda: sweeps.cube(512), 24),
}


def median_of(run: Callable[[], object], warming: float = 0) -> float:
    end = time.perf_counter() + warming
    while timed(run, ti.sync, 2) and time.perf_counter() < end:
        pass
    return statistics.median(timed(run, ti.sync) for _ in range(SAMPLES))


def time_sweeps(
    start: Callable[..., None], make: Callable[[], sweeps.Step], count: int
) -> list[Any]:
    rates = itertools.cycle(np.linspace(0.1, 0.15, 101).tolist())

    def launch(step: sweeps.Step) -> None:
        for rate in itertools.islice(rates, count // 2):
            step(rate)

    start(**PLAIN)
    plain = median_of(functools.partial(launch, make()))
    start()
    step = make()
    batched = median_of(lambda: launch(step), WARMING_SECONDS) if ti.cfg.arch == ti.cuda else None
    with ti.capture() as captured:
        step(0.1)
    replayed = median_of(lambda: captured.replay(count // 2), 0.1)
    return [seconds and seconds / count for seconds in (plain, batched, replayed)]


def print_sweeps(start: Callable[..., None]) -> None:
    print(
        "| Each sweep | Single launches | Batched | Gain | Replayed | Gain |\n" + "|---" * 6 + "|"
    )
    for name, (make, count) in STENCILS.items():
        plain, *others = time_sweeps(start, make, count)
        cells = [f"{duration(own)} | {plain / own:.2f}" if own else " | " for own in others]
        print(f"| {name} | {duration(plain)} | {' | '.join(cells)} |", flush=True)


def print_particles(start: Callable[..., None]) -> None:
    def seconds_of(case: Case) -> float:
        return median_of(case.run) / case.batch

    start()
    arch = "cuda" if ti.cfg.arch == ti.cuda else "cpu"
    columns = " | ".join(f"Sorted every {steps}" for steps in SORTED_STEPS)
    print(f"| Each step | Random order | {columns} |\n" + "|---" * (2 + len(SORTED_STEPS)) + "|")
    for name in ("mpm_step", "sparse_mpm"):
        size = WORKLOADS[name].size(arch, "usual")
        data = WORKLOADS[name].inputs(size)
        times = [seconds_of(getattr(mpm, name)(size, data, steps)) for steps in (0, *SORTED_STEPS)]
        print(f"| {name} | {' | '.join(map(duration, times))} |", flush=True)
    print("\n| Scatter alone | Random order | Sorted |\n|---|---|---|")
    for name in ("scatter", "scatter_two_fields"):
        size = WORKLOADS[name].size(arch, "usual")
        data = WORKLOADS[name].inputs(size)
        times = [seconds_of(getattr(mpm, name)(size, data))]
        ti.algorithms.sort_by_cell(data["x"], 1 / size.grid, origin=0.5 / size.grid)
        times.append(seconds_of(getattr(mpm, name)(size, data)))
        print(f"| {name} | {' | '.join(map(duration, times))} |", flush=True)


def print_lattice(start: Callable[..., None]) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    import lbm3d

    start()
    print(f"| D3Q19 on {LATTICE_SIDE}^3 | Million cells a second |\n|---|---|")
    for storage in (ti.f32, ti.f16):
        kinds = np.zeros((LATTICE_SIDE,) * 3, np.uint8)
        flow = lbm3d.Flow(kinds, 0.01, ti.math.vec3(0.05, 0, 0), storage)
        seconds = statistics.median(timed(flow.take_two_steps, ti.sync, 5) for _ in range(SAMPLES))
        print(f"| stored as {storage} | {2 * kinds.size / seconds / 1e6:,.0f} |", flush=True)


TABLES = {"sweeps": print_sweeps, "particles": print_particles, "lattice": print_lattice}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", choices=list(TABLES), help="print one table")
    options = parser.parse_args()
    start = functools.partial(ti.init, getattr(ti, options.arch), enable_fallback=False)
    for name in [options.only] if options.only else TABLES:
        TABLES[name](start)
        print()


if __name__ == "__main__":
    main()
