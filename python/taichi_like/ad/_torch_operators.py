"""A wrapped kernel and its adjoint as two operators of torch, which a compiled graph can hold."""

import functools
import itertools
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._interop.libraries import is_tensor

# An operator takes only tensors and numbers, so a number stands for each of these.
_calls: weakref.WeakValueDictionary[int, "TracedCall"] = weakref.WeakValueDictionary()
_versions: dict[int, _core.Version] = {}
_keys = itertools.count()


def is_traced(value: Any) -> bool:
    """Whether it is a fake tensor, which `torch.compile` uses while tracing."""
    return is_tensor(value) and sys.modules["torch"]._subclasses.fake_tensor.is_fake(value)


def _ticket_for(version: _core.Version) -> Any:
    """Wraps the kernel's version in a tensor for the backward pass. It lives as long as that."""
    key = next(_keys)
    holder = np.array([key], np.int64)
    _versions[key] = version
    weakref.finalize(holder, _versions.pop, key)
    return sys.modules["torch"].from_numpy(holder)


class TracedCall:
    """One call in a graph. What is neither a tensor nor a number stays as it was when traced."""

    def __init__(self, kernel: Any, values: dict[str, Any]) -> None:
        torch = sys.modules["torch"]
        symbols = torch.SymInt, torch.SymFloat, torch.SymBool
        self._kernel = kernel
        self._tensors = [name for name, value in values.items() if is_tensor(value)]
        self._numbers = [name for name, value in values.items() if isinstance(value, symbols)]
        self._constants = {
            name: kernel.parameters[name].remember(value)
            for name, value in values.items()
            if name not in self._tensors + self._numbers
        }
        self._key = next(_keys)
        _calls[self._key] = self

    def _operands(self, values: dict[str, Any]) -> tuple[int, list[Any], list[Any]]:
        return self._key, [values[x] for x in self._tensors], [values[x] for x in self._numbers]

    def _values(self, tensors: list[Any], numbers: list[Any]) -> dict[str, Any]:
        given = zip(self._tensors + self._numbers, [*tensors, *numbers], strict=True)
        return self._constants | dict(given)

    def forward(self, values: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        """The outputs by name, which are like those among `values`, and a ticket for `backward`."""
        *outputs, ticket = _operators()[0](*self._operands(values))
        return dict(zip(self._kernel.outputs, outputs, strict=True)), ticket

    def backward(
        self, ticket: Any, values: dict[str, Any], seeds: Sequence[Any], wanted: Sequence[str]
    ) -> list[Any]:
        """The gradients of the wanted inputs."""
        positions = [self._tensors.index(name) for name in wanted]
        return _operators()[1](*self._operands(values), ticket, list(seeds), positions)

    def _new_outputs(self, tensors: list[Any]) -> dict[str, Any]:
        like = sys.modules["torch"].zeros_like
        return {name: like(tensors[self._tensors.index(name)]) for name in self._kernel.outputs}


def _launch(key: int, tensors: list[Any], numbers: list[Any]) -> list[Any]:
    call = _calls[key]
    outputs = call._new_outputs(tensors)
    version = call._kernel.run(call._values(tensors, numbers) | outputs)
    return [*outputs.values(), _ticket_for(version)]


def _trace_launch(key: int, tensors: list[Any], numbers: list[Any]) -> list[Any]:
    torch = sys.modules["torch"]
    ticket = torch.empty(1, dtype=torch.int64, device="cpu")
    return [*_calls[key]._new_outputs(tensors).values(), ticket]


def _launch_adjoint(
    key: int, tensors: list[Any], numbers: list[Any], ticket: Any, seeds: Any, wanted: list[int]
) -> list[Any]:
    call = _calls[key]
    values, names = call._values(tensors, numbers), [call._tensors[k] for k in wanted]
    return call._kernel.run_adjoint(_versions[int(ticket)], values, seeds, names)


def _trace_adjoint(
    key: int, tensors: list[Any], numbers: list[Any], ticket: Any, seeds: Any, wanted: list[int]
) -> list[Any]:
    return [sys.modules["torch"].zeros_like(tensors[k]) for k in wanted]


@functools.cache
def _operators() -> tuple[Any, Any]:
    def define(name: str, run: Any, trace: Any, more: str = "") -> Any:
        schema = f"(int key, Tensor[] tensors, Scalar[] numbers{more}) -> Tensor[]"
        library = sys.modules["torch"].library
        operator = library.custom_op(f"taichi_like::{name}", run, mutates_args=(), schema=schema)
        operator.register_fake(trace)
        return operator

    more = ", Tensor ticket, Tensor[] seeds, int[] wanted"
    return (
        define("launch", _launch, _trace_launch),
        define("launch_adjoint", _launch_adjoint, _trace_adjoint, more),
    )
