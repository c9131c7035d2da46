"""A fountain on a sparse grid that can be killed at any moment. Run it again, and it goes on.

However often it is restarted, it ends with the bits of a run that was never stopped.
"""

import hashlib
from pathlib import Path

import mpm3d
import numpy as np
import sparse_mpm
import viewer

import taichi_like as ti
from taichi_like.math import vec3

CELLS = sparse_mpm.CELLS
DROPS = 20_000


@ti.data_oriented
class Fountain(sparse_mpm.Simulation):
    """A pool of drops. At each step some go back to the nozzle, and gusts push the grid."""

    def __init__(self) -> None:
        pool = np.random.default_rng(0).uniform([-12, 3, -12], [12, 7, 12], (DROPS, 3))
        super().__init__(pool / CELLS + [0.5, 0, 0.5], np.full(DROPS, mpm3d.WATER), CELLS)
        self.steps = 0

    @ti.kernel
    def _spray(self) -> None:
        for p in self.position:
            if ti.random() < 0.001:
                scatter = vec3(ti.randn(), ti.randn(), ti.randn())
                self.position[p] = vec3(0.5, 12 / CELLS, 0.5) + scatter / CELLS
                self.velocity[p] = vec3(0, 4, 0) + scatter / 2
        self._scatter()
        for node in ti.grouped(self.grid):
            self.grid[node].x += 0.01 * ti.randn() * self.grid[node].w
        self._move_grid()
        self._gather()

    def step(self) -> None:
        self.regions.deactivate_all()
        self._spray()
        self.steps += 1

    def fingerprint(self) -> str:
        state = self.position.to_numpy().tobytes() + self.velocity.to_numpy().tobytes()
        return hashlib.sha256(state).hexdigest()[:16]


def main() -> None:
    parser = viewer.command_line(__doc__)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--every", type=int, default=100, help="the steps between checkpoints")
    parser.add_argument("--checkpoint", type=Path, default=Path("fountain.npz"))
    options = parser.parse_args()
    viewer.start(parser, options.arch, deterministic=True)

    fountain = Fountain()
    if options.checkpoint.exists():
        ti.load(options.checkpoint, fountain)
    print(f"Starting at step {fountain.steps}", flush=True)
    while fountain.steps < options.steps:
        fountain.step()
        if fountain.steps % options.every == 0:
            ti.save(options.checkpoint, fountain)
    print(f"After {fountain.steps} steps, the state's hash is {fountain.fingerprint()}")


if __name__ == "__main__":
    main()
