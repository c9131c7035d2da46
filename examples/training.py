"""What the examples that learn share: their command line, the optimiser, and the loss plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import viewer
from matplotlib.figure import Figure, SubFigure
from tqdm import trange

import taichi_like as ti


class Problem(Protocol):
    """A simulation whose `loss` depends on `parameter`, a field of scalars."""

    loss: Any
    parameter: Any

    def simulate(self) -> None: ...
    def draw(self, figure: SubFigure) -> None: ...


@ti.data_oriented
class Adam:
    """Gradient descent with a step that adapts to each entry of a field."""

    def __init__(self, parameter: Any) -> None:
        self.parameter = parameter
        self.mean = ti.field(float, parameter.shape)
        self.square = ti.field(float, parameter.shape)

    @ti.kernel
    def step(self, number: int, rate: float) -> None:
        for i in ti.grouped(self.parameter):
            slope = self.parameter.grad[i]
            self.mean[i] = 0.8 * self.mean[i] + 0.2 * slope
            self.square[i] = 0.99 * self.square[i] + 0.01 * slope**2
            size = ti.sqrt(self.square[i] / (1 - 0.99**number)) + 1e-12
            self.parameter[i] -= rate * self.mean[i] / (1 - 0.8**number) / size


def train(problem: Problem, rate: float, rounds: int) -> list[float]:
    """Gives the loss of each round. The steps shrink, from `rate` to nothing."""
    optimiser, losses = Adam(problem.parameter), []
    with trange(1, rounds + 1, unit="round") as progress:
        for number in progress:
            with ti.ad.Tape(problem.loss):
                problem.simulate()
            optimiser.step(number, rate * (1 - (number - 1) / rounds))
            losses.append(problem.loss[None])
            progress.set_postfix(loss=f"{losses[-1]:.3g}", refresh=False)
    return losses


def plot(problem: Problem, losses: Sequence[float], path: Path) -> None:
    figure = Figure((13, 4), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=[3, 1])
    problem.draw(left)
    axes = right.subplots()
    axes.semilogy(range(1, len(losses) + 1), losses)
    axes.set(xlabel="round", title="Loss")
    figure.savefig(path, dpi=100)


def run(name: str, description: str | None, make: type[Problem], rate: float, rounds: int) -> None:
    """Starts the runtime, trains, and writes a picture of the outcome and of the losses."""
    parser = viewer.command_line(description)
    parser.add_argument("--rounds", type=int, default=rounds, help="of gradient descent")
    parser.add_argument("--output", type=Path, default=Path(f"{name}.png"))
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    viewer.start(parser, options.arch)

    problem = make()
    losses = train(problem, rate, options.rounds)
    try:
        plot(problem, losses, options.output)
    except (OSError, ValueError) as error:
        parser.exit(1, f"Cannot write {options.output}: {error}\n")
    print(f"The loss went from {losses[0]:.3g} to {losses[-1]:.3g}: see {options.output.resolve()}")
