"""Builds the module `quadrants` and its submodules, from the names of this package."""

import enum
import functools
import sys
from types import ModuleType
from typing import Any

from taichi_like import _core
from taichi_like._base import runtime as contexts
from taichi_like._base.errors import unsupported
from taichi_like._dialects import inner_names, inner_paths
from taichi_like._dialects.quadrants import kernels, logs, runtime, settings
from taichi_like._frontend.annotations import Record
from taichi_like._storage.ndarray import ArrayArgument, Ndarray
from taichi_like._storage.tensor import Tensor
from taichi_like._values import matrix_types, ops, segments
from taichi_like._values.dtypes import cast_to, i32
from taichi_like._values.unsupported import Unsupported

_VERSION = (1, 6, 0)
_UNBUILT = {
    "kernels that yield to the host": "checkpoint GraphStatus",
    "clocks and block numbers in kernels": "block_idx clock_counter clock_freq_hz",
    "Quadrants' Python back end": "python",
    "views of parts of ndarrays": "BufferView",
    "volatile loads": "volatile_load",
    "dumps of Quadrants' settings": "dump_compile_config",
    "Metal's command queues": "interop",
}
_DEPRECATED_SUBGROUP_NAMES = {
    "barrier": "sync",
    "memory_barrier": "mem_fence",
    "ballot_full_subgroup": "ballot",
}

AutodiffMode = enum.Enum("AutodiffMode", "NONE FORWARD REVERSE VALIDATION")
CPUWorkScheduling = enum.Enum("CPUWorkScheduling", "PER_WORKER FIXED_SIZE")


def _sym_eig(A: Any, dt: Any = None) -> tuple[Any, Any]:
    """`ti.sym_eig`, with the values in ascending order for every size."""
    values, vectors = ops.sym_eig(A, dt)
    if values.n != 2:
        return values, vectors
    return values.yx, _core.value([[vectors[row, 1], vectors[row, 0]] for row in range(2)])


def _vector(n: int | None = None, dtype: Any = None, *, unpacked: bool = False) -> Any:
    """`ti.types.vector`. A struct's vectors are always kept entry by entry."""
    return matrix_types.vector(n, dtype)


def _wrap(tensor: Any) -> Any:
    """Returns the field or the ndarray, which is a Tensor already."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"wrap takes a field or an ndarray, not {tensor!r}")
    return tensor


def _unbuilt_internal(name: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise unsupported(f"Quadrants' internal function {name}")

    return refuse


def _module(name: str, base: ModuleType | None = None, /, **members: Any) -> ModuleType:
    """A package with the public names of `base`, and further members."""
    made = ModuleType(f"taichi_like._dialects.quadrants.{name}".rstrip("."))
    public = {key: value for key, value in vars(base).items() if key[0] != "_"} if base else {}
    vars(made).update(public, **members, __path__=[])
    sys.modules.setdefault(made.__name__, made)  # where a failing `from` import looks for it
    return made


def _with_own_errors(names: dict[str, Any]) -> dict[str, Any]:
    errors = {name: value for name, value in names.items() if name.startswith("Taichi")}
    return {name.replace("Taichi", "Quadrants"): value for name, value in errors.items()}


def _lang(top: ModuleType, decorators: dict[str, Any], simt: ModuleType) -> ModuleType:
    lang = top.lang
    shared = {
        name: _module(f"lang.{name}", inner_paths.module_at(f"lang.{name}"))
        for name in inner_paths.children_of("lang")
    }
    vars(shared["impl"]).update(
        get_runtime=runtime.get_runtime,
        PyQuadrants=runtime.PyQuadrants,
        default_cfg=runtime.default_cfg,
        get_max_shared_memory_bytes=runtime.get_max_shared_memory_bytes,
        on_reset=contexts.on_reset,
    )
    vars(shared["misc"]).update(init=settings.init, get_runtime=runtime.get_runtime)
    vars(shared["util"]).update(
        to_quadrants_type=inner_names.to_taichi_type, in_quadrants_scope=_core.is_building
    )
    vars(shared["kernel_impl"]).update(decorators, _kernel_impl=_unbuilt_internal("_kernel_impl"))
    hasher = _module(
        "lang._fast_caching.src_hasher",
        **{
            name: _unbuilt_internal(name)
            for name in ("make_source_config_key", "hash_iterable_strings")
        },
    )
    # Programs set `__debug__` in these, to turn off checks that cost nothing here.
    mappers = ("_template_mapper", "_kernel_specialization_mapper_hotpath")
    return _module(
        "lang",
        lang,
        **shared,
        **{name: _module(f"lang.{name}", __builtins__={}) for name in mappers},
        exception=_module("lang.exception", **_with_own_errors(vars(lang.exception))),
        kernel=_module(
            "lang.kernel", Kernel=kernels.Kernel, _GRAPH_ENABLED=True, _TENSOR_WRAPPER_TYPES=()
        ),
        simt=simt,
        stream=_module("lang.stream", Event=top.Event, Stream=top.Stream),
        _fast_caching=_module("lang._fast_caching", src_hasher=hasher),
        _perf_dispatch=_module(
            "lang._perf_dispatch", PerformanceDispatcher=top.PerformanceDispatcher
        ),
        _quadrants_callable=_module(
            "lang._quadrants_callable", QuadrantsCallable=kernels.QuadrantsCallable
        ),
    )


def _extend_tensors() -> None:
    """Adds the private members that programs use. A Tensor is its own implementation here."""
    Tensor._unwrap = lambda self: self  # type: ignore[attr-defined]
    Ndarray.arr = property(lambda self: self._storage)  # type: ignore[attr-defined]
    Ndarray._reset = lambda self: None  # type: ignore[attr-defined]
    Ndarray._qd_layout = property(lambda self: self.layout)  # type: ignore[attr-defined]
    # A kernel is not compiled for the layout of a parameter: its strides come with each launch.
    ArrayArgument._qd_layout = None  # type: ignore[attr-defined]


@functools.cache
def build(top: ModuleType) -> ModuleType:
    """Returns the module `quadrants`. `top` is this package, with Taichi's inner paths."""
    _extend_tensors()
    names = ("kernel", "func", "real_func", "pyfunc", "pure", "data_oriented")
    decorators = {name: getattr(kernels, name) for name in names}
    subgroup = top.simt.subgroup
    older = {old: getattr(subgroup, new) for old, new in _DEPRECATED_SUBGROUP_NAMES.items()}
    simt = _module("simt", top.simt, subgroup=_module("simt.subgroup", subgroup, **older))
    graph = {name: getattr(segments, name) for name in ("do_while", "parallel", "parallel_context")}
    counts = {name: _counting(getattr(ops, name)) for name in ("clz", "popcnt")}
    made = _module(
        "",
        top,
        **decorators,
        **_with_own_errors(vars(top)),
        **{f"graph_{name}": function for name, function in graph.items()},
        **{
            name: Unsupported(f"qd.{name}", what)
            for what, all_ in _UNBUILT.items()
            for name in all_.split()
        },
        CPUWorkScheduling=CPUWorkScheduling,
        RuntimeTyped=Record,
        graph=_module("graph", **graph),
        init=settings.init,
        is_extension_enabled=functools.partial(inner_names.is_extension_supported, top.cpu),
        lang=_lang(top, decorators, simt),
        math=_module("math", top.math, **counts),
        simt=simt,
        sym_eig=_sym_eig,
        types=_module(
            "types",
            top.types,
            vector=_vector,
            enums=_module("types.enums", AutodiffMode=AutodiffMode, Layout=top.Layout),
        ),
        wrap=_wrap,
        _lib=top._lib,
        _logging=logs,
        __version__=_VERSION,
    )
    vars(made)["__getattr__"] = functools.partial(_missing, top)
    return made


def _counting(count: Any) -> Any:
    return lambda x: cast_to(count(x), i32)


def _missing(top: ModuleType, name: str) -> Any:
    if not name.startswith("__") and hasattr(top, name):
        return getattr(top, name)
    raise AttributeError(f"taichi_like has no counterpart of quadrants.{name}")
