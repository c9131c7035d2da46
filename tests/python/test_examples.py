"""Each example against NumPy or a physical law, and as a program."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from meshes import results
from PIL import Image

import taichi_like as ti

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


@pytest.mark.ti_init(default_fp=ti.f64)
def test_fractal_matches_numpy(arch, load):
    fractal = load("fractal")
    times = ti.field(float, shape=(90, 60))
    fractal.compute(times, [-0.4, 0.65])

    x, y = (np.indices((90, 60)) + 0.5 - [[[45]], [[30]]]) * fractal.VIEW_WIDTH / 90
    z, expected = x + 1j * y, np.zeros((90, 60))
    for _ in range(40):
        lives = abs(z) < fractal.ESCAPE_RADIUS
        z[lives] = z[lives] ** 2 + complex(-0.4, 0.65)
        expected += lives
    escaped = abs(z) >= fractal.ESCAPE_RADIUS  # later, rounding errors have grown too far
    expected = expected[escaped] - np.log2(np.log(abs(z[escaped])) / np.log(fractal.ESCAPE_RADIUS))
    assert escaped.mean() > 0.8
    np.testing.assert_allclose(times.to_numpy()[escaped], expected, atol=1e-6)


def test_heat_decays_like_the_analytic_solution(arch, load):
    heat = load("heat")
    plate = heat.Plate(65)
    x, y = np.indices((65, 65)) / 64
    mode = np.sin(np.pi * x) * np.sin(2 * np.pi * y)
    plate.temperature.from_numpy(mode)
    for _ in range(150):
        plate.take_two_steps()
    time = 300 * heat.DIFFUSION_NUMBER / 64**2
    expected = mode * np.exp(-5 * np.pi**2 * time)
    np.testing.assert_allclose(plate.temperature.to_numpy(), expected, atol=5e-4)


def test_nbody_matches_numpy_and_conserves_energy_and_momentum(arch, load):
    nbody = load("nbody")
    position, velocity, mass = nbody.make_galaxy(150, 1.0, 1.0, 0.4)
    bodies = nbody.Bodies(position, velocity, mass)
    energy, dt = bodies.energy(), 0.002
    bodies.step(dt)
    halfway = position + dt / 2 * velocity
    gaps = halfway[None] - halfway[:, None]
    strength = mass * ((gaps**2).sum(axis=2) + nbody.SOFTENING**2) ** -1.5
    expected = velocity + dt * (strength[..., None] * gaps).sum(axis=1)
    np.testing.assert_allclose(bodies.velocity.to_numpy(), expected, atol=1e-5)
    for _ in range(300):
        bodies.step(dt)
    assert bodies.energy() == pytest.approx(energy, rel=1e-3)
    np.testing.assert_allclose(mass @ bodies.velocity.to_numpy(), mass @ velocity, atol=1e-5)


@pytest.mark.parametrize(("name", "rank", "materials"), [("mpm2d", 2, 3), ("mpm3d", 3, 2)])
def test_mpm_keeps_mass_and_momentum_through_a_collision(arch, load, name, rank, materials):
    cells, steps, gravity = 32, 60, 3.0
    position = 0.4 + (np.indices((12,) * rank).reshape(rank, -1).T + 0.5) / (2 * cells)
    material = np.arange(len(position)) * materials // len(position)
    simulation = load(name).Simulation(position, material, cells, gravity)
    velocity = 0.2 - 8 * (position - 0.5) + 5 * np.roll(position - 0.5, 1, axis=1)
    simulation.velocity.from_numpy(velocity)
    for _ in range(steps):
        simulation.step()

    mass = simulation.mass.to_numpy() if rank == 2 else np.full(len(position), simulation.mass)
    assert simulation.grid.to_numpy()[..., -1].sum() == pytest.approx(mass.sum(), rel=1e-5)
    final = simulation.velocity.to_numpy()
    expected = np.average(velocity, 0, mass) - np.eye(rank)[1] * gravity * steps * simulation.dt
    np.testing.assert_allclose(np.average(final, 0, mass), expected, atol=1e-4)
    # The squeeze is over: stress has stopped it, and has made no energy.
    assert (
        np.cov(position[:, 0], final[:, 0])[0, 1]
        > 0.5 * np.cov(position[:, 0], velocity[:, 0])[0, 1]
    )
    assert final.var(axis=0).sum() < velocity.var(axis=0).sum()


def test_sph_densities_match_all_pairs_and_forces_keep_momentum(arch, load):
    sph = load("sph")
    random = np.random.default_rng(0)
    position = (
        0.4 + 0.009 * np.indices((20, 20)).reshape(2, -1).T + random.normal(0, 5e-4, (400, 2))
    )
    water = sph.Water(position, 0.01)
    water.step()
    q = np.minimum(np.linalg.norm(position[:, None] - position, axis=2) / water.radius, 1)
    weights = 7 / (np.pi * water.radius**2) * (1 - q) ** 4 * (1 + 4 * q)
    np.testing.assert_allclose(water.density.to_numpy(), water.mass * weights.sum(1), rtol=1e-4)
    for _ in range(29):
        water.step()
    velocity = water.velocity.to_numpy()
    assert velocity.std() > 0.1
    np.testing.assert_allclose(velocity.mean(axis=0), [0, -30 * water.dt * sph.GRAVITY], atol=1e-4)


@pytest.mark.heavy
def test_cloth_falls_freely_and_then_rests_on_the_ball_unstretched(arch, load):
    module = load("cloth")
    cloth = module.Cloth(16)
    for _ in range(3):
        cloth.step()
    falling = cloth.velocity.to_numpy().reshape(-1, 3)
    np.testing.assert_allclose(falling - [0, -3 * module.DT * module.GRAVITY, 0], 0, atol=1e-3)
    for _ in range(80):
        cloth.step()
    position = cloth.position.to_numpy()
    assert np.linalg.norm(position, axis=2).min() == pytest.approx(module.BALL_RADIUS, abs=0.02)
    assert position[..., 1].min() < 0 < position[..., 1].max()
    np.testing.assert_allclose(np.linalg.norm(np.diff(position, axis=0), axis=2), 1 / 15, rtol=0.1)


def test_sparse_mpm_moves_like_dense_mpm(arch, load):
    position = np.random.default_rng(0).uniform(0.1, 0.2, (500, 3))
    material = np.arange(500) % 2
    dense, sparse = (
        load(name).Simulation(position, material, 63) for name in ("mpm3d", "sparse_mpm")
    )
    for simulation in (dense, sparse):
        simulation.velocity.from_numpy(30 * position[:, ::-1])
        for _ in range(30):
            simulation.step()
    np.testing.assert_allclose(sparse.position.to_numpy(), dense.position.to_numpy(), atol=1e-4)


def test_sorting_the_particles_changes_only_their_order(arch, load):
    position = np.random.default_rng(0).uniform(0.3, 0.5, (300, 3))
    plain, reordered = (
        load("mpm3d").Simulation(position, np.arange(300) % 2, 15) for _ in range(2)
    )
    for simulation in (plain, reordered):
        simulation.velocity.from_numpy(30 * position[:, ::-1])
    for _ in range(4):
        plain.step()
        reordered.step()
        reordered.sort()
    gaps = np.abs(plain.position.to_numpy()[:, None] - reordered.position.to_numpy()).max(axis=2)
    assert gaps.min(axis=1).max() < 1e-6
    assert (gaps.argmin(axis=1) != np.arange(300)).any()


def test_cloth_falls_freely_and_then_rests_its_weight_on_the_mesh(arch, load):
    example = load("cloth_on_mesh")
    cloth = example.Cloth(24, example.make_stool())
    for _ in range(round(0.1 / cloth.dt)):
        cloth.step(0)
    time = round(0.1 / cloth.dt) * cloth.dt
    np.testing.assert_allclose(cloth.velocity.to_numpy()[:, 1], -example.GRAVITY * time, rtol=1e-3)
    for _ in range(round(3 / cloth.dt)):
        cloth.step(4)
    assert cloth.support.to_numpy()[:, 1].mean() == pytest.approx(example.GRAVITY, rel=0.03)
    points = cloth.position.to_numpy()
    assert points[:, 1].max() == pytest.approx(0.56 + example.THICKNESS, abs=0.005)
    assert results(cloth.obstacle.signed_distance, ti.f32, points).min() > 0.8 * example.THICKNESS


@pytest.mark.heavy
@pytest.mark.ti_init(default_fp=ti.f64)
def test_a_hanging_bar_stretches_by_the_neo_hookean_law(arch, load):
    fem = load("implicit_fem")
    points, tets = fem.make_box((20, 1, 1), 0.05)
    bar = fem.Solid(points, tets, young=10, poisson=0)
    bar.step(100, [9.8, 0, 0], iterations=12)
    # The weight below each point is mu (s - 1 / s), for a stretch s.
    load_share = 9.8 * (np.arange(1000) + 0.5) / 1000 / bar.mu
    length = (load_share / 2 + np.sqrt(load_share**2 / 4 + 1)).mean()
    assert length > 1.6
    assert bar.position.to_numpy()[-4:, 0].mean() == pytest.approx(length, rel=1e-3)


@pytest.mark.parametrize(("storage", "tolerance"), [(ti.f32, 0.01), (ti.f16, 0.02)])
def test_a_shear_wave_decays_at_the_lattices_viscosity(arch, load, storage, tolerance):
    flow = load("lbm3d").Flow(np.zeros((2, 32, 3), np.uint8), 0.1, ti.math.vec3(0), storage)
    wave = np.zeros((2, 32, 3, 3))
    wave[..., 2] = 0.02 * np.sin(2 * np.pi * np.arange(32) / 32)[:, None]
    flow.velocity.from_numpy(wave)
    flow.start_from_velocity()
    for _ in range(50):
        flow.take_two_steps()
    flow.measure()
    expected = wave * np.exp(-0.1 * (2 * np.pi / 32) ** 2 * 100)
    np.testing.assert_allclose(flow.velocity.to_numpy(), expected, atol=tolerance * 0.02)


def run_example(name, *arguments, folder, **variables):
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    environment = {key: value for key, value in os.environ.items() if key not in hidden}
    command = [sys.executable, EXAMPLES / f"{name}.py", "--frames", "2", *arguments]
    result = subprocess.run(
        command,
        cwd=folder,
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "name",
    [
        "fractal",
        "heat",
        "nbody",
        "mpm2d",
        "mpm3d",
        "sph",
        "cloth",
        "sparse_mpm",
        "lbm3d",
        "cloth_on_mesh",
        "implicit_fem",
    ],
)
@pytest.mark.heavy
def test_with_no_display_a_picture_is_written(arch, tmp_path, name):
    output = run_example(name, "--arch", "cuda" if arch == ti.cuda else "cpu", folder=tmp_path)
    path = tmp_path / f"{name}.png"
    assert str(path.resolve()) in output
    with Image.open(path) as picture:
        assert len(picture.getcolors(2**24)) > 100


def test_with_a_display_frames_play_in_a_window(tmp_path):
    pytest.importorskip("pygame")
    assert run_example("heat", "--arch", "cpu", folder=tmp_path, SDL_VIDEODRIVER="dummy") == ""
    assert not list(tmp_path.iterdir())


@pytest.mark.heavy
def test_the_walker_learns_with_one_set_of_state(arch, load, tmp_path):
    pytest.importorskip("tqdm")
    walker = load("soft_walker").Walker(steps=300)
    losses = load("training").train(walker, rate=0.1, rounds=12)
    assert losses[-1] < 0.9 * losses[0]
    load("training").plot(walker, losses, tmp_path / "walker.png")


@pytest.mark.heavy
def test_the_strips_stiffness_is_recovered(arch, load, tmp_path):
    pytest.importorskip("tqdm")
    material, training = load("fit_material"), load("training")
    strip = material.Strip(rows=6, columns=2)
    losses = training.train(strip, rate=0.1, rounds=50)
    found = np.exp(strip.parameter.to_numpy())
    np.testing.assert_allclose(found, material.hidden_stiffness(6), rtol=0.02)
    training.plot(strip, losses, tmp_path / "strip.png")
    with Image.open(tmp_path / "strip.png") as picture:
        assert len(picture.getcolors(2**24)) > 100


@pytest.mark.heavy
def test_the_drums_shape_is_recovered(arch, load, tmp_path):
    pytest.importorskip("tqdm")
    waves, training = load("wave_recovery"), load("training")
    drum = waves.Drum(size=64, steps=150)
    losses = training.train(drum, rate=0.04, rounds=80)
    hidden = waves.hidden_shape(64)
    assert np.linalg.norm(drum.parameter.to_numpy() - hidden) < 0.15 * np.linalg.norm(hidden)
    training.plot(drum, losses, tmp_path / "drum.png")
    with Image.open(tmp_path / "drum.png") as picture:
        assert len(picture.getcolors(2**24)) > 100
