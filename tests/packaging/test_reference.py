"""The API reference is current, covers the public API, and has examples that run."""

import functools
import importlib.util
import inspect
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import taichi_like as ti

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page.read_text() for page in (ROOT / "docs" / "reference").glob("*.md")}
TEXT = "\n".join(PAGES.values())
PINNED = Path(__file__).with_name("public_api.txt")

# The text under each heading that is a signature, by the name in it.
ENTRIES = dict(
    re.findall(r"^#+ (?:\*\w+\* )?(ti\.[\w.]+).*\n((?:(?!#+ |<a id).*\n?)*)", TEXT, re.MULTILINE)
)
EXAMPLES = {
    name: found[1]
    for name, text in ENTRIES.items()
    if (found := re.search(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
}
NEED_AN_EXAMPLE = """init field ndarray kernel func real_func data_oriented Template types.ndarray
Vector Matrix dataclass static ndrange grouped atomic_add loop_config ad.Tape ad.FwdMode capture
save load SNode.dense SNode.pointer SNode.bitmasked SNode.dynamic SNode.place FieldsBuilder"""


def test_the_pages_are_what_the_docstrings_give(tmp_path):
    if not importlib.util.find_spec("mpi4py"):
        pytest.skip("mpi4py is not installed")
    command = [ROOT / "scripts" / "api-reference", tmp_path]
    subprocess.run(command, env={**os.environ, "PYTHON": sys.executable}, check=True)
    fresh = {page.name: page.read_text() for page in tmp_path.iterdir()}
    stale = [name for name in sorted(fresh | PAGES) if fresh.get(name) != PAGES.get(name)]
    assert stale == [], "run scripts/api-reference"


def test_the_index_links_every_page():
    index = (ROOT / "docs" / "reference.md").read_text()
    assert set(re.findall(r"\(reference/(\w+\.md)\)", index)) == set(PAGES)


def member_named(name):
    """A method is the same object under every class that inherits it."""
    member = functools.reduce(getattr, name.split(".")[1:], ti)
    return getattr(member, "__func__", member)


def test_every_public_name_is_described():
    optional = ("ti.mpi", "ti.testing")  # importing these has effects, so they go by name alone
    described = [member_named(name) for name in ENTRIES if not name.startswith(optional)]
    mentioned = {word for code in re.findall(r"`[^`\n]+`", TEXT) for word in re.split(r"\W", code)}

    def is_described(name):
        if name in ENTRIES:
            return bool(ENTRIES[name].strip())
        if name.startswith(optional):
            return name in optional or f"`{name}`" in TEXT
        member = member_named(name)
        if inspect.ismodule(member) or any(member is each for each in described):
            return True
        owner, _, last = name.rpartition(".")
        if inspect.isclass(base := member_named(owner)) and inspect.isroutine(member):
            # An override is described with the method of its base class.
            return any(f"ti.{each.__name__}.{last}" in ENTRIES for each in base.__mro__)
        return not inspect.isfunction(member) and last in mentioned

    names = [line.split()[0] for line in PINNED.read_text().splitlines()]
    assert [name for name in names if not is_described(name)] == []


def test_the_main_functions_have_an_example():
    assert [name for name in NEED_AN_EXAMPLE.split() if f"ti.{name}" not in EXAMPLES] == []


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_an_example_runs(arch, name, tmp_path, monkeypatch):
    assert "assert " in EXAMPLES[name], "an example shows its result with an assertion"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TI_ARCH", "cuda" if arch == ti.cuda else "cpu")
    program = tmp_path / "example.py"  # kernels need their source in a file
    program.write_text(EXAMPLES[name])
    runpy.run_path(str(program), {"np": np, "ti": ti})
