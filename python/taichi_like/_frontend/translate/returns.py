"""Translates early returns: a func's body is a block, and each `return` stores and leaves it."""

from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiTypeError
from taichi_like._core import Expr
from taichi_like._frontend.translate.frame import is_numeric, map_leaves
from taichi_like._values.dtypes import i32
from taichi_like._values.struct import Struct, members_of


class _Result:
    """One returned value. It has a variable for each type, and takes their promoted type."""

    def __init__(self, block: int, shape: tuple[int, ...]) -> None:
        self._block = block
        self._shape = shape
        self._variables: dict[int, Expr] = {}
        self._chosen: Expr | None = None  # the type last stored; 0 stands for the first

    def store(self, value: Expr) -> None:
        if value._shape != self._shape:
            raise TaichiTypeError(
                f"this returns shape {value._shape}, but an earlier return gave {self._shape}"
            )
        if value._type not in self._variables:
            self._variables[value._type] = _core.block_variable(
                value._type, self._shape, self._block
            )
        _core.store(self._variables[value._type], value)
        if value._type != next(iter(self._variables)):
            if self._chosen is None:
                self._chosen = _core.block_variable(i32._code, (), self._block)
            _core.store(self._chosen, value._type)

    def load(self) -> Expr:
        (_, result), *others = self._variables.items()
        for code, variable in others:
            result = _core.select(self._chosen == code, variable, result)
        return _core.value(result)


class EarlyReturns:
    """A block around a func's body, and the variables that carry its results out."""

    def __init__(self) -> None:
        self._block = _core.begin_block()
        self.is_used = False
        self._results: Any = None

    def add(self, value: Any, leaves_block: bool) -> None:
        """Translates one `return`."""
        value = map_leaves(lambda leaf: _core.value(leaf) if is_numeric(leaf) else leaf, value)
        if not self.is_used:
            self.is_used = True
            self._results = map_leaves(self._result_for, value)
        _store(self._results, value)
        if leaves_block:
            _core.leave_block(self._block)

    def _result_for(self, leaf: Any) -> Any:
        return _Result(self._block, leaf._shape) if type(leaf) is Expr else leaf

    @property
    def has_value(self) -> bool:
        """Whether the returns give something."""
        return self._results is not None

    def finish(self) -> Any:
        """Ends the block, and gives what was returned."""
        _core.end_block()
        return map_leaves(
            lambda leaf: leaf.load() if type(leaf) is _Result else leaf, self._results
        )


def _store(results: Any, value: Any) -> None:
    if type(results) is _Result and type(value) is Expr:
        results.store(value)
    elif isinstance(results, list | tuple) and isinstance(value, list | tuple):
        if len(results) != len(value):
            raise TaichiTypeError(
                f"this returns {len(value)} values, but an earlier return gave {len(results)}"
            )
        for result, part in zip(results, value, strict=True):
            _store(result, part)
    elif type(results) is dict and type(value) is dict and results.keys() == value.keys():
        for key, result in results.items():
            _store(result, value[key])
    elif isinstance(results, Struct):
        _store(results._members, members_of(value, results._members))
    elif results is not value:
        raise TaichiTypeError(
            "this returns another kind of thing than an earlier return: a choice that is made at "
            "run time must be between scalars, vectors, matrices or structs"
        )
