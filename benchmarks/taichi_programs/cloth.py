"""A sheet of masses and damped springs, which falls on a ball."""

from workloads import Arrays, Case, Size
from workloads import cloth as w

from .language import field_of, ti


def cloth(size: Size, data: Arrays) -> Case:
    n = size.count
    x, v = field_of(data["x"], 1), field_of(data["v"], 1)
    force = ti.Vector.field(3, ti.f32, (n, n))

    @ti.kernel
    def run():
        for i, j in x:
            total = ti.Vector([0.0, -w.GRAVITY, 0.0])
            for di, dj in ti.static(w.SPRINGS):
                if 0 <= i + di < n and 0 <= j + dj < n:
                    span = x[i + di, j + dj] - x[i, j]
                    along = span.normalized()
                    stretch = span.norm() - (di * di + dj * dj) ** 0.5 / n
                    parting = (v[i + di, j + dj] - v[i, j]).dot(along)
                    total += (w.STIFFNESS * stretch + w.DAMPING * parting) * along
            force[i, j] = total
        for i, j in x:
            v[i, j] += w.DT * force[i, j]
            outwards = x[i, j] - ti.Vector(w.BALL_CENTRE)
            if outwards.norm() < w.BALL_RADIUS:
                normal = outwards.normalized()
                v[i, j] -= ti.min(v[i, j].dot(normal), 0) * normal
            x[i, j] += w.DT * v[i, j]

    return Case(run, v.to_numpy)
