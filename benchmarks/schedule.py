"""The order of a run. Processes start and compile side by side, then wait, and are timed alone."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from measure import TURNS, free_device_bytes, kernel_bytes
from peers import PEERS
from records import Record
from worker import Worker
from workloads import WORKLOADS, Expected, Size

MOST_WAITING = {"cpu": 64, "cuda": 28}  # processes; each CUDA context takes device memory
PROCESS_BYTES = 500 * 2**20
SETTLING_SECONDS = 0.02  # for the last peer's threads to stop spinning
QUIET_START = "mpm_step"  # its start-up has a target, so fewer processes start beside it

Outcome = TypeVar("Outcome")


def size_of(record: Record) -> Size:
    return WORKLOADS[record.workload].size(record.arch, record.scale)


def reference(name: str, size: Size) -> Expected:
    return WORKLOADS[name].expected(size, WORKLOADS[name].inputs(size))


def batches(records: list[Record], room: float) -> Iterator[list[Record]]:
    """Splits the records of one arch so that each part's processes fit in `room` bytes."""
    batch: list[Record] = []
    taken = 0
    for record in records:
        # The inputs, the peer's arrays, and a copy on its way in or out.
        needed = PROCESS_BYTES + 3 * WORKLOADS[record.workload].bytes_held(size_of(record))
        if batch and (taken + needed > room or len(batch) == MOST_WAITING[record.arch]):
            yield batch
            batch, taken = [], 0
        batch.append(record)
        taken += needed
    if batch:
        yield batch


@dataclass
class Schedule:
    folder: Path
    jobs: int
    threads: int  # the count at which peers are compared
    budget: float
    time_limit: float
    on_progress: Callable[[], None]
    _references: dict[tuple[str, Size], Future[Expected]] = field(default_factory=dict)

    def run(self, records: list[Record]) -> None:
        """Fills in the records, which are of one arch."""
        with ThreadPoolExecutor(self.jobs) as pool:  # NumPy releases the interpreter's lock
            for key in dict.fromkeys((record.workload, size_of(record)) for record in records):
                if key not in self._references:
                    self._references[key] = pool.submit(reference, *key)
        room = 0.7 * kernel_bytes("/proc/meminfo", "MemAvailable")
        for batch in batches(records, room):
            self._run_batch(batch)
            self.on_progress()
        self._side_by_side(self._start_warm, [r for r in records if self._is_detailed(r)])
        self.on_progress()

    def _is_detailed(self, record: Record) -> bool:
        """Whether its warm start and device memory are measured too."""
        compared = record.scale == "usual" and record.threads == self.threads
        return compared and PEERS[record.peer].module == "taichi_programs" and not record.failure

    def _side_by_side(
        self, action: Callable[[Record], Outcome], records: list[Record]
    ) -> list[Outcome]:
        quiet = [r for r in records if r.workload == QUIET_START and self._is_detailed(r)]
        others = [r for r in records if r not in quiet]
        outcomes: list[Outcome] = []
        for group, jobs in ((quiet, max(1, self.jobs // 3)), (others, self.jobs)):
            with ThreadPoolExecutor(jobs) as pool:
                outcomes += pool.map(action, group)
        return outcomes

    def _start(self, record: Record) -> tuple[Worker, float | None, int | None]:
        name = f"{record.arch}-{record.workload}-{record.scale}-{record.peer}-{record.threads}"
        expected = self._references[record.workload, size_of(record)].result()
        worker = Worker(record, expected, self.folder / name, self.time_limit)
        if (answer := worker.receive()) is None:
            return worker, None, None
        first_call, host_bytes, record.error = answer
        if not record.error <= WORKLOADS[record.workload].tolerance:
            record.failure = f"wrong result: the relative error is {record.error:.1e}"
        return worker, first_call, host_bytes

    def _start_cold(self, record: Record) -> Worker:
        worker, record.cold_seconds, record.host_bytes = self._start(record)
        return worker

    def _start_warm(self, record: Record) -> None:
        worker, record.warm_seconds, _ = self._start(record)
        worker.end()

    def _time_in_turns(self, workers: list[Worker]) -> None:
        times: dict[Worker, list[float]] = {worker: [] for worker in workers}
        for worker in workers * TURNS:
            time.sleep(SETTLING_SECONDS)
            if not worker.record.failure and (seconds := worker.time(self.budget)):
                times[worker].append(seconds)
        for worker in workers:
            if not worker.record.failure:
                worker.record.seconds = statistics.median(times[worker])

    def _run_batch(self, batch: list[Record]) -> None:
        workers = self._side_by_side(self._start_cold, batch)
        for _, rivals in itertools.groupby(workers, lambda w: (w.record.workload, w.record.scale)):
            self._time_in_turns(list(rivals))
        self.on_progress()
        gauged = [w for w in workers if w.record.arch == "cuda" and self._is_detailed(w.record)]
        for worker in gauged:
            before = free_device_bytes()
            worker.end()
            after = free_device_bytes()
            if before is not None and after is not None:
                worker.record.device_bytes = after - before
        with ThreadPoolExecutor(2 * self.jobs) as pool:
            list(pool.map(Worker.end, [w for w in workers if w not in gauged]))
