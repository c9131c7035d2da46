"""A kernel as a step in a torch model."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from taichi_like import _core
from taichi_like._compound import MatrixType
from taichi_like._dense import as_extents
from taichi_like._dtypes import as_dtype
from taichi_like._errors import BadValueError, NotDifferentiableError, TaichiTypeError
from taichi_like._interop.libraries import is_tensor
from taichi_like._interop.tensors import import_torch
from taichi_like._kernel import _BoundKernel
from taichi_like._parameters import Array
from taichi_like._runtime import current_context
from taichi_like._scope import user_location


class _TorchKernel:
    """Makes a kernel's outputs, and runs it and its adjoint on tensors."""

    def __init__(self, kernel: Any, outputs: dict[str, Any]) -> None:
        self._origin = user_location()
        self._torch = import_torch("ti.ad.torch_function")
        is_bound = isinstance(kernel, _BoundKernel)
        self._launcher = kernel.func if is_bound else kernel
        self._owner: tuple[Any, ...] = kernel.args if is_bound else ()
        if not isinstance(self._launcher, _core.Launcher):
            raise TaichiTypeError(f"{self._origin}: torch_function takes a kernel, not {kernel!r}")
        definition = self._launcher._definition
        self.name = definition.name
        self._names = [each.name for each in definition.parameters]
        self._parameters = {each.name: each for each in definition.parameters[len(self._owner) :]}
        self._outputs = outputs
        self._inputs = [name for name in self._parameters if name not in outputs]
        if definition.result_type is not None:
            self._refuse("it returns a value: store that in an output")
        if not outputs:
            self._refuse("no output is named: add one, as in y='x' for a y that is like x")
        for name, form in outputs.items():
            if not isinstance(self._parameters.get(name), Array):
                self._refuse(f"the output '{name}' is not one of its array parameters")
            if isinstance(form, str) and form not in self._inputs:
                self._refuse(f"'{name}' is to be like '{form}', which is not one of its inputs")

    def _refuse(self, reason: str, error: type[Exception] = BadValueError) -> NoReturn:
        raise error(f"{self._origin}: in the torch function of the kernel {self.name}, {reason}")

    def _new_output(self, name: str, inputs: dict[str, Any]) -> Any:
        torch, form = self._torch, self._outputs[name]
        if isinstance(form, str):
            form = inputs[form]
            if not is_tensor(form):
                self._refuse(f"'{name}' is to be like a tensor, not like {type(form).__name__}")
        elif callable(form):
            form = form(*inputs.values())
        if is_tensor(form):
            shape, model = form.shape, form
        else:
            tensors = list(filter(is_tensor, inputs.values()))
            floats = [tensor for tensor in tensors if tensor.is_floating_point()]
            shape, model = as_extents(form), next(iter(floats + tensors), None)
        scalar = self._parameters[name].annotation.dtype
        scalar = scalar._dtype if isinstance(scalar, MatrixType) else scalar
        if scalar is None and model is not None and (model is form or model.is_floating_point()):
            dtype = model.dtype
        else:
            dtype = getattr(torch, as_dtype(scalar or float)._numpy.name)
        if model is not None:
            return torch.zeros(shape, dtype=dtype, device=model.device)
        gpu = _core.gpu_of(current_context())
        return torch.zeros(shape, dtype=dtype, device=f"cuda:{gpu[0]}" if gpu else "cpu")

    def _arguments(self, values: dict[str, Any]) -> tuple[Any, ...]:
        return (*self._owner, *(values[name] for name in self._parameters))

    def _remember(self, name: str, value: Any) -> Any:
        parameter = self._parameters[name]
        # torch notices a tensor that changes before the backward pass, but not a NumPy array.
        is_numpy = isinstance(parameter, Array) and isinstance(value, np.ndarray)
        return value.copy() if is_numpy else parameter.remember(value)

    def forward(self, context: Any, inputs: Sequence[Any]) -> Any:
        """Runs the kernel on new outputs, and remembers what the adjoint reads."""
        if len(inputs) != len(self._inputs):
            wanted = ", ".join(self._inputs)
            self._refuse(f"apply takes ({wanted}), not {len(inputs)} values", TaichiTypeError)
        _core.forbid_in_capture("a torch function", "capture the kernel itself")
        values = dict(zip(self._inputs, inputs, strict=True))
        outputs = {name: self._new_output(name, values) for name in self._outputs}
        values.update(outputs)
        tensors = {name: value for name, value in values.items() if is_tensor(value)}
        arguments = self._arguments(values | {name: x.detach() for name, x in tensors.items()})
        for name in (self._names[k] for k in self._launcher._written(*arguments)):
            if name in tensors and name not in outputs:
                self._refuse(
                    f"the input '{name}' is written, which torch could not follow: write an "
                    "output instead",
                    NotDifferentiableError,
                )
        context.version = self._launcher._version(*arguments)
        self._launcher._launch_as(False, context.version, *arguments)
        context.save_for_backward(*tensors.values())
        context.tensor_names = list(tensors)
        context.others = {
            name: self._remember(name, value)
            for name, value in values.items()
            if name not in tensors and any(context.needs_input_grad)
        }
        context.mark_non_differentiable(*(x for x in outputs.values() if not x.is_floating_point()))
        results = tuple(outputs.values())
        return results[0] if len(results) == 1 else results

    def backward(self, context: Any, seeds: Sequence[Any]) -> tuple[Any, ...]:
        """Runs the adjoint on aliases, to leave the `.grad` of the caller's tensors alone."""
        saved = zip(context.tensor_names, context.saved_tensors, strict=True)
        tensors = {name: tensor.detach() for name, tensor in saved}
        for name, seed in zip(self._outputs, seeds, strict=True):
            if tensors[name].is_floating_point():  # a copy, since the adjoint consumes it
                tensors[name].grad = seed.clone(memory_format=self._torch.contiguous_format)
        wanted = [
            name
            for name, is_needed in zip(self._inputs, context.needs_input_grad, strict=True)
            if is_needed and self._parameters[name].takes_gradient
        ]
        for name in wanted:
            tensors[name].grad = self._torch.zeros_like(tensors[name])
        arguments = self._arguments(context.others | tensors)
        self._launcher._launch_as(True, context.version, *arguments)
        return tuple(tensors[name].grad if name in wanted else None for name in self._inputs)


def torch_function(kernel: Any, /, **outputs: Any) -> Any:
    """Wraps a kernel as a subclass of `torch.autograd.Function`.

    Each keyword names an array parameter that the kernel writes. Its value is a shape, the name of
    an input that it is like, or a function of the inputs that gives a shape or a tensor to be like.
    `apply` takes the other parameters in order, and returns the outputs, which start at zero.
    """
    wrapped = _TorchKernel(kernel, outputs)
    autograd = import_torch("ti.ad.torch_function").autograd

    def forward(context: Any, *inputs: Any) -> Any:
        return wrapped.forward(context, inputs)

    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        return wrapped.backward(context, seeds)

    methods = {
        "forward": staticmethod(forward),
        "backward": staticmethod(autograd.function.once_differentiable(backward)),
    }
    return type(autograd.Function)(wrapped.name, (autograd.Function,), methods)
