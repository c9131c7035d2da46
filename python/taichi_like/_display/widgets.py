"""Immediate-mode widgets: a call handles the mouse at once, and is drawn with the frame."""

from collections.abc import Callable
from functools import partial
from typing import Any

from taichi_like._display.arrays import as_colour
from taichi_like._display.events import Input
from taichi_like._display.surface import Surface

ROW = 22
_FONT = 13
_GAP = 4
_TEXT = (0.95, 0.95, 0.95)
_PANEL = (0.06, 0.06, 0.08)
_WELL = (0.16, 0.27, 0.45)
_ACTIVE = (0.3, 0.58, 0.98)


class Widgets:
    """Lays rows out from the top of a panel. Positions are in pixels from the lower left."""

    def __init__(self, surface: Surface, mouse: Input) -> None:
        self._surface = surface
        self._mouse = mouse
        self._strokes: list[Callable[[], None]] = []
        self._backdrop = 0  # the stroke that draws the open panel's
        self._dragged: tuple[float, float] | None = None  # the corner of that slider
        self._left = self._top = self._y = self._width = self._height = 0.0
        self.is_open = False

    def begin(
        self, title: str | None, left: float, top: float, width: float, height: float
    ) -> None:
        """Opens a panel, which grows past `height` if its rows need that."""
        self.end()
        self._left, self._top, self._width, self._height = left, top, width, height
        self._y = top - _GAP
        self._backdrop = len(self._strokes)
        self.is_open = True
        if title is not None:
            self._box(left, top, width, _WELL)
            self._label(title, left + _GAP, top)
            self._y -= ROW

    def end(self) -> None:
        if self.is_open:
            size = (self._width, max(self._height, self._top - self._y))
            backdrop = partial(self._surface.box, self._left, self._top, size, _PANEL, 0.9)
            self._strokes.insert(self._backdrop, backdrop)
        self.is_open = False

    def text(self, text: str, colour: Any = None) -> None:
        for line in text.split("\n"):
            self._label(line, *self._next_row(), colour)

    def button(self, text: str) -> bool:
        left, top = self._next_row()
        width = Surface.text_width(str(text), _FONT) + 2 * _GAP
        clicked = self._take_click(left, top, width)
        self._box(left, top, width, _ACTIVE if clicked else _WELL)
        self._label(text, left + _GAP, top)
        return clicked

    def checkbox(self, text: str, value: bool) -> bool:
        left, top = self._next_row()
        value ^= self._take_click(left, top, ROW + Surface.text_width(str(text), _FONT))
        self._box(left, top, ROW - _GAP, _WELL)
        if value:
            self._box(left + _GAP, top - _GAP, ROW - 3 * _GAP, _ACTIVE, ROW - 3 * _GAP)
        self._label(text, left + ROW, top)
        return value

    def slider(self, text: str, value: Any, low: float, high: float, whole: bool = False) -> Any:
        left, top = self._next_row()
        width = max(0.6 * self._width, ROW)
        if self._take_click(left, top, width):
            self._dragged = (left, top)
        if self._dragged == (left, top):
            along = (self._mouse.cursor[0] * self._surface.size[0] - left) / width
            value = low + (high - low) * min(max(along, 0), 1)
            value = round(value) if whole else value
        filled = min(max((value - low) / ((high - low) or 1), 0), 1)
        self._box(left, top, width, _WELL)
        self._box(left + filled * (width - 2 * _GAP), top, 2 * _GAP, _ACTIVE)
        self._label(f"{value:.0f}" if whole else f"{value:.4g}", left + width / 3, top)
        self._label(text, left + width + _GAP, top)
        return value

    def draw(self) -> None:
        self.end()
        for stroke in self._strokes:
            stroke()

    def next_frame(self) -> None:
        self.end()
        self._strokes.clear()
        if "LMB" not in self._mouse.pressed:
            self._dragged = None

    def _next_row(self) -> tuple[float, float]:
        self._y -= ROW
        return self._left + _GAP, self._y + ROW

    def _take_click(self, left: float, top: float, width: float) -> bool:
        if self._mouse.click is None:
            return False
        x, y = self._surface.scale * self._mouse.click
        hit = bool(left <= x <= left + width and top - ROW + _GAP <= y <= top)
        if hit:
            self._mouse.click = None
        return hit

    def _box(self, x: float, y: float, width: float, colour: Any, height: int = ROW - _GAP) -> None:
        self._strokes.append(partial(self._surface.box, x, y, (width, height), colour))

    def _label(self, text: str, left: float, top: float, colour: Any = None) -> None:
        colour = _TEXT if colour is None else as_colour(colour)
        self._strokes.append(partial(self._surface.text, str(text), left, top - 1, _FONT, colour))
