#!/usr/bin/env python3
"""Activates and clears ever new parts of a sparse grid, and shows whether memory stays flat."""

import argparse
import sys

from measure import kernel_bytes

import taichi_like as ti


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=10_000)
    options = parser.parse_args()
    pool = "device" if options.arch == "cuda" else "auto"
    ti.init(getattr(ti, options.arch), enable_fallback=False, memory_pool=pool)
    x, total = ti.field(ti.i32), ti.field(ti.i64, ())
    regions = ti.root.pointer(ti.ijk, 16)
    regions.pointer(ti.ijk, 8).dense(ti.ijk, 8).place(x)

    @ti.kernel
    def fill_and_count(number: int) -> None:
        for i, j, k in ti.ndrange(32, 32, 32):
            x[ti.Vector([i, j, k]) + number * ti.Vector([7, 13, 29]) % 990] += 1
        for cell in ti.grouped(x):
            total[None] += x[cell]

    print("| Round | Pool, bytes | Process, bytes |\n| --- | --- | --- |")
    for number in range(1, options.rounds + 1):
        fill_and_count(number)
        regions.deactivate_all()
        if number in (100, options.rounds // 2, options.rounds):
            resident = kernel_bytes("/proc/self/status", "VmRSS")
            print(f"| {number} | {ti.memory_stats().reserved_bytes} | {resident} |")
    return int(total[None] != options.rounds * 32**3)


if __name__ == "__main__":
    sys.exit(main())
