"""Fields and ndarrays pickle and deep-copy, with their layouts."""

import copy
import gc
import pickle

import numpy as np
import pytest
from sparse_layouts import LAYOUTS, contents, make
from test_checkpoints import DENSE, randomise

import taichi_like as ti


@pytest.fixture(params=["pickle", "deepcopy"])
def clone(request):
    return copy.deepcopy if request.param == "deepcopy" else lambda x: pickle.loads(pickle.dumps(x))


@pytest.mark.parametrize("name", DENSE)
def test_a_dense_copy_has_the_bits_and_its_own_memory(arch, clone, name):
    original = randomise(DENSE[name]())
    wanted, twin = original.to_numpy().tobytes(), clone(original)
    original.fill(0)
    assert twin.to_numpy().tobytes() == wanted
    assert (type(twin), repr(twin)) == (type(original), repr(original))
    assert twin._lowest_index() == original._lowest_index()
    assert ti._core.strides_of(twin._storage) == ti._core.strides_of(original._storage)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_sparse_copy_has_the_active_cells(arch, clone, layout):
    original = make(layout, 1)
    wanted, twin = contents(original), clone(original)
    original.fill(9)
    assert contents(twin) == wanted


@ti.dataclass
class Body:
    mass: float
    velocity: ti.math.vec2

    @ti.func
    def momentum(self):
        return self.mass * self.velocity


@ti.func
def twice(x):
    return 2 * x


@ti.data_oriented
class World:
    def __init__(self):
        self.bodies = Body.field(shape=3, needs_grad=True)
        self.mass, self.speed = self.bodies.mass, self.bodies.velocity.get_scalar_field(0)
        self.count, self.heat = ti.field(int), ti.field(float)
        self.blocks = ti.root.pointer(ti.i, 4)
        self.blocks.dense(ti.i, 2).place(self.count, self.heat, self.heat.grad)
        self.tags = ti.Struct.field({"a": int, "b": ti.types.struct(c=ti.math.mat2)}, shape=2)
        self.measure, self.kernel, self.func = self.total, World.total, twice
        self.weights = ti.ndarray(float, 2, needs_grad=True)

    @ti.kernel
    def total(self) -> float:
        total = 0.0
        for i in self.bodies:
            total += self.bodies[i].momentum().x
        for i in self.count:
            total += self.heat[i] + 100
        return total


def test_an_object_keeps_what_its_parts_share(arch, clone):
    world = World()
    world.mass[1], world.speed[1], world.heat[5], world.tags[1].b.c[1, 0] = 2, 3, 4, 5
    world.mass.grad[2], world.heat.grad[4], world.weights.grad[1] = 6, 7, 8
    assert world.total() == 210
    twin = clone(world)
    assert twin.total() == 210 and twin.tags[1].b.c[1, 0] == 5
    assert (twin.bodies.grad[2].mass, twin.heat.grad[4], twin.weights.grad[1]) == (6, 7, 8)
    twin.blocks.deactivate_all()
    twin.mass[1], twin.speed[1] = 10, 5
    assert (twin.measure(), twin.kernel(world), twin.func) == (50, 210, twice)


def test_a_copy_can_be_differentiated(arch, clone):
    x, loss = clone((ti.field(float, 2, needs_grad=True), ti.field(float, (), needs_grad=True)))

    @ti.kernel
    def triple():
        for i in x:
            loss[None] += 3 * x[i]

    with ti.ad.Tape(loss):
        triple()
    assert x.grad.to_numpy().tolist() == [3, 3]


def test_a_shallow_copy_shares_the_memory(arch):
    for original in (ti.field(float, 2), ti.ndarray(float, 2)):
        copy.copy(original)[1] = 4
        assert original[1] == 4


def test_copies_free_their_memory(arch, clone):
    originals = ti.field(float, 1000), make("pointer", 1)
    clone(originals)
    gc.collect()
    before = ti.memory_stats().in_use_bytes
    for _ in range(3):
        clone(originals)
    gc.collect()
    assert ti.memory_stats().in_use_bytes == before


def test_a_pickle_outlives_its_context_and_changes_arch(arch):
    data = pickle.dumps((randomise(DENSE["apart"]()), make("lists", 1)))
    ti.init(ti.cpu)
    dense, lists = pickle.loads(data)
    np.testing.assert_array_equal(dense.to_numpy(), randomise(DENSE["apart"]()).to_numpy())
    assert contents(lists) == contents(make("lists", 1))
    assert b"taichi_like." not in data.replace(b"taichi_like.json", b"")  # no private name


def test_what_cannot_be_pickled_says_why(arch):
    @ti.dataclass
    class Local:
        a: float

        @ti.func
        def twice(self):
            return 2 * self.a

    with pytest.raises(pickle.PicklingError, match="top level of a module"):
        pickle.dumps(Local.field(shape=1))
    assert copy.deepcopy(Local.field(shape=1)).shape == (1,)
    builder, x = ti.FieldsBuilder(), ti.field(float)
    builder.dense(ti.i, 2).place(x)
    builder.finalize().destroy()
    with pytest.raises(ti.TaichiRuntimeError, match="destroyed"):
        pickle.dumps(x)


def test_a_matrix_builder_keeps_its_triplets(arch, tmp_path):
    @ti.kernel
    def add(builder: ti.types.sparse_matrix_builder()):
        builder[1, 0] += 3

    first, loaded = (ti.linalg.SparseMatrixBuilder(2, 2, 4) for _ in range(2))
    add(first)
    ti.save(tmp_path / "run.npz", {"builder": first})
    ti.load(tmp_path / "run.npz", {"builder": loaded})
    for builder in (pickle.loads(pickle.dumps(first)), copy.deepcopy(first), loaded):
        add(builder)
        assert builder.build()[1, 0] == 6
