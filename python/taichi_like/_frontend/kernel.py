"""`@ti.kernel`, and the slow paths of a kernel call.

The native launcher (`python/bindings/launcher.cpp`) handles an ordinary call alone. It calls back
into `_Definition` to translate the kernel, to convert unusual arguments and to report errors.
"""

import contextlib
import dataclasses
import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

from taichi_like import _core
from taichi_like._base import host_times
from taichi_like._base.errors import ArrayMismatchError, NotDifferentiableError, TaichiSyntaxError
from taichi_like._base.runtime import current_context, on_reset
from taichi_like._base.scope import active_observer
from taichi_like._frontend.annotations import Template, UndefinedNameError, resolve
from taichi_like._frontend.capture import watch_launch
from taichi_like._frontend.enclosing import keep_body_scope, signature_scope
from taichi_like._frontend.func import is_method, plain_function
from taichi_like._frontend.guards.history import History
from taichi_like._frontend.guards.steps import Step
from taichi_like._frontend.parameters import Array, Parameter, make_parameter
from taichi_like._frontend.results import check_result_type, unpack_result
from taichi_like._frontend.source import Source
from taichi_like._frontend.streams import native_stream
from taichi_like._frontend.translate.attempts import translate_with_guards
from taichi_like._frontend.translate.functions import translate_kernel
from taichi_like._interop.arguments import gradient_of, version_of
from taichi_like._storage import hooks
from taichi_like._storage.field import require_derivatives_placed
from taichi_like._values.dtypes import is_dtype

_Class = TypeVar("_Class", bound=type)

_histories: "weakref.WeakKeyDictionary[_Definition, History]" = weakref.WeakKeyDictionary()

on_reset(_core.forget_specialisations)
on_reset(_histories.clear)


class LoopReport(NamedTuple):
    """How one parallel loop runs: its "file:line", its SIMD lanes, and why."""

    location: str
    lanes: int
    reason: str


@dataclasses.dataclass(frozen=True, repr=False)
class Inspection:
    """What a kernel compiles to. `assembly` is the host's on the CPU and PTX on CUDA.

    `hash` stands for the IR, and is the same for the same kernel written in C++.
    """

    ir: str
    llvm_ir: str
    assembly: str
    loops: tuple[LoopReport, ...]
    hash: str

    def __str__(self) -> str:
        loops = "\n".join(
            f"{location}: {lanes} lane{'s' * (lanes != 1)}: {reason}"
            for location, lanes, reason in self.loops
        )
        sections = {
            "IR": f"{self.ir}\nhash {self.hash}",
            "LLVM IR": self.llvm_ir,
            "Assembly": self.assembly,
            "Loops": loops or "There is no parallel loop.",
        }
        return "\n\n".join(f"== {title} ==\n{text.strip()}" for title, text in sections.items())

    def __repr__(self) -> str:
        return f"<Inspection with .ir, .hash, .llvm_ir, .assembly and .loops={self.loops}>"


class BoundKernel(functools.partial):
    """A kernel with its object."""

    def inspect(self, *args: Any, **kwargs: Any) -> Inspection:
        """Compiles the kernel for these arguments, and shows the result without running it."""
        return self.func.inspect(*self.args, *args, **kwargs)  # type: ignore[attr-defined]

    @property
    def grad(self) -> "_Adjoint":
        """The kernel's adjoint, with the same object."""
        return _Adjoint(self.func, self.args)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.func, name)


class _Adjoint:
    """`kernel.grad`: moves gradients from what the kernel wrote to what it read."""

    def __init__(self, launcher: Any, owner: tuple[Any, ...] = ()) -> None:
        self._launcher = launcher
        self._owner = owner

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        self._launcher._launch_as(True, None, *self._owner, *args, **kwargs)

    def inspect(self, *args: Any, **kwargs: Any) -> Inspection:
        """Compiles the adjoint for these arguments, and shows the result without running it."""
        return self._launcher._inspect_as(True, None, *self._owner, *args, **kwargs)


class _Specialisation(NamedTuple):
    """One translation of a kernel, in the form that the launcher takes."""

    kernel: _core.Kernel
    context: _core.Context
    guards: list[Step]
    hidden: list[Any]  # the present values of the arguments that the guards add
    pack_results: Callable[[list[Any]], Any] | None
    hidden_arrays: list[tuple[Array, Any]]  # likewise
    later_arrays: list[tuple[int, bool]]  # see LaterArray in python/bindings/specialisations.h


class _Definition:
    """A kernel's function and parameters. The launcher calls these methods by name."""

    launcher: "weakref.ref[_core.Launcher]"

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = function.__name__
        self.source = Source.of(function)
        self.signature = inspect.signature(function)
        self._scope = signature_scope(function)
        keep_body_scope(function, self.source)
        for position, parameter in enumerate(self.signature.parameters.values()):
            if parameter.kind is not parameter.POSITIONAL_OR_KEYWORD:
                self._refuse(f"'{parameter}' must be a plain parameter")
            if parameter.default is not parameter.empty:
                self._refuse(f"'{parameter.name}' cannot have a default value")
            if parameter.annotation is parameter.empty and (position or not is_method(function)):
                self._refuse(
                    f"'{parameter.name}' needs an annotation, such as float, ti.template() "
                    "or ti.types.ndarray()"
                )
        with contextlib.suppress(UndefinedNameError):  # the first call tries again
            self.described_parameters()

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        """An unannotated one is `self`."""
        annotations = self.function.__annotations__
        return [
            make_parameter(
                self.name,
                name,
                resolve(annotations.get(name, Template), self.function, self._scope),
            )
            for name in self.signature.parameters
        ]

    @functools.cached_property
    def result_type(self) -> Any:
        kind = resolve(self.function.__annotations__.get("return"), self.function, self._scope)
        if kind is not None:
            check_result_type(self.name, kind)
        return kind

    def described_parameters(self) -> list[Parameter]:
        """Evaluates and checks all annotations."""
        parameters, _ = self.parameters, self.result_type
        return parameters

    def _refuse(self, reason: str) -> NoReturn:
        raise TaichiSyntaxError(f"in the kernel {self.name}, {reason}")

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Matches a call's arguments to the parameters, and returns them in order."""
        try:
            return self.signature.bind(*args, **kwargs).args
        except TypeError as error:
            names = ", ".join(self.signature.parameters)
            message = f"cannot call {self.name}({names}): {error}"
        raise TaichiSyntaxError(message)

    def remember(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Copies the mutable arguments, so that the adjoint sees the forward launch's values."""
        return tuple([each.remember(arg) for each, arg in zip(self.parameters, args, strict=True)])

    def specialise(self, args: tuple[Any, ...]) -> "_Specialisation":
        """Translates the kernel for these arguments, and for the Python values as they are now."""
        context = current_context()
        hooks.run_due()
        require_derivatives_placed()
        args = tuple(each.examine(arg) for each, arg in zip(self.parameters, args, strict=True))
        translate = functools.partial(
            translate_kernel,
            context,
            self.function,
            self.source,
            self.parameters,
            args,
            self.result_type,
        )
        if (history := _histories.get(self)) is None:
            history = _histories[self] = History(self.name)
        with host_times.translating(self.name):
            built, translation, guards = translate_with_guards(translate, history)
        result_type = self.result_type
        is_one_number = result_type is None or is_dtype(result_type)
        names = list(self.signature.parameters)
        return _Specialisation(
            built,
            context,
            guards,
            translation.reads.hidden,
            None if is_one_number else lambda numbers: unpack_result(result_type, iter(numbers)),
            translation.hidden_arrays.found,
            [
                (
                    names.index(source) if isinstance(source, str) else len(names) + source,
                    is_gradient,
                )
                for source, is_gradient in translation.later_arrays
            ],
        )

    def note_captured(self, version: _core.Version, args: tuple[Any, ...]) -> None:
        templates = [
            id(arg)
            for each, arg in zip(self.parameters, args, strict=True)
            if each.is_template(arg)
        ]
        watch_launch((id(self), *templates), self.launcher(), version, self.remember(args))

    def call_on_stream(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes a call with the keyword `qd_stream`, which is Quadrants' way to name a stream."""
        launcher: Any = self.launcher()
        stream = None if "qd_stream" in self.signature.parameters else kwargs.pop("qd_stream")
        return launcher._launch_on(native_stream(stream), *args, **kwargs)

    def gradient_of_array(self, argument: Any) -> Any:
        return gradient_of(argument)

    def version_of_array(self, argument: Any) -> int:
        return version_of(argument)

    def check_second_order(self, parameter: Parameter) -> None:
        if active_observer() is not None and active_observer()._is_reverse:
            self.refuse_second_order(parameter)

    def refuse_reshaped(self) -> NoReturn:
        raise ArrayMismatchError(
            f"an array of the kernel {self.name} has changed its type or its number of axes since "
            "the forward launch: leave it as it is until the adjoint has run"
        )

    def report(
        self, ir: str, llvm_ir: str, assembly: str, loops: list[Any], hash: str
    ) -> Inspection:
        return Inspection(ir, llvm_ir, assembly, tuple(map(LoopReport._make, loops)), hash)

    def bound(self, launcher: Any, owner: Any) -> BoundKernel:
        return BoundKernel(launcher, owner)

    def gradient(self, launcher: Any) -> _Adjoint:
        return _Adjoint(launcher)

    def refuse_second_order(self, parameter: Parameter) -> NoReturn:
        line = self.function.__code__.co_firstlineno
        raise NotDifferentiableError(
            f"{self.source.file}:{line}: kernel `{self.name}` cannot be "
            f"differentiated: it uses {parameter.name}.grad, which its adjoint "
            "would change. Pass the gradient as an array of its own."
        )


def kernel(fn: Callable[..., Any]) -> _core.Launcher:
    """Marks a function as a kernel: Python calls it, and it runs as compiled code on the device.

    Its outermost `for` loops run in parallel, and `+=` on shared data is atomic. It is compiled at
    its first call, and again for new template arguments or another element type or rank of an
    array.

    Each parameter needs an annotation: a scalar, vector, matrix or struct type for a value,
    `ti.types.ndarray` for an array, `ti.Tensor` for a field or an array, a Python dataclass for a
    group of those, or `ti.template` for any compile-time object. A result needs an annotation too.

    Returns:
        The callable kernel. `kernel.inspect(*args)` compiles it without running it, and returns its
        `ir`, `llvm_ir`, `assembly` and `loops`. `kernel.grad(*args)` runs its adjoint.

    Raises:
        TaichiSyntaxError: A parameter has no annotation, or has a default value. Mistakes in the
            body raise `TaichiCompilationError` at the first call.

    Example::

        height = ti.field(float, shape=1000)

        @ti.kernel
        def lift(amount: float) -> float:
            total = 0.0
            for i in height:  # parallel
                height[i] += amount
                total += height[i]
            return total

        assert lift(0.5) == 500
    """
    definition = _Definition(plain_function(fn, "ti.kernel"))
    launcher = _core.Launcher(definition)
    functools.update_wrapper(launcher, fn)
    launcher._definition = definition
    definition.launcher = weakref.ref(launcher)
    return launcher


def data_oriented(cls: _Class) -> _Class:
    """Marks a class whose methods include kernels and funcs.

    Their `self` is a compile-time argument, so they can use the fields, ndarrays and numbers that
    the object holds.

    Example::

        @ti.data_oriented
        class Rod:
            def __init__(self, cells):
                self.heat = ti.field(float, shape=cells)

            @ti.kernel
            def warm(self, amount: float):
                for i in self.heat:
                    self.heat[i] += amount

        rod = Rod(10)
        rod.warm(2)
        assert rod.heat[9] == 2
    """
    cls._data_oriented = True  # type: ignore[attr-defined]
    return cls
