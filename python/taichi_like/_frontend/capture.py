"""`ti.capture`: records launches once, and replays them without running Python."""

import collections
import itertools
import operator
import weakref
from collections.abc import Iterable
from types import TracebackType
from typing import Any, NamedTuple

from taichi_like import _core
from taichi_like._base.errors import USER_ERRORS, BadValueError, CaptureError
from taichi_like._base.recordings import begin_recording
from taichi_like._base.scope import active_observer, require_python_scope, user_location


class _Launch(NamedTuple):
    """A recorded launch, with the Python values that its kernel read."""

    launcher: Any
    watch: _core.Watch
    args: tuple[Any, ...]

    def describe(self, name: str) -> str:
        return f"`{name}`, which the kernel {self.launcher.__name__} reads,"


# For each recording whose block is running: the first launch of each kernel on the same objects.
_first_launches: weakref.WeakKeyDictionary[_core.Recording, dict[Any, _Launch]] = (
    weakref.WeakKeyDictionary()
)


class LaunchGroup(NamedTuple):
    """Launches of a replay that run together, or one that runs alone, and why.

    `fusion` is "merged" for loops that became one, "blocked" for sweeps that share their passes
    over memory, and otherwise empty.
    """

    kernels: tuple[str, ...]
    fusion: str
    reason: str

    def __str__(self) -> str:
        counts = collections.Counter(self.kernels).items()
        names = ", ".join(name if count == 1 else f"{name} x{count}" for name, count in counts)
        return f"{names}: {self.fusion or 'not fused'}: {self.reason}"


class CaptureInspection(NamedTuple):
    """How a replay runs: its groups of launches in order, up to where they repeat."""

    groups: tuple[LaunchGroup, ...]

    def __str__(self) -> str:
        runs = [(line, len(list(same))) for line, same in itertools.groupby(map(str, self.groups))]
        lines = [line if count == 1 else f"{line} [{count} times]" for line, count in runs]
        return "\n".join(lines) or "The capture has no launch."


class Capture:
    """The launches that one `with ti.capture()` block recorded."""

    def __init__(self) -> None:
        self._recording: _core.Recording | None = None
        self._watched: list[_Launch] = []  # with the values at the end of the block
        self._left_changed = ""  # describes a value that the block itself changes
        self._replays = 0

    def __enter__(self) -> "Capture":
        require_python_scope("ti.capture")
        _require_unobserved("a capture")
        if self._recording is not None:
            raise CaptureError(
                f"{user_location()}: a capture records only one block: call ti.capture() again"
            )
        self._recording = begin_recording()
        _first_launches[self._recording] = {}
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        assert self._recording is not None
        launches = _first_launches.pop(self._recording).values()
        try:
            if kind is not None:
                self._recording.discard(f"its block ended with {kind.__name__}")
        finally:
            self._recording.end()
        if kind is None:
            self._watch(launches)

    def _watch(self, launches: Iterable[_Launch]) -> None:
        restored: set[str] = set()
        for launch in launches:
            verdicts = launch.watch.compare(launch.args)
            # A later launch may see a buffer that the block swaps, and then swaps back.
            changed = [name for name, holds in verdicts.items() if not (holds or name in restored)]
            if changed and not self._left_changed:
                self._left_changed = launch.describe(changed[0])
            restored.update(name for name, holds in verdicts.items() if holds)
            if not all(verdicts.values()):
                try:
                    launch = launch._replace(watch=launch.launcher._version(*launch.args).watch())
                except USER_ERRORS:
                    continue  # what the kernel read is gone, and so cannot change again
            self._watched.append(launch)

    def _require_unchanged(self, count: int) -> None:
        if self._left_changed and self._replays + count > 1:
            raise CaptureError(
                f"{user_location()}: {self._left_changed} is changed by the captured block, and a "
                "replay cannot repeat that: keep it in a field, or capture enough steps to bring "
                "it back"
            )
        for launch in self._watched:
            for name, holds in launch.watch.compare(launch.args).items():
                if not holds:
                    raise CaptureError(
                        f"{user_location()}: {launch.describe(name)} has changed since the "
                        "capture: capture the step again, or keep what changes in a field"
                    )

    def replay(self, n: int = 1) -> None:
        """Runs the recorded launches `n` times. On a GPU, it returns before they have finished.

        Raises:
            CaptureError: A Python value that a recorded kernel reads has changed, or a field that
                it uses was destroyed.
        """
        require_python_scope("replay")
        _require_unobserved("a replay")
        recording, count = self._recorded(), _count_of(n, "replay", 0)
        recording.replay(0)  # which raises if the recording is of no use
        self._require_unchanged(count)
        self._replays += count
        recording.replay(count)

    def inspect(self, n: int = 1000) -> CaptureInspection:
        """Says which launches `replay(n)` fuses, or why not. It compiles them, and runs nothing.

        The result prints as one line for each of its `groups`, which have `kernels`, `fusion` and
        `reason`.

        Example::

            x = ti.field(float, shape=100)

            @ti.kernel
            def double():
                for i in x:
                    x[i] *= 2

            with ti.capture() as step:
                x.fill(1)
                double()
            assert str(step.inspect(1)) == "fill, double: merged: 2 loops run as one"
        """
        require_python_scope("inspect")
        rows = self._recorded().inspect(_count_of(n, "inspect", 1))
        return CaptureInspection(tuple(LaunchGroup(*row) for row in rows))

    def _recorded(self) -> _core.Recording:
        if self._recording is None:
            raise CaptureError(
                f"{user_location()}: nothing is recorded yet: write `with ti.capture() as step:`"
            )
        return self._recording


def _count_of(n: Any, what: str, least: int) -> int:
    if not hasattr(n, "__index__") or not least <= operator.index(n) < 2**63:
        raise BadValueError(
            f"{user_location()}: {what} takes a count, a whole number from {least} up, not {n!r}"
        )
    return operator.index(n)


def _require_unobserved(what: str) -> None:
    if (observer := active_observer()) is not None:
        kind = type(observer).__name__
        raise CaptureError(
            f"{user_location()}: {what} inside the {kind} of {observer._origin} would not be "
            f"differentiated: launch the kernels themselves, or capture the whole {kind}"
        )


def capture() -> Capture:
    """Records the kernel launches, fills and copies of a `with` block, instead of running them.

    Replaying them skips Python, which speeds up a time step of many small kernels. Every replay
    uses the recorded arguments, so keep what changes in fields.

    Raises:
        CaptureError: The block does something that cannot be replayed, such as reading a field from
            Python.

    Example::

        position = ti.field(float, shape=100)

        @ti.kernel
        def advance(dt: float):
            for i in position:
                position[i] += dt

        with ti.capture() as step:
            advance(0.25)
        step.replay(8)
        assert position[0] == 2
    """
    return Capture()


def watch_launch(key: Any, launcher: Any, version: _core.Version, args: tuple[Any, ...]) -> None:
    """Remembers the Python values that a recorded kernel read, so that a replay can check them."""
    recording = _core.current_recording()
    assert recording is not None
    if key not in _first_launches[recording]:
        _first_launches[recording][key] = _Launch(launcher, version.watch(), args)
