"""Quaternions and transforms, against SciPy."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

import taichi_like as ti
from taichi_like import geometry as g

AXES = np.random.default_rng(0).normal(size=(10, 3))
AXES /= np.linalg.norm(AXES, axis=1, keepdims=True)
ANGLES = np.array([0, 1e-9, 9e-4, 2e-3, 0.09, 0.19, 0.21, 1, 3, np.pi - 1e-3])
VECTORS = AXES * ANGLES[:, None]
P, Q = Rotation.from_rotvec(VECTORS), Rotation.from_rotvec(VECTORS[::-1, ::-1])
V = np.random.default_rng(1).normal(size=(10, 3))
POSE, OTHER = np.hstack([V, P.as_quat()]), np.hstack([AXES, Q.as_quat()])
MATRICES = np.tile(np.eye(4), (10, 1, 1))
MATRICES[:, :3, :3], MATRICES[:, :3, 3] = P.as_matrix(), V
BETWEEN = [Slerp([0, 1], Rotation.concatenate([p, q]))(0.3) for p, q in zip(P, Q, strict=True)]

CASES = {
    g.quat_from_axis_angle: (7 * AXES, ANGLES, P.as_quat()),
    g.quat_from_rotation_vector: (VECTORS, P.as_quat()),
    g.quat_to_rotation_vector: (-P.as_quat(), VECTORS),
    g.quat_from_matrix: (P.as_matrix(), P.as_quat()),
    g.quat_to_matrix: (P.as_quat(), P.as_matrix()),
    g.quat_multiply: (P.as_quat(), Q.as_quat(), (P * Q).as_quat()),
    g.quat_inverse: (P.as_quat(), P.inv().as_quat()),
    g.quat_rotate: (P.as_quat(), V, P.apply(V)),
    g.quat_slerp: (
        P.as_quat(),
        -Q.as_quat(),
        np.full(10, 0.3),
        Rotation.concatenate(BETWEEN).as_quat(),
    ),
    g.transform: (V, P.as_quat(), POSE),
    g.transform_point: (POSE, AXES, P.apply(AXES) + V),
    g.transform_vector: (POSE, V, P.apply(V)),
    g.transform_multiply: (POSE, OTHER, np.hstack([P.apply(AXES) + V, (P * Q).as_quat()])),
    g.transform_inverse: (POSE, np.hstack([-P.inv().apply(V), P.inv().as_quat()])),
    g.transform_to_matrix: (POSE, MATRICES),
}
each_function = pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)


def field_of(data, dtype):
    kinds = {1: lambda dtype: dtype, 2: ti.types.vector, 3: ti.types.matrix}
    grid = ti.field(kinds[data.ndim](*data.shape[1:], dtype), len(data))
    grid.from_numpy(data)
    return grid


@each_function
@pytest.mark.parametrize(("dtype", "precision"), [(ti.f32, 1e-6), (ti.f64, 3e-15)], ids=str)
def test_in_kernels(arch, function, dtype, precision):
    *given, right = CASES[function]
    inputs, found = [field_of(data, dtype) for data in given], field_of(0 * right, dtype)

    @ti.kernel
    def apply():
        for i in found:
            found[i] = function(*[data[i] for data in inputs])

    apply()
    np.testing.assert_allclose(found.to_numpy(), right, atol=precision, rtol=0)


@each_function
def test_in_python(function):
    for *given, right in zip(*CASES[function], strict=True):
        np.testing.assert_allclose(function(*given).to_numpy(), right, atol=3e-15, rtol=0)


def test_derivatives_at_no_rotation(arch):
    v, loss = ti.Vector.field(3, float, (), needs_grad=True), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def there_and_back():
        half = g.quat_slerp([0, 0, 0, 1], g.quat_from_rotation_vector(v[None]), 0.5)
        loss[None] = g.quat_to_rotation_vector(half).dot(ti.Vector([2, 4, 6]))

    with ti.ad.Tape(loss):
        there_and_back()
    assert v.grad[None].to_list() == [1, 2, 3]


def test_wrong_shapes_are_named():
    with pytest.raises(TypeError, match="argument 1 of quat_rotate must be a quaternion"):
        g.quat_rotate([1, 0, 0], [0, 0, 0, 1])
