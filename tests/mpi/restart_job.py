"""What each rank runs in a job that saves or restarts: `restart_job.py arch scenario folder`."""

import sys
from pathlib import Path

import numpy as np
import pytest

import taichi_like as ti
from taichi_like import mpi
from taichi_like._checkpoint import archive, boxes

SHAPE = (13, 10)
archive.PIECE_BYTES = boxes.PIECE_BYTES = 64  # so that slabs and blocks cut each other


@ti.data_oriented
class Simulation:
    """Heat with hot cells beyond one edge, and drifting particles that are counted by a scatter."""

    def __init__(self):
        self.grid = mpi.Grid(SHAPE, halo=1, periodic=(False, True))
        self.old, self.new = self.grid.field(ti.math.vec2), self.grid.field(ti.math.vec2)
        self.counts = self.grid.field(ti.i32)
        self.particles = mpi.Particles(self.grid, {"x": ti.math.vec2, "name": ti.i32}, 200)
        self.x = self.particles.x
        self.table = ti.field(float, 3)
        self.steps = 0

    def start(self):
        for field in (self.old, self.new):
            field.fill(7)
            field.from_numpy(np.zeros((*SHAPE, 2)))
        self.table.fill(0.25)
        x = np.random.default_rng(0).uniform(0, SHAPE, (150, 2))
        self.particles.add(x=x, name=np.arange(150))

    @ti.kernel
    def _advance(self):
        for i, j in self.old:
            around = (
                self.old[i - 1, j] + self.old[i + 1, j] + self.old[i, j - 1] + self.old[i, j + 1]
            )
            self.new[i, j] = around * self.table[1] + self.counts[i, j]
        for p in self.x:
            self.counts[int(self.x[p]) + ti.Vector([0, 1])] += 1
            self.x[p].y += 1.25

    def step(self):
        self._advance()
        self.grid.exchange(self.new)
        self.grid.accumulate(self.counts)
        self.particles.migrate()
        self.old, self.new = self.new, self.old
        self.steps += 1

    def summary(self):
        particles = self.particles.gather(None)
        x = particles["x"][np.argsort(particles["name"])]
        return {"heat": self.old.gather(None), "counts": self.counts.gather(None), "x": x}


@ti.kernel
def draw() -> ti.u32:
    return ti.random(ti.u32)


def saves(folder):
    simulation = Simulation()
    simulation.start()
    for _ in range(3):
        simulation.step()
    draw()
    own = ti.field(ti.i32, ())
    own[None] = mpi.rank
    ti.save(folder / "state.npz", simulation)
    ti.save(folder / "own.npz", {"heat": simulation.old, "rank": mpi.rank, "own": own})
    np.save(
        folder / f"draw_{mpi.rank}.npy", [draw(), *simulation.particles.name.local.to_numpy()[:5]]
    )
    if mpi.rank == 0:
        ti.save(folder / "plain.npz", {"own": own})
    mpi.reduce(0)
    if mpi.rank == 1:
        with pytest.raises(ValueError, match="ranks 0 and 1 both save to"):
            ti.save(folder / "plain.npz", {"own": own})
    with pytest.raises(FileNotFoundError):
        ti.save(folder / "no folder" / "state.npz", simulation)
    for _ in range(3):
        simulation.step()
    summary = simulation.summary()
    if mpi.rank == 0:
        np.savez(folder / "wanted.npz", ranks=mpi.size, **summary)


def restarts(folder):
    wanted = np.load(folder / "wanted.npz")
    simulation = ti.load(folder / "state.npz", Simulation())
    drawn = draw()
    assert len(set(mpi._library.communicator().allgather(drawn))) == mpi.size
    state = {"heat": simulation.grid.field(ti.math.vec2), "rank": None, "own": ti.field(ti.i32, ())}
    if mpi.size == wanted["ranks"]:
        names = simulation.particles.name.local.to_numpy()[:5]
        assert [drawn, *names] == list(np.load(folder / f"draw_{mpi.rank}.npy"))
        ti.load(folder / "own.npz", state)
        assert state["rank"] == state["own"][None] == mpi.rank
    else:
        for skip, name in (([], "rank"), (["rank"], "own")):
            with pytest.raises(ti.CheckpointError, match=f"`{name}` differs between the 3 ranks"):
                ti.load(folder / "own.npz", state, skip=skip)
        ti.load(folder / "own.npz", state, skip=["rank", "own"])

    # One rank's refusal is every rank's.
    small = Simulation()
    small.particles._capacity = 1 if mpi.rank == mpi.size - 1 else 200
    with pytest.raises(ti.CheckpointError, match="its capacity is 1"):
        ti.load(folder / "state.npz", small)
    assert small.steps == 0 and not small.old.gather(None).any()

    while simulation.steps < 6:
        simulation.step()
    for name, values in simulation.summary().items():
        np.testing.assert_array_equal(values, wanted[name], name)


if __name__ == "__main__":
    pool = "device" if sys.argv[1] == "cuda" else "auto"
    mpi.init(sys.argv[1], enable_fallback=False, device_memory_GB=1, memory_pool=pool)
    globals()[sys.argv[2]](Path(sys.argv[3]))
