"""Recording many small launches once, to replay them with no Python between them."""

import operator
import weakref
from types import TracebackType
from typing import Any

from taichi_like import _core
from taichi_like._errors import BadValueError, CaptureError
from taichi_like._runtime import current_context, on_reset
from taichi_like._scope import active_observer, require_python_scope, user_location

# Each live recording, with the other libraries' arrays that its launches point into, by their ids.
_recordings: weakref.WeakKeyDictionary[_core.Recording, dict[int, Any]] = (
    weakref.WeakKeyDictionary()
)


class Capture:
    """The launches of one `with ti.capture()` block."""

    def __init__(self) -> None:
        self._recording: _core.Recording | None = None

    def __enter__(self) -> "Capture":
        require_python_scope("ti.capture")
        _require_unobserved("a capture")
        if self._recording is not None:
            raise CaptureError(
                f"{user_location()}: a capture records only one block: call ti.capture() again"
            )
        self._recording = _core.Recording(current_context(), user_location())
        _recordings[self._recording] = {}
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        assert self._recording is not None
        try:
            if kind is not None:
                self._recording.discard(f"its block ended with {kind.__name__}")
        finally:
            self._recording.end()

    def replay(self, n: int = 1) -> None:
        """Runs the recorded launches `n` times. On a GPU it queues them, as a launch does."""
        require_python_scope("replay")
        _require_unobserved("a replay")
        if self._recording is None:
            raise CaptureError(
                f"{user_location()}: nothing is recorded yet: write `with ti.capture() as step:`"
            )
        if not hasattr(n, "__index__") or not 0 <= operator.index(n) < 2**63:
            raise BadValueError(
                f"{user_location()}: replay takes a whole number of rounds, 0 or more, not {n!r}"
            )
        self._recording.replay(operator.index(n))


def _require_unobserved(what: str) -> None:
    if (observer := active_observer()) is not None:
        kind = type(observer).__name__
        raise CaptureError(
            f"{user_location()}: {what} inside the {kind} of {observer._origin} would not be "
            f"differentiated: launch the kernels themselves, or capture the whole {kind}"
        )


def capture() -> Capture:
    """Records the launches, fills and copies of a `with` block, instead of running them.

    `replay(n)` then gives the results of running the block `n` times with the same arguments.
    What cannot be recorded raises CaptureError.
    """
    return Capture()


def keep_array(array: Any) -> None:
    """Keeps another library's array for as long as this thread's recording, if it has one."""
    if (recording := _core.current_recording()) is not None:
        _recordings[recording][id(array)] = array


def discard_users(storage: _core.Storage, origin: str) -> None:
    """Lets go of the memory of a field that is being destroyed."""
    for recording in _live_recordings():
        if recording.uses(storage):
            recording.discard(f"the field made at {origin} was destroyed with its tree")


@on_reset
def _discard_all() -> None:
    for recording in _live_recordings():
        recording.discard("ti.reset() or a later ti.init() ended its runtime")


def _live_recordings() -> list[_core.Recording]:
    # keyrefs() copies in one step, so another thread may begin a capture meanwhile.
    return [recording for ref in _recordings.keyrefs() if (recording := ref()) is not None]
