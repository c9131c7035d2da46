"""The settings in force, where Taichi keeps them."""

from taichi_like import _configuration


def current_cfg() -> _configuration.Configuration:
    """The main options of `ti.init`, which `ti.cfg` gives too."""
    return _configuration.CURRENT
