"""`@ti.func`, `@ti.real_func` and `@ti.pyfunc`: the functions that kernels call."""

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError
from taichi_like._base.scope import current
from taichi_like._frontend.annotations import Template, resolve, settle_annotations
from taichi_like._frontend.enclosing import keep_body_scope, signature_scope
from taichi_like._frontend.source import Source
from taichi_like._frontend.translate.functions import inline_func
from taichi_like._frontend.translate.real_funcs import call_real_func


def plain_function(candidate: Any, decorator: str) -> Callable[..., Any]:
    """Unwraps a decorator's argument to the plain `def`. As in Taichi, wrappers are dropped."""
    function = inspect.unwrap(candidate, stop=lambda f: not isinstance(f, types.FunctionType))
    if not isinstance(function, types.FunctionType) or function.__name__ == "<lambda>":
        raise TaichiSyntaxError(
            f"@{decorator} goes directly on a function made with `def`, not on {candidate!r}"
        )
    settle_annotations(function)
    return function


def is_method(function: Callable[..., Any]) -> bool:
    """Whether the function was defined in a class."""
    scopes = function.__qualname__.split(".")
    return len(scopes) > 1 and scopes[-2] != "<locals>"


class Func:
    """A function that kernels and other funcs can call."""

    _translate_call = staticmethod(inline_func)

    def __init__(
        self, function: Callable[..., Any], in_python: Callable[..., Any] | None = None
    ) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._source = Source.of(function)
        self._scope = signature_scope(function)
        keep_body_scope(function, self._source)
        self._in_python = in_python
        self._is_temporary = _core.is_building()  # made by Python code that a kernel calls
        if function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            raise TaichiSyntaxError(f"the func {function.__name__} cannot take *args or **kwargs")

    @functools.cached_property
    def _annotations(self) -> tuple[dict[str, Any], Any]:
        """The parameters' and the result's annotations. Resolved late, so they may name later
        types.
        """
        function, code = self._function, self._function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        given = dict(function.__annotations__)
        if names and is_method(function) and (names[0] == "self" or names[0] not in given):
            given[names[0]] = Template
        resolved = {name: resolve(given.get(name), function, self._scope) for name in names}
        return resolved, resolve(given.get("return"), function, self._scope)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self._function
        if not _core.is_building():
            if self._in_python:
                return self._in_python(*args, **kwargs)
            raise TaichiSyntaxError(
                f"the func {function.__name__} can be called only from a kernel or another func: "
                "make it a @ti.kernel or a @ti.pyfunc to call it from Python"
            )
        return current.translation.reads.pinned(self._call_in_kernel(args, kwargs))

    def _call_in_kernel(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        function, reads = self._function, current.translation.reads
        parameters, result_type = self._annotations
        if not self._is_temporary:
            reads.root(function, function.__name__, owner=function)
        if kwargs or len(args) != len(parameters):
            reads.items(reads.stored(function, "__defaults__") or ())
            args = self._bind(args, kwargs)
        return self._translate_call(function, self._source, parameters, args, result_type)

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        signature = inspect.signature(self._function)
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            call = f"{self._function.__name__}({', '.join(signature.parameters)})"
            raise TaichiSyntaxError(f"cannot call {call}: {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def __get__(self, owner: Any, owner_type: Any = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)


class RealFunc(Func):
    """A func that may call itself at run time. Its parameters and its result have fixed types."""

    _translate_call = staticmethod(call_real_func)

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        names = list(inspect.signature(function).parameters)
        for name in names[1:] if is_method(function) else names:
            if name not in function.__annotations__:
                raise TaichiSyntaxError(
                    f"in the real func {function.__name__}, '{name}' needs an annotation, such as "
                    "float or ti.template()"
                )


def _under_marks(fn: Any, make: Callable[[Any], Func]) -> Func:
    """Makes the func inside a `ti.ad.no_grad` or `grad_replaced` mark, in either order."""
    return fn._around(make(fn._forward)) if hasattr(type(fn), "_around") else make(fn)


def func(fn: Callable[..., Any], is_real_function: bool = False) -> Func:
    """Marks a function that kernels and other funcs can call. It is inlined at each call.

    Annotations are optional. Arguments are copied, except that a `ti.template` parameter takes a
    reference. A func cannot call itself at run time, and Python cannot call it: see `ti.real_func`
    and `ti.pyfunc`.

    Args:
        fn: The function.
        is_real_function: True makes it a `ti.real_func`.

    Example::

        @ti.func
        def spring_force(stretch, stiffness=10.0):
            return -stiffness * stretch

        @ti.kernel
        def force(stretch: float) -> float:
            return spring_force(stretch)

        assert force(0.5) == -5
    """
    kind = RealFunc if is_real_function else Func
    return _under_marks(fn, lambda inner: kind(plain_function(inner, "ti.func")))


def real_func(fn: Callable[..., Any]) -> Func:
    """Marks a function that kernels call as a real function, so that it may recurse at run time.

    Its parameters and its result need annotations, and its loops are serial. A `ti.ref` parameter
    takes a variable by reference.

    Raises:
        TaichiSyntaxError: A parameter has no annotation.

    Example::

        @ti.real_func
        def factorial(n: int) -> int:
            if n <= 1:
                return 1
            return n * factorial(n - 1)

        @ti.kernel
        def orderings(n: int) -> int:
            return factorial(n)

        assert orderings(5) == 120
    """
    return _under_marks(fn, lambda inner: RealFunc(plain_function(inner, "ti.real_func")))


def pyfunc(fn: Callable[..., Any]) -> Func:
    """Marks a function that both kernels and Python can call.

    In a kernel it is inlined like a `ti.func`. From Python it runs as ordinary Python.
    """
    return _under_marks(fn, lambda inner: Func(plain_function(inner, "ti.pyfunc"), in_python=inner))
