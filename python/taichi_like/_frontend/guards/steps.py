"""The guard program: the reads and checks that `python/bindings/guards.cpp` runs at a launch."""

import enum
from collections.abc import Iterable
from typing import Any, NamedTuple


class Op(enum.IntEnum):
    """The guard opcodes: first the reads, which each produce an object, and then the checks."""

    ARGUMENT = 0  # the kernel's argument at a position
    CONSTANT = enum.auto()
    NAMESPACE = enum.auto()  # an object's __dict__
    ENTRY = enum.auto()  # a dict's value for a key
    INHERITED = enum.auto()  # what an object's class holds under a name, not bound
    CLASS_ENTRY = enum.auto()  # the same, of the class itself
    CELL = enum.auto()
    ATTRIBUTE = enum.auto()  # getattr
    ITEM = enum.auto()  # of a list or a tuple
    LENGTH = enum.auto()
    CALL = enum.auto()  # of the first input, with the others
    ABSENT = enum.auto()  # a dict lacks a key
    IS = enum.auto()
    SAME = enum.auto()  # two inputs are one object
    TYPE = enum.auto()
    EQUAL = enum.auto()  # in type too, and for floats in every bit
    FORM = enum.auto()  # a NumPy array's type and shape
    CONTENTS = enum.auto()  # and its bytes
    PARAMETER = enum.auto()  # a number fits a type, and is the next hidden argument
    ARRAY = enum.auto()  # the next hidden array; an ndarray must also have the given form


_KEYED = {Op.ARGUMENT, Op.ENTRY, Op.INHERITED, Op.CLASS_ENTRY, Op.ATTRIBUTE, Op.ITEM, Op.ABSENT}


class Step(NamedTuple):
    """One read or check."""

    op: Op
    inputs: tuple[int, ...]  # earlier reads
    operand: Any
    owner: Any  # if given, it is held weakly, and it keeps the operand alive
    name: str  # what the source calls the value


class LostArgumentError(Exception):
    """A hidden argument depends on an object that Python code changed during the translation."""


class Guards:
    """Builds the guard program. A step's index is its *slot*, and equal steps share one."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._slots: dict[Any, int] = {}
        self._dropped: set[int] = set()

    def add(
        self,
        op: Op,
        inputs: tuple[int, ...] = (),
        operand: Any = None,
        name: str = "",
        owner: Any = None,
    ) -> int:
        """Adds a step unless an equal one exists, and returns its slot."""
        key = op, inputs, operand if op in _KEYED else id(operand)
        slot = self._slots.get(key)
        if slot is None or slot in self._dropped:
            slot = self._slots[key] = len(self._steps)
            self._steps.append(Step(op, inputs, operand, owner, name))
            if not self._dropped.isdisjoint(inputs):
                self._dropped.add(slot)
        return slot

    def drop(self, slots: Iterable[int]) -> set[int]:
        """Takes out these steps and all that depend on them. Gives every slot dropped so far."""
        self._dropped.update(slots)
        for slot in range(min(self._dropped, default=0), len(self._steps)):
            if not self._dropped.isdisjoint(self._steps[slot].inputs):
                self._dropped.add(slot)
        return self._dropped

    def finish(self) -> list[Step]:
        """Returns the checks and the reads that they need, with slots renumbered as registers."""
        needed: set[int] = set()
        for slot, step in reversed(list(enumerate(self._steps))):
            if slot in self._dropped:
                if step.op >= Op.PARAMETER:
                    raise LostArgumentError
            elif step.op >= Op.ABSENT or slot in needed:
                needed.update((slot, *step.inputs))
        registers: dict[int, int] = {}
        steps = []
        for slot in sorted(needed):
            op, inputs, *rest = self._steps[slot]
            steps.append(Step(op, tuple([registers[k] for k in inputs]), *rest))
            if op < Op.ABSENT:
                registers[slot] = len(registers)
        return steps
