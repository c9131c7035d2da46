#!/usr/bin/env python3
"""Times drawing 100,000 circles on a 512 x 512 ti.GUI, beside Taichi if that is installed."""

import importlib
import statistics

import numpy as np
from measure import duration, timed
from peers import is_installed, title
from worker import in_new_processes

RADII = (1, 1.5, 4)


def measure(peer: str) -> list[float]:
    ti = importlib.import_module(peer)
    ti.init(arch=ti.cpu)
    gui = ti.GUI("circles", 512, show_gui=False)
    centres = np.random.default_rng(0).random((100_000, 2), np.float32)

    def median(radius: float) -> float:
        times = [timed(lambda: gui.circles(centres, radius), lambda: None) for _ in range(9)]
        assert gui.get_image()[..., 0].mean() > 0.25
        gui.clear()
        return statistics.median(times)

    return [median(radius) for radius in RADII]


if __name__ == "__main__":
    for peer in filter(is_installed, ("taichi_like", "taichi")):
        with in_new_processes() as pool:
            times = pool.submit(measure, peer).result()
        cells = (f"radius {r}: {duration(time)}" for r, time in zip(RADII, times, strict=True))
        print(f"{title(peer):14}", *cells, sep="   ")
