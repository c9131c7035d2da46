import collections
import os
import subprocess
import sys
import textwrap

import pytest

pytest_plugins = ["taichi_like.testing", "pytester"]

# Tests should compile, and leave the user's cache alone.
os.environ["TI_OFFLINE_CACHE"] = "0"

# Child processes must find the package from any working directory.
if "PYTHONPATH" in os.environ:
    folders = os.environ["PYTHONPATH"].split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders))


def suits_the_emulator(item):
    on_cuda = hasattr(item, "callspec") and item.callspec.params.get("arch") == "cuda"
    return on_cuda and not item.get_closest_marker("heavy")


def pytest_collection_modifyitems(items):
    if "emulate" not in os.environ.get("FAKE_CUDA", ""):
        return
    items[:] = [item for item in items if suits_the_emulator(item)]


def pytest_runtest_setup(item):
    if item.get_closest_marker("alone") and "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("fills the card; run it with -n 0")


@pytest.fixture
def run_program(tmp_path):
    """Runs source in a new interpreter, with keywords as variables. It must exit with 0."""

    def run(source, **variables):
        path = tmp_path / "program.py"
        path.write_text("import taichi_like as ti\n" + textwrap.dedent(source))
        result = subprocess.run(
            [sys.executable, path],
            env={**os.environ, **{name: str(value) for name, value in variables.items()}},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0, f"exit {result.returncode}\n{result.stdout}{result.stderr}"
        return result

    return run


@pytest.fixture
def translations(monkeypatch):
    """How often each kernel has needed a new specialisation, by name."""
    from taichi_like._frontend import kernel

    counts = collections.Counter()
    original = kernel._Definition.specialise

    def specialise(self, args):
        counts[self.name] += 1
        return original(self, args)

    monkeypatch.setattr(kernel._Definition, "specialise", specialise)
    return counts
