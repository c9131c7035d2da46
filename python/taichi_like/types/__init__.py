"""The types that annotate parameters and declare fields."""

from taichi_like._frontend.annotations import NdarrayType as NDArray
from taichi_like._frontend.annotations import NdarrayType as ndarray
from taichi_like._frontend.annotations import RefType as ref
from taichi_like._frontend.annotations import Template
from taichi_like._frontend.annotations import Template as template
from taichi_like._frontend.argpacks import argpack
from taichi_like._textures.annotations import RWTextureType as rw_texture
from taichi_like._textures.annotations import TextureType as texture
from taichi_like._values.matrix_types import matrix, vector
from taichi_like._values.struct import struct
from taichi_like.linalg._builder import BuilderType as sparse_matrix_builder
from taichi_like.types import (
    annotations,
    compound_types,
    ndarray_type,
    primitive_types,
    quant,
    utils,
)
from taichi_like.types.primitive_types import *  # noqa: F403
from taichi_like.types.utils import is_integral, is_real, is_signed, is_tensor
