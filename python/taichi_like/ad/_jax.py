"""A kernel as a function of JAX arrays. XLA calls back to the host for it and for its adjoint."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import NotDifferentiableError, TaichiTypeError
from taichi_like._frontend.parameters import Array, Passing
from taichi_like._storage.dense import as_extents
from taichi_like._values.dtypes import as_dtype
from taichi_like.ad._wrapped import WrappedKernel


class _WithGradient(np.ndarray):
    """A view of a NumPy array that can have a `.grad`."""

    grad: Any = None


def _import_jax() -> Any:
    try:
        return importlib.import_module("jax")
    except ImportError as error:
        raise ImportError(f"ti.ad.jax_function needs JAX ({error}). Run: pip install jax") from None


def _is_float(array: Any) -> bool:
    return np.dtype(array.dtype).kind == "f"


class _Call:
    """One call as JAX traces it. Its operands are JAX's arrays; other inputs stay as they are."""

    def __init__(self, kernel: WrappedKernel, inputs: dict[str, Any]) -> None:
        self._kernel, self._jax = kernel, _import_jax()
        inputs = {name: self._admit(name, value) for name, value in inputs.items()}
        self.operands = {name: x for name, x in inputs.items() if isinstance(x, self._jax.Array)}
        self._constants = {name: x for name, x in inputs.items() if name not in self.operands}
        self._forms = {name: self._form(x.shape, x.dtype) for name, x in self.operands.items()}
        self._results = {name: self._result_form(name, inputs) for name in kernel.outputs}
        # As with any function under jit, the Python values count as they are when it is traced.
        forms = self._forms | self._results
        blanks = self._values({name: np.zeros(x.shape, x.dtype) for name, x in forms.items()})
        self._version = kernel.version(blanks, self._forms)

    def _admit(self, name: str, value: Any) -> Any:
        parameter, jax = self._kernel.parameters[name], self._jax
        if parameter.passing is Passing.TEMPLATE and isinstance(value, jax.Array):
            self._kernel.refuse(
                f"'{name}' is a template, so it cannot be a JAX array: make it a static argument "
                "of jit",
                TaichiTypeError,
            )
        is_numpy = isinstance(parameter, Array) and isinstance(value, np.ndarray)
        return jax.numpy.array(value) if is_numpy else parameter.remember(value)

    def _form(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return self._jax.ShapeDtypeStruct(shape, dtype)

    def _result_form(self, name: str, inputs: dict[str, Any]) -> Any:
        form = self._kernel.outputs[name]
        if isinstance(form, str):
            if form not in self.operands:
                given = type(inputs[form]).__name__
                self._kernel.refuse(f"'{name}' is to be like an array, not like {given}")
            form = inputs[form]
        elif callable(form):
            form = form(*inputs.values())
        is_model = isinstance(form, self._jax.Array | self._jax.ShapeDtypeStruct)
        arrays = [x for k, x in self.operands.items() if self._is_array(k) and _is_float(x)]
        model = form if is_model else next(iter(arrays), None)
        scalar = self._kernel.declared_type(name)
        dtype = as_dtype(scalar or float)._numpy if scalar or model is None else model.dtype
        if self._jax.dtypes.canonicalize_dtype(dtype) != dtype:
            self._kernel.refuse(f"'{name}' is of {dtype}: turn on JAX's option jax_enable_x64")
        return self._form(form.shape if is_model else as_extents(form), dtype)

    def _is_array(self, name: str) -> bool:
        return isinstance(self._kernel.parameters[name], Array)

    def _values(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """The kernel's arguments, from host arrays."""
        values = dict(self._constants)
        for name, array in arrays.items():
            values[name] = np.asarray(array).view(_WithGradient)
            if not self._is_array(name):
                values[name] = values[name].tolist()
        return values

    def _on_host(self, function: Callable[..., Any], forms: Any, *arrays: Any) -> Any:
        return self._jax.pure_callback(function, forms, *arrays, vmap_method="sequential")

    def _launch(self, operands: dict[str, Any]) -> dict[str, Any]:
        results = {name: np.zeros(x.shape, x.dtype) for name, x in self._results.items()}
        self._kernel.launch(self._version, self._values(operands | results), is_adjoint=False)
        return results

    def run(self, operands: dict[str, Any]) -> dict[str, Any]:
        """The outputs by name."""
        return self._on_host(self._launch, self._results, operands)

    def run_and_keep(self, given: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        """Runs the kernel, and also returns the arrays and gradient names for the adjoint."""
        varied = [name for name, x in given.items() if x.perturbed and _is_float(x.value)]
        for name in varied:
            if not self._is_array(name):
                self._kernel.refuse(
                    f"'{name}' is not an array, so it has no gradient: make it one, or pass it "
                    "through jax.lax.stop_gradient",
                    NotDifferentiableError,
                )
        operands = {name: x.value for name, x in given.items()}
        results = self.run(operands)
        wanted = {name: () for name in varied if self._kernel.parameters[name].takes_gradient}
        return results, (operands | results, wanted)

    def run_adjoint(self, kept: Any, seeds: dict[str, Any]) -> tuple[dict[str, Any]]:
        """The gradient of each operand, or None."""
        arrays, wanted = kept
        forms = {name: self._forms[name] for name in wanted}

        def launch(arrays: dict[str, Any], seeds: dict[str, Any]) -> dict[str, Any]:
            values = self._values(arrays)
            for name, form in (forms | self._results).items():
                if _is_float(form):
                    values[name].grad = np.zeros(form.shape, form.dtype)
            for name, seed in seeds.items():
                values[name].grad[...] = seed
            self._kernel.launch(self._version, values, is_adjoint=True)
            return {name: values[name].grad for name in forms}

        zero = self._jax.custom_derivatives.SymbolicZero
        given = {name: x for name, x in seeds.items() if not isinstance(x, zero) and _is_float(x)}
        return (dict.fromkeys(self._forms) | self._on_host(launch, forms, arrays, given),)


def jax_function(kernel: Any, /, **outputs: Any) -> Callable[..., Any]:
    """Wraps a kernel as a function of JAX arrays, which `jit`, `grad` and `vmap` can transform.

    The arguments are those of `torch_function`. The function takes the kernel's other parameters in
    order, and returns the outputs, which start at zero.
    """
    jax, wrapped = _import_jax(), WrappedKernel("JAX", kernel, outputs)

    def function(*inputs: Any) -> Any:
        _core.forbid_in_capture("a JAX function", "capture the kernel itself")
        call = _Call(wrapped, wrapped.named(inputs, "the function"))
        operands, call.operands = call.operands, {}  # a compiled function must hold no tracer
        run = jax.custom_vjp(call.run)
        run.defvjp(call.run_and_keep, call.run_adjoint, symbolic_zeros=True)
        results = run(operands)
        ordered = tuple(results[name] for name in outputs)
        return ordered[0] if len(ordered) == 1 else ordered

    function.__name__ = wrapped.name
    return function
