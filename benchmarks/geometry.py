"""Times a mesh's build, refit and queries beside Warp's, and its rays beside Embree's.

    python benchmarks/geometry.py [--arch cuda] [--triangles 100000 1000000]

Each library runs in a process of its own, and its distances are checked against ours. Warp runs
once for each of its BVH constructors, and its best time for each row counts.
"""

import argparse
import functools
import importlib
import importlib.util
import json
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from solvers import OURS, median_seconds, nothing

QUERIES = {"cpu": 1 << 16, "cuda": 1 << 20}
CHECKED = 500  # queries whose results are compared
CONSTRUCTORS = {"cpu": ("sah", "median", "cubql"), "cuda": ("lbvh", "cubql")}
FAR = 100.0
Rows = dict[str, tuple[float, list[float]]]  # seconds, and the first results


def knot(triangles: int) -> tuple[np.ndarray, np.ndarray]:
    """A bumpy tube around a trefoil knot, with outward faces."""
    around = round((triangles / 20) ** 0.5)
    along = triangles // (2 * around)
    t = np.linspace(0, 2 * np.pi, along, endpoint=False)[:, None, None]
    a = np.linspace(0, 2 * np.pi, around, endpoint=False)[None, :, None]
    path = np.dstack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)])
    ahead = np.roll(path, -1, 0) - np.roll(path, 1, 0)
    side = np.cross(ahead, [0, 0, 1])
    up = np.cross(ahead, side)
    side, up = (v / np.linalg.norm(v, axis=-1, keepdims=True) for v in (side, up))
    radius = 0.4 + 0.05 * np.sin(40 * t) * np.sin(5 * a)
    points = path + radius * (np.cos(a) * side + np.sin(a) * up)
    here = np.arange(along * around).reshape(along, around)
    right, below = np.roll(here, -1, 1), np.roll(here, -1, 0)
    faces = np.stack([here, right, below, right, np.roll(right, -1, 0), below], -1)
    return points.reshape(-1, 3).astype(np.float32), faces.reshape(-1, 3).astype(np.int32)


def queries(points: np.ndarray, count: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The origins and the directions of each row."""
    rng, side = np.random.default_rng(0), round(count**0.5)
    anywhere = rng.uniform(points.min(0), points.max(0), (count, 3))
    near = points[np.sort(rng.integers(len(points), size=count))] + rng.normal(0, 0.02, (count, 3))
    any_way = rng.normal(size=(count, 3))
    view = np.mgrid[-0.4 : 0.4 : side * 1j, -0.4 : 0.4 : side * 1j, -1:-1:1j].reshape(3, -1).T
    rows = {
        "closest, near": (near, any_way),
        "closest, anywhere": (anywhere, any_way),
        "signed, near": (near, any_way),
        "rays, camera": (np.tile([0, 0, 8], (count, 1)), view),
        "rays, random": (anywhere, any_way),
    }
    return {
        name: (o.astype("f4"), (d / np.linalg.norm(d, axis=1, keepdims=True)).astype("f4", "C"))
        for name, (o, d) in rows.items()
    }


def first(distances: np.ndarray) -> list[float]:
    return np.minimum(distances[:: len(distances) // CHECKED], FAR).tolist()


def time_ours(arch: str, points: np.ndarray, triangles: np.ndarray, _: str) -> Rows:
    import taichi_like as ti

    ti.init(getattr(ti, arch), enable_fallback=False, offline_cache=False)

    def filled(data: np.ndarray) -> Any:
        array = ti.Vector.ndarray(3, ti.f32 if data.dtype.kind == "f" else ti.i32, len(data))
        array.from_numpy(data)
        return array

    def timed(run: Callable[[], Any]) -> float:
        return median_seconds(run, nothing, ti.sync)

    @ti.kernel
    def ask(mesh: ti.template(), kind: ti.template(), o: ti.Tensor, d: ti.Tensor, out: ti.Tensor):  # noqa: ANN202
        for i in out:
            if ti.static(kind == "closest"):
                out[i] = mesh.closest_point(o[i]).distance
            elif ti.static(kind == "signed"):
                out[i] = mesh.signed_distance(o[i])
            else:
                out[i] = mesh.cast_ray(o[i], d[i]).distance

    x, faces, out, rows = (
        filled(points),
        filled(triangles),
        ti.ndarray(float, QUERIES[arch]),
        Rows(),
    )
    for winding, suffix in ((False, ""), (True, ", with winding")):
        build = functools.partial(ti.geometry.TriangleMesh, x, faces, winding=winding)
        rows["build" + suffix], mesh = (timed(build), []), build()
        rows["refit" + suffix] = timed(mesh.refit), []
    for name, given in queries(points, QUERIES[arch]).items():
        arguments = mesh, name.split(",")[0], *map(filled, given), out
        rows[name] = timed(functools.partial(ask, *arguments)), first(out.to_numpy())
    return rows


def time_warp(arch: str, points: np.ndarray, triangles: np.ndarray, constructor: str) -> Rows:
    import warp as wp

    wp.set_device(arch)
    wp.set_module_options({"enable_backward": False, "fast_math": True})
    vectors, floats = wp.array(dtype=wp.vec3), wp.array(dtype=float)

    @wp.kernel
    def closest(mesh: wp.uint64, o: vectors, d: vectors, out: floats):  # noqa: ANN202
        i = wp.tid()
        q = wp.mesh_query_point_no_sign(mesh, o[i], FAR)
        out[i] = wp.length(wp.mesh_eval_position(mesh, q.face, q.u, q.v) - o[i])

    @wp.kernel
    def signed(mesh: wp.uint64, o: vectors, d: vectors, out: floats):  # noqa: ANN202
        i = wp.tid()
        q = wp.mesh_query_point_sign_winding_number(mesh, o[i], FAR)
        out[i] = q.sign * wp.length(wp.mesh_eval_position(mesh, q.face, q.u, q.v) - o[i])

    @wp.kernel
    def rays(mesh: wp.uint64, o: vectors, d: vectors, out: floats):  # noqa: ANN202
        i = wp.tid()
        q = wp.mesh_query_ray(mesh, o[i], d[i], FAR)
        out[i] = wp.where(q.result, q.t, FAR)

    def timed(run: Callable[[], Any]) -> float:
        return median_seconds(run, nothing, wp.synchronize)

    def build(winding: bool) -> Any:
        return wp.Mesh(x, faces, support_winding_number=winding, bvh_constructor=constructor)

    x, faces = wp.array(points, dtype=wp.vec3), wp.array(triangles.ravel(), dtype=int)
    out, rows = wp.zeros(QUERIES[arch], dtype=float), Rows()
    has_winding = constructor != "cubql"
    for winding, suffix in ((False, ""), (True, ", with winding"))[: 1 + has_winding]:
        rows["build" + suffix] = timed(functools.partial(build, winding)), []
        mesh = build(winding)
        rows["refit" + suffix] = timed(mesh.refit), []
    for name, given in queries(points, QUERIES[arch]).items():
        kernel = {"closest": closest, "signed": signed, "rays": rays}[name.split(",")[0]]
        if kernel is signed and not has_winding:
            continue
        arguments = [mesh.id, *(wp.array(part, dtype=wp.vec3) for part in given), out]
        rows[name] = (
            timed(functools.partial(wp.launch, kernel, len(out), arguments)),
            first(out.numpy()),
        )
    return rows


def time_embree(arch: str, points: np.ndarray, triangles: np.ndarray, _: str) -> Rows:
    """Its Python binding casts one ray at a time, on one thread."""
    from embreex import mesh_construction, rtcore_scene

    scene, rows = rtcore_scene.EmbreeScene(), Rows()
    mesh_construction.TriangleMesh(scene, points, triangles)
    for name, given in queries(points, QUERIES[arch]).items():
        if name.startswith("rays"):
            seconds = median_seconds(
                functools.partial(scene.run, *given, query="DISTANCE"), nothing, nothing
            )
            rows[name] = seconds, first(scene.run(*given, query="DISTANCE"))
    return rows


TIMERS = {OURS: time_ours, "warp": time_warp, "embreex": time_embree}


def measured(library: str, arch: str, triangles: int, option: str = "") -> Rows:
    if importlib.util.find_spec(library) is None or (library, arch) == ("embreex", "cuda"):
        return {}
    command = [sys.executable, __file__, "--arch", arch, "--triangles", str(triangles)]
    done = subprocess.run([*command, "--one", library, option], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{library} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(arch: str, triangles: int) -> None:
    ours = measured(OURS, arch, triangles)
    warp = {option: measured("warp", arch, triangles, option) for option in CONSTRUCTORS[arch]}
    peers = {"Warp": warp, "Embree": {"": measured("embreex", arch, triangles)}}
    print(f"{triangles} triangles, {QUERIES[arch]} queries, {arch}")
    for name, (seconds, results) in ours.items():
        line = f"  {name:22}{seconds * 1e3:9.3f} ms"
        for peer, runs in peers.items():
            if found := [(*rows[name], option) for option, rows in runs.items() if name in rows]:
                best, theirs, option = min(found)
                differing = (~np.isclose(results, theirs, atol=1e-4)).sum()
                assert differing <= len(results) / 100, f"{peer} differs in {name}"
                line += f"   {peer} {best * 1e3:9.3f} ms, {best / seconds:5.2f}x {option:6}"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=QUERIES, default="cpu")
    parser.add_argument("--triangles", type=int, nargs="+", default=[10**5, 10**6])
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for count in options.triangles:
        if options.one:
            library, option = options.one
            print(json.dumps(TIMERS[library](options.arch, *knot(count), option)))
        else:
            compare(options.arch, count)


if __name__ == "__main__":
    main()
