"""One of VTK's XML files, written with pyevtk."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from taichi_like._display.optional import require

Arrays = dict[str, np.ndarray]  # the last axis of each holds the components

ENDINGS = {
    "ImageData": ".vti",
    "RectilinearGrid": ".vtr",
    "PolyData": ".vtp",
    "UnstructuredGrid": ".vtu",
}
_ENTITIES = {'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ROLES = {1: "Scalars", 3: "Vectors", 9: "Tensors"}
_VALUES_AT_ONCE = 2**20


@dataclass
class Dataset:
    """What a file holds. `sections` has the arrays of each of its parts, such as PointData."""

    kind: str
    piece: dict[str, Any]
    sections: dict[str, Arrays]
    whole: dict[str, Any] = field(default_factory=dict)

    @property
    def ending(self) -> str:
        return ENDINGS[self.kind]


def require_name(name: Any) -> None:
    if not isinstance(name, str) or not name or _NOT_XML.search(name):
        raise ValueError(f"a name in a VTK file is text without control characters, not {name!r}")


def write(dataset: Dataset, path: Path) -> None:
    vtk = require("pyevtk.vtk", "Writing a VTK file")
    file = vtk.VtkFile(str(path), vtk.VtkFileType(dataset.kind, ""))
    with file.xml.stream as stream:
        file.xml.openElement(dataset.kind).addAttributes(**dataset.whole)
        file.xml.openElement("Piece").addAttributes(**dataset.piece)
        for section, arrays in dataset.sections.items():
            file.openElement(section)
            if section.endswith("Data"):
                file.xml.addAttributes(**_roles(arrays))
            for name, array in arrays.items():
                file.addHeader(escape(name, _ENTITIES), *_layout(array))
            file.closeElement(section)
        file.closePiece()
        file.closeGrid()
        for arrays in dataset.sections.values():
            for array in arrays.values():
                # appendData would make a Python object of each number.
                file.appendHeader(*_layout(array))
                step = max(_VALUES_AT_ONCE // math.prod(array.shape[1:]), 1)
                for start in range(0, len(array), step):
                    stream.write(np.ascontiguousarray(array[start : start + step]))
        file.save()


def _layout(array: np.ndarray) -> tuple[str, int, int]:
    return array.dtype.name, math.prod(array.shape[:-1]), array.shape[-1]


def _roles(arrays: Arrays) -> dict[str, str]:
    """The first scalars, vectors and tensors, which ParaView's filters choose by default."""
    return {
        _ROLES[array.shape[-1]]: escape(name, _ENTITIES)
        for name, array in reversed(arrays.items())
        if array.shape[-1] in _ROLES
    }
