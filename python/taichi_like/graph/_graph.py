"""Builds graphs, and runs them: launch by launch at first, and then from a capture."""

import contextlib
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import (
    BadValueError,
    CaptureError,
    TaichiCompilationError,
    TaichiRuntimeTypeError,
)
from taichi_like._base.scope import active_observer, require_python_scope, user_location
from taichi_like._frontend.capture import Capture
from taichi_like._frontend.kernel import BoundKernel
from taichi_like.graph._arguments import Arg

# Enough for programs that alternate between a few sets of buffers.
_MOST_CAPTURES = 4


class _Dispatch(NamedTuple):
    kernel: Any
    args: tuple[Arg, ...]


def _by_name(dispatches: Iterable[_Dispatch], known: dict[str, list[Arg]]) -> dict[str, list[Arg]]:
    """Returns `known` with these launches' arguments. Raises if two of one name disagree."""
    merged = {name: [*args] for name, args in known.items()}
    for arg in (arg for dispatch in dispatches for arg in dispatch.args):
        others = merged.setdefault(arg.name, [])
        if arg in others:
            continue
        for other in others:
            if not arg._agrees_with(other):
                raise BadValueError(
                    f"{user_location()}: the graph has {other} and {arg}: give one another name"
                )
        others.append(arg)
    return merged


class Sequential:
    """A list of launches that a graph can repeat. `GraphBuilder.create_sequential` makes one."""

    def __init__(self) -> None:
        self._dispatches: list[_Dispatch] = []
        self._args: dict[str, list[Arg]] = {}

    def dispatch(self, kernel_fn: Any, *args: Arg) -> None:
        """Adds a launch of the kernel, with an `Arg` for each of its parameters.

        Raises:
            TaichiCompilationError: An argument does not suit its parameter.
        """
        if not isinstance(kernel_fn, _core.Launcher | BoundKernel):
            raise TaichiRuntimeTypeError(f"dispatch takes a @ti.kernel first, not {kernel_fn!r}")
        definition = kernel_fn._definition
        parameters = definition.parameters[isinstance(kernel_fn, BoundKernel) :]
        if len(args) != len(parameters) or not all(isinstance(arg, Arg) for arg in args):
            names = ", ".join(parameter.name for parameter in parameters)
            raise TaichiCompilationError(
                f"{user_location()}: {definition.name}({names}) needs a ti.graph.Arg for each "
                f"parameter, not {args}"
            )
        for arg, parameter in zip(args, parameters, strict=True):
            if reason := arg._mismatch(parameter):
                raise TaichiCompilationError(f"{user_location()}: {parameter.title} {reason}")
        dispatch = _Dispatch(kernel_fn, args)
        self._args = _by_name([dispatch], self._args)
        self._dispatches.append(dispatch)


class Graph:
    """A fixed sequence of launches. `GraphBuilder.compile` makes one."""

    def __init__(self, dispatches: Sequence[_Dispatch]) -> None:
        self._args = _by_name(dispatches, {})
        self._launches = [(kernel, [arg.name for arg in args]) for kernel, args in dispatches]
        # By the arguments of recent runs. None for those that were seen only once.
        self._captures: dict[tuple[Any, ...], Capture | None] = {}
        self._can_capture = all(d.kernel._definition.result_type is None for d in dispatches)

    def run(self, args: Mapping[str, Any]) -> None:
        """Runs the launches, with a value for the name of each `Arg`.

        From the second run with the same arrays and numbers on, it replays a `ti.capture`.

        Raises:
            TaichiRuntimeError: A value is missing, or does not suit its `Arg`.
        """
        require_python_scope("Graph.run")
        values = self._checked(args)
        is_watched = active_observer() is not None or _core.current_recording() is not None
        key = None if is_watched or not self._can_capture else self._key_of(values)
        if key is None:
            return self._launch(values)
        was_seen = key in self._captures
        capture = self._captures.pop(key, None)
        for oldest in [*self._captures][: 1 - _MOST_CAPTURES]:
            self._captures.pop(oldest, None)
        self._captures[key] = None
        if was_seen:
            # A capture refuses before it runs anything, as when a global has changed since.
            with contextlib.suppress(CaptureError):
                capture = capture or self._record(values)
                capture.replay()
                self._captures[key] = capture
                return None
        return self._launch(values)

    def _checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise TaichiRuntimeTypeError(f"run takes a dict of values by name, not {given!r}")
        if missing := [name for name in self._args if name not in given]:
            raise BadValueError(
                f"{user_location()}: the graph needs a value for {', '.join(map(repr, missing))}"
            )
        return {name: arg._checked(given[name]) for name, own in self._args.items() for arg in own}

    def _key_of(self, values: dict[str, Any]) -> tuple[Any, ...] | None:
        """What a capture of this run depends on. None if it has another library's array."""
        key: list[Any] = []
        for name, value in values.items():
            if self._args[name][0]._parameter is None:
                key.append((type(value), np.asarray(value).dtype, np.asarray(value).tobytes()))
            elif isinstance(value, _core.ArrayBase):
                key.append(weakref.ref(value))
            else:
                return None
        return tuple(key)

    def _record(self, values: dict[str, Any]) -> Capture:
        with Capture() as capture:
            self._launch(values)
        return capture

    def _launch(self, values: dict[str, Any]) -> None:
        for kernel, names in self._launches:
            kernel(*[values[name] for name in names])


class GraphBuilder:
    """Collects the launches of a graph, in order.

    Example::

        @ti.kernel
        def grow(sizes: ti.types.ndarray(), factor: float):
            for i in sizes:
                sizes[i] *= factor

        sizes = ti.graph.Arg(ti.graph.ArgKind.NDARRAY, "sizes", ti.f32, ndim=1)
        factor = ti.graph.Arg(ti.graph.ArgKind.SCALAR, "factor", ti.f32)
        builder = ti.graph.GraphBuilder()
        for _ in range(3):
            builder.dispatch(grow, sizes, factor)
        graph = builder.compile()

        cells = ti.ndarray(ti.f32, shape=10)
        cells.fill(1)
        graph.run({"sizes": cells, "factor": 2})
        assert cells[0] == 8
    """

    def __init__(self) -> None:
        self._parts: list[Sequential] = []
        self._args: dict[str, list[Arg]] = {}

    def dispatch(self, kernel_fn: Any, *args: Arg) -> None:
        """Adds a launch of the kernel, with an `Arg` for each of its parameters."""
        single = Sequential()
        single.dispatch(kernel_fn, *args)
        self.append(single)

    def create_sequential(self) -> Sequential:
        """Returns an empty list of launches, which `append` adds to the graph."""
        return Sequential()

    def append(self, node: Sequential) -> None:
        """Adds a list of launches. It may be added many times, and filled until `compile`."""
        if not isinstance(node, Sequential):
            raise TaichiRuntimeTypeError(f"append takes what create_sequential gives, not {node!r}")
        self._args = _by_name(node._dispatches, self._args)
        self._parts.append(node)

    def compile(self) -> Graph:
        """Returns the graph. Its kernels are compiled at its first run."""
        return Graph([dispatch for part in self._parts for dispatch in part._dispatches])
