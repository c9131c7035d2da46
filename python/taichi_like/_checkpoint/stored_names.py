"""The module paths by which stored files name our value types. They are part of the format.

Python's pickles name a class by its module, and so do checkpoints for an enumeration. So a path
that has ever been written must stay resolvable: when one of these names moves, add its old path.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

from taichi_like._base import arch, extension
from taichi_like._storage import field, snode
from taichi_like._values import dtypes, matrix, matrix_types, ops, struct

# A pickled object may hold one of these, as in `self.activation = ti.tanh`.
_FUNCTIONS = """
    abs acos asin assume_in_range atan2 atomic_add atomic_and atomic_max atomic_min atomic_mul
    atomic_or atomic_sub atomic_xor bit_cast bit_shr block_local cache_read_only cast ceil clz
    cos eig exp floor frexp isinf isnan log max min one polar_decompose popcnt pow randn
    random raw_div raw_mod round rsqrt select sign sin solve sqrt static static_assert
    static_print svd sym_eig tan tanh zero
"""
_STORED_NAMES = {
    "_arch": (arch, "Arch"),
    "_compound": (matrix_types, "MatrixType VectorType"),
    "_dtypes": (dtypes, "f16 f32 f64 i8 i16 i32 i64 u1 u8 u16 u32 u64 uint"),
    "_extension": (extension, "Extension"),
    "_field": (field, "Layout"),
    "_matrix": (matrix, "Matrix Vector from_array"),
    "_ops": (ops, _FUNCTIONS),
    "_snode": (snode, "Axis"),
    "_struct": (struct, "Struct make_struct"),
}


def register() -> None:
    """Lets `pickle` and `ti.load` resolve the paths. Both look in `sys.modules`."""
    for path, (home, names) in _STORED_NAMES.items():
        stored = module_from_spec(ModuleSpec(f"taichi_like.{path}", None))
        vars(stored).update({name: getattr(home, name) for name in names.split()})
        sys.modules[stored.__name__] = stored
