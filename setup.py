"""Builds the native module with CMake. The metadata is in pyproject.toml."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent


class CMakeBuild(build_ext):
    """CMAKE_ARGS adds configuration options, and CMAKE_BUILD_PARALLEL_LEVEL limits the jobs."""

    def build_extension(self, extension: Extension) -> None:
        if shutil.which("cmake") is None:
            raise SystemExit(
                "CMake 3.25 or newer was not found. Install cmake, or run scripts/setup."
            )
        module = Path(self.get_ext_fullpath(extension.name)).resolve()
        # One level below the root, like build/, so that ccache serves both.
        folder = ROOT / "build-wheel"
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
        run_cmake(
            "--fresh",  # pip's isolated environment of an earlier build is gone
            f"-S{ROOT}",
            f"-B{folder}",
            *(["-GNinja"] if shutil.which("ninja") else []),
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-DTAICHI_LIKE_MODULE_DIR={module.parent}",
            "-DTAICHI_LIKE_CPP=OFF",
            "-DTAICHI_LIKE_TESTS=OFF",
            "-DCMAKE_MODULE_LINKER_FLAGS=-s",
            *os.environ.get("CMAKE_ARGS", "").split(),
        )
        run_cmake("--build", str(folder), "--target", "_core", "--parallel", jobs)


class BuildWithStubs(build_py):
    """Adds the stubs that make the package's exports public to type checkers."""

    def run(self) -> None:
        super().run()
        package = Path(self.build_lib, "taichi_like")
        subprocess.run([sys.executable, ROOT / "python" / "write_stubs.py", package], check=True)


def run_cmake(*arguments: str) -> None:
    if subprocess.run(["cmake", *arguments], check=False).returncode != 0:
        raise SystemExit("CMake failed; its message is above.")


setup(
    ext_modules=[Extension("taichi_like._core", sources=[])],
    cmdclass={"build_ext": CMakeBuild, "build_py": BuildWithStubs},
)
