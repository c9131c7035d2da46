"""Rewrites a translation error so that it shows the user's source lines, not the translator's.

The translator keeps no position of its own. It is recovered from the traceback, where each handler
has locals named `frame` and `node`.
"""

import ast
import functools
import linecache
import traceback
from typing import Any

from taichi_like._base.errors import (
    USER_ERRORS,
    InternalCompilerError,
    TaichiCompilationError,
    TaichiIndexError,
    TaichiNameError,
    TaichiTypeError,
)
from taichi_like._base.scope import PACKAGE_FOLDER
from taichi_like._frontend.translate.frame import Frame

_MOST_FRAMES_SHOWN = 12
_MOST_LINES_SHOWN = 4
_COUNTERPARTS = {
    TypeError: TaichiTypeError,
    IndexError: TaichiIndexError,
    NameError: TaichiNameError,
}
_EXPR = "taichi_like._core.Expr"
# Python's and NumPy's messages that would tell a kernel's author nothing.
_EXPLANATIONS = {
    f"'{_EXPR}' object cannot be interpreted as an integer": "this needs an integer that is known "
    "while compiling, not a run-time value: use a Python constant or a ti.template() argument",
    f"'{_EXPR}' does not support ufuncs": "NumPy cannot compute with a run-time value: use ti's "
    "own function, such as ti.sqrt for np.sqrt",
    "super(): __class__ cell not found": "in a kernel or a func, super() needs its arguments: "
    "write super(TheClass, self)",
}


def located(error: Exception) -> Exception:
    """Returns a new error whose message shows the chain of calls from the kernel to the cause."""
    places: dict[Any, Any] = {}
    for python_frame, line in traceback.walk_tb(error.__traceback__):
        if python_frame.f_globals is vars(functools):
            continue  # it runs our cached properties
        if not python_frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
            places[python_frame] = line  # the user's plain Python, called by the kernel
            continue
        frame, node = python_frame.f_locals.get("frame"), python_frame.f_locals.get("node")
        if isinstance(frame, Frame) and isinstance(node, ast.stmt | ast.expr):
            places[frame] = node
    if not places and isinstance(error, USER_ERRORS):
        return type(error)(*error.args)
    chain = list(places.items())
    half = _MOST_FRAMES_SHOWN // 2
    parts = [_show(*place) for place in chain[:half]]
    if len(chain) > _MOST_FRAMES_SHOWN:
        parts.append(f"  ... {len(chain) - _MOST_FRAMES_SHOWN} more calls ...")
    parts += [_show(*place) for place in chain[half:][-half:]]
    kind, cause = _classify(error)
    return kind("\n".join(["", *parts, cause]))


def _classify(error: Exception) -> tuple[type[Exception], str]:
    if isinstance(error, (*USER_ERRORS, InternalCompilerError)):
        return type(error), str(error)
    if isinstance(error, RecursionError):
        return TaichiCompilationError, (
            "calls pass Python's recursion limit: funcs are inlined, so a recursion must end while "
            "compiling. Test its depth with ti.static on a ti.template() argument, or use a loop. "
            "If it does end, raise the limit with sys.setrecursionlimit"
        )
    kind = _COUNTERPARTS.get(type(error), TaichiCompilationError)
    cause = str(error)
    for words, explanation in _EXPLANATIONS.items():
        if words in cause:
            return kind, explanation
    return kind, f"{type(error).__name__}: {cause.replace(_EXPR, 'run-time value')}"


def _show(frame: Any, node: Any) -> str:
    if not isinstance(frame, Frame):
        code = frame.f_code
        text = linecache.getline(code.co_filename, node).strip()
        return f'File "{code.co_filename}", line {node}, in {code.co_name}:\n    {text}'
    source = frame.source
    first = node.lineno + source.line_shift
    has_body = isinstance(node, ast.stmt) and hasattr(node, "body")
    count = 1 if has_body else node.end_lineno - node.lineno + 1
    lines = [line.rstrip() for line in source.lines[first - 1 :][: min(count, _MOST_LINES_SHOWN)]]
    margin = min(len(line) - len(line.lstrip()) for line in lines if line)
    shown = [f'File "{source.file}", line {first}, in {source.name}:']
    for number, line in enumerate(lines, node.lineno):
        encoded = line.encode()  # the parser's columns count bytes
        begin = node.col_offset if number == node.lineno else len(line) - len(line.lstrip())
        end = node.end_col_offset if number == node.end_lineno else len(encoded)
        before, marked = (len(part.decode()) for part in (encoded[:begin], encoded[begin:end]))
        shown += [f"    {line[margin:]}", f"    {' ' * (before - margin)}{'^' * marked}"]
    return "\n".join(shown)
