"""Translates statements, including branches and loops.

Each handler must name its parameters `frame` and `node`: diagnostics.py looks for them.
"""

import ast
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._core import Expr
from taichi_like._frontend.annotations import is_value_type, unaliased
from taichi_like._frontend.enclosing import body_scope, values_for
from taichi_like._frontend.results import cast_func_result, conform_result
from taichi_like._frontend.source import exits_of
from taichi_like._frontend.translate import segments, text
from taichi_like._frontend.translate.effects import is_consumed
from taichi_like._frontend.translate.expressions import (
    BINARY_OPERATORS,
    assign_name,
    bind_pattern,
    calls,
    evaluate,
    evaluate_data,
    evaluate_place,
    evaluate_test,
    peek,
    store,
    unpack,
)
from taichi_like._frontend.translate.frame import Exit, Frame, OpenLoop, Region, leaves_of, snapshot
from taichi_like._frontend.translate.known_tests import Decision, decide
from taichi_like._frontend.translate.loop_headers import begin_for
from taichi_like._frontend.translate.python_code import items_of
from taichi_like._values import ops
from taichi_like._values.dtypes import cast_to
from taichi_like._values.iteration import LoopNest
from taichi_like._values.matrix_types import MatrixType
from taichi_like._values.struct import Struct, StructType

_ATOMIC_UPDATES = {
    ast.Add: _core.atomic_operator("+"),
    ast.Sub: _core.atomic_operator("-"),
    ast.BitAnd: _core.atomic_operator("&"),
    ast.BitOr: _core.atomic_operator("|"),
    ast.BitXor: _core.atomic_operator("^"),
}


def execute(frame: Frame, body: list[ast.stmt]) -> Exit | None:
    """Translates a block, in a scope of its own, up to the first statement that leaves it."""
    mark = frame.open_scope()
    leaves = None
    for node in body:
        frame.locate(node.lineno)
        leaves = _HANDLERS.get(type(node), _unsupported)(frame, node)
        if leaves:
            break
    frame.close_scope(mark)
    return leaves


def _unsupported(frame: Frame, node: Any) -> None:
    if isinstance(node, ast.FunctionDef):
        raise TaichiSyntaxError("a function cannot be defined in a kernel: define it outside")
    raise TaichiSyntaxError(f"a kernel cannot hold this kind of statement ({type(node).__name__})")


def _nothing(frame: Frame, node: ast.Pass) -> None:
    pass


def _expression(frame: Frame, node: ast.Expr) -> None:
    peek(frame, node.value)


def _assign(frame: Frame, node: ast.Assign) -> None:
    value = peek(frame, node.value)
    if calls(frame, node.value, ops.static):
        for pattern in node.targets:
            for target in ast.walk(pattern):
                if type(target) is ast.Name and type(frame.names.get(target.id)) is Expr:
                    raise TaichiSyntaxError(f"the variable '{target.id}' cannot become an alias")
            bind_pattern(frame, pattern, value)
        return
    if type(value) is Expr and len(node.targets) == 1 and type(node.targets[0]) is ast.Name:
        assign_name(frame, node.targets[0].id, value)
        return
    reads = frame.translation.reads
    is_unpacked = any(isinstance(target, ast.Tuple | ast.List) for target in node.targets)
    value = items_of(frame, value) if is_unpacked and is_consumed(value) else value
    value = reads.operand(value) if is_unpacked else reads.expanded(value)
    if type(value) is np.ndarray and type(node.targets[0]) is ast.Name:
        if value.ndim and node.targets[0].id not in frame.names:
            raise TaichiTypeError(
                "a variable cannot hold a NumPy array: copy it with ti.Vector(...) or "
                "ti.Matrix(...), or name it with ti.static(...)"
            )
        value = _core.value(value)
    value = snapshot(value)
    for pattern in node.targets:
        for target, part in unpack(pattern, value):
            if type(target) is ast.Name:
                assign_name(frame, target.id, part)
            else:
                store(evaluate_place(frame, target), part)


def _assign_annotated(frame: Frame, node: ast.AnnAssign) -> None:
    mark = frame.open_scope()
    for name, kept in values_for(node.annotation, body_scope(frame.function)).items():
        frame.bind(name, kept)
    annotation = unaliased(evaluate(frame, node.annotation))
    frame.close_scope(mark)
    if not is_value_type(annotation) or type(node.target) is not ast.Name:
        raise TaichiSyntaxError(
            "only a name can be annotated, with a scalar, vector, matrix or struct type"
        )
    if isinstance(annotation, StructType):
        given = annotation() if node.value is None else evaluate_data(frame, node.value)
        return assign_name(frame, node.target.id, conform_result(annotation, given))
    value = _core.value(0 if node.value is None else evaluate_data(frame, node.value))
    if not isinstance(annotation, MatrixType):
        value = cast_to(value, annotation)
    else:
        value = conform_result(annotation, value if value._shape else annotation(value))
    name = node.target.id
    if getattr(frame.names.get(name), "_type", value._type) != value._type:
        raise TaichiSyntaxError(f"the variable '{name}' keeps its first type")
    return assign_name(frame, name, value)


def _update(frame: Frame, node: ast.AugAssign) -> None:
    target = evaluate_place(frame, node.target)
    value = evaluate_data(frame, node.value)
    if type(target) is not Expr and hasattr(target, "_accumulate"):  # a builder or a tile
        target._accumulate(type(node.op), value)
    elif atomic := _ATOMIC_UPDATES.get(type(node.op)):
        atomic(target, value)
    else:
        _core.store(target, BINARY_OPERATORS[type(node.op)](_core.value(target), value))


def _assert(frame: Frame, node: ast.Assert) -> None:
    test = _core.value(evaluate_test(frame, node.test))
    if not frame.translation.debug:
        return
    _core.begin_if(test)
    _core.begin_else()
    message = ast.unparse(node.test) if node.msg is None else evaluate(frame, node.msg)
    _core.fail(list(text.shown(message)))
    _core.end_if()


def _if(frame: Frame, node: ast.If) -> Exit | None:
    test = evaluate_test(frame, node.test)
    if calls(frame, node.test, ops.static):
        return execute(frame, node.body if test else node.orelse)
    decision = decide(frame, node.test, test)
    if decision is not None and not exits_of(node.body + node.orelse):
        _known_branch(frame, node.body if decision.holds else node.orelse, decision)
        return None
    _core.begin_if(test)
    frame.depth += 1
    region, second = frame.region("branch"), None
    first = _execute_in(frame, None if decision and decision.holds else region, node.body)
    if node.orelse:
        _core.begin_else()
        second = _execute_in(
            frame, None if decision and not decision.holds else region, node.orelse
        )
    frame.depth -= 1
    _core.end_if()
    return Exit.RETURN if first is second is Exit.RETURN else None


def _execute_in(frame: Frame, region: Region | None, body: list[ast.stmt]) -> Exit | None:
    if region is None:
        return execute(frame, body)
    frame.regions.append(region)
    leaves = execute(frame, body)
    frame.regions.pop()
    return leaves


def _known_branch(frame: Frame, body: list[ast.stmt], decision: Decision) -> None:
    """Translates only the live side of a constant `if`, so that its loops stay top-level."""
    translation = frame.translation
    translation.known_branches += 1
    translation.serial_branches += not decision.is_parallel
    _core.enter_scope()
    execute(frame, body)
    _core.leave_scope()
    translation.serial_branches -= not decision.is_parallel
    translation.known_branches -= 1


def _loop_body(frame: Frame, native: _core.Loop | LoopNest, body: list[ast.stmt]) -> OpenLoop:
    frame.depth += 1
    frame.loops.append(OpenLoop(native, frame.depth))
    _execute_in(frame, frame.region("loop"), body)
    frame.depth -= 1
    (native.end if isinstance(native, LoopNest) else _core.end_loop)()
    return frame.loops.pop()


def _for(frame: Frame, node: ast.For) -> Exit | None:
    if node.orelse:
        raise TaichiSyntaxError("a loop in a kernel cannot have an 'else'")
    if calls(frame, node.iter, ops.static):
        return _unroll(frame, node)
    if frame.translation.known_branches and ast.Break in exits_of(node.body):
        frame.translation.next_loop_is_serial = True
    mark = frame.open_scope()
    _loop_body(frame, begin_for(frame, node), node.body)
    frame.close_scope(mark)
    return None


def _unroll(frame: Frame, node: ast.For) -> Exit | None:
    items = items_of(frame, peek(frame, node.iter))
    frame.loops.append(OpenLoop(None, frame.depth))
    leaves = None
    for item in items:
        frame.translation.count_expansion()
        mark = frame.open_scope()
        bind_pattern(frame, node.target, item)
        leaves = execute(frame, node.body)
        frame.close_scope(mark)
        if leaves is Exit.BREAK or leaves is Exit.RETURN:
            break
    frame.loops.pop()
    return leaves if leaves is Exit.RETURN else None


def _while(frame: Frame, node: ast.While) -> Exit | None:
    if node.orelse:
        raise TaichiSyntaxError("a loop in a kernel cannot have an 'else'")
    if segments.is_do_while(frame, node.test):
        segments.repeat(frame, node, execute)
        return None
    mark = frame.open_scope()
    native = _core.begin_while()
    frame.regions.append(frame.region("loop"))
    test = evaluate_test(frame, node.test)
    frame.regions.pop()
    _core.begin_while_body(test)
    loop = _loop_body(frame, native, node.body)
    frame.close_scope(mark)
    is_endless = isinstance(test, int) and test != 0 and not loop.has_break
    return Exit.RETURN if is_endless and frame.caller is not None else None


def _with(frame: Frame, node: ast.With) -> None:
    segments.enter_block(frame, node, execute)


def _break_or_continue(frame: Frame, node: ast.Break | ast.Continue) -> Exit:
    loop = frame.loops[-1]
    is_break = type(node) is ast.Break
    if loop.native is not None:
        loop.has_break |= is_break
        native = loop.native
        if isinstance(native, LoopNest):
            native = native.outermost if is_break else native.innermost
        (_core.break_loop if is_break else _core.continue_loop)(native)
    elif frame.depth != loop.depth:
        raise TaichiSyntaxError(
            f"a static loop is unrolled while compiling, so a run-time branch cannot "
            f"'{'break' if is_break else 'continue'}' it: drop ti.static from the loop, or add "
            "it to the condition"
        )
    return Exit.BREAK if is_break else Exit.CONTINUE


def _require_same_struct(annotation: Any, value: Any) -> None:
    kind = value._struct_type if isinstance(value, Struct) else None
    if kind is None or not kind.members or not isinstance(annotation, StructType):
        return
    wanted, given = ([*map(repr, leaves_of(each()))] for each in (annotation, kind))
    if wanted != given:
        raise TaichiTypeError(f"the annotation promises {annotation}, not {kind}: use its cast()")


def _return(frame: Frame, node: ast.Return) -> Exit:
    if frame.caller is None and frame.depth > 0:
        raise TaichiSyntaxError(
            "a kernel cannot return from inside a run-time branch or loop: keep the result in a "
            "variable and return it at the end, or move this code to a @ti.func"
        )
    is_inlined = frame.caller is not None and not frame.is_real
    kept = frame.caller.kept_as_places if frame.caller and is_inlined else ()
    value = None if node.value is None else evaluate_place(frame, node.value, kept)
    if value is None:
        if is_value_type(frame.result_type) or (frame.result_type is not None and not is_inlined):
            raise TaichiTypeError(f"the annotation promises {frame.result_type}, not None")
    elif is_inlined:
        value = cast_func_result(frame.result_type, value)
    elif frame.result_type is None:
        raise TaichiSyntaxError(
            f"{frame.source.name} returns a value, so it needs an annotation, as in `-> float`"
        )
    else:
        _require_same_struct(frame.result_type, value)
        value = conform_result(frame.result_type, value)
    early = frame.early_returns
    if frame.depth > 0 or (early and early.is_used):
        if frame.regions and not early.is_used:  # the rest of the func may not run
            frame.regions.insert(0, dataclasses.replace(frame.region("return"), mark=0))
        early.add(value, leaves_block=frame.depth > 0)
    else:
        frame.result = value if isinstance(value, kept) else snapshot(value)
    return Exit.RETURN


_HANDLERS: dict[type, Callable[[Frame, Any], Exit | None]] = {
    ast.Pass: _nothing,
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _assign_annotated,
    ast.AugAssign: _update,
    ast.Assert: _assert,
    ast.If: _if,
    ast.For: _for,
    ast.While: _while,
    ast.With: _with,
    ast.Break: _break_or_continue,
    ast.Continue: _break_or_continue,
    ast.Return: _return,
}
