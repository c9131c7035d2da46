"""Points and meshes in the PLY format."""

import textwrap
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from taichi_like._base.files import replacing
from taichi_like._display import arrays
from taichi_like._values import fitting
from taichi_like._values.dtypes import BY_NUMPY, DataType
from taichi_like.tools._indices import as_indices

__all__ = ["PLYWriter"]

_TYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}
_FOR_NUMPY = {numpy: ply for ply, numpy in _TYPES.items()} | {
    "bool": "uchar",
    "int64": "int",
    "uint64": "uint",
    "float16": "float",
}
_CORNERS = {"tri": 3, "quad": 4}
_INDICES = "vertex_indices"
_LONGEST_NAME = 200
_LONGEST_COMMENT = 900  # readers have a buffer of fixed size for a line


def _for_header(text: str) -> str:
    """Escapes text for the header: readers take only ASCII, and some stop at any "end_header"."""
    escaped = "".join(c if " " <= c <= "~" else c.encode("unicode_escape").decode() for c in text)
    return escaped.replace("end_header", r"end\x5fheader")


def _type_of(key: str, data_type: Any, values: np.ndarray) -> str:
    """PLY's name for a type, which may be given as PLY, NumPy or this package spells it."""
    if isinstance(data_type, str) and data_type in _TYPES:
        return data_type
    try:
        given = data_type._numpy if isinstance(data_type, DataType) else np.dtype(data_type)
        return _FOR_NUMPY[given.name]
    except (TypeError, KeyError):
        own = _FOR_NUMPY.get(values.dtype.name, "double")
    # Taichi goes on too, and one of its examples needs that.
    warnings.warn(
        f"channel '{key}' is written as {own}: {data_type!r} is not one of {', '.join(_TYPES)}",
        stacklevel=4,
    )
    return own


class _Element:
    """The vertices or the faces: a table with named columns."""

    def __init__(self, name: str, count: int) -> None:
        self.name = name
        self.count = count
        self.columns: dict[str, tuple[str, np.ndarray]] = {}

    def add(self, key: str, data_type: Any, data: Any) -> None:
        name = _for_header(str(key)).replace("\\", "_")  # readers make identifiers of names
        if str(key).split() != [str(key)] or len(name) > _LONGEST_NAME:
            raise ValueError(
                f"a PLY file names a channel with one word of up to {_LONGEST_NAME} characters, "
                f"not {key!r}"
            )
        if (self.name, name) == ("face", _INDICES):
            raise ValueError(f"'{_INDICES}' holds what add_faces is given: choose another name")
        values = arrays.as_array(data)
        if values.dtype.kind not in "biuf":
            raise TypeError(f"channel '{key}' takes real numbers, not {values.dtype}")
        if self.count == 0 or values.size == 0 or values.size % self.count:
            raise ValueError(
                f"channel '{key}' has {values.size} values for {self.count} {self.name} elements"
            )
        kind = _type_of(key, data_type, values)
        table = fitting.converted(values, BY_NUMPY[np.dtype(_TYPES[kind])], f"channel '{key}'")
        table = table.reshape(self.count, -1)
        for k, column in enumerate(table.T, 1):
            self.columns[name if table.shape[1] == 1 else f"{name}_{k}"] = kind, column.copy()


class PLYWriter:
    """Writes points or a mesh in the PLY format: add the channels, then call `export`.

    A channel is a field or an array with one value for each vertex or face.

    Args:
        num_vertices: The number of vertices.
        num_faces: The number of faces.
        face_type: "tri" or "quad".
        comment: Text for the file's header.
    """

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
        self._comments = [
            piece
            for line in comment.splitlines()
            for piece in textwrap.wrap(_for_header(line.expandtabs()), _LONGEST_COMMENT)
        ]

    def add_vertex_channel(self, key: str, data_type: Any, data: Any) -> None:
        """Adds a channel named `key`, of a type such as "float", "int" or `ti.f64`.

        Several values for each vertex become the channels key_1, key_2 and so on.
        """
        self._vertices.add(key, data_type, data)

    def add_vertex_pos(self, x: Any, y: Any, z: Any) -> None:
        """Adds the positions, which every file needs."""
        self._add_floats(x=x, y=y, z=z)

    def add_vertex_normal(self, nx: Any, ny: Any, nz: Any) -> None:
        """Adds the normals."""
        self._add_floats(nx=nx, ny=ny, nz=nz)

    def add_vertex_vel(self, vx: Any, vy: Any, vz: Any) -> None:
        """Adds the velocities."""
        self._add_floats(vx=vx, vy=vy, vz=vz)

    def add_vertex_color(self, r: Any, g: Any, b: Any) -> None:
        """Adds the colours, as floats."""
        self._add_floats(red=r, green=g, blue=b)

    def add_vertex_alpha(self, alpha: Any) -> None:
        """Adds the opacities, as floats."""
        self._add_floats(Alpha=alpha)

    def add_vertex_rgba(self, r: Any, g: Any, b: Any, a: Any) -> None:
        """Adds the colours and the opacities, as floats."""
        self._add_floats(red=r, green=g, blue=b, Alpha=a)

    def add_vertex_id(self) -> None:
        """Adds a channel "id" that numbers the vertices from 0."""
        self._vertices.add("id", "int", np.arange(self.num_vertices))

    def add_vertex_piece(self, piece: Any) -> None:
        """Adds an integer channel "piece", for the part that each vertex belongs to."""
        self._vertices.add("piece", "int", piece)

    def add_faces(self, indices: Any) -> None:
        """Sets the faces, from three or four vertex indices for each."""
        corners = as_indices(indices, self.num_vertices).astype(np.int32)
        if corners.size != self.num_faces * self._corners:
            raise ValueError(
                f"{self.num_faces} faces need {self.num_faces * self._corners} indices, "
                f"not {corners.size}"
            )
        self._indices = corners.reshape(self.num_faces, self._corners)

    def add_face_channel(self, key: str, data_type: Any, data: Any) -> None:
        """Adds a channel of the faces, as `add_vertex_channel` does for the vertices."""
        self._faces.add(key, data_type, data)

    def add_face_id(self) -> None:
        """Adds a channel "id" that numbers the faces from 0."""
        self._faces.add("id", "int", np.arange(self.num_faces))

    def add_face_piece(self, piece: Any) -> None:
        """Adds an integer channel "piece", for the part that each face belongs to."""
        self._faces.add("piece", "int", piece)

    def export(self, path: Any) -> None:
        """Writes a binary file."""
        self._write(path, "binary_little_endian")

    def export_ascii(self, path: Any) -> None:
        """Writes a text file."""
        self._write(path, "ascii")

    def export_frame(self, series_num: int, path: Any) -> None:
        """Writes a binary file of a series: frame 42 of name.ply is name_000042.ply."""
        self.export(_numbered(path, series_num))

    def export_frame_ascii(self, series_num: int, path: Any) -> None:
        """Writes a text file of a series, named as for `export_frame`."""
        self.export_ascii(_numbered(path, series_num))

    def _add_floats(self, **channels: Any) -> None:
        added = _Element("vertex", self.num_vertices)  # a refused call must change nothing
        for key, data in channels.items():
            added.add(key, "float", data)
            if key not in added.columns:
                raise ValueError(
                    f"'{key}' takes one value for each of the {self.num_vertices} vertices, but is "
                    "given several: pass one column, as in array[:, 0]"
                )
        self._vertices.columns.update(added.columns)

    def _write(self, path: Any, encoding: str) -> None:
        if not {"x", "y", "z"} <= self._vertices.columns.keys():
            raise ValueError("the vertices have no positions: call add_vertex_pos first")
        header = ["ply", f"format {encoding} 1.0", *(f"comment {c}" for c in self._comments)]
        tables = []
        for element in filter(lambda element: element.count, (self._vertices, self._faces)):
            header.append(f"element {element.name} {element.count}")
            columns = []
            if element is self._faces:
                if self._indices is None:
                    raise ValueError("the faces have no vertices: call add_faces first")
                header.append(f"property list uchar int {_INDICES}")
                columns = [np.full(element.count, self._corners, "u1"), *self._indices.T]
            header += [f"property {kind} {key}" for key, (kind, _) in element.columns.items()]
            tables.append(columns + [column for _, column in element.columns.values()])
        with replacing(path) as draft, open(draft, "wb") as file:
            file.write("\n".join([*header, "end_header\n"]).encode())
            for columns in tables:
                rows = np.rec.fromarrays(columns)  # type: ignore[call-overload, unused-ignore]
                if encoding == "ascii":
                    np.savetxt(file, rows, "%s")
                else:
                    file.write(rows.tobytes())


def _numbered(path: Any, number: int) -> Path:
    return Path(f"{str(path).removesuffix('.ply')}_{number:06d}.ply")
