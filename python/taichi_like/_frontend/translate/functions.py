"""Translates a whole kernel, and inlines the funcs that it calls."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._base.scope import current
from taichi_like._frontend.annotations import (
    NdarrayType,
    Record,
    RefType,
    Template,
    TensorType,
    is_value_type,
)
from taichi_like._frontend.guards.reads import Reads
from taichi_like._frontend.parameters import Parameter, Passing
from taichi_like._frontend.source import Source
from taichi_like._frontend.translate.diagnostics import located
from taichi_like._frontend.translate.formula_calls import call_formula
from taichi_like._frontend.translate.frame import (
    Exit,
    Frame,
    Translation,
    copy_to_variables,
    leaves_of,
)
from taichi_like._frontend.translate.members import follow_annotations
from taichi_like._frontend.translate.replays import translate_or_replay
from taichi_like._frontend.translate.returns import EarlyReturns
from taichi_like._frontend.translate.statements import execute
from taichi_like._frontend.translate.widening import Types
from taichi_like._storage.ndarray import ArrayArgument, Ndarray
from taichi_like._values.dtypes import NUMBERS, cast_to, is_dtype
from taichi_like._values.expr import add_methods
from taichi_like._values.matrix_types import MatrixType
from taichi_like._values.struct import Struct
from taichi_like._values.varying import present

add_methods()


def translate_kernel(
    context: _core.Context,
    function: Callable[..., Any],
    source: Source,
    parameters: Sequence[Parameter],
    args: Sequence[Any],
    result_type: Any,
    reads: Reads,
    types: Types,
) -> tuple[_core.Kernel, Translation]:
    """Builds the kernel for these arguments, and has `reads` guard what it takes from Python."""
    _core.begin_kernel(context, source.name)
    _core.assume_types(types)
    translation = current.translation = Translation(source.name, context, reads, call_formula)
    try:
        _translate_body(Frame(translation, function, source, result_type), parameters, args)
        translation.warnings = list(dict.fromkeys(_core.warnings()))
        translation.wanted_types = _core.wanted_types()
        return _core.finish_kernel(), translation
    except Exception as error:
        failure = located(error)
    finally:
        current.translation = None
        translation.release()
        _core.end_kernel()
    raise failure


def _translate_body(frame: Frame, parameters: Sequence[Parameter], args: Sequence[Any]) -> None:
    frame.translation.reads.root(frame.function, owner=frame.function)
    for position, (parameter, argument) in enumerate(zip(parameters, args, strict=True)):
        name, value = parameter.name, parameter.declare(argument)
        if parameter.is_template(argument):
            frame.translation.reads.argument(position, value, name)
        if type(parameter.annotation) is Record:
            follow_annotations(frame, value)
        if hasattr(type(value), "_guard"):  # a sparse matrix's builder
            value._guard(frame.translation.reads, position, argument)
        if parameter.passing is Passing.STRUCT and not frame.source.is_constant(name):
            value = copy_to_variables(value)  # as in Taichi, its members can be changed
        if parameter.passing is Passing.COMPOUND and frame.source.is_assigned_in_part(name):
            value = copy_to_variables(value)
        frame.bind(name, value)
    node = frame.source.tree
    frame.locate(node.lineno)
    execute(frame, node.body)
    if frame.result_type is not None:
        if frame.result is None:
            raise TaichiSyntaxError("the kernel has a return annotation, but returns nothing")
        _core.set_results(leaves_of(frame.result))


def inline_func(
    function: Callable[..., Any],
    source: Source,
    parameters: dict[str, Any],
    args: Sequence[Any],
    result_type: Any,
) -> Any:
    """Translates one call of a func in place, and gives its result."""
    frame = Frame(current.translation, function, source, result_type)
    for (name, annotation), argument in zip(parameters.items(), args, strict=True):
        pass_argument(frame, name, annotation, argument)
    result = translate_or_replay(frame, functools.partial(_inline_body, frame, source.tree))
    frame.leave()
    return result


def _inline_body(frame: Frame, node: Any) -> Any:
    early = frame.early_returns = EarlyReturns() if frame.source.returns_early else None
    always_returns = execute(frame, node.body) is Exit.RETURN
    if not always_returns and (is_value_type(frame.result_type) or (early and early.has_value)):
        raise TaichiSyntaxError(
            f"{frame.source.name} can reach its end without returning a value: add a last 'return'"
        )
    if early is None:
        return frame.result
    result = early.finish()
    return result if early.is_used else frame.result


def pass_argument(frame: Frame, name: str, annotation: Any, argument: Any) -> None:
    """Gives a func's parameter its copy of the argument, or its reference to it."""
    if type(argument) is not _core.Expr and not isinstance(annotation, Template):
        argument = frame.translation.reads.expanded(argument)
    if annotation is None:
        frame.declare(name, argument)
    elif isinstance(annotation, Template | RefType):
        if type(annotation) is Record:
            follow_annotations(frame, argument)
        argument = _core.rounded(argument)  # no sum in the func fuses with the caller's product
        frame.bind(name, copy_to_variables(argument) if _is_temporary(argument) else argument)
    elif is_dtype(annotation):
        value = cast_to(argument, annotation)
        if isinstance(present(argument), NUMBERS) and frame.source.is_constant(name):
            frame.bind_constant(name, value, argument)
        else:
            frame.bind(name, _core.variable(value))
    elif isinstance(annotation, MatrixType):
        value = _core.value(argument)
        if not annotation._matches(value._shape):
            _refuse(frame, name, f"takes {annotation}, not {value!r}", TaichiSyntaxError)
        frame.declare(name, value)
    elif isinstance(annotation, NdarrayType):
        if type(annotation) is not TensorType and not isinstance(argument, annotation._templates):
            _check_array(frame, name, annotation, argument)
        frame.bind(name, argument)
    else:
        frame.declare(name, argument)


def _check_array(frame: Frame, name: str, annotation: NdarrayType, argument: Any) -> None:
    if not isinstance(argument, ArrayArgument | Ndarray):
        _refuse(frame, name, f"takes an ndarray or an array parameter, not {argument!r}")
    rank = len(argument.shape) if isinstance(argument, Ndarray) else argument._rank
    if reason := annotation._mismatch(argument.dtype, rank, argument.element_shape):
        _refuse(frame, name, reason)


def _is_temporary(argument: Any) -> bool:
    """Whether it is a struct that no variable holds, which a method may still want to change."""
    first = next(iter(leaves_of(argument)), None) if isinstance(argument, Struct) else None
    if type(first) is not _core.Expr:
        return False
    try:
        _core.variable_number(first)
    except TaichiSyntaxError:
        return True
    return False


def _refuse(frame: Frame, name: str, reason: str, kind: type = TaichiTypeError) -> None:
    raise kind(f"the parameter '{name}' of {frame.source.name} {reason}")
