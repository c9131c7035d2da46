"""The C++ layers of docs/architecture.md: includes point down, and targets stay apart."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Each layer, and the layers that it may include, along with all that those may. A path belongs to
# the layer with the longest name that it starts with.
LAYERS = {
    "runtime/launch_abi.h": [],
    "runtime/": ["runtime/launch_abi.h"],
    "codegen/": ["runtime/launch_abi.h"],  # errors and hashes
    "codegen/ir/": ["codegen/"],
    "codegen/targets/target.h": ["codegen/ir/"],
    "codegen/analysis/": ["codegen/targets/target.h"],
    "codegen/targets/": ["codegen/analysis/"],  # the plans that a target fills in
    "codegen/passes/": ["codegen/targets/"],
    "codegen/sparse/": ["codegen/passes/"],
    "codegen/quant/": ["codegen/passes/"],
    "codegen/autodiff/": ["codegen/sparse/"],
    "codegen/driver/": ["codegen/passes/"],
    "codegen/fusion/": ["codegen/driver/"],
    "codegen/llvm/": ["codegen/targets/"],
    "codegen/targets/cpu/": ["codegen/llvm/"],
    "codegen/targets/x86/": ["codegen/targets/cpu/"],
    "codegen/targets/aarch64/": ["codegen/targets/cpu/"],
    "codegen/targets/cuda/": ["codegen/llvm/"],
    "taichi_like/core/": ["codegen/autodiff/", "codegen/fusion/", "codegen/quant/", "runtime/"],
    "taichi_like/library/": ["taichi_like/core/"],
    "taichi_like/": ["taichi_like/library/"],  # the C++ API
    "python/": ["taichi_like/library/"],
}
PART_OF = {
    "codegen/targets/costs.h": "codegen/targets/target.h",
    "codegen/targets/tuning.h": "codegen/targets/target.h",
    "taichi_like/lang/": "taichi_like/core/",  # which builds kernels for fills and copies
}
MACHINES = tuple(f"codegen/targets/{name}/" for name in ("cpu", "x86", "aarch64", "cuda"))
# All that the rest of the project sees of a particular target.
ENTRANCES = {
    ("taichi_like/core/launch/cpu_executor.cpp", "codegen/targets/cpu/host.h"),
    ("taichi_like/core/launch/cpu_executor.cpp", "codegen/targets/cpu/jit.h"),
    ("taichi_like/core/launch/cuda_executor.cpp", "codegen/targets/cuda/cuda_target.h"),
    ("taichi_like/lang/kernel_builder.cpp", "codegen/targets/cpu/host.h"),
}
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for folder in ("runtime", "codegen", "taichi_like", "python")
    for pattern in ("*.h", "*.cpp")
    for path in (ROOT / folder).rglob(pattern)
}
INCLUDES = [
    (file, included)
    for file, text in SOURCES.items()
    for included in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', text, re.M)
]


def layer_of(path):
    name = max((name for name in [*LAYERS, *PART_OF] if path.startswith(name)), key=len)
    return PART_OF.get(name, name)


def below(layer):
    return {layer}.union(*map(below, LAYERS[layer]))


def test_includes_point_downward():
    own = [(file, included) for file, included in INCLUDES if included in SOURCES]
    upward = {pair for pair in own if layer_of(pair[1]) not in below(layer_of(pair[0]))}
    assert upward == ENTRANCES


def test_the_product_includes_no_test_and_no_relative_path():
    assert [pair for pair in INCLUDES if pair[1].startswith(("tests/", ".."))] == []


@pytest.mark.parametrize(
    ("library", "users"), [("llvm", ("codegen/llvm/", *MACHINES)), ("pybind11", ("python/",))]
)
def test_a_library_stays_in_its_layer(library, users):
    files = [file for file, included in INCLUDES if included.startswith(library)]
    assert files and [file for file in files if not file.startswith(users)] == []


def test_shared_compiler_code_names_no_machine():
    machine = re.compile(r"gpu|nvvm|nvptx|x86|avx|aarch|neon|znver|\bsm_?\d", re.IGNORECASE)
    comments_and_text = re.compile(r'//.*|"(?:\\.|[^"\\])*"')
    found = {
        file: machine.findall(comments_and_text.sub("", text))
        for file, text in SOURCES.items()
        if file.startswith("codegen/") and not file.startswith(MACHINES)
    }
    assert {file: words for file, words in found.items() if words} == {}
