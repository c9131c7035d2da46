"""Random kernels must give what plain Python gives, on every arch, width and thread count."""

import contextlib
import functools
import io
import random
import re
from pathlib import Path

import compiled
import numpy as np
import pytest
from buffers import ALIASES, ARGUMENTS, DENSE, NUMPY_TYPES, SPARSE, initial_data
from programs import program_of
from random_kernels import Program
from random_runs import Runs
from reference import run_in_python
from seeds import chosen_seeds
from shrinking import shrink

import taichi_like as ti

pytestmark = pytest.mark.filterwarnings("ignore")

SEEDS = chosen_seeds(100)
HAS_AVX512 = ti.cpu == ti.x64 and "avx512vl" in Path("/proc/cpuinfo").read_text()
WIDTHS = ["off", "auto", *["avx2"] * HAS_AVX512]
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


def expected_outcome(program, seed, baseline):
    """Where Python cannot say, `baseline(arch)` does: the kernel at its narrowest on that arch."""
    formulas = [buffer.name for buffer in program.buffers if buffer.role == "formula"]
    if formulas and not program.is_plain:
        return dict.fromkeys(formulas, baseline(None)[formulas[0]])
    expected = outcome(run_in_python, program, seed)
    for buffer in program.buffers:
        if buffer.role == "noise" and "draw()" in program.source:
            expected[buffer.name] = baseline(ti.cpu)[buffer.name]
    return expected


def agree(name, got, expected):
    if name.startswith("formula"):  # to the bit, but any NaN is as good as another
        got, expected = (np.where(np.isnan(x), np.nan, x).tobytes() for x in (got, expected))
        return got == expected
    return np.array_equal(got, expected)


def first_difference(program, seed, tried):
    """The first of these settings that gives wrong outputs, and their names; or None."""

    @functools.cache
    def run(*settings):
        return kernel_outcome(program, seed, dict(settings))

    def baseline(arch):
        return run(*variants(arch or tried[0]["arch"], seed)[0].items())

    expected = expected_outcome(program, seed, baseline)
    for settings in tried:
        got = run(*settings.items())
        if wrong := [name for name in expected if not agree(name, got[name], expected[name])]:
            return settings, wrong
    return None


def shrunk(program, seed, settings):
    def still_fails(source):
        program.source = source
        try:
            return first_difference(program, seed, [settings]) is not None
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


def chosen_variants(arch, seed, program):
    """Compiling takes most of the time, so a long program gets one vector width, and some "off"."""
    narrowest, *others = variants(arch, seed)
    if not isinstance(program, Program) or not others:
        return [narrowest, *others]
    return [narrowest] * (seed % 3 == 0) + [others[seed // 8 % len(others)]]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(arch, seed):
    program = program_of(seed, arch == ti.cpu)
    if difference := first_difference(program, seed, chosen_variants(arch, seed, program)):
        settings, wrong = difference
        buffers = "\n".join(map(str, program.buffers))
        source = shrunk(program, seed, settings)
        pytest.fail(f"{wrong} with {settings | program.options}\n{buffers}\n{source}")


def test_a_planted_fault_is_caught_and_shrunk(monkeypatch):
    monkeypatch.setitem(compiled.NAMES, "atomic_xor", ti.atomic_or)
    settings = {"arch": ti.cpu}
    programs = ((Program(seed), seed) for seed in range(300))
    suspects = [pair for pair in programs if "atomic_xor" in pair[0].source]
    suspects.sort(key=lambda pair: len(pair[0].source))
    program, seed = next(pair for pair in suspects if first_difference(*pair, [settings]))
    length = len(program.source.splitlines())
    small = shrunk(program, seed, settings)
    assert small.count("atomic_xor") == 1
    assert len(small.splitlines()) < min(length, 30)


def test_programs_reach_every_opcode_type_and_storage():
    table = Path(__file__).parents[2].joinpath("codegen/ir/op.h").read_text()
    # Not in a finished kernel's text: markers, and what the first passes replace.
    unseen = {"const", "param", "argument", "result", "nop"}
    unseen |= {"block", "break", "continue", "update", "random", "poison"}
    elsewhere = {"tangent", "simt"}  # test_gradients.py, and the GPU's tests/python/test_simt.py
    missing = set(re.findall(r'X\(\w+, +"(\w+)"', table)) - unseen - elsewhere
    missing |= {*NUMPY_TYPES, *DENSE, *SPARSE, *ARGUMENTS, *ALIASES}
    for seed in range(400):
        program = Runs(seed, True) if seed % 8 == 5 else Program(seed)
        missing -= {buffer.storage for buffer in program.buffers}
        ti.init(ti.cpu, **program.options)
        kernel, arrays, _ = compiled.load(program, initial_data(program.buffers, seed))
        missing -= set(re.findall(r"\w+", kernel.inspect(program.shape[-1], UNIFORM, *arrays).ir))
        if not missing:
            break
    assert missing == set()
