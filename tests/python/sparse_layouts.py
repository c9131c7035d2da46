"""Sparse layouts of every nesting, with random contents, and all that a kernel can see of them."""

import numpy as np

import taichi_like as ti

# Each gives the nodes from the top down.
LAYOUTS = {
    "pointer": lambda: [(a := ti.root.pointer(ti.ij, (3, 4))), a.dense(ti.ij, (4, 2))],
    "two pointers": lambda: [(a := ti.root.pointer(ti.ij, 2)), a.pointer(ti.ij, (3, 4))],
    "bitmasked": lambda: [ti.root.bitmasked(ti.ij, (7, 9))],
    "mixed": lambda: [
        (a := ti.root.dense(ti.i, 2).pointer(ti.j, 5)),
        (b := a.bitmasked(ti.ij, (3, 2))),
        b.dense(ti.i, 2),
    ],
    "other axis": lambda: [(a := ti.root.pointer(ti.j, 6)), a.dense(ti.i, 5)],
    "lists": lambda: [ti.root.dense(ti.i, 6).dynamic(ti.j, 40, chunk_size=8)],
    "lists in blocks": lambda: [(a := ti.root.pointer(ti.i, 9)), a.dynamic(ti.j, 30)],
}


@ti.kernel
def _write(x: ti.template(), places: ti.types.ndarray(), values: ti.types.ndarray()):
    for k in values:
        x[places[k, 0], places[k, 1]] = values[k]


@ti.kernel
def _mark(x: ti.template(), visits: ti.types.ndarray()):
    for i, j in x:
        visits[i, j] += 1


def scatter(x, seed, count=12):
    """Some of the values are zero, so that activity cannot be told from them."""
    rng = np.random.default_rng(seed)
    flat = rng.choice(np.prod(x.shape), count, replace=False)
    places = np.stack(np.unravel_index(flat, x.shape), axis=1).astype(np.int32)
    _write(x, places, rng.integers(0, 4, count).astype(np.float32))


def activity(x):
    visits = np.zeros(x.shape, np.int32)
    _mark(x, visits)
    return visits.tolist()


def contents(x):
    return activity(x), x.to_numpy().tolist()


def make(layout, seed=None):
    x, nodes = ti.field(ti.f32), LAYOUTS[layout]()
    nodes[-1].place(x)
    if seed is not None:
        scatter(x, seed)
    return x
