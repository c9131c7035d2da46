"""Chooses where a window's frames go: to the desktop, to a notebook, or nowhere."""

import logging
import os
import sys
from typing import Any

from taichi_like._display.screen import NotebookScreen, Screen, frame_observers


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def open_screen(title: str, size: tuple[int, int], visible: bool, **options: Any) -> Screen:
    """The best screen that there is here. `options` are for a desktop window."""
    if not visible:
        return Screen()
    if _in_notebook():
        return NotebookScreen()
    reason = "there is no display"
    if any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        from taichi_like._display.desktop import DesktopScreen, NoWindowError

        try:
            return DesktopScreen(title, size, **options)
        except NoWindowError as error:
            reason = str(error)
    if not frame_observers:
        logging.getLogger("taichi_like").warning(
            "%s, so window '%s' runs off screen. To keep its frames: "
            "python -m taichi_like run --frames N --save DIR script.py",
            reason,
            title,
        )
    return Screen()
