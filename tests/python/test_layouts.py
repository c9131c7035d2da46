import gc

import numpy as np
import pytest

import taichi_like as ti

TREES = {
    "plain": lambda: ti.root.dense(ti.ij, (12, 20)),
    "by columns": lambda: ti.root.dense(ti.j, 20).dense(ti.i, 12),
    "blocked": lambda: ti.root.dense(ti.ij, (3, 4)).dense(ti.ij, (4, 5)),
    "three levels": lambda: ti.root.dense(ti.ij, 2).dense(ti.ij, (3, 5)).dense(ti.ij, 2),
    "split axis": lambda: ti.root.dense(ti.i, 3).dense(ti.i, 4).dense(ti.j, 20),
    "unit blocks": lambda: ti.root.dense(ti.ij, 1).dense(ti.ij, (12, 20)).dense(ti.j, 1),
    "later axes": lambda: ti.root.dense(ti.l, 20).dense(ti.j, 12),
}


def addresses(field):
    found = ti.field(ti.u64, shape=field.shape)

    @ti.kernel
    def look():
        for index in ti.grouped(found):
            found[index] = ti.get_addr(field, index)

    look()
    return found.to_numpy().astype(np.int64)


@pytest.mark.parametrize("offset", [(0, 0), (-5, 7)])
@pytest.mark.parametrize("tree", TREES)
def test_neighbours_of_mixed_types_keep_their_own_values(arch, tree, offset):
    flag, weight, pair = ti.field(ti.u8), ti.field(ti.f64), ti.Vector.field(3, ti.i32)
    TREES[tree]().place(flag, weight, pair, offset=offset)
    assert flag.shape == weight.shape == pair.shape == (12, 20)

    @ti.kernel
    def write():
        for i, j in weight:
            weight[i, j] += 100 * i + j
        for i, j in pair:
            pair[i, j] = [i, j, int(weight[i, j])]
        for i, j in flag:
            weight[offset] += flag[i, j]

    flag.fill(2)
    write()
    i, j = np.indices((12, 20)) + np.reshape(offset, (2, 1, 1))
    expected = 100.0 * i + j
    np.testing.assert_array_equal(pair.to_numpy(), np.stack([i, j, expected], -1))
    expected[0, 0] += 2 * 240
    np.testing.assert_array_equal(weight.to_numpy(), expected)
    assert (flag.to_numpy() == 2).all()
    weight.from_numpy(-expected)
    assert weight[offset[0] + 7, offset[1] + 11] == -expected[7, 11]
    assert pair[offset[0] + 7, offset[1] + 11][2] == expected[7, 11]


def test_a_scatter_into_interleaved_fields(arch):
    mass, push, untouched = ti.field(float), ti.Vector.field(2, float), ti.field(float)
    ti.root.dense(ti.ij, 4).dense(ti.ij, 4).place(mass, untouched, push)

    @ti.kernel
    def scatter():
        for p in range(256 * 400):
            mass[p % 16, p // 16 % 16] += 1.0
            push[p % 16, p // 16 % 16] += [2.0, 3.0]

    untouched.fill(9)
    scatter()
    assert (mass.to_numpy() == 400).all()
    assert (push.to_numpy() == [800, 1200]).all()
    assert (untouched.to_numpy() == 9).all()


def test_fields_in_one_cell_lie_side_by_side(arch):
    a, b = ti.field(ti.i16), ti.field(ti.f64)
    ti.root.dense(ti.i, 3).place(a, b)
    start = addresses(a)[0]
    assert (addresses(a) - start).tolist() == [0, 16, 32]
    assert (addresses(b) - start).tolist() == [8, 24, 40]


@pytest.mark.parametrize("tree", TREES)
def test_a_serial_loop_visits_in_memory_order(arch, tree):
    visit = ti.field(int)
    TREES[tree]().place(visit)

    @ti.kernel
    def number():
        count = 0
        ti.loop_config(serialize=True)
        for index in ti.grouped(visit):
            visit[index] = count
            count += 1

    number()
    where = addresses(visit)
    np.testing.assert_array_equal(visit.to_numpy() * 4, where - where.min())


def test_entries_placed_apart(arch):
    v = ti.Vector.field(2, int)
    for entry in range(2):
        ti.root.dense(ti.i, 8).place(v.get_scalar_field(entry))

    @ti.kernel
    def write(k: int):
        for i in v:
            v[i][k] = i

    write(1)
    assert v.to_numpy().tolist() == [[0, i] for i in range(8)]
    assert np.diff(addresses(v.get_scalar_field(1))).tolist() == [4] * 7


def test_reflection_and_loops_over_blocks(arch):
    x, blocks = ti.field(int), ti.field(int)
    outer = ti.root.dense(ti.ij, (2, 3))
    inner = outer.dense(ti.ij, 4).place(x)
    outer.place(blocks)
    assert (x.parent(), x.snode.parent(2), x.parent(3), x.parent(4)) == (
        inner,
        outer,
        ti.root,
        None,
    )
    assert str(inner) == "ti.root => dense [2, 3] => dense [8, 12]"

    @ti.kernel
    def count():
        for i, j in outer:
            blocks[i, j] = 100
        for index in ti.grouped(x):
            blocks[ti.rescale_index(x, outer, index)] += 1

    count()
    assert (blocks.to_numpy() == 116).all()


def test_a_field_can_join_a_node_that_is_in_use(arch):
    early = ti.field(int, shape=(3, 2))
    early.fill(4)
    late = ti.field(int)
    early.parent().place(late)
    late[2, 1] = 5
    assert (late.to_numpy().sum(), early.to_numpy().sum()) == (5, 24)


def test_derivative_fields_are_placed_on_request(arch):
    a, b, count = ti.field(float), ti.field(float, shape=2, offset=3), ti.field(int, shape=())
    ti.root.dense(ti.i, 4).place(a, a.dual)
    with pytest.raises(RuntimeError, match="needs_grad"):
        a.grad[0]
    ti.root.lazy_grad()
    b.grad[4] = 1.5
    assert (a.grad.shape, a.dual.shape, count.grad) == ((4,), (4,), None)
    assert (b.grad.to_numpy().tolist(), b.to_numpy().tolist()) == ([0, 1.5], [0, 0])


def test_destroying_a_tree_frees_it_even_from_kernels(arch):
    before = ti.memory_stats().in_use_bytes
    builder, x = ti.FieldsBuilder(), ti.field(int)
    builder.dense(ti.i, 2**20).place(x)
    tree = builder.finalize()

    @ti.kernel
    def touch():
        x[0] = 1

    touch()
    with pytest.raises(RuntimeError, match="finalized"):
        builder.dense(ti.i, 2)
    assert ti.memory_stats().in_use_bytes >= before + 2**22
    tree.destroy()
    assert ti.memory_stats().in_use_bytes < before + 2**20
    for use in (touch, x.to_numpy):
        with pytest.raises(RuntimeError, match="destroyed"):
            use()


def test_the_root_does_not_keep_fields_alive(arch):
    before = ti.memory_stats().in_use_bytes
    x = ti.field(int)
    ti.root.dense(ti.i, 2**20).place(x)
    x[0] = 1
    del x
    gc.collect()
    assert ti.memory_stats().in_use_bytes < before + 2**20


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ti.field(int).to_numpy(), r"test_layouts.py:\d+ is not placed"),
        (lambda: ti.root.place(ti.field(int, shape=2)), "already placed"),
        (lambda: ti.root.place(3), "only fields"),
        (lambda: ti.root.dense(ti.ij, (1, 2, 3)), "a size for each"),
        (lambda: ti.root.dense(ti.i, 0), "positive"),
        (lambda: ti.root.dense(4, ti.i), "takes axes"),
        (lambda: ti.root.dense(ti.ij, 2).place(ti.field(int), offset=1), "does not match"),
    ],
)
def test_mistakes_in_a_layout_are_explained(arch, mistake, message):
    with pytest.raises((ti.TaichiRuntimeError, ti.TaichiCompilationError), match=message):
        mistake()


def test_an_impossible_tree_raises(arch):
    x = ti.field(ti.f64)
    ti.root.dense(ti.ij, 2**20).dense(ti.ij, 2**20).place(x)
    with pytest.raises(ti.OutOfMemoryError):
        x[0, 0]


def test_a_placed_field_ends_with_its_runtime(arch):
    x = ti.field(int)
    ti.root.dense(ti.i, 2).place(x)
    ti.init(arch)
    with pytest.raises(RuntimeError, match="ended with its runtime"):
        x[0]


@pytest.mark.parametrize("seed", range(12))
def test_random_trees_agree_with_numpy(arch, seed):
    rng = np.random.default_rng(seed)
    node, fields = ti.root, []
    for _ in range(3):
        chosen = rng.permutation(3)[: rng.integers(1, 4)]
        node = node.dense(ti.axes(*chosen), rng.integers(1, 6, len(chosen)))
        for dtype in rng.choice([ti.u8, ti.i16, ti.i32, ti.i64], 2):
            fields.append(ti.Vector.field(rng.integers(1, 4), dtype))
            node.place(fields[-1], offset=rng.integers(-9, 9, len(node.shape)).tolist())
    arrays = [rng.integers(0, 50, (*field.shape, field.n)) for field in fields]
    for field, array in zip(fields, arrays, strict=True):
        field.from_numpy(array)

    @ti.kernel
    def double(field: ti.template()) -> int:
        total = 0
        for index in ti.grouped(field):
            field[index] += field[index]
            total += int(field[index][0])
        return total

    for field, array in zip(fields, arrays, strict=True):
        assert double(field) == 2 * array[..., 0].sum()
    for field, array in zip(fields, arrays, strict=True):
        np.testing.assert_array_equal(field.to_numpy(), 2 * array)


def test_a_place_stands_for_its_field(arch):
    x = ti.field(ti.i16, shape=4, offset=-2)

    @ti.kernel
    def gaps():
        for i in x.snode:
            x[i] = ti.get_addr(x.snode, [i]) - ti.get_addr(x, [-2])

    gaps()
    assert x.to_numpy().tolist() == [0, 2, 4, 6]
