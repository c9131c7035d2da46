"""What a run measured, and its JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Record:
    """One implementation of one workload. What was not measured is None."""

    arch: str
    workload: str
    scale: str
    peer: str
    threads: int
    seconds: float | None = None
    error: float | None = None
    cold_seconds: float | None = None
    warm_seconds: float | None = None
    host_bytes: int | None = None
    device_bytes: int | None = None
    failure: str = ""  # a wrong result counts


@dataclass
class Growth:
    """The time to compile one kind of kernel, at a length and at ten times that."""

    arch: str
    kind: str
    length: int
    seconds: float | None
    tenfold_seconds: float | None


@dataclass
class Results:
    devices: dict[str, str] = field(default_factory=dict)  # by arch
    titles: dict[str, str] = field(default_factory=dict)  # by peer
    records: list[Record] = field(default_factory=list)
    growths: list[Growth] = field(default_factory=list)

    def save(self, path: Path | None) -> None:
        if path is not None:
            unfinished = path.with_name(path.name + ".part")
            unfinished.write_text(json.dumps(asdict(self), indent=1))
            unfinished.replace(path)

    @classmethod
    def load(cls, paths: list[Path]) -> "Results":
        """A later file replaces all peers' records of a workload, so ratios stay within a run."""
        results = cls()
        for path in paths:
            saved = json.loads(path.read_text())
            results.devices |= saved["devices"]
            results.titles |= saved["titles"]
            records = [Record(**record) for record in saved["records"]]
            redone = {(new.arch, new.workload, new.scale) for new in records}
            kept = [r for r in results.records if (r.arch, r.workload, r.scale) not in redone]
            results.records = kept + records
            growths = [Growth(**growth) for growth in saved["growths"]]
            archs = {growth.arch for growth in growths}
            results.growths = [g for g in results.growths if g.arch not in archs] + growths
        return results
