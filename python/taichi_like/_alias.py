"""Answering `import taichi` with this package."""

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

_OURS = "taichi_like"
_THEIRS = "taichi"


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives each of our modules under Taichi's name too, without running it again."""

    def find_spec(
        self, fullname: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname.partition(".")[0] != _THEIRS:
            return None
        if importlib.util.find_spec(_our_name(fullname)) is None:
            raise ModuleNotFoundError(
                f"taichi_like has no counterpart of {fullname}", name=fullname
            )
        return importlib.machinery.ModuleSpec(fullname, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_our_name(module.__name__))


def _our_name(name: str) -> str:
    return _OURS + name.removeprefix(_THEIRS)


def install_as_taichi() -> None:
    """Has every later `import taichi`, and of its submodules, give this package."""
    loaded = sys.modules.get(_THEIRS)
    if loaded is not None and loaded is not sys.modules[_OURS]:
        raise ImportError("Taichi itself is already imported: call install_as_taichi() earlier")
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias())
    sys.modules[_THEIRS] = sys.modules[_OURS]
