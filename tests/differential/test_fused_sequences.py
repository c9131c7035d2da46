"""Random sequences of launches give the same bits batched, fused and plain."""

import os
import runpy

import pytest
from random_sweeps import Program
from seeds import chosen_seeds

import taichi_like as ti

PLAIN = {"batch_launches": False, "fuse_launches": "off"}


def failure_of(launch):
    with pytest.raises(ti.TaichiAssertionError) as caught:
        launch()
        ti.sync()
    return str(caught.value)


def launch_directly(step, count):
    for t in range(count):
        step(t)


def observe(path, arch, launch_all, **options):
    ti.init(arch, enable_fallback=False, **options)
    program = runpy.run_path(path)
    # A batch is fused once its sequence has been seen.
    return [program["run"](launch_all, failure_of) for _ in range(2)]


@pytest.fixture
def program(tmp_path, arch, seed):
    path = tmp_path / "program.py"
    path.write_text(Program(seed, 3000 if is_emulated() else 400_000).source)
    return str(path)


def is_emulated():
    return "emulate" in os.environ.get("FAKE_CUDA", "")


@pytest.mark.parametrize("seed", chosen_seeds(12))
def test_a_replay_gives_the_bits_of_plain_launches(arch, program):
    def replay(step, count):
        with ti.capture() as captured:
            launch_directly(step, count)
        captured.replay()

    assert observe(program, arch, replay, fuse_launches="always") == observe(
        program, arch, launch_directly, **PLAIN
    )


@pytest.mark.ti_archs("cuda")
@pytest.mark.parametrize("seed", chosen_seeds(8))
def test_a_batch_gives_the_bits_of_plain_launches(arch, program):
    expected = observe(program, arch, launch_directly, **PLAIN)
    assert observe(program, arch, launch_directly) == expected
    assert observe(program, arch, launch_directly, fuse_launches="always") == expected
