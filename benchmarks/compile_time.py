#!/usr/bin/env python3
"""Times the first call of several kinds of long kernel, and of each at ten times the length."""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

from records import Growth, Results
from tables import growth
from taichi_programs import long_kernels
from taichi_programs.language import ti
from worker import SPAWN

KINDS = {make.__name__: length for make, length in long_kernels.LENGTHS.items()}


def first_call(arch: str, kind: str, length: int) -> float:
    """In processor time, which other processes disturb little."""
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    options = {"enable_fallback": False, "offline_cache": False, "cpu_max_num_threads": 1}
    ti.init(arch=getattr(ti, arch), memory_pool="device" if arch == "cuda" else "auto", **options)
    make = getattr(long_kernels, kind)
    make(2)()  # LLVM's own start would flatter the ratio
    kernel = make(length)
    start = time.process_time()
    kernel()
    ti.sync()
    return time.process_time() - start


def send_first_call(pipe: Connection, arch: str, kind: str, length: int) -> None:
    pipe.send(first_call(arch, kind, length))


def in_own_process(arch: str, kind: str, length: int, limit: float) -> float | None:
    ours, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=send_first_call, args=(theirs, arch, kind, length))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(limit) else None
    except EOFError:
        return None
    finally:
        process.kill()
        process.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--arch", nargs="+", choices=["cpu", "cuda"], default=["cpu"])
    add("--kind", nargs="+", choices=list(KINDS), default=list(KINDS))
    add("--jobs", type=int, default=max(1, len(os.sched_getaffinity(0)) // 2))
    add("--time-limit", type=float, default=30, help="in seconds, for each process")
    add("--json", type=Path, help="a file for report.py")
    options = parser.parse_args()

    def measure(arch: str, kind: str) -> Growth:
        short, long = (
            in_own_process(arch, kind, times * KINDS[kind], options.time_limit) for times in (1, 10)
        )
        return Growth(arch, kind.replace("_", " "), KINDS[kind], short, long)

    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = [pool.submit(measure, arch, kind) for arch in options.arch for kind in options.kind]
    results = Results(growths=[job.result() for job in jobs])
    results.save(options.json)
    print(growth(results))


if __name__ == "__main__":
    main()
