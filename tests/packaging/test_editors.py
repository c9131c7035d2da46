"""What editors and type checkers see of the package, with the stubs that the wheel ships."""

import ast
import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import jedi
import pytest

from taichi_like import _core

ROOT = Path(__file__).parents[2]
MODULES = ["taichi_like", *(f"taichi_like.{name}" for name in ("math", "tools", "types", "ui"))]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    package = folder / "taichi_like"
    ignored = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "python" / "taichi_like", package, ignore=ignored)
    subprocess.run([sys.executable, ROOT / "python" / "write_stubs.py", package], check=True)
    return folder


def completions(site, source):
    script = jedi.Script(source, project=jedi.Project(site, sys_path=[str(site)]))
    return {completion.name for completion in script.complete()}


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_completes(site, module):
    public = {name for name in vars(importlib.import_module(module)) if not name.startswith("_")}
    assert public - completions(site, f"import {module} as m\nm.") == set()


@pytest.mark.parametrize(
    ("expression", "member"),
    [
        ("ti.field(ti.f32, 4)", "from_numpy"),
        ("ti.Vector.field(3, ti.f32, 4)", "to_numpy"),
        ("ti.ndarray(ti.f32, 4)", "fill"),
        ("ti.Vector([1, 2])", "norm"),
        ("ti.Matrix", "identity"),
        ("ti.kernel(print)", "inspect"),
        ("ti.GUI()", "circles"),
    ],
)
def test_the_members_of_what_the_api_gives_complete(site, expression, member):
    assert member in completions(site, f"import taichi_like as ti\n{expression}.")


def test_the_native_module_and_its_stub_have_the_same_names():
    stub = ast.parse((ROOT / "python" / "taichi_like" / "_core.pyi").read_text())
    declared = {node.name for node in stub.body if hasattr(node, "name")}
    declared |= {node.target.id for node in stub.body if isinstance(node, ast.AnnAssign)}
    assert {name for name in declared ^ set(vars(_core)) if not name.startswith("_")} == set()
