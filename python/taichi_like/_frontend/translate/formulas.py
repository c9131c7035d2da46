"""Recognises *formulas*: Python functions simple enough for the translator to interpret itself.

A Varying cannot be passed to real Python code. Without this, a function that combines a changing
number with a run-time value would force a new compilation for each value of the number.
"""

import ast
import functools
import types
from typing import Any

from taichi_like._base.errors import TaichiSyntaxError
from taichi_like._frontend.source import Source
from taichi_like._frontend.source_files import compiled_from

_UNSUPPORTED = (ast.Lambda, ast.NamedExpr, ast.SetComp, ast.Yield, ast.YieldFrom, ast.Await)


class Formula(Source):
    """A `lambda`, or a `def` that has only assignments to names, `if`s and returns."""

    def __init__(self, function: types.FunctionType) -> None:
        super().__init__(function)
        self.line_shift = 0  # its tree is part of the whole file's

    @functools.cached_property
    def body(self) -> list[ast.stmt] | None:
        """Its statements, or None if it is not that simple or its file has changed."""
        code = self._code
        try:
            text = "".join(self.lines)
            module = ast.parse(text)
        except (SyntaxError, ValueError, TaichiSyntaxError):
            return None
        is_current = code in compiled_from(text, self.file)
        nodes = [node for node in ast.walk(module) if _may_define(node, code)]
        if not is_current or len(nodes) != 1 or "__class__" in code.co_freevars:
            return None
        body = nodes[0].body  # type: ignore[attr-defined]
        if type(body) is not list:
            body = [ast.copy_location(ast.Return(body), body)]
        parts = [part for statement in body for part in ast.walk(statement)]
        return body if all(map(_is_simple, parts)) else None


def _may_define(node: Any, code: types.CodeType) -> bool:
    if type(node) is ast.FunctionDef:
        first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    return type(node) is ast.Lambda and ("<lambda>", node.lineno) == (
        code.co_name,
        code.co_firstlineno,
    )


def _is_simple(node: ast.AST) -> bool:
    if type(node) is ast.Expr:  # a docstring
        return type(node.value) is ast.Constant
    if isinstance(node, ast.stmt):
        return isinstance(node, ast.Assign | ast.If | ast.Return | ast.Pass)
    if (
        isinstance(node, ast.Attribute | ast.Subscript | ast.Starred)
        and type(node.ctx) is ast.Store
    ):
        return False
    name = node.attr if type(node) is ast.Attribute else getattr(node, "id", "")
    is_mangled = name.startswith("__") and not name.endswith("__")
    return not is_mangled and not isinstance(node, _UNSUPPORTED)
