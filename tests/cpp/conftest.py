import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["g++", "clang++-22"])
def compile_cpp(request):
    """Runs each compiler on a user's program. They evaluate operands in opposite orders."""
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")

    def run(*arguments, source=None):
        command = [request.param, "-std=c++20", f"-I{ROOT}", *arguments]
        return subprocess.run(command, input=source, capture_output=True, text=True)

    return run
