"""The live recordings of `ti.capture`, and the arrays that they keep alive.

A recording holds raw addresses. So it must keep other libraries' arrays from being freed, and must
be discarded when a field that it uses is destroyed.
"""

import weakref
from typing import Any

from taichi_like import _core
from taichi_like._base.runtime import current_context, on_reset
from taichi_like._base.scope import user_location

# Each live recording, with the other libraries' arrays that its launches point into, by their ids.
_recordings: weakref.WeakKeyDictionary[_core.Recording, dict[int, Any]] = (
    weakref.WeakKeyDictionary()
)


def begin_recording() -> _core.Recording:
    """Starts recording this thread's launches in the default context."""
    recording = _core.Recording(current_context(), user_location())
    _recordings[recording] = {}
    return recording


def keep_array(array: Any) -> None:
    """Keeps another library's array for as long as this thread's recording, if it has one."""
    if (recording := _core.current_recording()) is not None:
        _recordings[recording][id(array)] = array


def discard_users(storage: _core.Storage, origin: str) -> None:
    """Discards the recordings that use a field which is being destroyed."""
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
