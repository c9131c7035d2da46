"""The import hook that makes `import taichi` and `import quadrants` give this package."""

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from taichi_like._dialects import inner_paths

_OURS = "taichi_like"
_THEIRS = "taichi"
_FORK = "quadrants"


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives each of our modules under Taichi's name too, without running it again."""

    def find_spec(
        self, fullname: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname.partition(".")[0] != _THEIRS:
            return None
        if f"{fullname}.".startswith(f"{_THEIRS}.examples."):
            return _find_example(fullname, path)
        if importlib.util.find_spec(_our_name(fullname)) is None:
            raise ModuleNotFoundError(
                f"taichi_like has no counterpart of {fullname}", name=fullname
            )
        return importlib.machinery.ModuleSpec(fullname, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_our_name(module.__name__))


class _ForkAlias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives the Quadrants dialect, which is built only when a program imports it."""

    def find_spec(
        self, fullname: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        top, *parts = fullname.split(".")
        if top != _FORK:
            return None
        if parts and not isinstance(_fork_module(parts), ModuleType):
            raise ModuleNotFoundError(
                f"taichi_like has no counterpart of {fullname}", name=fullname
            )
        return importlib.machinery.ModuleSpec(fullname, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = _fork_module(module.__name__.split(".")[1:])


def _fork_module(parts: list[str]) -> Any:
    from taichi_like._dialects.quadrants import package

    found: Any = package.build(sys.modules[_OURS])
    for name in parts:
        found = getattr(found, name, None)
    return found


def _find_example(fullname: str, path: Any) -> importlib.machinery.ModuleSpec | None:
    """Finds `taichi.examples` in an installed Taichi, since some programs import from it."""
    if fullname.count(".") > 1:
        return importlib.machinery.PathFinder.find_spec(fullname, path)
    installed = importlib.machinery.PathFinder.find_spec(_THEIRS)
    for package in (installed and installed.submodule_search_locations) or []:
        if (folder := Path(package, "examples")).is_dir():
            spec = importlib.machinery.ModuleSpec(fullname, None, is_package=True)
            spec.submodule_search_locations = [str(folder)]
            return spec
    raise ModuleNotFoundError(
        f"{fullname} comes with Taichi, which is not installed. Run: pip install taichi",
        name=fullname,
    )


def _our_name(name: str) -> str:
    return _OURS + name.removeprefix(_THEIRS)


def install_as_taichi() -> None:
    """Makes every later `import taichi` or `import quadrants` give this package.

    Programs for either then run unchanged. It covers submodules too, and lasts for the whole
    process.

    Raises:
        ImportError: Taichi or Quadrants itself has already been imported.
    """
    loaded = sys.modules.get(_THEIRS)
    if loaded is not None and loaded is not sys.modules[_OURS]:
        raise ImportError("Taichi itself is already imported: call install_as_taichi() earlier")
    if not getattr(sys.modules.get(_FORK), "__name__", _OURS).startswith(_OURS):
        raise ImportError("Quadrants itself is already imported: call install_as_taichi() earlier")
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path[:0] = _Alias(), _ForkAlias()
    sys.modules[_THEIRS] = sys.modules[_OURS]
    inner_paths.install(sys.modules[_OURS])
