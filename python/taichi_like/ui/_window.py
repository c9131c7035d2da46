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
    """A window with a canvas, a 3-D scene and widgets. Draw each frame, then call `show`.

    Without a display it draws off screen.

    Args:
        name: The window's title.
        res: Its size in pixels: one number, or (width, height).
        vsync: Limit it to 60 frames a second.
        show_window: With False, no window opens, but frames can still be saved.
        fps_limit: The most frames a second.
        pos: Its position on the desktop, in pixels.
    """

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
        """Returns the canvas to draw on."""
        return self._canvas

    def get_scene(self) -> Scene:
        """Returns the window's 3-D scene, which `Canvas.scene` draws."""
        return self._scene

    def get_gui(self) -> Gui:
        """Returns the window's widgets."""
        return self.GUI

    def get_window_shape(self) -> tuple[int, int]:
        """Returns the width and the height, in pixels."""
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
        """Copies the scene's depth into a field or an ndarray of the window's shape."""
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
        """Returns all waiting events of the kind `tag`, which is as for `get_event`."""
        found = []
        while self.get_event(tag):
            found.append(self.event)
        return found

    def is_pressed(self, *keys: str) -> bool:
        """Whether any of these keys or mouse buttons is down."""
        return any(_CAPS_LOCK.get(key, key) in self._screen.input.pressed for key in keys)

    def get_cursor_pos(self) -> tuple[float, float]:
        """Returns the mouse's position, in [0, 1] from the lower left."""
        return self._screen.input.cursor

    def destroy(self) -> None:
        """Closes the window."""
        self.running = False
        self._screen.close()
        self._canvas._release()

    def _drawn(self) -> Surface:
        self._canvas._draw()
        self._widgets.draw()
        return self._surface
