import itertools
import logging
import operator
import re
import warnings

import numpy as np
import pytest

import taichi_like as ti

debug = pytest.mark.ti_init(debug=True)
OPERATIONS = {
    "Addition": operator.add,
    "Subtraction": operator.sub,
    "Multiplication": operator.mul,
    "Shift left": operator.lshift,
}


@debug
@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("type_name", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_overflow_is_reported_exactly_when_it_happens(arch, capsys, name, type_name):
    dtype, limits, apply = getattr(ti, type_name), np.iinfo(type_name), OPERATIONS[name]

    @ti.kernel
    def compute(a: dtype, b: dtype) -> dtype:
        return apply(a, b)

    half = 1 << limits.bits // 2
    edges = [limits.min, limits.min + 1, -half, -1, 0, 1, 2, half // 2, half, limits.max]
    edges = [edge for edge in edges if edge >= limits.min]
    counts = [0, 1, limits.bits - 2, limits.bits - 1, limits.bits]
    for a, b in itertools.product(edges, counts if name == "Shift left" else edges):
        compute(a, b)
        fits = limits.min <= apply(a, b) <= limits.max
        shown = capsys.readouterr().out
        pattern = rf'{name} overflow detected in File ".*", line \d+, in compute:\n +return apply'
        assert shown == "" if fits else re.match(pattern, shown), (a, b)


def test_overflow_is_silent_outside_debug_mode(arch, capsys):
    @ti.kernel
    def double(a: int) -> int:
        return a + a

    assert double(2**30) == -(2**31)
    assert capsys.readouterr().out == ""


@debug
def test_a_bad_index_names_the_kernel_line_index_and_shape(arch):
    cells = ti.types.struct(heat=float).field()
    ti.root.dense(ti.ij, 2).dense(ti.ij, (2, 3)).place(cells, offset=(-1, 0))

    @ti.func
    def warm(i, j):
        cells[i, j].heat += 1

    @ti.kernel
    def sweep(rows: int):
        for i, j in ti.ndrange(rows, 6):
            warm(i, j)

    with pytest.raises(ti.TaichiAssertionError) as caught:
        sweep(4)
    line = warm.__wrapped__.__code__.co_firstlineno + 2
    for part in (
        r"index \[3, \d\] .*`cells.heat` of shape \(4, 6\) with offset \(-1, 0\)",
        "kernel `sweep`",
        rf'test_debugging.py", line {line}, in warm',
    ):
        assert re.search(part, str(caught.value))
    cells.fill(0)
    sweep(3)
    assert cells.heat.to_numpy().sum() == 18


@debug
def test_an_assertion_shows_its_values(arch):
    @ti.kernel
    def check(count: ti.u32):
        assert count < 3, "%d is too many" % count  # noqa: UP031

    with pytest.raises(ti.TaichiAssertionError, match=r"(?s)4000000000 is too many.*`check`"):
        check(4_000_000_000)
    check(2)


def test_clamped_arrays_take_the_nearest_index(arch):
    @ti.kernel
    def read(a: ti.types.ndarray(ti.math.ivec2, boundary="clamp"), i: int, k: int) -> int:
        return a[i][k]

    a = np.arange(6, dtype=np.int32).reshape(3, 2)
    assert [read(a, i, k) for i, k in ((-4, -1), (1, 1), (1, 9), (3, 0))] == [0, 3, 3, 4]


def test_the_log_level_hides_warnings_until_the_next_init(caplog, monkeypatch):
    monkeypatch.delenv("TI_LOG_LEVEL", raising=False)

    @ti.kernel
    def truncate(x: float) -> int:
        whole = 0
        whole = x
        return whole

    ti.init(ti.cpu, log_level=ti.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert truncate(2.5) == 2
    logging.getLogger("taichi_like").warning("hidden")
    assert (ti.is_logging_effective(ti.WARN), ti.is_logging_effective(ti.ERROR)) == (False, True)
    with pytest.raises(ValueError, match="not one of trace"):
        ti.init(ti.cpu, log_level="loud")
    ti.init(ti.cpu)
    logging.getLogger("taichi_like").warning("shown")
    assert caplog.messages == ["shown"]
    with pytest.warns(SyntaxWarning, match="drops the fraction"):
        truncate(2.5)
    ti.reset()


@pytest.mark.parametrize(
    ("text", "shows_info"), [(" Warn ", False), ("WARNING", False), (" ", True)]
)
def test_the_log_level_is_read_like_other_variables(monkeypatch, text, shows_info):
    monkeypatch.setenv("TI_LOG_LEVEL", "loud")
    with pytest.raises(ValueError, match="TI_LOG_LEVEL='loud' is not one of"):
        ti.init(ti.cpu)
    monkeypatch.setenv("TI_LOG_LEVEL", text)
    ti.init(ti.cpu)
    shown = ti.is_logging_effective(ti.INFO), ti.is_logging_effective(ti.WARN)
    ti.set_logging_level(ti.INFO)
    ti.reset()
    assert shown == (shows_info, True)
