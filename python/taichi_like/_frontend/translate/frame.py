"""The translator's state: one Translation for the kernel, and a Frame for each inlined call."""

import dataclasses
import enum
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import TaichiNameError, TaichiSyntaxError
from taichi_like._base.scope import PACKAGE_FOLDER, printable
from taichi_like._core import Expr
from taichi_like._frontend.guards.objects import MISSING, find_outer
from taichi_like._frontend.guards.reads import Reads
from taichi_like._frontend.source import Source
from taichi_like._frontend.translate.hidden_arrays import HiddenArrays
from taichi_like._frontend.translate.widening import Types
from taichi_like._values.dtypes import NUMBERS
from taichi_like._values.iteration import LoopNest
from taichi_like._values.matrix import Matrix
from taichi_like._values.struct import Struct, make_struct
from taichi_like._values.varying import Varying, present

_MOST_EXPANSIONS = 200_000
# Python's recursion limit comes first, unless a program has raised it beyond what the stack holds.
_MOST_NESTED_CALLS = 1000


class Exit(enum.Enum):
    """Why the statements after this one, in the same block, cannot run."""

    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RETURN = enum.auto()


@dataclasses.dataclass
class OpenLoop:
    """A loop whose body is being translated."""

    native: _core.Loop | LoopNest | None  # None for a static loop
    depth: int
    has_break: bool = False


@dataclasses.dataclass
class Region:
    """A run-time branch or loop body, which may execute any number of times."""

    frame: "Frame"
    kind: str
    line: int  # in the file
    mark: int  # of the scope in which it began
    older: dict[int, Any] | None = None  # the objects from before it, once they are needed


class Translation:
    """What all frames of one kernel share."""

    def __init__(
        self, name: str, context: _core.Context, reads: Reads, call_formula: Callable[..., Any]
    ) -> None:
        self.name = name
        self.reads = reads
        # Calls are evaluated below expressions, but a formula's body is made of expressions.
        self.call_formula = call_formula
        self.debug = context.debug
        self.grids: dict[_core.Storage, _core.Grid] = {}
        # The arrays after the parameters' own: each is an ArrayArgument's source, or its gradient.
        self.later_arrays: list[tuple[str | int, bool]] = []
        self.hidden_arrays = HiddenArrays(name, reads, self.later_arrays)
        self.records: dict[int, dict[str, Any]] = {}  # the annotations of dataclasses: members.py
        self.kept: list[Any] = []  # those objects, so that their ids stay theirs
        self.warnings: list[tuple[str, str, int]] = []  # each with its file and line
        self.wanted_types: Types = {}
        self.frame: Frame | None = None
        self.next_loop_is_serial = False
        self.next_block_size = self.next_cpu_threads = 0
        self.next_loop_name = ""
        self.open_sections = 0
        self.known_branches = 0  # nesting depth of `if`s with a constant test
        self.serial_branches = 0  # how many of those keep their range loops serial
        self.ruled_out = 0  # nesting depth of dead operands
        self.open_calls: list[Any] = []  # of real funcs
        self.open_derivatives = 0  # calls of funcs that are differentiated in place
        self.real_funcs: dict[Callable[..., Any], list[Any]] = {}  # those that can be called again
        self.recordings: dict[Hashable, Any] = {}  # of inlined calls: see replays.py
        self.python_effects = 0
        self.expansions = 0

    def count_expansion(self, count: int = 1) -> None:
        """Counts unrolled iterations or inlined calls, and raises beyond the limit."""
        self.expansions += count
        if self.expansions > _MOST_EXPANSIONS:
            raise TaichiSyntaxError(
                f"the kernel passes the limit of {_MOST_EXPANSIONS} unrolled iterations and "
                "inlined calls: use a run-time loop, or a ti.real_func"
            )

    def note_python_effect(self) -> None:
        """Notes that Python code is about to run whose effects a replayed call would miss."""
        self.python_effects += 1
        self.recordings.clear()

    def release(self) -> None:
        """Drops the template arguments, which must be free to die when the translation ends."""
        self.frame = None
        self.kept.clear()
        self.real_funcs.clear()
        self.recordings.clear()

    def has_loop_options(self) -> bool:
        """Whether `ti.loop_config` has asked anything of the next loop."""
        return self.next_loop_is_serial or bool(
            self.next_block_size or self.next_cpu_threads or self.next_loop_name
        )

    def take_loop_options(self) -> tuple[bool, int, int]:
        """What `ti.loop_config` has asked of the next loop."""
        options = self.next_loop_is_serial, self.next_block_size, self.next_cpu_threads
        self.next_loop_is_serial, self.next_block_size, self.next_cpu_threads = False, 0, 0
        return options


class Frame:
    """The names, loops and result of a kernel or of one call of a func.

    A new frame is its translation's current one, until `leave`.
    """

    def __init__(
        self, translation: Translation, function: Callable[..., Any], source: Source, result: Any
    ) -> None:
        translation.count_expansion()
        self.translation = translation
        self.caller: Frame | None = translation.frame
        self.nesting: int = self.caller.nesting + 1 if self.caller else 0
        if self.nesting > _MOST_NESTED_CALLS:
            raise TaichiSyntaxError(
                f"calls pass the limit of {_MOST_NESTED_CALLS} levels: funcs are inlined, so a "
                "recursion must end while compiling"
            )
        translation.frame = self
        self.function = function
        self.source = source
        # The package's own funcs report their work at the line that calls them.
        self._is_ours = source.file.startswith(PACKAGE_FOLDER)
        self._reporter = self.caller if self._is_ours else None
        if not self._reporter:
            self._number = _core.add_frame(printable(source.file), source.name)
        self.line = 0
        self.names: dict[str, Any] = {}
        self.constants: dict[str, Expr] = {}  # the variables that keep the number they were given
        self.numbers: dict[str, Any] = {}  # and those numbers
        self.loops: list[OpenLoop] = []
        self.regions: list[Region] = []
        self.depth = 0  # of run-time branches and loops
        self.is_static = False  # inside ti.static(...)
        self.kept_as_places: tuple[type, ...] = ()  # func results to return as lvalues
        self.is_real = False  # a call of a ti.real_func
        self.result_type = result
        self.result: Any = None
        self.early_returns: Any = None
        self._shadowed: list[tuple[str, Any]] = []

    def locate(self, line: int) -> None:
        """Sets the source line of the instructions that follow."""
        self.line = line
        if self._reporter:
            return self._reporter.locate(self._reporter.line)
        _core.locate(self._number, line + self.source.line_shift)
        if self.translation.debug:
            _core.quote_source(self.source.lines[line + self.source.line_shift - 1].strip())

    def leave(self) -> None:
        """Goes back to the line of the call."""
        assert self.caller is not None
        self.regions.clear()  # they refer to this frame
        self.translation.frame = self.caller
        self.caller.locate(self.caller.line)

    def look_up(self, name: str) -> Any:
        """The value of a name that is not a local one."""
        function: Any = self.function
        if self._is_ours:
            value = find_outer(function, name)[1]
        else:
            value = self.translation.reads.outer(function, name)
        if value is MISSING and name in function.__code__.co_freevars:
            raise TaichiNameError(f"the name '{name}' has no value yet")
        if value is MISSING:
            value = function.__builtins__.get(name, MISSING)
        if value is not MISSING:
            return value
        if name in function.__code__.co_varnames:
            hint = (
                ": a variable lives only in the block that first assigns it, so declare it earlier"
            )
        else:
            import difflib

            close = difflib.get_close_matches(name, [*self.names, *function.__globals__], n=1)
            hint = f": did you mean '{close[0]}'?" if close else ""
        raise TaichiNameError(f"the name '{name}' is not defined{hint}")

    def open_scope(self) -> int:
        """Starts a block, and gives the mark that `close_scope` takes."""
        return len(self._shadowed)

    def close_scope(self, mark: int) -> None:
        """Forgets the names bound since the mark."""
        while len(self._shadowed) > mark:
            name, value = self._shadowed.pop()
            if value is MISSING:
                del self.names[name]
            else:
                self.names[name] = value

    def names_at(self, mark: int) -> dict[str, Any]:
        """The names as they were at the mark."""
        return self.names | dict(reversed(self._shadowed[mark:]))

    def region(self, kind: str) -> Region:
        """Returns a region that begins at the current line."""
        return Region(self, kind, self.line + self.source.line_shift, self.open_scope())

    def innermost_region(self) -> Region | None:
        """The innermost open region, in this frame or in a caller."""
        frame: Frame | None = self
        while frame is not None and not frame.regions:
            frame = frame.caller
        return frame.regions[-1] if frame else None

    def bind(self, name: str, value: Any) -> None:
        """Binds the name to the value itself, without a copy, until its block ends."""
        self._shadowed.append((name, self.names.get(name, MISSING)))
        self.names[name] = value

    def bind_constant(self, name: str, value: Expr, number: Any) -> None:
        """Binds a variable that is initialised with a Python number and never reassigned."""
        self.bind(name, value)
        self.constants[name] = value
        self.numbers[name] = number

    def declare(self, name: str, value: Any) -> None:
        """Makes a variable that starts as a copy of the value."""
        # Keeping a number constant lets `x ** n` unroll. Other values get a variable: the compiler
        # removes it more cheaply than we could prove that it never changes.
        if type(value) is Expr:
            self.bind(name, _core.variable(value))
        elif isinstance(present(value), NUMBERS) and self.source.is_constant(name):
            self.bind_constant(name, _core.value(value), value)
        else:
            self.bind(name, copy_to_variables(value))


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies the function to the value, or to everything in its containers and structs."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind([map_leaves(function, item) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_make"):  # a named tuple
        return value._make([map_leaves(function, item) for item in value])
    if kind is dict:
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, Struct):
        return make_struct(map_leaves(function, value._members), value._struct_type)
    return function(value)


def leaves_of(value: Any) -> list[Any]:
    """What `map_leaves` would visit, in order."""
    leaves: list[Any] = []
    map_leaves(leaves.append, value)
    return leaves


def is_numeric(value: Any) -> bool:
    """Whether the value is a scalar, a vector or a matrix, of either scope."""
    if type(value) is Varying:
        value = value.value
    if type(value) is np.ndarray:
        return value.ndim == 0  # what np.where and the like make of numbers
    return type(value) is Expr or isinstance(value, (*NUMBERS, Matrix))


def copy_to_variables(value: Any) -> Any:
    """New variables for all numeric parts. Other objects, such as fields, pass through."""
    if type(value) is Expr:
        return _core.variable(value)
    return map_leaves(lambda leaf: _core.variable(leaf) if is_numeric(leaf) else leaf, value)


def snapshot(value: Any) -> Any:
    """Loads the value now, so that later assignments do not affect it."""
    if type(value) is Expr:
        return _core.value(value)
    return map_leaves(lambda leaf: _core.value(leaf) if type(leaf) is Expr else leaf, value)
