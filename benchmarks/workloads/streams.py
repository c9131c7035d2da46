"""Single passes over long arrays."""

import numpy as np

from .base import Arrays, Expected, Size, Workload, longer, repeating, spread

BINS = 256


def axpy(size: Size, data: Arrays) -> Expected:
    rows = spread(size.count, 100_000)
    return Expected(rows, 2 * data["x"][rows] + data["y"][rows])


def total(size: Size, data: Arrays) -> Expected:
    return Expected(np.arange(1), data["x"].sum(dtype=np.float64, keepdims=True))


def bell(size: Size) -> Arrays:
    return {"x": repeating(1, size.count, high=0.5) + repeating(2, size.count, high=0.49)}


def counts(size: Size, data: Arrays) -> Expected:
    bins = np.zeros(BINS, np.int64)
    for part in np.array_split(data["x"], 64):
        bins += np.bincount((part * BINS).astype(np.uint8), minlength=BINS)
    return Expected(np.arange(BINS), bins)


SMALL, USUAL = Size(2**14), Size(2**26)

SAXPY = Workload(
    "{count}",
    SMALL,
    USUAL,
    USUAL,
    longer,
    lambda size: {"x": repeating(1, size.count), "y": repeating(2, size.count)},
    axpy,
    lambda size: 8 * size.count,
)
SUM = Workload(
    "{count}",
    SMALL,
    USUAL,
    USUAL,
    longer,
    lambda size: {"x": repeating(1, size.count, low=-0.49, high=0.51)},
    total,
    lambda size: 4 * size.count,
    tolerance=2e-3,  # f32 partial sums
)
HISTOGRAM = Workload(
    "{count}",
    SMALL,
    Size(2**22),
    Size(2**24),
    longer,
    bell,
    counts,
    lambda size: 4 * size.count,
    tolerance=0,
)
