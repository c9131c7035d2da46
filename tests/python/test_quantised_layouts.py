"""Quantised fields in layouts: their memory, parallel writes, copies and stored forms."""

import copy
import gc
import pickle

import numpy as np
import pytest

import taichi_like as ti

quant = ti.types.quant
SHAPE = (8, 32)


def in_words(node, field):
    word = ti.BitpackedFields(max_num_bits=32)
    word.place(ti.field(quant.int(3)), field)
    node.place(word)


PLACINGS = {
    "by shape": lambda x: ti.root.dense(ti.ij, SHAPE).place(x),
    "bitpacked": lambda x: in_words(ti.root.dense(ti.ij, SHAPE), x),
    "array": lambda x: ti.root.dense(ti.ij, 8).quant_array(ti.j, 4, 32).place(x),
    "square array": lambda x: ti.root.dense(ti.ij, (4, 8)).quant_array(ti.ij, (2, 4), 64).place(x),
    "array of bytes": lambda x: ti.root.dense(ti.ij, SHAPE).quant_array(ti.j, 1, 8).place(x),
    "own axis": lambda x: ti.root.dense(ti.j, 32).quant_array(ti.i, 8, 64).place(x),
    "sparse words": lambda x: in_words(ti.root.pointer(ti.ij, 2).bitmasked(ti.ij, (4, 16)), x),
    "sparse array": lambda x: (
        ti.root.pointer(ti.ij, 4).dense(ti.ij, (2, 4)).quant_array(ti.j, 2, 16).place(x)
    ),
}


@pytest.fixture(params=PLACINGS)
def placed(request, arch):
    def make(dtype):
        x = ti.field(dtype)
        PLACINGS[request.param](x)
        return x

    return make


def test_the_host_reads_writes_and_copies(placed):
    x, y, plain = placed(quant.int(7)), placed(quant.int(7)), ti.field(ti.i32, SHAPE)
    values = np.random.default_rng(0).integers(1, 64, SHAPE) * np.resize([1, -1], SHAPE)
    x.from_numpy(values)
    x[3, 5] = values[3, 5] = -64
    y.copy_from(x)
    plain.copy_from(y)
    x.fill(9)
    assert (x.to_numpy() == 9).all()
    assert y[3, 5] == -64
    assert np.array_equal(plain.to_numpy(), values)


def test_parallel_writes_to_neighbours_are_all_kept(placed):
    x = placed(quant.int(8, signed=False))
    order = np.random.default_rng(0).permutation(256).astype(np.int32)

    @ti.kernel
    def scatter(order: ti.types.ndarray()):
        for k in order:
            x[order[k] // 32, order[k] % 32] = order[k]
        for k in range(256 * 77):
            cell = order[k % 256]
            x[cell // 32, cell % 32] += 3

    scatter(order)
    assert np.array_equal(x.to_numpy().ravel(), (np.arange(256) + 3 * 77) % 256)


def test_a_swap_succeeds_once_whatever_the_neighbours_do(placed):
    owner = placed(quant.int(7))

    @ti.kernel
    def claim() -> int:
        claims = 0
        for k in range(256 * 20):
            claims += ti.atomic_cas(owner[k // 32 % 8, k % 32], 0, -1 - k // 256) == 0
        return claims

    assert claim() == 256
    assert (owner.to_numpy() < 0).all()


def test_an_exchange_returns_the_rounded_value_before_it(placed):
    level = placed(quant.fixed(8, scale=0.5))

    @ti.kernel
    def replace() -> float:
        total = 0.0
        for k in range(256 * 20):
            total += ti.atomic_exchange(level[k // 32 % 8, k % 32], k // 256 + 0.6)
        return total

    assert replace() + level.to_numpy().sum() == 256 * sum(k + 0.5 for k in range(20))


def test_a_loop_over_the_field_visits_each_element_once(placed):
    x = placed(quant.fixed(8, scale=0.25))
    x.from_numpy(np.ones(SHAPE))

    @ti.kernel
    def spread():
        for i, j in x:
            x[i, j] += (i - j) / 4

    spread()
    assert np.array_equal(x.to_numpy(), np.fromfunction(lambda i, j: 1 + (i - j) / 4, SHAPE))


def test_a_stray_write_names_the_field_and_a_stray_read_is_zero(placed):
    cells = placed(quant.int(5))
    cells.from_numpy(np.full(SHAPE, 7))

    @ti.kernel
    def poke(i: int, j: int):
        cells[i, j] = 1

    @ti.kernel
    def peek(i: int, j: int) -> int:
        return cells[i, j]

    for index in [(8, 0), (0, 32), (-1, 3), (2, -1)]:
        assert peek(*index) == 0
        with pytest.raises(RuntimeError, match=rf"{index[0]}, {index[1]}.*cells.*8, 32"):
            poke(*index)
            ti.sync()
    assert (cells.to_numpy() == 7).all()


def test_checkpoints_and_pickles_keep_the_values(placed, tmp_path):
    dtype = quant.float(exp=4, frac=4)
    x, loaded = placed(dtype), placed(dtype)
    x[1, 2], x[7, 31] = 1.375, -96
    ti.save(tmp_path / "state.npz", {"x": x})
    ti.load(tmp_path / "state.npz", {"x": loaded})
    for twin in (loaded, pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert twin.dtype is dtype
        assert np.array_equal(twin.to_numpy(), x.to_numpy())
        twin[1, 2] = 1.4
        assert twin[1, 2] == 1.375


@pytest.mark.parametrize("kind", ["dense", "pointer"])
def test_a_shared_exponent_survives_storing(arch, kind, tmp_path):
    a, b = (ti.field(quant.float(exp=6, frac=10)) for _ in range(2))
    word = ti.BitpackedFields(max_num_bits=32)
    word.place(a, b, shared_exponent=True)
    getattr(ti.root, kind)(ti.i, 4).place(word)
    a[1], b[1] = 3 / 1024, 5 / 1024
    ti.save(tmp_path / "state.npz", {"a": a, "b": b})
    first, second = pickle.loads(pickle.dumps((a, b)))
    assert (first[1], second[1]) == (3 / 1024, 5 / 1024)
    second[1] = 1000
    assert first[1] == 0
    b[1] = 1000
    ti.load(tmp_path / "state.npz", {"a": a, "b": b})
    assert (a[1], b[1]) == (3 / 1024, 5 / 1024)


def test_the_fields_take_only_their_bits(arch):
    def bytes_of(make):
        gc.collect()
        before = ti.memory_stats().in_use_bytes
        field = make()
        field.fill(0)
        return ti.memory_stats().in_use_bytes - before

    def flags():
        x = ti.field(quant.int(1, signed=False))
        ti.root.dense(ti.i, 2**15).quant_array(ti.i, 32, max_num_bits=32).place(x)
        return x

    particle = ti.types.struct(position=ti.types.vector(3, quant.fixed(10)), kind=quant.int(2))
    assert 2**17 <= bytes_of(flags) < 1.1 * 2**17
    assert 2**18 <= bytes_of(lambda: particle.field(2**16)) < 1.1 * 2**18


def test_each_atomic_leaves_the_other_members_alone(arch):
    small, real = quant.int(6), quant.float(exp=5, frac=9)
    members = dict.fromkeys(("total", "low", "high", "mask", "flips", "product"), small)
    cell = ti.Struct.field({**members, "real": real, "sum": quant.fixed(14, scale=0.5)})
    word = ti.BitpackedFields(max_num_bits=64)
    word.place(cell)
    ti.root.dense(ti.i, 2).place(word)
    cell.mask.fill(-1)
    cell.product.fill(1)

    @ti.kernel
    def hammer():
        for k in range(202):
            i = k % 2
            cell[i].total -= 1
            ti.atomic_min(cell[i].low, k % 19 - 9)
            ti.atomic_max(cell[i].high, k % 19 - 9)
            cell[i].mask &= ~(1 << k % 3)
            cell[i].flips ^= 5
            ti.atomic_mul(cell[i].product, -1)
            cell[i].real += 2
            cell[i].sum += 1.5

    hammer()
    wanted = {"total": 27, "low": -9, "high": 9, "mask": -8, "flips": 5, "product": -1}
    wanted |= {"real": 202, "sum": 151.5}
    assert cell[0].to_dict() == cell[1].to_dict() == wanted


def test_an_atomic_returns_each_old_value_once(arch):
    counter, tickets = ti.field(quant.int(12, signed=False), ()), ti.field(ti.i32, 3000)

    @ti.kernel
    def draw():
        for i in tickets:
            tickets[i] = ti.atomic_add(counter[None], 1)

    draw()
    assert sorted(tickets.to_numpy()) == list(range(3000))


def test_racing_stores_leave_one_of_their_values(arch):
    x = ti.field(quant.int(4, signed=False))
    ti.root.dense(ti.i, 4).quant_array(ti.i, 8, max_num_bits=32).place(x)

    @ti.kernel
    def race():
        for k in range(50000):
            x[k * 7 % 32] = 1 << k // 32 % 4

    race()
    assert set(x.to_numpy().tolist()) <= {1, 2, 4, 8}


def test_reductions_and_recurrences_give_the_ordered_result(arch):
    total, running = ti.field(quant.int(20), ()), ti.field(quant.int(16))
    ti.root.dense(ti.i, 500).quant_array(ti.i, 2, max_num_bits=32).place(running)
    rounded, seen = ti.field(quant.fixed(8, scale=1), ()), ti.field(float, 100)
    running.fill(1)

    @ti.kernel
    def run():
        for i in range(1000):
            total[None] = total[None] + i
        for i in range(1, 1000):
            running[i] += running[i - 1]
        for i in seen:
            rounded[None] = i + 0.25
            seen[i] = rounded[None]

    run()
    assert total[None] == sum(range(1000))
    assert running.to_numpy().tolist() == list(range(1, 1001))
    assert seen.to_numpy().tolist() == list(range(100))


@pytest.mark.parametrize(("begin", "end"), [(0, 512), (5, 500)])
def test_a_long_loop_over_a_quant_array_needs_no_atomics(arch, begin, end):
    old, new = (ti.field(quant.int(1, signed=False)) for _ in range(2))
    ti.root.dense(ti.ij, (160, 16)).quant_array(ti.j, 32, max_num_bits=32).place(old, new)
    values = np.random.default_rng(0).integers(0, 2, old.shape)
    old.from_numpy(values)
    new.fill(1)

    @ti.kernel
    def step():
        for i, j in ti.ndrange(160, (begin, end)):
            new[i, j] = old[i, j - 1] ^ old[i, j + 1]

    step()
    wanted, padded = np.ones_like(values), np.pad(values, [(0, 0), (1, 1)])
    wanted[:, begin:end] = (padded[:, :-2] ^ padded[:, 2:])[:, begin:end]
    assert np.array_equal(new.to_numpy(), wanted)
    assert "atomic" not in step.inspect().ir


def test_entries_in_several_words_take_run_time_indices_and_offsets(arch):
    m = ti.Matrix.field(2, 2, quant.int(12))
    cells = ti.root.dense(ti.i, 6)
    for row in range(2):
        word = ti.BitpackedFields(max_num_bits=32)
        word.place(m.get_scalar_field(row, 1), m.get_scalar_field(row, 0))
        cells.place(word, offset=-3)

    @ti.kernel
    def run(n: int):
        for i in m:
            for k in range(n):
                m[i][k // 2, k % 2] = 10 * i + k
        for i, k in ti.ndrange((-3, 3), n):
            m[i][k // 2, k % 2] += 100

    run(4)
    assert m[-3].to_list() == [[70, 71], [72, 73]]
    assert m.get_scalar_field(1, 0).to_numpy().tolist() == [72, 82, 92, 102, 112, 122]


@pytest.mark.parametrize("is_array", [False, True])
@pytest.mark.parametrize("kind", ["dense", "pointer"])
def test_copies_start_at_the_offset(arch, kind, is_array):
    x, plain = ti.field(quant.int(8)), ti.field(ti.i32, 16)
    blocks = getattr(ti.root, kind)(ti.i, 4)
    (blocks.quant_array(ti.i, 4, 32) if is_array else blocks.dense(ti.i, 4)).place(x, offset=-8)
    x.from_numpy(np.arange(16, dtype=np.int32))
    assert (x[-7], x[-1], x[7]) == (1, 7, 15)
    plain.copy_from(x)
    assert plain.to_numpy().tolist() == pickle.loads(pickle.dumps(x)).to_numpy().tolist()
    assert plain.to_numpy().tolist() == list(range(16))


def test_writes_activate_and_deactivation_clears(arch):
    flag = ti.field(quant.int(1, signed=False))
    level = ti.field(quant.int(4))
    blocks = ti.root.pointer(ti.i, 4096)
    blocks.dense(ti.i, 4).quant_array(ti.i, 8, max_num_bits=32).place(flag, level, offset=-64)

    @ti.kernel
    def write(n: int):
        for k in range(n):
            level[k * 64] = k % 2
        flag[-64] = 0

    @ti.kernel
    def count() -> ti.types.vector(2, int):
        found = ti.Vector([0, 0])
        for i in level:
            found += [1, level[i]]
        return found

    write(2000)
    assert count().to_list() == [2001 * 32, 1000]
    blocks.deactivate_all()
    write(1)
    assert count().to_list() == [2 * 32, 0]


def test_a_list_holds_quantised_structs(arch):
    pair = ti.types.struct(owner=quant.int(9), weight=quant.fixed(7, signed=False))
    lists = pair.field()
    ti.root.dense(ti.i, 2).dynamic(ti.j, 300, chunk_size=16).place(lists)

    @ti.kernel
    def gather():
        for k in range(200):
            lists[k % 2].append(pair(k, 0.5))

    gather()
    found = lists.to_numpy()
    assert sorted(found["owner"][1, :100]) == list(range(1, 200, 2))
    assert found["weight"].sum() == 100


def test_streams_and_sections_keep_each_others_members(arch):
    left, right = ti.field(quant.int(16)), ti.field(quant.int(16))
    ti.root.dense(ti.i, 20_000).place(left, right)

    @ti.kernel
    def count(x: ti.template()):
        for i in x:
            x[i] += 1

    @ti.kernel
    def count_both():
        with ti.graph.parallel_context():
            with ti.graph.parallel():
                for i in left:
                    left[i] += 1
            with ti.graph.parallel():
                for i in right:
                    right[i] += 1

    with ti.create_stream() as first, ti.create_stream() as second:
        for _ in range(10):
            first.launch(count, left)
            second.launch(count, right)
            count_both()
    assert (left.to_numpy() == 20).all()
    assert (right.to_numpy() == 20).all()


def test_a_capture_replays_quantised_writes(arch):
    x, y = ti.field(quant.int(6), 10), ti.field(quant.int(6), 10)

    @ti.kernel
    def advance():
        for i in x:
            x[i] += y[i]

    with ti.capture() as step:
        y.fill(2)
        advance()
    step.replay(5)
    assert (x.to_numpy() == 10).all()


def test_a_destroyed_tree_ends_its_quantised_fields(arch):
    builder, x = ti.FieldsBuilder(), ti.field(quant.int(2))
    builder.dense(ti.i, 4).quant_array(ti.i, 16, max_num_bits=32).place(x)
    tree = builder.finalize()

    @ti.kernel
    def mark():
        x[3] = 1

    mark()
    tree.destroy()
    with pytest.raises(RuntimeError, match="destroyed"):
        mark()


def packed(bits, *dtypes, **options):
    word = ti.BitpackedFields(bits)
    word.place(*map(ti.field, dtypes), **options)
    return word


def place_twice():
    word = packed(8, quant.int(3))
    ti.root.place(word)
    ti.root.place(word)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: packed(24), "8, 16, 32 or 64"),
        (lambda: packed(8, quant.int(5), quant.float(2, 2)), "take 9 bits"),
        (lambda: packed(32, ti.i8), "only fields of the types"),
        (lambda: packed(32, quant.float(4, 4), shared_exponent=True), "at least two"),
        (
            lambda: packed(32, quant.float(4, 4), quant.float(5, 4), shared_exponent=True),
            "same exp",
        ),
        (lambda: ti.root.place(packed(8)), "is empty"),
        (place_twice, "already placed"),
        (lambda: ti.root.quant_array(ti.i, 9, 32).place(ti.field(quant.int(4))), "take 36 bits"),
        (lambda: ti.root.quant_array(ti.i, 2, 32).place(ti.field(ti.i8)), "holds only"),
        (lambda: ti.root.quant_array(ti.i, 2, 32).dense(ti.i, 2), "last level"),
    ],
)
def test_a_layout_that_cannot_be_is_refused(arch, make, cause):
    with pytest.raises((ValueError, ti.TaichiCompilationError), match=cause):
        make()
