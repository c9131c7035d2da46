"""`ti.cfg`: the settings of the default context, some of which can still be changed."""

from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._base import runtime
from taichi_like._base.errors import BadValueError
from taichi_like._base.scope import require_python_scope, user_location
from taichi_like._values import dtypes

_SWITCHES = (
    "debug",
    "fast_math",
    "check_out_of_bound",
    "check_finite",
    "kernel_profiler",
    "print_ir",
)
# These cannot change, since fields, the device and the random sequence depend on them.
_FIXED: dict[str, Callable[[], Any]] = {
    "arch": runtime.current_arch,
    "cpu_max_num_threads": lambda: runtime.current_context().device_info().get("cpu_threads", 1),
    "default_fp": lambda: dtypes.as_dtype(float),
    "default_ip": lambda: dtypes.as_dtype(int),
    "random_seed": lambda: runtime.current_context().random_seed,
}


class Configuration:
    """The type of `ti.cfg`. Setting a switch takes effect at the next launch."""

    def __getattr__(self, name: str) -> Any:
        if name in _SWITCHES:
            return getattr(runtime.current_context(), name)
        if name in _FIXED:
            return _FIXED[name]()
        raise AttributeError(f"ti.cfg has no '{name}': it has {', '.join(dir(self))}")

    def __setattr__(self, name: str, value: Any) -> None:
        require_python_scope("changing ti.cfg")
        if _core.is_ignored_option(name):
            vars(self)[name] = value
        elif name in _SWITCHES:
            if value not in (False, True):
                raise BadValueError(f"{user_location()}: {name} is True or False, not {value!r}")
            if value != getattr(self, name):
                _core.forbid_in_capture("changing ti.cfg", "change it before")
                setattr(runtime.current_context(), name, bool(value))
                _core.forget_specialisations()
        elif name not in _FIXED or value != getattr(self, name):
            raise AttributeError(
                f"{user_location()}: ti.cfg.{name} cannot be set, as only {', '.join(_SWITCHES)} "
                "can change once a context runs: pass any other option to ti.init"
            )

    def __dir__(self) -> list[str]:
        return [*_FIXED, *_SWITCHES, *vars(self)]

    def __repr__(self) -> str:
        return f"ti.cfg({', '.join(f'{name}={getattr(self, name)}' for name in dir(self))})"


CURRENT = Configuration()
runtime.on_reset(vars(CURRENT).clear)
