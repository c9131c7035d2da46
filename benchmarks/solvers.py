"""Times sorting, prefix sums, conjugate gradients and the hash grid beside their peers.

    python benchmarks/solvers.py [--arch cuda] [--case sort scan ...]

Each library runs in a process of its own, one after another, and each result is checked. A peer
that is not installed, or lacks the feature on this arch, is left out.
"""

import argparse
import importlib
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

SORT_ITEMS, SCAN_ITEMS, POINTS, SIDE, ITERATIONS = 1 << 22, 1 << 24, 1 << 19, 512, 200
RADIUS = (30 / POINTS / (4 / 3 * np.pi)) ** (1 / 3)  # about 30 neighbours
OURS = "taichi_like"


def median_seconds(run: Callable[[], Any], prepare: Callable[[], Any], sync: Any) -> float:
    """The first round compiles, and is left out."""
    times: list[float] = []
    while len(times) < 3 or (sum(times[1:]) < 0.3 and len(times) < 30):
        prepare()
        sync()
        start = time.perf_counter()
        run()
        sync()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def nothing() -> None:
    pass


def sort_keys() -> np.ndarray:
    return np.random.default_rng(0).random(SORT_ITEMS, np.float32)


def check_sort(keys: np.ndarray, order: np.ndarray) -> None:
    assert (np.diff(keys) >= 0).all() and (sort_keys()[order] == keys).all()


def cloud() -> np.ndarray:
    return np.random.default_rng(0).random((POINTS, 3), np.float32)


def check_neighbours(counts: np.ndarray) -> None:
    points = cloud()
    for i in range(5):
        assert counts[i] == (np.linalg.norm(points - points[i], axis=1) <= RADIUS).sum()


def right_side() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(SIDE * SIDE, np.float32)


def check_poisson(x: np.ndarray) -> None:
    u = np.pad(x.reshape(SIDE, SIDE).astype(float), 1)
    ax = 4 * u[1:-1, 1:-1] - u[2:, 1:-1] - u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2]
    assert np.linalg.norm(ax.ravel() - right_side()) < 0.5 * np.linalg.norm(right_side())


class TaichiCases:
    """The same source for Taichi and for us."""

    def __init__(self, module: str, arch: str) -> None:
        self.ti: Any = importlib.import_module(module)
        self.ti.init(getattr(self.ti, arch), enable_fallback=False, offline_cache=False)
        self.is_ours, self.on_gpu = module == OURS, arch == "cuda"

    def filled(self, numbers: np.ndarray) -> Any:
        field = self.ti.field(self.ti.f32 if numbers.dtype.kind == "f" else int, numbers.shape)
        field.from_numpy(numbers)
        return field

    def sort(self) -> float:
        start = self.filled(sort_keys()), self.filled(np.arange(SORT_ITEMS, dtype=np.int32))
        keys, order = (self.filled(field.to_numpy()) for field in start)
        seconds = median_seconds(
            lambda: self.ti.algorithms.parallel_sort(keys, order),
            lambda: (keys.copy_from(start[0]), order.copy_from(start[1])),
            self.ti.sync,
        )
        check_sort(keys.to_numpy(), order.to_numpy())
        return seconds

    def scan(self) -> float | None:
        if not self.is_ours and not self.on_gpu:
            return None
        ones, sums = (
            self.ti.field(int, SCAN_ITEMS),
            self.ti.algorithms.PrefixSumExecutor(SCAN_ITEMS),
        )
        seconds = median_seconds(lambda: sums.run(ones), lambda: ones.fill(1), self.ti.sync)
        assert (ones.to_numpy() == np.arange(SCAN_ITEMS) + 1).all()
        return seconds

    def matrix_free_cg(self) -> float:
        ti = self.ti
        b, x = self.filled(right_side().reshape(SIDE, SIDE)), ti.field(float, (SIDE, SIDE))

        @ti.kernel
        def laplacian(u: ti.template(), au: ti.template()):  # noqa: ANN202
            for i, j in u:
                total = 4 * u[i, j]
                for di, dj in ti.static([(-1, 0), (1, 0), (0, -1), (0, 1)]):
                    if 0 <= i + di < SIDE and 0 <= j + dj < SIDE:
                        total -= u[i + di, j + dj]
                au[i, j] = total

        A = ti.linalg.LinearOperator(laplacian)
        seconds = median_seconds(
            lambda: ti.linalg.MatrixFreeCG(A, b, x, 1e-12, ITERATIONS), lambda: x.fill(0), ti.sync
        )
        check_poisson(x.to_numpy())
        return seconds

    def _poisson(self) -> Callable[[], Any]:
        ti = self.ti
        builder = ti.linalg.SparseMatrixBuilder(SIDE**2, SIDE**2, 5 * SIDE**2)

        @ti.kernel
        def fill(A: ti.types.sparse_matrix_builder()):  # noqa: ANN202
            for i, j in ti.ndrange(SIDE, SIDE):
                A[i * SIDE + j, i * SIDE + j] += 4.0
                for di, dj in ti.static([(-1, 0), (1, 0), (0, -1), (0, 1)]):
                    if 0 <= i + di < SIDE and 0 <= j + dj < SIDE:
                        A[i * SIDE + j, (i + di) * SIDE + j + dj] -= 1.0

        return lambda: (fill(builder), builder.build())[1]

    def assemble(self) -> float:
        build = self._poisson()
        seconds = median_seconds(build, nothing, self.ti.sync)
        A = build()
        assert (A[SIDE, SIDE], A[SIDE, 0]) == (4, -1)
        return seconds

    def sparse_cg(self) -> float:
        ti, A, found = self.ti, self._poisson()(), []
        b, x0 = ti.ndarray(float, SIDE**2), ti.ndarray(float, SIDE**2)
        b.from_numpy(right_side())
        seconds = median_seconds(
            lambda: found.append(ti.linalg.SparseCG(A, b, x0, ITERATIONS, 1e-12).solve()[0]),
            lambda: (x0.fill(0), found.clear()),
            ti.sync,
        )
        check_poisson(found[0] if isinstance(found[0], np.ndarray) else found[0].to_numpy())
        return seconds

    def neighbours(self) -> float | None:
        if not self.is_ours:
            return None
        ti = self.ti
        points, counts = ti.Vector.field(3, float, POINTS), ti.field(int, POINTS)
        points.from_numpy(cloud())
        grid = ti.algorithms.HashGrid(POINTS, RADIUS)

        @ti.kernel
        def count() -> None:
            for k in range(POINTS):
                i, total = grid.point_id(k), 0
                for _ in grid.query(points[i]):
                    total += 1
                counts[i] = total

        seconds = median_seconds(lambda: (grid.build(points), count()), nothing, ti.sync)
        check_neighbours(counts.to_numpy())
        return seconds


class ArrayCases:
    """NumPy and SciPy, or CuPy."""

    def __init__(self, module: str, arch: str) -> None:
        self.on_gpu = module == "cupy"
        self.xp: Any = importlib.import_module("cupy" if self.on_gpu else "numpy")
        self.sync = self.xp.cuda.Device().synchronize if self.on_gpu else nothing
        self.to_host = self.xp.asnumpy if self.on_gpu else np.asarray

    def sort(self) -> float:
        keys = self.xp.asarray(sort_keys())
        seconds = median_seconds(lambda: keys[self.xp.argsort(keys)], nothing, self.sync)
        order = self.xp.argsort(keys)
        check_sort(self.to_host(keys[order]), self.to_host(order))
        return seconds

    def scan(self) -> float:
        ones = self.xp.ones(SCAN_ITEMS, np.int32)
        seconds = median_seconds(
            lambda: self.xp.cumsum(ones, dtype=np.int32, out=ones), lambda: ones.fill(1), self.sync
        )
        assert ones[-1] == SCAN_ITEMS
        return seconds

    def sparse_cg(self) -> float:
        from scipy import sparse

        line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (SIDE, SIDE))
        A, b = sparse.kronsum(line, line, "csr").astype(np.float32), self.xp.asarray(right_side())
        prefix = "cupyx.scipy" if self.on_gpu else "scipy"
        A = importlib.import_module(f"{prefix}.sparse").csr_matrix(A)
        cg = importlib.import_module(f"{prefix}.sparse.linalg").cg
        seconds = median_seconds(lambda: cg(A, b, maxiter=ITERATIONS), nothing, self.sync)
        check_poisson(self.to_host(cg(A, b, maxiter=ITERATIONS)[0]))
        return seconds


class WarpCases:
    """Warp's hash grid."""

    def __init__(self, module: str, arch: str) -> None:
        self.wp: Any = importlib.import_module(module)
        self.wp.set_device(arch)

    def neighbours(self) -> float:
        wp = self.wp
        points, counts = wp.array(cloud(), dtype=wp.vec3), wp.zeros(POINTS, dtype=int)
        grid = wp.HashGrid(64, 64, 64)

        @wp.kernel
        def count(
            grid: wp.uint64, x: wp.array(dtype=wp.vec3), r: float, counts: wp.array(dtype=int)
        ) -> None:
            i = wp.hash_grid_point_id(grid, wp.tid())
            here = x[i]
            total = int(0)  # noqa: UP018, RUF046 - Warp's way to make a variable
            for j in wp.hash_grid_query(grid, here, r):
                if wp.length_sq(x[j] - here) <= r * r:
                    total += 1
            counts[i] = total

        def run() -> None:
            grid.build(points, RADIUS)
            wp.launch(count, POINTS, [grid.id, points, RADIUS, counts])

        seconds = median_seconds(run, nothing, wp.synchronize)
        check_neighbours(counts.numpy())
        return seconds


CASES = ("sort", "scan", "neighbours", "matrix_free_cg", "assemble", "sparse_cg")
LIBRARIES = {
    OURS: TaichiCases,
    "taichi": TaichiCases,
    "scipy": ArrayCases,
    "cupy": ArrayCases,
    "warp": WarpCases,
}


def measure(library: str, arch: str, cases: list[str]) -> None:
    runner = LIBRARIES[library](library, arch)
    for case in cases:
        seconds = getattr(runner, case, nothing)()
        if seconds is not None:
            print("\nresult", json.dumps([case, seconds]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--case", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--peer", nargs="*", choices=list(LIBRARIES)[1:])
    parser.add_argument("--only", choices=LIBRARIES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        return measure(options.only, options.arch, options.case)

    usual = ["taichi", "cupy" if options.arch == "cuda" else "scipy", "warp"]
    ours: dict[str, float] = {}
    for library in [OURS, *(usual if options.peer is None else options.peer)]:
        if importlib.util.find_spec(library) is None:
            continue
        command = [sys.executable, __file__, "--only", library, "--arch", options.arch]
        child = subprocess.run([*command, "--case", *options.case], capture_output=True, text=True)
        for line in child.stdout.splitlines():
            if line.startswith("result "):
                case, seconds = json.loads(line.removeprefix("result "))
                if library == OURS:
                    ours[case] = seconds
                ratio = seconds / ours.get(case, float("nan"))
                print(f"{case:15} {library:12} {1e3 * seconds:10.3f} ms {ratio:8.2f} x ours")
        if child.returncode:
            print(f"{library} failed:\n{child.stderr[-1500:]}")
    return None


if __name__ == "__main__":
    main()
