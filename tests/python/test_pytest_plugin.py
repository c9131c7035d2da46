"""The `arch` fixture, as a user's own project sees it."""

import pytest

SUITE = """
import pytest
import taichi_like as ti

def test_runs_where_it_says(arch):
    assert ti.device_info().arch == ("cuda" if arch == ti.cuda else "cpu")
"""


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("PYTEST_XDIST_WORKER_COUNT", raising=False)
    pytester.makeconftest('pytest_plugins = ["taichi_like.testing"]')
    pytester.makepyfile(SUITE)
    return pytester


def test_unusable_arch_is_skipped_with_its_reason(project):
    result = project.runpytest_subprocess()
    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.fnmatch_lines(["1 tests skipped: CUDA is not usable: *"])


def test_no_fallback_makes_it_a_failure(project):
    result = project.runpytest_subprocess("--arch", "CPU, cuda", "--no-fallback")
    result.assert_outcomes(passed=1, errors=1)


def test_ti_arch_does_not_redirect_a_test(project, monkeypatch):
    monkeypatch.setenv("TI_ARCH", "cuda")
    project.runpytest_subprocess("--arch", "cpu").assert_outcomes(passed=1)


def test_unknown_arch_is_a_usage_error(project):
    result = project.runpytest_subprocess("--arch", "cpu,cdua")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--arch takes cpu, cuda or both*cdua*"])


def test_markers_choose_options_and_archs(project):
    project.makepyfile("""
        import pytest
        import taichi_like as ti

        pytestmark = pytest.mark.ti_init(device_memory_GB=1, cpu_max_num_threads=1)

        @pytest.mark.ti_init(device_memory_GB=0.5)
        def test_closest_marker_wins(arch):
            assert ti.device_info().cap_bytes == 2**29
            assert ti.device_info().cpu_threads == 1

        @pytest.mark.ti_archs("cuda")
        def test_only_on_the_gpu(arch):
            assert arch == ti.cuda
    """)
    project.runpytest_subprocess("--arch", "cpu").assert_outcomes(passed=1, skipped=1)


def test_workers_divide_the_memory_fraction(project, monkeypatch):
    monkeypatch.setenv("TI_DEVICE_MEMORY_FRACTION", "0,5")
    project.makepyfile("""
        import taichi_like as ti

        def test_has_a_quarter(arch):
            assert ti.device_info().cap_bytes == ti.device_info().total_bytes // 4
    """)
    project.runpytest_subprocess("--arch", "cpu", "-n", "2").assert_outcomes(passed=1)
