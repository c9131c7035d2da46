"""A time series for ParaView: a file for each step, and a .pvd file that lists them."""

import math
import os
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from taichi_like._base.files import PathLike, replacing
from taichi_like.tools import _vtk_data, _vtk_file

_SAME_TIME = 1e-12  # a restarted run may reach a time with another rounding


class _Step(NamedTuple):
    time: float
    ending: str


class VTKSeries:
    """A time series for ParaView: the index `filename`.pvd, and a folder `filename` of steps.

    The files are valid at every moment, so they can be opened during a run. Writing a step replaces
    those at or after its time and keeps the earlier ones, so a restarted run continues the series.
    """

    def __init__(self, filename: PathLike) -> None:
        stem = os.fspath(filename).removesuffix(".pvd")
        if os.path.basename(stem) in ("", ".", ".."):
            raise ValueError(f"a series needs a name, as in 'results/flow', not only {filename!r}")
        self._folder = Path(stem).absolute()
        _vtk_file.require_name(self._folder.name)
        self._index = Path(f"{self._folder}.pvd")
        self._steps = self._read_index() if self._index.exists() else []
        self._has_written = False

    @property
    def times(self) -> tuple[float, ...]:
        """The time of each step that the series has now."""
        return tuple(step.time for step in self._steps)

    def write_grid(
        self,
        time: float,
        data: Any,
        *,
        origin: Any = 0,
        spacing: Any = 1,
        at: str = "cells",
        ndim: int | None = None,
    ) -> Path:
        """Adds a step at `time`, as `write_vtk_grid` writes it, and returns its path."""
        return self._add(time, _vtk_data.image(data, origin, spacing, at, ndim))

    def write_particles(self, time: float, positions: Any, data: Any = None) -> Path:
        """Adds a step at `time`, as `write_vtk_particles` writes it, and returns its path."""
        return self._add(time, _vtk_data.particles(positions, data))

    def write_mesh(
        self,
        time: float,
        vertices: Any,
        indices: Any,
        kind: str,
        *,
        point_data: Any = None,
        cell_data: Any = None,
    ) -> Path:
        """Adds a step at `time`, as `write_vtk_mesh` writes it, and returns its path."""
        return self._add(time, _vtk_data.mesh(vertices, indices, kind, point_data, cell_data))

    def _add(self, time: float, dataset: _vtk_file.Dataset) -> Path:
        if not math.isfinite(time):
            raise ValueError(f"a step's time must be finite, not {time}")
        new, old = _Step(float(time), dataset.ending), self._steps
        kept = [step for step in old if step.time < new.time - _SAME_TIME * abs(new.time)]
        if old and (kept or self._has_written) and old[0].ending != new.ending:
            raise ValueError(
                f"{self._index} is a series of {old[0].ending} files, and this step would be a "
                f"{new.ending}: give grids, particles and meshes each a series of their own"
            )
        path = self._folder.parent / self._file(len(kept), new)
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            _vtk_file.write(dataset, draft)
            if len(kept) < len(old):
                self._write_index(kept)  # or a kill could leave new data under an old time
        self._write_index([*kept, new])
        self._has_written = True
        for number in range(len(kept), len(old)):
            if (dropped := self._folder.parent / self._file(number, old[number])) != path:
                dropped.unlink(missing_ok=True)
        return path

    def _file(self, number: int, step: _Step) -> str:
        """A step's path relative to the index, so that the two can be moved together."""
        return f"{self._folder.name}/{self._folder.name}_{number:06d}{step.ending}"

    def _write_index(self, steps: list[_Step]) -> None:
        root = ElementTree.Element("VTKFile", type="Collection", version="1.0")
        collection = ElementTree.SubElement(root, "Collection")
        for number, step in enumerate(steps):
            file = self._file(number, step)
            ElementTree.SubElement(collection, "DataSet", timestep=repr(step.time), file=file)
        ElementTree.indent(root)
        with replacing(self._index) as draft:
            draft.write_bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
        self._steps = steps

    def _read_index(self) -> list[_Step]:
        steps: list[_Step] = []
        try:
            collection = ElementTree.parse(self._index).find("Collection")
            if collection is None:
                raise ValueError("it has no list of steps")
            for number, entry in enumerate(collection):
                file = entry.get("file", "")
                step = _Step(float(entry.get("timestep", "nan")), os.path.splitext(file)[1])
                is_in_order = step.time > (steps[-1].time if steps else -math.inf)
                if file != self._file(number, step) or not is_in_order:
                    raise ValueError(f"its step {file!r} was not written by a series of this name")
                steps.append(step)
        except (ElementTree.ParseError, ValueError) as error:
            raise ValueError(
                f"cannot continue the series {self._index} ({error}): delete that file, or choose "
                "another name"
            ) from None
        return steps
