"""A kernel keeps no template argument alive, and never mistakes one for another."""

import collections
import dataclasses
import fractions
import functools
import gc
import math
import operator
import types
import weakref

import numpy as np
import pytest

import taichi_like as ti

pytestmark = pytest.mark.ti_archs("cpu")


class Slotted:
    __slots__ = ("value", "x")

    def __init__(self, x, value):
        self.x, self.value = x, value


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    x: object
    value: int


class Plain(types.SimpleNamespace):
    pass


HOLDERS = [types.SimpleNamespace, Slotted, Frozen, Plain, collections.namedtuple("Pair", "x value")]


def value_of(state):
    return state.value if id(state) else None


def make_kernels():
    @ti.kernel
    def direct(state: ti.template()):
        state.x[0] = state.value

    @ti.kernel
    def through_python(state: ti.template()):
        state.x[0] = value_of(state)

    @ti.kernel
    def nested(states: ti.template()):
        states[0]["one"].x[0] = states[0]["one"].value

    return direct, through_python, lambda state: nested([{"one": state}])


@pytest.mark.parametrize("holder", HOLDERS)
def test_the_fields_of_a_dead_argument_are_freed(arch, holder):
    kernels, before = make_kernels(), ti.memory_stats().in_use_bytes
    for kernel in kernels:
        for value in range(4):
            state = holder(x=ti.field(int, 1000), value=value)
            kernel(state)
            assert state.x[0] == value
    del state
    gc.collect()
    assert ti.memory_stats().in_use_bytes == before


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_new_argument_at_a_dead_ones_address_has_its_own_values(arch, holder):
    x = ti.field(int, 1)
    for kernel in make_kernels():
        for value in (1, 2, 1, 3, 4):
            kernel(holder(x=x, value=value))
            assert x[0] == value


def test_a_global_that_a_kernel_read_is_freed_when_it_is_replaced(arch):
    state = Slotted(ti.field(int, 1), 3)

    @ti.kernel
    def read() -> int:
        return value_of(state)

    assert read() == 3
    field = weakref.ref(state.x)
    state = Slotted(None, 4)
    gc.collect()
    assert field() is None and read() == 4


def test_values_that_are_known_only_by_address_are_told_apart(arch):
    @ti.kernel
    def total(part: ti.template()) -> int:
        return ti.static(sum([1, 2, 4, 8][part]))

    @ti.kernel
    def count(groups: ti.template()) -> int:
        return ti.static(len(groups[1]))

    @ti.kernel
    def as_float(ratio: ti.template()) -> float:
        return ti.static(float(ratio))

    assert [total(slice(k)) for k in (1, 2, 3, 1)] == [1, 3, 7, 1]
    assert [count((0, frozenset(range(k)))) for k in (1, 2, 3)] == [1, 2, 3]
    assert [as_float(fractions.Fraction(k, 4)) for k in (1, 2, 3)] == [0.25, 0.5, 0.75]


def test_fields_in_a_frozenset_are_freed(arch):
    @ti.kernel
    def mark(fields: ti.template()):
        for x in ti.static(list(fields)):
            x[0] = 1

    for _ in range(3):
        x = ti.field(int, 1)
        mark(frozenset([x]))
        assert x[0] == 1
        field = weakref.ref(x)
        del x
        gc.collect()
        assert field() is None


@pytest.mark.parametrize(
    ("functions", "argument"),
    [
        ([functools.partial(math.pow, k) for k in (1, 2, 3)], 2),
        ([operator.itemgetter(k) for k in range(3)], (1, 2, 3)),
        ([np.floor, np.ceil, np.negative], 0.5),
    ],
)
def test_callable_objects_of_a_library_are_told_apart(arch, functions, argument):
    @ti.kernel
    def given(function: ti.template()) -> float:
        return ti.static(function(argument))

    @ti.kernel
    def read() -> float:
        return ti.static(chosen(argument))

    for chosen in functions:
        assert given(chosen) == read() == chosen(argument)
