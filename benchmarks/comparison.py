"""Looks up records, and the ratios between them."""

from peers import OURS, PEERS
from records import Record, Results
from workloads import WORKLOADS

TAICHIS = ("taichi", "quadrants")


class Comparison:
    """The records of one arch and size."""

    def __init__(self, results: Results, arch: str, scale: str = "usual") -> None:
        self.arch, self.scale = arch, scale
        records = [r for r in results.records if (r.arch, r.scale) == (arch, scale)]
        self._records = {(r.workload, r.peer, r.threads): r for r in records}
        self.thread_counts = sorted({record.threads for record in records})
        self.threads = records[0].threads if records else 0  # at which peers are compared
        self.workloads = [name for name in WORKLOADS if self.record(name, OURS)]
        self.peers = [peer for peer in PEERS if any(record.peer == peer for record in records)]

    def record(self, name: str, peer: str, threads: int = 0) -> Record | None:
        return self._records.get((name, peer, threads or self.threads))

    def value(self, name: str, peer: str, of: str = "seconds", threads: int = 0) -> float | None:
        record = self.record(name, peer, threads)
        return None if record is None or record.failure else getattr(record, of)

    def ratio(self, name: str, peers: tuple[str, ...], of: str = "seconds") -> float | None:
        """The best of the peers' values over ours."""
        theirs = [value for peer in peers if (value := self.value(name, peer, of))]
        ours = self.value(name, OURS, of)
        return min(theirs) / ours if theirs and ours else None

    def scaling(self, name: str, peer: str, threads: int) -> float | None:
        """How many times as fast as on one thread."""
        one, many = (self.value(name, peer, threads=count) for count in (1, threads))
        return one / many if one and many else None
