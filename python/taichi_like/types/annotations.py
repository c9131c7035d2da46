"""The annotation of compile-time parameters, where Taichi keeps it."""

from taichi_like._frontend.annotations import Template

__all__ = ["template"]

template = Template
