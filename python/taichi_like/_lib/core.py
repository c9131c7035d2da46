"""What this machine and this package offer, under Taichi's names."""

from taichi_like import _core

GGUI_AVAILABLE = False


def with_cuda() -> bool:
    """Whether a CUDA device can be opened."""
    try:
        _core.Context({"arch": "cuda", "enable_fallback": "0"}).close()
    except _core.ArchUnavailableError:
        return False
    return True


def with_vulkan() -> bool:
    """There is no Vulkan back end."""
    return False
