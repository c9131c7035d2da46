"""The default context: the device, its memory and its compiled code.

The context is global to the process. So are the hooks that clear other modules' caches when it
ends.
"""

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
# Keeps the last GPU's primary context alive across ti.reset(): the driver is slow to make one.
_gpu_hold: object | None = None


def init(
    arch: Arch | str | Sequence[Arch | str] | None = None,
    default_fp: Any = None,
    default_ip: Any = None,
    *,
    enable_fallback: bool | None = None,
    fast_math: bool | None = None,
    debug: bool | None = None,
    check_out_of_bound: bool | None = None,
    check_finite: bool | None = None,
    print_ir: bool | None = None,
    print_ir_after: str | None = None,
    print_pass_times: bool | None = None,
    kernel_profiler: bool | None = None,
    deterministic: bool | None = None,
    autotune: bool | None = None,
    batch_launches: bool | None = None,
    fuse_launches: str | bool | None = None,
    log_level: str | None = None,
    random_seed: int | None = None,
    offline_cache: bool | None = None,
    offline_cache_file_path: str | os.PathLike[str] | None = None,
    offline_cache_max_size_of_files: int | None = None,
    cpu_max_num_threads: int | None = None,
    num_compile_threads: int | None = None,
    cpu_simd: str | None = None,
    device_id: int | None = None,
    cuda_stack_limit: int | None = None,
    memory_pool: str | None = None,
    device_memory_fraction: float | None = None,
    device_memory_GB: float | None = None,
    **options: Any,
) -> None:
    """Chooses the device and the compiler's settings. Call it before making any field.

    It ends the previous context, so earlier fields and ndarrays can no longer be used. If it
    raises, the previous context is kept. A program that never calls it runs on the CPU with the
    default settings.

    An option that is left as None is read from the environment variable `TI_` plus its name in
    capitals, and otherwise takes the default given below. `TI_ARCH` overrides `arch`.

    Args:
        arch: `ti.cpu` (the default), `ti.cuda` or `ti.gpu`, or a list to try in order.
        default_fp: The type of `float` and of float literals: `ti.f32` (default) or `ti.f64`.
        default_ip: The type of `int` and of integer literals: `ti.i32` (default) or `ti.i64`.
        enable_fallback: Use the CPU, with a warning, if `arch` cannot run here. Default: True.
        fast_math: Fuse multiply-adds, reorder reductions and approximate some functions. Default:
            True.
        debug: Check `assert` statements, raise for reads out of range, and wait for each GPU
            launch. Default: False.
        check_out_of_bound: Raise for reads out of range, which otherwise give zero. Default: False.
        check_finite: Raise at the line that first makes a NaN or an infinity. Default: False.
        print_ir: Print each kernel's intermediate representation when it compiles. Default: False.
        print_ir_after: Print it after the compiler pass of this name. Default: after none.
        print_pass_times: Print how long each step of a compilation took. Default: False.
        kernel_profiler: Time every kernel for `ti.profiler`. Default: False.
        deterministic: Give the same bits in every run. Default: False.
        autotune: Time a few launch shapes for each kernel and keep the fastest. Default: False.
        batch_launches: Hand a GPU's launches to the driver as graphs. Default: True.
        fuse_launches: Run neighbouring launches as one kernel: "auto", "always" or "off".
            Default: "auto".
        log_level: Hide messages below this level. Default: `ti.INFO`.
        random_seed: The seed of `ti.random`. Default: 0.
        offline_cache: Keep compiled code on disk between runs. Default: True.
        offline_cache_file_path: The folder of that cache. Default: `~/.cache/taichi_like`.
        offline_cache_max_size_of_files: Its size limit in bytes. Default: 100 MiB.
        cpu_max_num_threads: The most threads that a loop uses. Default: 0, for all that the process
            may use.
        num_compile_threads: The most threads that compile one kernel. Default: 0, for all that the
            process may use.
        cpu_simd: Forces the vector instructions: "avx512", "avx2" or "off". Default: "auto".
        device_id: Which of the visible GPUs to use. Default: 0.
        cuda_stack_limit: Bytes of stack in each GPU thread for a recursive `ti.real_func`. Default:
            4096.
        memory_pool: The kind of GPU memory: "device" or "managed". Default: "auto".
        device_memory_fraction: A cap on memory, as a fraction of the device's total.
        device_memory_GB: A cap on memory, in GiB.
        **options: Further options that Taichi programs pass. Most are accepted and ignored.

    Raises:
        ArchUnavailableError: `arch` cannot run here, and `enable_fallback` is False.
        KeyError: An option's name is unknown.
        ValueError: An option's value is invalid.

    Example::

        ti.init(arch=ti.gpu, default_fp=ti.f64)  # falls back to the CPU without a GPU
        assert ti.field(float, shape=4).dtype == ti.f64
    """
    named = dict(locals())  # the parameters, since no other local exists yet
    require_python_scope("ti.init")
    options |= {name: value for name, value in named.items() if name != "options"}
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
    """Ends the current context and frees its memory.

    Fields and ndarrays that were made in it raise when they are used afterwards.
    """
    require_python_scope("ti.reset")
    _replace_context(None)


def sync() -> None:
    """Waits until all kernels launched so far have finished.

    GPU launches return before the kernel has run, so call this before reading a clock. Reading a
    field or a kernel's result waits by itself.

    Raises:
        TaichiAssertionError: One of those kernels faulted, for example by writing out of range.
    """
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
    """Lets the driver destroy a GPU's primary context if ours no longer uses it."""
    global _gpu_hold
    with _lock:
        _gpu_hold = None if _context is None else _context.hold_gpu()


def current_arch() -> Arch:
    """The arch that kernels really run on."""
    return arch_named(current_context().arch)


def on_reset(hook: Callable[[], None]) -> Callable[[], None]:
    """Registers a hook that clears a cache whenever the default context ends."""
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
    """Converts an option's value to the text that the native settings parser reads."""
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
