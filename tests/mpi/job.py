"""What each rank of a test's job runs: `job.py arch scenario [folder]`."""

import sys
from pathlib import Path

import numpy as np
import pytest

import taichi_like as ti
from taichi_like import mpi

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


def raises():
    if mpi.rank == 1:
        raise ValueError("the mesh is inside out")
    mpi.reduce(1)


def exits():
    if mpi.rank == 1:
        sys.exit("the mesh is inside out")
    mpi.reduce(1)


if __name__ == "__main__":
    mpi.init(
        sys.argv[1],
        enable_fallback=False,
        device_memory_GB=1,
        memory_pool="device" if sys.argv[1] == "cuda" else "auto",
    )
    globals()[sys.argv[2]](*sys.argv[3:])
