"""Long runs leave memory flat, and awkward text stays text."""

import os
import runpy

import pytest

import taichi_like as ti

GROWTH = """
import gc, re
import numpy as np

def resident():
    gc.collect()
    return int(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10

def growth(run, rounds):
    for _ in range(rounds // 5):
        run()
    before = resident()
    for _ in range(rounds):
        run()
    return resident() - before

@ti.kernel
def bump(x: ti.template(), values: ti.types.ndarray(), amount: float) -> float:
    for i in x:
        x[i] += amount * values[i]
    return x[0]
"""


def test_a_million_launches(run_program):
    source = """
x, values = ti.field(float, 8), np.ones(8, np.float32)
print(growth(lambda: bump(x, values, 0.5), 10**6))
"""
    assert int(run_program(GROWTH + source).stdout) < 1 << 20


@pytest.mark.heavy  # QEMU itself leaks memory for each thread
def test_a_thousand_runtimes(run_program, tmp_path):
    source = """
def one_runtime():
    ti.init(ti.cpu)
    assert bump(ti.field(float, 100_000), np.ones(100_000, np.float32), 2) == 2
    ti.reset()

print(growth(one_runtime, 1000))
"""
    result = run_program(
        GROWTH + source, TI_OFFLINE_CACHE=1, TI_OFFLINE_CACHE_FILE_PATH=tmp_path / "cache"
    )
    assert int(result.stdout) < 4 << 20


@pytest.mark.parametrize(
    "text", ['"\\%d %s %n"', "naïve 名前 🌊", "'; } .entry $x {", "a/../b\tc", "{0} {}"]
)
def test_awkward_names_and_prints(arch, capfd, tmp_path, text):
    ti.init(arch, debug=True, offline_cache=True, offline_cache_file_path=tmp_path / "é %s 'x")
    x = ti.field(int, 2, name=text)

    def show(i: int):
        print(text, x[i], text)

    show.__name__ = show.__qualname__ = text
    kernel = ti.kernel(show)
    kernel(1)
    assert capfd.readouterr().out == f"{text} 0 {text}\n"
    with pytest.raises(AssertionError) as failure:
        kernel(2)
    assert text in str(failure.value)
    assert [path.name for path in tmp_path.iterdir()] == ["é %s 'x"]


def test_a_program_runs_in_a_folder_whose_name_is_not_utf8(tmp_path, capfd):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    program = folder / "program.py"
    program.write_text("""import taichi_like as ti
ti.init(ti.cpu, debug=True, offline_cache=True, offline_cache_file_path=folder)
x, y = ti.field(int, 2, name=folder.name), ti.ndarray(int, 2)
@ti.kernel
def show(i: int):
    print(folder.name, x[i])
""")
    show = runpy.run_path(str(program), {"folder": folder})["show"]
    show(1)
    assert capfd.readouterr().out == "caf\\udce9 0\n"
    with pytest.raises(AssertionError, match=r"caf.udce9/program\.py"):
        show(2)
    assert len(list(folder.iterdir())) > 1
