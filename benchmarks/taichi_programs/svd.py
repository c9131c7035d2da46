"""The rotation and the principal stretches of many 3 x 3 matrices."""

import numpy as np
from workloads import Arrays, Case, Size

from .language import field_of, ti


def svd(size: Size, data: Arrays) -> Case:
    f = field_of(data["f"], 2)
    rotation = ti.Matrix.field(3, 3, ti.f32, size.count)
    stretch = ti.Vector.field(3, ti.f32, size.count)

    @ti.kernel
    def run():
        for p in f:
            left, sigma, right = ti.svd(f[p])
            rotation[p] = left @ right.transpose()
            stretch[p] = [sigma[0, 0], sigma[1, 1], sigma[2, 2]]

    return Case(run, lambda: np.concatenate([rotation.to_numpy(), stretch.to_numpy()[:, None]], 1))
