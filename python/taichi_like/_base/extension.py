"""The names of Taichi's optional features."""

import enum


class Extension(enum.Enum):
    """The names of optional features. Taichi programs use them to ask what a back end supports."""

    sparse = enum.auto()
    quant = enum.auto()
    mesh = enum.auto()
    quant_basic = enum.auto()
    data64 = enum.auto()
    adstack = enum.auto()
    bls = enum.auto()
    assertion = enum.auto()
    extfunc = enum.auto()
