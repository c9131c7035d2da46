"""A kernel is the code that was imported, whatever happens to its file."""

import importlib
import runpy
import sys

import pytest

import taichi_like as ti

pytestmark = pytest.mark.ti_archs("cpu")

MODEL = """\
import taichi_like as ti

def make():
    @ti.func
    def share():
        part: {} = {}
        return part

    @ti.kernel
    def value() -> float:
        return share()

    return value
"""
ORIGINAL = MODEL.format("ti.f32", 1.5)
EDITS = {
    "value": MODEL.format("ti.f32", 22.5),
    "annotation": MODEL.format("ti.i32", 1.5),
    "shift": "# a note\n" + ORIGINAL,
    "half saved": ORIGINAL[:60],
    "deleted": None,
}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "edited_model.py").write_text(ORIGINAL)
    yield tmp_path / "edited_model.py"
    sys.modules.pop("edited_model", None)


def replace(path, text):
    """With another file, which shows however coarse the clock is."""
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


@pytest.mark.parametrize("edit", EDITS)
def test_a_factory_makes_the_kernel_that_was_imported(arch, path, edit):
    model = importlib.import_module("edited_model")
    path.unlink() if EDITS[edit] is None else replace(path, EDITS[edit])
    assert model.make()() == 1.5


def test_a_reload_takes_the_edit_and_leaves_older_functions_alone(arch, path):
    model = importlib.import_module("edited_model")
    older = model.make
    replace(path, EDITS["value"])
    importlib.reload(model)
    replace(path, MODEL.format("ti.f32", 3.5))
    assert (older()(), model.make()()) == (1.5, 22.5)


def test_each_run_of_a_script_has_its_own_text(arch, path):
    for kind, expected in ("ti.f32", 2.0**24), ("ti.f64", 2.0**24 + 1):
        text = MODEL.format(kind, "2.0**24 + 1").replace("-> float", "-> ti.f64")
        replace(path, text + "result = make()()\n")
        assert runpy.run_path(str(path))["result"] == expected


def test_a_text_that_was_never_seen_is_an_error_and_never_the_new_one(arch, path):
    names = {}
    exec(compile(ORIGINAL, str(path), "exec"), names)
    replace(path, EDITS["value"])
    with pytest.raises(ti.TaichiSyntaxError, match=r"edited_model.py:4: the file has changed"):
        names["make"]()()
    replace(path, ORIGINAL + "# undone\n")
    exec(compile(ORIGINAL, str(path), "exec"), names)
    assert names["make"]()() == 1.5


def test_a_script_may_be_edited_while_it_runs(arch, run_program):
    run_program(
        """
        from pathlib import Path

        script = Path(__file__)
        script.write_text(script.read_text().replace("7 + 1", "70 + 1").replace("i32", "i8 "))

        @ti.kernel
        def value() -> int:
            wide: ti.i32 = 100
            return (7 + 1) * (wide + wide)

        assert value() == 1600
        """
    )
