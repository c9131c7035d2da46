"""ti.tools.PLYWriter."""

import numpy as np
import pytest
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOPLY import vtkPLYReader

import taichi_like as ti


def triangle(**options):
    writer = ti.tools.PLYWriter(3, num_faces=1, **options)
    writer.add_vertex_pos(*np.eye(3) / 2)
    writer.add_faces(np.array([2.0, 1.0, 0.0]))
    return writer


def text_of(writer, folder):
    writer.export_ascii(folder / "mesh.ply")
    return (folder / "mesh.ply").read_text("ascii")


def test_both_encodings(tmp_path):
    writer = triangle()
    writer.add_vertex_id()
    writer.export_frame_ascii(7, tmp_path / "mesh.ply")
    header, body = (tmp_path / "mesh_000007.ply").read_text().split("end_header\n")
    assert "element vertex 3\nproperty float x\n" in header
    assert body.splitlines()[2:] == ["0.0 0.0 0.5 2", "3 2 1 0"]
    writer.export(tmp_path / "mesh.ply")
    body = (tmp_path / "mesh.ply").read_bytes().split(b"end_header\n")[1]
    assert np.frombuffer(body[:48], "<f4").reshape(3, 4)[:, :3].tolist() == (np.eye(3) / 2).tolist()
    assert body[48:] == b"\3" + np.array([2, 1, 0], "<i4").tobytes()


@pytest.mark.parametrize("export", ["export", "export_ascii"])
@pytest.mark.parametrize(
    ("comment", "kept"),
    [
        ("Größe 流", r"Gr\xf6\xdfe \u6d41"),
        ("a\nend_header\r\nelement vertex 9\0", r"element vertex 9\x00"),
        ("long " * 2000, "long long"),
        ("", ""),
    ],
    ids=["accents", "keywords", "long", "empty"],
)
def test_any_text_leaves_a_file_that_readers_open(tmp_path, export, comment, kept):
    writer = triangle(comment=comment)
    writer.add_vertex_channel("温度", "float", [1, 2, 3])
    getattr(writer, export)(tmp_path / "mesh.ply")
    header, _ = (tmp_path / "mesh.ply").read_bytes().split(b"end_header")
    assert kept in header.decode("ascii") and b"property float _u6e29_u5ea6" in header
    reader = vtkPLYReader(file_name=str(tmp_path / "mesh.ply"))
    reader.Update()
    mesh = reader.GetOutput()
    assert vtk_to_numpy(mesh.GetPoints().GetData()).tolist() == (np.eye(3) / 2).tolist()
    assert vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("given", "written"),
    [("float32", "float"), (np.uint8, "uchar"), (ti.f64, "double"), ("int64", "int"), (int, "int")],
)
def test_a_type_may_be_spelt_as_numpy_or_ti_spells_it(tmp_path, given, written):
    writer = triangle()
    writer.add_face_channel("heat", given, [5])
    assert f"property {written} heat\n" in text_of(writer, tmp_path)


def test_a_channel_of_an_unknown_type_keeps_its_own(tmp_path):
    writer = triangle()
    with pytest.warns(UserWarning, match="written as double"):
        writer.add_face_channel("heat", "real", [0.1])
    assert text_of(writer, tmp_path).endswith("3 2 1 0 0.1\n")


def test_a_channel_is_a_copy(tmp_path):
    writer, heat = triangle(), np.float32([2])
    writer.add_face_channel("heat", "float", heat)
    heat[0] = 3
    assert text_of(writer, tmp_path).endswith(" 2.0\n")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("add_vertex_channel('a', 'uchar', [0, 1, 256])", "256, which does not fit"),
        ("add_vertex_channel('a', 'uint', [0, 1, -1])", "-1, which does not fit"),
        ("add_vertex_channel('a', 'int64', [0, 1, 2**40])", "does not fit"),
        ("add_face_channel('a', 'int', [np.nan])", "nan, which does not fit"),
        ("add_face_piece([np.inf])", "inf, which does not fit"),
        ("add_face_channel('a', 'float', [1j])", "real numbers"),
        ("add_face_channel('vertex_indices', 'int', [1])", "another name"),
        ("add_face_channel('a\\n', 'int', [1])", "one word"),
        ("add_vertex_pos([7] * 3, [7] * 3, [1e60] * 3)", "does not fit"),
        ("add_vertex_color([1] * 3, [1] * 3, np.ones((3, 3)))", "one value for each"),
        ("add_faces([0, 1, 1.5])", "1.5 is not"),
        ("add_faces([0, 1, np.nan])", "nan is not"),
        ("add_faces([0, 1, 2**32 + 2])", "4294967298 is out of range"),
        ("add_faces([0, 1, -1])", "-1 is out of range"),
        ("add_faces([0, 1])", "need 3 indices"),
    ],
)
def test_bad_data_is_refused_and_changes_nothing(tmp_path, call, words):
    writer = triangle()
    before = text_of(writer, tmp_path)
    with pytest.raises((TypeError, ValueError), match=words):
        eval(f"writer.{call}", {"writer": writer, "np": np})
    assert text_of(writer, tmp_path) == before
