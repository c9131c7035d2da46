"""Where older Taichi programs find `real_func`."""

from taichi_like._func import real_func

__all__ = ["real_func"]
