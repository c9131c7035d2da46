"""Global counters of host time, and of each kernel's translation time, for `ti.profiler`."""

import collections
import contextlib
import time
from collections.abc import Iterator

_MOST_LISTED = 20

_counts: collections.Counter[str] = collections.Counter()
_seconds: collections.defaultdict[str, float] = collections.defaultdict(float)
_start = (time.perf_counter(), time.process_time())


@contextlib.contextmanager
def translating(kernel: str) -> Iterator[None]:
    """Counts its block as one translation of the kernel."""
    began = time.perf_counter()
    try:
        yield
    finally:
        _counts[kernel] += 1
        _seconds[kernel] += time.perf_counter() - began


def clear() -> None:
    global _start
    _counts.clear()
    _seconds.clear()
    _start = (time.perf_counter(), time.process_time())


def report() -> str:
    """The totals, and the kernels that took longest to translate."""
    slowest = sorted(_seconds, key=_seconds.__getitem__, reverse=True)[:_MOST_LISTED]
    rows = [
        (time.perf_counter() - _start[0], "have passed"),
        (time.process_time() - _start[1], "of processor time, in all threads"),
        (sum(_seconds.values()), "translating Python to IR, without generating machine code"),
        *((_seconds[name], f"  {_counts[name]} x {name}") for name in slowest),
    ]
    return "\n".join(f"{seconds:10.3f} s  {what}" for seconds, what in rows)
