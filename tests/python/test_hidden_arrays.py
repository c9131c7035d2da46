"""Ndarrays that a kernel finds in objects, and dataclasses as parameters."""

import dataclasses
import gc
import weakref
from typing import Final

import numpy as np
import pytest

import taichi_like as ti


@ti.data_oriented
class Rod:
    def __init__(self, length):
        self.heat = ti.ndarray(float, length, fill=1)
        self.next = ti.ndarray(float, length)

    @ti.kernel
    def warm(self):
        for i in self.heat:
            self.next[i] = self.heat[i] + i + self.heat.shape[0]


def test_a_class_of_ndarrays_compiles_once_for_all_its_sizes(arch, translations):
    for length in (3, 70, 1):
        rod = Rod(length)
        rod.warm()
        np.testing.assert_array_equal(rod.next.to_numpy(), 1 + np.arange(length) + length)
    assert translations["warm"] == 1


def test_swapped_and_replaced_members_are_seen(arch, translations):
    rod = Rod(4)
    rod.warm()
    rod.heat, rod.next = rod.next, rod.heat
    rod.warm()
    assert rod.next.to_numpy().tolist() == [9, 11, 13, 15] and translations["warm"] == 1
    rod.heat = ti.ndarray(ti.i8, 4, fill=-3)
    rod.warm()
    assert rod.next.to_numpy().tolist() == [1, 2, 3, 4] and translations["warm"] == 2


def test_one_array_under_two_names_is_not_assumed_again(arch):
    one, other = Rod(3), Rod(3)
    one.next = one.heat
    for rod in (one, other, one):
        rod.warm()
    assert one.heat.to_numpy().tolist() == [7, 9, 11]
    assert other.heat.to_numpy().tolist() == [1, 1, 1]
    assert other.next.to_numpy().tolist() == [4, 5, 6]


def test_two_arrays_that_later_turn_out_to_be_one_keep_their_order(arch):
    @ti.kernel
    def chain(rod: ti.template()):
        for i in rod.heat:
            rod.heat[i] = 2
            rod.next[i] = 5
            rod.next[i] += rod.heat[i]

    rod = Rod(40)
    chain(rod)
    assert (rod.next.to_numpy() == 7).all()
    rod.next = rod.heat
    chain(rod)
    assert (rod.next.to_numpy() == 10).all()


def test_a_kernel_does_not_keep_the_arrays_that_it_found(arch):
    rod = Rod(5)
    rod.warm()
    watched = weakref.ref(rod.heat)
    del rod
    gc.collect()
    assert watched() is None


def test_a_global_ndarray_and_a_list_of_them(arch):
    total, parts = ti.ndarray(int, ()), [ti.ndarray(int, n, fill=n) for n in (2, 3)]

    @ti.kernel
    def add_up():
        for part in ti.static(parts):
            for i in part:
                total[None] += part[i]

    add_up()
    parts[0] = ti.ndarray(int, 10, fill=1)
    add_up()
    assert total[None] == 4 + 9 + 10 + 9


def test_a_shape_that_must_be_static_becomes_a_constant(arch):
    @ti.kernel
    def unrolled(rod: ti.template()) -> float:
        total = 0.0
        for i in ti.static(range(rod.heat.shape[0])):
            total += rod.heat[i]
        return total

    assert [unrolled(Rod(length)) for length in (2, 5, 2)] == [2, 5, 2]


def test_a_stray_write_names_the_member(arch):
    @ti.kernel
    def overrun(rod: ti.template()):
        rod.heat[rod.heat.shape[0]] = 1

    with pytest.raises(Exception, match=r"rod\.heat"):
        overrun(Rod(3))
        ti.sync()


@dataclasses.dataclass
class Forces:
    gravity: float
    wind: ti.types.vector(2, float)


@dataclasses.dataclass(frozen=True)
class Swarm:
    position: ti.types.NDArray[ti.math.vec2, 1]
    mass: ti.Tensor
    forces: Forces
    rounds: Final[int] = 1
    drag: ti.types.ndarray(float, 1) | None = None


@ti.func
def pull(forces: Forces, mass):
    return forces.wind / mass - ti.Vector([0, forces.gravity])


@ti.kernel
def drift(swarm: Swarm, dt: float) -> None:
    for i in swarm.position:
        for _ in ti.static(range(swarm.rounds)):
            swarm.position[i] += dt * pull(swarm.forces, swarm.mass[i])
        if ti.static(swarm.drag is not None):
            swarm.position[i] *= swarm.drag[i]


def swarm_of(count, gravity, mass=None, **more):
    mass = ti.ndarray(float, count, fill=2) if mass is None else mass
    return Swarm(
        ti.Vector.ndarray(2, float, count), mass, Forces(gravity, ti.Vector([4, 0])), **more
    )


def test_the_numbers_of_a_dataclass_are_run_time_values(arch, translations):
    for count, gravity in [(3, 1.0), (9, 2.5), (1, 7.0)]:
        swarm = swarm_of(count, gravity)
        drift(swarm, 2)
        assert swarm.position.to_numpy().tolist() == [[4, -2 * gravity]] * count
    assert translations["drift"] == 1


def test_final_optional_and_field_members_specialise(arch):
    swarms = [
        swarm_of(2, 1, rounds=3),
        swarm_of(2, 1, drag=ti.ndarray(float, 2, fill=0.5)),
        swarm_of(2, 1, mass=ti.field(float, 2, fill=1)),
        swarm_of(2, 1),
    ]
    for swarm in swarms:
        drift(swarm, 1)
    assert [s.position[1].to_list() for s in swarms] == [[6, -3], [1, -0.5], [4, -1], [2, -1]]


def test_numpy_arrays_serve_as_members(arch):
    for count in (2, 5):
        points = np.zeros((count, 2), np.float32)
        drift(Swarm(points, np.full(count, 4, np.float32), Forces(1, ti.Vector([4, 0]))), 1)
        assert points.tolist() == [[1, -1]] * count


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda s: dataclasses.replace(s, position=ti.ndarray(float, 2)), "position"),
        (lambda s: dataclasses.replace(s, forces=Forces("low", s.forces.wind)), "gravity"),
    ],
)
def test_a_member_that_does_not_suit_its_annotation_is_named(arch, change, named):
    good = swarm_of(2, 1)
    drift(good, 1)
    with pytest.raises(Exception, match=named):
        drift(change(good), 1)
    assert good.position[0].to_list() == [2, -1]


def test_mistakes_with_members_name_their_remedies(arch):
    @ti.kernel
    def slow_down(swarm: Swarm):
        swarm.drag[0] = 1

    rod = Rod(2)
    rod.heat = np.zeros(2, np.float32)
    for use, remedy in [
        (lambda: slow_down(swarm_of(2, 1)), "is not None"),
        (lambda: drift(Swarm, 1), "instance"),
        (lambda: drift(swarm_of(2, 1, mass=[1, 2]), 1), r"'swarm\.mass'.* a field, "),
        (rod.warm, "ti.ndarray"),
        (lambda: ti.Tensor(float, 2), "ti.tensor"),
    ]:
        with pytest.raises(Exception, match=remedy):
            use()


def test_only_the_touched_arrays_are_passed(arch):
    names = [f"a{k}" for k in range(2000)]
    Many = dataclasses.make_dataclass("Many", [(name, ti.Tensor) for name in names])
    # An argument of this kind would be refused.
    many = Many(**{**dict.fromkeys(names, "unused"), "a7": ti.ndarray(int, 3)})

    @ti.kernel
    def touch(many: Many):
        many.a7[1] = 5

    touch(many)
    assert many.a7.to_numpy().tolist() == [0, 5, 0]


def test_an_optional_array(arch):
    @ti.kernel
    def weigh(values: ti.types.ndarray(), weights: ti.types.ndarray() | None) -> int:
        total = 0
        for i in values:
            if ti.static(weights is None):
                total += values[i]
            else:
                total += values[i] * weights[i]
        return total

    values = np.arange(4, dtype=np.int32)
    assert [weigh(values, weights) for weights in (None, values, None)] == [6, 14, 6]


def test_gradients_flow_through_members(arch):
    @dataclasses.dataclass
    class Spring:
        length: ti.Tensor
        energy: ti.Tensor
        stiffness: float

    @ti.kernel
    def store_energy(spring: Spring):
        for i in spring.length:
            spring.energy[None] += spring.stiffness * spring.length[i] ** 2 / 2

    for count, stiffness in [(3, 2.0), (5, 3.0)]:
        length = ti.ndarray(float, count, needs_grad=True, fill=4)
        spring = Spring(length, ti.ndarray(float, (), needs_grad=True), stiffness)
        with ti.ad.Tape(spring.energy):
            store_energy(spring)
        assert length.grad.to_numpy().tolist() == [4 * stiffness] * count
        store_energy.grad(spring)
        assert length.grad.to_numpy().tolist() == [8 * stiffness] * count


def test_a_capture_keeps_the_members_that_it_recorded(arch):
    rod = Rod(3)
    with ti.capture() as step:
        rod.warm()
    rod.heat.fill(10)
    step.replay()
    assert rod.next.to_numpy().tolist() == [13, 14, 15]
