"""Streams and events, which let the launches of independent kernels overlap on a GPU."""

from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiRuntimeError, TaichiRuntimeTypeError
from taichi_like._base.runtime import current_context, sync
from taichi_like._base.scope import require_python_scope, user_location


class Stream:
    """A queue of launches that may overlap with other streams'. `ti.create_stream` makes one.

    A stream starts after all ordinary work so far, and any later ordinary launch, copy or read
    waits for it. So only the order between two streams is up to the program: see `ti.Event`. On the
    CPU, launches run one after another.

    Example::

        a, b = ti.ndarray(int, shape=1000), ti.ndarray(int, shape=1000)

        @ti.kernel
        def set_all(values: ti.Tensor, value: int):
            values.fill(value)

        with ti.create_stream() as first, ti.create_stream() as second:
            first.launch(set_all, a, 1)
            second.launch(set_all, b, 2)
        assert a[0] + b[0] == 3
    """

    def __init__(self) -> None:
        require_python_scope("making a stream")
        self._native: _core.Stream | None = _core.Stream(current_context())

    def launch(self, kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls `kernel(*args, **kwargs)` on this stream."""
        if not isinstance(getattr(kernel, "func", kernel), _core.Launcher):
            raise TaichiRuntimeTypeError(
                f"{user_location()}: a stream launches a kernel, not {kernel!r}"
            )
        return kernel(*args, **kwargs, qd_stream=self)

    def synchronize(self) -> None:
        """Waits for its launches, and for all others."""
        sync()

    def destroy(self) -> None:
        """Frees the stream. Its launches still run."""
        self._native = None

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *details: Any) -> None:
        self.destroy()


class Event:
    """Orders one stream after another. `ti.create_event` makes one."""

    def __init__(self) -> None:
        self._source: _core.Stream | None = None

    def record(self, qd_stream: Stream | None = None) -> None:
        """Marks the launches that this stream has been given."""
        self._source = native_stream(qd_stream)

    def wait(self, qd_stream: Stream | None = None) -> None:
        """Makes this stream's later launches wait for at least the marked ones."""
        waiting = native_stream(qd_stream)
        if waiting is not None and self._source is not None:
            waiting.follow(self._source)

    def synchronize(self) -> None:
        """Waits for the marked launches, and for all others."""
        sync()

    def destroy(self) -> None:
        """Forgets the mark."""
        self._source = None

    def __enter__(self) -> "Event":
        return self

    def __exit__(self, *details: Any) -> None:
        self.destroy()


def create_stream() -> Stream:
    """Returns a new `ti.Stream`."""
    return Stream()


def create_event() -> Event:
    """Returns a new `ti.Event`."""
    return Event()


def native_stream(stream: Any) -> _core.Stream | None:
    """The core's stream. None stands for the ordinary one."""
    if stream is None:
        return None
    if not isinstance(stream, Stream):
        raise TaichiRuntimeTypeError(
            f"{user_location()}: expected a stream from ti.create_stream(), not {stream!r}"
        )
    if stream._native is None:
        raise TaichiRuntimeError(f"{user_location()}: this stream has been destroyed: make another")
    return stream._native
