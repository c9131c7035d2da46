"""Finds the shape from which a drumhead was let go, given only what a ring of sensors felt."""

import numpy as np
import training
from matplotlib.figure import SubFigure

import taichi_like as ti

# (wave speed * time step / cell size) ** 2. The scheme is stable up to 1/2.
COURANT_SQUARED = 0.4


def hidden_shape(size: int) -> np.ndarray:
    """A ring with a gap, and two dents."""
    x, y = np.indices((size, size)) / (size - 1) - 0.5
    ring = np.exp(-(((np.hypot(x, y) - 0.24) / 0.035) ** 2)) / (1 + np.exp(40 * (y - 0.1)))
    return ring - sum(np.exp(-((x - at) ** 2 + (y - 0.14) ** 2) / 0.002) for at in (-0.1, 0.1))


@ti.data_oriented
class Drum:
    """Keeps the heights of every step, so the tape has nothing to keep."""

    def __init__(self, size: int = 96, steps: int = 220, sensors: int = 96) -> None:
        self.size, self.steps = size, steps
        self.parameter = ti.field(float, (size, size), needs_grad=True)
        self.height = ti.field(float, (steps + 1, size, size), needs_grad=True)
        self.loss = ti.field(float, (), needs_grad=True)
        self.felt = ti.field(float, (steps + 1, sensors))
        self.sensors = ti.Vector.field(2, int, sensors)
        angles = np.linspace(0, 2 * np.pi, sensors, endpoint=False)
        ring = 0.5 + 0.42 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        self.sensors.from_numpy(np.round(ring * (size - 1)))

        self.parameter.from_numpy(hidden_shape(size))
        self.ring_out()
        self.listen()
        self.parameter.fill(0)

    @ti.kernel
    def let_go(self) -> None:
        for i, j in ti.ndrange((1, self.size - 1), (1, self.size - 1)):
            self.height[0, i, j] = self.parameter[i, j]
            self.height[1, i, j] = self.parameter[i, j]

    @ti.kernel
    def advance(self, t: int) -> None:
        u = ti.static(self.height)
        for i, j in ti.ndrange((1, self.size - 1), (1, self.size - 1)):
            bend = (
                u[t, i - 1, j] + u[t, i + 1, j] + u[t, i, j - 1] + u[t, i, j + 1] - 4 * u[t, i, j]
            )
            u[t + 1, i, j] = 2 * u[t, i, j] - u[t - 1, i, j] + COURANT_SQUARED * bend

    @ti.kernel
    def listen(self) -> None:
        for t, k in self.felt:
            self.felt[t, k] = self.height[t, self.sensors[k]]

    @ti.kernel
    def compare(self) -> None:
        for t, k in self.felt:
            self.loss[None] += (self.height[t, self.sensors[k]] - self.felt[t, k]) ** 2

    def ring_out(self) -> None:
        self.let_go()
        for t in range(1, self.steps):
            self.advance(t)

    def simulate(self) -> None:
        self.ring_out()
        self.compare()

    def draw(self, figure: SubFigure) -> None:
        pictures = {
            "The hidden shape, and the sensors": hidden_shape(self.size),
            "The last step": self.height.to_numpy()[-1],
            "The shape that was found": self.parameter.to_numpy(),
        }
        for axes, (title, heights) in zip(figure.subplots(1, 3), pictures.items(), strict=True):
            axes.imshow(heights.T, "RdBu_r", origin="lower", vmin=-1, vmax=1)
            axes.set(title=title, xticks=[], yticks=[])
        figure.axes[0].plot(*self.sensors.to_numpy().T, "k.", markersize=3)


if __name__ == "__main__":
    training.run("wave_recovery", __doc__, Drum, rate=0.04, rounds=100)
