"""Builds plain.cu with nvcc, and calls it."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import workloads as w
from workloads import Arrays, Case, Size


@functools.cache
def library() -> ctypes.CDLL:
    macros = {name: getattr(w, name) for name in ("DT", "MU", "LAMBDA", "GRAVITY", "WALL")}
    for name, workload in w.WORKLOADS.items():
        size = workload.sizes["cuda"]
        macros |= {f"{name.upper()}_COUNT": size.count, f"{name.upper()}_GRID": size.grid}
    with tempfile.TemporaryDirectory() as folder:
        built = f"{folder}/plain.so"
        command = "nvcc -O3 -arch=native --use_fast_math -shared -Xcompiler -fPIC".split()
        command += [f"-D{name}={value}" for name, value in macros.items()]
        subprocess.run([*command, Path(__file__).with_name("plain.cu"), "-o", built], check=True)
        return ctypes.CDLL(built)


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"CUDA error {status}")


def start(arch: str, threads: int) -> None:
    sync()


def sync() -> None:
    check(library().synchronize())


class DeviceArray:
    def __init__(self, values: np.ndarray) -> None:
        self.shape, self.bytes = values.shape, ctypes.c_size_t(values.nbytes)
        self._as_parameter_ = ctypes.c_void_p()
        check(library().allocate(ctypes.byref(self._as_parameter_), self.bytes))
        check(library().copy(self, values.ctypes, self.bytes))

    def __del__(self) -> None:
        library().release(self)

    def download(self) -> np.ndarray:
        values = np.empty(self.shape, np.float32)
        check(library().copy(values.ctypes, self, self.bytes))
        return values


def zeros(*shape: int) -> DeviceArray:
    return DeviceArray(np.zeros(shape, np.float32))


def case(name: str, data: Arrays, *outputs: DeviceArray, result: int = -1) -> Case:
    arrays = [*map(DeviceArray, data.values()), *outputs]
    return Case(functools.partial(getattr(library(), name), *arrays), arrays[result].download)


def saxpy(size: Size, data: Arrays) -> Case:
    return case("saxpy", data)


def heat(size: Size, data: Arrays) -> Case:
    return case("heat", data, zeros(size.count, size.count))


def sum(size: Size, data: Arrays) -> Case:
    return case("sum", data, zeros(1))


def fractal(size: Size, data: Arrays) -> Case:
    return case("fractal", data, zeros(size.count, size.count))


def nbody(size: Size, data: Arrays) -> Case:
    return case("nbody", data, zeros(size.count, 3))


def scatter(size: Size, data: Arrays) -> Case:
    return case("scatter", data, zeros(*(size.grid,) * 3, 4))


def scatter_two_fields(size: Size, data: Arrays) -> Case:
    grid = zeros(*(size.grid,) * 3, 3), zeros(*(size.grid,) * 3, 1)
    run = case("scatter_two_fields", data, *grid).run
    return Case(run, lambda: np.concatenate([part.download() for part in grid], 3))


def mpm_step(size: Size, data: Arrays) -> Case:
    strain = DeviceArray(np.tile(np.eye(3, dtype=np.float32), (size.count, 1, 1)))
    return case("mpm_step", data, strain, zeros(3 * size.grid**3), zeros(size.grid**3), result=1)


def launch(size: Size, data: Arrays) -> Case:
    return case("launch", data, zeros(1))
