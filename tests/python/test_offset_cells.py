"""The cells of sparse nodes whose fields have an offset."""

import numpy as np
import pytest

import taichi_like as ti


def offset_layout():
    x, blocks = ti.field(int), ti.root.pointer(ti.ij, 2)
    cells = blocks.bitmasked(ti.ij, 4)
    cells.place(x, offset=(-4, -6))
    return x, blocks, cells


@pytest.mark.parametrize("way", ["loop_index", "through_a_func", "subtracted", "block"])
def test_a_loop_index_names_the_cell_of_its_element(arch, way):
    x, blocks, cells = offset_layout()

    @ti.func
    def drop(index):
        ti.deactivate(cells, index)

    @ti.kernel
    def cull():
        for i, j in ti.ndrange((-4, 4), (-6, 2)):
            x[i, j] = 1
        for i, j in x:
            if i >= 0:
                if ti.static(way == "loop_index"):
                    ti.deactivate(cells, [i, j])
                elif ti.static(way == "through_a_func"):
                    drop(ti.Vector([i, j]))
                elif ti.static(way == "subtracted"):
                    ti.deactivate(cells, [i + 4, j + 6])
                else:
                    ti.deactivate(blocks, ti.rescale_index(x, blocks, [i, j]))

    cull()
    assert x.to_numpy().tolist() == [[1] * 8] * 4 + [[0] * 8] * 4


def test_a_dense_fields_loop_activates_and_tests_cells_with_its_offset(arch):
    x, _, cells = offset_layout()
    active = ti.field(int, (8, 8), offset=(-4, -6))

    @ti.kernel
    def mark():
        for i, j in active:
            if i == j:
                ti.activate(cells, [i, j])
        for index in ti.grouped(active):
            active[index] = ti.is_active(cells, index)
        for i, j in x:
            x[i, j] = 1

    mark()
    assert active.to_numpy().tolist() == x.to_numpy().tolist() == np.eye(8, k=2).tolist()
