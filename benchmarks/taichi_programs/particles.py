"""Particles that act on each other: all pairs, or the neighbours that a grid finds."""

from workloads import Arrays, Case, Size
from workloads import particles as w

from .language import field_of, ti


def nbody(size: Size, data: Arrays) -> Case:
    n = size.count
    position = field_of(data["position"], 1)
    acceleration = ti.Vector.field(3, ti.f32, n)

    @ti.kernel
    def run():
        for i in position:
            total = ti.Vector([0.0, 0.0, 0.0])
            for j in range(n):
                towards = position[j] - position[i]
                total += towards * (1 / towards.norm(w.SOFTENING)) ** 3
            acceleration[i] = total

    return Case(run, acceleration.to_numpy)


def sph(size: Size, data: Arrays) -> Case:
    n = size.grid
    x, v = field_of(data["x"], 1), field_of(data["v"], 1)
    acceleration = ti.Vector.field(3, ti.f32, size.count)
    density, pressure = ti.field(ti.f32, size.count), ti.field(ti.f32, size.count)
    population = ti.field(ti.i32, (n, n, n))
    members = ti.field(ti.i32, (n, n, n, w.CELL_CAPACITY))

    @ti.kernel
    def fill_cells():
        for cell in ti.grouped(population):
            population[cell] = 0
        for p in x:
            cell = int(x[p])
            slot = ti.atomic_add(population[cell], 1)
            if slot < w.CELL_CAPACITY:
                members[cell, slot] = p

    @ti.kernel
    def find_pressure():
        for p in x:
            total = 0.0
            for offset in ti.grouped(ti.ndrange((-1, 2), (-1, 2), (-1, 2))):
                cell = int(x[p]) + offset
                if cell.min() >= 0 and cell.max() < n:
                    for slot in range(ti.min(population[cell], w.CELL_CAPACITY)):
                        r2 = (x[p] - x[members[cell, slot]]).norm_sqr()
                        if r2 < 1:
                            total += (1 - r2) ** 3
            density[p] = total / 8
            pressure[p] = w.STIFFNESS * ti.max(density[p] - w.REST_DENSITY, 0)

    @ti.kernel
    def move():
        for p in x:
            force = ti.Vector([0.0, 0.0, 0.0])
            for offset in ti.grouped(ti.ndrange((-1, 2), (-1, 2), (-1, 2))):
                cell = int(x[p]) + offset
                if cell.min() >= 0 and cell.max() < n:
                    for slot in range(ti.min(population[cell], w.CELL_CAPACITY)):
                        q = members[cell, slot]
                        away = x[p] - x[q]
                        r = away.norm()
                        if 1e-9 < r < 1:
                            push = (pressure[p] + pressure[q]) / 2 * (1 - r) ** 2 * away / r
                            drag = w.VISCOSITY * (1 - r) * (v[q] - v[p])
                            force += (push + drag) / density[q]
            acceleration[p] = force / (8 * density[p]) - ti.Vector([0, w.FALL, 0])
        for p in x:
            v[p] += w.SPH_DT * acceleration[p]
            x[p] = ti.math.clamp(x[p] + w.SPH_DT * v[p], 0.01, n - 0.01)

    def run() -> None:
        fill_cells()
        find_pressure()
        move()

    return Case(run, acceleration.to_numpy)
