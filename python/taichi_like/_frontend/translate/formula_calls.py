"""Evaluates a call of a formula (see formulas.py), statement by statement."""

import ast
import inspect
from typing import Any

from taichi_like._frontend.translate.expressions import bind_pattern, evaluate_test, peek
from taichi_like._frontend.translate.formulas import Formula
from taichi_like._frontend.translate.frame import Frame


def call_formula(
    caller: Frame, formula: Formula, function: Any, args: list[Any], kwargs: dict[str, Any]
) -> Any:
    """Evaluates one call of the formula, and returns its result."""
    reads = caller.translation.reads
    frame = Frame(caller.translation, function, formula, None)
    frame.is_static = True
    reads.items(reads.stored(function, "__defaults__") or ())
    bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    bound.apply_defaults()
    for name, value in bound.arguments.items():
        frame.bind(name, value)
    result = _run(frame, formula.body or [])
    frame.leave()
    return result[0] if result else None


def _run(frame: Frame, body: list[Any]) -> tuple[Any] | None:
    """What the statements return, if they do."""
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
