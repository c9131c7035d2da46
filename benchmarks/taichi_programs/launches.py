"""Kernels that do almost nothing, so that their launches are what is timed."""

import functools

from workloads import Arrays, Case, Size
from workloads import launches as w

from .language import ti


def launch(size: Size, data: Arrays) -> Case:
    out = ti.field(ti.f32, 1)

    @ti.kernel
    def run(a: ti.f32, b: ti.i32):
        for i in out:
            out[i] = a + b

    return Case(functools.partial(run, 2.0, 3), out.to_numpy)


def replay(size: Size, data: Arrays) -> Case:
    x = ti.field(ti.f32, w.REPLAY_ELEMENTS)

    @ti.kernel
    def add(amount: ti.f32):
        for i in x:
            x[i] += amount

    def step() -> None:
        for amount in range(size.count):
            add(amount)

    def launch_plainly() -> None:
        for _ in range(w.REPLAYS):
            step()

    launches = w.REPLAYS * size.count
    if not hasattr(ti, "capture"):  # the peers have none
        return Case(launch_plainly, x.to_numpy, launches)
    with ti.capture() as captured:
        step()
    x.fill(0)
    return Case(lambda: captured.replay(w.REPLAYS), x.to_numpy, launches)
