"""The settings in force, where Taichi keeps them."""

from taichi_like._values import configuration


def current_cfg() -> configuration.Configuration:
    """The main options of `ti.init`, which `ti.cfg` gives too."""
    return configuration.CURRENT
