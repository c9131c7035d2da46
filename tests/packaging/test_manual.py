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

# What a page's snippets take for granted.
SETTINGS = {
    "algorithms.md": """
n, radius = 100, 0.3
position, neighbours = ti.Vector.field(3, float, n), ti.field(int, n)
""",
    "autodiff.md": """
x = ti.field(float, 1000, needs_grad=True, needs_dual=True)
y, direction = ti.field(float, (), needs_grad=True, needs_dual=True), np.ones(1000)

@ti.kernel
def simulate():
    for i in x:
        loss[None] += x[i] * y[None]
""",
    "capture-and-autotuning.md": """
grid, dt = ti.field(float, 100), 0.1

@ti.kernel
def scatter(dt: float):
    for i in grid:
        grid[i] += dt

@ti.kernel
def step_kernel():
    print(1)

gather = scatter
""",
    "checkpoints.md": "import os\nos.chdir(os.path.dirname(__file__))\n",
    "devices.md": "import pytest\n",
    "files.md": "import os\nos.chdir(os.path.dirname(__file__))\n",
    "interop.md": """
import torch

Vectors = ti.types.ndarray(ti.math.vec2, ndim=1)
network, task, wind, target = torch.nn.Linear(3, 2), torch.ones(5, 3), torch.ones(2), 1
""",
    "simt.md": "n = 256\nx = ti.field(float, n)\n",
    "solvers.md": "n = 50\n",
}
NEEDS = {
    "files.md": "OpenImageIO",
    "mpi.md": "mpi4py",
    "windows.md": "moderngl",
    "interop.md": "torch",
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(arch, run_program, page):
    if page.name in NEEDS and not importlib.util.find_spec(NEEDS[page.name]):
        pytest.skip(f"{NEEDS[page.name]} is not installed")
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    source = "\n".join(["import numpy as np", SETTINGS.get(page.name, ""), *blocks])
    run_program(
        source, TI_ARCH="cuda" if arch == ti.cuda else "cpu", DISPLAY="", WAYLAND_DISPLAY=""
    )


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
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
