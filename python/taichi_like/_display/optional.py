"""Libraries that only windows and file formats need, loaded when they are first used."""

import importlib
import os
from typing import Any

INSTALL = 'pip install "taichi_like[gui]"'
_PACKAGES = {"PIL": "pillow", "pygame": "pygame-ce", "imageio_ffmpeg": "imageio-ffmpeg"}


def require(module: str, purpose: str) -> Any:
    """Imports a library of the `gui` extra, or says how to get it."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        return importlib.import_module(module)
    except ImportError as error:
        name = module.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {module} ({error}). Run: {INSTALL}, or for this alone: "
            f"pip install {_PACKAGES.get(name, name)}"
        ) from None
