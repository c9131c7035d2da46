"""Ends the whole job when one rank fails.

A rank that merely exits would wait in MPI_Finalize for ranks that are waiting for it.
"""

import atexit
import ctypes
import gc
import os
import sys
import traceback
import types
from typing import Any, NoReturn

from taichi_like.mpi._library import MPI, rank, size

_PROCESS = os.getpid()


def end_job_on_failure() -> None:
    """Makes an uncaught exception, or an exit with a failure status, abort all ranks."""
    plain_hook = sys.excepthook

    def on_exception(
        kind: type[BaseException], error: BaseException, where: types.TracebackType | None
    ) -> None:
        _abort("".join(traceback.format_exception(kind, error, where)), 1)
        plain_hook(kind, error, where)

    sys.excepthook = on_exception
    atexit.register(_after_another_hook)
    _watch_exit_codes()
    if sys.version_info < (3, 12):
        _replace_sys_exit()


def _abort(message: str, status: int) -> None:
    """Aborts the job, except in a forked child or after MPI_Finalize, where no rank waits."""
    if os.getpid() != _PROCESS or MPI.Is_finalized():
        return
    try:
        sys.stderr.write(f"Rank {rank} of {size} ends the job:\n{message}")
        sys.stderr.flush()
        sys.stdout.flush()
    finally:
        MPI.COMM_WORLD.Abort(status)


def _after_another_hook() -> None:
    """A program may set a sys.excepthook of its own, which has then shown the exception."""
    where = getattr(sys, "last_traceback", None)
    if where is not None and where.tb_frame.f_back is None:
        _abort(f"{sys.last_value!r} was not caught\n", 1)


def _watch_exit_codes() -> None:
    """Python has no hook for an uncaught SystemExit, and tells no exit handler the status.

    But it reads the exception's `code`, and only then does so with no Python frame left.
    """
    attributes = gc.get_referents(vars(SystemExit))[0]
    stored = attributes["code"]

    def read(error: SystemExit) -> Any:
        code = stored.__get__(error)
        if sys._getframe().f_back is None and code is not None:
            if not isinstance(code, int):
                _abort(f"{code}\n", 1)
            elif code != 0:
                _abort(f"it exits with status {code}\n", code % 256 or 1)
        return code

    attributes["code"] = property(read, stored.__set__, stored.__delete__, stored.__doc__)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(SystemExit))


def _replace_sys_exit() -> None:
    """Before Python 3.12, the built-in one can end a program without making the exception."""
    plain = sys.exit
    for module in list(sys.modules.values()):  # for `from sys import exit`
        if issubclass(type(module), types.ModuleType):
            names = object.__getattribute__(module, "__dict__")
            names.update({name: _exit for name, value in list(names.items()) if value is plain})


def _exit(status: Any = None, /) -> NoReturn:
    raise SystemExit(status)
