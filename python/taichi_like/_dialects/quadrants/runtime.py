"""`quadrants.lang.impl`'s runtime object, whose methods and launch hook programs replace."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base import runtime
from taichi_like._base.device import device_info
from taichi_like._base.errors import TaichiRuntimeError
from taichi_like._base.scope import active_observer
from taichi_like._dialects.quadrants import kernels
from taichi_like._frontend.generic import Static
from taichi_like._storage import hooks
from taichi_like._storage.tensor import Tensor
from taichi_like._values import configuration
from taichi_like._values.dtypes import DataType, peek_dtype
from taichi_like._values.iteration import grouped
from taichi_like._values.ops import static

_DEFAULT_GPU_BLOCK_DIM = 128


class Program:
    """The running context."""

    def synchronize(self) -> None:
        """`ti.sync`."""
        runtime.sync()

    def config(self) -> configuration.Configuration:
        """`ti.cfg`."""
        return configuration.CURRENT

    def delete_ndarray(self, storage: _core.Storage) -> None:
        """Waits for the launches that may use it. The memory goes with its last reference."""
        runtime.sync()


class PyQuadrants:
    """The runtime. Unlike a context, it lasts for the whole process."""

    fwd_mode_manager = None
    _tape: Any = None

    def materialize(self) -> None:
        """Runs between the making of a field and its first use. Fields need nothing of it."""

    def clear(self) -> None:
        """Runs when a context ends."""
        self.target_tape = None

    def sync(self) -> None:
        """`ti.sync`."""
        runtime.sync()

    @property
    def prog(self) -> Program | None:
        """None before `init`."""
        return None if runtime.context_if_started() is None else _PROGRAM

    @property
    def default_fp(self) -> DataType:
        """What `float` means."""
        return peek_dtype(float)

    @property
    def default_ip(self) -> DataType:
        """What `int` means."""
        return peek_dtype(int)

    @property
    def target_tape(self) -> Any:
        """An object whose `insert(kernel, args)` is called before each launch, or the open Tape."""
        return active_observer() if self._tape is None else self._tape

    @target_tape.setter
    def target_tape(self, tape: Any) -> None:
        self._tape = None if tape is _core.launch_observer() else tape
        is_hooked = self._tape is not None
        _core.hook_launches(_insert if is_hooked else None)
        hooks.copiers[:] = [_copy_by_kernel] * is_hooked


_PROGRAM = Program()
_RUNTIME = PyQuadrants()
# Looked up at each call, since programs replace these methods.
hooks.before_first_use.append(lambda: _RUNTIME.materialize())
runtime.on_reset(lambda: _RUNTIME.clear())


def get_runtime() -> PyQuadrants:
    """The one runtime object."""
    return _RUNTIME


def _insert(launcher: Any, args: tuple[Any, ...]) -> None:
    if (kernel := getattr(launcher, "_primal", None)) is not None:
        _RUNTIME._tape.insert(kernel, args)


def _copy(target: Tensor, source: Tensor, element: Static, shift: Static) -> None:
    for index in grouped(target):
        if static(not element):
            target[index] = source[index + shift] if static(any(shift)) else source[index]
        else:
            for entry in static(list(np.ndindex(element))):
                target[index][entry] = source[
                    (*(index + shift if static(any(shift)) else index), *entry)
                ]


_copy.__module__ = "quadrants._kernels"  # which tells a hook that it only moves data
_copy_kernel = kernels.kernel(_copy)


def _copy_by_kernel(target: Any, source: Any) -> None:
    """In Quadrants these copies are launches, so a hook expects to see them."""
    is_ours = isinstance(source, Tensor)
    lowest = source._lowest_index() if is_ours else (0,) * len(target.shape)
    shift = tuple(
        theirs - ours for ours, theirs in zip(target._lowest_index(), lowest, strict=True)
    )
    if isinstance(source, np.ndarray):
        source = np.array(source, order="C").reshape(target.shape + target.element_shape)
    _copy_kernel(target, source, () if is_ours else target.element_shape, shift)


def default_cfg() -> SimpleNamespace:
    """The defaults that programs size their work by."""
    return SimpleNamespace(default_gpu_block_dim=_DEFAULT_GPU_BLOCK_DIM)


def get_max_shared_memory_bytes(*, is_lowerbound_ok: bool = False) -> int:
    """The most that the shared arrays of one loop may take."""
    most = device_info().max_shared_bytes_on_request
    if most is None:
        raise TaichiRuntimeError("only a GPU has shared memory, and this context is on the CPU")
    return most
