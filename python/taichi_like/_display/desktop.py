"""A real window, through pygame-ce."""

import os
import time
import weakref
from typing import Any, ClassVar

import numpy as np

from taichi_like._display.events import CLOSE, MOVE, WHEEL, EventType, Input
from taichi_like._display.optional import require
from taichi_like._display.screen import Screen

pygame = require("pygame", "A window")

_BUTTONS = {1: "LMB", 2: "MMB", 3: "RMB"}
_KEYS = {
    "space": " ",
    "backspace": "BackSpace",
    "caps lock": "Caps_Lock",
    "enter": "Return",
    **{f"{side} shift": "Shift" for side in ("left", "right")},
    **{f"{side} ctrl": "Control" for side in ("left", "right")},
    **{f"{side} alt": "Alt" for side in ("left", "right")},
}
_WHEEL_STEP = 120
_NO_HANDLERS = "SDL_NO_SIGNAL_HANDLERS"


class NoWindowError(RuntimeError):
    """A display is named, but it gives no window."""


def _start_sdl() -> None:
    """Left to itself, SDL turns SIGTERM and SIGINT into a click on the close button."""
    before = os.environ.get(_NO_HANDLERS)
    os.environ[_NO_HANDLERS] = before or "1"
    try:
        pygame.display.init()
    finally:
        if before is None:
            del os.environ[_NO_HANDLERS]  # child processes have their own use for SDL


def _key_name(code: int) -> str:
    name = pygame.key.name(code)
    return _KEYS.get(name, name if len(name) == 1 else name.title().replace(" ", "_"))


class DesktopScreen(Screen):
    is_visible = True
    takes_input = True
    _open: ClassVar[weakref.WeakValueDictionary[int, "DesktopScreen"]] = (
        weakref.WeakValueDictionary()
    )

    def __init__(
        self, title: str, size: tuple[int, int], fullscreen: bool = False, position: Any = None
    ) -> None:
        super().__init__()
        try:
            _start_sdl()
            if pygame.display.get_driver() == "offscreen":
                raise pygame.error("the display does not answer")
            place = pygame.WINDOWPOS_UNDEFINED if position is None else tuple(position)
            self._window = pygame.Window(title, size, place, fullscreen_desktop=fullscreen)
        except pygame.error as error:
            raise NoWindowError(f"no window can open ({error})") from None
        self._title = title
        self._counted = (time.monotonic(), 0)
        self._open[self._window.id] = self

    def poll(self) -> Input:
        """Hands each waiting event to its own window."""
        for event in pygame.event.get():
            window = getattr(event, "window", None)
            if window is not None and (screen := self._open.get(window.id)):
                screen._receive(event)
            elif event.type == pygame.QUIT and not self.input.closed:
                self.input.record(EventType.Press, CLOSE)
        return self.input

    def wait(self) -> None:
        time.sleep(0.005)

    def close(self) -> None:
        if self.is_visible:
            del self._open[self._window.id]
            self._window.destroy()
        super().close()

    def _receive(self, event: Any) -> None:
        if hasattr(event, "pos"):
            width, height = self._window.size
            self.input.cursor = (event.pos[0] / width, 1 - (event.pos[1] + 1) / height)
        is_down = event.type in (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN)
        kind = EventType.Press if is_down else EventType.Release
        if event.type in (pygame.KEYDOWN, pygame.KEYUP):
            self.input.record(kind, _key_name(event.key))
        elif event.type in (pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP):
            if event.button in _BUTTONS:
                self.input.record(kind, _BUTTONS[event.button])
        elif event.type == pygame.MOUSEMOTION:
            self.input.record(EventType.Move, MOVE)
        elif event.type == pygame.MOUSEWHEEL:
            self.input.record(EventType.Move, WHEEL, (event.x * _WHEEL_STEP, event.y * _WHEEL_STEP))
        elif event.type == pygame.WINDOWCLOSE:
            self.input.record(EventType.Press, CLOSE)

    def _present(self, rows: np.ndarray) -> None:
        picture = pygame.image.frombuffer(rows, rows.shape[1::-1], "RGB")
        target = self._window.get_surface()
        if picture.size != target.size:
            picture = pygame.transform.scale(picture, target.size)
        target.blit(picture, (0, 0))
        self._window.flip()
        since, frames = self._counted
        if (elapsed := time.monotonic() - since) > 1:
            self._window.title = f"{self._title} ({(self.frames - frames) / elapsed:.1f} FPS)"
            self._counted = (since + elapsed, self.frames)
        self.poll()
