"""What each rank of a test's job runs: `job.py arch scenario [folder]`."""

import sys
from pathlib import Path

import numpy as np
import pytest

import taichi_like as ti
from taichi_like import mpi
from taichi_like.mpi import _library

sys.path.append(str(Path(__file__).parents[2] / "examples"))
GRIDS = [
    ((23,), 2, True),
    ((9, 14), 1, (False, True)),
    ((13, 11), 3, True),
    ((7, 6, 9), 2, (True, False, True)),
    ((5, 8), 0, False),
]


def cells_behind(grid):
    """For each cell that this rank holds, halos too: its index in the grid, and if it has one."""
    spans = [
        np.arange(a - grid.halo, b + grid.halo) for a, b in zip(grid.low, grid.high, strict=True)
    ]
    index, is_real = list(np.meshgrid(*spans, indexing="ij")), True
    for axis, (extent, wraps) in enumerate(zip(grid.shape, grid.periodic, strict=True)):
        is_real &= wraps | ((index[axis] >= 0) & (index[axis] < extent))
        index[axis] %= extent
    return tuple(index), is_real


@ti.kernel
def splat(target: ti.template(), reach: ti.template()):
    for cell in ti.grouped(target):
        for step in ti.grouped(ti.ndrange(*[(-reach, reach + 1)] * len(target.shape))):
            target[cell + step] += 1 + cell[0]


def check_halos():
    for shape, halo, periodic in GRIDS:
        grid = mpi.Grid(shape, halo, periodic)
        pairs, sums = grid.field(ti.types.vector(2, ti.f64)), grid.field(ti.i32)
        whole = np.random.default_rng(0).random((*shape, 2))
        pairs.from_numpy(whole)
        index, is_real = cells_behind(grid)
        np.testing.assert_array_equal(pairs.local.to_numpy(), whole[index] * is_real[..., None])
        np.testing.assert_array_equal(pairs.gather(None), whole)

        expected = 1 + np.indices(shape)[0]
        for axis, wraps in enumerate(grid.periodic):
            widths = [(halo * (k == axis),) * 2 for k in range(len(shape))]
            padded = np.pad(expected, widths, "wrap" if wraps else "constant")
            expected = np.lib.stride_tricks.sliding_window_view(padded, 2 * halo + 1, axis).sum(-1)
        for rounds in (1, 2):
            splat(sums, halo)
            grid.accumulate(sums)
            assert mpi.reduce(sums.local.to_numpy().sum()) == rounds * expected.sum()
            grid.exchange(sums, pairs)
            np.testing.assert_array_equal(sums.local.to_numpy(), rounds * expected[index] * is_real)
            grid.clear_halos(sums)
        assert (sums.gather() is None) == (mpi.rank != 0)


def check_particles():
    grid = mpi.Grid((10, 7), periodic=(True, False))
    kinds = {"x": ti.math.vec2, "name": ti.i64, "spin": ti.math.mat2}
    swarm = mpi.Particles(grid, kinds, 1000, cell_size=0.5)
    x = np.random.default_rng(1).integers(0, 40, (1000, 2)) / 8
    spin = np.arange(4000).reshape(-1, 2, 2)
    swarm.add(x=x, name=np.arange(1000), spin=spin)

    @ti.kernel
    def jump(k: int):
        for p in swarm.x:
            swarm.x[p] += (swarm.name[p] * ti.Vector([k, k + 3]) % 37 - 18) / 8

    for k in range(8):
        jump(k)
        swarm.migrate()
        x += (np.arange(1000)[:, None] * [k, k + 3] % 37 - 18) / 8
        x[:, 0] %= 5
        cells = np.clip(swarm.x.local.to_numpy()[: swarm.count] // 0.5, 0, [9, 6])
        assert ((grid.low <= cells) & (cells < grid.high)).all()
        found = swarm.gather(None)
        order = np.argsort(found["name"])
        np.testing.assert_array_equal(found["x"][order], x)
        np.testing.assert_array_equal(found["spin"][order], spin)
    with pytest.raises(ti.OutOfMemoryError, match="capacity is 1000"):
        swarm.add(x=np.zeros((1000, 2)))
    assert mpi.reduce(swarm.count) == 1000


def check_world():
    @ti.kernel
    def draw() -> ti.u32:
        return ti.random(ti.u32)

    own = np.arange(mpi.size) == mpi.rank
    assert len(set(mpi.reduce(own * draw()))) == mpi.size
    assert mpi.reduce(0.5 if mpi.rank else 2) == 1.5 + mpi.size / 2
    assert mpi.reduce(ti.Vector([mpi.rank, -mpi.rank]), "max").tolist() == [mpi.size - 1, 0]
    assert ti.device_info().cap_bytes == pytest.approx(2**30 / mpi.size, rel=0.01)
    with pytest.raises(ValueError, match="thinner halo"):
        mpi.Grid(3, halo=4, periodic=True)
    with pytest.raises(ti.TaichiTypeError, match="gather"):
        mpi.Grid(8).field(float).to_numpy()


def checks(folder):
    import mpi_heat
    import mpi_mpm

    check_halos()
    check_particles()
    check_world()
    start = mpi_heat.hot_discs((101, 203))
    heat = mpi_heat.simulate(start, 60)
    if heat is not None:
        old, new = ti.field(float, start.shape), ti.field(float, start.shape)
        old.from_numpy(start)
        for _ in range(30):
            mpi_heat.diffuse(old, new)
            mpi_heat.diffuse(new, old)
        np.testing.assert_array_equal(heat, old.to_numpy())
    water = mpi_mpm.Water(mpi_mpm.column_of_water(24), 24)
    water.particles.v.fill([3, -1])
    for _ in range(150):
        water.step()
    moved = mpi.reduce(
        np.count_nonzero(water.particles.home.local.to_numpy()[: water.particles.count] != mpi.rank)
    )
    assert moved > 0 or mpi.size == 1
    if drops := water.particles.gather():
        np.savez(
            Path(folder) / f"{mpi.size}.npz",
            heat=heat,
            x=drops["x"][np.argsort(drops["name"])],
            names=np.sort(drops["name"]),
        )


def in_pieces():
    _library.MOST_BYTES = 24
    check_halos()
    check_particles()
    assert mpi.reduce(np.arange(100.0)).tolist() == list(range(0, 100 * mpi.size, mpi.size))


def many_grids():
    first = _library.MPI.COMM_WORLD.Dup().py2f()
    kept = []
    for k in range(3000):
        grid = mpi.Grid(8, periodic=True)
        if k % 3 == mpi.rank:  # so that ranks free them at different times
            kept.append(grid)
    assert _library.MPI.COMM_WORLD.Dup().py2f() <= first + 2
    x = grid.field(int)
    x.from_numpy(np.arange(8))
    assert x[grid.low[0] - 1] == (grid.low[0] - 1) % 8


def reductions():
    def reduce(*values, operation="sum"):
        total = mpi.reduce(values[mpi.rank], operation)
        return (total.tolist(), total.dtype) if isinstance(total, np.ndarray) else total

    top, big = 2**64 - 1, np.uint64([2**63 + 1, 1])
    assert reduce(np.uint64(top - 2), np.uint64(1), 1) == top
    assert reduce(10**30, -1, True) == 10**30
    assert reduce(-1, top, np.int8(3), operation="max") == top
    assert reduce(big, np.uint64([2, 2]), np.uint8([4, 4])) == ([2**63 + 7, 7], np.uint64)
    assert reduce(big, big[::-1], big, operation="max") == ([2**63 + 1] * 2, np.uint64)
    assert reduce(big, big[::-1], big, operation="min") == ([1, 1], np.uint64)
    assert reduce(big, [-2, -2], [0, 0]) == ([2**63 - 1, -1], np.int64)
    assert reduce(big, big, [-1, 2**63]) == ([2**64 + 1, 2**63 + 2], object)
    assert reduce(*[np.int32([2**31 - 1, 1])] * 3) == ([3 * (2**31 - 1), 3], np.int64)
    assert reduce(*[np.int8([127])] * 3) == ([381], np.int32)
    assert reduce(np.int8([1]), np.float32([0.5]), np.float16([2])) == ([3.5], np.float32)
    assert reduce([1], np.float32([0.5]), [True]) == ([2.5], np.float64)
    assert reduce(np.int8(1), np.float32(0.5), 2) == 3.5
    assert reduce(*[np.zeros((0, 2), int)] * 3) == ([], np.int64)
    for operation in "min", "max":
        assert np.isnan(reduce(1, np.nan, 2, operation=operation))
        total, _ = reduce([np.nan, 1, 5], [1, np.nan, 5], [2, 2, 5], operation=operation)
        np.testing.assert_array_equal(total, [np.nan, np.nan, 5])
    with pytest.raises(TypeError, match="not 'two'"):
        reduce(1, "two", 3)
    with pytest.raises(ValueError, match="one shape"):
        reduce(1, [2], 3)
    with pytest.raises(ValueError, match="one operation"):
        mpi.reduce(1, "min" if mpi.rank else "max")


if __name__ == "__main__":
    mpi.init(
        sys.argv[1],
        enable_fallback=False,
        device_memory_GB=1,
        memory_pool="device" if sys.argv[1] == "cuda" else "auto",
    )
    globals()[sys.argv[2]](*sys.argv[3:])
