"""Builds hand-written C++ or CUDA, and calls it."""

import ctypes
import fcntl
import functools
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
from workloads import WORKLOADS, Arrays, Case, Size, launches, mpm

FLAGS = {
    "g++": "-std=c++20 -O3 -march=native -mprefer-vector-width=512 -ffast-math -fopenmp -fPIC",
    "nvcc": "-std=c++20 -O3 -arch=native --use_fast_math -Xcompiler -fPIC",
}
BARE_LAUNCHES = 1000
BUILD_SECONDS = 120


def compiler(source: str) -> str:
    return "nvcc" if source.endswith(".cu") else "g++"


def macros(arch: str, scale: str) -> list[str]:
    """The sizes are constants, so that the compiler knows as much as a JIT compiler does."""
    values = {name: getattr(mpm, name) for name in ("DT", "MU", "LAMBDA", "GRAVITY", "WALL")}
    values |= {"REPLAYS": launches.REPLAYS, "REPLAY_ELEMENTS": launches.REPLAY_ELEMENTS}
    values["BARE_LAUNCHES"] = BARE_LAUNCHES
    for name, workload in WORKLOADS.items():
        size = workload.size(arch, scale)
        values |= {f"{name.upper()}_COUNT": size.count, f"{name.upper()}_GRID": size.grid}
    return [f"-D{name}={value}" for name, value in values.items()]


def build(source: str, scale: str, folder: Path) -> Path:
    """Builds once in a folder, however many processes ask."""
    built, tool = folder / f"{source}.{scale}.so", compiler(source)
    command = [tool, *FLAGS[tool].split(), *macros("cuda" if tool == "nvcc" else "cpu", scale)]
    command += ["-shared", str(Path(__file__).with_name(source)), "-o", str(built)]
    with built.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists():
            subprocess.run(command, check=True, timeout=BUILD_SECONDS)
    return built


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"the hand-written code reports error {status}")


class Array:
    """Memory of the library's, on the host or the GPU."""

    def __init__(self, code: ctypes.CDLL, values: np.ndarray) -> None:
        self._code, self._shape, self._bytes = code, values.shape, ctypes.c_size_t(values.nbytes)
        self._dtype = values.dtype
        self._as_parameter_ = ctypes.c_void_p()
        check(code.allocate(ctypes.byref(self._as_parameter_), self._bytes))
        check(code.copy(self, values.ctypes, self._bytes))

    def __del__(self) -> None:
        self._code.release(self)

    def read(self) -> np.ndarray:
        values = np.empty(self._shape, self._dtype)
        check(self._code.copy(values.ctypes, self, self._bytes))
        return values


class Library:
    """Each workload is a function of its inputs and then its outputs."""

    def __init__(self, path: Path) -> None:
        os.environ["OMP_PROC_BIND"] = "true"  # unbound, its spinning threads can share a core
        self._code = ctypes.CDLL(str(path))

    def start(self, arch: str, threads: int, cache: Path) -> None:
        if arch == "cpu":
            self._code.use_threads(threads)
        self.sync()

    def sync(self) -> None:
        check(self._code.synchronize())

    def _bind(
        self, name: str, data: Arrays, *outputs: tuple[int, ...]
    ) -> tuple[Callable[[], object], list[Array]]:
        zeros = [np.zeros(shape, np.float32) for shape in outputs]
        arrays = [Array(self._code, values) for values in (*data.values(), *zeros)]
        return functools.partial(getattr(self._code, name), *arrays), arrays

    def _case(self, name: str, data: Arrays, *outputs: tuple[int, ...], batch: int = 1) -> Case:
        run, arrays = self._bind(name, data, *outputs)
        return Case(run, arrays[-1].read, batch)

    def saxpy(self, size: Size, data: Arrays) -> Case:
        return self._case("saxpy", data)

    def heat(self, size: Size, data: Arrays) -> Case:
        return self._case("heat", data, (size.count, size.count))

    def sum(self, size: Size, data: Arrays) -> Case:
        return self._case("sum", data, (1,))

    def fractal(self, size: Size, data: Arrays) -> Case:
        return self._case("fractal", data, (size.count, size.count))

    def nbody(self, size: Size, data: Arrays) -> Case:
        return self._case("nbody", data, (size.count, 3))

    def scatter(self, size: Size, data: Arrays) -> Case:
        return self._case("scatter", data, (*(size.grid,) * 3, 4))

    def scatter_two_fields(self, size: Size, data: Arrays) -> Case:
        cube = (size.grid,) * 3
        run, arrays = self._bind("scatter_two_fields", data, (*cube, 3), (*cube, 1))
        return Case(run, lambda: np.concatenate([part.read() for part in arrays[-2:]], 3))

    def mpm_step(self, size: Size, data: Arrays) -> Case:
        strain, nodes = np.tile(np.eye(3, dtype=np.float32), (size.count, 1, 1)), size.grid**3
        run, arrays = self._bind("mpm_step", {**data, "strain": strain}, (nodes, 3), (nodes,))
        return Case(run, arrays[1].read)

    def neighbour_sum(self, size: Size, data: Arrays) -> Case:
        return self._case("neighbour_sum", data, (size.count,))

    def wide_cell(self, size: Size, data: Arrays) -> Case:
        run, arrays = self._bind("wide_cell", data, data["f"].shape, (size.count, 3), (size.count,))
        return Case(run, lambda: np.column_stack([part.read() for part in arrays[-2:]]))

    def slot_gather(self, size: Size, data: Arrays) -> Case:
        return self._case("slot_gather", {**data, "markers": np.zeros((size.count, 6))})

    def launch(self, size: Size, data: Arrays) -> Case:
        if hasattr(self._code, "launch_bare"):
            return self._case("launch_bare", data, (1,), batch=BARE_LAUNCHES)
        return self._case("launch", data, (1,))

    def replay(self, size: Size, data: Arrays) -> Case:
        shape = (launches.REPLAY_ELEMENTS,)
        return self._case("replay", data, shape, batch=launches.REPLAYS * size.count)
