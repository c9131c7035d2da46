"""What some fields held at one point of a tape, for its backward pass to put back."""

from collections.abc import Iterable

from taichi_like._compound import value_type
from taichi_like._field import Field
from taichi_like._ndarray import Ndarray, ndarray


class Snapshot:
    """A copy of dense fields."""

    def __init__(self, fields: Iterable[Field]) -> None:
        self.fields = list(fields)
        self._copies: list[Ndarray] = []
        for field in self.fields:
            self._copies.append(ndarray(value_type(field.dtype, field._element), field.shape))
            self._copies[-1].copy_from(field)

    def restore(self) -> None:
        """Gives the fields the copied values."""
        for field, copy in zip(self.fields, self._copies, strict=True):
            field.copy_from(copy)
