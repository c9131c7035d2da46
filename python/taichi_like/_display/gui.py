"""ti.GUI: a window with a 2-D canvas."""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from taichi_like._display import arrays, events
from taichi_like._display.opening import open_screen
from taichi_like._display.screen import save_rows
from taichi_like._display.surface import Surface, as_resolution
from taichi_like._display.widgets import Widgets

_WHITE = 0xFFFFFF
_PANEL_WIDTH = 230
_EM_PER_LINE = 0.85  # Taichi's font size is the height of a line
_FRAMES_TO_NOTICE_CLOSING = 3


def _flag(variable: str, default: bool) -> bool:
    text = os.environ.get(variable, "").strip().lower()
    return text in ("1", "true", "on", "yes") if text else default


def _per_shape(value: Any, count: int, name: str) -> np.ndarray:
    values = arrays.as_array(value)
    return values if values.ndim == 0 else arrays.one_each(values.reshape(-1), count, name)


def _colours(color: Any, count: int, vertices: int = 1) -> np.ndarray:
    given = arrays.as_array(color)
    if given.shape == (3,) and count != 3 and given.max() <= 1:
        raise ValueError(f"a colour here is 0xRRGGBB, not {color!r}: ti.rgb_to_hex makes one")
    codes = _per_shape(given, count, "color").astype(np.int64)
    rgb = np.stack(arrays.hex_to_rgb(codes), -1)
    return np.repeat(rgb, vertices, 0) if codes.ndim else rgb


def _lattice(shape: tuple[int, ...], bound: float) -> np.ndarray:
    axes = (np.linspace(bound / n, 1 - bound / n, n) for n in shape[:2])
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 2)


class GUI:
    """A window with a simple 2-D canvas. Draw on it, then call `show`, once for each frame.

    Positions are in [0, 1] from the lower left corner, radii are in pixels, and colours are
    integers 0xRRGGBB. Points and images may be fields or arrays. Without a display it draws off
    screen.

    Args:
        name: The window's title.
        res: Its size in pixels: one number, or (width, height).
        background_color: The colour that `clear` uses.
        show_gui: With False, no window opens, but frames can still be saved.
        fullscreen: Fill the screen.
        fast_gui: Changes only the format of `img`.

    Example::

        with ti.GUI("Particles", res=100, show_gui=False) as gui:
            gui.circles(np.array([[0.5, 0.5]]), radius=10, color=0xFF0000)
            assert gui.get_image()[50, 50, 0] == 1  # red
            gui.show()
    """

    Event = events.Event
    SHIFT, CTRL, ALT, CAPSLOCK = "Shift", "Control", "Alt", "Caps_Lock"
    ESCAPE, RETURN, TAB, BACKSPACE, SPACE = "Escape", "Return", "Tab", "BackSpace", " "
    UP, DOWN, LEFT, RIGHT = "Up", "Down", "Left", "Right"
    LMB, MMB, RMB = "LMB", "MMB", "RMB"
    EXIT, WHEEL, MOVE = events.CLOSE, events.WHEEL, events.MOVE
    MOTION, PRESS, RELEASE = events.EventType

    class WidgetValue:
        """The number that a slider or a label shows."""

        def __init__(self, value: float) -> None:
            self.value = value

    _saved_attributes = ("frame",)  # by ti.save: programs use it as their clock

    def __init__(
        self,
        name: str = "Taichi",
        res: Any = 512,
        background_color: int = 0x0,
        show_gui: bool = True,
        fullscreen: bool = False,
        fast_gui: bool = False,
    ) -> None:
        self.name = name
        self.res = as_resolution(res)
        self.background_color = background_color
        self.fast_gui = _flag("TI_GUI_FAST", fast_gui)
        self.fps_limit: float | None = 60
        self.frame = 0
        self.event: events.Event | None = None
        self._surface = Surface(self.res)
        self._screen = open_screen(
            name,
            self.res,
            _flag("TI_GUI_SHOW", show_gui),
            fullscreen=_flag("TI_GUI_FULLSCREEN", fullscreen),
        )
        self._widgets = Widgets(self._surface, self._screen.input)
        self._rows: list[Callable[[], None]] = []  # of widgets
        self._frames_since_closing = 0
        self.clear()

    def __enter__(self) -> "GUI":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the window."""
        self.running = False
        self._screen.close()

    @property
    def running(self) -> bool:
        """False once the window's close button has been pressed. It can be set."""
        return not self._screen.input.closed

    @running.setter
    def running(self, value: bool) -> None:
        self._screen.input.closed = not value

    @property
    def is_visible(self) -> bool:
        """False if frames are not shown, because there is no display or `show_gui` is False."""
        return self._screen.is_visible

    def show(self, file: Any = None) -> None:
        """Shows the frame, writes it to `file` if one is given, and clears the canvas."""
        if self._rows and self._screen.is_visible:
            self._widgets.begin(None, self.res[0] - _PANEL_WIDTH, self.res[1], _PANEL_WIDTH, 0)
            for row in self._rows:
                row()
            self._widgets.draw()
            self._widgets.next_frame()
        rows = functools.cache(self._surface.rows)
        if file:
            save_rows(rows(), file)
        self._screen.show(rows, self.fps_limit)
        self.frame += 1
        self.clear()
        # A program that never looks at `running` must still end when its window is closed.
        self._frames_since_closing = 0 if self.running else self._frames_since_closing + 1
        if self._frames_since_closing > _FRAMES_TO_NOTICE_CLOSING and self._screen.is_visible:
            raise SystemExit(0)

    def clear(self, color: int | None = None) -> None:
        """Fills the canvas with `color`, or with the background colour."""
        self._surface.fill(arrays.hex_to_rgb(self.background_color if color is None else color))

    def set_image(self, img: Any) -> None:
        """Covers the canvas with an image, whose shape must be the window's `res`."""
        image = arrays.as_image(img)
        if image.shape[:2] != self.res:
            raise ValueError(
                f"the image is {image.shape[:2]} but the window is {self.res}: give GUI the "
                "image's shape as res, or use ti.tools.imresize"
            )
        self._surface.paste(image)

    def get_image(self) -> np.ndarray:
        """A copy of the canvas, as (x, y, rgba) floats."""
        return self._surface.pixels.copy()

    @property
    def img(self) -> np.ndarray:
        """The canvas; with fast_gui, as 0xRRGGBB in rows from the top."""
        if not self.fast_gui:
            return self.get_image()
        return self._surface.rows().reshape(-1, 3) @ np.array([1 << 16, 1 << 8, 1], np.uint32)

    def contour(self, scalar_field: Any, normalize: bool = False) -> None:
        """Covers the canvas with a 2-D field's values, as colours."""
        self._surface.paste(arrays.false_colours(scalar_field, "plasma", normalize, self.res))

    def circles(
        self,
        pos: Any,
        radius: Any = 1,
        color: Any = _WHITE,
        palette: Any = None,
        palette_indices: Any = None,
    ) -> None:
        """Draws a disc at each position.

        `radius` and `color` are one value, or an array with one for each disc. Alternatively,
        `palette_indices` picks each disc's colour from the list `palette`.
        """
        centres = self._points(pos=pos)
        if palette is not None:
            if palette_indices is None:
                raise ValueError("a palette needs palette_indices")
            chosen = _per_shape(palette_indices, len(centres), "palette_indices").astype(np.intp)
            if chosen.size and not 0 <= chosen.min() <= chosen.max() < len(palette):
                raise ValueError(f"palette_indices must lie in [0, {len(palette)})")
            colours = _colours(palette, len(palette)).astype(np.float32)[chosen]
        else:
            colours = _colours(color, len(centres))
        self._surface.discs(centres, _per_shape(radius, len(centres), "radius"), colours)

    def lines(self, begin: Any, end: Any, radius: Any = 1, color: Any = _WHITE) -> None:
        """Draws a line from each point of `begin` to the same point of `end`."""
        ends = self._points(begin=begin, end=end)
        radii = _per_shape(radius, len(ends), "radius")
        self._surface.lines(ends, radii, _colours(color, len(ends), 2))

    def triangles(self, a: Any, b: Any, c: Any, color: Any = _WHITE) -> None:
        """Draws a filled triangle for each corresponding three points of `a`, `b` and `c`."""
        corners = self._points(a=a, b=b, c=c)
        self._surface.triangles(corners, _colours(color, len(corners), 3))

    def arrows(
        self,
        orig: Any,
        direction: Any,
        radius: Any = 1,
        color: Any = _WHITE,
        *,
        tip_scale: float = 0.2,
        angle: float = 45,
    ) -> None:
        """Draws an arrow from each point of `orig` along the same vector of `direction`.

        The barbs are `tip_scale` of the arrow's length, at `angle` degrees to it.
        """
        origins = arrays.as_rows(orig, "orig", 2)
        ways = arrays.one_each(arrays.as_rows(direction, "direction", 2), len(origins), "direction")
        for part in np.split(arrays.arrow_lines(origins, ways, tip_scale, angle), 3):
            self.lines(part[:, 0], part[:, 1], radius, color)

    def circle(self, pos: Any, color: int = _WHITE, radius: float = 1) -> None:
        """Draws one disc."""
        self.circles(_xy(pos), radius, color)

    def line(self, begin: Any, end: Any, radius: float = 1, color: int = _WHITE) -> None:
        """Draws one line."""
        self.lines(_xy(begin), _xy(end), radius, color)

    def triangle(self, a: Any, b: Any, c: Any, color: int = _WHITE) -> None:
        """Draws one filled triangle."""
        self.triangles(_xy(a), _xy(b), _xy(c), color)

    def arrow(
        self,
        orig: Any,
        direction: Any,
        radius: float = 1,
        color: int = _WHITE,
        *,
        tip_scale: float = 0.2,
        angle: float = 45,
    ) -> None:
        """Draws one arrow, as `arrows` does."""
        self.arrows(_xy(orig), _xy(direction), radius, color, tip_scale=tip_scale, angle=angle)

    def rect(self, topleft: Any, bottomright: Any, radius: float = 1, color: int = _WHITE) -> None:
        """Draws the outline of a rectangle."""
        (left, top), (right, bottom) = _xy(topleft), _xy(bottomright)
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        self.lines(corners, np.roll(corners, 1, 0), radius, color)

    def text(self, content: str, pos: Any, font_size: float = 15, color: int = _WHITE) -> None:
        """Draws text whose upper left corner is at `pos`."""
        left, top = self._surface.scale * _xy(pos)
        colour = arrays.hex_to_rgb(color)
        self._surface.text(str(content), left, top, _EM_PER_LINE * font_size, colour)

    def point_field(self, radius: Any, color: Any = _WHITE, bound: float = 0.5) -> None:
        """A circle for each radius of a 2-D array, `bound` cells from the window's edges."""
        radii = arrays.as_grid(radius, "radius")
        self.circles(_lattice(radii.shape, bound), radii, color)

    def arrow_field(
        self,
        direction: Any,
        radius: Any = 1,
        color: Any = _WHITE,
        bound: float = 0.5,
        *,
        tip_scale: float = 0.2,
        angle: float = 45,
    ) -> None:
        """An arrow for each vector of a 2-D array, `bound` cells from the window's edges."""
        ways = arrays.as_grid(direction, "direction", 2)
        self.arrows(
            _lattice(ways.shape, bound), ways, radius, color, tip_scale=tip_scale, angle=angle
        )

    def vector_field(self, vector_field: Any, arrow_spacing: int = 5, color: int = _WHITE) -> None:
        """An arrow for every `arrow_spacing`-th vector of a 2-D field, scaled to fit."""
        ends = arrays.sampled_arrows(vector_field, arrow_spacing, 0.1)
        self.lines(ends[:, 0], ends[:, 1], 1, color)

    def slider(self, text: str, minimum: float, maximum: float, step: float = 1) -> WidgetValue:
        """Adds a slider, and returns an object whose `value` follows it. `step` has no effect."""
        shown = GUI.WidgetValue(float(minimum))
        widgets = self._widgets

        def row() -> None:
            shown.value = widgets.slider(text, shown.value, minimum, maximum)

        self._rows.append(row)
        return shown

    def label(self, text: str) -> WidgetValue:
        """Adds a line of text, and returns an object whose `value` is the number that it shows."""
        shown = GUI.WidgetValue(0.0)
        widgets = self._widgets
        self._rows.append(lambda: widgets.text(f"{text}: {shown.value:.6g}"))
        return shown

    def button(self, text: str, event_name: str | None = None) -> str:
        """Adds a button, and gives the key of the PRESS event that a click on it makes."""
        key = event_name or f"WidgetButton_{text}"
        widgets, queue = self._widgets, self._screen.input
        self._rows.append(lambda: queue.post(GUI.PRESS, key) if widgets.button(text) else None)
        return key

    def has_key_event(self) -> bool:
        """Returns whether an event is waiting."""
        return self._screen.poll().has_events()

    def get_events(self, *e_filter: Any) -> Iterator[events.Event]:
        """The waiting events that match any filter: a type, a key, or a (type, key) pair."""
        filters = {tuple(f) if isinstance(f, list) else f for f in e_filter}

        def matches(e: events.Event) -> bool:
            return not filters or not filters.isdisjoint([e.type, e.key, (e.type, e.key)])

        waiting = self._screen.poll()
        while (event := waiting.take(matches)) is not None:
            yield event

    def get_event(self, *e_filter: Any) -> bool:
        """Takes the next event that matches, as in `get_events`, into `event`. False if there is
        none.
        """
        event = next(self.get_events(*e_filter), None)
        self.event = event or self.event
        return event is not None

    def get_key_event(self) -> events.Event:
        """Waits for the next event."""
        while (event := next(self.get_events(), None)) is None:
            self._screen.wait()
        return event

    def is_pressed(self, *keys: str) -> bool:
        """Whether any of these keys or mouse buttons is down."""
        return not self._screen.input.pressed.isdisjoint(keys)

    def get_cursor_pos(self) -> tuple[float, float]:
        """Returns the mouse's position, in [0, 1] from the lower left."""
        return self._screen.input.cursor

    def _points(self, **named: Any) -> np.ndarray:
        """One row of pixel positions for each shape."""
        parts = [arrays.as_rows(points, name, 2) for name, points in named.items()]
        for name, part in zip(named, parts, strict=True):
            arrays.one_each(part, len(parts[0]), name)
        return self._surface.in_pixels(np.concatenate(parts, 1))


def _xy(point: Any) -> tuple[float, float]:
    return float(point[0]), float(point[1])
