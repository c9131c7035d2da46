#!/usr/bin/env python3
"""Times a tiny kernel in captures of several lengths, beside plain launches, with fusion off."""

import argparse
import statistics
from collections.abc import Callable

from measure import duration, timed

import taichi_like as ti

LAUNCHES = 6000  # in one turn of each case
TURNS = 15


def make_cases() -> dict[str, Callable[[], object]]:
    values = ti.field(ti.f32, 64)

    @ti.kernel
    def move(scale: ti.f32, shift: ti.f32) -> None:
        for i in values:
            values[i] = scale * values[i] + shift

    def launch(count: int) -> None:
        for _ in range(count):
            move(0.5, 1.0)

    with ti.capture() as long:
        launch(1000)
    with ti.capture() as short:
        launch(3)
    rounds = LAUNCHES // 3

    def replay_each() -> None:
        for _ in range(rounds):
            short.replay()

    return {
        "plain launches with two arguments": lambda: launch(LAUNCHES),
        "a capture of 1000": lambda: long.replay(LAUNCHES // 1000),
        "a capture of 3, `replay()` each time": replay_each,
        f"a capture of 3, `replay({rounds})`": lambda: short.replay(rounds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    ti.init(arch=getattr(ti, parser.parse_args().arch), enable_fallback=False, fuse_launches="off")
    cases = make_cases()
    turns = [[timed(run, ti.sync) / LAUNCHES for run in cases.values()] for _ in range(TURNS)]
    medians = [statistics.median(times) for times in zip(*turns, strict=True)]
    print("| | Each kernel | Gain |\n|---|---|---|")
    for name, median in zip(cases, medians, strict=True):
        print(f"| {name} | {duration(median)} | {medians[0] / median:.1f} |")


if __name__ == "__main__":
    main()
