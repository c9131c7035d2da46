"""`ti.perf_dispatch`: times several implementations of one function, and calls the fastest."""

import dataclasses
import functools
import inspect
import logging
import os
import time
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import BadValueError, TaichiRuntimeError, TaichiSyntaxError
from taichi_like._base.runtime import current_context, on_reset, sync
from taichi_like._base.scope import user_location

_USUAL_CALLS_BETWEEN_CONTESTS = 300

Function = Callable[..., Any]


@dataclasses.dataclass
class _Contest:
    """The timing of the implementations for one geometry."""

    is_first: bool = True
    calls: dict[Function, int] = dataclasses.field(default_factory=dict)
    seconds: dict[Function, float] = dataclasses.field(default_factory=dict)
    winner: Function | None = None
    won_at: float = 0.0
    calls_since: int = 0


class PerformanceDispatcher:
    """A function with several implementations. `ti.perf_dispatch` makes one."""

    def __init__(
        self,
        prototype: Function,
        geometry: Callable[..., Hashable],
        warmups: tuple[int, int],
        active: int,
        repeats: tuple[float, float],
    ) -> None:
        functools.update_wrapper(self, prototype)
        self._name = prototype.__name__
        self._parameters = list(inspect.signature(prototype).parameters)
        self._geometry = geometry
        self._first_warmup, self._warmup = warmups
        self._active = active
        self._repeat_calls, self._repeat_seconds = repeats
        self._implementations: dict[Function, Function | None] = {}
        self._contests: dict[Hashable, _Contest] = {}
        self._forced: Function | None = None
        _dispatchers.add(self)

    def register(
        self, implementation: Function | None = None, *, is_compatible: Function | None = None
    ) -> Any:
        """Adds a kernel or a Python function. It is a decorator, with or without arguments.

        `is_compatible` takes a call's arguments, and says whether this implementation can serve it.
        """
        if implementation is None:
            return functools.partial(self.register, is_compatible=is_compatible)
        names = list(inspect.signature(implementation).parameters)
        if names != self._parameters:
            raise TaichiSyntaxError(
                f"{user_location()}: an implementation of {self._name} needs the parameters "
                f"({', '.join(self._parameters)}), not ({', '.join(names)})"
            )
        self._implementations[implementation] = is_compatible
        self._contests.clear()
        name = f"{self._name}:{getattr(implementation, '__name__', '')}"
        if name in os.getenv("QD_PERFDISPATCH_FORCE", "").replace(" ", "").split(","):
            self.force(implementation)
        return implementation

    def force(self, implementation: Function | None) -> None:
        """Uses this implementation wherever it is compatible. None goes back to timing."""
        self._forced = implementation

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        fitting = [
            each
            for each, test in self._implementations.items()
            if test is None or test(*args, **kwargs)
        ]
        if not fitting:
            raise TaichiRuntimeError(
                f"{user_location()}: no implementation of {self._name} is compatible with these "
                "arguments: register one that is"
            )
        if self._forced in fitting:
            fitting = [self._forced]
        # Implementations may round differently, so timing would make runs differ.
        if len(fitting) == 1 or current_context().deterministic:
            return fitting[0](*args, **kwargs)
        key = self._geometry(*args, **kwargs), *fitting
        contest = self._contests.get(key) or self._contests.setdefault(key, _Contest())
        if _core.current_recording() is not None:  # nothing runs, so nothing can be timed
            return (contest.winner or fitting[0])(*args, **kwargs)
        if contest.winner is not None and self._is_stale(contest):
            contest = self._contests[key] = _Contest(is_first=False)
        if contest.winner is None:
            return self._run_trial(contest, fitting, args, kwargs)
        contest.calls_since += 1
        return contest.winner(*args, **kwargs)

    def _is_stale(self, contest: _Contest) -> bool:
        return 0 < self._repeat_calls <= contest.calls_since or (
            0 < self._repeat_seconds <= time.monotonic() - contest.won_at
        )

    def _run_trial(
        self, contest: _Contest, fitting: list[Function], args: Any, kwargs: dict[str, Any]
    ) -> Any:
        chosen = min(fitting, key=lambda each: contest.calls.get(each, 0))
        warmup = self._first_warmup if contest.is_first else self._warmup
        earlier = contest.calls.get(chosen, 0)
        if earlier < warmup:
            result = chosen(*args, **kwargs)
        else:
            sync()
            start = time.perf_counter()
            result = chosen(*args, **kwargs)
            sync()
            taken = time.perf_counter() - start
            contest.seconds[chosen] = min(taken, contest.seconds.get(chosen, taken))
        contest.calls[chosen] = earlier + 1
        if all(contest.calls.get(each, 0) >= warmup + self._active for each in fitting):
            contest.winner = min(fitting, key=contest.seconds.__getitem__)
            contest.won_at = time.monotonic()
            logging.getLogger("taichi_like").debug(f"{self._name} uses {contest.winner}")
        return result


_dispatchers: "weakref.WeakSet[PerformanceDispatcher]" = weakref.WeakSet()


@on_reset
def _forget_contests() -> None:
    for dispatcher in _dispatchers:
        dispatcher._contests.clear()


def perf_dispatch(
    *,
    get_geometry_hash: Callable[..., Hashable],
    first_warmup: int = 1,
    warmup: int = 0,
    active: int = 1,
    repeat_after_count: int | None = None,
    repeat_after_seconds: float | None = None,
) -> Callable[[Function], PerformanceDispatcher]:
    """Declares a function whose calls go to the fastest of the implementations that it registers.

    The decorated function gives only the name and the parameters. Each call runs one
    implementation, so all must have the same effect. The first calls take them in turn, and time
    them. With `deterministic=True`, the first compatible one is always used.

    Args:
        get_geometry_hash: Takes a call's arguments, and returns a key. Each key has its own winner.
        first_warmup: The untimed calls of each implementation, the first time that they are timed.
        warmup: The same for later times.
        active: The timed calls of each.
        repeat_after_count: Time them again after so many calls. 0 means never. It is 300 if neither
            this nor the next is given.
        repeat_after_seconds: The same, in seconds.

    Example::

        @ti.perf_dispatch(get_geometry_hash=lambda values: values.shape)
        def clear(values): ...

        @clear.register
        def by_fill(values):
            values.fill(0)

        @clear.register(is_compatible=lambda values: len(values.shape) == 1)
        @ti.kernel
        def by_loop(values: ti.Tensor):
            for i in values:
                values[i] = 0

        values = ti.ndarray(int, shape=10, fill=1)
        clear(values)
        assert values[9] == 0
    """
    if min(first_warmup, warmup) < 0 or active < 1:
        raise BadValueError(
            f"{user_location()}: the warm-ups cannot be negative, and active must be at least 1"
        )
    if repeat_after_count is None and repeat_after_seconds is None:
        repeat_after_count = _USUAL_CALLS_BETWEEN_CONTESTS
    repeats = repeat_after_count or 0, repeat_after_seconds or 0
    return lambda prototype: PerformanceDispatcher(
        prototype, get_geometry_hash, (first_warmup, warmup), active, repeats
    )
