"""Draws each workload's speed relative to Taichi's."""

from pathlib import Path

from comparison import Comparison
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from peers import OURS
from records import Results
from workloads import SUITE

BAR = "#2b6cb0"
MARKS = {
    "quadrants": ("o", "#dd6b20"),
    "numba": ("s", "#2f855a"),
    "warp": ("^", "#805ad5"),
    "nvcc": ("v", "#718096"),
    "tuned_cpp": ("D", "#1a202c"),
    "tuned_cuda": ("D", "#1a202c"),
}


def speeds(run: Comparison, peer: str) -> dict[int, float]:
    """By row."""
    pairs = [(run.value(name, "taichi"), run.value(name, peer)) for name in SUITE]
    return {row: taichi / time for row, (taichi, time) in enumerate(pairs) if taichi and time}


def draw_panel(axes: Axes, run: Comparison, results: Results) -> None:
    ours = speeds(run, OURS)
    gains = [speed - 1 for speed in ours.values()]
    axes.barh(list(ours), gains, 0.62, left=1, color=BAR, label=results.titles[OURS])
    for row, speed in ours.items():
        where = axes.get_yaxis_transform()
        axes.text(1.11, row, f"{speed:.2f}x", transform=where, ha="right", va="center", color=BAR)
    for peer, (marker, colour) in MARKS.items():
        if theirs := speeds(run, peer):
            x, y, name = list(theirs.values()), list(theirs), results.titles[peer]
            axes.scatter(x, y, marker=marker, c=colour, edgecolors="white", zorder=3, label=name)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(SUITE)), list(SUITE))
    axes.set_ylim(len(SUITE) - 0.4, -0.6)
    axes.set_xlabel(f"times as fast as {results.titles['taichi']}")
    threads = f", {run.threads} threads" if run.arch == "cpu" else ""
    axes.set_title(results.devices[run.arch] + threads, fontsize=11)
    axes.grid(axis="x", color="#e2e8f0")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.09), ncols=3, frameon=False)


def draw(results: Results, path: Path) -> None:
    runs = [run for arch in results.devices if speeds(run := Comparison(results, arch), OURS)]
    if not runs:
        raise ValueError("a chart needs the times of taichi_like and Taichi, at the usual size")
    figure = Figure(figsize=(1 + 5.5 * len(runs), 7), layout="constrained")
    panels = figure.subplots(1, len(runs), sharey=True, squeeze=False)[0]
    for axes, run in zip(panels, runs, strict=True):
        draw_panel(axes, run, results)
    figure.savefig(path, dpi=110)
