"""Whether this thread is in Python scope or is translating a kernel, and where the user's code is.

`current.translation` is thread-local: it is set while this thread translates a kernel.
"""

import os
import sys
import threading
from types import FrameType
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Current(threading.local):
    translation: Any = None


current = _Current()


def require_kernel_scope(what: str) -> None:
    """Raises unless a kernel is being translated."""
    if not _core.is_building():
        raise TaichiSyntaxError(f"{what} works only inside a @ti.kernel or a @ti.func")


def require_python_scope(what: str) -> None:
    """Raises if a kernel is being translated."""
    if _core.is_building():
        raise TaichiSyntaxError(f"{what} cannot run inside a kernel: call it from Python")


def is_traced(value: Any) -> bool:
    """Whether the value is a run-time value (an `Expr`), or a list or a tuple that holds one."""
    kind = type(value)
    return kind is _core.Expr or ((kind is list or kind is tuple) and any(map(is_traced, value)))


def active_observer() -> Any:
    """The Tape or FwdMode that would differentiate a launch now, if there is one."""
    observer = _core.launch_observer()
    return None if observer is None or observer._is_suspended else observer


def user_frame() -> tuple[FrameType, int]:
    """The innermost stack frame outside this package, and its `stacklevel` for a warning."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    return frame, level


def printable(text: str) -> str:
    """Escapes what UTF-8 cannot hold, such as the stray bytes that a file's name may have."""
    return text.encode(errors="backslashreplace").decode()


def user_location() -> str:
    """The "file:line" from which the user called this package."""
    frame, _ = user_frame()
    return f"{printable(frame.f_code.co_filename)}:{frame.f_lineno}"
