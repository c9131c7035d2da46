#!/usr/bin/env python3
"""Times taichi_like beside the peers that are installed, and checks every result against NumPy.

Exits with 1 if taichi_like fails or gives a wrong result.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from peers import OURS, PEERS, is_installed, native, title
from records import Record, Results
from report import text_of
from schedule import Schedule
from worker import in_new_processes
from workloads import SCALES, SUITE, WORKLOADS


def describe_device(arch: str) -> str | None:
    import taichi_like as ti

    try:
        ti.init(arch=getattr(ti, arch), enable_fallback=False)
    except RuntimeError as error:
        print(f"{arch} is left out: {error}", file=sys.stderr)
        return None
    return ti.device_info().name


def is_ready(peer: str, scales: list[str], folder: Path) -> bool:
    if not is_installed(peer):
        print(f"{peer} is not installed", file=sys.stderr)
        return False
    try:
        for scale in scales if PEERS[peer].source else ():
            native.build(PEERS[peer].source, scale, folder)
    except subprocess.SubprocessError:
        print(f"{peer} is left out: it does not build", file=sys.stderr)
        return False
    return True


def plan(arch: str, peers: list[str], options: argparse.Namespace) -> list[Record]:
    """A workload's peers are neighbours, so that they are timed within seconds of each other."""
    compared, *others = options.threads
    records = []
    for scale in options.size:
        for name in options.workload:
            if scale != "usual" and name not in SUITE:
                continue
            for peer in peers:
                if arch in PEERS[peer].archs and name in PEERS[peer].workloads:
                    swept = arch == "cpu" and scale == "usual" and name in SUITE
                    more = others if swept and peer in (OURS, *options.threads_of) else []
                    records += [Record(arch, name, scale, peer, n) for n in (compared, *more)]
    return records


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_options() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--arch", nargs="+", choices=["cpu", "cuda"], default=["cpu", "cuda"])
    add("--workload", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    add("--peer", nargs="*", choices=list(PEERS), default=list(PEERS))
    add("--size", nargs="+", choices=SCALES, default=["usual"])
    add(
        "--threads",
        nargs="+",
        type=positive,
        default=[cores],
        help="on the CPU: peers are compared at the first, and taichi_like also runs at the rest",
    )
    add("--threads-of", nargs="+", choices=list(PEERS), default=[], help="peers that do so too")
    add("--seconds", type=float, default=0.25, help="of timing, for each peer and workload")
    add("--jobs", type=positive, default=max(1, cores * 5 // 8), help="processes started at once")
    add("--time-limit", type=float, default=120, help="in seconds, for each step of a process")
    add("--json", type=Path, help="a file for report.py, written as the run goes")
    return parser.parse_args()


def main() -> int:
    options, results, start = parse_options(), Results(), time.monotonic()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's threads would spin beside the peers'

    def save_progress() -> None:
        results.save(options.json)
        done = sum(bool(record.seconds or record.failure) for record in results.records)
        elapsed = time.monotonic() - start
        print(f"{done} of {len(results.records)} timed after {elapsed:.0f} s", file=sys.stderr)

    for arch in options.arch:
        with in_new_processes() as processes:
            if device := processes.submit(describe_device, arch).result():
                results.devices[arch] = device
    wanted = dict.fromkeys([OURS, *options.peer])
    peers = [peer for peer in wanted if results.devices.keys() & set(PEERS[peer].archs)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ThreadPoolExecutor(options.jobs) as pool:
            ready = list(pool.map(lambda peer: is_ready(peer, options.size, folder), peers))
        peers = [peer for peer, is_usable in zip(peers, ready, strict=True) if is_usable]
        results.titles = {peer: title(peer) for peer in peers}
        plans = [plan(arch, peers, options) for arch in results.devices]
        results.records = [record for records in plans for record in records]
        limits = options.seconds, options.time_limit
        schedule = Schedule(folder, options.jobs, options.threads[0], *limits, save_progress)
        for records in plans:
            schedule.run(records)
    print(text_of(results))
    return int(any(record.failure for record in results.records if record.peer == OURS))


if __name__ == "__main__":
    sys.exit(main())
