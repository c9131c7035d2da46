"""The workloads' sizes, inputs and right answers. Each peer implements them in peers/."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

Arrays = dict[str, np.ndarray]

FRACTAL_C = (-0.8, 0.156)
FRACTAL_LIMIT = 200
HEAT_RATE = 0.2
SOFTENING = 1e-4

# The MPM step: a neo-Hookean solid of unit density.
DT = 5e-5
MU = 200.0
LAMBDA = 300.0
GRAVITY = 9.8
WALL = 3


@dataclass(frozen=True)
class Size:
    count: int  # elements, particles, or the side of a square
    grid: int = 0

    def __str__(self) -> str:
        count = f"2^{self.count.bit_length() - 1}" if self.count > 8192 else str(self.count)
        return f"{count} on {self.grid}^3" if self.grid else count


@dataclass(frozen=True)
class Case:
    """One implementation, ready to run."""

    run: Callable[[], object]
    result: Callable[[], np.ndarray]  # read after the first run


@dataclass(frozen=True)
class Workload:
    sizes: dict[str, Size]  # by arch
    inputs: Callable[[Size], Arrays]
    expected: Callable[[Size, Arrays], np.ndarray]  # of the sampled rows
    sampling: int = 1  # every n-th row of the result is checked
    tolerance: float = 1e-4  # on the mean error, relative to the mean magnitude


def uniform(seed: int, *shape: int, low: float = 0, high: float = 1) -> np.ndarray:
    values = np.random.default_rng(seed).random(shape, dtype=np.float32)
    return values if (low, high) == (0, 1) else values * np.float32(high - low) + np.float32(low)


def relaxed(size: Size, data: Arrays) -> np.ndarray:
    u = data["u"]
    v = np.zeros_like(u)
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    v[1:-1, 1:-1] = u[1:-1, 1:-1] + HEAT_RATE * (around - 4 * u[1:-1, 1:-1])
    return v[::7]


def escape_times(size: Size, data: Arrays) -> np.ndarray:
    axis = np.arange(size.count) * (3 / size.count) - 1.5
    z = axis[::61, None] + 1j * axis
    steps = np.zeros(z.shape)
    for _ in range(FRACTAL_LIMIT):
        inside = abs(z) < 20
        z[inside] = z[inside] ** 2 + complex(*FRACTAL_C)
        steps += inside
    return steps


def accelerations(size: Size, data: Arrays) -> np.ndarray:
    bodies = data["position"].astype(np.float64)
    rows = []
    for body in bodies[::1021]:
        towards = bodies - body
        rows.append((((towards**2).sum(axis=1) + SOFTENING) ** -1.5) @ towards)
    return np.array(rows)


def particles(size: Size) -> Arrays:
    return {
        "x": uniform(1, size.count, 3, low=0.15, high=0.55),
        "v": uniform(2, size.count, 3),
        "c": uniform(3, size.count, 3, 3),
    }


def stencil(x: np.ndarray, grid: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each of a particle's 27 nodes: its flat index, its weight, and the way to it."""
    base = (x * grid - np.float32(0.5)).astype(np.int32)
    f = (x * grid - base).astype(np.float32)
    w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
    corner = np.ravel_multi_index(base.T, (grid,) * 3)
    for i, j, k in itertools.product(range(3), repeat=3):
        way = (np.array([i, j, k], dtype=np.float32) - f) / grid
        yield corner + (i * grid + j) * grid + k, w[i][:, 0] * w[j][:, 1] * w[k][:, 2], way


def scattered(size: Size, data: Arrays) -> np.ndarray:
    """Momentum and mass on the grid."""
    nodes = np.zeros((4, size.grid**3))
    for node, weight, way in stencil(data["x"], size.grid):
        velocity = data["v"] + np.einsum("pij,pj->pi", data["c"], way)
        for total, amount in zip(nodes, [*(velocity.T * weight), weight], strict=True):
            total += np.bincount(node, amount, len(total))
    return nodes.T.reshape(*(size.grid,) * 3, 4)


def stepped(size: Size, data: Arrays) -> np.ndarray:
    """The particles' velocities after one step. None is near a wall yet."""
    eye = np.eye(3)
    strain = eye + DT * data["c"]
    pressure = LAMBDA * np.log(np.linalg.det(strain))[:, None, None]
    stress = MU * (strain @ strain.transpose(0, 2, 1) - eye) + pressure * eye
    affine = (data["c"] - 4 * DT * size.grid**2 * stress).astype(np.float32)
    nodes = scattered(size, {**data, "c": affine}).reshape(-1, 4)
    velocity = nodes[:, :3] / np.maximum(nodes[:, 3:], 1e-30) - [0, DT * GRAVITY, 0]
    sample = stencil(data["x"][::16], size.grid)
    return sum(weight[:, None] * velocity[node] for node, weight, _ in sample)


def sizes(cpu: Size, cuda: Size | None = None) -> dict[str, Size]:
    return {"cpu": cpu, "cuda": cuda or cpu}


SCATTER = Workload(sizes(Size(2**18, 64), Size(2**21, 128)), particles, scattered)

WORKLOADS = {
    "saxpy": Workload(
        sizes(Size(2**26)),
        lambda size: {"x": uniform(1, size.count), "y": uniform(2, size.count)},
        lambda size, data: 2 * data["x"][::101] + data["y"][::101],
        sampling=101,
    ),
    "heat": Workload(
        sizes(Size(8192)),
        lambda size: {"u": uniform(1, size.count, size.count)},
        relaxed,
        sampling=7,
    ),
    "sum": Workload(
        sizes(Size(2**26)),
        lambda size: {"x": uniform(1, size.count, low=-0.49, high=0.51)},
        lambda size, data: data["x"].sum(dtype=np.float64, keepdims=True),
        tolerance=1e-3,
    ),
    # Orbits near the set are chaotic, so rounding changes some counts.
    "fractal": Workload(
        sizes(Size(1024), Size(8192)), lambda size: {}, escape_times, sampling=61, tolerance=0.01
    ),
    "nbody": Workload(
        sizes(Size(8192), Size(2**17)),
        lambda size: {"position": uniform(1, size.count, 3)},
        accelerations,
        sampling=1021,
    ),
    "scatter": SCATTER,
    "scatter_two_fields": SCATTER,
    "mpm_step": Workload(sizes(Size(2**18, 64), Size(2**20, 128)), particles, stepped, sampling=16),
    "launch": Workload(sizes(Size(1)), lambda size: {}, lambda size, data: np.array([5.0])),
}
