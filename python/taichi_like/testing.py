"""A pytest plugin that runs a test once on each arch.

Enable it with `pytest_plugins = ["taichi_like.testing"]` in conftest.py, and give a test the `arch`
fixture.
"""

import os
from collections.abc import Iterator
from typing import Any

import pytest

from taichi_like import _core
from taichi_like._base import runtime
from taichi_like._base.arch import Arch, arch_named

__all__ = ["arch"]

_ARCH_NAMES = ("cpu", "cuda")
_SHARED_FRACTION = 0.9  # the rest is for the workers' own CUDA contexts
_SKIP_PREFIX = "not tested: "
_probes = pytest.StashKey[dict[str, "_core.Context | str"]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("taichi_like")
    group.addoption(
        "--arch",
        default=",".join(_ARCH_NAMES),
        help="the archs to test, separated by commas (default: %(default)s)",
    )
    group.addoption(
        "--no-fallback",
        action="store_true",
        help="fail, rather than skip, the tests of an arch that cannot run here",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "ti_init(**options): options for the arch fixture's ti.init")
    config.addinivalue_line("markers", "ti_archs(*names): run only on these archs, such as 'cuda'")
    config.stash[_probes] = {}
    _chosen_archs(config)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "arch" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("ti_archs")
    allowed = _checked_names("ti_archs", marker.args) if marker else _ARCH_NAMES
    names = [name for name in _chosen_archs(metafunc.config) if name in allowed]
    left_out = pytest.param(allowed[0], marks=pytest.mark.skip(reason="left out by --arch"))
    metafunc.parametrize("arch", names or [left_out], indirect=True)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reasons = [str(report.longrepr[-1]) for report in terminalreporter.stats.get("skipped", [])]
    for reason in sorted({reason for reason in reasons if _SKIP_PREFIX in reason}):
        cause = reason.partition(_SKIP_PREFIX)[2]
        terminalreporter.write_line(f"{reasons.count(reason)} tests skipped: {cause}", yellow=True)


@pytest.fixture
def arch(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[Arch]:
    """Calls `ti.init` on each chosen arch, gives that arch to the test, and resets afterwards."""
    monkeypatch.delenv("TI_ARCH", raising=False)  # it would override the arch under test
    _require_usable(request.config, request.param)

    options: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("ti_init"))):
        options.update(marker.kwargs)
    if not options.keys() & {"device_memory_fraction", "device_memory_GB"}:
        _divide_memory(monkeypatch)

    runtime.init(request.param, **{**options, "enable_fallback": False})
    try:
        yield arch_named(request.param)
        runtime.sync()  # so that a fault fails the test that caused it
    finally:
        runtime.reset()


def _checked_names(source: str, names: Any) -> list[str]:
    cleaned = [str(name).strip().lower() for name in names]
    if not cleaned or not set(cleaned) <= set(_ARCH_NAMES):
        raise pytest.UsageError(f"{source} takes cpu, cuda or both, not {','.join(cleaned)!r}")
    return list(dict.fromkeys(cleaned))


def _chosen_archs(config: pytest.Config) -> list[str]:
    return _checked_names("--arch", config.getoption("--arch").split(","))


def _require_usable(config: pytest.Config, name: str) -> None:
    probes = config.stash[_probes]
    if name not in probes:
        try:
            # Kept for the session, which spares each test the start-up of the GPU's context.
            probes[name] = _core.Context({"arch": name, "enable_fallback": "0"})
        except _core.ArchUnavailableError as error:
            probes[name] = str(error)
    reason = probes[name]
    if not isinstance(reason, str):
        return
    if config.getoption("--no-fallback"):
        pytest.fail(f"--no-fallback was given, but {reason}", pytrace=False)
    pytest.skip(_SKIP_PREFIX + reason)


def _divide_memory(monkeypatch: pytest.MonkeyPatch) -> None:
    """Gives each xdist worker, and the processes that it starts, an equal part of the memory."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    if workers == 1:
        return
    whole = {
        name: os.environ.get(name, "").strip(" '\"")
        for name in ("TI_DEVICE_MEMORY_FRACTION", "TI_DEVICE_MEMORY_GB")
    }
    if not any(whole.values()):
        whole["TI_DEVICE_MEMORY_FRACTION"] = str(_SHARED_FRACTION)
    for name, text in whole.items():
        if text:
            monkeypatch.setenv(name, str(float(text.replace(",", ".")) / workers))
