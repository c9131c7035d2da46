"""Differentiates elements that Python reads and writes back under a tape, as in `loss[None] /= n`.

A number that is read carries its partial derivative with respect to each element that it depends
on. Writing it launches kernels that produce the same value and the same derivatives.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from taichi_like._frontend.annotations import NdarrayType, Template
from taichi_like._frontend.kernel import kernel
from taichi_like._storage.field import Field
from taichi_like._storage.ndarray import ndarray
from taichi_like._values.dtypes import f64, i64
from taichi_like._values.matrix_types import value_type
from taichi_like._values.ops import cast, static
from taichi_like.ad._returned import Returned


class Entry(NamedTuple):
    """One scalar of a field or an ndarray."""

    grid: Any
    index_: tuple[int, ...]
    position: int

    def value(self) -> float:
        return self.grid._storage.read(self.index_)[self.position]


class Reading(NamedTuple):
    entry: Entry
    value: float
    moment: object  # changes with each launch


class Read(float):
    """A number that depends on elements which have derivatives."""

    __slots__ = ("slopes",)
    slopes: list[tuple[Reading, float]]

    @staticmethod
    def of(value: float, slopes: list[tuple[Reading, float]]) -> "Read":
        number = Read(value)
        number.slopes = slopes
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def unfollowed(number: Read) -> Read:
    """Returns the same number marked as untracked, so that writing it to an element raises."""
    return Read.of(number, [(number.slopes[0][0]._replace(moment=None), 0)])


def _power_slope(base: float, exponent: float) -> float:
    return exponent * base ** (exponent - 1) if base or exponent >= 1 else 0


# The partial derivatives of each operation with respect to its operands.
_SLOPES: dict[str, tuple[Callable[..., float], ...]] = {
    "add": (lambda a, b: 1, lambda a, b: 1),
    "sub": (lambda a, b: 1, lambda a, b: -1),
    "mul": (lambda a, b: b, lambda a, b: a),
    "truediv": (lambda a, b: 1 / b, lambda a, b: -a / b / b),
    "mod": (lambda a, b: 1, lambda a, b: -(a // b)),
    "pow": (_power_slope, lambda a, b: a**b * math.log(a) if a > 0 else 0),
    "neg": (lambda a: -1,),
    "pos": (lambda a: 1,),
    "abs": (lambda a: (a > 0) - (a < 0),),
}
_MOST_READINGS = 64  # or a long sum would take quadratic time


def _following(name: str, is_reflected: bool) -> Callable[..., Any]:
    operation = getattr(float, f"__{'r' * is_reflected}{name}__")

    def apply(self: Read, *others: Any) -> Any:
        result = NotImplemented if Returned in map(type, others) else operation(self, *others)
        if type(result) is not float or not math.isfinite(result):
            return result
        operands = (*others, self) if is_reflected else (self, *others)
        slopes = []
        for operand, slope_by in zip(operands, _SLOPES[name], strict=False):
            if isinstance(operand, Read):
                factor = slope_by(*map(float, operands))
                slopes += [(reading, factor * slope) for reading, slope in operand.slopes]
        number = Read.of(result, slopes)
        return number if len(slopes) <= _MOST_READINGS else unfollowed(number)

    return apply


for _name, _rules in _SLOPES.items():
    setattr(Read, f"__{_name}__", _following(_name, False))
    if len(_rules) == 2:
        setattr(Read, f"__r{_name}__", _following(_name, True))


@functools.cache
def _kernels(is_field: bool, rank: int, within: tuple[int, ...]) -> tuple[Any, Any]:
    """Builds the two kernels of `write`, for one entry of the elements of a grid."""
    Grid: Any = Template if is_field else NdarrayType
    Index: Any = value_type(i64, (max(rank, 1),))

    def add_change(grid: Grid, index: Index, seen: f64, slope: f64, change: NdarrayType) -> None:  # type: ignore[valid-type]
        element = grid[index] if static(rank) else grid[None]
        entry = element[within] if static(len(within)) else element
        change[0] += slope * (entry - seen)

    def assign(grid: Grid, index: Index, value: f64, change: NdarrayType) -> None:  # type: ignore[valid-type]
        result = cast(value + change[0], grid.dtype)
        if static(rank and within):
            grid[index][within] = result
        elif static(rank):
            grid[index] = result
        elif static(within):
            grid[None][within] = result
        else:
            grid[None] = result

    return kernel(add_change), kernel(assign)


def _kernels_for(entry: Entry) -> tuple[Any, Any]:
    element = entry.grid._element
    within = divmod(entry.position, element[1]) if len(element) == 2 else (entry.position,)
    return _kernels(isinstance(entry.grid, Field), len(entry.index_), within[: len(element)])


def is_current(number: Read, moment: object) -> bool:
    """Whether the elements still hold what the number was computed from."""
    return all(r.moment is moment and r.entry.value() == r.value for r, _ in number.slopes)


def write(numbers: list[tuple[Entry, Read]]) -> None:
    """Writes each number as its value plus a term that is zero but has its derivatives."""
    changes = [ndarray(f64, 1) for _ in numbers]
    for (_, number), change in zip(numbers, changes, strict=True):
        for (source, seen, _), slope in number.slopes:
            _kernels_for(source)[0](source.grid, source.index_ or (0,), seen, slope, change)
    for (target, number), change in zip(numbers, changes, strict=True):
        _kernels_for(target)[1](target.grid, target.index_ or (0,), float(number), change)
