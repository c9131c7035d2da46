"""ti.ui.Window."""

import dataclasses
import functools
from typing import Any

import numpy as np

from taichi_like._display import events
from taichi_like._display.opening import open_screen
from taichi_like._display.screen import save_rows
from taichi_like._display.surface import Surface, as_resolution
from taichi_like._display.widgets import Widgets
from taichi_like.ui._canvas import Canvas
from taichi_like.ui._frame import Frame
from taichi_like.ui._panel import Gui
from taichi_like.ui._scene import Scene

PRESS, RELEASE = "Press", "Release"
_VSYNC_RATE = 60
_CAPS_LOCK = {"CapsLock": "Caps_Lock", "Caps_Lock": "CapsLock"}  # the two APIs spell it apart


class Window:
    """A window whose contents are described anew for each frame, between calls of `show`."""

    def __init__(
        self,
        name: str,
        res: Any,
        vsync: bool = False,
        show_window: bool = True,
        fps_limit: float = 1000,
        pos: Any = (100, 100),
    ) -> None:
        size = as_resolution(res)
        self.event = events.Event()
        self._fps_limit = min(fps_limit, _VSYNC_RATE) if vsync else fps_limit
        self._surface = Surface(size)
        self._screen = open_screen(name, size, show_window, position=pos)
        self._widgets = Widgets(self._surface, self._screen.input)
        self._frame = Frame(self._widgets, is_hidden=not show_window)
        self._canvas = Canvas(self._surface, self._frame)
        self._scene = Scene()
        self.GUI = Gui(self._widgets, size, self._frame)

    @property
    def running(self) -> bool:
        """False once the window's close button has been pressed. It can be set."""
        return not self._screen.input.closed

    @running.setter
    def running(self, value: bool) -> None:
        self._screen.input.closed = not value

    def get_canvas(self) -> Canvas:
        return self._canvas

    def get_scene(self) -> Scene:
        return self._scene

    def get_gui(self) -> Gui:
        return self.GUI

    def get_window_shape(self) -> tuple[int, int]:
        return self._surface.size

    def show(self) -> None:
        """Shows the frame, and starts an empty one."""
        self._screen.show(functools.cache(lambda: self._drawn().rows()), self._fps_limit)
        self._frame.clear()

    def save_image(self, filename: Any) -> None:
        """Writes the frame as it is so far. With `show_window=False`, that ends the frame."""
        with self._frame.read_as("file"):
            save_rows(self._drawn().rows(), filename)

    def get_image_buffer_as_numpy(self) -> np.ndarray:
        """The frame as `save_image` would write it, as (x, y, rgba) floats."""
        with self._frame.read_as("colours"):
            return self._drawn().pixels.clip(0, 1)

    def get_depth_buffer_as_numpy(self) -> np.ndarray:
        """The scene's depth at each (x, y): 1 at the camera's z_near, 0 at z_far or for nothing."""
        with self._frame.read_as("depth"):
            self._drawn()
        depth = self._canvas._depth
        return np.zeros(self._surface.size, np.float32) if depth is None else depth.copy()

    def get_depth_buffer(self, depth: Any) -> None:
        """The same, into a field or ndarray of the window's shape."""
        depth.from_numpy(self.get_depth_buffer_as_numpy())

    def get_event(self, tag: str | None = None) -> bool:
        """Whether a key or button went down (PRESS) or up (RELEASE); it is then in `event`."""
        if tag not in (None, PRESS, RELEASE):
            raise ValueError(f"tag must be ti.ui.PRESS, ti.ui.RELEASE or None, not {tag!r}")
        kinds = [events.EventType[name] for name in (PRESS, RELEASE) if tag in (None, name)]
        event = self._screen.poll().take(lambda e: e.type in kinds and e.key != events.CLOSE)
        if event is not None:
            self.event = dataclasses.replace(event, key=_CAPS_LOCK.get(event.key, event.key))
        return event is not None

    def get_events(self, tag: str | None = None) -> list[events.Event]:
        found = []
        while self.get_event(tag):
            found.append(self.event)
        return found

    def is_pressed(self, *keys: str) -> bool:
        """Whether any of these keys or mouse buttons is down."""
        return any(_CAPS_LOCK.get(key, key) in self._screen.input.pressed for key in keys)

    def get_cursor_pos(self) -> tuple[float, float]:
        """In [0, 1], from the lower left."""
        return self._screen.input.cursor

    def destroy(self) -> None:
        self.running = False
        self._screen.close()
        self._canvas._release()

    def _drawn(self) -> Surface:
        self._canvas._draw()
        self._widgets.draw()
        return self._surface
