"""The variables of enclosing functions that postponed annotations name.

Python keeps no cell for a variable that only such annotations use, so its value is read from the
running frames when the function is decorated.
"""

import __future__

import ast
import contextlib
import inspect
import symtable
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from taichi_like._base.errors import TaichiSyntaxError
from taichi_like._frontend.source import Source

_LOST = object()  # an enclosing function has the variable, but no frame holds its value


def signature_scope(function: Any) -> dict[str, Any]:
    """The local names that the signature's annotations use. Call it when decorating."""
    texts = [text for text in function.__annotations__.values() if isinstance(text, str)]
    names = {name for text in texts for name in _names_in(ast.parse(text, mode="eval"))}
    return _enclosing_values(function, names, sees_class=True) if names else {}


def keep_body_scope(function: Any, source: Source) -> None:
    """Does the same for the annotations of variables, and keeps them for `body_scope`."""
    code = function.__code__
    postpones = sys.version_info >= (3, 14) or code.co_flags & __future__.annotations.compiler_flag
    if not (postpones and code.co_flags & inspect.CO_NESTED) or body_scope(function):
        return
    with contextlib.suppress(TaichiSyntaxError):  # the first call reports a missing source
        names = {name for node in source.variable_annotations for name in _names_in(node)}
        if names := names - {*code.co_freevars, *code.co_varnames}:
            function._body_scope = _enclosing_values(function, names, sees_class=False)


def body_scope(function: Any) -> dict[str, Any]:
    """What `keep_body_scope` has found."""
    return getattr(function, "_body_scope", {})


def values_for(annotation: ast.AST, scope: dict[str, Any]) -> dict[str, Any]:
    """The part of a scope that an annotation uses."""
    values = {name: scope[name] for name in _names_in(annotation) if name in scope}
    for name, value in values.items():
        if value is _LOST:
            raise TaichiSyntaxError(
                f"'{name}' belongs to an enclosing function, and Python does not keep it for an "
                "annotation: assign it above the decorator, in the function that holds the `def`"
            )
    return values


def _names_in(node: ast.AST) -> Iterator[str]:
    return (part.id for part in ast.walk(node) if type(part) is ast.Name)


def _enclosing_values(function: Any, names: set[str], sees_class: bool) -> dict[str, Any]:
    found: dict[str, Any] = {}
    code = function.__code__
    is_nested = code.co_flags & inspect.CO_NESTED
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if any(constant is code for constant in frame.f_code.co_consts):
            code = frame.f_code
            own: Iterable[str] = ()
            if code.co_flags & inspect.CO_OPTIMIZED:  # a function, not a class or a module
                own = code.co_varnames + code.co_cellvars + code.co_freevars
                is_nested = code.co_flags & inspect.CO_NESTED
            elif sees_class and frame.f_locals is not frame.f_globals:
                own = frame.f_locals
            sees_class = False
            for name in names.intersection(own):
                found.setdefault(name, frame.f_locals.get(name, _LOST))
        frame = frame.f_back
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in names and name not in found:
            with contextlib.suppress(ValueError):  # it is empty
                found[name] = cell.cell_contents
    if is_nested and names - found.keys():  # some enclosing function has returned
        return dict.fromkeys(names & _enclosing_variables(function), _LOST) | found
    return found


def _enclosing_variables(function: Any) -> set[str]:
    """The variables of the functions around it, by its source."""
    source, line = Source.of(function), function.__code__.co_firstlineno
    table = symtable.symtable("".join(source.lines), source.file, "exec")
    variables: set[str] = set()
    for name in function.__qualname__.replace(".<locals>", "").split(".")[:-1]:
        above = [t for t in table.get_children() if t.get_name() == name and t.get_lineno() < line]
        table = above[-1] if above else table
        if isinstance(table, symtable.Function):
            variables.update(table.get_locals())
    return variables
