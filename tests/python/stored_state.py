"""The state in the files of `formats/`. Run this for each new version, and keep the old files."""

import pickle
import types
from pathlib import Path

import numpy as np
from sparse_layouts import make

import taichi_like as ti
from taichi_like._checkpoint import archive, pickling

FORMATS = Path(__file__).parent / "formats"
LAYOUT_NAMES = ("mixed", "two pointers", "lists in blocks")


def made_state():
    offset = ti.field(ti.i16, (2, 3), offset=(-1, 4))
    return {
        "offset": offset,
        "twin": offset,
        "matrices": ti.Matrix.field(2, 2, ti.f64, 3, layout=ti.Layout.SOA),
        "ndarray": ti.ndarray(ti.math.ivec2, 2),
        "bodies": ti.Struct.field({"mass": ti.f32, "at": ti.math.vec2}, shape=2, needs_grad=True),
        **{name: make(name) for name in LAYOUT_NAMES},
        "plain": None,
    }


def filled_state():
    state = made_state()
    bodies = state["bodies"]
    dense = [state["offset"], state["matrices"], state["ndarray"]]
    for first, grid in enumerate([*dense, bodies.mass, bodies.mass.grad, bodies.at]):
        shape = grid.to_numpy().shape
        grid.from_numpy(np.arange(first, first + np.prod(shape)).reshape(shape))
    for name in LAYOUT_NAMES:
        for k in range(5):
            state[name][5 * k % state[name].shape[0], 3 * k % state[name].shape[1]] = k
    state["plain"] = [7, 2**70, -0.5, float("inf"), "text", {(1, 2): {3}}, np.arange(3.0)]
    state["plain"] += [np.float32(0.1), types.SimpleNamespace(time=1.5), (None, True)]
    return state


def plain_values():
    """Values that pickles and checkpoints name by a module's path."""
    return {
        "enums": [ti.cuda, ti.Layout.SOA, ti.extension.sparse],
        "types": [ti.f16, ti.u64, ti.math.uvec2, ti.math.mat3, ti.ij],
        "values": [ti.Vector([1, 2]), ti.Matrix([[0.5]], ti.f32), ti.Struct(at=[1, 2], mass=3)],
        "elements": [filled_state()["matrices"][1], filled_state()["bodies"][1]],
    }


if __name__ == "__main__":
    FORMATS.mkdir(exist_ok=True)
    ti.save(FORMATS / f"checkpoint_{archive.FORMAT_VERSION}.npz", filled_state())
    with open(FORMATS / f"fields_{pickling._PICKLE_VERSION}.pickle", "xb") as file:
        pickle.dump(filled_state(), file)
    ti.save(FORMATS / f"enums_{archive.FORMAT_VERSION}.npz", {"enums": plain_values()["enums"]})
    with open(FORMATS / f"values_{pickling._PICKLE_VERSION}.pickle", "xb") as file:
        pickle.dump(plain_values(), file)
