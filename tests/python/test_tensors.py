"""`ti.tensor`, and the order of axes in memory and in loops."""

import itertools
import pickle

import numpy as np
import pytest

import taichi_like as ti

backends = pytest.mark.parametrize("backend", list(ti.Backend))


@ti.kernel
def number(grid: ti.Tensor):
    for i, j, k in grid:
        grid[i, j, k] += 100 * i + 10 * j + k


@backends
@pytest.mark.parametrize("layout", list(itertools.permutations(range(3))))
def test_a_layout_changes_no_index(arch, backend, layout):
    grid = ti.tensor(int, (2, 3, 5), backend=backend, layout=layout)
    start = np.random.default_rng(0).integers(0, 9, (2, 3, 5), np.int32) * 1000
    grid.from_numpy(start)
    number(grid)
    expected = start + np.tensordot([100, 10, 1], np.indices((2, 3, 5)), 1)
    np.testing.assert_array_equal(grid.to_numpy(), expected)
    assert grid[1, 2, 4] == expected[1, 2, 4] and grid.shape == (2, 3, 5)
    assert grid.layout == (None if layout == (0, 1, 2) else layout)

    plain = ti.tensor(int, (2, 3, 5), backend=backend)
    plain.copy_from(grid)
    np.testing.assert_array_equal(plain.to_numpy(), expected)
    restored = pickle.loads(pickle.dumps(grid))
    np.testing.assert_array_equal(restored.to_numpy(), expected)
    assert restored.layout == grid.layout


@backends
@pytest.mark.ti_archs("cpu")
def test_a_view_shows_the_layout_in_its_strides(arch, backend):
    grid = ti.Vector.tensor(2, float, (3, 5), backend=backend, layout=(1, 0), fill=1)
    view = grid.to_numpy(copy=False)
    view[2, 4] = 7, 8
    assert view.strides == (8, 24, 4) and grid[2, 4].to_list() == [7, 8] and view.sum() == 43


@backends
def test_kinds_of_tensor_and_their_gradients(arch, backend):
    scalars = ti.tensor(float, 2, backend=backend, needs_grad=True)
    vectors = ti.Vector.tensor(3, int, 2, backend=backend, needs_grad=True)
    matrices = ti.Matrix.tensor(2, 3, float, (), backend=backend, fill=4)
    kinds = ti.Tensor, ti.VectorTensor, ti.MatrixTensor
    found = [[isinstance(t, kind) for kind in kinds] for t in (scalars, vectors, matrices)]
    assert found == [[True, False, False], [True, True, False], [True, False, True]]
    assert scalars.has_grad() and not vectors.has_grad() and not scalars.has_dual()
    assert matrices.to_numpy().tolist() == [[4] * 3] * 2


@backends
@pytest.mark.parametrize("layout", [(0,), (0, 0), (1, 2)])
def test_a_layout_must_name_each_axis_once(arch, backend, layout):
    with pytest.raises(ValueError, match="layout"):
        ti.tensor(int, (2, 3), backend=backend, layout=layout)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_axes_choose_the_nesting_of_an_ndrange(arch, axes):
    visit = ti.field(int, (2, 3, 4), offset=(0, 1, 0))

    @ti.kernel
    def walk():
        count = 0
        ti.loop_config(serialize=True)
        for i, j, k in ti.ndrange(2, (1, 4), 4, axes=axes):
            visit[i, j, k] = count
            count += 1

    walk()
    assert visit.to_numpy().transpose(axes).ravel().tolist() == list(range(24))
    assert list(ti.ndrange(2, 2, axes=(1, 0))) == [(0, 0), (1, 0), (0, 1), (1, 1)]
