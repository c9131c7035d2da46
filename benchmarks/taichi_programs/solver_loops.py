import numpy as np
from workloads import Arrays, Case, Size
from workloads import solver_loops as w

from .language import field_of, ti


def neighbour_sum(size: Size, data: Arrays) -> Case:
    side = size.grid + 2
    x, v, starts = field_of(data["x"], 1), field_of(data["v"], 1), field_of(data["starts"])
    rate = ti.field(ti.f32, size.count)

    @ti.kernel
    def run():
        for p in x:
            total = 0.0
            for offset in ti.grouped(ti.ndrange((-1, 2), (-1, 2), (-1, 2))):
                i, j, k = int(x[p]) + offset
                cell = (i * side + j) * side + k
                for q in range(starts[cell], starts[cell + 1]):
                    away = x[p] - x[q]
                    r = away.norm()
                    if q != p and r < 1:
                        total += (1 - r) ** 2 / r * (v[p] - v[q]).dot(away)
            rate[p] = total

    return Case(run, rate.to_numpy)


def wide_cell(size: Size, data: Arrays) -> Case:
    f, solid, e = field_of(data["f"], 1), field_of(data["solid"]), field_of(data["e"], 1)
    kept = ti.Vector.field(len(w.DIRECTIONS), ti.f32, size.count)
    velocity, density = ti.Vector.field(3, ti.f32, size.count), ti.field(ti.f32, size.count)

    @ti.kernel
    def run():
        for cell in solid:
            if not solid[cell]:
                kept[cell] = f[cell]
                momentum = ti.Vector([0.0, 0.0, 0.0])
                for d in ti.static(range(len(w.DIRECTIONS))):
                    momentum += f[cell][d] * e[d]
                density[cell] = f[cell].sum()
                velocity[cell] = momentum / density[cell]

    return Case(run, lambda: np.column_stack([velocity.to_numpy(), density.to_numpy()]))


def slot_gather(size: Size, data: Arrays) -> Case:
    triple = ti.types.vector(3, ti.f64)
    members = {"mass": ti.f64, "velocity": triple, "force": triple, "volume": ti.f64}
    nodes = ti.Struct.field(members, shape=len(data["nodes"]))
    nodes.velocity.from_numpy(data["nodes"][:, 1:4].copy())
    nodes.force.from_numpy(data["nodes"][:, 4:7].copy())
    lengths, listed = field_of(data["lengths"]), field_of(data["listed"])
    weights = field_of(data["weights"])
    markers = ti.Struct.field({"velocity": triple, "force": triple}, shape=size.count)

    @ti.kernel
    def run():
        for m in markers:
            velocity, force = triple(0), triple(0)
            for slot in range(m * w.SLOTS, m * w.SLOTS + lengths[m]):
                velocity += weights[slot] * nodes[listed[slot]].velocity
                force += weights[slot] * nodes[listed[slot]].force
            markers[m].velocity = velocity
            markers[m].force = force

    return Case(run, lambda: np.hstack([markers.velocity.to_numpy(), markers.force.to_numpy()]))
