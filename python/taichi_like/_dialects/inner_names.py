"""The names that programs import from Taichi's internal modules and that our public API lacks."""

import math
import operator
from types import SimpleNamespace
from typing import Any

import numpy as np

from taichi_like import _core, ui
from taichi_like._base import logging, runtime
from taichi_like._base.arch import Arch, cpu, cuda
from taichi_like._base.errors import TaichiTypeError
from taichi_like._base.extension import Extension
from taichi_like._lib import core as _machine
from taichi_like._values import dtypes, matrix_types, ops, struct
from taichi_like._values.matrix import Vector
from taichi_like.lang.impl import current_cfg

DataType, Expr, SceneV2 = dtypes.DataType, _core.Expr, ui.Scene
MatrixType, VectorType, StructType = (
    matrix_types.MatrixType,
    matrix_types.VectorType,
    struct.StructType,
)

add, sub, mul, neg = operator.add, operator.sub, operator.mul, operator.neg
truediv, floordiv, mod = operator.truediv, operator.floordiv, operator.mod
bit_and, bit_or, bit_xor, bit_not = operator.and_, operator.or_, operator.xor, operator.invert
bit_shl, bit_sar = operator.lshift, operator.rshift
clz, popcnt, logical_not = ops.clz, ops.popcnt, ops.logical_not

cook_dtype = dtypes.peek_dtype
in_taichi_scope = inside_kernel = _core.is_building
supported_log_levels = list(logging.LEVELS)
with_amdgpu = with_dx11 = with_dx12 = with_metal = with_opengl = _machine.with_vulkan


def in_python_scope() -> bool:
    return not _core.is_building()


def to_numpy_type(dt: Any) -> type:
    return cook_dtype(dt)._numpy.type


def to_pytorch_type(dt: Any) -> Any:
    import torch

    return getattr(torch, cook_dtype(dt)._numpy.name)


def to_taichi_type(dt: Any) -> dtypes.DataType:
    """Our form of a scalar type of NumPy's or of torch's."""
    if dtypes.is_dtype(dt):
        return cook_dtype(dt)
    try:
        is_torchs = type(dt).__module__ == "torch"
        return dtypes.BY_NUMPY[np.dtype(str(dt).removeprefix("torch.") if is_torchs else dt)]
    except (KeyError, TypeError):
        raise TaichiTypeError(f"no scalar type stands for {dt!r}") from None


def arch_name(arch: Arch) -> str:
    return arch.name


def host_arch() -> Arch:
    return cpu


def is_arch_supported(arch: Arch) -> bool:
    """Whether kernels can run on it here, without falling back."""
    return arch is cpu or (arch is cuda and _machine.with_cuda())


def is_extension_supported(arch: Arch, ext: Extension) -> bool:
    """Whether a feature is supported. Every arch gives the same answer, by fallback."""
    return ext not in (Extension.mesh, Extension.bls, Extension.extfunc)


def get_runtime() -> SimpleNamespace:
    """A copy of the runtime's state. Programs ask its `prog` whether `ti.init` has run."""
    is_started = runtime.context_if_started() is not None
    return SimpleNamespace(
        prog=SimpleNamespace(config=current_cfg) if is_started else None,
        default_fp=cook_dtype(float),
        default_ip=cook_dtype(int),
        sync=runtime.sync,
    )


def euler_to_vec(yaw: float, pitch: float) -> Vector:
    """The unit vector that is z, turned towards x by `yaw` and raised towards y by `pitch`."""
    level = math.cos(pitch)
    return Vector([level * math.sin(yaw), math.sin(pitch), level * math.cos(yaw)])


def vec_to_euler(v: Any, eps: float = 1e-6) -> tuple[float, float]:
    """The yaw and the pitch of a direction. No case needs `eps`."""
    x, y, z = v
    return math.atan2(x, z), math.atan2(y, math.hypot(x, z))
