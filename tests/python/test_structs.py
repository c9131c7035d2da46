import collections
import copy
import fractions
import types

import numpy as np
import pytest

import taichi_like as ti
from taichi_like.math import vec2


@ti.dataclass
class Disc:
    centre: vec2
    radius: float

    @ti.func
    def grow(self, amount):
        self.radius += amount

    @ti.pyfunc
    def reach(self):
        return self.centre.norm() + self.radius


Body = ti.types.struct(shape=Disc, tag=ti.i16, mass=ti.f64)


@pytest.mark.parametrize("layout", list(ti.Layout))
def test_a_field_of_nested_structs(arch, layout):
    bodies = Body.field(shape=40, layout=layout)

    @ti.kernel
    def make():
        for i in bodies:
            bodies[i] = Body(Disc([3, 4], i), tag=i + 0.7)
            bodies[i].shape.grow(0.5)
            bodies.mass[i] = bodies[i].shape.reach()

    make()
    arrays = bodies.to_numpy()
    np.testing.assert_array_equal(arrays["tag"], np.arange(40))
    np.testing.assert_allclose(arrays["mass"], np.arange(40) + 5.5, rtol=1e-6)
    assert arrays["shape"]["centre"].tolist() == [[3, 4]] * 40
    other = Body.field(shape=40)
    other.from_numpy(arrays)
    assert other[7].to_dict() == bodies[7].to_dict()


def test_python_reads_and_writes_elements_in_place(arch):
    discs = Disc.field()
    ti.root.dense(ti.i, 3).place(discs)
    discs[0] = Disc(centre=[6, 8], radius=1)
    discs[1] = {"radius": 2, "centre": [0, 1]}
    view = discs[2]
    kept = copy.deepcopy(view)
    view.centre.y = 7
    view.radius = 3
    assert [discs[i].reach() for i in range(3)] == [11, 3, 10]
    assert kept.radius == 0
    with pytest.raises(IndexError):
        discs[3]


def test_assignment_and_calls_copy(arch):
    @ti.func
    def grown(disc: Disc):
        disc.grow(10)
        return disc

    @ti.kernel
    def radii() -> ti.math.vec4:
        a = Disc(radius=1)
        b = a
        b.radius = 2
        c = grown(a)
        a, b = b, a
        d: Disc = ti.Struct(radius=4, centre=[0, 0])
        return [a.radius, b.radius, c.radius, d.reach()]

    assert radii().to_list() == [2, 1, 11, 4]


def test_structs_go_in_and_out_of_kernels(arch):
    @ti.func
    def larger(a, b):
        if a.radius > b.radius:
            return a
        return b

    @ti.kernel
    def pick(body: Body, other: Disc) -> tuple[Body, int]:
        return Body(larger(body.shape, other), body.tag + 1, body.mass), 9

    for radius, expected in ((1, 2), (3, 3)):
        body, number = pick(Body(Disc(0, radius), 4, 0.1), Disc(0, 2))
        assert (body.shape.reach(), body.tag, body.mass, number) == (expected, 5, 0.1, 9)
    assert isinstance(body, Body)
    assert not isinstance(body, Disc)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="'other' of pick takes Disc"):
        pick(body, body)


def test_members_may_be_named_like_attributes(arch):
    odd = ti.Struct(keys=1, items=2)
    assert (odd.keys, odd.items, odd.entries) == (1, 2, {"keys": 1, "items": 2})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Disc(size=1), "'size' is unknown"),
        (lambda: Disc(1, 2, 3), "3 are given"),
        (lambda: Disc(radius=[1, 2]), "takes a scalar"),
        (lambda: Disc.cast(ti.Struct(radius=1)), "members centre, radius"),
        (lambda: Disc().colour, "no member 'colour'"),
    ],
)
def test_mistakes_are_explained_in_both_scopes(arch, mistake, message):
    @ti.kernel
    def build():
        mistake()

    for action in (mistake, build):
        with pytest.raises((ti.TaichiCompilationError, AttributeError), match=message):
            action()


def test_python_assigns_a_copy_to_a_member_and_keeps_its_type(arch):
    Scene = ti.types.struct(disc=Disc)
    centres = vec2.field(1)
    disc, scene, plain = Disc(), Scene(), ti.Struct(centre=[0.0, 0.0])
    disc.centre = plain.centre = centres[0]
    scene.disc = disc
    centres[0] = [7, 7]
    disc.radius = 3
    assert disc.centre.to_list() == plain.centre.to_list() == [0, 0] and scene.disc.radius == 0

    disc.centre = plain.centre = [1, 2]
    scene.disc = {"centre": [1, 2], "radius": 1}
    for struct in (disc, plain, scene.disc):
        struct.centre.x = 0.5
        assert struct.centre.to_list() == [0.5, 2]
    assert scene.disc.reach() == pytest.approx(4.25**0.5 + 1)
    with pytest.raises(ti.TaichiSyntaxError, match="takes 2 entries, not 0"):
        disc.centre = []


def test_python_sets_a_property_through_its_setter(arch):
    @ti.dataclass
    class Ball:
        radius: float

        @property
        def width(self):
            return 2 * self.radius

        @width.setter
        def width(self, value):
            self.radius = value / 2

    for ball in (Ball(1), Ball.field(shape=1)[0]):
        ball.width = 10
        assert (ball.radius, ball.width) == (5, 10)


def test_a_funcs_parameter_of_a_struct_type_takes_a_whole_field_too(arch):
    discs = Disc.field(shape=2)
    discs[1].radius = 3

    @ti.func
    def radius_of(many: Disc, i):
        return many[i].radius

    @ti.kernel
    def second() -> float:
        return radius_of(discs, 1)

    assert second() == 3


def test_other_libraries_numbers_and_texts_are_converted(arch):
    half, discs = fractions.Fraction(1, 2), Disc.field(shape=2)
    discs[0] = Disc(centre=ti.math.vec2(["1.5", "-2"]), radius=np.array(3))
    discs[1] = Disc(centre=[half, 1], radius="0.25")
    discs[1].radius += half
    discs.radius[0] = half
    assert discs.centre.to_numpy().tolist() == [[1.5, -2], [0.5, 1]]
    assert discs.radius.to_numpy().tolist() == [0.5, 0.75]


@pytest.mark.parametrize(
    "name", ["parent", "grad", "field", "_type", "_owner", "_first", "_fields", "_get", "_names"]
)
def test_a_member_can_have_a_name_that_structs_or_fields_use(arch, name):
    node = ti.types.struct(mass=float, **{name: int})
    nodes = node.field()
    ti.root.dynamic(ti.i, 8).place(nodes)

    @ti.kernel
    def extend(first: node) -> int:
        nodes.append(first)
        copy = nodes[0]
        return getattr(copy, name) + getattr(nodes, name)[0]

    assert extend(node(**{name: 3})) == 6
    setattr(nodes[0], name, 5)
    assert getattr(nodes[0], name) == getattr(nodes, name)[0] == 5


def test_a_struct_field_is_restored_from_any_mapping(arch, tmp_path):
    bodies = ti.Struct.field({"mass": float, "spin": ti.types.struct(axis=ti.math.vec2)}, shape=2)
    bodies[1] = types.MappingProxyType({"mass": 4, "spin": collections.UserDict(axis=[1, 2])})
    saved = bodies.to_numpy()
    np.savez(tmp_path / "members.npz", **saved)
    np.savez(tmp_path / "flat.npz", **saved["spin"])
    np.save(tmp_path / "whole.npy", saved)
    with (
        np.load(tmp_path / "members.npz", allow_pickle=True) as members,
        np.load(tmp_path / "flat.npz") as flat,
    ):
        whole = np.load(tmp_path / "whole.npy", allow_pickle=True)
        for source in members, whole, collections.ChainMap({"spin": flat}, saved):
            bodies.fill(0)
            bodies.from_numpy(source)
            assert bodies[1].to_dict() == {"mass": 4, "spin": {"axis": [1, 2]}}
        with pytest.raises(TypeError, match="for mass, spin, not for axis"):
            bodies.from_numpy(flat)
    with pytest.raises(TypeError, match="needs a dict of arrays"):
        bodies.from_numpy(("mass", "spin"))


def test_a_dataclass_has_the_members_and_methods_of_its_bases(arch):
    @ti.dataclass
    class Body:
        mass: float

        @ti.func
        def weight(self):
            return 10 * self.mass

        @ti.func
        def force(self):
            return self.weight()

    @ti.dataclass
    class Ion(Body):
        charge: int

        @ti.func
        def weight(self):
            return Body.weight(self) + self.charge

    @ti.dataclass
    class Top(Body):
        mass: ti.f64

    @ti.dataclass
    class All(Ion, Top, ti.types.struct(name=int)):
        pass

    assert All.members == {"name": int, "mass": ti.f64, "charge": int}
    assert list(Body.members) == ["mass"] and Ion(2, 3).to_dict() == {"mass": 2, "charge": 3}
    ions = All.field(shape=1)
    ions[0] = All(mass=2, charge=3)

    @ti.kernel
    def forces() -> ti.math.vec2:
        return [ions[0].force(), Body(2).force()]

    assert forces().to_list() == [23, 20]
