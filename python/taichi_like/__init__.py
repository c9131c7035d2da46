"""Data-parallel simulation kernels, compiled just in time for SIMD threads and CUDA.

Import it as `import taichi_like as ti`. Choose a device with `ti.init`, keep data in a `ti.field`
or a `ti.ndarray`, and compute on it in functions marked `@ti.kernel`.
"""

from taichi_like import (
    _lib,
    ad,
    algorithms,
    experimental,
    geometry,
    graph,
    lang,
    linalg,
    math,
    profiler,
    simt,
    sparse,
    tools,
    types,
    ui,
)
from taichi_like._base.arch import (
    amdgpu,
    arm64,
    cpu,
    cuda,
    dx11,
    dx12,
    gles,
    gpu,
    metal,
    opengl,
    vulkan,
    x64,
    x86_64,
)
from taichi_like._base.device import device_info, empty_cache, memory_stats
from taichi_like._base.errors import CaptureError, CheckpointError
from taichi_like._base.extension import Extension as extension
from taichi_like._base.logging import (
    CRITICAL,
    DEBUG,
    ERROR,
    INFO,
    TRACE,
    WARN,
    is_logging_effective,
    set_logging_level,
)
from taichi_like._base.runtime import init, reset, sync
from taichi_like._checkpoint.calls import load, save
from taichi_like._checkpoint.pickling import unpickle
from taichi_like._core import ArchUnavailableError, DeviceError, DeviceLostError, OutOfMemoryError
from taichi_like._dialects.alias import install_as_taichi
from taichi_like._display.arrays import hex_to_rgb, rgb_to_hex
from taichi_like._display.gui import GUI
from taichi_like._frontend.annotations import RefType as ref
from taichi_like._frontend.annotations import Template
from taichi_like._frontend.annotations import Template as template
from taichi_like._frontend.argpacks import ArgPack
from taichi_like._frontend.capture import Capture, capture
from taichi_like._frontend.dispatch import PerformanceDispatcher, perf_dispatch
from taichi_like._frontend.func import func, pyfunc, real_func
from taichi_like._frontend.kernel import data_oriented, kernel
from taichi_like._frontend.streams import Event, Stream, create_event, create_stream
from taichi_like._storage.activity import (
    activate,
    append,
    deactivate,
    deactivate_all_snodes,
    is_active,
    length,
    no_activate,
)
from taichi_like._storage.bitpacked_fields import BitpackedFields
from taichi_like._storage.constructors import Matrix, Struct, Vector, field, tensor
from taichi_like._storage.field import Field, Layout, MatrixField, ScalarField, get_addr, stop_grad
from taichi_like._storage.ndarray import (
    MatrixNdarray,
    Ndarray,
    ScalarNdarray,
    VectorNdarray,
    ndarray,
)
from taichi_like._storage.snode import (
    FieldsBuilder,
    SNode,
    axes,
    i,
    ij,
    ijk,
    ijkl,
    ijl,
    ik,
    ikl,
    il,
    j,
    jk,
    jkl,
    jl,
    k,
    kl,
    l,
    rescale_index,
    root,
)
from taichi_like._storage.struct_field import StructField
from taichi_like._storage.tensor import Backend, MatrixTensor, Tensor, VectorTensor
from taichi_like._textures.formats import Format
from taichi_like._textures.texture import Texture
from taichi_like._values.iteration import grouped, loop_config, ndrange
from taichi_like._values.ops import (
    abs,
    acos,
    asin,
    assume_in_range,
    atan,
    atan2,
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_mul,
    atomic_or,
    atomic_sub,
    atomic_xor,
    bit_cast,
    bit_shr,
    block_local,
    cache_read_only,
    cast,
    cbrt,
    ceil,
    cholesky,
    copysign,
    cos,
    cosh,
    eig,
    erf,
    exp,
    expm1,
    floor,
    frexp,
    hypot,
    log,
    log1p,
    log10,
    make_spd,
    max,
    min,
    one,
    polar_decompose,
    pow,
    qr,
    randn,
    random,
    raw_div,
    raw_mod,
    round,
    rsqrt,
    select,
    sin,
    sinh,
    solve,
    sqrt,
    static,
    static_assert,
    static_print,
    svd,
    sym_eig,
    tan,
    tanh,
    zero,
)
from taichi_like._values.segments import parallel as stream_parallel
from taichi_like._values.struct import dataclass
from taichi_like._values.unsupported import missing_attribute as __getattr__
from taichi_like.lang.exception import *  # noqa: F403
from taichi_like.simt._tiles import outer
from taichi_like.simt.block import global_thread_idx
from taichi_like.types import sparse_matrix_builder
from taichi_like.types.primitive_types import *  # noqa: F403

# That of the API, which programs compare against. The package's own is in its metadata.
__version__ = (1, 7, 4)
