"""Whole MPI jobs on this machine."""

import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap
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


def run(ranks, program, *arguments, succeeds=True, **variables):
    command = ["mpirun", "-n", str(ranks), sys.executable, program, *arguments]
    result = subprocess.run(
        command, env=os.environ | SETTINGS | variables, capture_output=True, text=True, timeout=200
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


@pytest.mark.parametrize("scenario", ["in_pieces", "many_grids", "reductions"])
def test_a_scenario_on_three_ranks(scenario):
    run(3, HERE / "job.py", "cpu", scenario)


@pytest.fixture
def run_source(tmp_path):
    def run_it(source, **options):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        return run(2, tmp_path / "program.py", **options)

    return run_it


@pytest.mark.parametrize(
    ("failure", "status", "words"),
    [
        ("raise ValueError('inside out')", 1, "ValueError: inside out"),
        ("sys.excepthook = print; raise ValueError('inside out')", 1, "inside out"),
        ("sys.exit('inside out')", 1, "inside out"),
        ("sys.exit(3)", 3, "status 3"),
        ("leave(4)", 4, "status 4"),
        ("exit(5)", 5, "status 5"),
        ("raise SystemExit(6)", 6, "status 6"),
    ],
)
def test_a_failure_on_one_rank_ends_the_job_with_its_status(run_source, failure, status, words):
    source = f"""
        import sys
        from sys import exit as leave
        from mpi4py import MPI
        from taichi_like import mpi

        if mpi.rank == 1:
            {failure}
        MPI.COMM_WORLD.Barrier()
    """
    result = run_source(source, succeeds=False)
    assert result.returncode == status
    assert "Rank 1 of 2" in result.stderr and words in result.stderr


def test_exits_that_are_no_failure_of_a_rank_leave_the_job_alone(run_source):
    source = """
        import os, sys, threading
        from taichi_like import mpi

        try:
            sys.exit(2)
        except SystemExit as error:
            assert error.code == 2
            error.code = 7
            assert error.code == 7
        thread = threading.Thread(target=sys.exit, args=(1,))
        thread.start()
        thread.join()
        print(f"total {mpi.reduce(1)}")
        raise SystemExit(0 if mpi.rank else None)
    """
    assert run_source(source).stdout.count("total 2") == 2


@pytest.fixture
def fake_driver():
    folder = HERE.parents[1] / "build" / "fake_cuda" / "current"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("the fake driver is not built; run scripts/setup --tests")
    return str(folder)


@pytest.mark.parametrize(("card", "gib"), [("device_count=2 sliced=1", 1), ("device_count=1", 0.5)])
def test_ranks_share_a_cap_only_on_one_slice_of_a_card(run_source, fake_driver, card, gib):
    source = """
        import taichi_like as ti
        from taichi_like import mpi

        mpi.init(ti.cuda, device_memory_GB=1, enable_fallback=False)
        print(f"<{ti.device_info().pci_bus_id} {ti.device_info().cap_bytes / 2**30:g}>", end="")
    """
    output = run_source(source, LD_LIBRARY_PATH=fake_driver, FAKE_CUDA=card).stdout
    assert output.count(f"<0000:01:00.0 {gib}>") == 2


@pytest.mark.parametrize("pool", ["device", "managed"])
def test_a_cuda_aware_library_gets_memory_that_it_can_share_and_a_context(fake_driver, pool):
    run(1, HERE / "cuda_aware_job.py", pool, LD_LIBRARY_PATH=fake_driver, FAKE_CUDA="emulate=90")


def test_halos_of_a_gpu_pass_through_the_host_by_default(fake_driver):
    # The fake's device addresses would crash a real MPI library.
    run(
        2, HERE / "job.py", "cuda", "in_pieces", LD_LIBRARY_PATH=fake_driver, FAKE_CUDA="emulate=90"
    )


@pytest.mark.parametrize("name", ["mpi_heat", "mpi_mpm"])
def test_an_example_writes_its_picture(arch, tmp_path, name):
    path = tmp_path / "picture.png"
    program = HERE.parents[1] / "examples" / f"{name}.py"
    run(2, program, "--arch", name_of(arch), "--steps", "20", "--output", path)
    with Image.open(path) as picture:
        assert len(picture.getcolors(2**24)) > 2


@pytest.mark.heavy
def test_a_job_restarts_on_any_number_of_ranks(arch, tmp_path):
    run(3, HERE / "restart_job.py", name_of(arch), "saves", tmp_path)
    for ranks in (1, 2, 3, 4) if arch == ti.cpu else (2, 3):
        run(ranks, HERE / "restart_job.py", name_of(arch), "restarts", tmp_path)
    plain = ti.load(tmp_path / "state.npz", {"counts": ti.field(ti.i32, (13, 10))}, strict=False)
    assert plain["counts"].to_numpy().sum() == 3 * 150
