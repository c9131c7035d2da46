"""The widgets of a ti.ui window."""

import contextlib
from collections.abc import Iterator
from typing import Any

from taichi_like._display.widgets import Widgets
from taichi_like.ui._frame import Frame

_DEFAULT_PANEL = ("Controls", 0.05, 0.05, 0.4, 0.0)


class Gui:
    """The widgets of a window, which `Window.get_gui` returns.

    Call them in every frame. Each takes its old value and returns the new one.
    """

    def __init__(self, widgets: Widgets, size: tuple[int, int], frame: Frame | None = None) -> None:
        self._frame = frame or Frame()
        self._widgets = widgets
        self._size = size

    def begin(self, name: str, x: float, y: float, width: float, height: float) -> None:
        """Opens a panel. Its position and size are fractions of the window, from the upper left."""
        across, down = self._size
        self._frame.open()
        self._widgets.begin(name, x * across, (1 - y) * down, width * across, height * down)

    def end(self) -> None:
        """Closes the open panel."""
        self._widgets.end()

    @contextlib.contextmanager
    def sub_window(
        self, name: str, x: float, y: float, width: float, height: float
    ) -> Iterator["Gui"]:
        """`begin` and `end`, for a `with` statement."""
        self.begin(name, x, y, width, height)
        try:
            yield self
        finally:
            self.end()

    def text(self, text: str, color: Any = None) -> None:
        """Shows a line of text."""
        self._panel().text(str(text), color)

    def button(self, text: str) -> bool:
        """Shows a button, and returns whether it has just been clicked."""
        return self._panel().button(text)

    def checkbox(self, text: str, old_value: bool) -> bool:
        """Shows a checkbox, and returns whether it is ticked."""
        return self._panel().checkbox(text, bool(old_value))

    def slider_int(self, text: str, old_value: int, minimum: int, maximum: int) -> int:
        """Shows a slider of integers, and returns its value."""
        return self._panel().slider(text, int(old_value), minimum, maximum, whole=True)

    def slider_float(self, text: str, old_value: float, minimum: float, maximum: float) -> float:
        """Shows a slider of floats, and returns its value."""
        return self._panel().slider(text, float(old_value), minimum, maximum)

    def color_edit_3(self, text: str, old_value: Any) -> tuple[float, ...]:
        """Shows a slider for each of red, green and blue, and returns the colour."""
        self.text(text, old_value)
        return tuple(self.slider_float(name, old_value[k], 0, 1) for k, name in enumerate("RGB"))

    def _panel(self) -> Widgets:
        if not self._widgets.is_open:
            self.begin(*_DEFAULT_PANEL)
        return self._widgets
