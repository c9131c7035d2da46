"""ti.save and ti.load: what they keep."""

import collections
import dataclasses
import enum
import fractions
import random
import types
from pathlib import Path

import numpy as np
import pytest
from sparse_layouts import LAYOUTS, activity, contents, make, scatter

import taichi_like as ti
from taichi_like._checkpoint import archive, boxes, cells


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.npz"


@pytest.fixture(params=["whole", "in pieces"])
def pieces(request, monkeypatch):
    """Small fields take the ways of large ones."""
    if request.param == "in pieces":
        for module in (archive, boxes, cells):
            monkeypatch.setattr(module, "PIECE_BYTES", 28)
        monkeypatch.setattr(cells, "_SLOTS_AT_ONCE", 7)
        monkeypatch.setattr(cells, "_SHORTEST_BOXED_LIST", 20)


def randomise(grid, seed=0):
    """With every bit pattern, NaNs and denormals too."""
    values = grid.to_numpy()
    noise = np.random.default_rng(seed).integers(0, 256, values.nbytes, np.uint8)
    grid.from_numpy(
        ((noise & 1) if values.dtype == bool else noise).view(values.dtype).reshape(values.shape)
    )
    return grid


def blocked():
    x = ti.Vector.field(2, ti.f32)
    ti.root.dense(ti.ij, (3, 2)).dense(ti.ij, (2, 4)).place(x)
    return x


DENSE = {
    "scalar": lambda: ti.field(ti.f64, ()),
    "flags": lambda: ti.field(ti.u1, (5, 9)),
    "half": lambda: ti.field(ti.f16, 33),
    "offset": lambda: ti.field(ti.i8, (4, 5, 9), offset=(-2, 7, 0)),
    "columns": lambda: ti.field(ti.u64, (4, 5), order="ji"),
    "apart": lambda: ti.Matrix.field(2, 3, ti.f32, (3, 5), layout=ti.Layout.SOA),
    "wide": lambda: ti.Vector.field(70, ti.i16, 3, layout=ti.Layout.SOA),
    "blocked": blocked,
    "ndarray": lambda: ti.ndarray(ti.math.vec3, (4, 3)),
}


def test_dense_grids_keep_their_bits_and_numpy_reads_them(arch, path, pieces):
    saved = {name: randomise(made()) for name, made in DENSE.items()}
    ti.save(path, saved)
    loaded = ti.load(path, {name: made() for name, made in DENSE.items()})
    with np.load(path) as file:
        for name, grid in saved.items():
            wanted = grid.to_numpy()
            assert loaded[name].to_numpy().tobytes() == wanted.tobytes(), name
            assert (file[name].shape, file[name].tobytes()) == (wanted.shape, wanted.tobytes())


def test_the_order_in_memory_may_change(arch, path):
    saved = randomise(blocked())
    ti.save(path, {"x": saved})
    for x in (ti.ndarray(ti.math.vec2, (6, 8)), ti.Vector.field(2, float, (6, 8), order="ji")):
        assert ti.load(path, {"x": x})["x"].to_numpy().tobytes() == saved.to_numpy().tobytes()


def test_structs_and_gradients(arch, path, pieces):
    inner = ti.types.struct(at=ti.math.vec2, grad=ti.f32)

    def made():
        bodies = ti.Struct.field({"mass": float, "inner": inner}, shape=9, needs_grad=True)
        return {"bodies": bodies, "mass": bodies.mass, "y": bodies.inner.at.get_scalar_field(1)}

    saved, loaded = made(), made()
    leaves = lambda s: [s["mass"], s["mass"].grad, s["bodies"].inner.at, s["bodies"].inner.grad]  # noqa: E731
    for seed, leaf in enumerate(leaves(saved)):
        randomise(leaf, seed)
    ti.save(path, saved)
    ti.load(path, loaded)
    for one, other in zip(leaves(saved), leaves(loaded), strict=True):
        assert one.to_numpy().tobytes() == other.to_numpy().tobytes()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sparse_fields_keep_their_active_cells(arch, path, pieces, layout):
    saved, loaded = make(layout, 1), make(layout, 2)
    ti.save(path, {"x": saved})
    ti.load(path, {"x": loaded})
    assert contents(loaded) == contents(saved)
    ti.save(path, {"x": make(layout)})
    ti.load(path, {"x": loaded})
    assert not np.any(activity(loaded))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_field_that_is_not_saved_keeps_its_values_in_the_cells_that_stay(arch, path, layout):
    saved = make(layout, 1)
    ti.save(path, {"x": saved})
    x, beside = ti.field(ti.f32), ti.field(ti.f32)
    LAYOUTS[layout]()[-1].place(x, beside)
    scatter(x, 2, 25)
    beside.fill(5)
    before = beside.to_numpy()
    ti.load(path, {"x": x})
    assert contents(x) == contents(saved)
    np.testing.assert_array_equal(beside.to_numpy(), before * activity(saved))


def test_an_active_block_with_nothing_active_in_it_stays_active(arch, path):
    def made():
        x = ti.field(ti.i32)
        blocks = ti.root.pointer(ti.i, 4)
        blocks.bitmasked(ti.i, 4).place(x, offset=-8)
        return {"x": x, "blocks": blocks, "mask": ti.root.bitmasked(ti.i, 5)}

    @ti.kernel
    def activate(node: ti.template(), i: int):
        ti.activate(node, i)

    @ti.kernel
    def bits(node: ti.template()) -> int:
        total = 0
        for i in node:
            total += 1 << i
        return total

    saved, loaded = made(), made()
    activate(saved["blocks"], 2)
    activate(saved["mask"], 4)
    saved["x"][-7] = 3
    ti.save(path, saved)
    ti.load(path, loaded)
    assert (bits(loaded["blocks"]), bits(loaded["mask"]), loaded["x"][-7]) == (0b101, 16, 3)


@pytest.mark.ti_archs("cpu")
def test_a_serial_loop_comes_to_the_blocks_in_the_same_order(arch, path):
    @ti.kernel
    def order(x: ti.template()) -> ti.i64:
        digits = ti.i64(0)
        ti.loop_config(serialize=True)
        for i in x:
            digits = digits * 10 + i
        return digits

    saved, loaded = ti.field(ti.i32), ti.field(ti.i32)
    for x in (saved, loaded):
        ti.root.pointer(ti.i, 10).place(x)
    for i in (7, 2, 9, 4):
        saved[i] = loaded[9 - i] = 1
    ti.save(path, {"x": saved})
    ti.load(path, {"x": loaded})
    assert order(loaded) == order(saved) == 7294


def test_random_numbers_go_on_where_they_were(arch, path):
    @ti.kernel
    def draw() -> ti.f32:
        return ti.random()

    def next_numbers(state):
        return (
            draw(),
            state["new"].random(),
            state["old"].rand(),
            state["python"].random(),
            np.random.rand(),
        )

    def made(seed):
        generators = np.random.default_rng(seed), np.random.RandomState(seed), random.Random(seed)
        return dict(zip(["new", "old", "python", "global"], [*generators, np.random], strict=True))

    saved = made(1)
    next_numbers(saved)
    ti.save(path, saved)
    wanted = next_numbers(saved)
    ti.init(arch, random_seed=99)
    assert next_numbers(ti.load(path, made(2))) == wanted


class Phase(enum.Enum):
    FILL, DRAIN = 1, 2


@dataclasses.dataclass(frozen=True, slots=True)
class Event:
    time: float


Probe = collections.namedtuple("Probe", "place value")
PLAIN = {
    "step": 41,
    "huge": -(7**900),
    "time": 0.1 + 0.2,
    "limit": -float("inf"),
    "done": True,
    "none": None,
    "root": 1 - 2j,
    "text": 'na\N{LATIN SMALL LETTER I WITH DIAERESIS}ve \udc80\n"',
    "bytes": b"\0\xff",
    "third": fractions.Fraction(1, 3),
    "narrow": np.float16(0.1),
    "phase": Phase.DRAIN,
    "history": [1.5, [2, (3, None)], Event(2.5), Probe(1, 2.0), types.SimpleNamespace(a=1)],
    "table": {(1, 2): "a", 3: {4}, "3": frozenset({(5, 6)})},
    "window": collections.deque([1, 2], 3),
}


def test_plain_values_come_back_with_their_types(path):
    ti.init()
    ti.save(path, PLAIN)
    loaded = ti.load(path, dict.fromkeys(PLAIN))
    assert repr(loaded) == repr(PLAIN)
    with np.load(path) as file:
        assert (file["step"], file["time"]) == (41, 0.1 + 0.2)


class Pair:
    def __init__(self):
        self.first, self.second = ti.field(float, 4), ti.field(float, 4)
        self.source, self.target = self.first, self.second


@ti.data_oriented
class Simulation:
    def __init__(self):
        self.pair = Pair()
        self.pair.owner = self
        self.levels = [ti.ndarray(float, 2), {"coarse": ti.field(int, 2)}]
        self.wind, self.spring = ti.Vector([1.0, 0.0]), ti.Struct(rest=1.0)
        self.weights, self.path, self.energies = np.zeros(3), np.zeros((0, 2)), []
        self.time = 0.0
        self.on_step, self.kind, self.unplaced = lambda: None, ti.f32, ti.field(float)

    @ti.kernel
    def _advance(self):
        for i in self.pair.source:
            self.pair.target[i] = self.pair.source[i] / 2 + self.wind.x * self.time + ti.random()

    def step(self):
        self._advance()
        self.pair.source, self.pair.target = self.pair.target, self.pair.source
        self.time += 0.1
        self.wind *= 1.5
        self.spring.rest += 1
        self.weights += self.time
        self.path = np.append(self.path, [self.wind.to_numpy()], axis=0)
        self.energies.append(self.pair.source[0])
        self.last = self.levels[0][1] = self.levels[1]["coarse"][0] = len(self.energies)

    def summary(self):
        arrays = self.pair.first, self.pair.source, self.levels[0], self.levels[1]["coarse"]
        values = self.wind, self.spring, self.weights, self.path, self.energies, self.last
        return repr([[array.to_numpy().tolist() for array in arrays], values])


@pytest.mark.parametrize("steps", [1, 2])
def test_an_object_goes_on_as_if_it_had_never_stopped(arch, path, steps):
    original = Simulation()
    for _ in range(steps):
        original.step()
    ti.save(path, original)
    original.step()
    wanted = original.summary()

    restarted = Simulation()
    weights, energies, on_step = restarted.weights, restarted.energies, restarted.on_step
    for simulation in (restarted, original):  # the second goes back in time
        assert ti.load(path, simulation) is simulation
        simulation.step()
        assert simulation.summary() == wanted
    assert restarted.weights is weights and restarted.energies is energies
    assert restarted.on_step is on_step and restarted.pair.owner is restarted


def test_parts_can_be_skipped_or_picked(arch, path):
    saved = Simulation()
    saved.step()
    ti.save(path, saved, skip=["levels.0"])
    loaded = ti.load(path, Simulation(), skip=["time"])
    assert (loaded.time, loaded.levels[0][1], loaded.levels[1]["coarse"][0]) == (0, 0, 1)

    pair = types.SimpleNamespace(source=ti.field(float, 4))
    picked = ti.load(path, {"pair": pair, "time": 0, "other": 5}, strict=False)
    assert (picked["time"], picked["other"], len(picked)) == (0.1, 5, 3)
    assert pair.source[3] == saved.pair.source[3]


def test_any_text_can_name_a_field(arch, path):
    names = [
        "a/b",
        "../up",
        "a_b",
        "a.b",
        "\N{GREEK SMALL LETTER RHO}",
        "\0",
        "",
        1,
        "1",
        "x" * 70_000,
    ]
    saved = {name: randomise(ti.field(ti.i32, 2), seed) for seed, name in enumerate(names)}
    ti.save(path, saved)
    loaded = ti.load(path, {name: ti.field(ti.i32, 2) for name in names})
    assert [x[1] for x in loaded.values()] == [x[1] for x in saved.values()]
    with np.load(path) as file:
        assert not any("/" in name for name in file)


def test_a_hash_grid_need_not_be_built_again(arch, path):
    @ti.kernel
    def near(grid: ti.template()) -> int:
        count = 0
        for _ in range(1):
            for _point in grid.query(ti.math.vec2(0, 0)):
                count += 1
        return count

    saved, loaded = (ti.algorithms.HashGrid(8, 1.0, 2) for _ in range(2))
    saved.build(np.float32([[0, 0.5], [0.5, 0], [3, 3]]))
    ti.save(path, {"grid": saved})
    assert near(ti.load(path, {"grid": loaded})["grid"]) == 2


@pytest.mark.ti_archs("cuda")
def test_a_file_goes_from_one_arch_to_the_other(arch, path):
    ti.save(path, {"sparse": make("mixed", 1), "dense": randomise(blocked())})
    first = path.read_bytes()
    for next_arch in (ti.cpu, arch):
        ti.init(
            next_arch,
            enable_fallback=False,
            memory_pool="auto" if next_arch == ti.cpu else "device",
        )
        state = ti.load(path, {"sparse": make("mixed"), "dense": blocked()})
        assert contents(state["sparse"]) == contents(make("mixed", 1))
        assert state["dense"].to_numpy().tobytes() == randomise(blocked()).to_numpy().tobytes()
        ti.save(path, state)
    assert len(path.read_bytes()) == len(first)


@pytest.mark.heavy
def test_a_large_field_takes_little_memory(arch, run_program, path):
    run_program(
        f"""
        import resource
        ti.init("{arch.name}", enable_fallback=False)
        structs = ti.Struct.field({{"a": float, "b": int}}, shape=(2, 2**24))
        state = {{"x": structs, "y": ti.field(float, 2**25)}}
        for grid in state.values():
            grid.fill(1)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        ti.save("{path}", state)
        state["x"].fill(0)
        ti.load("{path}", state)
        assert state["x"].b[1, 2**24 - 1] == 1
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100 << 10
        """
    )
    Path(path).unlink()


def test_a_swapped_buffer_that_is_named_before_its_list(arch, path):
    def made(k):
        buffers = [ti.field(int, 1), ti.field(int, 1)]
        return types.SimpleNamespace(current=buffers[k], buffers=buffers)

    saved = made(1)
    saved.buffers[0][0], saved.buffers[1][0] = 5, 6
    ti.save(path, saved)
    loaded = made(0)
    buffers = list(loaded.buffers)
    ti.load(path, loaded)
    assert loaded.current is buffers[1] and [x[0] for x in buffers] == [5, 6]


def test_the_fields_of_a_class_and_of_a_module(arch, path):
    @ti.data_oriented
    class Shared:
        x = ti.field(int, 1)

    state = Shared()
    state.settings = types.ModuleType("settings")
    state.settings.y = ti.field(int, 1)
    Shared.x[0], state.settings.y[0] = 1, 2
    ti.save(path, state)
    Shared.x[0] = state.settings.y[0] = 0
    ti.load(path, state)
    assert (Shared.x[0], state.settings.y[0], list(vars(state))) == (1, 2, ["settings"])


def test_a_restarted_video_keeps_its_frames(path, tmp_path):
    ti.init()
    for run in range(2):
        state = {"video": ti.tools.VideoManager(tmp_path, automatic_build=False)}
        if run:
            ti.load(path, state)
        state["video"].write_frames(np.zeros((3, 2, 2)))
        ti.save(path, state)
        del state
    assert len(list(tmp_path.glob("frames/*.png"))) == 6


def test_a_load_may_leave_the_random_numbers_and_the_settings_that_it_lacks(path):
    @ti.kernel
    def draw() -> ti.f32:
        return ti.random()

    ti.init(random_seed=1)
    wanted = draw()
    ti.init(random_seed=2)
    ti.save(path, {"settings": {"dt": 1}})
    ti.init(random_seed=1)
    state = ti.load(path, {"settings": {"dt": 0, "nu": 2}}, strict=False, random_state=False)
    assert (state, draw()) == ({"settings": {"dt": 1, "nu": 2}}, wanted)


def test_a_signals_handler_can_save_in_the_middle_of_a_save(path, monkeypatch):
    write = archive.write

    def interrupted(*args):
        monkeypatch.setattr(archive, "write", write)
        ti.save(path, {"step": 2})
        raise SystemExit

    monkeypatch.setattr(archive, "write", interrupted)
    with pytest.raises(SystemExit):
        ti.save(path, {"step": 1})
    assert ti.load(path, {"step": 0}) == {"step": 2} and len(list(path.parent.iterdir())) == 1


def test_a_window_keeps_its_frame_number(arch, tmp_path):
    before, after = (ti.GUI(res=8, show_gui=False) for _ in range(2))
    before.show()
    ti.save(tmp_path / "run.npz", {"gui": before})
    ti.load(tmp_path / "run.npz", {"gui": after})
    assert after.frame == 1
