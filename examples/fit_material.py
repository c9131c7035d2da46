"""Finds the stiffness along a rubber strip, given only how it hangs under its own weight."""

import numpy as np
import training
from matplotlib.figure import SubFigure

import taichi_like as ti

GRAVITY = 0.3
NEWTON_STEPS = 4

Corners = ti.types.vector(6, ti.f64)  # the x and y of each of three


def hidden_stiffness(rows: int) -> np.ndarray:
    """A soft band above a hard one."""
    return 2 ** -np.sin(2 * np.pi * (np.arange(rows) + 0.5) / rows)


@ti.func
def energy(corners: Corners, rest: Corners, stiffness: float) -> ti.f64:
    """Of a neo-Hookean triangle."""
    now = ti.Matrix.cols([corners[2:4] - corners[:2], corners[4:] - corners[:2]])
    before = ti.Matrix.cols([rest[2:4] - rest[:2], rest[4:] - rest[:2]])
    F = now @ before.inverse()
    swelling = ti.log(F.determinant())
    elastic = stiffness * (F.norm_sqr() / 2 - 1 - swelling + swelling**2)
    height = (corners[1] + corners[3] + corners[5]) / 3
    return abs(before.determinant()) / 2 * (elastic + GRAVITY * height)


@ti.data_oriented
class Strip:
    """Its parameter is the logarithm of each row's stiffness. The top nodes are held."""

    def __init__(self, rows: int = 16, columns: int = 4) -> None:
        self.rows, self.held = rows, 2 * (columns + 1)
        down, across = np.indices((rows + 1, columns + 1)).reshape(2, -1)
        self.rest = np.stack([across, -down], axis=1).ravel() / rows
        first = np.flatnonzero((down < rows) & (across < columns))[:, None, None]
        halves = [[0, 1, columns + 1], [1, columns + 2, columns + 1]]
        self.triangles = (first + halves).reshape(-1, 3)
        self.unknowns = ti.Vector.field(6, int, len(self.triangles))
        self.unknowns.from_numpy((2 * self.triangles[..., None] + [0, 1]).reshape(-1, 6))

        size = len(self.rest)
        self.parameter = ti.field(float, rows, needs_grad=True)
        self.x = ti.field(ti.f64, (NEWTON_STEPS + 1, size), needs_grad=True)
        self.loss = ti.field(ti.f64, (), needs_grad=True)
        self.builder = ti.linalg.SparseMatrixBuilder(size, size, 40 * len(self.triangles), ti.f64)
        self.x.from_numpy(np.tile(self.rest, (NEWTON_STEPS + 1, 1)))

        self.parameter.from_numpy(np.log(hidden_stiffness(rows)))
        self.hang()
        self.seen = self.x.to_numpy()[-1]
        self.parameter.fill(0)

    @ti.kernel
    def assemble(
        self, step: int, K: ti.types.sparse_matrix_builder(), force: ti.types.ndarray()
    ) -> None:
        for i in range(self.held):
            K[i, i] += 1
        for e in self.unknowns:
            at = self.unknowns[e]
            corners = ti.Vector([self.x[step, at[i]] for i in range(6)])
            rest = ti.Vector([self.x[0, at[i]] for i in range(6)])
            stiffness = ti.exp(self.parameter[e * self.rows // self.unknowns.shape[0]])
            slope = ti.ad.gradient(energy)(corners, rest, stiffness)
            curvature = ti.ad.hessian(energy)(corners, rest, stiffness)
            for i in ti.static(range(6)):
                if at[i] >= self.held:
                    force[at[i]] -= slope[i]
                    for j in ti.static(range(6)):
                        if at[j] >= self.held:
                            K[at[i], at[j]] += curvature[i, j]

    @ti.kernel
    def move(self, step: int, change: ti.types.ndarray()) -> None:
        for i in change:
            self.x[step + 1, i] = self.x[step, i] + change[i]

    @ti.kernel
    def compare(self, seen: ti.types.ndarray()) -> None:
        for i in range(self.held, seen.shape[0]):
            # How far each node hangs below the one above it tells of that row alone.
            drop = self.x[NEWTON_STEPS, i] - self.x[NEWTON_STEPS, i - self.held]
            self.loss[None] += (drop - (seen[i] - seen[i - self.held])) ** 2

    def hang(self) -> None:
        for step in range(NEWTON_STEPS):
            force = ti.ndarray(ti.f64, len(self.rest), needs_grad=True)
            self.assemble(step, self.builder, force)
            change, _ = ti.linalg.SparseCG(self.builder.build(), force, max_iter=1000).solve()
            self.move(step, change)

    def simulate(self) -> None:
        self.hang()
        self.compare(self.seen)

    def draw(self, figure: SubFigure) -> None:
        shape, profile = figure.subplots(1, 2, width_ratios=[1, 3])
        found = np.exp(self.parameter.to_numpy())
        x, y = self.x.to_numpy()[-1].reshape(-1, 2).T
        colours = np.repeat(found, len(self.triangles) // self.rows)
        shape.tripcolor(x, y, self.triangles, facecolors=colours, edgecolors="k")
        shape.set(title="The strip", aspect="equal", xticks=[], yticks=[])
        profile.plot(hidden_stiffness(self.rows), label="hidden")
        profile.plot(found, "o", label="found")
        profile.set(title="Stiffness", xlabel="row, from the top")
        profile.legend()


if __name__ == "__main__":
    training.run("fit_material", __doc__, Strip, rate=0.1, rounds=80)
