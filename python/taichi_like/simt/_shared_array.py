"""Arrays in a CUDA block's shared memory."""

import math
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiTypeError
from taichi_like._base.runtime import current_context
from taichi_like._base.scope import is_traced, require_kernel_scope
from taichi_like._storage.dense import as_extents
from taichi_like._storage.field import Indexable
from taichi_like._values.dtypes import as_dtype
from taichi_like._values.matrix_types import MatrixType
from taichi_like.simt._operands import require_cuda

_NAME = "ti.simt.block.SharedArray"
_MOST_ELEMENTS = 2**20  # more than any GPU holds; the exact limit is checked at the launch


class SharedArray(Indexable):
    """An array in a CUDA block's shared memory, which all threads of the block see.

    Make it inside a parallel loop. Its contents start undefined.

    Args:
        shape: Its extents, which must be known while compiling.
        dtype: A scalar, vector or matrix type.
    """

    def __init__(self, shape: Any, dtype: Any) -> None:
        require_kernel_scope(_NAME)
        if is_traced(shape):
            raise TaichiTypeError(
                "the shape of a shared array must be known while compiling: use Python constants"
            )
        self.shape = as_extents(shape)
        if min(self.shape, default=1) < 1 or math.prod(self.shape) > _MOST_ELEMENTS:
            raise TaichiTypeError(
                f"a shared array cannot have the shape {self.shape}: its extents must be "
                "positive, and it must fit in one block's memory"
            )
        is_matrix = isinstance(dtype, MatrixType)
        self.dtype = as_dtype(dtype.dtype if is_matrix else dtype)
        element = dtype.get_shape() if is_matrix else ()
        # Programs for both archs declare one that only their GPU's branch uses.
        if current_context().arch == "cuda":
            self._buffer = _core.shared_array(self.dtype._code, self.shape, element)

    def _grid(self, name: str) -> _core.Grid:
        require_cuda(_NAME, may_be_dead=False)
        return self._buffer

    def __getitem__(self, key: Any) -> Any:
        return self._place(key, "")

    def __setitem__(self, key: Any, value: Any) -> None:
        _core.store(self[key], value)

    def __iter__(self) -> Any:
        raise TaichiTypeError("a loop over a shared array cannot be static")
