"""The few names that Taichi never made public, but that programs use."""

from taichi_like.lang import exception, impl
