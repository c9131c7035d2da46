"""Random kernels must give what plain Python gives, on every arch, width and thread count."""

import contextlib
import io
import random
import re
from pathlib import Path

import compiled
import numpy as np
import pytest
from buffers import ALIASES, ARGUMENTS, DENSE, NUMPY_TYPES, SPARSE, initial_data
from random_kernels import Program
from random_nests import program_of
from reference import run_in_python
from seeds import chosen_seeds
from shrinking import shrink

import taichi_like as ti

pytestmark = pytest.mark.filterwarnings("ignore")

SEEDS = chosen_seeds(100)
WIDTHS = ["auto", "off", *["avx2"] * ("avx512vl" in Path("/proc/cpuinfo").read_text())]
THREADS = [1, 2, 3, 5]
UNIFORM = 3


def outcome(run, program, seed):
    data = initial_data(program.buffers, seed)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        result = run(program, data, program.shape[-1], UNIFORM)
    return data | {"result": result, "output": sorted(output.getvalue().splitlines())}


def kernel_outcome(program, seed, settings):
    ti.init(enable_fallback=False, **program.options, **settings)
    return outcome(compiled.run_as_kernel, program, seed)


def expected_outcome(program, seed):
    expected = outcome(run_in_python, program, seed)
    for buffer in program.buffers:
        if buffer.role == "noise" and "draw()" in program.source:
            plainest = {"arch": ti.cpu, "cpu_simd": "off", "cpu_max_num_threads": 1}
            expected[buffer.name] = kernel_outcome(program, seed, plainest)[buffer.name]
    return expected


def differences(program, seed, settings, expected=None):
    expected = expected or expected_outcome(program, seed)
    got = kernel_outcome(program, seed, settings)
    return [name for name in expected if not np.array_equal(got[name], expected[name])]


def shrunk(program, seed, settings):
    def still_fails(source):
        program.source = source
        try:
            return bool(differences(program, seed, settings))
        except Exception:  # a name has gone, or an index is no longer guarded
            return False

    return shrink(program.source, still_fails)


def variants(arch, seed):
    if arch != ti.cpu:
        return [{"arch": arch}]
    counts = random.Random(seed).sample(THREADS, len(WIDTHS))
    return [
        {"arch": arch, "cpu_simd": width, "cpu_max_num_threads": count}
        for width, count in zip(WIDTHS, counts, strict=True)
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(arch, seed):
    program = program_of(seed, arch == ti.cpu)
    expected = expected_outcome(program, seed)
    for settings in variants(arch, seed):
        if wrong := differences(program, seed, settings, expected):
            buffers = "\n".join(map(str, program.buffers))
            source = shrunk(program, seed, settings)
            pytest.fail(f"{wrong} with {settings | program.options}\n{buffers}\n{source}")


def test_a_planted_fault_is_caught_and_shrunk(monkeypatch):
    monkeypatch.setitem(compiled.NAMES, "atomic_xor", ti.atomic_or)
    settings = {"arch": ti.cpu}
    programs = ((Program(seed), seed) for seed in range(300))
    suspects = [pair for pair in programs if "atomic_xor" in pair[0].source]
    suspects.sort(key=lambda pair: len(pair[0].source))
    program, seed = next(pair for pair in suspects if differences(*pair, settings))
    length = len(program.source.splitlines())
    small = shrunk(program, seed, settings)
    assert small.count("atomic_xor") == 1
    assert len(small.splitlines()) < min(length, 30)


def test_programs_reach_every_opcode_type_and_storage():
    table = Path(__file__).parents[2].joinpath("codegen/ir/op.h").read_text()
    # Not in a finished kernel's text: markers, and what the first passes replace.
    unseen = {"const", "param", "argument", "result", "nop"}
    unseen |= {"block", "break", "continue", "update", "random"}
    elsewhere = {"tangent", "simt"}  # test_gradients.py, and the GPU's tests/python/test_simt.py
    missing = set(re.findall(r'X\(\w+, +"(\w+)"', table)) - unseen - elsewhere
    missing |= {*NUMPY_TYPES, *DENSE, *SPARSE, *ARGUMENTS, *ALIASES}
    for seed in range(400):
        program = Program(seed)
        missing -= {buffer.storage for buffer in program.buffers}
        ti.init(ti.cpu, **program.options)
        kernel, arrays, _ = compiled.load(program, initial_data(program.buffers, seed))
        missing -= set(re.findall(r"\w+", kernel.inspect(program.shape[-1], UNIFORM, *arrays).ir))
        if not missing:
            break
    assert missing == set()
