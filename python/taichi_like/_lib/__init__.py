"""Private in Taichi, but programs ask it what they can run on."""

from taichi_like._lib import core
