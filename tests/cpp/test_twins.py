"""A kernel has one hash, whether it is written in Python or, as in twins/twins.cpp, in C++."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import taichi_like as ti
from taichi_like.math import mat3, vec3

ROOT = Path(__file__).parents[2]
LIBRARY = ROOT / "build" / "taichi_like" / "libtaichi_like.so"


def python_hashes():
    import mpm2d

    u, next_u = ti.field(float, (64, 48)), ti.field(float, (64, 48))
    x, v, m = vec3.field(shape=100), vec3.field(shape=100), mat3.field(shape=100)
    steps = ti.field(int, 100)

    @ti.kernel
    def saxpy(a: float, p: ti.types.ndarray(), q: ti.types.ndarray()):
        for i in q:
            q[i] = a * p[i] + q[i]

    @ti.kernel
    def heat():
        for i, j in ti.ndrange((1, 63), (1, 47)):
            around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
            next_u[i, j] = u[i, j] + 0.24 * (around - 4 * u[i, j])

    @ti.kernel
    def nbody(dt: float):
        for i in x:
            pull = vec3(0)
            for j in range(100):
                gap = x[j] - x[i]
                pull += gap.norm_inv(0.01) ** 3 * gap
            v[i] += dt * pull

    @ti.kernel
    def collatz():
        for i in steps:
            n = i + 1
            while n != 1:
                if steps[i] > 50:
                    break
                if n % 2 == 0:
                    n = n // 2
                else:
                    n = 3 * n + 1
                steps[i] += 1

    @ti.kernel
    def energy() -> float:
        total = 0.0
        for i in x:
            total += v[i].norm_sqr() / 2 - x[i][1] * ti.random()
        return total

    @ti.kernel
    def strain():
        for i in m:
            a, b = x[i], v[i]
            left, sigma, right = ti.svd(m[i] + a.outer_product(b) + b.outer_product(a))
            m[i] = left @ right.transpose() * sigma[0, 0]

    simulation = mpm2d.Simulation(np.zeros((500, 2)), np.zeros(500, int), 32)
    inspections = {
        "saxpy": saxpy.inspect(2, ti.ndarray(float, 8), ti.ndarray(float, 8)),
        "heat": heat.inspect(),
        "nbody": nbody.inspect(0.1),
        "collatz": collatz.inspect(),
        "energy": energy.inspect(),
        "strain": strain.inspect(),
        "mpm": simulation.step.inspect(),
    }
    return {name: inspection.hash for name, inspection in inspections.items()}


@pytest.mark.skipif(not LIBRARY.exists(), reason="the C++ library is not built")
def test_python_and_cpp_give_one_hash(arch, compile_cpp, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    program = tmp_path / "twins"
    source = Path(__file__).parent / "twins" / "twins.cpp"
    built = compile_cpp(source, LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-o", program)
    assert built.returncode == 0, built.stderr
    output = subprocess.check_output([program, "cuda" if arch == ti.cuda else "cpu"], text=True)

    expected = python_hashes()
    assert dict(line.split() for line in output.splitlines()) == expected
    assert len(set(expected.values())) == len(expected)


def test_the_hash_tells_apart_kernels_that_differ_only_slightly(arch):
    x, y = ti.field(float, 4), ti.field(float, 4)

    @ti.kernel
    def combine(variant: ti.template()):
        for i in x:
            early = x[3 - i]
            x[i] = 1
            late = x[3 - i]
            choices = ti.static([early - y[i], y[i] - early, late - y[i], early - y[3 - i]])
            y[i] = choices[variant]

    assert len({combine.inspect(variant).hash for variant in range(4)}) == 4
