#!/usr/bin/env python3
"""Times taichi_like beside the peers that are installed, and checks every result against NumPy.

Exits with 1 if a result of taichi_like's is wrong.
"""

import argparse
import importlib.metadata
import importlib.util
import multiprocessing
import os
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from measure import PEERS, Timing, measure
from workloads import WORKLOADS

OURS = "taichi_like"
Results = dict[str, dict[str, Timing]]  # by peer, then by workload


def in_new_processes(jobs: int = 1) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))


def describe_device(arch: str) -> str | None:
    import taichi_like as ti

    try:
        ti.init(arch=getattr(ti, arch), enable_fallback=False)
    except RuntimeError as error:
        print(f"\n{arch} is left out: {error}")
        return None
    return ti.device_info().name


def is_installed(peer: str) -> bool:
    return bool(shutil.which(peer) if peer == "nvcc" else importlib.util.find_spec(peer))


def title(peer: str) -> str:
    if peer in (OURS, "nvcc"):
        return PEERS[peer].title
    version = importlib.metadata.version("warp-lang" if peer == "warp" else peer)
    return f"{PEERS[peer].title} {version}"


def expected(name: str, arch: str) -> np.ndarray:
    workload = WORKLOADS[name]
    return workload.expected(workload.sizes[arch], workload.inputs(workload.sizes[arch]))


def find_wrong(results: Results, arch: str, names: list[str], jobs: int) -> set[tuple[str, str]]:
    wrong = set()
    with in_new_processes(min(jobs, len(names))) as pool:
        for name, right in zip(names, pool.map(expected, names, [arch] * len(names)), strict=True):
            for peer, timings in results.items():
                error = np.abs(timings[name].sample - right).mean() / np.abs(right).mean()
                if not error <= WORKLOADS[name].tolerance:
                    print(f"{title(peer)} gets {name} wrong: the relative error is {error:.1e}")
                    wrong.add((peer, name))
    return wrong


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e6, "us") if seconds < 5e-5 else (seconds * 1e3, "ms")
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:#.3g} {unit}"


def print_table(
    heading: str,
    results: Results,
    arch: str,
    wrong: set[tuple[str, str]],
    pick: Callable[[Timing], float],
) -> None:
    rows = [[heading, *map(title, results)]]
    for name, ours in results[OURS].items():
        size = WORKLOADS[name].sizes[arch]
        rows.append([name.replace("_", " ") + (f", {size}" if size.count > 1 else "")])
        for peer, timings in results.items():
            time = pick(timings[name])
            ratio = "" if peer == OURS else f" ({time / pick(ours):.2f}x)"
            rows[-1].append(duration(time) + ratio + (" wrong" if (peer, name) in wrong else ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    print()
    for row in rows:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")


def main() -> int:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", nargs="+", choices=["cpu", "cuda"], default=["cpu", "cuda"])
    parser.add_argument("--workload", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--peer", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--threads", type=int, default=cores, help="on the CPU")
    options = parser.parse_args()

    failed = False
    for arch in options.arch:
        with in_new_processes() as pool:
            device = pool.submit(describe_device, arch).result()
        if device is None:
            continue
        print(f"\n{device}" + (f", {options.threads} threads" if arch == "cpu" else ""), flush=True)
        results: Results = {}
        for peer in dict.fromkeys([OURS, *options.peer]):
            if arch not in PEERS[peer].archs:
                continue
            if not is_installed(peer):
                print(f"{peer} is not installed")
                continue
            with in_new_processes() as pool:
                job = pool.submit(measure, peer, arch, options.threads, options.workload)
                if peer != OURS and job.exception() is not None:
                    print(f"{title(peer)} failed: {job.exception()}")
                else:
                    results[peer] = job.result()
        wrong = find_wrong(results, arch, options.workload, cores)
        failed |= any(peer == OURS for peer, _ in wrong)
        print_table("one run", results, arch, wrong, lambda timing: timing.seconds)
        print_table("first call", results, arch, wrong, lambda timing: timing.first_call)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
