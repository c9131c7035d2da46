"""What a TriangleMesh is made from, and what it refuses."""

import copy
import pickle

import numpy as np
import pytest
import trimesh
from meshes import results, sphere

import taichi_like as ti
from taichi_like.geometry import TriangleMesh

POINTS, TRIANGLES = sphere(6)
ABOVE = [[0, 0, 3]]


def height(mesh, dtype=ti.f32):
    return results(mesh.signed_distance, dtype, ABOVE)[0]


def filled(grid, data):
    grid.from_numpy(data)
    return grid


def blocked(data):
    x = ti.Vector.field(3, float)
    ti.root.pointer(ti.i, len(data) // 2).dense(ti.i, 2).place(x)
    return filled(x, data)


POINT_LISTS = {
    "list": lambda: POINTS.tolist(),
    "strided array": lambda: np.asfortranarray(POINTS.astype(">f4")),
    "ndarray": lambda: filled(ti.Vector.ndarray(3, float, len(POINTS)), POINTS),
    "rows": lambda: filled(ti.field(float, POINTS.shape), POINTS),
    "apart": lambda: filled(ti.Vector.field(3, float, len(POINTS), layout=ti.Layout.SOA), POINTS),
    "member": lambda: filled(
        ti.Struct.field({"mass": float, "x": ti.math.vec3}, shape=len(POINTS)).x, POINTS
    ),
    "sparse": lambda: blocked(POINTS),
}
TRIANGLE_LISTS = {
    "flat": lambda: TRIANGLES.ravel().astype(np.uint16),
    "flat field": lambda: filled(ti.field(int, TRIANGLES.size), TRIANGLES.ravel()),
    "vectors": lambda: filled(ti.Vector.field(3, ti.i64, len(TRIANGLES)), TRIANGLES),
    "rows": lambda: filled(ti.ndarray(int, TRIANGLES.shape), TRIANGLES),
}


@pytest.mark.parametrize("kind", POINT_LISTS)
def test_points_of_every_kind_can_be_refitted(arch, kind):
    mesh = TriangleMesh(POINT_LISTS[kind](), TRIANGLES)
    mesh.points.from_numpy(2 * POINTS)
    assert height(mesh) == 2
    mesh.refit()
    assert height(mesh) == 1


@pytest.mark.parametrize("kind", TRIANGLE_LISTS)
def test_triangles_of_every_kind(arch, kind):
    mesh = TriangleMesh(POINTS, TRIANGLE_LISTS[kind]())
    assert height(mesh) == 2
    assert (mesh.triangles.to_numpy() == TRIANGLES).all()


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("points", "triangles", "text"),
    [
        (POINTS, changed(TRIANGLES, (7, 1), 62), "triangle 7 has the index 62, but there are 62"),
        (POINTS, changed(TRIANGLES, (3, 2), -1), "triangle 3 has the index -1"),
        (POINTS, changed(TRIANGLES, (3, 0), 2**32), "triangle 3 has the index 4294967296"),
        (changed(POINTS, (5, 1), np.nan), TRIANGLES, "point 5 of the mesh .* NaN"),
        (changed(POINTS, (9, 0), 1e300), TRIANGLES, "point 9 of the mesh .* beyond 1e\\+09"),
        (POINTS[:, :2], TRIANGLES, r"shape \(n, 3\)"),
        (POINTS, TRIANGLES[:, :2], "integer vectors of 3"),
        (POINTS, TRIANGLES * 1.0, "integer vectors of 3"),
        (POINTS, TRIANGLES[:0], "from 1 to .* triangles, not 0"),
        (POINTS, [0, 1, 2, 3], "there are 4 indices"),
        (POINTS, [[0, 1, 2], [0, 1, 2, 3]], "differ in length"),
    ],
)
def test_bad_lists_are_refused_by_name(arch, points, triangles, text):
    with pytest.raises(ValueError, match=f"test_mesh_inputs.py:.*{text}"):
        TriangleMesh(points, triangles)


@pytest.mark.parametrize("update", ["refit", "rebuild"])
def test_a_mesh_recovers_from_a_nan(arch, update):
    mesh = TriangleMesh(POINTS, TRIANGLES)
    mesh.points[4] = [0, np.nan, 0]
    with pytest.raises(AssertionError, match=r"point 4 of the mesh .* NaN"):
        getattr(mesh, update)()
        ti.sync()
    mesh.points.from_numpy(POINTS)
    getattr(mesh, update)()
    assert height(mesh) == 2


def test_misused_queries_name_the_cause(arch):
    mesh = TriangleMesh(POINTS, TRIANGLES, winding=False)

    @ti.kernel
    def ask(which: ti.template()):
        if ti.static(which):
            mesh.closest_point([1, 2])
        else:
            mesh.signed_distance([1, 2, 3])

    with pytest.raises(TypeError, match="position must be a vector of 3"):
        ask(True)
    with pytest.raises(TypeError, match="without winding numbers"):
        ask(False)
    with pytest.raises(ti.TaichiSyntaxError, match="closest_point"):
        mesh.closest_point([0, 0, 0])
    with pytest.raises(ti.CaptureError, match="making a mesh"), ti.capture():
        TriangleMesh(POINTS, TRIANGLES)


def test_a_kernel_follows_the_mesh_that_a_name_holds(arch):
    mesh = TriangleMesh(POINTS, TRIANGLES)

    @ti.kernel
    def gap() -> float:
        return mesh.closest_point([0, 0, 3]).distance

    assert gap() == 2
    mesh = TriangleMesh(2 * POINTS, TRIANGLES)
    assert gap() == 1


def test_checkpoints_and_copies_keep_what_queries_see(arch, tmp_path):
    mesh = TriangleMesh(POINTS, TRIANGLES)
    mesh.points.from_numpy(2 * POINTS)
    ti.save(tmp_path / "state.npz", {"mesh": mesh})
    twins = copy.deepcopy(mesh), pickle.loads(pickle.dumps(mesh))
    mesh.points.from_numpy(POINTS[::-1])
    mesh.rebuild()
    ti.load(tmp_path / "state.npz", {"mesh": mesh})
    for restored in (mesh, *twins):
        assert height(restored) == 2
        restored.refit()
        assert height(restored) == 1


@pytest.mark.parametrize("kind", ["obj", "STL", "ply", "off", "glb"])
def test_files_of_each_format(tmp_path, kind):
    ti.init(ti.cpu)
    path = tmp_path / f"bäll.{kind}"
    trimesh.Trimesh(POINTS, TRIANGLES).export(path)
    mesh = TriangleMesh.from_file(path)
    assert mesh.triangles.shape == (len(TRIANGLES),)
    assert results(mesh.signed_distance, ti.f32, [[0, 0, 3], [0, 0, 0]]).round().tolist() == [2, -1]


SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"
TEXTURED = "mtllib gone.mtl\nvt 0 0\nvt 1 1\nusemtl a\nf 1/1 2/1 3/1\nusemtl b\nf 1/2 3/2 4/2\n"


@pytest.mark.parametrize(
    "data",
    [
        (SQUARE + "f 1 2 3 4").encode(),
        (SQUARE + "f -4 -3 -2 -1\no next\nv 5 5 5\n").replace("\n", "\r\n").encode("utf-8-sig"),
        ("# würfel\n" + SQUARE + "f 1 2 3 4\n").encode("latin-1"),
        (SQUARE + "f\t1\t2  3 4\n").replace("v ", "v\t").encode(),
        (SQUARE + "f 1 2 3 4\n").encode("utf-16"),
        (SQUARE + TEXTURED).encode(),
    ],
)
def test_an_obj_as_programs_save_it(tmp_path, data):
    ti.init(ti.cpu)
    (tmp_path / "square.obj").write_bytes(data)
    mesh = TriangleMesh.from_file(tmp_path / "square.obj")
    corners = mesh.points.to_numpy()[mesh.triangles.to_numpy()]
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    assert areas.tolist() == [[0, 0, 1]] * 2


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.obj", SQUARE + "f 1 2 9\n", "index 8|missing point"),
        ("a.obj", "v 0 nan 0\n" + SQUARE + "f 1 2 3\n", "point 0 .* NaN"),
        ("a.obj", SQUARE + "f 0 1 2\n", "numbered from 1"),
        ("a.obj", SQUARE, "no triangles"),
        ("a.ply", "nonsense", "damaged"),
        ("a.stl", "", "no triangles"),
        ("a.txt", SQUARE, "must end in"),
    ],
)
def test_bad_files_are_refused_by_name(tmp_path, name, content, text):
    ti.init(ti.cpu)
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=f"{name}: .*({text})"):
        TriangleMesh.from_file(tmp_path / name)
    with pytest.raises(FileNotFoundError, match=r"b\.obj"):
        TriangleMesh.from_file(tmp_path / "b.obj")


L_SHAPE = [[2, 0], [2, 1], [1, 1], [1, 2], [0, 2], [0, 0]]
DART = [[0, 0], [1, 0.5], [2, 0], [1, 2]]


def polygon_file(kind, points, faces):
    rows = "".join(f"{x} {y} {z}\n" for x, y, z in points)
    lists = "".join(f"{len(face)} {' '.join(map(str, face))}\n" for face in faces)
    if kind == "obj":
        lines = [f"v {row}" for row in rows.splitlines()]
        return "\n".join(lines + ["f " + " ".join(str(k + 1) for k in f) for f in faces]).encode()
    if kind == "off":
        return f"OFF\n{len(points)} {len(faces)} 0\n{rows}{lists}".encode()
    header = (
        f"ply\nformat {kind.removesuffix('.ply')} 1.0\nelement vertex {len(points)}\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face {len(faces)}\nproperty list int int vertex_indices\nend_header\n"
    )
    if kind == "ascii.ply":
        return (header + rows + lists).encode()
    indices = np.array([k for face in faces for k in (len(face), *face)], "<i4")
    return header.encode() + np.array(points, "<f4").tobytes() + indices.tobytes()


@pytest.mark.parametrize("kind", ["obj", "off", "ascii.ply", "binary_little_endian.ply"])
@pytest.mark.parametrize(("outline", "area"), [(L_SHAPE, 3), (DART, 1.5)])
def test_concave_polygons_keep_their_area_and_side(tmp_path, kind, outline, area):
    ti.init(ti.cpu)
    n = len(outline)
    faces = [[(start + step * k) % n for k in range(n)] for step in (1, -1) for start in range(n)]
    (tmp_path / f"a.{kind}").write_bytes(polygon_file(kind, [[x, 5, y] for x, y in outline], faces))
    mesh = TriangleMesh.from_file(tmp_path / f"a.{kind}")
    a, b, c = mesh.points.to_numpy()[mesh.triangles.to_numpy().T]
    down, up = np.split(np.cross(b - a, c - a)[:, 1] / 2, 2)
    assert (down <= 0).all() and (up >= 0).all()
    assert (down.sum(), up.sum()) == (-n * area, n * area)


@pytest.mark.parametrize("kind", ["off", "ascii.ply", "binary_little_endian.ply"])
@pytest.mark.parametrize("missing", [4, 8, 11, 48])
def test_a_file_that_is_cut_short_is_refused(tmp_path, kind, missing):
    ti.init(ti.cpu)
    (tmp_path / f"a.{kind}").write_bytes(polygon_file(kind, POINTS, TRIANGLES)[: -missing - 1])
    with pytest.raises(ValueError, match="damaged"):
        TriangleMesh.from_file(tmp_path / f"a.{kind}")


def test_a_compressed_gltf_is_refused(tmp_path):
    ti.init(ti.cpu)
    (tmp_path / "a.gltf").write_text('{"extensionsRequired": ["KHR_draco_mesh_compression"]}')
    with pytest.raises(ValueError, match=r"draco.*without compression"):
        TriangleMesh.from_file(tmp_path / "a.gltf")


def test_a_rebuild_takes_new_triangles_and_checks_them(arch):
    mesh = TriangleMesh([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], [[0, 1, 2]])
    for bad in (4, -1, 99999999):
        mesh.triangles[0] = [0, 1, bad]
        with pytest.raises(ti.TaichiAssertionError, match=r"triangle 0 .* out of range"):
            mesh.rebuild()
            ti.sync()
    mesh.triangles[0] = [0, 1, 3]
    mesh.rebuild()
    assert abs(height(mesh)) == 2


@pytest.mark.parametrize("faces", [slice(None), slice(3)])
def test_queries_do_not_depend_on_the_unit(arch, faces):
    unit, places = 2.0**-33, np.random.default_rng(0).normal(size=(200, 3))
    usual, tiny = (TriangleMesh(POINTS * size, TRIANGLES[faces]) for size in (1, unit))
    expected = results(usual.signed_distance, ti.f32, places)
    found = results(tiny.signed_distance, ti.f32, places * unit) / unit
    assert found == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ValueError, match="smaller unit, or f64"):
        TriangleMesh(POINTS * 1e-11, TRIANGLES)
