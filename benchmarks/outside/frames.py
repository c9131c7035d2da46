"""Runs one unchanged program on one implementation, and records the times of its frames."""

import contextlib
import importlib
import os
import pickle
import runpy
import sys
import time
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn
from unittest.mock import MagicMock

import numpy as np

from .programs import Program

SETTLING_FRAMES = 2  # these compile
MOST_FRAMES = 60
SECONDS = 1.0
COMPARED_FRAME = 4


class Timing(NamedTuple):
    first_frame: float
    frames: list[float]
    state: np.ndarray | None


class Unseen:
    """Stands for a window, and for all that a program gets from one. Nobody touches it."""

    running = True
    frame = 0
    value = 0.5

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name.isupper():
            return name
        if name.startswith(("slider_", "color_edit")):
            return lambda label, value, *arguments, **options: value
        idle = {
            "get_events": (),
            "get_cursor_pos": (0.5, 0.5),
            "sub_window": contextlib.nullcontext(self),
        }
        idle |= dict.fromkeys(["get_event", "is_pressed", "button", "checkbox"], False)
        return lambda *arguments, **options: idle.get(name, self)


class AbsentPackages:
    """Lets a program import the packages for meshes and files that its timed scene never uses."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names

    def find_spec(self, name: str, *arguments: Any) -> ModuleSpec | None:
        is_absent = name.partition(".")[0] in self._names
        return ModuleSpec(name, self, is_package=True) if is_absent else None

    def create_module(self, spec: ModuleSpec) -> MagicMock:
        # GeoTaichi asks NVML how much memory the GPU has, whatever the arch.
        memory = SimpleNamespace(total=2**36, free=2**36)
        return MagicMock(nvmlDeviceGetMemoryInfo=lambda handle: memory)

    def exec_module(self, module: MagicMock) -> None:
        pass


def adapt_taichi(ti: Any, arch: str) -> None:
    """Taichi 1.7.4 has no prefix sum on the CPU, and refuses an option that SPH_Taichi passes."""
    start = ti.init
    ti.init = lambda *arguments, dynamic_index=None, **options: start(*arguments, **options)

    @ti.kernel
    def accumulate(counts: ti.template()):  # noqa: ANN202  Taichi refuses `-> None`
        ti.loop_config(serialize=True)
        for k in range(counts.shape[0] - 1):
            counts[k + 1] += counts[k]

    if arch == "cpu":
        ti.algorithms.PrefixSumExecutor = lambda length: SimpleNamespace(run=accumulate)


class StepWatcher:
    """Calls an action after each call of a method. The program itself imports the method's module,
    since that may depend on what it has set before."""

    def __init__(self, method: str, action: Callable[..., None]) -> None:
        self._module, self._owner, self._name = method.rsplit(".", 2)
        self._action = action

    def find_spec(self, name: str, path: Any, *arguments: Any) -> ModuleSpec | None:
        if name != self._module:
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), self._watch(module))
        return spec

    def _watch(self, module: Any) -> None:
        kind = getattr(module, self._owner)
        step = getattr(kind, self._name)
        setattr(
            kind, self._name, lambda *arguments: (step(*arguments), self._action(*arguments))[0]
        )


def run(program: Program, root: Path, peer: str, arch: str, output: Path) -> NoReturn:
    os.environ.update(
        TI_ARCH="x64" if arch == "cpu" else arch, TI_OFFLINE_CACHE="0", CUDA_CACHE_DISABLE="1"
    )
    if peer == "taichi_like":
        importlib.import_module(peer).install_as_taichi()
    ti = importlib.import_module("taichi")
    if peer == "taichi":
        adapt_taichi(ti, arch)
    times: list[float] = []
    state = None
    start = time.perf_counter()

    def end_frame(*arguments: Any) -> None:
        nonlocal start, state
        ti.sync()
        times.append(time.perf_counter() - start)
        if len(times) == COMPARED_FRAME and program.state:
            state = program.state(*arguments)
        timed = times[SETTLING_FRAMES:]
        if len(times) > COMPARED_FRAME and (sum(timed) > SECONDS or len(timed) == MOST_FRAMES):
            output.write_bytes(pickle.dumps(Timing(times[0], timed, state)))
            os._exit(0)  # the program would run for ever
        start = time.perf_counter()

    keys = {name: key for name, key in vars(ti.GUI).items() if name.isupper()}
    show = {} if program.step else {"show": end_frame}
    ti.GUI = ti.ui.Window = type("Window", (Unseen,), keys | show)
    ti.ui.Camera = ti.ui.Scene = ti.ui.make_camera = Unseen
    os.chdir(root / program.folder)
    sys.path[:0] = [str(Path.cwd())]
    sys.meta_path.insert(0, AbsentPackages(program.absent))
    sys.argv = program.command.format(here=Path(__file__).parent).split()
    if program.step:
        sys.meta_path.insert(0, StepWatcher(program.step, end_frame))
    runpy.run_path(sys.argv[0], run_name="__main__")
    sys.exit("the program ended before its frames were timed")
