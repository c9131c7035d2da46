"""Runs the Python in the README and the manual: each page's blocks in order, as one program."""

import importlib.util
import re
from pathlib import Path

import pytest

import taichi_like as ti

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]

# Some pages write files, which belong in the test's temporary folder.
PRELUDE = "import os\nos.chdir(os.path.dirname(__file__))"
NEEDS = {
    "files.md": "OpenImageIO",
    "mpi.md": "mpi4py",
    "solvers.md": "scipy",
    "windows.md": "moderngl",
    "interop.md": "torch",
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(arch, run_program, page):
    if page.name in NEEDS and not importlib.util.find_spec(NEEDS[page.name]):
        pytest.skip(f"{NEEDS[page.name]} is not installed")
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    source = "\n".join([PRELUDE, *blocks])
    run_program(
        source, TI_ARCH="cuda" if arch == ti.cuda else "cpu", DISPLAY="", WAYLAND_DISPLAY=""
    )


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(
            r"\]\((?!https?:)([^)#\s]*)(?:#([\w-]+))?\)", page.read_text()
        ):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
                ]
                assert anchor in anchors, f"{page.name}: {file}#{anchor}"
