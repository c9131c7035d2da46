"""Reductions, scans and sorts over warps and blocks, and matrices in a warp's registers."""

import numpy as np
import pytest

import taichi_like as ti
from taichi_like.simt import block, subgroup

pytestmark = pytest.mark.ti_archs("cuda")


def in_each_thread(numbers, results, count, block_dim=64):
    """The `count` values that the func `results` gives in each thread, one row for each value."""
    got = np.zeros((len(numbers), count), numbers.dtype)

    @ti.kernel
    def run(numbers: ti.Tensor, got: ti.Tensor):
        ti.loop_config(block_dim=block_dim)
        for i in numbers:
            found = results(numbers[i])
            for k in ti.static(range(count)):
                got[i, k] = found[k]

    run(numbers, got)
    return got.T


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("log2_size", [2, 5])
def test_reductions_and_scans_over_tiles(arch, dtype, log2_size):
    numbers = np.random.default_rng(1).integers(-50, 50, 128).astype(dtype)

    @ti.func
    def results(x):
        return [
            subgroup.reduce_all_add_tiled(x, log2_size),
            subgroup.reduce_all_min_tiled(x, log2_size),
            subgroup.inclusive_max_tiled(x, log2_size),
            subgroup.exclusive_add_tiled(x, log2_size),
            subgroup.any_true_tiled(x > 40, log2_size),
            subgroup.all_true_tiled(x > -40, log2_size),
            subgroup.bitonic_sort_kv_tiled(x, 0, log2_size)[0],
        ]

    tiles = numbers.reshape(-1, 2**log2_size)
    whole = {"axis": 1, "keepdims": True}
    expected = np.broadcast_arrays(
        tiles.sum(**whole),
        tiles.min(**whole),
        np.maximum.accumulate(tiles, 1),
        tiles.cumsum(1) - tiles,
        (tiles > 40).any(**whole),
        (tiles > -40).all(**whole),
        np.sort(tiles),
    )
    np.testing.assert_array_equal(
        in_each_thread(numbers, results, 7), np.reshape(expected, (7, -1))
    )


def test_moves_keep_all_64_bits(arch):
    numbers = np.random.default_rng(2).integers(-(2**62), 2**62, 32)

    @ti.func
    def results(x):
        lane = subgroup.invocation_id()
        return [
            subgroup.shuffle(x, 31 - lane),
            subgroup.broadcast(x, 7),
            subgroup.shuffle_down(x, 1),
            subgroup.ballot(x > 0),
            ti.math.ffs(subgroup.lanemask_gt(lane)),
        ]

    lanes = np.arange(32)
    expected = numbers[::-1], numbers[7], numbers[np.minimum(lanes + 1, 31)]
    expected += (numbers > 0) @ 2**lanes, (lanes + 2) % 33
    np.testing.assert_array_equal(
        in_each_thread(numbers, results, 5, 32), np.broadcast_arrays(*expected)
    )


def test_a_segmented_sum_starts_again_at_each_head(arch):
    numbers = np.random.default_rng(3).integers(0, 12, 64).astype(np.int32)

    @ti.func
    def results(x):
        return [subgroup.segmented_reduce_add(x, x < 3)]

    expected = numbers.copy()
    for i in range(64):
        if i % 32 and numbers[i] >= 3:
            expected[i] += expected[i - 1]
    np.testing.assert_array_equal(in_each_thread(numbers, results, 1)[0], expected)


@pytest.mark.parametrize("size", [32, 128])
def test_reductions_and_scans_over_blocks(arch, size):
    numbers = np.random.default_rng(4).integers(-9, 9, 256).astype(np.int32)

    @ti.func
    def last_that_is_not_zero(a, b):
        return b if b else a

    @ti.func
    def results(x):
        return [
            block.reduce_all_max(x, size, int),
            block.exclusive_add(x, size, int),
            block.inclusive_scan(x * (x > 6), size, last_that_is_not_zero, int),
        ]

    rows = numbers.reshape(-1, size)
    latest = np.maximum.accumulate(np.where(rows > 6, np.arange(size), 0), 1)
    kept = np.take_along_axis(rows * (rows > 6), latest, 1)
    expected = np.broadcast_arrays(rows.max(1, keepdims=True), rows.cumsum(1) - rows, kept)
    got = in_each_thread(numbers, results, 3, size)
    np.testing.assert_array_equal(got, np.reshape(expected, (3, -1)))


@pytest.mark.parametrize("Tile", [ti.simt.Tile16x16, ti.simt.Tile32x32])
@pytest.mark.parametrize("short_by", [0, 5])
def test_tiles_factorise_and_solve(arch, Tile, short_by):
    size, rng = Tile.SIZE - short_by, np.random.default_rng(5)
    roots, sides = rng.normal(size=(2, 2, size, size))
    push = rng.normal(size=(2, size, 1)) / 10
    matrices = roots @ roots.transpose(0, 2, 1) + size * np.eye(size)
    factors, solutions = matrices.copy(), sides.copy()

    @ti.kernel
    def solve(a: ti.Tensor, b: ti.Tensor, push: ti.Tensor):
        ti.loop_config(block_dim=Tile.SIZE)
        for thread in range(2 * Tile.SIZE):
            n = thread // Tile.SIZE
            factor, side = Tile.eye(dtype=ti.f64), Tile.zeros(dtype=ti.f64)
            factor[:] = a[n, 0 : Tile.SIZE, 0 : Tile.SIZE]
            side[:] = b[n, 0:size, 0:size]
            column = push[n, 0:size, 0]
            factor -= ti.outer(column, column)
            factor.cholesky_(1e-12)
            factor.solve_triangular_(side)
            a[n, 0:size, 0:size] = factor
            b[n, 0:size, 0:size] = side

    solve(factors, solutions, push)
    expected = np.linalg.cholesky(matrices - push @ push.transpose(0, 2, 1))
    np.testing.assert_allclose(np.tril(factors), expected, atol=1e-12)
    np.testing.assert_allclose(solutions @ expected.transpose(0, 2, 1), sides, atol=1e-12)


def test_the_cpu_names_what_needs_a_gpu(arch):
    ti.init(arch=ti.cpu)

    @ti.kernel
    def total():
        for i in range(32):
            subgroup.reduce_add(i)

    with pytest.raises(Exception, match=r"subgroup\.reduce_add"):
        total()
