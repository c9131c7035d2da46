"""Taichi's internal module paths, such as `taichi.lang.matrix`, which editors often auto-import.

They exist only after `install_as_taichi`, so they are not part of this package's own API.
"""

import functools
import sys
from types import ModuleType
from typing import Any

from taichi_like._dialects import inner_names

_ARCHS = "amdgpu arm64 cuda dx11 dx12 gles metal opengl vulkan x64"
_PROBES = "with_amdgpu with_cuda with_dx11 with_dx12 with_metal with_opengl with_vulkan"
_SIMT = ("block", "grid", "subgroup", "warp")
_CORE = f"Arch DataType GGUI_AVAILABLE arch_name host_arch {_ARCHS} {_PROBES}"

# A name comes from `inner_names`, the top, or the module's package. "*" is all of the package's.
_NAMES_BY_PATH = {
    "_lib.core": _CORE,
    "_lib.core.taichi_python": _CORE,
    "_logging": "CRITICAL DEBUG ERROR INFO TRACE WARN is_logging_effective set_logging_level "
    "supported_log_levels",
    "_snode": "FieldsBuilder",
    "lang._ndarray": "Ndarray ScalarNdarray",
    "lang._ndrange": "ndrange",
    "lang.enums": "Layout",
    "lang.expr": "Expr",
    "lang.field": "Field ScalarField",
    "lang.impl": "axes deactivate_all_snodes field get_runtime grouped inside_kernel ndarray one "
    "root static static_assert static_print stop_grad zero",
    "lang.kernel_impl": "data_oriented func kernel pyfunc real_func",
    "lang.matrix": "Matrix MatrixField MatrixNdarray MatrixType Vector VectorNdarray VectorType",
    "lang.misc": f"{_ARCHS} assume_in_range block_local cache_read_only cpu extension get_runtime "
    "global_thread_idx gpu i ij ijk ijkl ijl ik ikl il init is_arch_supported "
    "is_extension_supported j jk jkl jl k kl l loop_config no_activate reset x86_64",
    "lang.ops": "abs acos add asin atan2 atomic_add atomic_and atomic_max atomic_min atomic_mul "
    "atomic_or atomic_sub atomic_xor bit_and bit_cast bit_not bit_or bit_sar bit_shl bit_shr "
    "bit_xor cast ceil clz cos exp floor floordiv frexp log logical_not max min mod mul neg popcnt "
    "pow random raw_div raw_mod round rsqrt select sin sqrt sub tan tanh truediv",
    "lang.runtime_ops": "sync",
    "lang.snode": "SNode activate append deactivate get_addr is_active length rescale_index",
    "lang.struct": "Struct StructField StructType dataclass",
    "lang.util": "cook_dtype in_python_scope in_taichi_scope to_numpy_type to_pytorch_type "
    "to_taichi_type",
    "linalg.matrixfree_cg": "LinearOperator MatrixFreeBICGSTAB MatrixFreeCG",
    "linalg.sparse_cg": "SparseCG",
    "linalg.sparse_matrix": "SparseMatrix SparseMatrixBuilder",
    "linalg.sparse_solver": "SparseSolver",
    "math._complex": "cconj cdiv cexp cinv clog cmul cpow csqrt",
    "math.mathimpl": "*",
    "profiler.kernel_profiler": "*",
    "profiler.memory_profiler": "print_memory_profiler_info",
    "ui.camera": "Camera",
    "ui.canvas": "Canvas",
    "ui.constants": "ALT BACKSPACE CAPSLOCK CTRL DOWN ESCAPE LEFT LMB MMB PRESS RELEASE RETURN "
    "RIGHT RMB SHIFT SPACE TAB UP",
    "ui.gui": "GUI hex_to_rgb rgb_to_hex",
    "ui.imgui": "Gui",
    "ui.scene": "Scene SceneV2",
    "ui.utils": "euler_to_vec vec_to_euler",
    "ui.window": "Window",
}


def children_of(package: str) -> list[str]:
    """The names of the modules that `install` makes directly in this package."""
    return [
        path.rpartition(".")[2] for path in _NAMES_BY_PATH if path.rpartition(".")[0] == package
    ]


def module_at(path: str) -> ModuleType:
    """A module that `install` has made. Its package may have another attribute of that name."""
    return sys.modules[f"taichi.{path}"]


@functools.cache
def install(top: ModuleType) -> None:
    """Makes the modules. Importing looks in `sys.modules` first, so their parents need no files."""
    lang, simt = top.lang, top.simt
    public = {}
    for path, names in _NAMES_BY_PATH.items():
        *above, last = path.split(".")
        package: Any = functools.reduce(getattr, above, top)
        wanted = package.__all__ if names == "*" else names.split()
        module = vars(package).setdefault(last, ModuleType(f"taichi.{path}"))
        homes = (package,) if names == "*" else (module, inner_names, top, package)
        members = {name: next(vars(h)[name] for h in homes if name in vars(h)) for name in wanted}
        vars(module).update(members)
        sys.modules[f"taichi.{path}"] = module
        if package is lang:
            public.update({name: members[name] for name in members.keys() & vars(top)})
    # As in Taichi, `ti.lang.field` ends up as the function.
    vars(lang).update(public, simt=simt)
    sys.modules["taichi.lang.simt"] = simt
    sys.modules.update({f"taichi.lang.simt.{name}": getattr(simt, name) for name in _SIMT})
