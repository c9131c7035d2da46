"""Placeholders for the Taichi features that are not supported. Each raises when it is used."""

from typing import Any, NoReturn

from taichi_like._base.errors import unsupported
from taichi_like._values import configuration

_NAMES_BY_FEATURE = {
    "meshes": "Mesh MeshInstance mesh_local mesh_patch_idx",
    "ahead-of-time compilation": "aot DeviceCapability",
}
_FEATURES = {name: what for what, names in _NAMES_BY_FEATURE.items() for name in names.split()}


class Unsupported:
    """Stands for a function, a class or a module that is not built yet."""

    def __init__(self, name: str, feature: str) -> None:
        self._name = name
        self._feature = feature

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(f"{self._feature} ({self._name})")

    def __getattr__(self, name: str) -> "Unsupported":
        if name.startswith("_"):
            raise AttributeError(name)
        return Unsupported(f"{self._name}.{name}", self._feature)

    def __repr__(self) -> str:
        return f"<{self._name}, which is not supported yet>"


def missing_attribute(name: str) -> Any:
    """The package's `__getattr__`."""
    if name == "cfg":
        return configuration.CURRENT
    if name not in _FEATURES:
        raise AttributeError(f"module 'taichi_like' has no attribute '{name}'")
    return Unsupported(f"ti.{name}", _FEATURES[name])
