#!/usr/bin/env python3
"""Times a print that never runs, and a launch's guards, each beside the same work without them."""

import argparse
from collections.abc import Callable

import numpy as np
from measure import duration, timed

import taichi_like as ti

Run = Callable[[], None]


def cube_roots(count: int, prints: bool) -> Run:
    cubes, roots = ti.field(float, count), ti.field(float, count)
    cubes.from_numpy(np.linspace(1, 1000, count, dtype=np.float32))

    @ti.kernel
    def solve() -> None:
        for i in cubes:
            x = cubes[i]
            for _ in range(30):
                if ti.static(prints):
                    if x == 0:
                        print("no slope at", i)
                x = (2 * x + cubes[i] / (x * x)) / 3
            roots[i] = x

    return solve


def launches() -> tuple[Run, Run]:
    total = ti.field(float, ())
    a, b, c, d, e, f, g, h, i, j = (k + 0.5 for k in range(10))

    @ti.kernel
    def guarded() -> None:
        total[None] = a + b + c + d + e + f + g + h + i + j

    @ti.kernel
    def bare() -> None:
        total[None] = 50

    return guarded, bare


def compare(title: str, safe: Run, bare: Run, calls: int) -> None:
    def seconds(run: Run) -> float:
        def repeat() -> None:
            for _ in range(calls):
                run()

        return timed(repeat, ti.sync) / calls

    turns = [(seconds(safe), seconds(bare)) for _ in range(50)]
    with_it, without = np.min(turns, axis=0)
    print(f"{title:20}{duration(with_it):>10}, or {duration(without)} without")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    arch = parser.parse_args().arch
    ti.init(arch=getattr(ti, arch), enable_fallback=False)
    count = 1 << (16 if arch == "cpu" else 22)
    compare("an unused print", cube_roots(count, True), cube_roots(count, False), 5)
    compare("ten guarded values", *launches(), 2000)
