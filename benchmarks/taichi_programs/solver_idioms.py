"""Forms of loop that large solvers have, each with NumPy's answer. They join those of idioms.py."""

import numpy as np

from .idioms import Idiom, idiom, noise
from .language import field_of, ti


@idiom
def scatter_from_lists(n: int) -> Idiom:
    """Each marker lists its nodes in its own stretch of a table, as in MPM codes."""
    count, slots = n * n // 8, 27
    nodes = (np.arange(count)[:, None] // 8 + 5 * np.arange(slots)).astype(np.int32)
    lengths = np.where(np.arange(count) % 5 == 0, 9, slots).astype(np.int32)
    listed, used, weights = (
        field_of(nodes.ravel()),
        field_of(lengths),
        field_of(noise(count * slots)),
    )
    mass = ti.field(float, int(nodes.max()) + 1)

    @ti.kernel
    def run():
        mass.fill(0)
        for m in used:
            for slot in range(m * slots, m * slots + used[m]):
                ti.atomic_add(mass[listed[slot]], weights[slot])

    shares = noise(count * slots).reshape(count, slots) * (np.arange(slots) < lengths[:, None])
    return Idiom(run, mass, np.bincount(nodes.ravel(), shares.ravel()))


@idiom
def bounce_back(n: int) -> Idiom:
    """Nine populations stream to their neighbours, by directions that lie in a field."""
    steps = np.int32([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)])
    solid = noise(n, n) < 0.05
    step, wall, old = (
        field_of(steps, 1),
        field_of(solid.astype(np.int32)),
        field_of(noise(n, n, 9), 1),
    )
    new = ti.Vector.field(9, float, (n, n))

    @ti.kernel
    def run():
        for cell in ti.grouped(wall):
            if not wall[cell]:
                for d in ti.static(range(9)):
                    target = cell + step[d]
                    target = ti.select(target < 0, n - 1, ti.select(target >= n, 0, target))
                    if wall[target]:
                        new[cell][8 - d] = old[cell][d]
                    else:
                        new[target][d] = old[cell][d]

    f = noise(n, n, 9)
    arriving = [
        np.where(np.roll(solid, way, (0, 1)), f[..., 8 - d], np.roll(f[..., d], way, (0, 1)))
        for d, way in enumerate(steps)
    ]
    return Idiom(run, new, np.stack(arriving, axis=2) * ~solid[..., None])


@idiom
def listed_update(n: int) -> Idiom:
    """Rotates the stress of each particle of one material, which a list selects."""
    count = n * n // 4
    chosen = np.flatnonzero(noise(count) < 0.9).astype(np.int32)
    members, square = field_of(chosen), ti.types.matrix(3, 3, float)
    particle = ti.Struct.field({"turn": square, "stress": square}, shape=count)
    particle.turn.from_numpy(noise(count, 3, 3))

    @ti.kernel
    def run():
        for k in members:
            p = members[k]
            turn = particle[p].turn
            rotated = turn @ (turn + turn.transpose()) @ turn.transpose()
            particle[p].stress = ti.max(particle[p].stress, rotated / rotated.norm())

    turn = noise(count, 3, 3)
    rotated = turn @ (turn + turn.transpose(0, 2, 1)) @ turn.transpose(0, 2, 1)
    rotated /= np.linalg.norm(rotated, axis=(1, 2), keepdims=True)
    return Idiom(run, particle.stress, rotated * (noise(count) < 0.9)[:, None, None])


@idiom
def newton_with_a_warning(n: int) -> Idiom:
    """Solves Kepler's equation, with a print that never runs."""
    mean, anomaly = field_of(3 * noise(n * n)), ti.field(float, n * n)

    @ti.kernel
    def run():
        for k in mean:
            angle = mean[k]
            for _ in range(20):
                slope = 1 - 0.7 * ti.cos(angle)
                if slope == 0:
                    print("no slope at", k)
                change = (angle - 0.7 * ti.sin(angle) - mean[k]) / slope
                angle -= change
                if abs(change) < 1e-4:
                    break
            anomaly[k] = angle

    angle = target = 3 * noise(n * n).astype(np.float64)
    for _ in range(60):
        angle = target + 0.7 * np.sin(angle)
    return Idiom(run, anomaly, angle)


@idiom
def tree_with_a_stack(n: int) -> Idiom:
    """Counts the intervals that hold a point, in a tree of their bounds."""
    leaves = 1024
    low = np.sort(noise(leaves))
    high = low + np.float32(0.01) * noise(leaves, 1)[:, 0]
    levels = [np.stack([low, high], axis=1).reshape(1 << k, -1) for k in range(11)]
    spans = np.concatenate([np.stack([level.min(1), level.max(1)], axis=1) for level in levels])
    span, point, holders = (
        field_of(spans, 1),
        field_of(noise(n * n // 8)),
        ti.field(int, n * n // 8),
    )

    @ti.kernel
    def run():
        for k in point:
            stack, depth, count = ti.Vector.zero(int, 32), 1, 0
            while depth > 0:
                depth -= 1
                node = stack[depth]
                if span[node][0] <= point[k] <= span[node][1]:
                    if node >= leaves - 1:
                        count += 1
                    else:
                        stack[depth] = 2 * node + 1
                        stack[depth + 1] = 2 * node + 2
                        depth += 2
            holders[k] = count

    points = noise(n * n // 8)
    return Idiom(
        run, holders, np.searchsorted(low, points, "right") - np.searchsorted(np.sort(high), points)
    )


@idiom
def turned_ellipses(n: int) -> Idiom:
    """Each pixel turns the same angles, which lie in a field, into rotations."""
    shapes = 40
    pose, nearest = field_of(noise(shapes, 3), 1), ti.field(float, (n, n))

    @ti.kernel
    def run():
        for i, j in nearest:
            least = 1e9
            for k in range(shapes):
                x, y = i / n - pose[k].x, j / n - pose[k].y
                c, s = ti.cos(6 * pose[k].z), ti.sin(6 * pose[k].z)
                least = min(least, (c * x + s * y) ** 2 + 9 * (c * y - s * x) ** 2)
            nearest[i, j] = least

    i, j = np.indices((n, n), np.float32) / n
    least = np.full((n, n), np.inf)
    for x, y, turn in noise(shapes, 3):
        turned = ((i - x) + 1j * (j - y)) * np.exp(-6j * turn)
        least = np.minimum(least, turned.real**2 + 9 * turned.imag**2)
    return Idiom(run, nearest, least)


@idiom
def serial_environments(n: int) -> Idiom:
    """Independent pendulums, in a loop that is marked as serial."""
    start, angle = field_of(noise(n)), ti.field(float, n)

    @ti.kernel
    def run():
        ti.loop_config(serialize=True)
        for k in range(n):
            own, speed = start[k], 0.0
            for _ in range(100):
                speed -= 0.01 * ti.sin(own)
                own += 0.01 * speed
            angle[k] = own

    own, speed = noise(n).astype(np.float64), np.zeros(n)
    for _ in range(100):
        speed -= 0.01 * np.sin(own)
        own += 0.01 * speed
    return Idiom(run, angle, own)
