#!/usr/bin/env python3
"""Weak scaling of a compute-bound stencil over MPI, and a cost model fitted to the same runs."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

SIDES = (128, 512, 1024)  # of each rank's block
CUTS = {1: (1, 1), 2: (2, 1), 4: (2, 2), 8: (4, 2)}
SUBSTEPS = 8  # of the reaction, in each cell and step
# Assumed for the projection, on top of what the runs give: a 100 Gbit/s fabric.
NETWORK_SECONDS, NETWORK_BYTES_PER_SECOND = 2e-6, 12.5e9


def measure_in_job(threads: int) -> None:
    import taichi_like as ti
    from taichi_like import mpi

    # Left to the scheduler, two ranks may share a core for a whole run.
    cores = np.array_split(sorted(os.sched_getaffinity(0)), mpi.size)[mpi.rank]
    if len(cores) >= threads:
        os.sched_setaffinity(0, cores.tolist())
    mpi.init(ti.cpu, cpu_max_num_threads=threads)

    @ti.kernel
    def react(old: ti.template(), new: ti.template()) -> None:
        for i, j in old:
            u = (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]) / 4
            for _ in range(SUBSTEPS):
                u += 0.01 * (ti.exp(-u * u) - ti.sin(3 * u))
            new[i, j] = u

    def seconds(step: Callable[[], None], steps: int) -> float:
        samples = []
        for _ in range(7):
            mpi.reduce(0)  # starts the ranks together
            start = time.perf_counter()
            for _ in range(steps):
                step()
            samples.append(mpi.reduce(time.perf_counter() - start, "max") / steps)
        return statistics.median(samples)

    def measure(side: int) -> dict[str, float]:
        cut = CUTS[mpi.size]
        grid = mpi.Grid((side * cut[0], side * cut[1]), periodic=True, ranks=cut)
        fields = [grid.field(float), grid.field(float)]

        def step() -> None:
            react(*fields)
            grid.exchange(fields[1])
            fields.reverse()

        steps = 2**22 // side**2
        return {
            "side": side,
            "step": seconds(step, steps),
            "work": seconds(lambda: react(*fields), steps),
            "swap": seconds(lambda: grid.exchange(fields[0]), 200),
        }

    rows = [measure(side) | {"ranks": mpi.size} for side in SIDES]
    if mpi.rank == 0:
        print(json.dumps(rows))


def report(rows: list[dict[str, float]]) -> None:
    alone = {row["side"]: row["step"] for row in rows if row["ranks"] == 1}
    titles = [f"{side}^2 each" for side in SIDES]
    print(f"| Ranks | {' | '.join(titles)} | The last, with no messages |")
    print("|---" * (len(SIDES) + 2) + "|")
    for ranks in dict.fromkeys(row["ranks"] for row in rows):
        own = [row for row in rows if row["ranks"] == ranks]
        cells = (
            f"{row['step'] * 1e3:.3g} ms, {alone[row['side']] / row['step']:.0%}" for row in own
        )
        print(f"| {ranks} | {' | '.join(cells)} | {own[-1]['work'] * 1e3:.3g} ms |")

    most = [row for row in rows if row["ranks"] == rows[-1]["ranks"]]
    side, step, swap = (np.array([row[key] for row in most]) for key in ("side", "step", "swap"))
    per_cell = float(np.sum(step - swap) / np.sum(side**2))
    # Noise can outweigh so few bytes.
    per_byte = max(np.polyfit(4 * side, swap / 4, 1)[0], 0)
    per_message = np.mean(swap / 4 - per_byte * 4 * side)
    print(f"\nc = {per_cell * 1e9:.2f} ns, a = {per_message * 1e6:.1f} us", end=", ")
    print(f"b = {per_byte * 1e9:.2f} ns")
    for length in SIDES:
        cost = (
            per_message + NETWORK_SECONDS + 4 * length * (per_byte + 1 / NETWORK_BYTES_PER_SECOND)
        )
        projected = per_cell * length**2 + 4 * cost
        print(
            f"1,000 ranks of {length}^2: {projected * 1e3:.3g} ms, {alone[length] / projected:.0%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most-ranks", type=int, choices=list(CUTS), default=8)
    parser.add_argument("--threads", type=int, default=1, help="for each rank")
    parser.add_argument("--in-job", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.in_job:
        return measure_in_job(options.threads)
    rows = []
    for ranks in (count for count in CUTS if count <= options.most_ranks):
        job = [sys.executable, __file__, "--in-job", "--threads", str(options.threads)]
        output = subprocess.check_output(["mpirun", "--bind-to", "none", "-n", str(ranks), *job])
        rows += json.loads(output.splitlines()[-1])
    return report(rows)


if __name__ == "__main__":
    main()
