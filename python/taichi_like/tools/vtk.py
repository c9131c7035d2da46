"""Grids, particles and meshes for ParaView.

Data is a dict from names to fields, ndarrays, NumPy arrays or tensors, or it is a struct field.
"""

import os
from pathlib import Path
from typing import Any

from taichi_like._base.files import PathLike, replacing
from taichi_like.tools import _vtk_data, _vtk_file

__all__ = ["write_vtk", "write_vtk_grid", "write_vtk_mesh", "write_vtk_particles"]


def write_vtk(scalar_field: Any, filename: Any) -> None:
    """Writes a 2-D or 3-D field to `filename`.vtr, as a grid with one cell for each element."""
    _write(_vtk_data.unit_cells({Path(filename).name: scalar_field}), f"{os.fspath(filename)}.vtr")


def write_vtk_grid(
    filename: PathLike,
    data: Any,
    *,
    origin: Any = 0,
    spacing: Any = 1,
    at: str = "cells",
    ndim: int | None = None,
) -> Path:
    """Writes a 2-D or 3-D grid to `filename`.vti, and gives that path.

    The element `i` is the cell that starts at `origin + i * spacing`, or with `at="points"` the
    point there. `ndim` tells the grid's axes from the components' where no field does.
    """
    return _write(_vtk_data.image(data, origin, spacing, at, ndim), filename)


def write_vtk_particles(filename: PathLike, positions: Any, data: Any = None) -> Path:
    """Writes 2-D or 3-D points and their attributes to `filename`.vtp, and gives that path."""
    return _write(_vtk_data.particles(positions, data), filename)


def write_vtk_mesh(
    filename: PathLike,
    vertices: Any,
    indices: Any,
    kind: str,
    *,
    point_data: Any = None,
    cell_data: Any = None,
) -> Path:
    """Writes a mesh to `filename`.vtu, and gives that path.

    `kind` is "line", "triangle", "quad", "tet" or "hex". `indices` has a row for each cell, or is
    one flat list.
    """
    return _write(_vtk_data.mesh(vertices, indices, kind, point_data, cell_data), filename)


def _write(dataset: _vtk_file.Dataset, filename: PathLike) -> Path:
    path = Path(os.fspath(filename).removesuffix(dataset.ending) + dataset.ending)
    with replacing(path) as draft:
        _vtk_file.write(dataset, draft)
    return path
