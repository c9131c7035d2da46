"""Reverse mode, forward mode and finite differences must agree on random kernels."""

import linecache

import numpy as np
import pytest
from seeds import chosen_seeds
from smooth_kernels import SIZE, SmoothKernel

import taichi_like as ti

SEEDS = chosen_seeds(24)
CPU_VARIANTS = [{}, {"cpu_simd": "off"}, {"cpu_max_num_threads": 1}, {"fast_math": False}]


def build(seed):
    program = SmoothKernel(seed)
    both = {"needs_grad": True, "needs_dual": True}
    names = {
        "ti": ti,
        "x": ti.field(float, SIZE, **both),
        "v": ti.Vector.field(3, float, SIZE, **both),
        "rows": ti.field(float, (program.stages, SIZE), **both),
        "tops": ti.field(float, program.stages, **both),
        "loss": ti.field(float, (), **both),
    }
    file = f"<smooth kernel {seed}>"
    linecache.cache[file] = (0, None, program.source.splitlines(keepends=True), file)
    exec(compile(program.source, file, "exec"), names)
    print(program.source)
    return names


@pytest.mark.parametrize("seed", SEEDS)
def test_three_ways_to_a_derivative_agree(arch, seed):
    variant = CPU_VARIANTS[seed % len(CPU_VARIANTS)] if arch == ti.cpu else {}
    ti.init(arch, default_fp=ti.f64, enable_fallback=False, **variant)
    names = build(seed)
    loss, generator = names["loss"], np.random.default_rng(seed)
    point = {"x": generator.uniform(-1, 1, SIZE), "v": generator.uniform(-1, 1, (SIZE, 3))}

    def reset(**moved):
        for name, values in (point | moved).items():
            names[name].from_numpy(values)
        names["rows"].fill(0)
        names["tops"].fill(-9)
        loss.fill(0)

    def loss_at(**moved):
        reset(**moved)
        names["kernel"](SIZE - 6)
        return loss[None]

    reset()
    with ti.ad.Tape(loss):
        names["kernel"](SIZE - 6)
    value = loss[None]

    for name, values in point.items():
        direction = generator.standard_normal(values.shape)
        terms = names[name].grad.to_numpy() * direction
        scale = np.abs(terms).sum() + 1e-3
        reset()
        with ti.ad.FwdMode(loss, names[name], direction):
            names["kernel"](SIZE - 6)
        assert loss[None] == pytest.approx(value, rel=1e-10)
        assert loss.dual[None] == pytest.approx(terms.sum(), abs=1e-9 * scale)

        def slope(step, name=name, values=values, direction=direction):
            above, below = (loss_at(**{name: values + h * direction}) for h in (step, -step))
            return (above - below) / (2 * step)

        # A longer step may cross a branch's edge, and a shorter one has more rounding error.
        assert min(abs(slope(step) - terms.sum()) for step in (1e-6, 1e-7, 1e-8)) < 1e-5 * scale
