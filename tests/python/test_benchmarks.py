"""The benchmark suite's programs and harness. Nothing here judges a time."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import taichi_like as ti

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
sys.path.append(str(BENCHMARKS))

# ruff: noqa: E402
import chart
import long_tape
import report
import taichi_programs
import targets
from records import Record, Results
from taichi_programs.differentiable_mpm import Simulation
from taichi_programs.idioms import IDIOMS
from worker import Worker
from workloads import SUITE, WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_matches_its_reference(arch, name):
    workload = WORKLOADS[name]
    data = workload.inputs(workload.small)
    expected = workload.expected(workload.small, data)
    case = getattr(taichi_programs, name)(workload.small, data)
    assert expected.error(case.result()) > 3 * workload.tolerance, "doing nothing would pass"
    case.run()
    assert expected.error(case.result()) <= workload.tolerance
    for _ in range(20):
        case.run()
    assert np.isfinite(case.result()).all()


def results_of(*records):
    titles = {"taichi_like": "ours", "taichi": "Taichi", "quadrants": "Quadrants"}
    return Results({"cpu": "a CPU"}, {**titles, "tuned_cpp": "C++"}, list(records))


def suite_of(peer, seconds):
    return [Record("cpu", name, "usual", peer, 16, seconds) for name in SUITE]


def verdict(results, start):
    return next(v for v in targets.verdicts(results) if v.target.startswith(start))


def test_the_mean_is_over_the_faster_peer_and_leaves_out_the_memory_limit():
    ours, forks = suite_of("taichi_like", 1), suite_of("quadrants", 5)
    forks[list(SUITE).index("saxpy")].seconds = 1.1
    limit = Record("cpu", "saxpy", "usual", "tuned_cpp", 16, 1)
    mean = verdict(results_of(*ours, *suite_of("taichi", 9), *forks, limit), "CPU, mean")
    assert (mean.figures, mean.outcome) == (f"{len(SUITE) - 1} workloads, 5", "met")
    assert "without saxpy" in mean.target
    assert verdict(results_of(*ours, *suite_of("taichi", 3)), "CPU, mean").outcome == "missed"


def test_a_wrong_result_never_meets_a_target():
    ours = suite_of("taichi_like", 1)
    ours[0].failure = "wrong result"
    results = results_of(*ours, *suite_of("taichi", 9))
    assert verdict(results, "CPU, mean").outcome == "not measured"
    assert "| saxpy, 2^26 | failed |" in report.text_of(results)


def test_a_report_fills_the_page_and_lists_losses(tmp_path):
    theirs = suite_of("taichi", 9)
    theirs[0].seconds = 0.5
    results_of(*suite_of("taichi_like", 1), *theirs).save(tmp_path / "run.json")
    results = Results.load([tmp_path / "run.json"])
    page = report.filled((report.DOCS / "measurements.md").read_text(), results)
    assert "| saxpy, 2^26 | CPU | 2.00 (Taichi) |" in page
    assert "| sum, 2^26 | 1.00 s | 9.00 |" in page
    assert report.filled(page, results) == page
    chart.draw(results, tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_a_run_records_each_figure(tmp_path):
    options = "--arch cpu --peer --workload launch --seconds 0.01 --json".split()
    subprocess.run([sys.executable, BENCHMARKS / "run.py", *options, tmp_path / "r"], check=True)
    (record,) = Results.load([tmp_path / "r"]).records
    assert (record.failure, record.error) == ("", 0)
    assert min(record.seconds, record.cold_seconds, record.warm_seconds) > 0


@pytest.mark.parametrize(
    ("peer", "limit", "failure"),
    [("no_such_peer", 60, "died.*KeyError"), ("taichi_like", 0, "no answer")],
)
def test_a_process_that_dies_or_hangs_is_reported(tmp_path, peer, limit, failure):
    record = Record("cpu", "launch", "usual", peer, 1)
    worker = Worker(record, None, tmp_path / "work", limit)
    assert worker.receive() is None
    worker.end()
    assert re.search(failure, record.failure)


@pytest.mark.ti_init(default_fp=ti.f64)
def test_the_differentiable_mpm_has_the_gradient_of_finite_differences(arch):
    simulation = Simulation(2, side=4, cells=16, steps=6)
    (error,) = ti.ad.check_gradients(simulation.forward, simulation.loss, [simulation.activation])
    assert error < 1e-5
    assert simulation.activation.grad.to_numpy().any()


def test_the_long_tape_differentiates_its_wave(arch):
    program = long_tape.ours(arch.name, size=16, steps=30)
    program.differentiate()
    assert np.isfinite(program.gradient()).all()
    assert program.gradient()[1:-1, 1:-1].all()


@pytest.mark.parametrize("side", [40, 68])
@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_matches_numpy(arch, name, side):
    run, output, expected = IDIOMS[name](side)
    for _ in range(2):
        run()
        assert np.abs(output.to_numpy() - expected).max() <= 1e-4 * np.abs(expected).max()
