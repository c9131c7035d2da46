"""Sparse layouts: what is active, and where its memory comes from."""

import contextlib
import itertools
import math
import random

import numpy as np
import pytest
from loops import LANES, WITHOUT_MASK_REGISTERS

import taichi_like as ti

LAYOUTS = {
    "pointer": [("pointer", (5, 6))],
    "blocks": [("pointer", (6, 5)), ("dense", (4, 8))],
    "two pointers": [("pointer", (3, 4)), ("pointer", (4, 2)), ("dense", (2, 3))],
    "masks": [("bitmasked", (4, 3)), ("dense", (1, 3)), ("bitmasked", (5, 8))],
    "masked blocks": [("dense", (2, 1)), ("pointer", (3, 7)), ("bitmasked", (4, 4))],
    "masked pointers": [("bitmasked", (3, 3)), ("pointer", (2, 3)), ("dense", (4, 4))],
}


@ti.kernel
def count(source: ti.template()) -> int:
    total = 0
    for _ in ti.grouped(source):
        total += 1
    return total


class Model:
    """Dictionaries that follow a layout."""

    def __init__(self, levels, shape):
        self.levels, self.values = levels, {}
        self.spans = [
            np.array(shape) // np.prod([sizes for _, sizes in levels[: k + 1]], axis=0)
            for k in range(len(levels))
        ]
        self.active = {k: set() for k, (kind, _) in enumerate(levels) if kind != "dense"}

    def activate(self, cell, depth):
        for k, cells in self.active.items():
            if k <= depth:
                cells.add(tuple(cell // self.spans[k]))

    def add(self, cell, amount):
        self.activate(cell, len(self.levels))
        self.values[tuple(cell)] = self.values.get(tuple(cell), 0) + amount

    def deactivate(self, cell, depth):
        def is_inside(first):
            return (first // self.spans[depth] == cell // self.spans[depth]).all()

        self.values = {at: v for at, v in self.values.items() if not is_inside(np.array(at))}
        for k, cells in self.active.items():
            if k >= depth:
                cells -= {at for at in cells if is_inside(at * self.spans[k])}

    def is_active(self, cell):
        return all(tuple(cell // self.spans[k]) in cells for k, cells in self.active.items())


@pytest.mark.parametrize("name", LAYOUTS)
def test_random_parallel_changes_match_a_dictionary(arch, name):
    x, mass = ti.Vector.field(3, ti.i32), ti.field(ti.i32)
    nodes = [ti.root]
    for kind, sizes in LAYOUTS[name]:
        nodes.append(getattr(nodes[-1], kind)(ti.ij, sizes))
    nodes.pop(0)
    nodes[-1].place(x, mass)
    cursor, seen = ti.field(ti.i32, ()), ti.field(ti.i32, x.shape)
    cells_type = ti.types.ndarray(ti.math.ivec2, 1)

    @ti.kernel
    def add(cells: cells_type, unforeseen: ti.template()):
        for k in cells:
            chosen = k
            if ti.static(unforeseen):
                chosen = ti.atomic_add(cursor[None], 1) % cells.shape[0]
            x[cells[chosen]].y += chosen + 1
            mass[cells[chosen]] -= chosen + 1

    @ti.kernel
    def change(cells: cells_type, node: ti.template(), action: ti.template()):
        for k in cells:
            action(node, ti.rescale_index(x, node, cells[k]))

    @ti.kernel
    def survey():
        for i, j in seen:
            seen[i, j] = 10 * ti.is_active(x.parent(), [i, j])
        for i, j in x:
            seen[i, j] += 1

    model, chance = Model(LAYOUTS[name], x.shape), np.random.default_rng(len(name))
    for _ in range(25):
        action = chance.choice(["add", "unforeseen", "activate", "deactivate", "deactivate", "all"])
        depth = chance.choice(list(model.active))
        cells = chance.integers(0, x.shape, (chance.choice([3, 40, 2000]), 2), np.int32)
        if action in ("add", "unforeseen"):
            add(cells, bool(action == "unforeseen"))
            for k, cell in enumerate(cells):
                model.add(cell, k + 1)
        elif action == "all":
            nodes[depth].deactivate_all()
            model.values = {}
            model.active |= {k: set() for k in model.active if k >= depth}
        else:
            change(cells[:40], nodes[depth], getattr(ti, action))
            for cell in cells[:40]:
                getattr(model, action)(cell, depth)
        expected, active = np.zeros(x.shape, int), np.zeros(x.shape, int)
        for at in np.ndindex(x.shape):
            expected[at], active[at] = model.values.get(at, 0), model.is_active(np.array(at))
        survey()
        np.testing.assert_array_equal(seen.to_numpy(), 11 * active)
        np.testing.assert_array_equal(x.to_numpy(), expected[..., None] * [0, 1, 0])
        np.testing.assert_array_equal(mass.to_numpy(), -expected)


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_loop_visits_the_cells_that_were_active_when_it_began(arch, name, serial):
    x, node = ti.field(ti.i32), ti.root
    for kind, sizes in LAYOUTS[name]:
        node = getattr(node, kind)(ti.ij, sizes)
        if kind != "dense":
            deepest = node
    node.place(x)
    top, seen = x.parent(len(LAYOUTS[name])), ti.field(ti.i32, x.shape)
    rows, columns = x.shape

    @ti.kernel
    def visit(action: ti.template()):
        for i, j in seen:
            seen[i, j] = 10 * ti.is_active(x.parent(), [i, j])
        ti.loop_config(serialize=serial)
        for i, j in x:
            seen[i, j] += 1
            if ti.static(action is None):
                x[(i + 1) % rows, (j + 3) % columns] = 1
            else:
                ti.deactivate(action, ti.rescale_index(x, action, [i, (j + 1) % columns]))

    for action in (None, deepest, deepest if name == "masked blocks" else top):
        x[0, 0] = x[1, 1] = 1
        for step in (None, action):
            before = count(x)
            visit(step)
            assert set(np.unique(seen.to_numpy())) == {0, 11}
            assert seen.to_numpy().sum() == 11 * before


def test_a_loop_over_lists_visits_what_they_held_when_it_began(arch):
    x = ti.field(ti.i32)
    ti.root.pointer(ti.i, 4).dynamic(ti.j, 1000, 32).place(x)

    @ti.kernel
    def double():
        for i, j in x:
            x[i].append(x[i, j] + 1)

    @ti.kernel
    def drain() -> int:
        total = 0
        for i, _ in x:
            total += 1
            x[i].deactivate()
        return total

    x[2, 0] = 1
    for _ in range(6):
        double()
    assert np.bincount(x.to_numpy()[2]).tolist() == [1000 - 64, 1, 6, 15, 20, 15, 6, 1]
    assert (drain(), drain()) == (64, 0)


def test_lists_under_pointers_match_a_dictionary(arch):
    members = ti.field(ti.i32)
    cells = ti.root.pointer(ti.i, 40)
    cells.dynamic(ti.j, 3000, chunk_size=8).place(members)
    lengths = ti.field(ti.i32, 40)

    @ti.kernel
    def push(owners: ti.types.ndarray(), first: int):
        for k in owners:
            members[owners[k]].append(first + k)

    @ti.kernel
    def drop(emptied: int, removed: int):
        members[emptied].deactivate()
        ti.deactivate(cells, removed)
        for i in lengths:
            lengths[i] = members[i].length()

    chance, model = random.Random(5), [[] for _ in range(40)]
    for first in range(1, 12_000, 1000):
        owners = np.array(chance.choices(range(40), range(40), k=1000), np.int32)
        push(owners, first)
        for k, owner in enumerate(owners):
            model[owner].append(first + k)
        emptied, removed = chance.sample(range(40), 2)
        drop(emptied, removed)
        model[emptied], model[removed] = [], []
        assert lengths.to_numpy().tolist() == list(map(len, model))
        assert [sorted(row[row != 0]) for row in members.to_numpy()] == model
        assert count(members) == sum(map(len, model))


def test_a_full_list_stays_as_it_is(arch):
    x = ti.field(ti.i32)
    ti.root.dynamic(ti.i, 10).place(x)

    length = ti.field(int, ())

    @ti.kernel
    def overfill():
        for _ in range(1000):
            x.append(7)
        length[None] = x.length()

    with pytest.raises(ti.TaichiAssertionError, match="full"):
        overfill()
        ti.sync()
    assert length[None] == 10
    assert x.to_numpy().tolist() == [7] * 10


def test_a_stencil_that_straddles_blocks_activates_them_all(arch):
    x = ti.field(ti.f32)
    blocks = ti.root.pointer(ti.ijk, 8)
    blocks.dense(ti.ijk, (4, 2, 1)).place(x, offset=(-16, -8, 0))
    corners = np.random.default_rng(2).integers((-16, -8, 0), (12, 4, 4), (9, 3), np.int32)

    @ti.kernel
    def splat(corners: ti.types.ndarray(ti.math.ivec3, 1)):
        for p in corners:
            for step in ti.static(ti.grouped(ti.ndrange(4, 4, 3))):
                x[corners[p] + step] += 1

    splat(corners)
    expected = np.zeros(x.shape)
    for i, j, k in corners + np.array([16, 8, 0]):
        expected[i : i + 4, j : j + 4, k : k + 3] += 1
    np.testing.assert_array_equal(x.to_numpy(), expected)
    assert count(blocks) == expected.reshape(8, 4, 8, 2, 8).any((1, 3)).sum()


def test_an_address_that_the_loop_changes_is_not_foreseen(arch):
    x, place = ti.field(ti.i32), ti.field(ti.i32, 500)
    ti.root.pointer(ti.i, 1000).dense(ti.i, 4).place(x)

    @ti.kernel
    def hop():
        for p in place:
            for _ in range(p % 3):
                place[p] += 4 * p + 1
                x[place[p]] += 1

    hop()
    hits = [n * (4 * p + 1) for p in range(500) for n in range(1, p % 3 + 1)]
    np.testing.assert_array_equal(x.to_numpy(), np.bincount(hits, minlength=4000))


def test_a_kernel_sees_its_own_changes_in_order(arch):
    x = ti.field(ti.i32)
    blocks = ti.root.pointer(ti.i, 2)
    blocks.dense(ti.i, 4).place(x)

    @ti.kernel
    def churn() -> ti.math.ivec3:
        seen = ti.math.ivec3(0)
        ti.loop_config(serialize=True)
        for k in range(1000):
            seen.x += ti.is_active(blocks, 1) + x[5]
            x[5] += k
            seen.y += ti.is_active(blocks, 1)
            seen.z += x[5]
            ti.deactivate(blocks, 1)
        return seen

    assert list(churn()) == [0, 1000, 499_500]


def test_no_activate_drops_writes_to_inactive_cells(arch):
    x, y = ti.field(ti.i32), ti.field(ti.i32)
    blocks, marks = ti.root.pointer(ti.i, 4), ti.root.bitmasked(ti.i, 8)
    blocks.dense(ti.i, 2).place(x)
    marks.place(y)
    x[2] = y[2] = 10

    @ti.kernel
    def bump():
        ti.no_activate(blocks, marks)
        for i in range(8):
            x[i] += 1
            y[i] += 1

    bump()
    assert x.to_numpy().tolist() == [0, 0, 11, 1, 0, 0, 0, 0]
    assert y.to_numpy().tolist() == [0, 0, 11, 0, 0, 0, 0, 0]
    assert (count(x), ti.sparse.usage(y)) == (2, 1 / 8)


def huge_line(name=""):
    x = ti.field(ti.f32, name=name)
    blocks = ti.root.pointer(ti.i, 1 << 20)
    blocks.dense(ti.i, 1024).place(x)
    return x, blocks


@ti.kernel
def touch(line: ti.template(), first: int, blocks: int):
    for k in range(blocks):
        line[(first + k) * 1024 + k % 1024] += 1


@ti.kernel
def total_of(line: ti.template()) -> float:
    total = 0.0
    for i in line:
        total += line[i]
    return total


@pytest.mark.heavy
def test_memory_follows_the_active_cells_and_freed_blocks_return_zeroed(arch):
    x, blocks = huge_line()
    in_use = set()
    for first in range(0, 200_000, 2000):
        touch(x, first, 2000)
        assert total_of(x) == 2000
        blocks.deactivate_all()
        in_use.add(ti.memory_stats().in_use_bytes)
    assert len(in_use) == 1
    assert in_use.pop() < 32 << 20  # of 4 GiB


@pytest.mark.ti_init(device_memory_GB=0.05)
def test_running_out_names_the_field_and_loses_nothing(arch):
    x, blocks = huge_line("density")
    touch(x, 0, 10)
    with pytest.raises(ti.OutOfMemoryError, match=r"kernel touch.*`density`"):
        touch(x, 100, 100_000)
    assert total_of(x) == 10
    blocks.deactivate_all()
    touch(x, 0, 1000)
    assert total_of(x) == 1000


@pytest.mark.ti_init(device_memory_GB=0.05)
def test_running_out_in_code_that_cannot_run_twice(arch):
    x, _ = huge_line()
    cursor = ti.field(ti.i32, ())

    @ti.kernel
    def deal():
        for _ in range(100_000):
            x[1024 * ti.atomic_add(cursor[None], 1)] = 1

    with pytest.raises(ti.OutOfMemoryError, match=r"writes `x`.*writes to the rest are lost"):
        deal()
    assert total_of(x) == count(x) / 1024 > 1000
    assert x[1024 * 200_000] == 0


@pytest.mark.ti_init(debug=True)
def test_cells_return_after_a_kernel_that_deactivated_them_has_failed(arch):
    x, blocks = ti.field(ti.i32), ti.root.pointer(ti.i, 4)
    blocks.dense(ti.i, 2).place(x)

    @ti.kernel
    def add():
        for i in range(8):
            x[i] += 1

    @ti.kernel
    def fail():
        ti.deactivate(blocks, 0)
        assert x[7] == 0

    add()
    for _ in range(3):
        with pytest.raises(ti.TaichiAssertionError):
            fail()
        add()
    assert x.to_numpy().tolist() == [1, 1, 4, 4, 4, 4, 4, 4]


def test_a_replay_grows_the_pool(arch):
    x, _ = huge_line()
    start = ti.field(ti.i32, ())

    @ti.kernel
    def spread():
        for k in range(100):
            x[1024 * (start[None] + k)] = 1
        start[None] += 100

    with ti.capture() as step:
        spread()
    step.replay(20)
    assert total_of(x) == 2000


@pytest.mark.ti_archs("cpu")
@pytest.mark.ti_init(cpu_simd=WITHOUT_MASK_REGISTERS)
def test_dense_leaves_run_in_lanes(arch):
    x, y = ti.field(ti.f32), ti.field(ti.f32)
    ti.root.pointer(ti.ij, 4).dense(ti.ij, 8).place(x, y)
    for i, j in itertools.product((7, 8, 20), repeat=2):
        x[i, j] = i + 2 * j

    @ti.kernel
    def relax():
        for i, j in x:
            y[i, j] += x[i - 1, j] + x[i, j + 1] - x[i, j]

    relax()
    u, active = x.to_numpy(), np.pad(np.ones((24, 24)), (0, 8))
    np.testing.assert_array_equal(y.to_numpy(), active * (np.roll(u, 1, 0) + np.roll(u, -1, 1) - u))
    assert [loop.lanes for loop in relax.inspect().loops] == [min(LANES, 8)]


def test_a_fill_touches_only_active_cells_and_from_numpy_loses_nothing(arch):
    x, dense = ti.Vector.field(2, ti.f32), ti.Vector.field(2, ti.f32, 6)
    ti.root.pointer(ti.i, 3).dense(ti.i, 2).place(x)
    x[2].y = 5
    x.fill(1)
    assert x.to_numpy().sum(1).tolist() == [0, 0, 2, 2, 0, 0]
    x.from_numpy(np.arange(12).reshape(6, 2))
    dense.fill(9)
    dense.copy_from(x)
    assert dense.to_numpy()[:, 0].tolist() == [0, 2, 4, 6, 8, 10]
    ti.deactivate_all_snodes()
    assert math.fsum(x.to_numpy().flat) == 0


@pytest.mark.parametrize("way", ["plain", "converted", "taped"])
def test_a_copy_reaches_inactive_cells(arch, way):
    source, target = ti.field(ti.i32 if way == "converted" else ti.f32), ti.field(ti.f32)
    ti.root.pointer(ti.ij, 2).dense(ti.i, 2).place(source)
    ti.root.pointer(ti.i, 2).bitmasked(ti.ij, 2).place(target, offset=(-2, 5))
    source[3, 1], target[-2, 5] = 7, 1
    loss = ti.field(ti.f32, (), needs_grad=True)
    with ti.ad.Tape(loss) if way == "taped" else contextlib.nullcontext():
        target.copy_from(source)
    assert target.to_numpy().tolist() == [[0, 0], [0, 0], [0, 0], [0, 7]]
    assert count(target) == 3  # the cell that was active, and the source's two


def test_a_copy_into_one_entry_reaches_inactive_cells(arch):
    source, target = ti.field(ti.i32, 2), ti.Vector.field(2, ti.i32)
    ti.root.pointer(ti.i, 2).place(target)
    source.fill(3)
    target.get_scalar_field(1).copy_from(source)
    assert target.to_numpy().tolist() == [[0, 3], [0, 3]]


def test_a_destroyed_tree_gives_its_memory_back(arch):
    builder, x = ti.FieldsBuilder(), ti.field(ti.f32)
    node = builder.pointer(ti.i, 1 << 20)
    node.dense(ti.i, 1024).place(x)
    tree = builder.finalize()
    touch(x, 0, 2000)
    node.deactivate_all()
    tree.destroy()
    assert ti.memory_stats().in_use_bytes < 1 << 20
    with pytest.raises(RuntimeError, match="destroyed"):
        node.deactivate_all()


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: ti.root.dynamic(ti.ij, 4), "one axis"),
        (lambda: ti.root.dynamic(ti.i, 4, 0), "chunk_size"),
        (lambda: ti.root.dynamic(ti.i, 4).dense(ti.j, 2), "only fields"),
        (lambda: ti.root.dense(ti.j, 4).dynamic(ti.i, 2), "axis of its own"),
        (lambda: ti.root.pointer(ti.ijk, 4096), "add a pointer node above"),
        (lambda: ti.root.pointer(ti.i, 1 << 20).pointer(ti.i, 1 << 20), r"fewer than 2\^31"),
    ],
)
def test_an_impossible_layout_is_refused(arch, build, reason):
    with pytest.raises(ValueError, match=reason):
        build()


def test_misuse_is_explained(arch):
    x, late = ti.field(ti.f32), ti.field(ti.f32)
    blocks = ti.root.pointer(ti.i, 4)
    cells = blocks.dense(ti.i, 4).place(x)
    x[0] = 1
    with pytest.raises(ValueError, match="already in use"):
        cells.place(late)

    @ti.kernel
    def run(action: ti.template(), node: ti.template()):
        action(node, 0)

    for action, node, reason in [
        (ti.deactivate, cells, "dense node's cells"),
        (ti.length, blocks, "only a dynamic node"),
        (ti.activate, x, r"x.parent\(\)"),
    ]:
        with pytest.raises(ti.TaichiTypeError, match=reason):
            run(action, node)


def test_a_grid_of_structs(arch):
    grid = ti.sparse.grid({"at": ti.math.vec2, "length": ti.f32}, (4, 5))
    grid[1, 2].length = 3
    assert (grid.length[1, 2], ti.sparse.usage(grid)) == (3, 1 / 20)


def test_gradients_flow_through_active_cells(arch):
    source, loss = ti.field(ti.f32, 3, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    x = ti.field(ti.f32)
    ti.root.pointer(ti.i, 100).dense(ti.i, 16).place(x, x.grad)
    source.from_numpy(np.array([1, 2, 3]))

    @ti.kernel
    def spread():
        for k in source:
            x[500 * k] += (k + 1) * source[k]

    @ti.kernel
    def measure():
        for i in x:
            loss[None] += x[i] ** 2

    with ti.ad.Tape(loss):
        spread()
        measure()
    assert source.grad.to_numpy().tolist() == [2, 16, 54]


def test_ti_append_matches_a_struct_fields_members_by_name(arch):
    Inner = ti.types.struct(a=int, b=int)
    items = ti.Struct.field({"count": int, "inner": Inner})
    node = ti.root.dynamic(ti.i, 4)
    node.place(items)

    @ti.kernel
    def add():
        ti.append(node, [], ti.Struct(inner=ti.Struct(b=3, a=2), count=1))

    add()
    assert items[0].to_dict() == {"count": 1, "inner": {"a": 2, "b": 3}}


@pytest.mark.parametrize("limit", [2**30, 2 * 10**9])
def test_a_vast_list_with_vast_chunks_costs_what_it_holds(arch, limit):
    x = ti.Vector.field(3, float)
    ti.root.dynamic(ti.i, limit, 2**23).place(x)

    @ti.kernel
    def seed_and_sum() -> float:
        for p in range(70000):
            x[p] = [1, p % 2, 0]
        total = 0.0
        for p in x:
            total += x[p].sum()
        return total

    assert seed_and_sum() == 105000
    assert x.shape == (limit,)
    assert ti.memory_stats().in_use_bytes < 32 << 20


def test_a_layout_may_be_vast_up_to_a_named_limit(arch):
    def place(top):
        x = ti.field(ti.i32)
        node = ti.root.pointer(ti.ijk, top).pointer(ti.ijk, 16).pointer(ti.ijk, 16)
        node.pointer(ti.ijk, 16).dense(ti.ijk, 4).place(x)
        return x

    with pytest.raises(Exception, match=r"limit of 2\^56 bytes"):
        place(32)
    x = place(16)
    x[2**18 - 1, 5, 3] = 7
    assert (x[2**18 - 1, 5, 3], x[0, 5, 3]) == (7, 0)
