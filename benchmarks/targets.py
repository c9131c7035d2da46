"""The project's speed targets, and whether a run meets them."""

import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from comparison import TAICHIS, Comparison
from peers import CEILINGS, OURS
from records import Results
from workloads import SUITE

STREAMING = ("saxpy", "sum", "heat")  # here the tuned C++ measures the memory limit
AT_THE_LIMIT = 1.25  # times the tuned C++'s time
COMPUTE_BOUND = ("fractal", "ray_marcher", "nbody", "svd")
PRIVATE_SCATTERS = ("histogram", "scatter", "scatter_two_fields", "mpm_2d", "mpm_step")
COMPILERS = ("taichi", "quadrants", "numba", "warp")

Figures = dict[str, float | None]


@dataclass(frozen=True)
class Verdict:
    target: str
    figures: str
    outcome: str  # "met", "missed" or "not measured"


def judge(target: str, figures: Figures, bound: float, is_floor: bool) -> Verdict:
    """Shows every figure that misses, or else the closest few. An absent one is never a pass."""
    known = [(value, name) for name, value in figures.items() if value is not None]
    known.sort(reverse=not is_floor)
    misses = [pair for pair in known if (pair[0] < bound if is_floor else pair[0] > bound)]
    shown = [f"{name} {value:.3g}".strip() for value, name in misses or known[:4]]
    absent = [name for name, value in figures.items() if value is None]
    if known and absent:
        shown.append(f"no figure for {', '.join(absent) if len(absent) < 5 else len(absent)}")
    outcome = "missed" if misses else "met" if known and not absent else "not measured"
    return Verdict(target, "; ".join(shown), outcome)


def at_least(bound: float, target: str, figures: Figures) -> Verdict:
    return judge(f"{target}: at least {bound:g}", figures, bound, True)


def at_most(bound: float, target: str, figures: Figures) -> Verdict:
    return judge(f"{target}: at most {bound:g}", figures, bound, False)


def ours_over(
    run: Comparison, names: Iterable[str], peers: tuple[str, ...], of: str = "seconds"
) -> Figures:
    ratios = {name: run.ratio(name, peers, of) for name in names}
    return {name: ratio and 1 / ratio for name, ratio in ratios.items()}


def mean_gain(run: Comparison, names: list[str], peers: tuple[str, ...]) -> Figures:
    gains = {name: run.ratio(name, peers) for name in names}
    known = [gain for gain in gains.values() if gain]
    mean = {f"{len(known)} workloads,": statistics.geometric_mean(known)} if known else {}
    return {**mean, **{name: None for name, gain in gains.items() if not gain}}


def is_at_memory_limit(cpu: Comparison, name: str) -> bool:
    theirs, limit = cpu.ratio(name, TAICHIS), cpu.ratio(name, ("tuned_cpp",))
    return name in STREAMING and bool(theirs and limit and theirs <= AT_THE_LIMIT * limit)


def cpu_verdicts(cpu: Comparison) -> Iterator[Verdict]:
    limited = [name for name in SUITE if is_at_memory_limit(cpu, name)]
    gain = mean_gain(cpu, [name for name in SUITE if name not in limited], TAICHIS)
    without = f", without {' and '.join(limited)}" if limited else ""
    yield at_least(4, f"CPU, mean gain on the faster of Taichi and Quadrants{without}", gain)
    yield at_most(1.05, "CPU, time over the fastest JIT peer's", ours_over(cpu, SUITE, COMPILERS))
    yield at_most(1.3, "CPU, time over tuned C++'s", ours_over(cpu, CEILINGS, ("tuned_cpp",)))
    saxpy = ours_over(cpu, ["saxpy"], ("tuned_cpp",))
    yield at_most(1.05, "CPU, time over the memory limit", saxpy)
    scaling = {name: cpu.scaling(name, OURS, 16) for name in COMPUTE_BOUND}
    yield at_least(11, "CPU, 16 threads' gain on one", scaling)
    steps = {name: cpu.ratio(name, ("taichi",)) for name in ("mpm_2d", "mpm_step")}
    yield at_least(4, "CPU, gain on Taichi in a whole MPM step", steps)
    launch = ours_over(cpu, ["launch"], ("numba",))
    yield at_most(0.5, "CPU, time over a parallel Numba call's", launch)


def gpu_verdicts(gpu: Comparison) -> Iterator[Verdict]:
    ceilings = ours_over(gpu, CEILINGS, ("tuned_cuda", "nvcc"))
    yield at_most(1.15, "GPU, time over hand-written CUDA's", ceilings)
    yield at_least(1.4, "GPU, mean gain on Taichi", mean_gain(gpu, list(SUITE), ("taichi",)))
    yield at_most(1.05, "GPU, time over Taichi's", ours_over(gpu, SUITE, ("taichi",)))
    ours, bare = gpu.value("launch", OURS), gpu.value("launch", "tuned_cuda")
    extra = 1e6 * (ours - bare) if ours and bare else None
    yield at_most(1, "GPU, microseconds beyond a bare `cuLaunchKernel`", {"launch": extra})
    replay = ours_over(gpu, ["replay"], ("tuned_cuda",))
    yield at_most(1.2, "GPU, time over a hand-made graph's", replay)


def verdicts(results: Results) -> Iterator[Verdict]:
    runs = cpu, gpu = Comparison(results, "cpu"), Comparison(results, "cuda")
    yield from cpu_verdicts(cpu)
    yield from gpu_verdicts(gpu)
    for bound, start in ((4, "cold"), (10, "warm")):
        gains = {run.arch: run.ratio("mpm_step", ("taichi",), f"{start}_seconds") for run in runs}
        yield at_least(bound, f"Gain on Taichi in the 3-D MPM step's {start} start", gains)
    growths: Figures = {}
    for growth in results.growths:
        long = growth.tenfold_seconds or float("inf")  # it ran out of time
        growths[f"{growth.kind} ({growth.arch})"] = growth.seconds and long / growth.seconds
    yield at_most(15, "Compile time of a kernel ten times as long", growths)
    plain = [name for name in SUITE if name not in PRIVATE_SCATTERS]
    host = ours_over(cpu, plain, ("taichi",), "host_bytes")
    yield at_most(1, "CPU, peak memory over Taichi's, scatters apart", host)
    device = ours_over(gpu, SUITE, ("taichi",), "device_bytes")
    yield at_most(1, "GPU, device memory over Taichi's", device)
