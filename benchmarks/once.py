#!/usr/bin/env python3
"""Checks and times workloads in this very process, for a profiler or a quick look."""

import argparse
import os
import tempfile
from pathlib import Path

from measure import duration, median_seconds, timed
from peers import PEERS, load
from workloads import SCALES, WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="+", choices=[*WORKLOADS, "all"])
    parser.add_argument("--peer", choices=list(PEERS), default="taichi_like")
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--size", choices=SCALES, default="usual")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=0.3, help="of timing, for each workload")
    options = parser.parse_args()

    names = PEERS[options.peer].workloads if "all" in options.workload else options.workload
    with tempfile.TemporaryDirectory() as folder:
        module = load(options.peer, options.size, Path(folder))
        for name in names:
            module.start(options.arch, options.threads, Path(folder))
            workload = WORKLOADS[name]
            size = workload.size(options.arch, options.size)
            data = workload.inputs(size)
            expected = workload.expected(size, data)
            case = getattr(module, name)(size, data)
            first = timed(case.run, module.sync)
            error = expected.error(case.result())
            seconds = median_seconds(case, module.sync, options.seconds, workload.most_runs)
            verdict = "" if error <= workload.tolerance else "WRONG"
            times = f"{duration(seconds):>10}   first call {duration(first):>9}"
            print(f"{name:20}{times}   error {error:.0e} {verdict}", flush=True)


if __name__ == "__main__":
    main()
