"""`ti.perf_dispatch`, on a clock that the implementations move themselves."""

import pytest

import taichi_like as ti
from taichi_like._frontend import dispatch


@pytest.fixture
def racers(monkeypatch):
    ti.init(arch=ti.cpu)
    now = [0.0]
    monkeypatch.setattr(dispatch.time, "perf_counter", lambda: now[0])

    def make(costs, **options):
        @ti.perf_dispatch(get_geometry_hash=lambda size: size, **options)
        def solve(size): ...

        def enter(name):
            @solve.register(is_compatible=lambda size: costs[name](size) is not None)
            def version(size):
                now[0] += costs[name](size)
                return name

        for name in costs:
            enter(name)
        return solve

    return make


def test_each_geometry_keeps_its_fastest_version(racers):
    solve = racers({"flat": lambda size: 10, "linear": lambda size: size})
    assert [solve(1) for _ in range(6)] == ["flat", "linear"] * 2 + ["linear"] * 2
    assert [solve(99) for _ in range(6)][-2:] == ["flat"] * 2
    assert solve(1) == "linear"


def test_the_versions_are_timed_again(racers):
    cost = {"a": 1}
    solve = racers({"a": lambda size: cost["a"], "b": lambda size: 2}, repeat_after_count=3)
    assert [solve(0) for _ in range(7)][-3:] == ["a"] * 3
    cost["a"] = 5
    assert [solve(0) for _ in range(5)] == ["a", "b", "b", "b", "b"]


def test_only_compatible_versions_run(racers):
    solve = racers({"small": lambda size: 1 if size < 5 else None})
    assert solve(1) == "small"
    with pytest.raises(ti.TaichiRuntimeError, match="no implementation of solve"):
        solve(9)
    with pytest.raises(ti.TaichiSyntaxError, match=r"\(size\)"):
        solve.register(lambda count: 0)


def test_a_variable_forces_a_version(racers, monkeypatch):
    monkeypatch.setenv("QD_PERFDISPATCH_FORCE", "other:version, solve:slow")
    solve = racers({"fast": lambda size: 1})

    @solve.register
    def slow(size):
        return "slow"

    assert {solve(1) for _ in range(8)} == {"slow"}


def test_a_reproducible_run_times_nothing(racers):
    solve = racers({"slow": lambda size: 9, "fast": lambda size: 1})
    ti.init(arch=ti.cpu, deterministic=True)
    assert {solve(1) for _ in range(8)} == {"slow"}
