"""The archs that `ti.init` takes, such as `ti.cpu` and `ti.cuda`."""

import enum
import platform


class Arch(enum.Enum):
    """A back end. Those other than the CPU and CUDA fall back to CUDA, then to the CPU."""

    x64 = enum.auto()
    arm64 = enum.auto()
    cuda = enum.auto()
    metal = enum.auto()
    vulkan = enum.auto()
    opengl = enum.auto()
    gles = enum.auto()
    dx11 = enum.auto()
    dx12 = enum.auto()
    amdgpu = enum.auto()


x64 = x86_64 = Arch.x64
arm64 = Arch.arm64
cpu = arm64 if platform.machine() == "aarch64" else x64
cuda = Arch.cuda
metal = Arch.metal
vulkan = Arch.vulkan
opengl = Arch.opengl
gles = Arch.gles
dx11 = Arch.dx11
dx12 = Arch.dx12
amdgpu = Arch.amdgpu
gpu = [cuda, metal, vulkan, opengl, dx11, dx12, gles, amdgpu]


def arch_named(name: str) -> Arch:
    """The arch that the runtime calls `name`: "cpu" or "cuda"."""
    return cuda if name == "cuda" else cpu
