"""The keyboard and the mouse, as one window has seen them."""

import collections
import enum
from collections.abc import Callable
from dataclasses import dataclass, field

CLOSE = "WMClose"
WHEEL = "Wheel"
MOVE = "Motion"
_MAX_QUEUED = 1024  # a program that never asks for events must not collect them for ever


class EventType(enum.Enum):
    Move = 0
    Press = 1
    Release = 2


@dataclass
class Event:
    """A key or button that went down or up, or a movement. `pos` is the cursor's, in [0, 1]."""

    type: EventType | None = None
    key: str = ""
    pos: tuple[float, float] = (0.0, 0.0)
    modifier: list[str] = field(default_factory=list)
    delta: tuple[int, int] = (0, 0)  # of the wheel


class Input:
    def __init__(self) -> None:
        self.cursor = (0.0, 0.0)
        self.pressed: set[str] = set()
        self.closed = False
        self.click: tuple[float, float] | None = None  # where, since the widgets last looked
        self._queue: collections.deque[Event] = collections.deque(maxlen=_MAX_QUEUED)

    def record(self, kind: EventType, key: str, delta: tuple[int, int] = (0, 0)) -> None:
        if key == CLOSE:
            self.closed = True
        elif kind is EventType.Press:
            self.pressed.add(key)
            self.click = self.cursor if key == "LMB" else self.click
        elif kind is EventType.Release:
            self.pressed.discard(key)
        self.post(kind, key, delta)

    def post(self, kind: EventType, key: str, delta: tuple[int, int] = (0, 0)) -> None:
        """Queues an event that changes no state."""
        held: list[str] = [name for name in ("Shift", "Control", "Alt") if name in self.pressed]
        self._queue.append(Event(kind, key, self.cursor, held, delta))

    def has_events(self) -> bool:
        return bool(self._queue)

    def take(self, wanted: Callable[[Event], bool]) -> Event | None:
        """The next event that is wanted. Those before it are dropped."""
        while self._queue:
            if wanted(event := self._queue.popleft()):
                return event
        return None
