"""Small square matrices that a warp holds in registers, one row in each lane.

A tile is a struct whose member `r` is this lane's row, so it is copied and passed as structs are.
"""

import ast
import functools
from typing import Any, NoReturn

from taichi_like import _core
from taichi_like._base.errors import TaichiTypeError
from taichi_like._values.dtypes import DataType, as_dtype, cast_to, dtype_of
from taichi_like._values.matrix_types import vector
from taichi_like._values.ops import max as greatest
from taichi_like._values.ops import select, sqrt
from taichi_like._values.struct import Struct, StructType
from taichi_like.simt import _lanes
from taichi_like.simt._operands import require_cuda


class _OuterProduct:
    def __init__(self, a: Any, b: Any) -> None:
        self.a, self.b = _core.value(a), _core.value(b)

    def _as_operand(self) -> NoReturn:
        raise TaichiTypeError("ti.outer works only as in `tile -= ti.outer(a, b)`, or with `+=`")


def outer(a: Any, b: Any) -> Any:
    """The outer product of two vectors that have one entry in each lane, for `tile -= ...`."""
    require_cuda("ti.outer")
    return _OuterProduct(a, b)


def _of_lane(value: Any, number: int) -> _core.Expr:
    return _lanes.moved("shuffle", value, number)


def _entries(tile: Struct) -> list[Any]:
    return list(_core.value(tile.r))


def _identity_row(size: int) -> list[Any]:
    return [cast_to(_lanes.lane() == column, int) for column in range(size)]


def _eye(tile: Struct) -> None:
    _core.store(tile.r, _identity_row(tile.r.n))


def _accumulate(tile: Struct, operation: type, product: Any) -> None:
    if type(product) is not _OuterProduct or operation not in (ast.Add, ast.Sub):
        raise TaichiTypeError("a tile is updated only by `-= ti.outer(a, b)`, or with `+=`")
    own = cast_to(product.a if operation is ast.Add else -product.a, dtype_of(tile.r))
    row = [entry + own * _of_lane(product.b, k) for k, entry in enumerate(_entries(tile))]
    _core.store(tile.r, row)


# Each column, once finished, is subtracted from those to its right.
def _cholesky(tile: Struct, eps: Any) -> None:
    row, lane = _entries(tile), _lanes.lane()
    for k in range(len(row)):
        pivot = _of_lane(sqrt(greatest(row[k], cast_to(eps, dtype_of(row[k])))), k)
        row[k] = select(lane == k, pivot, select(lane > k, row[k] / pivot, row[k]))
        for j in range(k + 1, len(row)):
            row[j] = select(lane >= j, row[j] - row[k] * _of_lane(row[k], j), row[j])
    _core.store(tile.r, row)


def _solve_triangular(tile: Struct, B: Any, lower: bool = True) -> None:
    if not lower:
        raise TaichiTypeError("solve_triangular_ takes only a lower triangular tile")
    if not isinstance(B, Struct) or B._struct_type is not tile._struct_type:
        raise TaichiTypeError(f"solve_triangular_ takes a tile of its own size and type, not {B!r}")
    factor, row = _entries(tile), _entries(B)
    for k in range(len(row)):
        for j in range(k):
            row[k] = row[k] - row[j] * _of_lane(factor[j], k)
        row[k] = row[k] / _of_lane(factor[k], k)
    _core.store(B.r, row)


_METHODS = {
    "_accumulate": _accumulate,
    "cholesky_": _cholesky,
    "eye_": _eye,
    "solve_triangular_": _solve_triangular,
}


@functools.cache
def _tile_type(size: int, dtype: DataType) -> StructType:
    return StructType({"r": vector(size, dtype)}, {**_METHODS, "SIZE": size}, f"Tile{size}x{size}")


class _Tile:
    SIZE: int

    @classmethod
    def zeros(cls, dtype: Any = None) -> Any:
        """A tile of zeros of this float type, which is `float` by default."""
        require_cuda(f"ti.simt.{cls.__name__}")
        return _tile_type(cls.SIZE, as_dtype(float if dtype is None else dtype))()

    @classmethod
    def eye(cls, dtype: Any = None) -> Any:
        """The identity matrix, likewise."""
        return cls.zeros(dtype)._struct_type(_identity_row(cls.SIZE))


class Tile16x16(_Tile):
    """A 16x16 matrix in the registers of a warp's first 16 lanes. Lane k holds row k, as `t.r`.

    Every lane must make the same calls on it. A slice may be smaller than the tile, or reach past
    the array: the other entries are then left alone. `SIZE` is the number of rows.

    - `t[:] = x[..., a:b, c:d]` loads it, and `x[..., a:b, c:d] = t` stores it.
    - `t -= ti.outer(u, v)` subtracts an outer product. `x[..., a:b, c]` gives such a vector.
    - `t.eye_()` makes it the identity.
    - `t.cholesky_(eps)` replaces its lower triangle by the Cholesky factor. Lane k's `eps` is the
      least value that the square of pivot k takes.
    - `L.solve_triangular_(B)` replaces the tile `B` by the `X` with `X @ L.transpose() == B`.
    """

    SIZE = 16


class Tile32x32(_Tile):
    """A 32x32 matrix in the registers of a warp. It is used like a `Tile16x16`."""

    SIZE = 32
