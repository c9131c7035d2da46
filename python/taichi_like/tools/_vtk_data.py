"""Fields and arrays as VTK's grids, particles and meshes."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from taichi_like._display import arrays
from taichi_like._storage.dense import Dense
from taichi_like._storage.struct_field import StructField
from taichi_like.tools._indices import as_indices
from taichi_like.tools._vtk_file import Arrays, Dataset, require_name

Shape = tuple[int, ...]

# The number of corners, and VTK's code.
_CELLS = {"line": (2, 3), "triangle": (3, 5), "quad": (4, 9), "tet": (4, 10), "hex": (8, 12)}
_SECTIONS = {"cells": "CellData", "points": "PointData"}


def image(data: Any, origin: Any, spacing: Any, at: str, ndim: int | None) -> Dataset:
    """A grid with one spacing for each axis. In 2-D it is flat."""
    if at not in _SECTIONS:
        raise ValueError(f"at must be 'cells' or 'points', not {at!r}")
    lowest, shape, values = _on_grid(data, ndim)
    corner, steps = _per_axis(origin, "origin", shape), _per_axis(spacing, "spacing", shape)
    if min(steps) <= 0:
        raise ValueError(f"spacing must be positive, not {spacing!r}")
    ends = [(low, low + n - (at == "points")) for low, n in zip(lowest, shape, strict=True)]
    extent = _words(np.ravel([*ends, (0, 0)][:3]))
    whole = {"Origin": _words([*corner, 0][:3]), "Spacing": _words([*steps, min(steps)][:3])}
    whole["WholeExtent"] = extent
    return Dataset("ImageData", {"Extent": extent}, {_SECTIONS[at]: values}, whole)


def unit_cells(data: Any) -> Dataset:
    """A grid with a unit cube for each element, in 2-D too."""
    lowest, shape, values = _on_grid(data, None)
    lowest, shape = (*lowest, 0)[:3], (*shape, 1)[:3]
    edges = {
        f"{axis}_coordinates": np.arange(low, low + n + 1)[:, None]
        for axis, low, n in zip("xyz", lowest, shape, strict=True)
    }
    extent = _words(end for n in shape for end in (0, n))
    sections = {"CellData": values, "Coordinates": edges}
    return Dataset("RectilinearGrid", {"Extent": extent}, sections, {"WholeExtent": extent})


def particles(positions: Any, data: Any) -> Dataset:
    points, shape = _points(positions, "positions")
    numbers = np.arange(len(points) + 1, dtype=np.int32 if len(points) < 2**31 else np.int64)
    sections = {
        "PointData": _on_each(data, shape, "particles"),
        "Points": {"Points": points},
        "Verts": {"connectivity": numbers[:-1, None], "offsets": numbers[1:, None]},
    }
    counts = {"NumberOfPoints": len(points), "NumberOfVerts": len(points)}
    return Dataset("PolyData", counts, sections)


def mesh(vertices: Any, indices: Any, kind: str, point_data: Any, cell_data: Any) -> Dataset:
    if not isinstance(kind, str) or kind not in _CELLS:
        raise ValueError(f"kind must be one of {', '.join(map(repr, _CELLS))}, not {kind!r}")
    corners, code = _CELLS[kind]
    points, shape = _points(vertices, "vertices")
    cells = as_indices(indices, len(points))
    if cells.ndim == 1 and cells.size % corners == 0:
        cells = cells.reshape(-1, corners)
    if cells.shape[-1:] != (corners,):
        raise ValueError(
            f"a {kind} has {corners} corners, so indices must have shape (n, {corners}) or "
            f"({corners} * n,), not {cells.shape}"
        )
    count = cells.size // corners
    sections = {
        "PointData": _on_each(point_data, shape, "vertices"),
        "CellData": _on_each(cell_data, cells.shape[:-1], "cells"),
        "Points": {"Points": points},
        "Cells": {
            "connectivity": cells.reshape(-1, 1),
            "offsets": corners * np.arange(1, count + 1)[:, None],
            "types": np.full((count, 1), code, np.uint8),
        },
    }
    counts = {"NumberOfPoints": len(points), "NumberOfCells": count}
    return Dataset("UnstructuredGrid", counts, sections)


def _named(data: Any) -> dict[str, Any]:
    """Each field or array in a dict or a struct field. A struct's members get dotted names."""
    if not isinstance(data, Mapping | StructField):
        raise TypeError(
            f"data is a dict such as {{'heat': heat}}, or a struct field, not {type(data).__name__}"
        )
    found = {}
    for name, source in _leaves(data, ""):
        if name in found:
            raise ValueError(f"two arrays are named {name!r}: rename one")
        found[name] = source
    return found


def _leaves(data: Mapping[str, Any] | StructField, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, member in (data._member_fields if isinstance(data, StructField) else data).items():
        require_name(name)
        if isinstance(member, Mapping | StructField):
            yield from _leaves(member, f"{prefix}{name}.")
        else:
            yield prefix + name, member


def _numbers(source: Any, name: str) -> np.ndarray:
    """An array in one of the types that VTK has."""
    array = arrays.as_array(source)
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise TypeError(f"{name!r} must hold real numbers of up to 64 bits, not {array.dtype}")
    wanted = {"bool": "uint8", "float16": "float32"}.get(array.dtype.name, array.dtype.name)
    return array.astype(wanted, copy=False)


def _with_components(array: np.ndarray, axes: int, name: str) -> np.ndarray:
    """Makes one axis of those after the first `axes`. VTK's vectors and tensors are 3-D."""
    element = array.shape[axes:]
    if len(element) > 2 or 0 in element:
        raise ValueError(
            f"{name!r} must hold scalars, vectors or matrices, not elements of shape {element}"
        )
    if element in ((2,), (2, 1), (2, 2)):
        array = np.pad(array, [(0, 0)] * axes + [(0, n - 1) for n in element])
    return array.reshape(*array.shape[:axes], math.prod(array.shape[axes:]))


def _on_grid(data: Any, ndim: int | None) -> tuple[Shape, Shape, Arrays]:
    """The lowest index, the shape, and the arrays in VTK's order, in which x runs fastest."""
    sources = _named(data)
    if not sources:
        raise ValueError("a grid needs at least one field or array")
    values = {name: _numbers(source, name) for name, source in sources.items()}
    fields = {name: source for name, source in sources.items() if isinstance(source, Dense)}
    if ndim is None:
        shapes = [each.shape for each in fields.values()] or [a.shape[:3] for a in values.values()]
        ndim = min(map(len, shapes))
    first = next(iter(fields or values))
    if ndim not in (2, 3) or values[first].ndim < ndim:
        raise ValueError(
            f"a grid is 2-D or 3-D, not {ndim}-D with {first!r} of shape "
            f"{fields.get(first, values[first]).shape}: for a list of points, use "
            "write_vtk_particles"
        )
    shape = values[first].shape[:ndim]
    if 0 in shape:
        raise ValueError(f"a grid cannot be empty, as {first!r} of shape {shape} is")
    lowest = (*fields[first]._lowest_index(), 0, 0)[:ndim] if fields else (0,) * ndim
    for name, array in values.items():
        if array.shape[:ndim] != shape:
            raise ValueError(
                f"{name!r} has shape {array.shape}, but {first!r} makes the grid {shape}: write "
                "them to two files, or give ndim=2 if a third axis holds components"
            )
        if name in fields and (own := (*fields[name]._lowest_index(), 0, 0)[:ndim]) != lowest:
            raise ValueError(
                f"{name!r} has the offset {own}, but {first!r} has {lowest}: write two files"
            )
        values[name] = _with_components(array, ndim, name).swapaxes(0, ndim - 1)
    return lowest, shape, values


def _points(positions: Any, name: str) -> tuple[np.ndarray, Shape]:
    """Rows of x, y and z, and the shape that the points came in."""
    array = _numbers(positions, name)
    if array.ndim < 2 or array.shape[-1] not in (2, 3):
        raise ValueError(f"{name} must have shape (n, 2) or (n, 3), not {array.shape}")
    rows = array.reshape(-1, array.shape[-1])
    rows = rows if rows.dtype.kind == "f" else rows.astype(np.float64)
    return _with_components(rows, 1, name), array.shape[:-1]


def _on_each(data: Any, shape: Shape, things: str) -> Arrays:
    """A row for each point or cell, from arrays in their shape or in one list."""
    count, values = math.prod(shape), {}
    for name, source in _named({} if data is None else data).items():
        array = _numbers(source, name)
        if array.shape[: len(shape)] == shape:
            array = array.reshape(count, *array.shape[len(shape) :])
        if array.shape[:1] != (count,):
            raise ValueError(
                f"{name!r} has shape {array.shape}, but there are {' x '.join(map(str, shape))} "
                f"{things}: give one value for each"
            )
        values[name] = _with_components(array, 1, name)
    return values


def _per_axis(value: Any, name: str, shape: Shape) -> list[float]:
    numbers = _numbers(value, name).astype(np.float64)
    if numbers.shape not in ((), (len(shape),)) or not np.isfinite(numbers).all():
        raise ValueError(
            f"{name} is one finite number, or one for each axis of the grid {shape}, not "
            f"{value!r}. If the grid has other axes than you meant, give ndim"
        )
    return np.broadcast_to(numbers, len(shape)).tolist()


def _words(numbers: Any) -> str:
    return " ".join(map(str, numbers))
