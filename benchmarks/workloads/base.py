"""What describes a workload, whoever implements it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Arrays = dict[str, np.ndarray]
SCALES = ("small", "usual", "tenfold")


@dataclass(frozen=True)
class Size:
    count: int  # elements or particles; or the side of a square, if the work is count squared
    grid: int = 0  # the side of the particles' grid


@dataclass(frozen=True)
class Case:
    """One implementation, ready to run."""

    run: Callable[[], object]
    result: Callable[[], np.ndarray]  # read after the first run
    batch: int = 1  # how often `run` does the work


@dataclass(frozen=True)
class Expected:
    """The right values of some rows of the result. A sample keeps large references quick."""

    rows: np.ndarray
    values: np.ndarray

    def error(self, result: np.ndarray) -> float:
        """The mean error, relative to the mean magnitude."""
        sample = result[self.rows].reshape(self.values.shape)
        return float(np.abs(sample - self.values).mean() / np.abs(self.values).mean())


@dataclass(frozen=True)
class Workload:
    label: str  # formats a size's count and grid
    small: Size
    cpu: Size
    cuda: Size
    tenfold: Callable[[Size], Size]
    inputs: Callable[[Size], Arrays]
    expected: Callable[[Size, Arrays], Expected]
    bytes_held: Callable[[Size], int]  # by its arrays
    tolerance: float = 1e-4
    most_runs: int = 10**9  # keeps a simulation near its first state, for quick peers and slow

    def size(self, arch: str, scale: str) -> Size:
        usual = self.cuda if arch == "cuda" else self.cpu
        return {"small": self.small, "usual": usual, "tenfold": self.tenfold(usual)}[scale]

    def describe(self, size: Size) -> str:
        odd, power = size.count, 0
        while size.count > 2**15 and odd % 2 == 0:
            odd, power = odd // 2, power + 1
        count = {1: f"2^{power}", 5: f"10 x 2^{power - 1}"}.get(odd) if power else None
        return self.label.format(count=count or size.count, grid=size.grid)


def longer(size: Size) -> Size:
    return Size(10 * size.count)


def wider(size: Size) -> Size:
    """A square of 9.8 times the area, whose side still divides well."""
    return Size(size.count * 25 // 8)


def uniform(seed: int, *shape: int, low: float = 0, high: float = 1) -> np.ndarray:
    values = np.random.default_rng(seed).random(shape, dtype=np.float32)
    values *= np.float32(high - low)
    values += np.float32(low)
    return values


def repeating(seed: int, *shape: int, low: float = 0, high: float = 1) -> np.ndarray:
    """Uniform values with a long prime period, which are quick to make in gigabytes."""
    count = math.prod(shape)
    return np.resize(uniform(seed, min(count, 1_000_003), low=low, high=high), shape)


def spread(count: int, samples: int) -> np.ndarray:
    """Evenly spaced indices, with both ends and their neighbours."""
    evenly = np.linspace(0, count - 1, samples).astype(np.int64)
    return np.unique([*evenly, 1, count - 2])
