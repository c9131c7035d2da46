"""Files for ParaView, read back with VTK's own readers."""

import itertools
import os
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
from vtkmodules import vtkCommonDataModel as model
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader

import taichi_like as ti

noise = np.random.default_rng(0).random


def read(path):
    reader = vtkXMLGenericDataObjectReader(file_name=str(path))
    reader.Update()
    assert reader.GetErrorCode() == 0 and reader.GetOutput() is not None
    return reader.GetOutput()


def arrays_of(data):
    return {
        data.GetArrayName(k): vtk_to_numpy(data.GetArray(k))
        for k in range(data.GetNumberOfArrays())
    }


def points_of(dataset):
    return np.array([dataset.GetPoint(k) for k in range(dataset.GetNumberOfPoints())])


def lower_corners(dataset):
    return np.array(
        [dataset.GetCell(k).GetBounds()[::2] for k in range(dataset.GetNumberOfCells())]
    )


def in_3d(rows):
    return np.pad(rows, [(0, 0), (0, 3 - rows.shape[1])])


def indices_field(shape, offset):
    """Each element holds its own index."""
    field = ti.Vector.field(len(shape), float, shape, offset=offset)
    field.from_numpy(np.moveaxis(np.indices(shape), 0, -1) + offset)
    return field


GRIDS = [((4, 3), (0, 0)), ((4, 3), (-2, 5)), ((2, 3, 4), (1, -1, 7))]


@pytest.mark.parametrize(("shape", "offset"), GRIDS)
def test_write_vtk_has_a_cell_at_each_index(arch, tmp_path, shape, offset):
    ti.tools.write_vtk(indices_field(shape, offset), tmp_path / "flow")
    grid = read(tmp_path / "flow.vtr")
    assert grid.GetNumberOfCells() == np.prod(shape)
    np.testing.assert_array_equal(arrays_of(grid.GetCellData())["flow"], lower_corners(grid))


@pytest.mark.parametrize("shape", [(3, 2), (4, 2, 3)])
def test_write_vtk_takes_an_array_as_scalars(tmp_path, shape):
    values = noise(shape)
    ti.tools.write_vtk(values, tmp_path / "u&v")
    grid = read(tmp_path / "u&v.vtr")
    expected = np.atleast_3d(values)[tuple(lower_corners(grid).astype(int).T)]
    assert arrays_of(grid.GetCellData())["u&v"].tolist() == expected.tolist()
    assert len(expected) == values.size


@pytest.mark.parametrize("at", ["cells", "points"])
@pytest.mark.parametrize(("shape", "offset"), GRIDS)
def test_a_grid_lies_where_origin_spacing_and_offset_say(arch, tmp_path, shape, offset, at):
    origin, spacing = np.array([10, 20, 1 / 3])[: len(shape)], np.array([0.5, 2, 0.1])[: len(shape)]
    data = {"index": indices_field(shape, offset)}
    path = ti.tools.write_vtk_grid(tmp_path / "t0.5", data, origin=origin, spacing=spacing, at=at)
    grid = read(path)
    places = lower_corners(grid) if at == "cells" else points_of(grid)
    stored = grid.GetCellData() if at == "cells" else grid.GetPointData()
    index = vtk_to_numpy(stored.GetVectors())[:, : len(shape)]
    assert path.name == "t0.5.vti" and len(places) == np.prod(shape)
    np.testing.assert_allclose(places, in_3d(origin + index * spacing), atol=1e-12)


def test_every_kind_of_element_and_container_in_one_grid(arch, tmp_path):
    inner = ti.types.struct(id=ti.u8)
    cells = ti.Struct.field({"stress": ti.math.mat2, "tag": inner}, shape=(3, 2))
    cells.stress[2, 0], cells.tag.id[2, 0] = [[1, 2], [3, 4]], 200
    wide = ti.Matrix.ndarray(2, 3, ti.i32, (3, 2))
    wide[2, 0] = [[1, 2, 3], [4, 5, 6]]
    plain = {
        "mask": np.ones((3, 2), bool),
        "half": np.full((3, 2), 0.5, np.float16),
        "swapped": np.full((3, 2), 2**62 + 1, ">i8"),
        "strided": np.arange(30.0).reshape(5, 2, 3).T,
    }
    path = ti.tools.write_vtk_grid(tmp_path / "a.vti", {"cell": cells, "wide": wide, **plain})
    assert {name: a[2].tolist() for name, a in arrays_of(read(path).GetCellData()).items()} == {
        "cell.stress": [1, 2, 0, 3, 4, 0, 0, 0, 0],
        "cell.tag.id": 200,
        "wide": [1, 2, 3, 4, 5, 6],
        "mask": 1,
        "half": 0.5,
        "swapped": 2**62 + 1,
        "strided": [2, 8, 14, 20, 26],
    }
    path = ti.tools.write_vtk_grid(path, cells)
    assert list(arrays_of(read(tmp_path / "a.vti").GetCellData())) == ["stress", "tag.id"]


def test_ndim_tells_vectors_from_a_third_axis(tmp_path):
    data = {"a": noise((4, 5, 3))}
    for ndim, shape in [(None, (60,)), (2, (20, 3))]:
        grid = read(ti.tools.write_vtk_grid(tmp_path / "a", data, ndim=ndim))
        assert arrays_of(grid.GetCellData())["a"].shape == shape


def test_names_stay_text(tmp_path):
    names = ["u&v", "<AppendedData>", "\"a\" 'b'", "温度 é", "two\nlines", "&amp;", "a>b"]
    data = {name: [k] for k, name in enumerate(names)}
    stored = read(ti.tools.write_vtk_particles(tmp_path / "é&", [[0, 0]], data)).GetPointData()
    assert {name: a.tolist() for name, a in arrays_of(stored).items()} == data
    assert stored.GetScalars().GetName() == "u&v"


@pytest.mark.parametrize(("shape", "n"), [((5,), 2), ((1,), 3), ((3, 2), 3)])
def test_particles_with_attributes(arch, tmp_path, shape, n):
    bodies = ti.Struct.field({"x": ti.types.vector(n, float), "mass": float}, shape=shape)
    x, mass = noise((*shape, n), "f4"), noise(shape, "f4")
    bodies.from_numpy({"x": x, "mass": mass})
    data = {"body": bodies, "id": np.arange(mass.size)}
    cloud = read(ti.tools.write_vtk_particles(tmp_path / "a", bodies.x, data))
    stored = arrays_of(cloud.GetPointData())
    for places in (points_of(cloud), lower_corners(cloud), stored["body.x"]):
        np.testing.assert_array_equal(places, in_3d(x.reshape(-1, n)))
    assert stored["body.mass"].tolist() == mass.ravel().tolist()
    assert stored["id"].tolist() == list(range(mass.size))


def test_no_particles_and_no_cells(tmp_path, capfd):
    none = np.zeros((0, 2))
    assert (
        read(ti.tools.write_vtk_particles(tmp_path / "a", none, {"v": none})).number_of_points == 0
    )
    mesh = read(ti.tools.write_vtk_mesh(tmp_path / "a", noise((3, 2)), [], "triangle"))
    assert (mesh.GetNumberOfPoints(), mesh.GetNumberOfCells()) == (3, 0)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("kind", "corners", "code"),
    [
        ("line", 2, model.VTK_LINE),
        ("triangle", 3, model.VTK_TRIANGLE),
        ("quad", 4, model.VTK_QUAD),
        ("tet", 4, model.VTK_TETRA),
        ("hex", 8, model.VTK_HEXAHEDRON),
    ],
)
def test_meshes_with_point_and_cell_data(arch, tmp_path, kind, corners, code):
    vertices, cells = noise((9, 3)), np.array([range(corners), range(8, 8 - corners, -1)])
    flat = ti.field(int, cells.size)
    flat.from_numpy(cells.ravel())
    data = {"point_data": {"a": vertices[:, 0]}, "cell_data": {"a": noise((2, 3, 3))}}
    for indices in (cells, flat):
        mesh = read(ti.tools.write_vtk_mesh(tmp_path / "a", vertices, indices, kind, **data))
        assert [mesh.GetCellType(k) for k in range(mesh.GetNumberOfCells())] == [code] * 2
        for k in range(2):
            placed = vtk_to_numpy(mesh.GetCell(k).GetPoints().GetData())
            np.testing.assert_array_equal(placed, vertices[cells[k]])
        assert arrays_of(mesh.GetPointData())["a"].tolist() == vertices[:, 0].tolist()
        tensors = vtk_to_numpy(mesh.GetCellData().GetTensors())
        np.testing.assert_array_equal(tensors.reshape(2, 3, 3), data["cell_data"]["a"])


def test_a_large_grid_is_not_copied_whole(tmp_path):
    values = noise((100, 200, 150, 3), "f4")
    ti.tools.write_vtk(np.ones((2, 2)), tmp_path / "loads the library")
    tracemalloc.start()
    path = ti.tools.write_vtk_grid(tmp_path / "a", {"v": values})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4
    stored = arrays_of(read(path).GetCellData())["v"]
    np.testing.assert_array_equal(stored.reshape(150, 200, 100, 3).swapaxes(0, 2), values)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("write_vtk(ti.Vector.field(3, float, 9), f)", "write_vtk_particles"),
        ("write_vtk(ti.field(float, (2, 2, 2, 2)), f)", "not 4-D"),
        ("write_vtk_grid(f, square)", "a dict such as"),
        ("write_vtk_grid(f, {})", "at least one"),
        ("write_vtk_grid(f, {'a': square, 'b': np.ones((3, 4))})", r"'b' has shape \(3, 4\)"),
        ("write_vtk_grid(f, {'a': square, 'b': ti.field(int, (3, 3, 3))})", "'a' has shape"),
        ("write_vtk_grid(f, {'a': shifted, 'b': ti.field(int, (3, 3))})", "offset"),
        ("write_vtk_grid(f, {'a': shifted, 'b': ti.field(int, (3, 3, 2))})", "two files"),
        ("write_vtk_grid(f, {'a': square * 1j})", "real numbers"),
        ("write_vtk_grid(f, {'a\\0': square})", "control characters"),
        ("write_vtk_grid(f, {'a.b': square, 'a': {'b': square}})", "two arrays are named"),
        ("write_vtk_grid(f, {'a': square}, spacing=0)", "positive"),
        ("write_vtk_grid(f, {'a': square}, origin=(1, 2, 3))", "one for each axis"),
        ("write_vtk_grid(f, {'a': square}, at='nodes')", "'cells' or 'points'"),
        ("write_vtk_particles(f, np.ones((3, 4)))", r"\(n, 2\) or \(n, 3\)"),
        ("write_vtk_particles(f, square, {'m': np.ones(6)})", "there are 3 particles"),
        ("write_vtk_mesh(f, square, [0, 1, 3], 'triangle')", "3 is out of range"),
        ("write_vtk_mesh(f, square, [0, 1, 0.5], 'triangle')", "whole numbers"),
        ("write_vtk_mesh(f, square, [[0, 1, 2]] * 4, 'tet')", "has 4 corners"),
        ("write_vtk_mesh(f, square, [0, 1, 2], 'tri')", "'triangle'"),
        ("write_vtk_mesh(f, square, [0, 1], 'line', cell_data={'m': [1, 2]})", "are 1 cells"),
        ("VTKSeries(f).write_particles(np.nan, square)", "finite"),
    ],
)
@pytest.mark.ti_archs("cpu")
def test_bad_input_is_named_and_writes_nothing(arch, tmp_path, call, words):
    names = {"ti": ti, "np": np, "f": tmp_path / "a", "square": np.ones((3, 3))}
    names["shifted"] = ti.field(int, (3, 3), offset=(1, 0))
    with pytest.raises((TypeError, ValueError), match=words):
        eval(f"ti.tools.{call}", names)
    assert not os.listdir(tmp_path)


def steps_of(index):
    """The time of each step, and the x of its one particle."""
    return [
        (float(entry.get("timestep")), read(index.parent / entry.get("file")).GetPoint(0)[0])
        for entry in ElementTree.parse(index).iter("DataSet")
    ]


def run(index, times, mark):
    series = ti.tools.VTKSeries(index)
    for time in times:
        series.write_particles(time, [[mark, 0]])
    return series


def test_a_restarted_run_replaces_the_steps_from_its_time_on(tmp_path):
    index = tmp_path / "new folder" / 'é & "q".pvd'
    run(index, [0, 0.1, 0.3, 0.4, 0.5], 1)
    assert run(index, [], 0).times == (0, 0.1, 0.3, 0.4, 0.5)
    run(index, [0.1 + 0.2], 2)
    assert steps_of(index) == [(0, 1), (0.1, 1), (0.1 + 0.2, 2)]
    run(index, [0], 3)
    moved = index.parent.rename(tmp_path / "moved") / index.name
    assert steps_of(moved) == [(0, 3)] and len(os.listdir(moved.with_suffix(""))) == 1


def test_a_series_is_true_wherever_it_is_cut_off(tmp_path, monkeypatch):
    index, rename, seen = tmp_path / "a.pvd", os.replace, []
    run(index, [0, 1, 2], 1)

    def watched(*paths):
        rename(*paths)
        seen.append(steps_of(index))

    monkeypatch.setattr(os, "replace", watched)
    run(index, [0.5, 1.5], 2)
    states = [state for state, _ in itertools.groupby(seen)]
    assert states == [[(0, 1)], [(0, 1), (0.5, 2)], [(0, 1), (0.5, 2), (1.5, 2)]]


def test_series_of_grids_and_meshes_hold_one_kind_each(tmp_path):
    series = ti.tools.VTKSeries(tmp_path / "a")
    grid = read(series.write_grid(0, {"a": np.ones((2, 3))}, origin=1, spacing=2, at="points"))
    assert grid.GetBounds() == (1, 3, 1, 5, 0, 0)
    with pytest.raises(ValueError, match="a series of their own"):
        series.write_mesh(0, np.eye(3), [0, 1, 2], "triangle")
    rerun = ti.tools.VTKSeries(tmp_path / "a")
    mesh = read(rerun.write_mesh(0, np.eye(3), [0, 1, 2], "triangle", cell_data={"a": [7]}))
    assert arrays_of(mesh.GetCellData())["a"] == 7
    assert os.listdir(tmp_path / "a") == ["a_000000.vtu"]


@pytest.mark.parametrize(
    "content",
    [
        "<VTKFile><Coll",
        "<html/>",
        '<VTKFile><Collection><DataSet timestep="0" file="mine.vtp"/></Collection></VTKFile>',
    ],
)
def test_a_damaged_or_foreign_index_is_left_alone(tmp_path, content):
    (tmp_path / "a.pvd").write_text(content)
    with pytest.raises(ValueError, match=r"cannot continue the series .*a\.pvd"):
        run(tmp_path / "a", [0], 1)
    assert (tmp_path / "a.pvd").read_text() == content
