"""Each front end opens the other's checkpoints."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import taichi_like as ti

LIBRARY = Path(__file__).parents[2] / "build" / "taichi_like" / "libtaichi_like.so"


def new_state():
    return {
        "particles": ti.Struct.field({"x": ti.math.vec2, "is_free": ti.u1}, shape=3),
        "wärme": ti.field(ti.f64, (2, 3), offset=(-1, 0), needs_grad=True),
        "table": ti.Matrix.ndarray(2, 3, ti.i16, ()),
        "time": 0.0,
        "limit": 0.0,
        "step": 0,
    }


@pytest.mark.skipif(not LIBRARY.exists(), reason="the C++ library is not built")
def test_a_state_goes_there_and_back(arch, compile_cpp, tmp_path):
    program, given, doubled = (
        tmp_path / "doubling",
        tmp_path / "given.npz",
        tmp_path / "doubled.npz",
    )
    source = Path(__file__).parent / "checkpoints" / "doubling.cpp"
    built = compile_cpp(source, LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-o", program)
    assert built.returncode == 0, built.stderr

    def run(target=doubled):
        name = "cuda" if arch == ti.cuda else "cpu"
        return subprocess.check_output([program, name, given, target], text=True)

    state = new_state() | {"time": 0.1, "limit": -np.inf, "step": 100}
    state["particles"][1] = {"x": [1, 2], "is_free": True}
    state["wärme"][-1, 2], state["wärme"].grad[0, 1] = 1 / 3, 5
    state["table"][None] = [[1, 2, 3], [4, 5, -6]]
    ti.save(given, {"first name": state["wärme"], **state})
    assert run() == ""
    back = ti.load(doubled, new_state())
    assert [back[name] for name in ("time", "limit", "step")] == [0.2, -np.inf, 200]
    assert (back["particles"][1].x.to_list(), back["particles"][1].is_free) == ([2, 4], True)
    assert (back["wärme"][-1, 2], back["wärme"].grad[0, 1]) == (2 / 3, 5)
    with np.load(doubled) as arrays:
        assert (arrays["table"][1, 2], arrays["step"], arrays["particles.x"].shape) == (
            -6,
            200,
            (3, 2),
        )
    assert "cannot save" in run(tmp_path / "missing" / "file.npz")

    whole = given.read_bytes()
    place = whole.index(np.array([4, 5, -6], np.int16).tobytes())
    for data, cause in (
        (whole[:place] + b"?" + whole[place + 1 :], "`table.npy` does not match its checksum"),
        (whole[:-40], "cut short"),
    ):
        given.write_bytes(data)
        assert cause in (message := run()) and message.endswith("[untouched]")
    for change, cause in (
        ({"step": 256}, "`step` is not a plain number that fits u8"),
        ({"table": ti.field(ti.i16, 4)}, "`table` has the shape [4] in the file, but []"),
        ({"particles": 1}, "it has no `particles.x`"),
    ):
        ti.save(given, state | change)
        assert cause in (message := run()) and message.endswith("[untouched]")
