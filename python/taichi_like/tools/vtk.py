"""Grids for ParaView."""

from pathlib import Path
from typing import Any

import numpy as np

from taichi_like._display import arrays
from taichi_like._display.optional import require

__all__ = ["write_vtk"]


def write_vtk(scalar_field: Any, filename: Any) -> None:
    """Writes a 2-D or 3-D field to `filename`.vtr, as a grid with one cell for each element."""
    values = arrays.as_array(scalar_field)
    if values.ndim not in (2, 3):
        raise ValueError(f"write_vtk takes a 2-D or 3-D scalar field, not shape {values.shape}")
    cells = np.asfortranarray(np.atleast_3d(values))
    edges = [np.arange(extent + 1) for extent in cells.shape]
    writer = require("pyevtk.hl", "Writing a VTK file")
    writer.gridToVTK(str(filename), *edges, cellData={Path(filename).name: cells})
