"""A simulation that is killed and restarted, and the files of earlier releases."""

import os
import pickle
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
from sparse_layouts import contents
from stored_state import FORMATS, LAYOUT_NAMES, filled_state, made_state, plain_values

import taichi_like as ti
from taichi_like._checkpoint.archive import FORMAT_VERSION

EXAMPLE = Path(__file__).parents[2] / "examples" / "restarted_mpm.py"
KILLS = int(os.environ.get("RESTART_KILLS", "4"))


@pytest.mark.heavy
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_bits(arch, tmp_path):
    steps, rng = 40 * KILLS, random.Random(KILLS)

    def start(name, every):
        command = [sys.executable, EXAMPLE, "--arch", "cuda" if arch == ti.cuda else "cpu"]
        command += ["--steps", str(steps), "--every", str(every), "--checkpoint", tmp_path / name]
        cache = {"TI_OFFLINE_CACHE": "1", "TI_OFFLINE_CACHE_FILE_PATH": str(tmp_path / "cache")}
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | cache)

    def version_of_file():
        path = tmp_path / "killed.npz"
        return path.stat().st_mtime_ns if path.exists() else 0

    wanted = start("whole.npz", steps).communicate()[0].splitlines()[-1]
    starts = []
    for _ in range(KILLS):
        before = version_of_file()
        with start("killed.npz", 2) as child:
            starts.append(int(child.stdout.readline().split()[-1]))
            while version_of_file() == before and child.poll() is None:
                time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.05))  # a good part of that time is spent in saves
            child.kill()
    assert start("killed.npz", steps).communicate()[0].splitlines()[-1] == wanted
    assert "hash" in wanted and starts == sorted(starts) and starts[1] > 0


def summary(state):
    grids = [state[name].to_numpy().tolist() for name in ("offset", "matrices", "ndarray")]
    structs = state["bodies"].mass, state["bodies"].mass.grad, state["bodies"].at
    grids += [member.to_numpy().tolist() for member in structs]
    sparse = [contents(state[name]) for name in LAYOUT_NAMES]
    return grids, sparse, repr(state["plain"]), state["twin"] is state["offset"]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_checkpoint_of_each_format_version_opens_whole(arch, version):
    @ti.kernel
    def draw() -> ti.u32:
        return ti.random(ti.u32)

    wanted = summary(filled_state()), draw()
    ti.init(arch, random_seed=5)
    assert (summary(ti.load(FORMATS / f"checkpoint_{version}.npz", made_state())), draw()) == wanted


@pytest.mark.parametrize(
    "path", sorted(FORMATS.glob("fields_*.pickle")), ids=lambda path: path.stem
)
def test_a_pickle_of_each_format_version_opens_whole(arch, path):
    assert summary(pickle.loads(path.read_bytes())) == summary(filled_state())


@pytest.mark.parametrize("path", sorted(FORMATS.glob("values_*.pickle")), ids=lambda p: p.stem)
def test_pickled_values_open_before_the_package_is_imported(arch, path):
    source = f"import pickle; print(pickle.load(open({str(path)!r}, 'rb')))"
    shown = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert shown.stdout.strip() == str(plain_values()), shown.stderr


@pytest.mark.parametrize("path", sorted(FORMATS.glob("enums_*.npz")), ids=lambda path: path.stem)
def test_a_checkpoint_finds_our_enumerations(arch, path):
    assert ti.load(path, {"enums": None})["enums"] == plain_values()["enums"]


def test_a_stored_reference_to_a_math_function_loads():
    assert pickle.loads(b"ctaichi_like._ops\ntanh\n.") is ti.tanh
    assert pickle.loads(b"ctaichi_like._ops\nsign\n.") is ti.math.sign


def test_a_program_may_end_while_a_daemon_thread_launches():
    source = """
import threading, time
import taichi_like as ti
ti.init(ti.cpu)
x = ti.field(float, 1_000_000)
def work():
    while True:
        x.fill(1)
x.fill(0)
threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""
    subprocess.run([sys.executable, "-c", source], check=True, timeout=60)
