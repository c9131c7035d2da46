"""`python -m taichi_like run`."""

import os
import subprocess
import sys

import pytest
from PIL import Image

ENDLESS = """
import sys
import taichi as ti
import taichi.math as tm
from taichi.tools import imwrite
import neighbour

assert __name__ == "__main__" and ti.__name__ == "taichi_like"
ti.init()
shade = ti.field(float, (4, 4))

@ti.kernel
def brighten():
    for i, j in shade:
        shade[i, j] = tm.clamp(shade[i, j] + 0.2, 0, 1)

gui = ti.GUI("endless", 4)
try:
    while True:
        brighten()
        gui.set_image(shade)
        gui.show()
finally:
    print(sys.argv[1:], gui.frame)
"""


@pytest.fixture
def launch(tmp_path):
    folder = tmp_path / "project"
    (folder / "taichi").mkdir(parents=True)
    (folder / "taichi" / "__init__.py").write_text("raise SystemExit('another Taichi')")
    (folder / "neighbour.py").touch()
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")

    def run(source, before=(), after=()):
        (folder / "main.py").write_text(source)
        return subprocess.run(
            [sys.executable, "-m", "taichi_like", "run", *before, "project/main.py", *after],
            cwd=tmp_path,
            env={name: value for name, value in os.environ.items() if name not in hidden},
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run


def test_frames_end_the_program_and_are_saved(launch, tmp_path):
    result = launch(ENDLESS, ["--frames", "3", "--save", "out"], ["--frames", "x"])
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("['--frames', 'x']")
    frames = sorted((tmp_path / "out").iterdir())
    assert [Image.open(frame).getpixel((0, 0))[0] for frame in frames] == [51, 102, 153]


def test_a_failure_shows_only_the_scripts_frames(launch):
    result = launch("import taichi\nraise KeyError('mine')\n")
    assert result.returncode == 1
    assert "main.py" in result.stderr and "runpy" not in result.stderr


def test_an_installed_taichis_examples_can_be_imported(launch, tmp_path):
    source = "from taichi.examples.shapes.disc import ti\nprint(ti.__name__)\n"
    folder = tmp_path / "project" / "taichi" / "examples" / "shapes"
    assert "pip install taichi" in launch(source).stderr
    folder.mkdir(parents=True)
    (folder / "disc.py").write_text("import taichi as ti\n")
    assert launch(source).stdout == "taichi_like\n"


def test_the_scripts_own_status_is_kept(launch):
    assert launch("raise SystemExit(7)").returncode == 7


def test_bad_options_are_explained(launch):
    assert "at least 1" in launch("", ["--frames", "0"]).stderr
    assert "no file" in launch("", ["missing.py"]).stderr
