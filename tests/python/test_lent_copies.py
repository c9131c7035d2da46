"""A kernel's writes reach the array that it was given, never a copy of it."""

import numpy as np
import pytest

import taichi_like as ti


@ti.kernel
def count_up(values: ti.types.ndarray()):
    for i in values:
        values[i] = i


@ti.kernel
def last(values: ti.types.ndarray()) -> float:
    return values[values.shape[0] - 1]


class LendsCopies:
    """It does not say that its exports are copies."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.copy().__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_an_array_that_lends_a_copy_can_only_be_read(arch):
    array = LendsCopies(np.full(3, 7, np.float32))
    assert last(array) == 7
    with pytest.raises(ValueError, match="lends only a copy"):
        count_up(array)
