"""`ti.BitpackedFields`: several quantised numbers in one word."""

from typing import Any

from taichi_like._base.errors import LayoutError, TaichiCompilationError
from taichi_like._storage.field import Field
from taichi_like._storage.snode import Placeable, SNode, word_size
from taichi_like._storage.words import Entry, bits_of, place_word


class BitpackedFields(Placeable):
    """A word of memory that several quantised fields share.

    Fill it with `place`, and then place it in a layout node as you would a field.

    Args:
        max_num_bits: The size of the word: 8, 16, 32 or 64.

    Example::

        kind = ti.field(ti.types.quant.int(bits=2, signed=False))
        position = ti.Vector.field(3, ti.types.quant.fixed(bits=10, max_value=4))
        word = ti.BitpackedFields(max_num_bits=32)
        word.place(kind, position)
        ti.root.dense(ti.i, 1000).place(word)  # 4 bytes for each particle
        position[7] = [0.5, -1, 3]
        assert position[7].sum() == 2.5 and kind[7] == 0
    """

    def __init__(self, max_num_bits: int) -> None:
        self._bits = word_size(max_num_bits)
        self._groups: list[list[Entry]] = []
        self._is_placed = False

    def place(self, *args: Any, shared_exponent: bool = False) -> None:
        """Adds quantised fields to the word.

        Args:
            *args: Fields of scalars, vectors, matrices or structs that were made without a shape,
                or single entries from `get_scalar_field`.
            shared_exponent: Whether these floats have one exponent between them. The largest sets
                it, so the others keep fewer digits.

        Raises:
            ValueError: A field is not quantised, or the word is full.
        """
        if self._is_placed:
            raise LayoutError("this BitpackedFields is already in a layout: fill it before that")
        entries = [entry for field in args for entry in _entries_of(field)]
        if shared_exponent:
            _require_like_floats(entries)
        groups = self._groups + ([entries] if shared_exponent else [[entry] for entry in entries])
        all_entries = [entry for group in groups for entry in group]
        if len(set(all_entries)) != len(all_entries):
            raise LayoutError("a field is given to this BitpackedFields twice")
        needed = bits_of([[entry.dtype for entry in group] for group in groups])
        if needed > self._bits:
            raise LayoutError(
                f"these fields take {needed} bits, but the BitpackedFields has {self._bits}: use "
                "fewer bits, a larger max_num_bits, or a second BitpackedFields"
            )
        self._groups = groups

    def _put(self, node: SNode, offset: Any) -> None:
        if node._kind == "quant_array":
            raise LayoutError("a quant array is a word itself: place the fields in it directly")
        if not self._groups:
            raise LayoutError("this BitpackedFields is empty: first give its place() some fields")
        place_word(self._bits, self._groups, node, offset)
        self._is_placed = True


def _entries_of(field: Any) -> list[Entry]:
    if isinstance(field, list | tuple):
        return [entry for part in field for entry in _entries_of(part)]
    entries = field._scalar_entries() if isinstance(field, Field) else []
    if not entries or not all(entry.field.dtype._is_quantised for entry in entries):
        raise LayoutError(
            f"a BitpackedFields holds only fields of the types in ti.types.quant, not {field!r}"
        )
    return entries


def _require_like_floats(entries: list[Entry]) -> None:
    dtypes = [entry.dtype for entry in entries]
    if len(dtypes) < 2:
        raise TaichiCompilationError(
            "shared_exponent=True needs at least two numbers to share the exponent: place them in "
            "one call"
        )
    forms = {(dtype._kind, dtype._exponent_bits, dtype._compute) for dtype in dtypes}
    if len(forms) != 1 or dtypes[0]._kind != "float":
        raise TaichiCompilationError(
            "only types from ti.types.quant.float with the same exp and compute can share an "
            f"exponent, not {dtypes}"
        )
    if any(dtype._bits == dtype._is_signed for dtype in dtypes):
        raise TaichiCompilationError(
            "a float that shares its exponent needs a bit besides its sign: give it a larger frac"
        )
