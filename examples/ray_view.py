"""Draws meshes on a floor by casting rays at them, for the examples that have meshes."""

import taichi_like as ti
from taichi_like.math import vec3

LIGHT = vec3(0.4, 0.85, 0.35).normalized()
SKY, FLOOR = vec3(0.08, 0.09, 0.12), vec3(0.42, 0.44, 0.48)


@ti.func
def _is_lit(point: vec3, meshes: ti.template()) -> bool:
    is_lit = True
    for mesh in ti.static(meshes):
        is_lit = is_lit and not mesh.cast_ray(point, LIGHT).hit
    return is_lit


@ti.kernel
def paint(
    picture: ti.template(), meshes: ti.template(), tint_of: ti.template(), eye: vec3, target: vec3
) -> None:
    """`tint_of(k, face)` gives the colour of a face of the k-th mesh. The floor is at y = 0."""
    ahead = (target - eye).normalized()
    right = ahead.cross(vec3(0, 1, 0)).normalized()
    for pixel in ti.grouped(picture):
        flat = 0.6 * ((pixel + 0.5) / picture.shape[1] - 0.5)
        ray = (ahead + flat.x * right + flat.y * right.cross(ahead)).normalized()
        distance, normal, tint = ti.select(ray.y < 0, -eye.y / ray.y, 1e3), vec3(0, 1, 0), FLOOR
        for k, mesh in ti.static(enumerate(meshes)):
            found = mesh.cast_ray(eye, ray, distance)
            if found.hit:
                distance, tint = found.distance, tint_of(k, found.face)
                normal = -ti.math.sign(found.normal.dot(ray)) * found.normal
        sun = max(normal.dot(LIGHT), 0) * _is_lit(eye + distance * ray + 2e-3 * normal, meshes)
        colour = tint * (0.15 + 0.25 * abs(normal.dot(ray)) + 0.65 * sun)
        picture[pixel] = ti.math.mix(SKY, colour, ti.exp(-((distance / 6) ** 3)))
