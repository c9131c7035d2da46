"""The time that kernels take, after `ti.init(kernel_profiler=True)`.

Each serial part and each parallel loop is timed by the host's clock, and waited for. On a GPU that
adds a few microseconds to each.
"""

import logging
import os
from dataclasses import dataclass
from typing import Any, NoReturn

from taichi_like import _core
from taichi_like._base import host_times, loop_names, runtime
from taichi_like._base.device import memory_stats
from taichi_like._base.errors import unsupported
from taichi_like._base.files import replacing

__all__ = [
    "clear_kernel_profiler_info",
    "clear_scoped_profiler_info",
    "get_kernel_profiler_total_time",
    "print_kernel_profiler_info",
    "print_memory_profiler_info",
    "print_scoped_profiler_info",
    "query_kernel_profiler_info",
    "set_kernel_profiler_toolkit",
    "write_trace",
]


@dataclass(frozen=True)
class _Summary:
    """Times are in milliseconds, for one launch."""

    counter: int = 0
    min: float = 0.0
    avg: float = 0.0
    max: float = 0.0


def _profiled() -> _core.Context:
    context = runtime.current_context()
    if not context.kernel_profiler:
        logging.getLogger("taichi_like").warning(
            "the kernel profiler is off: call ti.init(kernel_profiler=True)"
        )
    return context


def _by_task() -> dict[tuple[str, str], _Summary]:
    return {
        task: _Summary(runs, shortest * 1e3, total / runs * 1e3, longest * 1e3)
        for task, (runs, total, shortest, longest) in _profiled().profile_totals().items()
    }


def print_kernel_profiler_info(mode: str = "count") -> None:
    """Prints the time that each serial part and each parallel loop of the kernels has taken.

    Args:
        mode: "count" prints a summary for each. "trace" prints the last 100,000 runs in order.
    """
    if mode == "trace":
        print(f"{'ms':>10}  kernel")
        for kernel, task, seconds in _profiled().profile_trace():
            print(f"{seconds * 1e3:10.3f}  {kernel}: {loop_names.labelled(kernel, task)}")
        return
    if mode != "count":
        raise ValueError(f"mode must be 'count' or 'trace', not {mode!r}")
    tasks = _by_task()
    totals = {key: times.counter * times.avg for key, times in tasks.items()}
    whole = sum(totals.values())
    print(f"{'share':>6} {'total ms':>10} {'runs':>7} {'min':>9} {'mean':>9} {'max':>9}  kernel")
    for key in sorted(totals, key=totals.__getitem__, reverse=True):
        times = tasks[key]
        print(
            f"{totals[key] / whole:6.1%} {totals[key]:10.3f} {times.counter:7} {times.min:9.3f} "
            f"{times.avg:9.3f} {times.max:9.3f}  {key[0]}: {loop_names.labelled(*key)}"
        )
    print(f"{whole:17.3f} ms in all, on {runtime.current_context().arch}")


def write_trace(path: str | os.PathLike[str]) -> None:
    """Writes the last 100,000 runs as a JSON timeline, which Perfetto opens."""
    context = _profiled()
    labels = {task: loop_names.labelled(*task) for task in context.profile_totals()}
    with replacing(path) as draft, open(draft, "w", encoding="utf-8") as file:
        file.write(context.profile_events(context.arch, labels))


def query_kernel_profiler_info(name: str) -> _Summary:
    """Returns the timings of the kernel called `name`.

    The result has `counter`, the number of launches, and their `min`, `avg` and `max` milliseconds.
    """
    tasks = [
        times
        for (kernel, _), times in _by_task().items()
        if name in (kernel, kernel.rpartition(".")[2])
    ]
    return _Summary(
        max((times.counter for times in tasks), default=0),
        *(sum(getattr(times, which) for times in tasks) for which in ("min", "avg", "max")),
    )


def get_kernel_profiler_total_time() -> float:
    """The seconds that all kernels have taken."""
    return sum(total for _, total, *_ in _profiled().profile_totals().values())


def clear_kernel_profiler_info() -> None:
    """Discards the kernel timings that have been collected so far."""
    _profiled().clear_profile()


def print_scoped_profiler_info() -> None:
    """Prints where the time has gone since the import, or since `clear_scoped_profiler_info`."""
    print(host_times.report())
    context = runtime.context_if_started()
    if context is not None and context.kernel_profiler:
        print(f"{get_kernel_profiler_total_time():10.3f} s  in kernels, by the kernel profiler")
    else:
        print("For the time in kernels, call ti.init(kernel_profiler=True).")


def clear_scoped_profiler_info() -> None:
    """Counts from now. The kernel profiler keeps its records."""
    host_times.clear()


def print_memory_profiler_info() -> None:
    """Prints what `ti.memory_stats` returns."""
    print(memory_stats())


def set_kernel_profiler_toolkit(toolkit_name: str = "default") -> bool:
    """Returns whether the named profiler exists. Only "default" does."""
    return toolkit_name == "default"


def _cupti(*args: Any, **options: Any) -> NoReturn:
    raise unsupported("CUPTI metrics; run the program under Nsight Compute")


CuptiMetric = get_predefined_cupti_metrics = _cupti
collect_kernel_profiler_metrics = set_kernel_profiler_metrics = _cupti
