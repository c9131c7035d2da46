"""Quaternions and rigid transforms."""

from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import TaichiTypeError
from taichi_like._values.dtypes import as_dtype
from taichi_like._values.matrix import Matrix, from_array


def _apply(name: str, *arguments: Any) -> Any:
    if _core.is_building():
        return _core.rigid_in_kernel(name, arguments, as_dtype(float)._code)
    arrays = [np.asarray(x.to_numpy() if isinstance(x, Matrix) else x) for x in arguments]
    if any(array.dtype.kind not in "biuf" or array.ndim > 2 for array in arrays):
        raise TaichiTypeError(f"{name} takes numbers, vectors and matrices, not {arguments!r}")
    return from_array(_core.rigid_in_python(name, arrays))


def quat_from_axis_angle(axis: Any, angle: Any) -> Any:
    """The rotation by `angle` radians about `axis`, which may have any length.

    Example::

        turn = ti.geometry.quat_from_axis_angle([0, 0, 1], np.pi / 2)
        assert np.allclose(ti.geometry.quat_rotate(turn, [1, 0, 0]).to_numpy(), [0, 1, 0])
    """
    return _apply("quat_from_axis_angle", axis, angle)


def quat_from_rotation_vector(vector: Any) -> Any:
    """The rotation about a vector, by its length in radians. It is smooth at zero."""
    return _apply("quat_from_rotation_vector", vector)


def quat_to_rotation_vector(q: Any) -> Any:
    """The rotation's axis times its angle, which is at most pi."""
    return _apply("quat_to_rotation_vector", q)


def quat_from_matrix(matrix: Any) -> Any:
    """The quaternion of a 3 x 3 rotation matrix. Its w is not negative."""
    return _apply("quat_from_matrix", matrix)


def quat_to_matrix(q: Any) -> Any:
    """The 3 x 3 rotation matrix."""
    return _apply("quat_to_matrix", q)


def quat_multiply(p: Any, q: Any) -> Any:
    """The Hamilton product: the rotation `q`, and then `p`."""
    return _apply("quat_multiply", p, q)


def quat_inverse(q: Any) -> Any:
    """The opposite rotation, which is the conjugate."""
    return _apply("quat_inverse", q)


def quat_rotate(q: Any, vector: Any) -> Any:
    """The rotated vector."""
    return _apply("quat_rotate", q, vector)


def quat_slerp(p: Any, q: Any, t: Any) -> Any:
    """Turns from `p` at t = 0 to `q` at t = 1, at a constant rate and the shorter way."""
    return _apply("quat_slerp", p, q, t)


def transform(position: Any, rotation: Any) -> Any:
    """The transform that rotates by a quaternion, and then moves the origin to `position`."""
    return _apply("transform", position, rotation)


def transform_point(pose: Any, point: Any) -> Any:
    """The rotated and moved point."""
    return _apply("transform_point", pose, point)


def transform_vector(pose: Any, vector: Any) -> Any:
    """The rotated vector, which does not move."""
    return _apply("transform_vector", pose, vector)


def transform_multiply(outer: Any, inner: Any) -> Any:
    """The transform that applies `inner`, and then `outer`."""
    return _apply("transform_multiply", outer, inner)


def transform_inverse(pose: Any) -> Any:
    """The transform that undoes this one."""
    return _apply("transform_inverse", pose)


def transform_to_matrix(pose: Any) -> Any:
    """The 4 x 4 matrix that acts on columns (x, y, z, 1)."""
    return _apply("transform_to_matrix", pose)
