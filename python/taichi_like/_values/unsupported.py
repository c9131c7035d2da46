"""Placeholders for the Taichi features that are not supported. Each raises when it is used."""

from typing import Any

from taichi_like._base.errors import unsupported
from taichi_like._values import configuration
from taichi_like._values.dtypes import UnbuiltType

_NAMES_BY_FEATURE = {
    "meshes": "Mesh MeshInstance mesh_local mesh_patch_idx",
    "quantised types": "BitpackedFields",
    "argument packs": "ArgPack argpack",
    "graphs and ahead-of-time compilation": "graph aot DeviceCapability",
    "textures": "Texture Format",
}
_FEATURES = {name: what for what, names in _NAMES_BY_FEATURE.items() for name in names.split()}


class Unsupported:
    """Stands for a function, a class or a module that is not built yet."""

    def __init__(self, name: str, feature: str) -> None:
        self._name = name
        self._feature = feature

    def __call__(self, *args: Any, **kwargs: Any) -> UnbuiltType:
        feature = f"{self._feature} ({self._name})"
        if self._name.startswith("ti.types."):
            return UnbuiltType(feature)
        raise unsupported(feature)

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
