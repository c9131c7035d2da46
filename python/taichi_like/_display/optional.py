"""Libraries that only windows and file formats need, loaded when they are first used."""

import importlib
import os
from typing import Any

INSTALL = 'pip install "taichi_like[gui]"'


def require(module: str, purpose: str) -> Any:
    """Imports a library of the `gui` extra, or says how to get it."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {module} ({error}). Run: {INSTALL}") from None
