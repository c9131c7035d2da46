"""The rotation and the principal stretches of many 3 x 3 matrices."""

import numpy as np

from .base import Arrays, Expected, Size, Workload, longer, repeating, spread


def deformations(size: Size) -> Arrays:
    return {"f": repeating(1, size.count, 3, 3, low=-0.3, high=0.3) + np.eye(3, dtype=np.float32)}


def decomposed(size: Size, data: Arrays) -> Expected:
    rows = spread(size.count, 4000)
    left, stretch, right = np.linalg.svd(data["f"][rows].astype(np.float64))
    return Expected(rows, np.concatenate([left @ right, stretch[:, None]], axis=1))


SVD = Workload(
    "{count}",
    Size(2**10),
    Size(2**18),
    Size(2**21),
    longer,
    deformations,
    decomposed,
    lambda size: 84 * size.count,
)
