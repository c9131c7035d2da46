"""The corners of funcs in which programs have come to rely on Taichi's exact behaviour."""

import functools

import numpy as np

import taichi_like as ti
from taichi_like.math import ivec2, vec2


@ti.dataclass
class Counter:
    count: int

    @ti.func
    def step(this):
        this.count += 1
        return this.count


def test_a_result_annotation_converts_only_to_a_scalar_type(arch):
    @ti.func
    def truncated(x) -> int:
        return x

    @ti.func
    def untouched(x) -> ivec2:
        return x

    @ti.kernel
    def run(x: vec2) -> tuple[vec2, vec2, float]:
        return truncated(x), untouched(x), untouched(x[0])

    whole, same, scalar = run([1.5, 2.5])
    assert (whole.to_list(), same.to_list(), scalar) == ([1, 2], [1.5, 2.5], 1.5)


def test_a_vector_type_converts_parts_but_not_a_whole_vector(arch):
    @ti.kernel
    def run(x: vec2) -> tuple[vec2, vec2]:
        return ivec2(x.x, x.y), ivec2(x)

    assert [part.to_list() for part in run([1.5, 2.5])] == [[1, 2], [1.5, 2.5]]


def test_a_returned_element_can_be_changed_but_is_otherwise_a_copy(arch):
    @ti.data_oriented
    class Ring:
        def __init__(self):
            self.slots = Counter.field(shape=3)

        @ti.func
        def __getitem__(self, i):
            return self.slots[i % 3]

        @ti.func
        def count(self, i):
            return self[i].count

        @ti.kernel
        def run(self) -> ivec2:
            self[3].count = 10
            ti.atomic_add(self.count(4), 20)
            kept = self[5]
            kept.step()
            return [self[5].step(), self[5].step()]

    ring = Ring()
    assert ring.run().to_list() == [1, 2]
    assert ring.slots.count.to_numpy().tolist() == [10, 20, 2]


def test_methods_change_temporaries_and_struct_arguments(arch):
    @ti.kernel
    def run(given: Counter) -> ivec2:
        given.step()
        return [Counter(4).step(), given.count]

    mine = Counter(7)
    assert run(mine).to_list() == [5, 8]
    assert mine.count == 7


def test_methods_can_be_given_to_a_struct_type(arch):
    @ti.func
    def doubled(self):
        return 2 * self.size

    box = ti.types.struct(size=int, __struct_methods={"doubled": doubled})

    @ti.kernel
    def run() -> int:
        return box(4).doubled()

    assert run() == 8


def test_a_comprehension_hands_variables_to_a_func_by_reference(arch):
    @ti.func
    def doubled(value: ti.template()):
        value *= 2
        return value

    @ti.kernel
    def run() -> tuple[int, int, int]:
        low = 3
        high = 5
        results = [doubled(each) for each in (low, high)]
        return low, high, results[0] + results[1]

    assert run() == (6, 10, 16)


def test_a_wrapper_runs_in_python_and_is_left_out_of_compiled_code(arch):
    def negated(function):
        @functools.wraps(function)
        def wrapper(x):
            return -function(x)

        return wrapper

    @ti.pyfunc
    @negated
    def successor(x):
        return x + 1

    @negated
    @ti.kernel
    @negated
    def run(x: int) -> int:
        return 10 * successor(x)

    assert (successor(4), run(4)) == (-5, -50)


def test_a_chain_of_comparisons_stops_at_the_first_that_fails(arch):
    limits = ti.field(int, 4)
    limits.fill(2)
    calls = ti.field(int, ())

    @ti.func
    def limit(i):
        calls[None] += 1
        return limits[i]

    @ti.kernel
    def is_below(i: int) -> int:
        return 0 <= i < limits.shape[0] > limit(i) > i

    @ti.kernel
    def is_between(i: int) -> tuple[ivec2, ivec2]:
        return 0 <= i < ivec2(1, 3), ivec2(0, 2) <= i < limits[0]

    assert [is_below(i) for i in (-(2**30), 1, 3, 2**30)] == [0, 1, 0, 0]
    assert calls[None] == 2
    assert [part.to_list() for part in is_between(1)] == [[0, 1], [1, 0]]
    assert [part.to_list() for part in is_between(-1)] == [[0, 0], [0, 0]]


def test_a_choice_among_python_values_is_a_python_value(arch, capfd):
    @ti.kernel
    def run(is_flat: ti.template()) -> tuple[int, int, ti.f64]:
        print("flat" if is_flat else "solid")
        cells = 0
        for _ in ti.grouped(ti.ndrange(*((4, 4) if is_flat else (4, 4, 4)))):
            cells += 1
        axes = ti.Vector.one(int, 2 if is_flat else 3).sum()
        return axes, cells, ti.f64(0.1 if is_flat else 1.0)

    assert (run(True), run(False)) == ((2, 16, 0.1), (3, 64, 1.0))
    ti.sync()
    assert capfd.readouterr().out.splitlines()[-2:] == ["flat", "solid"]


def test_the_side_that_a_constant_rules_out_gives_only_its_type_and_shape(arch):
    calls = ti.field(int, ())

    @ti.func
    def counted():
        calls[None] += 1
        return vec2(7, 8)

    @ti.kernel
    def run(is_used: ti.template()) -> vec2:
        value = counted() if is_used else 1
        value += 0.5
        return value

    assert (run(False).to_list(), calls[None]) == ([1.5, 1.5], 0)
    assert (run(True).to_list(), calls[None]) == ([7.5, 8.5], 1)


def test_logic_on_a_constant_and_a_vector_gives_a_truth_for_each_entry(arch):
    @ti.kernel
    def run(v: ivec2, flag: ti.template()) -> tuple[ivec2, ivec2, ivec2]:
        return flag and v, not flag or v, 3 < flag < v

    assert [part.to_list() for part in run([4, 0], 1)] == [[1, 0], [1, 0], [0, 0]]


def test_a_func_in_the_index_of_a_target_gives_the_value_at_its_return(arch):
    counter, table = ti.field(int, ()), ti.field(int, (8, 8))

    @ti.func
    def draw():
        counter[None] += 1
        return counter[None]

    @ti.func
    def two_digits():
        return vec2(10, 0) * draw() + draw()

    @ti.kernel
    def mark() -> float:
        table[draw(), draw()] = 1
        table[draw(), draw()] += 2
        ti.atomic_add(table[draw(), draw()], 3)
        return two_digits().sum()

    assert mark() == 70 + 2 * 8
    assert [table[1, 2], table[3, 4], table[5, 6]] == [1, 2, 3]


def test_an_array_without_axes_is_a_number(arch):
    limit = np.where(True, 2.5, 0)

    @ti.func
    def doubled(value):
        value *= 2
        return value

    @ti.kernel
    def total() -> float:
        first, second = limit, 1
        first += second
        return first + doubled(limit)

    assert total() == 8.5
