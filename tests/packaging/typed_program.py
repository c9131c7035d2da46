"""A user's program that `mypy --strict` must accept, with the installed package's types."""

import taichi_like as ti

ti.init(arch=ti.cpu)
x = ti.field(ti.f32, shape=8)


@ti.kernel
def scale(factor: float) -> None:
    for i in range(8):
        x[i] = factor * ti.sqrt(ti.math.clamp(x[i], 0, 1))


scale(2)
print(x.to_numpy(), ti.types.vector(3, ti.f32))
ti.no_such_name()  # type: ignore[attr-defined]
