"""A tape, at any budget, agrees with forward mode and finite differences on random sequences."""

import numpy as np
import pytest
from launch_sequences import SIZE, Simulation
from seeds import chosen_seeds

import taichi_like as ti

BUDGETS_GB = [None, 0, 2e-6, 2e-5]


@pytest.mark.parametrize("seed", chosen_seeds(24))
def test_three_ways_through_a_sequence_agree(arch, seed, tmp_path):
    ti.init(arch, default_fp=ti.f64, enable_fallback=False)
    simulation, generator = Simulation(seed), np.random.default_rng(seed)
    print(simulation.layouts, *simulation.lines, sep="\n")
    loss, grids = simulation.loss, simulation.grids
    inputs = [simulation.weight, grids[0]]
    state = [*grids, simulation.weight, simulation.rows, simulation.total, simulation.order, loss]
    for field in [*inputs, *grids[1:]]:
        for index in generator.choice(SIZE, SIZE if field in inputs else 5, replace=False):
            field[int(index)] = generator.uniform(-1, 1)
    # A checkpoint also brings back the active cells and the random numbers.
    start = tmp_path / "start.npz"
    ti.save(start, {"state": state})

    def loss_at(field=simulation.weight, change=0):
        ti.load(start, {"state": state})
        field.from_numpy(field.to_numpy() + change)
        simulation.run()
        return loss[None]

    loss_at()
    last_values = [field.to_numpy() for field in state]
    gradients = []
    for budget in BUDGETS_GB:
        ti.load(start, {"state": state})
        with ti.ad.Tape(loss, memory_GB=budget):
            simulation.run()
        for field, expected in zip(state, last_values, strict=True):
            np.testing.assert_allclose(field.to_numpy(), expected, rtol=1e-9, atol=1e-11)
        gradients.append([field.grad.to_numpy() for field in inputs])
        np.testing.assert_allclose(gradients[-1], gradients[0], rtol=1e-8, atol=1e-10)

    for field, gradient in zip(inputs, gradients[0], strict=True):
        direction = generator.standard_normal(SIZE)
        slope, scale = gradient @ direction, np.abs(gradient * direction).sum() + 1e-3
        ti.load(start, {"state": state})
        with ti.ad.FwdMode(loss, field, direction):
            simulation.run()
        assert loss.dual[None] == pytest.approx(slope, abs=1e-9 * scale)
        difference = loss_at(field, 1e-6 * direction) - loss_at(field, -1e-6 * direction)
        assert difference / 2e-6 == pytest.approx(slope, abs=1e-5 * scale)
