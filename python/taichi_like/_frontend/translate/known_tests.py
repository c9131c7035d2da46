"""Decides `if` statements whose test is a compile-time constant.

Taichi folds some of these tests, which makes the loops under them parallel. A program may rely on
the serial order of loops under the others. So a loop is parallel here only where it certainly is in
Taichi.
"""

import ast
from typing import Any, NamedTuple

from taichi_like import _core
from taichi_like._core import Expr
from taichi_like._frontend.translate.expressions import evaluate_test
from taichi_like._frontend.translate.frame import Frame
from taichi_like._values.dtypes import NUMBERS, i32, i64, u1
from taichi_like._values.struct import Struct

_PLAIN_TYPES = (u1._code, i32._code, i64._code)


class Decision(NamedTuple):
    """Which side runs, and whether its loops over ranges are parallel."""

    holds: bool
    is_parallel: bool


def decide(frame: Frame, node: ast.expr, test: Any) -> Decision | None:
    """Returns the outcome of an evaluated test, or None if it is known only at run time."""
    if isinstance(test, NUMBERS):
        return Decision(bool(test), is_parallel=True)
    holds = _core.known_truth(test)
    if holds is not None:
        return Decision(holds, _is_plain(frame, node))
    is_top_level = frame.innermost_region() is None
    if frame.translation.reads.has_varying and is_top_level and _is_plain(frame, node):
        return _decide_in_python(frame, node)
    return None


def _decide_in_python(frame: Frame, node: ast.expr) -> Decision | None:
    """Evaluates the test on Python numbers, so a hidden argument decides as the constant did."""
    mark = frame.open_scope()
    for name, constant in frame.constants.items():
        if frame.names.get(name) is constant:
            frame.bind(name, frame.numbers[name])
    test = evaluate_test(frame, node)
    frame.close_scope(mark)
    return Decision(bool(test), is_parallel=True) if isinstance(test, NUMBERS) else None


def _is_plain(frame: Frame, node: ast.expr) -> bool:
    """Whether a known test is at most one comparison, of Python values and integer constants."""
    match node:
        case ast.UnaryOp(ast.Not() | ast.USub(), operand):
            return _is_plain(frame, operand)
        case ast.Compare(left, [_], [right]):
            return _is_plain(frame, left) and _is_plain(frame, right)
        case ast.Attribute(owner):
            return _is_plain(frame, owner)
        case ast.Name(name):
            value = frame.names.get(name)
            if type(value) is Expr:
                return value is frame.constants.get(name) and value._type in _PLAIN_TYPES
            return not isinstance(value, Struct)
    return isinstance(node, ast.Constant)
