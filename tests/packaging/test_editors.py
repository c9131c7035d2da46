"""What editors and type checkers see of the package, with the stubs that the wheel ships."""

import ast
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jedi
import pytest

from taichi_like import _core

ROOT = Path(__file__).parents[2]
TYPED_KERNELS = Path(__file__).with_name("typed_kernels.py")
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


def pyright_errors(site, program):
    """Each message by its line. The program's folder is checked as a project."""
    settings = {"extraPaths": [str(site)], "typeCheckingMode": "standard"}
    (program.parent / "pyrightconfig.json").write_text(json.dumps(settings))
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable]
    # Without the variable, the launcher asks PyPI for a newer version.
    variables = {**os.environ, "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    run = subprocess.run(command, cwd=program.parent, env=variables, capture_output=True, text=True)
    report = json.loads(run.stdout)
    assert report["summary"]["filesAnalyzed"] == 1
    return {
        each["range"]["start"]["line"] + 1: each["message"] for each in report["generalDiagnostics"]
    }


def test_pyright_accepts_ordinary_kernels_and_still_finds_mistakes(site, tmp_path):
    source = TYPED_KERNELS.read_text()
    mistakes = ["ti.no_such_name()", "ti.field(ti.f32, shap=4)", "ti.init(debug='yes')"]
    program = tmp_path / "program.py"
    program.write_text(source + "\n".join(mistakes))
    errors = pyright_errors(site, program)
    first = source.count("\n") + 1
    assert sorted(errors) == list(range(first, first + len(mistakes))), errors


def test_the_kernels_that_pyright_accepts_run(run_program):
    run_program(TYPED_KERNELS.read_text())
