"""A file that cannot be loaded is named, and changes nothing. A save that fails loses nothing."""

import dataclasses
import io
import json
import pickle
import types
import zipfile

import numpy as np
import pytest
from sparse_layouts import contents, make

import taichi_like as ti


@pytest.fixture
def path(tmp_path):
    ti.init()
    return tmp_path / "state.npz"


def state_of(seed):
    x = ti.field(ti.i32, 3)
    x.fill(seed)
    return {
        "step": seed,
        "list": [seed],
        "array": np.full(2, seed),
        "x": x,
        "s": make("mixed", seed),
    }


def summary(state):
    plain = state["step"], state["list"], state["array"], state["x"].to_numpy()
    return repr(plain), contents(state["s"])


def refusal(path, state=None):
    state = state or state_of(2)
    before = summary(state), ti._base.runtime.current_context().random_counter()
    with pytest.raises(
        ti.CheckpointError, match=r"test_checkpoint_refusals.py:\d+.*state.npz"
    ) as caught:
        ti.load(path, state)
    assert (summary(state), ti._base.runtime.current_context().random_counter()) == before
    return str(caught.value)


def repack(path, change=lambda members: None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    members["taichi_like.json"] = json.loads(members["taichi_like.json"])
    change(members)
    members["taichi_like.json"] = json.dumps(members["taichi_like.json"])
    with zipfile.ZipFile(path, "w", compression) as file:
        for name, data in members.items():
            file.writestr(name, data)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_no_damage_to_one_byte_goes_unnoticed(path):
    saved, state = state_of(1), state_of(2)
    ti.save(path, saved)
    whole, wanted, before = path.read_bytes(), summary(saved), summary(state)
    refused = 0
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        try:
            ti.load(path, state)
        except ti.CheckpointError:
            refused += 1
            assert (state["step"], state["x"][0]) == (2, 2)
        else:  # a byte that means nothing, such as a date
            assert summary(state) == wanted
            state.update(step=2)
            state["x"].fill(2)
    assert refused > len(whole) * 0.7 and wanted != before


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_file_that_is_cut_short(path, share):
    ti.save(path, state_of(1))
    whole = path.read_bytes()
    path.write_bytes(whole[: max(int(len(whole) * share), 4 if share else 0)])
    assert "cut short" in refusal(path)


def test_foreign_files(path):
    np.savez(path, x=np.zeros(3, np.int32))
    assert "ti.save did not write it" in refusal(path)
    path.write_bytes(pickle.dumps({"step": 1}))
    assert "not a checkpoint" in refusal(path)
    with pytest.raises(FileNotFoundError, match=r"other\.npz"):
        ti.load(path.with_name("other.npz"), {})


def test_a_later_format_and_a_compressed_copy(path):
    ti.save(path, state_of(1))
    repack(path)
    assert ti.load(path, state_of(2))["step"] == 1
    repack(path, compression=zipfile.ZIP_DEFLATED)
    assert "zip -0" in refusal(path)
    repack(path, lambda members: members["taichi_like.json"].update(version=2))
    assert "format version 2" in refusal(path)


class Trap:
    sprung = False

    def __reduce__(self):
        return setattr, (Trap, "sprung", True)

    def __del__(self):
        if "made_by_file" in vars(self):
            Trap.sprung = True


@dataclasses.dataclass
class TrapRecord(Trap):
    pass


def name_a_class(name):
    node = {"kind": "object", "class": f"{__name__}:{name}", "parts": {"made_by_file": 1}}
    return lambda members: members["taichi_like.json"]["state"]["values"][1].update(items=[node])


EDITS = {
    "a pickle": lambda members: members.update({"array.npy": npy(np.array([Trap(), 1]))}),
    "a class": name_a_class("Trap"),
    "a record with a finaliser": name_a_class("TrapRecord"),
    "a lost member": lambda members: members.pop("x.npy"),
    "another shape": lambda members: members.update({"x.npy": npy(np.zeros(4, np.int32))}),
    "stray cells": lambda members: members.update({"s@cells0.npy": npy(np.int32([[0, 99]]))}),
    "no tree": lambda members: members["taichi_like.json"].update(state=[]),
    "an unknown kind": lambda members: members["taichi_like.json"]["state"].update(kind="eval"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_file_runs_no_code(path, edit):
    ti.save(path, state_of(1))
    repack(path, EDITS[edit])
    refusal(path)
    assert not Trap.sprung


OTHERS = {
    r"`y` has the shape \(3,\) in the file, but \(4,\) here": lambda: ti.field(ti.f32, 4),
    "`y` has the type f32 in the file, but f64 here": lambda: ti.field(ti.f64, 3),
    r"`y` has the offset \(0,\)": lambda: ti.field(ti.f32, 3, offset=-1),
    r"`y` has the element shape \(\)": lambda: ti.Vector.field(2, ti.f32, 3),
    "`y` is dense in the file, but sparse": lambda: (
        y := ti.field(ti.f32),
        ti.root.pointer(ti.i, 3).place(y),
    )[0],
    "`y` is a field or an ndarray in the file, but a plain value": lambda: 3,
    "but a struct field": lambda: ti.Struct.field({"a": float}, shape=3),
    "the file has `y`.*make it first": lambda: None,
}


@pytest.mark.parametrize("cause", OTHERS)
def test_another_field_is_refused_by_name(path, cause):
    ti.save(path, {**state_of(1), "y": ti.field(ti.f32, 3)})
    state = {**state_of(2), "y": OTHERS[cause]()}
    with pytest.raises(ti.CheckpointError, match=cause):
        ti.load(path, state)
    refusal(path, state)


def test_other_names_are_refused(path):
    ti.save(path, {**state_of(1), "time": 0.5})
    assert "the file has `time`" in refusal(path)
    assert "this state has `more`" in refusal(path, {**state_of(2), "time": 0, "more": 1})
    assert "`array` has int64 in the shape (2,)" in refusal(
        path, {**state_of(2), "time": 0, "array": np.zeros(3)}
    )
    ti.save(path, types.SimpleNamespace(parts=[]))
    with pytest.raises(ti.CheckpointError, match=r"this state has `parts\.0`"):
        ti.load(path, types.SimpleNamespace(parts=[ti.field(float, 2)]))


def test_what_cannot_be_saved_is_named_and_the_earlier_file_stays(path):
    ti.save(path, {"step": 1})
    with pytest.raises(TypeError, match=r"`more\.0` is of the type function"):
        ti.save(path, {"step": 2, "more": [lambda: 0]})
    with pytest.raises(ti.TaichiRuntimeError, match="is not placed"):
        ti.save(path, {"x": ti.field(float)})
    with pytest.raises(TypeError, match="takes a dict"):
        ti.save(path, ti.field(float, 2))
    with pytest.raises(TypeError, match="a path and then the state"):
        ti.save({"step": 2}, path)
    with pytest.raises(ValueError, match="skip names `stop`"):
        ti.save(path, {"step": 2}, skip=["stop"])
    with pytest.raises(ti.CaptureError, match=r"ti\.save"), ti.capture():
        ti.save(path, {"step": 2})
    old = ti.field(float, 2)
    ti.init()
    with pytest.raises(RuntimeError, match="ended with its runtime"):
        ti.save(path, {"x": old})
    assert ti.load(path, {"step": 0}) == {"step": 1}
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_data_of_another_library_is_not_left_out_in_silence(path):
    state = types.SimpleNamespace(
        masked=np.ma.zeros(3), log=io.StringIO(), step=print, items=iter([])
    )
    with pytest.warns(
        UserWarning, match=r"leaves out `masked` \(MaskedArray\), `items` \(list_iterator\):"
    ):
        ti.save(path, state)


def test_a_full_disk_keeps_the_earlier_checkpoint(run_program, path):
    run_program(
        f"""
        import os, resource, pytest
        ti.save("{path}", {{"x": ti.field(float, 10)}})
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        with pytest.raises(OSError, match="state.npz"):
            ti.save("{path}", {{"x": ti.field(float, 10**7)}})
        ti.load("{path}", {{"x": ti.field(float, 10)}})
        assert sorted(os.listdir("{path.parent}")) == ["program.py", "state.npz"]
        """
    )


class Other:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Sibling:
    __init__ = Other.__init__


CHANGES = {
    "the file has `step`, and this state has `steps`": (Other(step=5), Other(steps=0)),
    "`stage` was the function min .* is max here": (Other(stage=min), Other(stage=max)),
    "`events` holds functions": (Other(events=[(2, min)]), Other(events=[(1, min), (2, min)])),
    "`part` is a Other in the file, but a Sibling": (
        Other(part=Other(a=1)),
        Other(part=Sibling(a=0)),
    ),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_an_object_that_would_go_on_otherwise_is_refused(path, cause):
    saved, changed = CHANGES[cause]
    ti.save(path, saved)
    with pytest.raises(ti.CheckpointError, match=cause):
        ti.load(path, changed)


def test_even_a_partial_load_needs_a_name_in_common(path):
    ti.save(path, {"a": 1})
    with pytest.raises(ti.CheckpointError, match="no name in common"):
        ti.load(path, {"b": 0}, strict=False)
