"""Each record is measured in a process of its own, so no other peer's threads or LLVM are about."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from measure import TURNS, HostPeak, median_seconds, timed
from peers import load
from records import Record
from workloads import WORKLOADS, Expected

SPAWN = multiprocessing.get_context("spawn")


def in_new_processes(jobs: int = 1) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(jobs, SPAWN)


def serve(record: Record, expected: Expected, folder: Path, pipe: Connection) -> None:
    """Makes the first call, then times the workload whenever it is sent a budget."""
    log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for stream in (1, 2):
        os.dup2(log, stream)
    os.environ["CUDA_CACHE_PATH"] = str(folder / "driver")
    os.environ["ENABLE_TAICHI_HEADER_PRINT"] = "0"
    os.environ["TI_SKIP_VERSION_CHECK"] = os.environ["QD_SKIP_VERSION_CHECK"] = "ON"
    workload = WORKLOADS[record.workload]
    size = workload.size(record.arch, record.scale)
    data = workload.inputs(size)

    peak = HostPeak()
    module = load(record.peer, record.scale, folder.parent)
    module.start(record.arch, record.threads, folder / "cache")
    case = getattr(module, record.workload)(size, data)
    first_call = timed(case.run, module.sync)
    host_bytes = peak.bytes()
    del data
    pipe.send((first_call, host_bytes, expected.error(case.result())))
    while (budget := pipe.recv()) is not None:
        pipe.send(median_seconds(case, module.sync, budget, workload.most_runs, TURNS))


class Worker:
    """A process that serves a record. If it dies or hangs, the record says so."""

    def __init__(self, record: Record, expected: Expected, folder: Path, limit: float) -> None:
        self.record, self._log, self._limit = record, folder / "log", limit
        folder.mkdir(exist_ok=True)
        self._pipe, theirs = SPAWN.Pipe()
        arguments = (record, expected, folder, theirs)
        self._process = SPAWN.Process(target=serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()

    def receive(self) -> Any:
        try:
            if self._pipe.poll(self._limit):
                return self._pipe.recv()
            self.record.failure = f"no answer in {self._limit:g} s"
            self._process.kill()
        except (EOFError, OSError):
            said = self._log.read_text(errors="replace").strip() if self._log.exists() else ""
            self.record.failure = "the process died: " + " ".join(said.splitlines()[-3:])[-300:]
        return None

    def _send(self, budget: float | None) -> None:
        try:
            self._pipe.send(budget)
        except OSError:
            pass  # it has died, which `receive` reports

    def time(self, budget: float) -> float | None:
        self._send(budget)
        return self.receive()

    def end(self) -> None:
        """Lets it exit by itself if it will, since that is when Taichi writes its cache."""
        self._send(None)
        self._process.join(self._limit)
        self._process.kill()
        self._process.join()
        self._pipe.close()
