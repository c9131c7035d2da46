"""Triangle meshes, bounding boxes, surface extraction and rigid motion, on both archs.

A quaternion is a vector `(x, y, z, w)` of length 1. A transform is a vector of 7: a position, and
then a quaternion. Their functions work in kernels and in Python.
"""

from taichi_like.geometry._boxes import BVH
from taichi_like.geometry._marching_cubes import marching_cubes
from taichi_like.geometry._mesh import TriangleMesh
from taichi_like.geometry._rigid import (
    quat_from_axis_angle,
    quat_from_matrix,
    quat_from_rotation_vector,
    quat_inverse,
    quat_multiply,
    quat_rotate,
    quat_slerp,
    quat_to_matrix,
    quat_to_rotation_vector,
    transform,
    transform_inverse,
    transform_multiply,
    transform_point,
    transform_to_matrix,
    transform_vector,
)

__all__ = [
    "BVH",
    "TriangleMesh",
    "marching_cubes",
    "quat_from_axis_angle",
    "quat_from_matrix",
    "quat_from_rotation_vector",
    "quat_inverse",
    "quat_multiply",
    "quat_rotate",
    "quat_slerp",
    "quat_to_matrix",
    "quat_to_rotation_vector",
    "transform",
    "transform_inverse",
    "transform_multiply",
    "transform_point",
    "transform_to_matrix",
    "transform_vector",
]
