#!/usr/bin/env python3
"""Differentiates thousands of steps of a wave in two swapped buffers, beside JAX's checkpointing.

Exits with 1 if the gradients differ.
"""

import argparse
import importlib.util
import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from measure import HostPeak, duration, free_device_bytes, timed
from worker import in_new_processes

COURANT_SQUARED = 0.25
TOLERANCE = 1e-2  # of a gradient in f32, through thousands of steps


@dataclass(frozen=True)
class Program:
    forward: Callable[[], object]
    differentiate: Callable[[], object]
    gradient: Callable[[], np.ndarray]
    sync: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Outcome:
    forward_seconds: float
    seconds: float
    bytes: int | None
    gradient: np.ndarray


def first_heights(size: int) -> np.ndarray:
    x, y = np.indices((size, size), np.float32) / (size - 1)
    return np.sin(3 * np.pi * x) * np.sin(2 * np.pi * y) * (1 + x * y)


def ours(arch: str, size: int, steps: int) -> Program:
    import taichi_like as ti

    ti.init(getattr(ti, arch), enable_fallback=False)
    start, old, new = (ti.field(float, (size, size)) for _ in range(3))
    speed = ti.field(float, (size, size), needs_grad=True)
    loss = ti.field(float, (), needs_grad=True)
    start.from_numpy(first_heights(size))
    speed.fill(COURANT_SQUARED)

    @ti.kernel
    def advance(old: ti.template(), u: ti.template()) -> None:
        for i, j in ti.ndrange((1, size - 1), (1, size - 1)):
            bend = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
            old[i, j] = 2 * u[i, j] - old[i, j] + speed[i, j] * bend

    @ti.kernel
    def measure(u: ti.template()) -> None:
        for i, j in u:
            loss[None] += u[i, j] ** 2

    def forward() -> None:
        a, b = old, new
        a.copy_from(start)
        b.copy_from(start)
        for _ in range(steps):
            advance(a, b)
            a, b = b, a
        measure(b)

    def differentiate() -> None:
        with ti.ad.Tape(loss):
            forward()

    return Program(forward, differentiate, speed.grad.to_numpy, ti.sync)


def with_jax(arch: str, size: int, steps: int) -> Program:
    """Two levels of checkpoints, which is what JAX's manual shows for a long scan."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or it takes most of the GPU
    import jax

    jax.config.update("jax_platforms", arch)
    outer = max(k for k in range(1, math.isqrt(steps) + 1) if steps % k == 0)
    start = jax.numpy.asarray(first_heights(size))

    def loss(speed: Any) -> Any:
        def advance(state: Any, _: None) -> tuple[Any, None]:
            old, u = state
            inner = u[1:-1, 1:-1]
            bend = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * inner
            new = 2 * inner - old[1:-1, 1:-1] + speed[1:-1, 1:-1] * bend
            return (u, old.at[1:-1, 1:-1].set(new)), None

        @jax.checkpoint
        def segment(state: Any, _: None) -> Any:
            return jax.lax.scan(advance, state, length=steps // outer)

        return (jax.lax.scan(segment, (start, start), length=outer)[0][1] ** 2).sum()

    speed = jax.numpy.full((size, size), COURANT_SQUARED)
    forward, backward = (jax.jit(f).lower(speed).compile() for f in (loss, jax.grad(loss)))
    last = []
    return Program(
        lambda: forward(speed).block_until_ready(),
        lambda: last.append(backward(speed).block_until_ready()),
        lambda: np.asarray(last[-1]),
    )


def measure(make: Callable[..., Program], arch: str, size: int, steps: int, runs: int) -> Outcome:
    """Runs in a process of its own. Memory is what differentiating adds to the forward run's."""
    program = make(arch, size, steps)
    timed(program.forward, program.sync)
    peak, free = HostPeak(), free_device_bytes()
    timed(program.differentiate, program.sync)
    # Both keep freed GPU memory in a pool, so what is held now is the peak.
    added = peak.bytes() if arch == "cpu" else free and free - (free_device_bytes() or 0)
    times = [
        [timed(run, program.sync) for run in (program.forward, program.differentiate)]
        for _ in range(runs)
    ]
    forward, both = np.median(times, axis=0)
    return Outcome(forward, both, added, program.gradient())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--arch", nargs="+", choices=["cpu", "cuda"], default=["cpu"])
    add("--size", type=int, default=512, help="cells along each edge")
    add("--steps", type=int, default=10_000)
    add("--runs", type=int, default=3)
    add("--alone", action="store_true", help="without JAX")
    options = parser.parse_args()
    peers = {"taichi_like": ours}
    if not options.alone and importlib.util.find_spec("jax"):
        peers["JAX"] = with_jax

    print("| Arch | Peer | Forward | Forward + backward | Ratio | Memory added | Gradients' gap |")
    print("|---" * 7 + "|")
    agree = True
    for arch in options.arch:
        outcomes = []
        for name, make in peers.items():
            with in_new_processes() as process:
                arguments = make, arch, options.size, options.steps, options.runs
                outcomes.append(outcome := process.submit(measure, *arguments).result())
            first = outcomes[0].gradient
            gap = np.abs(outcome.gradient - first).max() / np.abs(first).max()
            agree &= bool(gap <= TOLERANCE)
            row = (
                *(arch, name, duration(outcome.forward_seconds), duration(outcome.seconds)),
                f"{outcome.seconds / outcome.forward_seconds:.1f}x",
                "-" if outcome.bytes is None else f"{outcome.bytes / 2**20:.0f} MiB",
                f"{gap:.0e}" if len(outcomes) > 1 else "",
            )
            print(f"| {' | '.join(row)} |", flush=True)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
