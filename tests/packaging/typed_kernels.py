"""A user's program that pyright must accept, and that must run."""

import numpy as np

import taichi_like as ti
from taichi_like.math import mat2, vec2

ti.init(arch=ti.cpu, default_fp=ti.f32, random_seed=1)
heat = ti.field(ti.f32, shape=(4, 4))
wind = ti.Vector.field(3, ti.f32, shape=4)
gusts = ti.math.vec3.field(shape=4)
states = ti.types.vector(5, ti.f32).field(shape=4)
counts = ti.ndarray(ti.i32, 4)


@ti.dataclass
class Body:
    velocity: vec2
    mass: ti.float64


bodies = Body.field(shape=2)
springs = ti.Struct.field({"length": ti.f32}, shape=2)
springs.length.fill(1)


@ti.func
def turned(rotation: mat2, v: vec2) -> vec2:
    return rotation @ v * 2.0 + vec2(v.y, 0)


@ti.func
def energy(body: Body) -> ti.f64:
    return 0.5 * body.mass * body.velocity.norm_sqr()


@ti.real_func
def double(number: ti.ref[ti.i32]) -> None:
    ti.atomic_add(number, number)


@ti.kernel
def blow(strength: ti.f32, direction: ti.math.vec3) -> ti.i32:
    found: ti.i32 = 0
    for i in wind:
        wind[i] += strength * direction.normalized() * (1 + ti.random())
        found += ti.i32(wind[i].x > 0)
    double(found)
    return found


@ti.kernel
def copy(source: ti.template, target: ti.Template, scale: ti.template[...]) -> None:
    for index in ti.grouped(source):
        target[index] = source[index] * scale


@ti.kernel
def fill(grid: ti.types.ndarray[ti.f32, 2], sums: ti.types.NDArray[ti.i32, 1]) -> ti.f64:
    for i, j in ti.ndrange(grid.shape[0], grid.shape[1]):
        grid[i, j] = heat[i, j] + ti.sqrt(ti.cast(i, ti.f32))
        ti.atomic_add(sums[i], 1)
    return energy(Body(turned(mat2(1, 0, 0, 1), vec2(0, 1)), 2))


@ti.kernel
def assemble(entries: ti.types.sparse_matrix_builder, any_array: ti.types.ndarray) -> vec2:
    for i in any_array:
        entries[i, i] += any_array[i]
    return ti.Vector([1.0, 2.0])


assert blow(2, ti.math.vec3(1, 0, 0)) == 8
copy(wind, gusts, 2)
assert gusts[0].x == 2 * wind[0].x
assert fill(np.zeros((4, 4), np.float32), counts) == 5
assert assemble(ti.linalg.SparseMatrixBuilder(4, 4, 4), counts).y == 2
