"""Kernels that do almost nothing, so that their launches are what is timed."""

import numpy as np

from .base import Expected, Size, Workload

# The small kernels: a step of REPLAY's count of launches is repeated REPLAYS times.
REPLAYS = 10
REPLAY_ELEMENTS = 128


def fixed(label: str, count: int, answer: list[float]) -> Workload:
    size, expected = Size(count), Expected(np.arange(len(answer)), np.array(answer))
    return Workload(
        label, size, size, size, lambda _: size, lambda _: {}, lambda *_: expected, lambda _: 0
    )


LAUNCH = fixed("two scalars", 1, [5.0])
REPLAY = fixed("each of {count} kernels", 100, [REPLAYS * sum(range(100))] * REPLAY_ELEMENTS)
