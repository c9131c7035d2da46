"""The words that hold quantised fields, and which bits of a word each number gets."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from taichi_like import _core
from taichi_like._base.errors import LayoutError
from taichi_like._base.runtime import current_context
from taichi_like._base.scope import printable, user_location
from taichi_like._storage.snode import SNode, layout_errors, lowest_index
from taichi_like._values import dtypes
from taichi_like._values.quant import QuantType

_WORD_BITS = (8, 16, 32, 64)
_USUAL_WORD_BITS = 32  # the widest that every GPU loads in one step

Group = Sequence[QuantType]  # one number, or floats that share an exponent


class Entry(NamedTuple):
    """One entry of the elements of a quantised field. A scalar is the entry 0."""

    field: Any
    position: int

    @property
    def dtype(self) -> QuantType:
        return self.field.dtype._entry(self.position)


def bits_of(groups: Sequence[Group]) -> int:
    """The bits that these numbers take in a word."""
    return sum(group[0]._exponent_bits + sum(dtype._bits for dtype in group) for group in groups)


class Words:
    """A word in each cell of a node, or one for all the cells of a quant array."""

    def __init__(
        self, bits: int, groups: Sequence[Group], node: SNode, offset: tuple[int, ...]
    ) -> None:
        self.bits, self.groups, self.node, self.offset = bits, groups, node, offset
        members, start = [], 0
        for group in groups:
            exponent = start + sum(dtype._bits for dtype in group), group[0]._exponent_bits
            for dtype in group:
                form = dtype._kind, dtype._code, dtype._is_signed
                members.append(
                    _core.QuantMember(*form, start, dtype._bits, *exponent, dtype._scale)
                )
                start += dtype._bits
            start = sum(exponent)
        origin = printable(user_location())
        node._native()  # raises if its tree was destroyed
        with layout_errors():
            self.native = _core.PackedWords(
                node._node,
                getattr(dtypes, f"u{bits}")._code,
                members,
                start if node._kind == "quant_array" else 0,
                offset,
                f"of the quantised fields placed at {origin}",
                current_context(),
                origin,
            )

    @property
    def has_shared_exponent(self) -> bool:
        return any(len(group) > 1 for group in self.groups)


def place_word(bits: int, groups: Sequence[Sequence[Entry]], node: SNode, offset: Any) -> None:
    """Places the entries in one word of each cell."""
    lowest = lowest_index(node, offset)
    entries = [entry for group in groups for entry in group]
    for entry in entries:
        entry.field._require_packable(entry.position, node, lowest)
    words = Words(bits, [[entry.dtype for entry in group] for group in groups], node, lowest)
    for member, entry in enumerate(entries):
        entry.field._pack(entry.position, words, member)


def place_entries(entries: Sequence[Entry], node: SNode, offset: Any) -> None:
    """Places entries that no BitpackedFields holds. Neighbours share a word while they fit."""
    if node._kind == "quant_array":
        cells = math.prod(node._sizes)
        for entry in entries:
            if (needed := cells * bits_of([[entry.dtype]])) > node._chunk:
                raise LayoutError(
                    f"{cells} numbers of {entry.dtype} take {needed} bits, but the quant array has "
                    f"{node._chunk}: give it fewer cells, or a larger max_num_bits"
                )
        for entry in entries:
            place_word(node._chunk, [[entry]], node, offset)
        return
    words: list[tuple[int, list[list[Entry]]]] = []
    for entry in entries:
        used, groups = bits_of([[entry.dtype]]), [[entry]]
        if words and words[-1][0] + used <= _USUAL_WORD_BITS:
            earlier_bits, earlier = words.pop()
            used, groups = earlier_bits + used, earlier + groups
        words.append((used, groups))
    for used, groups in words:
        place_word(next(bits for bits in _WORD_BITS if bits >= used), groups, node, offset)
