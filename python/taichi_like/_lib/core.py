"""What this machine and this package offer, under Taichi's names."""

from taichi_like._base.device import try_arch as _try_arch

GGUI_AVAILABLE = False


def with_cuda() -> bool:
    """Whether a CUDA device can be opened."""
    return _try_arch("cuda")["usable"]


def with_vulkan() -> bool:
    """There is no Vulkan back end."""
    return False
