"""Plain Python functions that are simple enough to evaluate here, with Python's meaning.

Python itself cannot be handed a Varying. So a formula that combines a changing number with a
run-time value would otherwise be compiled again for each of the number's values.
"""

import ast
import functools
import inspect
import types
from typing import Any

from taichi_like._errors import TaichiSyntaxError
from taichi_like._translate.frame import Frame
from taichi_like._translate.source import Source
from taichi_like._translate.texts import compiled_from

_UNSUPPORTED = (ast.Lambda, ast.NamedExpr, ast.SetComp, ast.Yield, ast.YieldFrom, ast.Await)


class Formula(Source):
    """A `def` of assignments to names, `if`s and returns, or a `lambda`."""

    def __init__(self, function: types.FunctionType) -> None:
        super().__init__(function)
        self.line_shift = 0  # its tree is part of the whole file's

    @functools.cached_property
    def body(self) -> list[ast.stmt] | None:
        """None unless it is such a function, and its file is still what it was compiled from."""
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

    def evaluate(
        self, caller: Frame, function: Any, args: list[Any], kwargs: dict[str, Any]
    ) -> Any:
        """The result of one call."""
        reads = caller.translation.reads
        frame = Frame(caller.translation, function, self, None)
        frame.is_static = True
        reads.items(reads.stored(function, "__defaults__") or ())
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            frame.bind(name, value)
        result = _run(frame, self.body or [])
        frame.leave()
        return result[0] if result else None


def _run(frame: Frame, body: list[Any]) -> tuple[Any] | None:
    """What the statements return, if they do."""
    from taichi_like._translate.expressions import bind_pattern, evaluate_test, peek

    for node in body:
        frame.locate(node.lineno)
        if type(node) is ast.Return:
            return (node.value and peek(frame, node.value),)
        if type(node) is ast.Assign:
            value = peek(frame, node.value)
            for pattern in node.targets:
                bind_pattern(frame, pattern, value)
        elif type(node) is ast.If and (
            result := _run(frame, node.body if evaluate_test(frame, node.test) else node.orelse)
        ):
            return result
    return None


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
