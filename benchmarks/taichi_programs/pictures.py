"""Images in which each pixel loops for as long as it needs."""

from workloads import Arrays, Case, Size
from workloads import pictures as w

from .language import ti

vec3 = ti.math.vec3


def fractal(size: Size, data: Arrays) -> Case:
    n = size.count
    steps = ti.field(ti.f32, (n, n))

    @ti.kernel
    def run():
        for i, j in steps:
            z = ti.Vector([i, j]) * (3 / n) - 1.5
            k = 0
            while z.norm_sqr() < 400 and k < w.FRACTAL_LIMIT:
                z = ti.Vector([z.x * z.x - z.y * z.y, 2 * z.x * z.y]) + ti.Vector(w.FRACTAL_C)
                k += 1
            steps[i, j] = k

    return Case(run, steps.to_numpy)


@ti.func
def distance(p: vec3) -> float:
    ring = ti.Vector([ti.Vector([p.x, p.y - 1]).norm() - 0.75, p.z]).norm() - 0.25
    balls = vec3(p.x % 2 - 1, p.y - 0.3, p.z % 2 - 1).norm() - 0.3
    return ti.min(p.y, ring, balls)


@ti.func
def march(start: vec3, ray: vec3, limit: int) -> float:
    travelled = 0.0
    for _ in range(limit):
        gap = distance(start + travelled * ray)
        if gap < w.TOUCH or travelled > w.FAR:
            break
        travelled += gap
    return travelled


@ti.func
def normal_at(p: vec3) -> vec3:
    slope = vec3(0)
    for axis in ti.static(range(3)):
        step = w.NORMAL_STEP * ti.Vector.unit(3, axis, ti.f32)
        slope[axis] = distance(p + step) - distance(p - step)
    return slope.normalized()


def ray_marcher(size: Size, data: Arrays) -> Case:
    n = size.count
    image = ti.Vector.field(3, ti.f32, (n, n))
    eye, sun, sky, clay = (vec3(*triple) for triple in (w.EYE, w.SUN, w.SKY, w.CLAY))

    @ti.kernel
    def run():
        for i, j in image:
            ray = vec3(i / n - 0.5, j / n - 0.7, 1).normalized()
            depth = march(eye, ray, w.MARCH_LIMIT)
            colour = sky
            if depth <= w.FAR:
                p = eye + depth * ray
                normal = normal_at(p)
                light = 0.2
                if march(p + 0.02 * normal, sun, w.SHADOW_LIMIT) > 3:
                    light += 0.8 * ti.max(normal.dot(sun), 0)
                colour = ti.math.mix(sky, light * clay, ti.exp(-0.1 * depth))
            image[i, j] = colour

    return Case(run, image.to_numpy)
