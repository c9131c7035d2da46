"""Fields, ndarrays and sparse nodes in a checkpoint."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._checkpoint import boxes, cells
from taichi_like._checkpoint.archive import Member, Node, Reader, Stored
from taichi_like._storage.dense import Dense
from taichi_like._storage.field import Field
from taichi_like._storage.snode import SNode
from taichi_like._storage.struct_field import StructField

_LONGEST_MEMBER_NAME = 200


class Members:
    """The arrays of a save, each under a name of its own."""

    def __init__(self) -> None:
        self.all: dict[str, Member] = {}
        self._repeats: dict[str, int] = {}

    def add(self, name: str, dtype: Any, shape: tuple[int, ...], pieces: Callable[[], Any]) -> str:
        # A zip tool takes a slash for a folder.
        name = "".join(c if c.isprintable() and c not in "/\\" else "_" for c in name)
        unique = name = name[:_LONGEST_MEMBER_NAME]
        while unique in self.all:
            self._repeats[name] = self._repeats.get(name, 1) + 1
            unique = f"{name}@{self._repeats[name]}"
        self.all[unique] = Member(unique, np.dtype(dtype), shape, pieces)
        return unique


def describe_elements(grid: Any, offset: tuple[int, ...]) -> dict[str, Node]:
    """What the saved and the loading side must have in common, dense or sparse."""
    return {
        "dtype": str(grid.dtype),
        "shape": list(grid.shape),
        "element": list(grid._element),
        "offset": list(offset),
    }


def _derivatives(grid: Dense) -> Iterator[tuple[str, Dense]]:
    for name in ("grad", "dual"):
        derivative = vars(grid).get(name)
        if isinstance(derivative, Dense) and getattr(derivative, "_allocate", True):
            yield name, derivative


def _describe_level(node: SNode) -> dict[str, Node]:
    return {"kind": node._kind, "axes": sorted(node._extents()), "shape": list(node.shape)}


def _levels_in_words(levels: list[Node]) -> str:
    words = " => ".join(f"{level['kind']} {level['shape']}" for level in levels)
    return f"sparse ({words})" if levels else "dense"


class GridSaver:
    """Describes grids, and notes their members. Fields of one layout share its cells."""

    def __init__(self, members: Members) -> None:
        self._members = members
        self._censuses: dict[SNode, tuple[cells.Census, str]] = {}

    def describe(self, grid: Dense | SNode, name: str) -> Node:
        if isinstance(grid, SNode):
            return {"kind": "node", "levels": self._levels(grid, name)}
        if isinstance(grid, StructField):
            parts = grid._member_fields.items()
            return {
                "kind": "struct_field",
                "members": {key: self.describe(part, f"{name}.{key}") for key, part in parts},
            }
        node = {"kind": "field", **describe_elements(grid, grid._lowest_index())}
        node["levels"] = self._levels(grid.snode, name) if isinstance(grid, Field) else []
        shape, all_boxes = grid.shape + grid._element, functools.partial(boxes.whole, grid)
        if isinstance(grid, Field) and node["levels"]:
            lowest = cells.sparse_path(grid.snode)[-1]
            census, _ = self._censuses[lowest]
            shape = cells.values_shape(grid, lowest, census.cells)
            all_boxes = lambda: cells.boxes_of(grid, lowest, census.rows())  # type: ignore[assignment]  # noqa: E731
        node["data"] = self._members.add(
            name, grid.dtype._numpy, shape, lambda: boxes.read(grid, all_boxes())
        )
        for kind, derivative in _derivatives(grid):
            node[kind] = self.describe(derivative, f"{name}@{kind}")
        return node

    def _levels(self, lowest: SNode, name: str) -> list[Node]:
        levels = []
        for depth, node in enumerate(cells.sparse_path(lowest)):
            if node not in self._censuses:
                census = cells.Census(node)
                shape = census.count, len(node.shape)
                member = self._members.add(f"{name}@cells{depth}", np.int32, shape, census.rows)
                self._censuses[node] = census, member
            levels.append({**_describe_level(node), "cells": self._censuses[node][1]})
        return levels


class GridLoader:
    """Compares grids with their descriptions, and then fills them all."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._dense: list[tuple[Dense, Stored]] = []
        self._layouts: dict[SNode, cells.LayoutLoad] = {}
        self._cell_counts: dict[SNode, int] = {}

    def mismatch(self, name: str, saved: str, own: str) -> NoReturn:
        self._reader.refuse(
            f"`{name}` {saved} in the file, but {own} here: make it as the saving program did"
        )

    def require_elements(self, node: Node, own: dict[str, Node], name: str) -> None:
        words = {"dtype": "type", "element": "element shape"}
        for key, here in own.items():
            if node[key] != here:
                there, here = (tuple(v) if type(v) is list else v for v in (node[key], here))
                self.mismatch(name, f"has the {words.get(key, key)} {there}", str(here))

    def plan(self, node: Node, grid: Dense | SNode, name: str) -> None:
        """Raises unless the grid can take what was saved."""
        if isinstance(grid, SNode):
            self._plan_levels(node["levels"], grid, name)
        elif isinstance(grid, StructField):
            if node["members"].keys() != grid._member_fields.keys():
                saved, own = ", ".join(node["members"]), ", ".join(grid._member_fields)
                self.mismatch(name, f"has the members {saved}", own)
            for key, part in grid._member_fields.items():
                if (node["members"][key]["kind"] == "field") == isinstance(part, StructField):
                    self.mismatch(f"{name}.{key}", "has one type", "another")
                self.plan(node["members"][key], part, f"{name}.{key}")
        else:
            self._plan_numbers(node, grid, name)

    def _plan_numbers(self, node: Node, grid: Dense, name: str) -> None:
        _core.context_of(grid._storage)  # raises after ti.reset()
        self.require_elements(node, describe_elements(grid, grid._lowest_index()), name)
        path = self._plan_levels(node["levels"], getattr(grid, "snode", None), name)
        if isinstance(grid, Field) and path:
            shape = cells.values_shape(grid, path[-1], self._cell_counts[path[-1]])
            stored = self._reader.array(node["data"], grid.dtype._numpy, shape)
            self._layouts[path[0]].fields[grid] = stored
        else:
            shape = grid.shape + grid._element
            self._dense.append((grid, self._reader.array(node["data"], grid.dtype._numpy, shape)))
        for kind, derivative in _derivatives(grid):
            if kind in node:
                self._plan_numbers(node[kind], derivative, f"{name}.{kind}")

    def _plan_levels(self, levels: list[Node], lowest: SNode | None, name: str) -> list[SNode]:
        path = cells.sparse_path(lowest) if lowest else []
        own = [_describe_level(node) for node in path]
        if own != [{key: level[key] for key in ("kind", "axes", "shape")} for level in levels]:
            self.mismatch(name, f"is {_levels_in_words(levels)}", _levels_in_words(own))
        for node, level in zip(path, levels, strict=True):
            node._native()  # raises if its tree was destroyed
            stored = self._reader.array(level["cells"], np.int32)
            layout = self._layouts.setdefault(path[0], cells.LayoutLoad(path[0]))
            if layout.nodes.setdefault(node, stored) != stored:
                self.mismatch(name, "has sparse cells of its own", "shares them with another field")
            if node not in self._cell_counts:
                self._cell_counts[node] = self._count_cells(node, stored, name)
        return path

    def _count_cells(self, node: SNode, stored: Stored, name: str) -> int:
        count = 0
        for rows in stored.rows():
            if rows.shape[1:] != (len(node.shape),) or not cells.are_inside(node, rows):
                self._reader.damaged(f"the cells of `{name}` lie outside its shape")
            count += cells.cell_count(node, rows)
        return count

    def run(self) -> None:
        sparse = [field for layout in self._layouts.values() for field in layout.fields]
        for grid in [*sparse, *(grid for grid, _ in self._dense)]:
            if isinstance(grid, Field):
                grid._clear_shared_exponents()
        for layout in self._layouts.values():
            layout.run()
        for grid, stored in self._dense:
            boxes.write(grid, boxes.whole(grid), stored)
