"""Single passes over long arrays."""

from workloads import Arrays, Case, Size
from workloads import streams as w

from .language import field_of, ti


def saxpy(size: Size, data: Arrays) -> Case:
    x, y = field_of(data["x"]), field_of(data["y"])

    @ti.kernel
    def run(a: ti.f32):
        for i in y:
            y[i] += a * x[i]

    return Case(lambda: run(2.0), y.to_numpy)


def sum(size: Size, data: Arrays) -> Case:
    x, total = field_of(data["x"]), ti.field(ti.f32, ())

    @ti.kernel
    def run():
        for i in x:
            ti.atomic_add(total[None], x[i])

    return Case(run, lambda: total.to_numpy().reshape(1))


def histogram(size: Size, data: Arrays) -> Case:
    x, bins = field_of(data["x"]), ti.field(ti.i32, w.BINS)

    @ti.kernel
    def run():
        for b in bins:
            bins[b] = 0
        for i in x:
            ti.atomic_add(bins[int(x[i] * w.BINS)], 1)

    return Case(run, bins.to_numpy)
