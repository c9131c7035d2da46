"""The default context: starting it, ending it and waiting for it."""

import atexit
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from taichi_like import _core
from taichi_like._base import logging
from taichi_like._base.arch import Arch, arch_named
from taichi_like._base.scope import require_python_scope

_context: _core.Context | None = None
_reset_hooks: list[Callable[[], None]] = []
_lock = threading.RLock()
# The driver takes long to rebuild a GPU's context, so that of the last GPU outlives ours.
_gpu_hold: object | None = None


def init(
    arch: Arch | str | Sequence[Arch | str] | None = None,
    default_fp: Any = None,
    default_ip: Any = None,
    **options: Any,
) -> None:
    """Starts a new context on `arch`, the CPU by default, and ends the previous one.

    A list of archs is tried in order. If none can run here, the CPU is used with one warning;
    with `enable_fallback=False`, ArchUnavailableError is raised instead. A TI_ variable supplies
    any option that is not given, and TI_ARCH overrides `arch`. If `init` raises, the previous
    context stays as it was.
    """
    require_python_scope("ti.init")
    options.update(arch=arch, default_fp=default_fp, default_ip=default_ip)
    texts = {name: as_text(value) for name, value in options.items() if value is not None}
    level = logging.current_level()
    wanted = texts.get("log_level") or logging.level_from_environment()
    logging.set_logging_level(wanted or logging.INFO)
    try:
        context = _core.Context({name: os.fsencode(text) for name, text in texts.items()})
    except BaseException:
        logging.set_logging_level(level)
        raise
    _replace_context(context)


def reset() -> None:
    """Ends the current context. Fields and ndarrays made in it raise when used."""
    require_python_scope("ti.reset")
    _replace_context(None)


def sync() -> None:
    """Waits for all kernels launched so far, and raises if one of them faulted."""
    context = _context
    if context is not None:
        context.synchronize()


def current_context() -> _core.Context:
    """The default context, started with default settings if there is none."""
    while (context := _context) is None:
        with _lock:
            if _context is None:
                init(log_level=logging.level_from_environment() or logging.current_level())
    return context


def context_if_started() -> _core.Context | None:
    """The default context, if there is one."""
    return _context


def release_idle_gpu() -> None:
    """Lets the driver end the context of a GPU that the default context no longer uses."""
    global _gpu_hold
    with _lock:
        _gpu_hold = None if _context is None else _context.hold_gpu()


def current_arch() -> Arch:
    """The arch that kernels really run on."""
    return arch_named(current_context().arch)


def on_reset(hook: Callable[[], None]) -> Callable[[], None]:
    """Has `hook` called whenever the default context ends, to drop what was cached for it."""
    _reset_hooks.append(hook)
    return hook


def _replace_context(context: _core.Context | None) -> None:
    global _context, _gpu_hold
    with _lock:
        if context is not None:
            _gpu_hold = context.hold_gpu() or _gpu_hold
        previous, _context = _context, context
    if previous is None:
        return
    # Outside the lock: closing waits for a launch, which may be running a finaliser that needs it.
    try:
        for hook in _reset_hooks:
            hook()
    finally:
        previous.close()


def as_text(value: Any) -> str:
    """An option's value as the native settings read it."""
    if isinstance(value, Arch):
        return value.name
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    return str(value)


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


@atexit.register
def _deliver_last_reports() -> None:
    """A GPU's prints and faults arrive late, and the program may end before it waits for them."""
    if _context is not None:
        _context.deliver_last_reports()


os.register_at_fork(after_in_child=_renew_lock)
