"""Includes run one way, as docs/architecture.md says."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Each layer, and how the paths that it may include begin.
LAYERS = {
    "python": ("python/", "taichi_like/", "codegen/", "runtime/", "pybind11/"),
    "taichi_like": ("taichi_like/", "codegen/", "runtime/"),
    "codegen": ("codegen/", "runtime/launch_abi.h"),
    "runtime": ("runtime/",),
}
LLVM = ("llvm/", "llvm-c/", "codegen/llvm/")
RESTRICTED = (*LAYERS["python"], *LLVM, "tests/", "..")


def is_allowed(layer, file, included):
    if included.startswith(LLVM):
        return file.startswith("codegen/llvm/")
    return included.startswith(LAYERS[layer]) or not included.startswith(RESTRICTED)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_those_below_it(layer):
    includes = [
        (path.relative_to(ROOT).as_posix(), included)
        for pattern in ["*.h", "*.cpp"]
        for path in (ROOT / layer).rglob(pattern)
        for included in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', path.read_text(), re.M)
    ]
    assert includes
    assert [pair for pair in includes if not is_allowed(layer, *pair)] == []
