"""The settings in force, where Taichi keeps them."""

from taichi_like._values import configuration


def current_cfg() -> configuration.Configuration:
    """Returns `ti.cfg`, which shows the main options of `ti.init`."""
    return configuration.CURRENT
