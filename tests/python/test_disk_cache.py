"""Machine code kept between runs."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import taichi_like as ti

PER_KERNEL = 2  # entries: the lowered IR, and the code


def shifted_square(offset):
    @ti.kernel
    def evaluate(x: int) -> int:
        return x * x + offset

    return evaluate


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "kernels ü"


@pytest.fixture
def restart(arch, folder):
    def start(**options):
        options = {"offline_cache": True, "offline_cache_file_path": folder, **options}
        ti.init(arch, enable_fallback=False, **options)

    start()
    return start


def entries(folder):
    return {path.name: path.stat().st_ino for path in folder.glob("*")}


def test_a_second_run_reads_the_code_and_a_changed_constant_does_not(restart, folder):
    assert shifted_square(1)(9) == 82
    written = entries(folder)
    restart()
    assert shifted_square(1)(9) == 82
    assert entries(folder) == written != {}
    assert shifted_square(2)(9) == 83
    assert len(entries(folder)) == 2 * PER_KERNEL


def test_settings_that_change_the_code_are_in_the_key(restart):
    @ti.kernel
    def plus_zero(x: ti.f32) -> ti.f32:
        return x + 0.0

    plus_zero(-0.0)
    restart(fast_math=False)
    assert not np.signbit(plus_zero(-0.0))


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "swapped", "folder"])
def test_a_damaged_entry_is_a_miss(restart, folder, damage):
    assert [shifted_square(offset)(9) for offset in (1, 2)] == [82, 83]
    files = sorted(folder.iterdir())
    contents = [file.read_bytes() for file in files]
    for file, own, other in zip(files, contents, contents[::-1], strict=True):
        file.unlink()
        flipped = own[:300] + bytes([own[300] ^ 1]) + own[301:]
        broken = {"empty": b"", "cut": own[:-1], "flipped": flipped, "swapped": other}
        file.mkdir() if damage == "folder" else file.write_bytes(broken[damage])
    restart()
    assert [shifted_square(offset)(9) for offset in (1, 2)] == [82, 83]
    assert len(entries(folder)) == 2 * PER_KERNEL


def test_an_unwritable_folder_is_a_miss(restart, tmp_path):
    (tmp_path / "file").touch()
    restart(offline_cache_file_path=tmp_path / "file" / "cache")
    assert shifted_square(1)(9) == 82


def test_it_can_be_turned_off(restart, folder):
    restart(offline_cache=False)
    assert shifted_square(1)(9) == 82
    assert not folder.exists()


def test_its_size_is_bounded_and_other_files_are_left_alone(restart, folder):
    folder.mkdir()
    (folder / "notes.txt").write_bytes(bytes(50_000))
    restart(offline_cache_max_size_of_files=6000)
    for offset in range(30):
        assert shifted_square(offset)(1) == 1 + offset
    sizes = [file.stat().st_size for file in folder.iterdir()]
    assert len(sizes) > 2 and 50_000 < sum(sizes) <= 56_000


def test_processes_can_fill_one_cache_together(arch, folder, tmp_path, monkeypatch):
    program = tmp_path / "program.py"
    program.write_text(f"""
import taichi_like as ti
ti.init(ti.{arch.name}, enable_fallback=False)
@ti.kernel
def scaled(factor: ti.template(), x: int) -> int:
    return factor * x
assert [scaled(k, 2) for k in range(2, 12)] == list(range(4, 24, 2))
""")
    monkeypatch.setenv("TI_OFFLINE_CACHE", "1")
    monkeypatch.setenv("TI_OFFLINE_CACHE_FILE_PATH", str(folder))
    children = [subprocess.Popen([sys.executable, program]) for _ in range(4)]
    try:
        assert [child.wait(120) for child in children] == [0] * 4
    finally:
        for child in children:
            child.kill()
    assert len(entries(folder)) == 10 * PER_KERNEL


@pytest.mark.parametrize(("room", "status"), [(0, -signal.SIGXFSZ), (100, 0)])
def test_a_writer_that_is_killed_or_runs_out_of_disk_harms_nothing(
    arch, folder, tmp_path, room, status
):
    program = tmp_path / "program.py"
    program.write_text(f"""
import resource, signal, sys
import taichi_like as ti
ti.init(ti.{arch.name}, enable_fallback=False, offline_cache=True,
        offline_cache_file_path={str(folder)!r})
@ti.kernel
def tripled(x: int) -> int:
    return 3 * x
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # a write that starts past the limit then kills
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
assert tripled(2) == 6
""")

    def run(limit):
        command = [sys.executable, "-B", program, str(limit)]
        environment = {**os.environ, "CUDA_CACHE_DISABLE": "1"}
        return subprocess.run(command, env=environment, capture_output=True, check=False).returncode

    assert run(room) == status
    assert len(entries(folder)) == (status != 0), "a killed writer leaves its temporary file alone"
    assert not list(folder.glob("*.taichi_like"))
    assert run(2**30) == 0
    assert len(list(folder.glob("*.taichi_like"))) == PER_KERNEL
