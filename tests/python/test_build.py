"""What a person who builds from source is told."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not (ROOT / "build" / "CMakeCache.txt").exists(), reason="not built here")
def test_a_missing_llvm_names_its_package(tmp_path):
    options = [f"-DTAICHI_LIKE_LLVM_CONFIG={tmp_path / 'absent'}", "-DTAICHI_LIKE_TESTS=OFF"]
    result = subprocess.run(
        ["cmake", f"-S{ROOT}", f"-B{tmp_path}", *options], capture_output=True, text=True
    )
    assert result.returncode != 0
    assert "Install llvm-22-dev" in " ".join(result.stderr.split())


def test_pip_and_the_scripts_build_with_the_same_versions():
    build_system = (ROOT / "pyproject.toml").read_text().partition("[project]")[0]
    pins = re.findall(r'"(\S+==\S+)"', build_system)
    assert pins
    assert set(pins) <= set((ROOT / "requirements-dev.txt").read_text().splitlines())
