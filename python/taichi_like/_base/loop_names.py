"""The names that `ti.loop_config` has given to loops, for the profiler."""

import os

from taichi_like._base.runtime import on_reset

_names: dict[tuple[str, str], str] = {}  # by the kernel, and the loop's "file:line"
on_reset(_names.clear)


def note(kernel: str, file: str, line: int, name: str) -> None:
    """Names the loop that starts at this line."""
    _names[kernel, f"{os.path.basename(file)}:{line}"] = name


def labelled(kernel: str, task: str) -> str:
    """Adds the name of its loop, if there is one, to the profiler's description of a task."""
    name = _names.get((kernel, task.partition("loop at ")[2]))
    return task if name is None else f"{task} ({name})"
