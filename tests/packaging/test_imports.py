"""The Python package's layers: every import points downward, and no modules form a cycle.

Imports inside functions and under TYPE_CHECKING count like any other.
"""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "python" / "taichi_like"
TOP = "taichi_like"

# From the lowest to the highest. A module may import from its own part and from the lines above.
LAYERS = [
    "_core",
    "_base",
    "_values",
    "_interop",
    "_storage",
    "_frontend _display",
    "_textures",
    "_checkpoint",
    "_lib experimental lang math profiler simt sparse testing tools ui",
    "ad algorithms graph",
    "geometry linalg",
    "types",
    "_dialects mpi",
    "__init__",
    "_commands",
    "__main__",
]
HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer.split()}


def module_name(path):
    return ".".join((TOP, *path.relative_to(PACKAGE).with_suffix("").parts)).removesuffix(
        ".__init__"
    )


FILES = {module_name(path): path for path in sorted(PACKAGE.rglob("*.py"))}
MODULES = {*FILES, f"{TOP}._core"}


def part_of(module):
    return [*module.split("."), "__init__"][1]


def imports_in(source):
    """The modules of the package that the source takes something from."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            inner = {f"{node.module}.{alias.name}" for alias in node.names}
            found |= {name if name in MODULES else node.module for name in inner}
    return {name for name in found if name.partition(".")[0] == TOP}


@pytest.fixture(scope="module")
def imports():
    return {module: imports_in(path.read_text()) for module, path in FILES.items()}


def test_late_and_conditional_imports_are_seen():
    source = """
from taichi_like import _core, init
if TYPE_CHECKING:
    from taichi_like._storage.field import Field
def late():
    from taichi_like._values import ops
    import numpy, taichi_like.ad
"""
    parts = ("", "._core", "._storage.field", "._values.ops", ".ad")
    assert imports_in(source) == {TOP + part for part in parts}


def test_every_part_has_a_layer():
    assert set(map(part_of, MODULES)) == set(HEIGHTS)


def test_every_import_names_a_file(imports):
    assert set().union(*imports.values()) <= MODULES


def test_imports_point_downward(imports):
    upward = [
        f"{module} imports {other}"
        for module, others in imports.items()
        for other in sorted(others)
        if part_of(other) != part_of(module) and HEIGHTS[part_of(other)] >= HEIGHTS[part_of(module)]
    ]
    assert upward == []


def test_no_modules_import_each_other(imports):
    order = list(graphlib.TopologicalSorter(imports).static_order())  # which raises for a cycle
    assert set(order) == MODULES


def test_no_module_imports_a_private_name():
    private = [
        f"{module} imports {alias.name}"
        for module, path in FILES.items()
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.name.startswith("_") and f"{node.module}.{alias.name}" not in MODULES
    ]
    assert private == []


def test_no_module_is_longer_than_600_lines():
    assert [name for name, path in FILES.items() if path.read_text().count("\n") > 600] == []
