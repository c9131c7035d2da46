"""The benchmark suite's programs and harness. Nothing here judges a time."""

import sys
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
sys.path.append(str(BENCHMARKS))

import taichi_programs  # noqa: E402
from workloads import WORKLOADS  # noqa: E402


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
