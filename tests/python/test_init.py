"""ti.init, ti.reset and their options."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import taichi_like as ti
from taichi_like._base import runtime

ROOT = Path(__file__).parents[2]


def test_device_info_describes_the_arch(arch):
    info = ti.device_info()
    assert info.arch == ("cuda" if arch == ti.cuda else "cpu")
    assert info.name
    assert info.pool_reason
    assert info.fallback_reason is None
    assert 0 < info.free_bytes <= info.total_bytes
    assert 0 < info.cap_bytes <= info.total_bytes
    if arch == ti.cuda:
        assert info.compute_capability >= (5, 0)
        assert Path(info.driver_path).is_file()
    else:
        assert 1 <= info.cpu_threads <= len(os.sched_getaffinity(0))


def test_a_failed_init_leaves_the_previous_context(arch):
    before = runtime.current_context()
    with pytest.raises(KeyError, match="did you mean 'random_seed'"):
        ti.init(arch, random_sead=1)
    with pytest.raises(ValueError, match=r"device_memory_fraction=1\.5"):
        ti.init(arch, device_memory_fraction=1.5)
    with pytest.raises(ValueError, match="arch=3"):
        ti.init(3)
    assert runtime.current_context() is before
    assert before.is_open


@pytest.mark.parametrize("value", [-1, 2**31])
def test_an_integer_setting_names_its_range(value):
    with pytest.raises(ValueError, match=r"from 0 to 2\^31 - 1"):
        ti.init(ti.cpu, offline_cache_max_size_of_files=value)


def test_init_and_reset_end_the_previous_context(arch):
    first = runtime.current_context()
    ti.init(arch, offline_cache=False, kernel_profiler=True, require_version="1.0.0")
    second = runtime.current_context()
    assert not first.is_open
    ti.reset()
    ti.reset()
    ti.sync()
    assert not second.is_open


def test_an_argument_beats_its_variable(arch, monkeypatch):
    monkeypatch.setenv("TI_DEBUG", "on")
    monkeypatch.setenv("TI_RANDOM_SEED", " 12 ")
    ti.init(arch, debug=False)
    assert not runtime.current_context().debug
    assert runtime.current_context().random_seed == 12


def test_both_caps_give_the_smaller_and_say_so(arch, caplog):
    ti.init(arch, device_memory_GB=0.125, device_memory_fraction=1.0)
    assert ti.memory_stats().cap_bytes == 2**27
    (warning,) = caplog.messages
    assert "smaller, device_memory_GB=0.125" in warning


def test_no_visible_gpu_falls_back_with_one_line(run_program):
    result = run_program(
        """
        try:
            ti.init(arch=ti.cuda, enable_fallback=False)
        except ti.ArchUnavailableError as error:
            print("refused:", error)
        ti.init(arch=[ti.cuda, ti.cpu])
        ti.init(arch=ti.gpu)
        assert ti.device_info().arch == "cpu"
        assert ti.device_info().fallback_reason
        """,
        CUDA_VISIBLE_DEVICES="",
        TI_ARCH="",
    )
    assert result.stdout.startswith("refused: CUDA is not usable: ")
    (line,) = result.stderr.splitlines()
    assert line.startswith("[taichi_like] running on the CPU because CUDA is not usable: ")


def test_first_use_starts_the_cpu_and_loads_no_driver(run_program):
    run_program(
        """
        assert ti.device_info().arch == "cpu"
        assert "libcuda" not in open("/proc/self/maps").read()
        """,
        TI_ARCH="",
    )


def test_the_cpp_folder_does_not_shadow_the_package():
    assert (ROOT / "taichi_like" / "core").is_dir()
    code = "import taichi_like as ti; print(ti.__file__, ti.init.__name__)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert output.strip() == f"{ti.__file__} init"
