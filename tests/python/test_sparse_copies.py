"""Copies into a sparse field restore the values, and activate what they need."""

import numpy as np
import pytest
from sparse_layouts import LAYOUTS, activity, contents, make, scatter

import taichi_like as ti


@ti.kernel
def length(x: ti.template()) -> int:
    return x.length()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_from_numpy_restores_every_value(arch, layout):
    wanted, x = make(layout, 1).to_numpy(), make(layout, 2)
    x.from_numpy(wanted)
    np.testing.assert_array_equal(x.to_numpy(), wanted)


@pytest.mark.parametrize("way", ["from_numpy", "copy_from", "another type"])
def test_zeros_activate_nothing(arch, way):
    x = ti.Vector.field(2, ti.f32)
    ti.root.pointer(ti.ij, (4, 1)).dense(ti.ij, (2, 1)).place(x, offset=(0, 0))
    values = np.zeros((8, 1, 2), np.float32)
    values[2, 0, 1], values[7, 0, 0] = 5, -0.0
    if way == "from_numpy":
        x.from_numpy(values)
    else:
        source = ti.Vector.field(2, ti.f32 if way == "copy_from" else ti.f64, (8, 1))
        source.from_numpy(values)
        x.copy_from(source)
    assert np.ravel(activity(x)).tolist() == [0, 0, 1, 1, 0, 0, 1, 1]
    assert x.to_numpy().tobytes() == values.tobytes()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_copy_of_a_sparse_field_has_its_cells(arch, layout):
    source, fresh, used = make(layout, 1), make(layout), make(layout, 2)
    fresh.copy_from(source)
    used.copy_from(source)
    assert contents(fresh) == contents(source)
    np.testing.assert_array_equal(used.to_numpy(), source.to_numpy())
    if "lists" in layout:
        assert activity(used) == activity(source)


def test_a_copy_costs_its_active_cells_and_not_its_shape(arch):
    source, target = ti.field(ti.f32), ti.field(ti.f32)
    for x in (source, target):
        ti.root.pointer(ti.ijk, 32).pointer(ti.ijk, 32).dense(ti.ijk, 4).place(x)
    source[4000, 5, 77] = 3
    target.copy_from(source)
    assert target[4000, 5, 77] == 3
    assert ti.memory_stats().in_use_bytes < 64 << 20


@pytest.mark.parametrize("kept", [0, 3, 8, 11])
def test_a_shorter_list_leaves_the_other_fields_their_first_cells(arch, kept):
    x, beside, source = (ti.field(ti.i32) for _ in range(3))
    ti.root.dynamic(ti.i, 64, chunk_size=8).place(x, beside)
    ti.root.dynamic(ti.i, 64).place(source)
    beside.from_numpy(np.where(np.arange(64) < 30, 7, 0))
    if kept:
        source[kept - 1] = 0
    x.copy_from(source)
    assert length(x) == kept
    x[40] = 1  # the cells in between come back as zeros
    assert beside.to_numpy().tolist() == [7] * kept + [0] * (64 - kept)


def test_a_struct_field_of_lists_is_copied_whole(arch):
    saved, live = (ti.Struct.field({"a": ti.f32, "b": ti.i32}) for _ in range(2))
    for x in (saved, live):
        ti.root.dynamic(ti.i, 16).place(x)
    saved[9].a, live[1].a, live[2].b = 9, 1, 2
    saved.copy_from(live)
    assert length(saved.a) == 3
    assert (saved.a.to_numpy().sum(), saved.b.to_numpy().sum()) == (1, 2)


@pytest.mark.ti_init(deterministic=True)
@pytest.mark.parametrize("layout", ["pointer", "two pointers", "lists"])
def test_a_cell_draws_the_same_numbers_whenever_it_was_activated(arch, layout, tmp_path):
    @ti.kernel
    def draw(x: ti.template()):
        for i, j in x:
            x[i, j] = ti.random() + ti.random()

    ti.save(tmp_path / "start.npz", {})
    drawn = []
    for seeds in ((1, 2), (2, 1)):
        x = make(layout)
        for seed in seeds:
            scatter(x, seed)
        ti.load(tmp_path / "start.npz", {})
        draw(x)
        drawn.append(x.to_numpy())
    np.testing.assert_array_equal(*drawn)
    assert len(np.unique(drawn[0][drawn[0] != 0])) == np.sum(activity(x))
