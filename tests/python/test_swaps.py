"""`ti.atomic_cas` and `ti.atomic_exchange`."""

import numpy as np
import pytest

import taichi_like as ti

COUNT = 5000


@pytest.mark.parametrize("dtype", [ti.i32, ti.u64, ti.i16, ti.f32, ti.f64])
def test_one_iteration_wins_each_slot(arch, dtype):
    owner, wins = ti.field(dtype, 7), ti.field(int, COUNT)

    @ti.kernel
    def claim():
        for i in wins:
            wins[i] = ti.atomic_cas(owner[i % 7], 0, ti.cast(i + 1, dtype)) == 0

    claim()
    assert sorted(owner.to_numpy() - 1) == np.flatnonzero(wins.to_numpy()).tolist()
    assert wins.to_numpy().sum() == 7


def test_a_swap_whose_result_is_dropped_is_no_reduction(arch):
    first, late = ti.field(int, ()), ti.field(int, ())

    @ti.kernel
    def claim():
        for i in range(COUNT):
            ti.atomic_cas(first[None], 0, i + 1)
            ti.atomic_cas(late[None], 1, i + 1)

    claim()
    assert 1 <= first[None] <= COUNT and late[None] == 0


@pytest.mark.parametrize("dtype", [ti.i32, ti.i64, ti.f32])
def test_exchanges_lose_no_value(arch, dtype):
    head, below = ti.ndarray(dtype, 3, fill=-1), ti.field(dtype, COUNT)

    @ti.kernel
    def push(head: ti.Tensor):
        for i in below:
            below[i] = ti.atomic_exchange(head[i % 3], ti.cast(i, dtype))

    push(head)
    assert sorted([*head.to_numpy(), *below.to_numpy()]) == [-1] * 3 + list(range(COUNT))


def test_a_loop_of_swaps_makes_any_update_atomic(arch):
    value = ti.field(ti.u32, 1, fill=1)

    @ti.kernel
    def triple():
        for _ in range(500):
            guess = ti.u32(0)
            while True:
                found = ti.atomic_cas(value[0], guess, guess * 3 + 1)
                if found == guess:
                    break
                guess = found

    triple()
    assert value[0] == (3**501 - 1) // 2 % 2**32


def test_variables_and_vectors(arch):
    pair = ti.Vector.field(2, int, (), fill=[1, 2])

    @ti.kernel
    def swap() -> ti.types.vector(5, int):
        own = 4
        missed, hit = ti.atomic_cas(own, 3, 9), ti.atomic_cas(own, 4, 6)
        old = ti.atomic_cas(pair[None], ti.Vector([1, 0]), ti.Vector([7, 8]))
        return ti.Vector([missed, hit, ti.atomic_exchange(own, 1), own, old.sum()])

    assert swap().to_list() == [4, 4, 6, 1, 3] and pair[None].to_list() == [7, 2]


def test_swaps_activate_sparse_cells(arch):
    owner, last = ti.field(int), ti.field(int)
    ti.root.pointer(ti.i, 64).dense(ti.i, 8).place(owner)
    ti.root.pointer(ti.i, 64).dense(ti.i, 8).place(last)

    @ti.kernel
    def claim():
        for i in range(400):
            ti.atomic_cas(owner[i % 10 * 50], 0, 1 + i % 10)
            ti.atomic_exchange(last[i % 10 * 50], 1 + i % 10)

    claim()
    for field in (owner, last):
        assert field.to_numpy()[:500:50].tolist() == list(range(1, 11))
        assert field.to_numpy().sum() == 55


def test_a_swap_out_of_range_touches_nothing(arch):
    slots = ti.field(int, 4)

    @ti.kernel
    def stray(i: int):
        ti.atomic_exchange(slots[i], 3)

    with pytest.raises(Exception, match="slots"):
        stray(4)
        ti.sync()
    assert not slots.to_numpy().any()
