"""Points and meshes in the PLY format."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from taichi_like._display import arrays

__all__ = ["PLYWriter"]

_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "<i2",
    "ushort": "<u2",
    "int": "<i4",
    "uint": "<u4",
    "float": "<f4",
    "double": "<f8",
}
_CORNERS = {"tri": 3, "quad": 4}


class _Element:
    """The vertices or the faces: a table with named columns."""

    def __init__(self, name: str, count: int) -> None:
        self.name = name
        self.count = count
        self.columns: dict[str, tuple[str, np.ndarray]] = {}

    def add(self, key: str, data_type: str, data: Any) -> None:
        if data_type not in _TYPES:
            known = ", ".join(_TYPES)  # Taichi goes on too, and one of its examples needs that
            warnings.warn(
                f"channel '{key}' is left out: {data_type!r} is not one of {known}", stacklevel=3
            )
            return
        if len(str(key).split()) != 1:
            raise ValueError(f"a PLY file names a channel with one word, not {key!r}")
        values = arrays.as_array(data)
        if self.count == 0 or values.size == 0 or values.size % self.count:
            raise ValueError(
                f"channel '{key}' has {values.size} values for {self.count} {self.name} elements"
            )
        table = values.astype(_TYPES[data_type]).reshape(self.count, -1)
        for k, column in enumerate(table.T, 1):
            self.columns[key if table.shape[1] == 1 else f"{key}_{k}"] = data_type, column


class PLYWriter:
    """Collects channels of the vertices and faces, then exports them."""

    def __init__(
        self,
        num_vertices: int,
        num_faces: int = 0,
        face_type: str = "tri",
        comment: str = "created by PLYWriter",
    ) -> None:
        if num_vertices <= 0 or num_faces < 0 or face_type not in _CORNERS:
            raise ValueError("PLYWriter needs some vertices, and faces of type 'tri' or 'quad'")
        self.num_vertices, self.num_faces = num_vertices, num_faces
        self._vertices = _Element("vertex", num_vertices)
        self._faces = _Element("face", num_faces)
        self._corners = _CORNERS[face_type]
        self._indices: np.ndarray | None = None
        self._comment = " ".join(comment.splitlines())

    def add_vertex_channel(self, key: str, data_type: str, data: Any) -> None:
        """Several values for each vertex become the channels key_1, key_2 and so on."""
        self._vertices.add(key, data_type, data)

    def add_vertex_pos(self, x: Any, y: Any, z: Any) -> None:
        self._add_floats(x=x, y=y, z=z)

    def add_vertex_normal(self, nx: Any, ny: Any, nz: Any) -> None:
        self._add_floats(nx=nx, ny=ny, nz=nz)

    def add_vertex_vel(self, vx: Any, vy: Any, vz: Any) -> None:
        self._add_floats(vx=vx, vy=vy, vz=vz)

    def add_vertex_color(self, r: Any, g: Any, b: Any) -> None:
        self._add_floats(red=r, green=g, blue=b)

    def add_vertex_alpha(self, alpha: Any) -> None:
        self._add_floats(Alpha=alpha)

    def add_vertex_rgba(self, r: Any, g: Any, b: Any, a: Any) -> None:
        self._add_floats(red=r, green=g, blue=b, Alpha=a)

    def add_vertex_id(self) -> None:
        self._vertices.add("id", "int", np.arange(self.num_vertices))

    def add_vertex_piece(self, piece: Any) -> None:
        self._vertices.add("piece", "int", piece)

    def add_faces(self, indices: Any) -> None:
        corners = arrays.as_array(indices).astype("<i4")
        if corners.size != self.num_faces * self._corners:
            raise ValueError(
                f"{self.num_faces} faces need {self.num_faces * self._corners} indices, "
                f"not {corners.size}"
            )
        if corners.size and not 0 <= corners.min() <= corners.max() < self.num_vertices:
            raise ValueError(f"a face's indices must lie in [0, {self.num_vertices})")
        self._indices = corners.reshape(self.num_faces, self._corners)

    def add_face_channel(self, key: str, data_type: str, data: Any) -> None:
        self._faces.add(key, data_type, data)

    def add_face_id(self) -> None:
        self._faces.add("id", "int", np.arange(self.num_faces))

    def add_face_piece(self, piece: Any) -> None:
        self._faces.add("piece", "int", piece)

    def export(self, path: Any) -> None:
        self._write(path, "binary_little_endian")

    def export_ascii(self, path: Any) -> None:
        self._write(path, "ascii")

    def export_frame(self, series_num: int, path: Any) -> None:
        """Writes name.ply as name_000042.ply."""
        self.export(_numbered(path, series_num))

    def export_frame_ascii(self, series_num: int, path: Any) -> None:
        self.export_ascii(_numbered(path, series_num))

    def _add_floats(self, **channels: Any) -> None:
        for key, data in channels.items():
            self._vertices.add(key, "float", data)

    def _write(self, path: Any, encoding: str) -> None:
        if not {"x", "y", "z"} <= self._vertices.columns.keys():
            raise ValueError("the vertices have no positions: call add_vertex_pos first")
        header = ["ply", f"format {encoding} 1.0", f"comment {self._comment}"]
        tables = []
        for element in filter(lambda element: element.count, (self._vertices, self._faces)):
            header.append(f"element {element.name} {element.count}")
            columns = []
            if element is self._faces:
                if self._indices is None:
                    raise ValueError("the faces have no vertices: call add_faces first")
                header.append("property list uchar int vertex_indices")
                columns = [np.full(element.count, self._corners, "u1"), *self._indices.T]
            header += [f"property {kind} {key}" for key, (kind, _) in element.columns.items()]
            tables.append(columns + [column for _, column in element.columns.values()])
        with open(path, "wb") as file:
            file.write("\n".join([*header, "end_header\n"]).encode())
            for columns in tables:
                rows = np.rec.fromarrays(columns)  # type: ignore[call-overload, unused-ignore]
                if encoding == "ascii":
                    np.savetxt(file, rows, "%s")
                else:
                    file.write(rows.tobytes())


def _numbered(path: Any, number: int) -> Path:
    return Path(f"{str(path).removesuffix('.ply')}_{number:06d}.ply")
