"""The reference's faults: each touches nothing, gives zero, and fails the launch at its end."""

import numpy as np


class Faults:
    """Those of one launch."""

    def __init__(self):
        self.happened = False

    def checked(self, operation, is_faulty):
        def apply(a, b):
            if not is_faulty(b):
                return operation(a, b)
            self.happened = True
            return a.dtype.type(0)

        return apply


class Nowhere(np.ndarray):
    """An element that is out of range."""

    faults = None

    def __setitem__(self, index, value):
        self.faults.happened = True


class Guarded:
    """An array that reads as zero out of range, where NumPy would raise or count from the end."""

    def __init__(self, values, shape, faults):
        self.values, self.shape, self.faults = values, shape, faults

    def holds(self, index):
        index = index if isinstance(index, tuple) else (index,)
        return all(0 <= k < length for k, length in zip(index, self.shape, strict=True))

    def __getitem__(self, index):
        if self.holds(index):
            return self.values[index]
        zero = np.zeros(self.values.shape[len(self.shape) :], self.values.dtype)
        if not zero.ndim:
            return zero[()]
        element = zero.view(Nowhere)
        element.faults = self.faults
        return element

    def __setitem__(self, index, value):
        if self.holds(index):
            self.values[index] = value
        else:
            self.faults.happened = True
