"""Whole MPI jobs on this machine."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import taichi_like as ti

HERE = Path(__file__).parent
pytestmark = pytest.mark.skipif(
    not shutil.which("mpirun") or not importlib.util.find_spec("mpi4py"),
    reason="mpirun or mpi4py is not installed",
)
# Open MPI's spellings, which MPICH ignores.
SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


def run(ranks, program, *arguments, succeeds=True):
    command = ["mpirun", "-n", str(ranks), sys.executable, program, *arguments]
    result = subprocess.run(
        command, env=os.environ | SETTINGS, capture_output=True, text=True, timeout=200
    )
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result


def name_of(arch):
    return "cuda" if arch == ti.cuda else "cpu"


@pytest.mark.heavy
def test_any_number_of_ranks_gives_one_answer(arch, tmp_path):
    counts = (1, 2, 3, 4) if arch == ti.cpu else (1, 2)
    for ranks in counts:
        run(ranks, HERE / "job.py", name_of(arch), "checks", tmp_path)
    alone, *others = (np.load(tmp_path / f"{ranks}.npz") for ranks in counts)
    np.testing.assert_array_equal(alone["names"], np.arange(len(alone["names"])))
    for together in others:
        np.testing.assert_array_equal(together["heat"], alone["heat"])
        np.testing.assert_array_equal(together["names"], alone["names"])
        np.testing.assert_allclose(together["x"], alone["x"], atol=2e-5)


@pytest.mark.parametrize("scenario", ["raises", "exits"])
def test_a_failure_on_one_rank_ends_the_job_with_its_message(scenario):
    result = run(3, HERE / "job.py", "cpu", scenario, succeeds=False)
    assert "Rank 1 of 3" in result.stderr
    assert "the mesh is inside out" in result.stderr


@pytest.mark.parametrize("name", ["mpi_heat", "mpi_mpm"])
def test_an_example_writes_its_picture(arch, tmp_path, name):
    path = tmp_path / "picture.png"
    program = HERE.parents[1] / "examples" / f"{name}.py"
    run(2, program, "--arch", name_of(arch), "--steps", "20", "--output", path)
    with Image.open(path) as picture:
        assert len(picture.getcolors(2**24)) > 2
