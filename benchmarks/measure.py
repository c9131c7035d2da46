"""Times one peer. Each has a process of its own, so that no other's threads or LLVM are about."""

import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from workloads import WORKLOADS

SAMPLES = 9
SAMPLE_SECONDS = 0.02  # short runs are repeated to fill this
BUDGET_SECONDS = 3  # long ones get three samples


@dataclass(frozen=True)
class Peer:
    title: str
    module: str
    archs: tuple[str, ...] = ("cpu", "cuda")


PEERS = {
    "taichi_like": Peer("taichi_like", "taichi_api"),
    "taichi": Peer("Taichi", "taichi_api"),
    "numba": Peer("Numba", "numba_cpu", ("cpu",)),
    "warp": Peer("Warp", "warp_lang"),
    "nvcc": Peer("plain CUDA", "plain_cuda", ("cuda",)),
}


@dataclass(frozen=True)
class Timing:
    seconds: float  # the median
    first_call: float  # with compilation
    sample: np.ndarray  # of the first call's result


def timed(run: Callable[[], object], sync: Callable[[], None], repeats: int = 1) -> float:
    sync()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    sync()
    return (time.perf_counter() - start) / repeats


def measure(peer: str, arch: str, threads: int, names: list[str]) -> dict[str, Timing]:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # peers greet on stdout
    os.environ["BENCHMARK_PEER"] = peer
    module = importlib.import_module(f"peers.{PEERS[peer].module}")
    module.start(arch, threads)
    timings = {}
    for name in names:
        workload = WORKLOADS[name]
        size = workload.sizes[arch]
        case = getattr(module, name)(size, workload.inputs(size))
        first_call = timed(case.run, module.sync)
        sample = case.result()[:: workload.sampling].copy()
        once = timed(case.run, module.sync)
        repeats = max(1, round(SAMPLE_SECONDS / once))
        count = SAMPLES if SAMPLES * once < BUDGET_SECONDS else 3
        times = [timed(case.run, module.sync, repeats) for _ in range(count)]
        timings[name] = Timing(statistics.median(times), first_call, sample)
    return timings
