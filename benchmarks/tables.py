"""A run's Markdown tables. A peer's cell gives its figure over ours."""

from collections.abc import Callable

from comparison import TAICHIS, Comparison
from measure import duration
from peers import OURS
from records import Results
from targets import COMPILERS, verdicts
from workloads import LAUNCHES, SCALES, WORKLOADS

ARCHS = {"cpu": "CPU", "cuda": "GPU"}
NOTICEABLE = 1.05


def table(header: list[str], rows: list[list[str]], caption: str = "") -> str:
    """Leaves out empty rows and columns."""
    rows = [row for row in rows if any(row[1:])]
    kept = [column for column in range(len(header)) if any(row[column] for row in rows)]
    lines = [[row[column] for column in kept] for row in (header, ["---"] * len(header), *rows)]
    text = "\n".join("| " + " | ".join(line) + " |" for line in lines)
    return "" if not rows else f"{caption}:\n\n{text}" if caption else text


def joined(parts: list[str]) -> str:
    return "\n\n".join(filter(None, parts))


def figure(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.0f}" if ratio >= 99.95 else f"{ratio:#.3g}"


def mebibytes(count: float) -> str:
    return f"{count / 2**20:.0f} MiB"


def label(run: Comparison, name: str) -> str:
    workload = WORKLOADS[name]
    return f"{name}, {workload.describe(workload.size(run.arch, run.scale))}"


def cells(
    run: Comparison, name: str, peers: list[str], of: str, show: Callable[[float], str] = duration
) -> list[str]:
    def cell(peer: str) -> str:
        if (record := run.record(name, peer)) and record.failure:
            return "failed"
        if peer == OURS:
            return show(ours) if (ours := run.value(name, OURS, of)) else ""
        return figure(run.ratio(name, (peer,), of))

    return [cell(peer) for peer in peers]


def times(results: Results, arch: str, scale: str = "usual") -> str:
    run = Comparison(results, arch, scale)
    rows = [[label(run, name), *cells(run, name, run.peers, "seconds")] for name in run.workloads]
    caption = results.devices.get(arch, "") + (f", {run.threads} threads" if arch == "cpu" else "")
    caption += "" if scale == "usual" else f", {scale} size"
    return table(["Workload", *(results.titles[peer] for peer in run.peers)], rows, caption)


def sizes(results: Results) -> str:
    return joined([times(results, arch, size) for arch in ARCHS for size in ("small", "tenfold")])


def threads(results: Results) -> str:
    run = Comparison(results, "cpu")
    columns = [(peer, count) for peer in run.peers for count in run.thread_counts if count > 1]
    rows = []
    for name in run.workloads:
        if one := run.value(name, OURS, threads=1):
            gains = [figure(run.scaling(name, peer, count)) for peer, count in columns]
            rows.append([name, duration(one), *gains])
    header = [f"{results.titles[peer]}, {count} threads" for peer, count in columns]
    return table(["Workload", "One thread", *header], rows if columns else [])


def side_by_side(results: Results, quantities: dict[str, str], show: Callable[[float], str]) -> str:
    """Some quantities for each implementation of the language."""
    parts = []
    for arch, caption in ARCHS.items():
        run = Comparison(results, arch)
        peers = [peer for peer in (OURS, *TAICHIS) if peer in run.peers]
        header, rows = ["Workload"], [[name] for name in run.workloads if name not in LAUNCHES]
        for heading, of in quantities.items():
            if not any(run.value(row[0], OURS, of) for row in rows):
                continue
            header += [heading if peer == OURS else results.titles[peer] for peer in peers]
            for row in rows:
                row += cells(run, row[0], peers, of, show)
        parts.append(table(header, rows, caption))
    return joined(parts)


def growth(results: Results) -> str:
    rows = []
    for entry in results.growths:
        short, long = entry.seconds, entry.tenfold_seconds
        measured = [duration(time) if time else "failed" for time in (short, long)]
        ratio = figure(long / short if short and long else None)
        rows.append([f"{entry.length} {entry.kind}", entry.arch, *measured, ratio])
    return table(["Kernel", "Code", "Time", "Ten times as long", "Ratio"], rows)


def losses(results: Results) -> str:
    rows = []
    for run in (Comparison(results, arch, scale) for arch in ARCHS for scale in SCALES):
        for name in run.workloads:
            ratios = {peer: run.ratio(name, (peer,)) for peer in COMPILERS}
            lost = [(p, 1 / r) for p, r in ratios.items() if r and 1 / r > NOTICEABLE]
            if lost:
                against = "; ".join(f"{figure(times)} ({results.titles[p]})" for p, times in lost)
                rows.append([label(run, name), ARCHS[run.arch], against])
    return table(["Workload", "Device", "Our time over the peer's"], rows) or "None."


def failures(results: Results) -> str:
    rows = [
        [results.titles[r.peer], f"{r.workload}, {r.scale}, {r.arch}", r.failure.replace("|", " ")]
        for r in results.records
        if r.failure
    ]
    return table(["Peer", "Workload", "Failure"], rows)


def sections(results: Results) -> dict[str, str]:
    targets = [[verdict.target, verdict.figures, verdict.outcome] for verdict in verdicts(results)]
    return {
        "cpu": times(results, "cpu"),
        "gpu": times(results, "cuda"),
        "sizes": sizes(results),
        "threads": threads(results),
        "start": side_by_side(results, {"Cold": "cold_seconds", "Warm": "warm_seconds"}, duration),
        "growth": growth(results),
        "memory": side_by_side(
            results, {"Host": "host_bytes", "Device": "device_bytes"}, mebibytes
        ),
        "losses": losses(results),
        "failures": failures(results),
        "targets": table(["Target", "Measured", "Outcome"], targets),
    }
