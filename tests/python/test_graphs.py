import types

import numpy as np
import pytest

import taichi_like as ti
from taichi_like.graph import Arg, ArgKind, GraphBuilder

VALUES = Arg(ArgKind.NDARRAY, "values", ti.f32, ndim=1)
AMOUNT = Arg(ArgKind.SCALAR, "amount", ti.f32)


@ti.kernel
def add(values: ti.types.ndarray(ndim=1), amount: ti.f32):
    for i in values:
        values[i] += amount


@ti.kernel
def double(values: ti.types.ndarray(ti.f32)):
    for i in values:
        values[i] *= 2


def graph_of(*launches):
    builder = GraphBuilder()
    for launch in launches:
        builder.dispatch(*launch)
    return builder.compile()


def test_sequentials_run_in_the_order_of_appending(arch):
    builder = GraphBuilder()
    step = builder.create_sequential()
    step.dispatch(add, VALUES, AMOUNT)
    builder.append(step)
    builder.dispatch(add, VALUES, AMOUNT)
    builder.append(step)
    step.dispatch(double, VALUES)
    graph = builder.compile()
    step.dispatch(double, VALUES)
    values = ti.ndarray(ti.f32, 3)
    graph.run({"values": values, "amount": 1})
    assert values[2] == (1 * 2 + 1 + 1) * 2


def test_repeated_runs_are_replayed_and_see_every_change(arch, monkeypatch):
    settings = types.SimpleNamespace(factor=1)
    replays = []
    replay = ti.Capture.replay
    monkeypatch.setattr(ti.Capture, "replay", lambda self: (replay(self), replays.append(self)))

    @ti.kernel
    def scale(values: ti.types.ndarray()):
        for i in values:
            values[i] *= settings.factor

    graph = graph_of((add, VALUES, AMOUNT), (scale, VALUES))
    arrays = [ti.ndarray(ti.f32, 3), ti.ndarray(ti.f32, 5), np.zeros(2, np.float32)]
    wanted = [0, 0, 0]
    for run in range(48):
        which, amount, settings.factor = run % 3, 1 + run // 36, -1 if 12 <= run < 24 else 1
        graph.run({"values": arrays[which], "amount": amount})
        wanted[which] = (wanted[which] + amount) * settings.factor
        assert arrays[which][1] == wanted[which]
    assert len(replays) == 24


@pytest.mark.parametrize("read_as", [ArgKind.TEXTURE, ArgKind.RWTEXTURE])
def test_matrices_textures_and_methods(arch, read_as):
    @ti.data_oriented
    class Painter:
        @ti.kernel
        def paint(self, target: ti.types.rw_texture(1, fmt=ti.Format.r32f), m: ti.math.mat2):
            for i in target:
                target.store(i, [m[i, 1], 0, 0, 0])

    @ti.kernel
    def look(source: ti.types.texture(1), values: ti.types.ndarray()):
        values[0] = source.sample_lod(0.5, 0).r

    written = Arg(ArgKind.RWTEXTURE, "picture", ndim=1, fmt=ti.Format.r32f)
    graph = graph_of(
        (Painter().paint, written, Arg(ArgKind.MATRIX, "m", ti.math.mat2)),
        (look, Arg(read_as, "picture", ndim=1), VALUES),
    )
    m = ti.Matrix([[0.0, 2.0], [0.0, 4.0]])
    given = {"picture": ti.Texture(ti.Format.r32f, (2,)), "values": ti.ndarray(ti.f32, 1), "m": m}
    for entry in (4, 4, 4, 8):
        m[1, 1] = entry
        graph.run(given)
        assert given["values"][0] == (2 + entry) / 2


def test_a_graph_runs_inside_a_capture_and_a_tape(arch):
    graph = graph_of((add, VALUES, AMOUNT), (double, VALUES))
    values, loss = ti.ndarray(ti.f32, 1, needs_grad=True), ti.field(float, (), needs_grad=True)
    given = {"values": values, "amount": 1}

    @ti.kernel
    def measure(values: ti.types.ndarray()):
        loss[None] = values[0]

    with ti.capture() as twice:
        graph.run(given)
        graph.run(given)
    twice.replay()
    assert values[0] == 6
    with ti.ad.Tape(loss):
        for _ in range(3):
            graph.run(given)
        measure(values)
    assert values.grad[0] == 8


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        ((add, VALUES), "an? ti.graph.Arg for each"),
        ((add, VALUES, 1.0), "an? ti.graph.Arg for each"),
        ((add, AMOUNT, AMOUNT), "takes an NDARRAY"),
        ((add, Arg(ArgKind.NDARRAY, "grid", ti.f32, 2), AMOUNT), "ndim=1, not 2"),
        ((add, VALUES, Arg(ArgKind.SCALAR, "count", ti.i32)), "takes f32"),
        ((double, Arg(ArgKind.NDARRAY, "counts", ti.i32, 1)), "elements of f32"),
    ],
)
def test_an_argument_must_suit_its_parameter(arch, launch, cause):
    with pytest.raises(ti.TaichiCompilationError, match=f"test_graphs.py.*{cause}"):
        graph_of(launch)


def test_the_options_of_older_releases(arch):
    assert Arg(ArgKind.NDARRAY, "grid", ti.f32, field_dim=2).ndim == 2
    with pytest.raises(ti.TaichiRuntimeError, match="no option element_shape"):
        Arg(ArgKind.NDARRAY, "grid", ti.f32, 1, element_shape=(2,))


def test_one_name_has_one_type(arch):
    with pytest.raises(RuntimeError, match="another name"):
        graph_of((add, VALUES, Arg(ArgKind.SCALAR, "values", ti.f32)))


def test_a_wrong_value_is_refused_before_anything_runs(arch):
    graph = graph_of((double, VALUES), (add, VALUES, AMOUNT))
    values = ti.ndarray(ti.f32, 3)
    values.fill(1)
    for given, cause in [
        ({"values": values}, "needs a value for 'amount'"),
        ({"values": values, "amount": "1"}, "takes the SCALAR 'amount'"),
        ({"values": ti.ndarray(ti.i32, 3), "amount": 1}, "elements of f32"),
        ({"values": ti.ndarray(ti.f32, (3, 3)), "amount": 1}, "ndim=1"),
        ({"values": ti.field(ti.f32, 3), "amount": 1}, "takes an ndarray"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            graph.run(given)
    assert values[0] == 1
