"""A kernel as a step in a torch model."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import NotDifferentiableError
from taichi_like._base.runtime import current_context
from taichi_like._frontend.parameters import Array
from taichi_like._interop.libraries import is_tensor
from taichi_like._storage.dense import as_extents
from taichi_like._storage.torch_copies import import_torch
from taichi_like._values.dtypes import as_dtype
from taichi_like.ad._torch_operators import TracedCall, is_traced
from taichi_like.ad._wrapped import WrappedKernel


class _TorchKernel(WrappedKernel):
    """Makes a kernel's outputs, and runs it and its adjoint on tensors."""

    def __init__(self, kernel: Any, outputs: dict[str, Any]) -> None:
        self._torch = import_torch("ti.ad.torch_function")
        super().__init__("torch", kernel, outputs)
        self._traced: list[TracedCall] = []  # compiled graphs name them

    def _new_output(self, name: str, inputs: dict[str, Any]) -> Any:
        torch, form = self._torch, self.outputs[name]
        if isinstance(form, str):
            form = inputs[form]
            if not is_tensor(form):
                self.refuse(f"'{name}' is to be like a tensor, not like {type(form).__name__}")
        elif callable(form):
            form = form(*inputs.values())
        if is_tensor(form):
            shape, model = form.shape, form
        else:
            tensors = list(filter(is_tensor, inputs.values()))
            floats = [tensor for tensor in tensors if tensor.is_floating_point()]
            shape, model = self._extents(form), next(iter(floats + tensors), None)
        scalar = self.declared_type(name)
        if scalar is None and model is not None and (model is form or model.is_floating_point()):
            dtype = model.dtype
        else:
            dtype = getattr(torch, as_dtype(scalar or float)._numpy.name)
        if model is not None:
            return torch.zeros(shape, dtype=dtype, device=model.device)
        gpu = _core.gpu_of(current_context())
        return torch.zeros(shape, dtype=dtype, device=f"cuda:{gpu[0]}" if gpu else "cpu")

    def _extents(self, form: Any) -> tuple[Any, ...]:
        """Under torch.compile an extent may be a symbol."""
        parts = tuple(form) if isinstance(form, tuple | list) else (form,)
        return parts if any(isinstance(x, self._torch.SymInt) for x in parts) else as_extents(form)

    def _remember(self, name: str, value: Any) -> Any:
        parameter = self.parameters[name]
        # torch notices a tensor that changes before the backward pass, but not a NumPy array.
        is_numpy = isinstance(parameter, Array) and isinstance(value, np.ndarray)
        return value.copy() if is_numpy else parameter.remember(value)

    def run(self, values: dict[str, Any]) -> _core.Version:
        """Runs the kernel on inputs and outputs, and gives what the adjoint takes."""
        _core.forbid_in_capture("a torch function", "capture the kernel itself")
        tensors = {name: value.detach() for name, value in values.items() if is_tensor(value)}
        version = self.version(values | tensors, tensors)
        self.launch(version, values | tensors, is_adjoint=False)
        return version

    def run_adjoint(
        self, version: _core.Version, values: dict[str, Any], seeds: Any, wanted: Sequence[str]
    ) -> list[Any]:
        """Runs the adjoint on aliases, to leave the `.grad` of the caller's tensors alone."""
        tensors = {name: value.detach() for name, value in values.items() if is_tensor(value)}
        for name, seed in zip(self.outputs, seeds, strict=True):
            if tensors[name].is_floating_point():  # a copy, since the adjoint consumes it
                tensors[name].grad = seed.clone(memory_format=self._torch.contiguous_format)
        for name in wanted:
            tensors[name].grad = self._torch.zeros_like(tensors[name])
        self.launch(version, values | tensors, is_adjoint=True)
        return [tensors[name].grad for name in wanted]

    def forward(self, context: Any, inputs: Sequence[Any]) -> Any:
        """Runs the kernel on new outputs, and remembers what the adjoint reads."""
        values = self.named(inputs, "apply")
        values |= {name: self._new_output(name, values) for name in self.outputs}
        context.traced = None
        if any(map(is_traced, values.values())):
            context.traced = TracedCall(self, values)
            self._traced.append(context.traced)
            outputs, context.version = context.traced.forward(values)
            values |= outputs
        else:
            context.version = self.run(values)
        tensors = {name: value for name, value in values.items() if is_tensor(value)}
        context.save_for_backward(*tensors.values())
        context.tensor_names = list(tensors)
        context.others = {
            name: self._remember(name, value)
            for name, value in values.items()
            if name not in tensors and any(context.needs_input_grad)
        }
        results = tuple(values[name] for name in self.outputs)
        context.mark_non_differentiable(*(x for x in results if not x.is_floating_point()))
        return results[0] if len(results) == 1 else results

    def backward(self, context: Any, seeds: Sequence[Any]) -> tuple[Any, ...]:
        """The gradient of each input, or None."""
        tensors = dict(zip(context.tensor_names, context.saved_tensors, strict=True))
        wanted = [
            name
            for name, is_needed in zip(self.inputs, context.needs_input_grad, strict=True)
            if is_needed and self.parameters[name].takes_gradient
        ]
        run = context.traced.backward if context.traced else self.run_adjoint
        gradients = run(context.version, context.others | tensors, seeds, wanted)
        return tuple(map(dict(zip(wanted, gradients, strict=True)).get, self.inputs))


def torch_function(kernel: Any, /, **outputs: Any) -> Any:
    """Wraps a kernel as a `torch.autograd.Function`, which `torch.compile` can also trace.

    Args:
        kernel: A kernel that writes its results to array parameters.
        **outputs: One keyword for each such parameter. Its value is a shape, the name of an input
            to take the shape and type from, or a function of the inputs that returns a shape or a
            tensor to take them from.

    Returns:
        The subclass. Its `apply` takes the kernel's other parameters in order, and returns the
        outputs, which start at zero.

    Raises:
        ValueError: An output is not an array parameter, or the kernel returns a value.
    """
    wrapped = _TorchKernel(kernel, outputs)
    torch = import_torch("ti.ad.torch_function")
    autograd, compiler = torch.autograd, torch.compiler

    def forward(context: Any, *inputs: Any) -> Any:
        return wrapped.forward(context, inputs)

    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        with torch.no_grad():
            gradients = wrapped.backward(context, seeds)
        if not torch.is_grad_enabled():
            return gradients
        sources = [x for x in (*context.saved_tensors, *seeds) if x is not None]
        return tuple(None if x is None else Final.apply(x, *sources) for x in gradients)

    class Final(autograd.Function):  # type: ignore[name-defined]
        """A gradient whose own derivative raises, where torch would take it for zero."""

        @staticmethod
        def forward(context: Any, gradient: Any, *sources: Any) -> Any:
            return gradient.clone()

        @staticmethod
        def backward(context: Any, seed: Any) -> NoReturn:
            raise NotDifferentiableError(
                f"the torch function {wrapped.name} has no second derivative: write its gradient "
                "as a kernel, with ti.ad.gradient, and wrap that"
            )

    # The compiler is not to read our Python, but to run it on tensors that hold no values.
    methods = {
        "forward": staticmethod(compiler.disable(forward)),
        "backward": staticmethod(compiler.disable(backward)),
    }
    function = type(autograd.Function)(wrapped.name, (autograd.Function,), methods)
    return compiler.allow_in_graph(function)
