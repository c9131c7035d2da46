"""Data-parallel simulation kernels, compiled just in time for SIMD threads and CUDA."""

from taichi_like._arch import (
    amdgpu,
    arm64,
    cpu,
    cuda,
    dx11,
    dx12,
    gles,
    gpu,
    metal,
    opengl,
    vulkan,
    x64,
    x86_64,
)
from taichi_like._core import ArchUnavailableError, DeviceError, DeviceLostError, OutOfMemoryError
from taichi_like._device import device_info, empty_cache, memory_stats
from taichi_like._runtime import init, reset, sync
