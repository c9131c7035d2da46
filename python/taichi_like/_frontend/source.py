"""The syntax tree of a kernel or a func, and which of its variables are ever reassigned."""

import ast
import collections
import functools
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from taichi_like._base.errors import TaichiSyntaxError
from taichi_like._frontend.source_files import find_lines

_BLOCKS = (ast.If, ast.For, ast.While, ast.With)


class Source:
    """The source of one `def`, parsed on first use. Closures made from that `def` share it."""

    # By identity: code objects compare equal across files.
    _known: ClassVar["weakref.WeakValueDictionary[int, Source]"] = weakref.WeakValueDictionary()

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Source":
        """The source that the function was compiled from. Edits of its file do not matter."""
        source = cls._known.get(id(function.__code__))
        if source is None:
            source = cls._known[id(function.__code__)] = cls(function)
        return source

    def __init__(self, function: Callable[..., Any]) -> None:
        self._code = function.__code__
        self.file = self._code.co_filename
        self.name = self._code.co_name
        self._find_lines = find_lines(function)
        # The tree is parsed behind one line of prefix, and numbers its lines from there.
        self.line_shift = self._code.co_firstlineno - 2

    @functools.cached_property
    def lines(self) -> list[str]:
        """The lines of the whole file."""
        lines = self._find_lines()
        if lines is None:
            raise TaichiSyntaxError(
                f"{self.file}:{self._code.co_firstlineno}: the file has changed since Python read "
                f"it, and the source of {self.name} is lost: reload its module, or start the "
                "program again"
            )
        return lines

    @functools.cached_property
    def tree(self) -> ast.FunctionDef:
        """The definition. Its columns are those of the file."""
        lines = self.lines[self._code.co_firstlineno - 1 :]
        if lines:
            prefix = "if 1:\n" if lines[0][0] in " \t" else "\n"
            for find_end in (self._by_indentation, inspect.getblock):
                try:
                    node = ast.parse(prefix + "".join(find_end(lines))).body[0]
                except (SyntaxError, IndexError):
                    continue
                node = node.body[0] if isinstance(node, ast.If) else node
                if isinstance(node, ast.FunctionDef) and node.name == self.name:
                    return node
        raise TaichiSyntaxError(
            f"the source of {self.name} cannot be found in {self.file}: define kernels and funcs "
            "in a file or a notebook, where Python keeps their source, and do not delete that file"
        )

    def _by_indentation(self, lines: list[str]) -> list[str]:
        """Finds the definition's lines by indentation, which is much faster than tokenising."""
        last = max((line for _, _, line in self._code.co_lines() if line), default=0)
        margin = len(lines[0]) - len(lines[0].lstrip())
        end = max(last - self._code.co_firstlineno + 1, 1)
        while end < len(lines) and lines[end][: margin + 1].strip()[:1] in ("", "#"):
            end += 1
        return lines[:end]

    @functools.cached_property
    def returns_early(self) -> bool:
        """Whether some `return` stands inside a branch or a loop."""
        blocks = [node for node in self.tree.body if isinstance(node, _BLOCKS)]
        return any(type(node) is ast.Return for node in _statements(blocks))

    @functools.cached_property
    def variable_annotations(self) -> list[ast.expr]:
        """The annotations in its body."""
        return [n.annotation for n in _statements(self.tree.body) if type(n) is ast.AnnAssign]

    @functools.cached_property
    def _assigned(self) -> set[str]:
        """The names that some statement may change after their declaration."""
        counts = collections.Counter(self._code.co_varnames[: self._parameter_count])
        loop_variables: set[str] = set()
        for node in _statements(self.tree.body):
            if type(node) is ast.Assign:
                counts.update(name for target in node.targets for name in _roots(target))
            elif type(node) is ast.AugAssign or type(node) is ast.AnnAssign:
                counts.update(_roots(node.target))
            elif type(node) is ast.For:
                loop_variables.update(_roots(node.target))
        counts.update(loop_variables)
        return {name for name, count in counts.items() if count > 1}

    @property
    def _parameter_count(self) -> int:
        return self._code.co_argcount + self._code.co_kwonlyargcount

    @functools.cached_property
    def _lent(self) -> set[str]:
        """The names that an expression may change, such as those passed by reference to a call."""
        names: set[str] = set()
        for node in ast.walk(self.tree):
            if type(node) is ast.Call:
                for part in (node.func, *node.args, *(named.value for named in node.keywords)):
                    names.update(_roots(part))
            elif type(node) is ast.NamedExpr:
                names.add(node.target.id)
            elif type(node) is ast.comprehension:  # its names stand for the items themselves
                names.update(_roots(node.iter))
        return names

    def is_assigned(self, name: str) -> bool:
        """Whether a statement changes the variable."""
        return name in self._assigned

    def is_assigned_in_part(self, name: str) -> bool:
        """Whether a statement changes an entry of the variable."""
        return self.is_assigned(name) and any(
            isinstance(node, ast.Subscript | ast.Attribute)
            and type(node.ctx) is ast.Store
            and name in _roots(node)
            for node in ast.walk(self.tree)
        )

    def is_constant(self, name: str) -> bool:
        """Whether nothing at all can change the variable."""
        return name not in self._assigned and name not in self._lent


def _inside(block: Any) -> list[ast.stmt]:
    return block.body + getattr(block, "orelse", [])


def _statements(body: list[Any]) -> Iterator[ast.stmt]:
    for node in body:
        yield node
        if isinstance(node, _BLOCKS):
            yield from _statements(_inside(node))


def exits_of(body: list[Any]) -> set[type]:
    """Which of `break`, `continue` and `return` can leave these statements."""
    exits: set[type] = set()
    for node in body:
        if isinstance(node, _BLOCKS):
            inner = exits_of(_inside(node))
            exits |= inner if isinstance(node, ast.If | ast.With) else inner & {ast.Return}
        elif isinstance(node, ast.Break | ast.Continue | ast.Return):
            exits.add(type(node))
    return exits


def _roots(node: ast.AST) -> Iterator[str]:
    """The variables that an expression may alias."""
    if type(node) is ast.Name:
        yield node.id
    elif isinstance(node, ast.Subscript | ast.Attribute | ast.Starred):
        yield from _roots(node.value)
    elif not isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Call | ast.Constant):
        for child in ast.iter_child_nodes(node):
            yield from _roots(child)
