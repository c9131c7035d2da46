"""Where frames go: a desktop window, a notebook's output, or nowhere."""

import io
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_like._base.files import PathLike, replacing
from taichi_like._display.events import Input
from taichi_like._display.optional import require

# Called with the screen and a way to get its picture, after each frame of any screen.
frame_observers: list[Callable[["Screen", Callable[[], np.ndarray]], None]] = []


def encoded(rows: np.ndarray, name: str, **options: Any) -> bytes:
    """Rows of pixels in the format that the name's ending says."""
    file = io.BytesIO()
    file.name = name
    require("PIL.Image", "Writing an image").fromarray(rows).save(file, **options)
    return file.getvalue()


def save_rows(rows: np.ndarray, file: PathLike, **options: Any) -> None:
    """Writes rows of pixels. Pillow gets no real file, since it overlooks a write cut short."""
    content = encoded(rows, os.fsdecode(file), **options)
    with replacing(file) as draft:
        draft.write_bytes(content)


class Screen:
    """Shows nothing, and as fast as it can: what a program gets where there is no display."""

    is_visible = False
    takes_input = False

    def __init__(self) -> None:
        self.input = Input()
        self.frames = 0
        self._due = 0.0

    def show(self, rows: Callable[[], np.ndarray], fps_limit: float | None) -> None:
        self.input.click = None  # no widget of this frame took it
        if self.is_visible:
            time.sleep(max(self._due - time.monotonic(), 0))
            self._due = max(self._due + 1 / fps_limit, time.monotonic()) if fps_limit else 0
            self._present(rows())
        self.frames += 1
        for observer in frame_observers:
            observer(self, rows)

    def poll(self) -> Input:
        return self.input

    def wait(self) -> None:
        """Sleeps briefly, while the program waits for an event."""
        raise RuntimeError("no key can be waited for, since this window is not on a desktop")

    def close(self) -> None:
        self.is_visible = False

    def _present(self, rows: np.ndarray) -> None:
        raise NotImplementedError


class NotebookScreen(Screen):
    """Replaces one picture in the cell's output."""

    is_visible = True
    _handle: Any = None

    def _present(self, rows: np.ndarray) -> None:
        display = require("IPython.display", "Showing a frame in a notebook")
        picture = display.Image(encoded(rows, "frame.png", compress_level=1))
        if self._handle is None:
            self._handle = display.display(picture, display_id=True)
        else:
            self._handle.update(picture)
