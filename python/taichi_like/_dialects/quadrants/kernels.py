"""Quadrants' decorators, and the view of a kernel that its launch hook is given."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, unsupported
from taichi_like._frontend import func as funcs
from taichi_like._frontend import kernel as kernels
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import Ndarray
from taichi_like._storage.struct_field import StructField

Function = Callable[..., Any]
Path = tuple[str, ...]


class _KernelsAndFuncs(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, _core.Launcher | funcs.Func | kernels.BoundKernel)


class QuadrantsCallable(metaclass=_KernelsAndFuncs):
    """For `isinstance`. Launches are native here, so a faster `__call__` has nothing to replace."""


class Kernel:
    """A kernel as `get_runtime().target_tape` sees it."""

    def __init__(self, launcher: Any) -> None:
        self._launcher = launcher
        self.func = launcher._definition.function
        self.arg_metas = launcher._definition.parameters
        self.is_classkernel = funcs.is_method(self.func)
        # By what `ensure_compiled` returns: the members of dataclass arguments that it uses.
        self.used_py_dataclass_parameters_by_key_enforcing: dict[int, set[Path]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._launcher(*args, **kwargs)

    def grad(self, /, *args: Any, **kwargs: Any) -> None:
        """Runs the adjoint."""
        self._launcher.grad(*args, **kwargs)

    def ensure_compiled(self, *args: Any) -> int:
        """Translates the kernel for these arguments, and returns a key for that translation."""
        version = self._launcher._version(*args)
        known = self.used_py_dataclass_parameters_by_key_enforcing
        if version.serial not in known:
            passed = {id(array) for array in version.hidden_arrays}
            known[version.serial] = {
                path[:length]
                for parameter, argument in zip(self.arg_metas, args, strict=True)
                for path, member in _members((parameter.name,), argument)
                if _is_used(member, version, passed)
                for length in range(1, len(path) + 1)
            }
        return version.serial

    def _try_load_fastcache(self, *args: Any) -> None:
        """Finds nothing: our cache is keyed by a kernel's IR, so each kernel is translated."""


def _members(path: Path, value: Any) -> Iterator[tuple[Path, Any]]:
    if not dataclasses.is_dataclass(type(value)):
        yield path, value
        return
    for field in dataclasses.fields(value):
        yield from _members((*path, field.name), getattr(value, field.name))


def _is_used(member: Any, version: _core.Version, passed: set[int]) -> bool:
    if isinstance(member, StructField):
        return any(_is_used(leaf, version, passed) for leaf in member._leaves().values())
    if isinstance(member, Field):
        parts = [member, member.grad] if member.has_grad() else [member]
        return any(version.uses(part._storage) for part in parts if part._is_placed())
    return id(member) in passed or (isinstance(member, Ndarray) and id(member.grad) in passed)


def kernel(
    fn: Function | None = None,
    *,
    fastcache: bool = False,
    pure: bool | None = None,
    graph: bool = False,
    checkpoints: bool = False,
) -> Any:
    """`ti.kernel`. Every kernel is cached, and may hold a do_while loop, so no option is needed."""
    if checkpoints:
        raise unsupported("kernels that yield to the host (qd.kernel(checkpoints=True))")
    if fn is None:
        return kernel
    launcher: Any = kernels.kernel(fn)
    launcher.fn = launcher._definition.function
    launcher._primal = Kernel(launcher)
    return launcher


class _TopLevelFunc(funcs.Func):
    def _call_in_kernel(self, args: Any, kwargs: dict[str, Any]) -> Any:
        if not _core.at_top_level():
            raise TaichiSyntaxError(
                f"the func {self._function.__name__} has requires_top_level=True: call it outside "
                "any run-time loop or branch"
            )
        return super()._call_in_kernel(args, kwargs)


def _with_fn(made: Any) -> Any:
    made.fn = inspect.unwrap(made)
    return made


def func(
    fn: Function | None = None, is_real_function: bool = False, *, requires_top_level: bool = False
) -> Any:
    """`ti.func`. With `requires_top_level`, a call under run-time control flow is an error."""
    if fn is None:
        return functools.partial(
            func, is_real_function=is_real_function, requires_top_level=requires_top_level
        )
    if requires_top_level and not is_real_function:
        return _with_fn(_TopLevelFunc(funcs.plain_function(fn, "qd.func")))
    return _with_fn(funcs.func(fn, is_real_function))


def real_func(fn: Function) -> Any:
    """`ti.real_func`."""
    return _with_fn(funcs.real_func(fn))


def pyfunc(fn: Function) -> Any:
    """`ti.pyfunc`."""
    return _with_fn(funcs.pyfunc(fn))


def pure(fn: Function) -> Function:
    """An older way to ask for `fastcache`."""
    return fn


def data_oriented(cls: Any = None, *, template_primitives: bool = True) -> Any:
    """`ti.data_oriented`. A number that keeps changing becomes an argument in any case."""
    return kernels.data_oriented if cls is None else kernels.data_oriented(cls)
