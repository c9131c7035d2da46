#!/usr/bin/env python3
"""Builds and steps Genesis scenes on Quadrants and on taichi_like, and compares their states.

Run it with an interpreter that has genesis-world, torch and taichi_like.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ENVIRONMENTS = 64
STEPS = 40


class Case(NamedTuple):
    scene: Any
    environments: int
    start: Callable[[], object]  # runs after the build
    state: Callable[[], list[Any]]


def scene_with_floor(gs: Any, **options: Any) -> Any:
    scene = gs.Scene(show_viewer=False, **options)
    scene.add_entity(gs.morphs.Plane())
    return scene


def scattered(centre: list[float], width: float) -> np.ndarray:
    return centre + np.random.default_rng(0).uniform(-width, width, (ENVIRONMENTS, len(centre)))


def arm(gs: Any) -> Case:
    scene = scene_with_floor(gs)
    robot = scene.add_entity(gs.morphs.MJCF(file="xml/franka_emika_panda/panda.xml"))
    pose = [0, -0.4, 0, -2, 0, 1.6, 0.8]

    def start() -> None:
        robot.set_dofs_position(scattered(pose, 0), range(7))
        robot.control_dofs_position(scattered(pose, 0.3), range(7))

    return Case(scene, ENVIRONMENTS, start, lambda: [robot.get_qpos(), robot.get_links_pos()])


def quadruped(gs: Any) -> Case:
    scene = scene_with_floor(gs)
    robot = scene.add_entity(gs.morphs.URDF(file="urdf/go2/urdf/go2.urdf", pos=(0, 0, 0.42)))
    legs, pose = range(6, 18), [0] * 4 + [0.8] * 4 + [-1.5] * 4

    def start() -> None:
        robot.set_dofs_position(scattered(pose, 0), legs)
        robot.set_dofs_kp([40] * 12, legs)
        robot.set_dofs_kv([1] * 12, legs)
        robot.control_dofs_position(scattered(pose, 0.1), legs)

    return Case(scene, ENVIRONMENTS, start, lambda: [robot.get_qpos(), robot.get_links_pos()])


def boxes(gs: Any) -> Case:
    scene = scene_with_floor(gs)
    stack = [
        scene.add_entity(gs.morphs.Box(size=(side, side, 0.1), pos=(0, 0, 0.051 + 0.105 * level)))
        for level, side in enumerate(np.linspace(0.3, 0.15, 6))
    ]
    return Case(
        scene,
        ENVIRONMENTS,
        lambda: stack[-1].set_pos(scattered([0, 0, 0.6], 0.01)),
        lambda: [box.get_qpos() for box in stack],
    )


def dropped(gs: Any, material: Any, morph: Any, dt: float = 4e-3, **options: Any) -> Case:
    scene = scene_with_floor(gs, sim_options=gs.options.SimOptions(dt=dt, substeps=10), **options)
    body = scene.add_entity(material=material, morph=morph)
    # The name depends on the kind of body, and on the release.
    read = getattr(body, "get_particles_pos", None) or getattr(body, "get_verts_pos", None)
    return Case(scene, 0, lambda: None, lambda: [read() if read else body.get_state().pos])


def mpm(gs: Any) -> Case:
    domain = gs.options.MPMOptions(lower_bound=(-0.3, -0.3, -0.05), upper_bound=(0.3, 0.3, 0.5))
    cube = gs.morphs.Box(size=(0.15,) * 3, pos=(0, 0, 0.1))
    return dropped(gs, gs.materials.MPM.Elastic(sampler="regular"), cube, mpm_options=domain)


def sph(gs: Any) -> Case:
    domain = gs.options.SPHOptions(
        lower_bound=(-0.2, -0.2, 0), upper_bound=(0.2, 0.2, 0.5), particle_size=0.01
    )
    cube = gs.morphs.Box(size=(0.15,) * 3, pos=(0, 0, 0.1))
    return dropped(gs, gs.materials.SPH.Liquid(sampler="regular"), cube, sph_options=domain)


def cloth(gs: Any) -> Case:
    sheet = gs.morphs.Mesh(file="meshes/cloth.obj", scale=0.3, pos=(0, 0, 0.1), euler=(20, 0, 0))
    return dropped(gs, gs.materials.PBD.Cloth(), sheet)


def fem(gs: Any) -> Case:
    rubber = gs.materials.FEM.Elastic(E=1e5, nu=0.3, model="stable_neohookean")
    return dropped(gs, rubber, gs.morphs.Sphere(radius=0.1, pos=(0, 0, 0.101)), dt=5e-4)


SCENES = {make.__name__: make for make in (arm, quadruped, boxes, mpm, sph, cloth, fem)}


def measure(name: str, is_ours: bool, output: Path) -> None:
    if is_ours:
        import taichi_like

        taichi_like.install_as_taichi()
    import genesis as gs

    gs.init(backend=gs.cpu, logging_level="error", seed=0)
    case = SCENES[name](gs)
    begin = time.perf_counter()
    case.scene.build(n_envs=case.environments)
    build = time.perf_counter() - begin
    case.start()
    steps = []
    for _ in range(STEPS):
        begin = time.perf_counter()
        case.scene.step()
        steps.append(time.perf_counter() - begin)
    state = [number for part in case.state() for number in part.flatten().tolist()]
    figures = {"build": build, "step": statistics.median(steps), "state": state}
    output.write_text(json.dumps(figures))


def in_new_process(name: str, tool: str, folder: Path, cache: str) -> dict[str, Any]:
    output = folder / "figures.json"
    variables = {**os.environ, "QD_OFFLINE_CACHE_FILE_PATH": str(folder / cache)}
    command = [sys.executable, __file__, name, "--measure", tool, str(output)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{name} failed on {tool}:\n{done.stdout}{done.stderr}")
    return json.loads(output.read_text())


def compare(name: str) -> str:
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        in_new_process(name, "ours", folder, "unused")  # fills Genesis's own caches
        cold, warm, peer_cold, peer_warm = (
            in_new_process(name, tool, folder, tool) for tool in ("ours", "ours", "peer", "peer")
        )
    cells = [
        name,
        f"{cold['build']:.1f} s",
        f"{peer_cold['build'] / cold['build']:.1f}",
        f"{warm['build']:.1f} s",
        f"{peer_warm['build'] / warm['build']:.1f}",
        f"{1e3 * warm['step']:.1f} ms",
        f"{peer_warm['step'] / warm['step']:.2f}",
        f"{np.abs(np.subtract(warm['state'], peer_warm['state'])).max():.0e}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", help=f"any of {', '.join(SCENES)}; by default, all")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.scenes) - set(SCENES):
        parser.error(f"there is no scene {unknown.pop()}")
    if options.measure:
        tool, output = options.measure
        measure(options.scenes[0], tool == "ours", Path(output))
        return
    print("| Scene | Cold | Quadrants | Warm | Quadrants | Step | Quadrants | Largest difference |")
    print("|---" * 8 + "|")
    for name in options.scenes or SCENES:
        print(compare(name), flush=True)


if __name__ == "__main__":
    main()
