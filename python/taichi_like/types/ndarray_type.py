"""The annotation of arrays, where Taichi keeps it."""

from taichi_like._frontend.annotations import NdarrayType

__all__ = ["ndarray"]

ndarray = NdarrayType
