"""What this machine and this package offer, under Taichi's names."""

GGUI_AVAILABLE = False


def with_cuda() -> bool:
    """Whether a CUDA device can be opened."""
    from taichi_like._doctor import _try_arch

    return _try_arch("cuda")["usable"]


def with_vulkan() -> bool:
    """There is no Vulkan back end."""
    return False
