"""A program's values and derivatives must not depend on how its calls are compiled."""

import linecache

import numpy as np
import pytest
from random_calls import PADDING, SIZE, RandomCalls
from seeds import chosen_seeds

import taichi_like as ti

NO_PADDING = "@ti.func\ndef pad(a):\n    return 0\n"
TOTAL = "@ti.kernel\ndef total():\n    for k in sums:\n        loss[None] += sums[k] * (k + 1)\n"
# A Python call with a possible effect keeps a func from being replayed.
EFFECT = "    ti.static(effect())\n    a += c"


def results(source, func, reference):
    """The loss, its gradient, and its derivative along one direction."""
    both = {"needs_grad": True, "needs_dual": True}
    x, sums, loss = (ti.field(float, shape, **both) for shape in (SIZE, 4, ()))
    names = {"ti": ti, "x": x, "sums": sums, "loss": loss, "never": ti.field(int, ())}
    names |= {"func": func, "Ref": reference, "SIZE": SIZE, "effect": lambda: None}
    file = f"<random calls {hash(source)}>"
    linecache.cache[file] = (0, None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), names)
    x.from_numpy(np.linspace(-1, 1, SIZE))
    with ti.ad.Tape(loss):
        names["kernel"](), names["total"]()
    found = [loss[None], *x.grad.to_numpy()]
    sums.fill(0)
    with ti.ad.FwdMode(loss, x, np.ones(SIZE)):
        names["kernel"](), names["total"]()
    return [*found, loss.dual[None]]


@pytest.mark.parametrize("seed", chosen_seeds(6))
def test_translated_replayed_inlined_and_shared_calls_agree(arch, seed):
    ti.init(arch, default_fp=ti.f64, enable_fallback=False)
    source = RandomCalls(seed).source + TOTAL
    print(source)
    translated = results(NO_PADDING + source.replace("    a += c", EFFECT), ti.func, ti.template())
    assert translated[-1] == pytest.approx(sum(translated[1:-1]), rel=1e-8, abs=1e-8)
    for padding, func, reference in [
        (NO_PADDING, ti.func, ti.template()),
        (NO_PADDING, ti.real_func, ti.ref(float)),
        (PADDING, ti.real_func, ti.ref(float)),
    ]:
        found = results(padding + source, func, reference)
        np.testing.assert_allclose(found, translated, rtol=1e-8, atol=1e-8)
