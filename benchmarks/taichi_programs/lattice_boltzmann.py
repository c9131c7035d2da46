"""A D2Q9 lattice Boltzmann step, which streams and collides in one pass."""

from workloads import Arrays, Case, Size
from workloads import lattice_boltzmann as w

from .language import field_of, ti


def lattice_boltzmann(size: Size, data: Arrays) -> Case:
    n = size.count
    solid = field_of(data["solid"])
    states = [field_of(data["f"], 1), ti.Vector.field(9, ti.f32, (n, n))]

    @ti.kernel
    def step(old: ti.template(), new: ti.template()):
        for i, j in solid:
            if solid[i, j] == 0:
                f = ti.Vector.zero(ti.f32, 9)
                momentum = ti.Vector([0.0, 0.0])
                for k in ti.static(range(9)):
                    e = ti.Vector(w.DIRECTIONS[k])
                    origin = (ti.Vector([i, j]) - e) % n
                    if solid[origin]:
                        f[k] = old[i, j][8 - k]
                    else:
                        f[k] = old[origin][k]
                    momentum += f[k] * e
                density = f.sum()
                u = momentum / density
                for k in ti.static(range(9)):
                    along = u.dot(ti.Vector(w.DIRECTIONS[k]))
                    shape = 1 + 3 * along + 4.5 * along**2 - 1.5 * u.norm_sqr()
                    new[i, j][k] = f[k] + w.RELAXATION * (density * w.WEIGHTS[k] * shape - f[k])

    def run() -> None:
        step(*states)
        step(*reversed(states))

    return Case(run, states[1].to_numpy, batch=2)
