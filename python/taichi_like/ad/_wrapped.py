"""What the wrappers for torch and JAX share: a kernel as a function from inputs to outputs."""

from collections.abc import Collection, Sequence
from typing import Any, NoReturn

from taichi_like import _core
from taichi_like._base.errors import BadValueError, NotDifferentiableError, TaichiTypeError
from taichi_like._base.scope import user_location
from taichi_like._frontend.kernel import BoundKernel
from taichi_like._frontend.parameters import Array
from taichi_like._values.matrix_types import MatrixType


class WrappedKernel:
    """`outputs` has the form of each output, by its parameter's name. The others are inputs."""

    def __init__(self, library: str, kernel: Any, outputs: dict[str, Any]) -> None:
        self._origin, self._library = user_location(), library
        is_bound = isinstance(kernel, BoundKernel)
        self._launcher = kernel.func if is_bound else kernel
        self._owner: tuple[Any, ...] = kernel.args if is_bound else ()
        if not isinstance(self._launcher, _core.Launcher):
            raise TaichiTypeError(
                f"{self._origin}: {library.lower()}_function takes a kernel, not {kernel!r}"
            )
        definition = self._launcher._definition
        self.name = definition.name
        self._names = [each.name for each in definition.parameters]
        self.parameters = {each.name: each for each in definition.parameters[len(self._owner) :]}
        self.outputs = outputs
        self.inputs = [name for name in self.parameters if name not in outputs]
        if definition.result_type is not None:
            self.refuse("it returns a value: store that in an output")
        if not outputs:
            self.refuse("no output is named: add one, as in y='x' for a y that is like x")
        for name, form in outputs.items():
            if not isinstance(self.parameters.get(name), Array):
                self.refuse(f"the output '{name}' is not one of its array parameters")
            if isinstance(form, str) and form not in self.inputs:
                self.refuse(f"'{name}' is to be like '{form}', which is not one of its inputs")

    def refuse(self, reason: str, error: type[Exception] = BadValueError) -> NoReturn:
        """Raises, at the line that made the wrapper."""
        raise error(
            f"{self._origin}: in the {self._library} function of the kernel {self.name}, {reason}"
        )

    def named(self, inputs: Sequence[Any], callee: str) -> dict[str, Any]:
        """The inputs by their names."""
        if len(inputs) != len(self.inputs):
            wanted = ", ".join(self.inputs)
            self.refuse(f"{callee} takes ({wanted}), not {len(inputs)} values", TaichiTypeError)
        return dict(zip(self.inputs, inputs, strict=True))

    def declared_type(self, name: str) -> Any:
        """The scalar type in an array parameter's annotation, or None."""
        scalar = self.parameters[name].annotation.dtype
        return scalar._dtype if isinstance(scalar, MatrixType) else scalar

    def _arguments(self, values: dict[str, Any]) -> tuple[Any, ...]:
        return (*self._owner, *(values[name] for name in self.parameters))

    def version(self, values: dict[str, Any], followed: Collection[str]) -> _core.Version:
        """The kernel with the present Python values. It must not write the `followed` inputs."""
        arguments = self._arguments(values)
        for name in (self._names[k] for k in self._launcher._written(*arguments)):
            if name in followed and name not in self.outputs:
                self.refuse(
                    f"the input '{name}' is written, which {self._library} could not follow: write "
                    "an output instead",
                    NotDifferentiableError,
                )
        return self._launcher._version(*arguments)

    def launch(self, version: _core.Version, values: dict[str, Any], is_adjoint: bool) -> None:
        """Runs the kernel or its adjoint, unseen by any Tape."""
        self._launcher._launch_as(is_adjoint, version, *self._arguments(values))
