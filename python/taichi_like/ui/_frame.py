"""The recorded drawing calls of a window's current frame."""

import contextlib
from collections.abc import Callable, Iterator

from taichi_like._display.widgets import Widgets


class Frame:
    """A list of drawing calls, and the rule for when it is cleared.

    A program with a hidden window need not call `show`, so there, reading the frame ends it. It is
    kept until the next drawing call, so that it can still be read in another way, or shown.
    """

    def __init__(self, widgets: Widgets | None = None, is_hidden: bool = False) -> None:
        self._widgets = widgets
        self._is_hidden = is_hidden
        self._strokes: list[Callable[[], None]] = []
        self._readings: set[str] = set()

    def open(self) -> None:
        """Starts a new frame if the last one was read. Call it before any drawing."""
        if self._readings:
            self.clear()

    def add(self, stroke: Callable[[], None]) -> None:
        self.open()
        self._strokes.append(stroke)

    @contextlib.contextmanager
    def read_as(self, way: str) -> Iterator[None]:
        """Brackets one read. Reading twice in the same way means that an empty frame has passed."""
        if way in self._readings:
            self.clear()
        yield
        if self._is_hidden:
            self._readings.add(way)

    def draw(self) -> None:
        for stroke in self._strokes:
            stroke()

    def clear(self) -> None:
        self._strokes.clear()
        self._readings.clear()
        if self._widgets is not None:
            self._widgets.next_frame()
