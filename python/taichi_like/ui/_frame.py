"""What has been drawn for a window's present frame, and when that frame ends."""

import contextlib
from collections.abc import Callable, Iterator

from taichi_like._display.widgets import Widgets


class Frame:
    """A hidden window's program need not call `show`, so there a reading ends the frame.

    It stays until the next one is begun, so that it can also be read in the other ways, or shown.
    """

    def __init__(self, widgets: Widgets | None = None, is_hidden: bool = False) -> None:
        self._widgets = widgets
        self._is_hidden = is_hidden
        self._strokes: list[Callable[[], None]] = []
        self._readings: set[str] = set()

    def open(self) -> None:
        """Comes before any drawing."""
        if self._readings:
            self.clear()

    def add(self, stroke: Callable[[], None]) -> None:
        self.open()
        self._strokes.append(stroke)

    @contextlib.contextmanager
    def read_as(self, way: str) -> Iterator[None]:
        """A second reading in one way is of the next frame, in which nothing was drawn."""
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
