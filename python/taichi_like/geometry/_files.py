"""Reads mesh files with trimesh."""

import io
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from taichi_like._base.errors import BadValueError
from taichi_like._base.scope import user_location
from taichi_like.geometry._polygons import triangulate

_Mesh = TypeVar("_Mesh")
_FORMATS = ("obj", "stl", "ply", "off", "glb", "gltf")


def read_mesh(
    path: str | os.PathLike[str], make: Callable[[np.ndarray, np.ndarray], _Mesh]
) -> _Mesh:
    """Makes a mesh of a file's points and triangles. Its errors name the file."""
    try:
        import mapbox_earcut  # noqa: F401
        import trimesh
    except ImportError as error:
        raise ImportError(
            f'reading a mesh needs a package ({error}). Run: pip install "taichi_like[geometry]"'
        ) from None
    file, place = Path(path), f"{user_location()}: "
    if not file.is_file():
        raise FileNotFoundError(f"{place}there is no mesh file {file}")
    kind, refusal = file.suffix[1:].lower(), f"{place}cannot read the mesh {file}"
    if kind not in _FORMATS:
        raise BadValueError(f"{refusal}: its name must end in .{', .'.join(_FORMATS)}")
    try:
        points, triangles = _read(trimesh, file, kind)
    except _UnsupportedError as error:
        raise BadValueError(f"{refusal}: {error}") from None
    except Exception as error:
        raise BadValueError(
            f"{refusal}: it is damaged, or a face names a missing point ({error})"
        ) from error
    if not len(triangles):
        raise BadValueError(f"{refusal}: it holds no triangles, or is cut short")
    try:
        return make(points, triangles)
    except BadValueError as error:
        raise BadValueError(f"{refusal}: {str(error).removeprefix(place)}") from None


class _UnsupportedError(Exception):
    """The file is sound, but trimesh would misread it."""


def _read(trimesh: Any, file: Path, kind: str) -> tuple[np.ndarray, np.ndarray]:
    source: Any = file
    polygons: Any = ()
    if kind in ("obj", "off"):
        text = trimesh.util.decode_text(file.read_bytes()).removeprefix("\ufeff")
        text, polygons = (_shape_of_obj if kind == "obj" else _shape_of_off)(text)
        source = io.BytesIO(text.encode())
    elif kind in ("glb", "gltf"):
        _require_plain_gltf(file.read_bytes(), kind)
    # Processing would silently drop the points that are NaN, and renumber the others.
    mesh = trimesh.load_mesh(
        source, kind, process=False, maintain_order=True, skip_materials=True, fix_texture=False
    )
    points, triangles = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    if kind == "ply" and len(triangles):
        polygons = _polygons_of_ply(mesh.metadata["_ply_raw"]["face"])
    # trimesh makes a fan of every polygon, which is wrong for a concave one.
    has_polygons = len(polygons) and len(triangles) and max(map(len, polygons)) > 3
    if has_polygons and triangles.min() >= 0 and triangles.max() < len(points):
        triangles = triangulate(points, polygons)
    return points, triangles


def _require_whole(polygons: Any, declared: int) -> None:
    if len(polygons) != declared or (declared and len(polygons[-1]) < 3):
        raise ValueError(f"it is cut short: its header declares {declared} faces")


def _require_plain_gltf(data: bytes, kind: str) -> None:
    """trimesh gives zeros for points that are compressed or sparse."""
    scene = json.loads(
        data[20:][: int.from_bytes(data[12:16], "little")] if kind == "glb" else data
    )
    for name in scene.get("extensionsRequired", ()):
        if "compression" in name:
            raise _UnsupportedError(f"it uses {name}. Export it without compression")
    for mesh in scene.get("meshes", ()):
        for primitive in mesh["primitives"]:
            number = primitive["attributes"].get("POSITION")
            if number is not None and "sparse" in scene["accessors"][number]:
                raise _UnsupportedError("its points are a sparse accessor. Export it without those")


def _polygons_of_ply(faces: dict[str, Any]) -> Any:
    data = faces["data"]
    names = data if isinstance(data, dict) else data.dtype.names
    column = data[next((name for name in names if "vertex_ind" in name), next(iter(names)))]
    polygons = column if isinstance(data, dict) else column["f1"]
    _require_whole(polygons, faces["length"])
    return polygons


def _shape_of_off(text: str) -> tuple[str, list[list[int]]]:
    body = re.sub("#.*", "", text).partition("OFF")[2]
    counts, *rows = (line.split() for line in body.splitlines() if line.strip())
    rows = rows[int(counts[0]) :][: int(counts[1])]
    polygons = [list(map(int, row[1:][: int(row[0])])) for row in rows if len(row) > int(row[0])]
    _require_whole(polygons, int(counts[1]))
    return text, polygons


def _shape_of_obj(text: str) -> tuple[str, list[list[int]]]:
    """Only the points and faces, with absolute indices, and those faces counted from 0.

    trimesh would split the points by material, and count a relative index from the file's end.
    """
    lines, polygons, count = [], [], 0
    for kind, rest in re.findall(r"^[ \t]*([vf])\s([^#\n]*)", re.sub(r"\\\r?\n", " ", text), re.M):
        words = rest.split()
        if kind == "v":
            words, count = words[:3], count + 1
        else:
            indices = [int(word.partition("/")[0]) for word in words]
            polygons.append([count + index if index < 0 else index - 1 for index in indices])
            words = [str(index + 1) for index in polygons[-1]]
            if 0 in indices or min(indices) < -count:
                raise ValueError(f"points are numbered from 1, and a face is '{rest.strip()}'")
        lines.append(" ".join([kind, *words]))
    return "\n".join(lines), polygons
