"""Where older Taichi programs find `real_func`."""

from taichi_like._frontend.func import real_func

__all__ = ["real_func"]
