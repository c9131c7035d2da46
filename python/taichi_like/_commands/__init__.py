"""The commands of `python -m taichi_like`."""
