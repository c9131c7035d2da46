#!/usr/bin/env python3
"""Times short loops in common forms, beside Taichi if that is installed."""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
from measure import TURNS, duration, timed
from peers import is_installed
from worker import in_new_processes

SECONDS = 0.1  # of one turn


def measure(peer: str, arch: str, threads: int, side: int, names: list[str]) -> dict[str, float]:
    os.environ["BENCHMARK_PEER"] = peer
    from taichi_programs import idioms, language

    times = {}
    with tempfile.TemporaryDirectory() as cache:
        language.start(arch, threads, Path(cache))
        for name in names or idioms.IDIOMS:
            run, output, expected = idioms.IDIOMS[name](side)
            run()
            error = np.abs(output.to_numpy() - expected).max() / np.abs(expected).max()
            assert error < 1e-3, f"{peer} gives a wrong result for {name}"
            samples: list[float] = []
            while sum(samples) < SECONDS:
                samples.append(timed(run, language.sync))
            times[name] = statistics.median(samples)
        language.ti.reset()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="all, by default")
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--side", type=int, default=512, help="of a square grid")
    options = parser.parse_args()

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads spin on after NumPy's answer
    peers = list(filter(is_installed, ("taichi_like", "taichi")))
    turns: dict[str, list[dict[str, float]]] = {peer: [] for peer in peers}
    for peer in peers * TURNS:
        with in_new_processes() as pool:
            turn = pool.submit(
                measure, peer, options.arch, options.threads, options.side, options.names
            )
            turns[peer].append(turn.result())
    for name in turns["taichi_like"][0]:
        ours, *others = (statistics.median(turn[name] for turn in turns[peer]) for peer in peers)
        ratios = (f"Taichi over ours: {other / ours:.3g}" for other in others)
        print(f"{name:22} {duration(ours):>9}", *ratios, sep="   ")


if __name__ == "__main__":
    main()
