"""Reads mesh files with trimesh."""

import io
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from taichi_like._base.errors import BadValueError
from taichi_like._base.scope import user_location

_Mesh = TypeVar("_Mesh")
_FORMATS = ("obj", "stl", "ply", "off", "glb", "gltf")


def read_mesh(
    path: str | os.PathLike[str], make: Callable[[np.ndarray, np.ndarray], _Mesh]
) -> _Mesh:
    """Makes a mesh of a file's points and triangles. Its errors name the file."""
    try:
        import trimesh
    except ImportError as error:
        raise ImportError(
            f'reading a mesh needs trimesh ({error}). Run: pip install "taichi_like[geometry]"'
        ) from None
    file, place = Path(path), f"{user_location()}: "
    if not file.is_file():
        raise FileNotFoundError(f"{place}there is no mesh file {file}")
    kind, refusal = file.suffix[1:].lower(), f"{place}cannot read the mesh {file}"
    if kind not in _FORMATS:
        raise BadValueError(f"{refusal}: its name must end in .{', .'.join(_FORMATS)}")
    try:
        source: Any = file
        if kind in ("obj", "off"):
            text = trimesh.util.decode_text(file.read_bytes()).removeprefix("\ufeff")
            source = io.BytesIO((_shape_of_obj(text) if kind == "obj" else text).encode())
        # Processing would silently drop the points that are NaN, and renumber the others.
        mesh = trimesh.load_mesh(
            source, kind, process=False, maintain_order=True, skip_materials=True
        )
    except Exception as error:
        raise BadValueError(
            f"{refusal}: it is damaged, or a face names a missing point ({error})"
        ) from error
    if not len(mesh.faces):
        raise BadValueError(f"{refusal}: it holds no triangles")
    try:
        return make(np.asarray(mesh.vertices), np.asarray(mesh.faces))
    except BadValueError as error:
        raise BadValueError(f"{refusal}: {str(error).removeprefix(place)}") from None


def _shape_of_obj(text: str) -> str:
    """Only the points and faces, with absolute indices.

    trimesh would split the points by material, and count a relative index from the file's end.
    """
    lines, count = [], 0
    for kind, rest in re.findall(r"^[ \t]*([vf])\s([^#\n]*)", re.sub(r"\\\r?\n", " ", text), re.M):
        words = rest.split()
        if kind == "v":
            words, count = words[:3], count + 1
        else:
            indices = [int(word.partition("/")[0]) for word in words]
            words = [str(count + 1 + index if index < 0 else index) for index in indices]
            if 0 in indices or min(indices) < -count:
                raise ValueError(f"points are numbered from 1, and a face is '{rest.strip()}'")
        lines.append(" ".join([kind, *words]))
    return "\n".join(lines)
