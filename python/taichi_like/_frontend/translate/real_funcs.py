"""Calls of a `ti.real_func`. Its body is translated once for each set of template arguments.

The first call opens an IR function. A recursive call, and any later one, is a call of that.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._base.scope import current
from taichi_like._core import Expr
from taichi_like._frontend.annotations import RefType, is_value_type, tuple_members
from taichi_like._frontend.results import check_result_type, conform_result
from taichi_like._frontend.source import Source
from taichi_like._frontend.translate.frame import Exit, Frame, leaves_of, map_leaves
from taichi_like._frontend.translate.functions import pass_argument
from taichi_like._frontend.translate.returns import EarlyReturns
from taichi_like._frontend.translate.statements import execute
from taichi_like._values.dtypes import NUMBERS, as_dtype
from taichi_like._values.matrix_types import MatrixType
from taichi_like._values.struct import StructType, make_struct


@dataclasses.dataclass
class _Instance:
    """A real func, translated for one set of compile-time arguments."""

    function: Callable[..., Any]
    fixed: dict[str, Any]  # the arguments that its body was translated for
    parameters: list["_Kind"]
    native: _core.Function


def call_real_func(
    function: Callable[..., Any],
    source: Source,
    parameters: dict[str, Any],
    args: Sequence[Any],
    result_type: Any,
) -> Any:
    """Translates one call, and gives its result."""
    translation = current.translation
    if result_type is not None:
        check_result_type(source.name, result_type)
    passed, fixed, references = {}, {}, {}
    for (name, annotation), argument in zip(parameters.items(), args, strict=True):
        title = f"the parameter '{name}' of {source.name}"
        if is_value_type(annotation):
            argument = translation.reads.expanded(argument)
        else:  # a recursion compares it with an earlier call's
            argument = translation.reads.for_kernel(argument)
        if isinstance(annotation, RefType):
            references[name] = _checked_reference(title, annotation, argument)
        elif is_value_type(annotation):
            passed[name] = _converted(title, annotation, argument)
        else:
            fixed[name] = argument

    # A reference is copied in and back out where that cannot be noticed. Any other is bound
    # directly to the caller's place, so that the body serves that place alone.
    open_calls = [call for call in translation.open_calls if call.function is function]
    direct = fixed | references
    if any(_is_same(call.fixed, direct) for call in open_calls) or not (
        open_calls or _are_private(references, fixed)
    ):
        fixed, references = direct, {}
    _require_copyable(source.name, references)
    passed.update(references)

    arguments = [_core.value(leaf) for leaf in leaves_of(passed)]
    kinds = [*map(_Kind.of, arguments)]
    ended = [call for call in translation.real_funcs.get(function, ()) if call.parameters == kinds]
    again = next((call for call in open_calls + ended if _is_same(call.fixed, fixed)), None)
    if again:
        results = leaves_of([_kinds_in(result_type), map_leaves(_Kind.of, references)])
        values = again.native.call(arguments, [(kind.dtype, kind.shape) for kind in results])
    else:
        call = _Instance(function, fixed, kinds, _core.begin_function(arguments))
        inputs = _refilled(passed, call.native.parameters)
        frame = Frame(translation, function, source, result_type)
        for name, annotation in parameters.items():
            if name in fixed:
                pass_argument(frame, name, annotation, fixed[name])
            else:
                frame.declare(name, inputs[name])
        result = _translate_body(frame, source.tree, call)
        values = _core.end_function(leaves_of([result, [frame.names[n] for n in references]]))
        # Code that never runs is translated leniently.
        if not translation.ruled_out and call.native.is_self_contained():
            translation.real_funcs.setdefault(function, []).append(call)
    result, updated = _refilled([_kinds_in(result_type), references], values)
    for place, value in zip(leaves_of(references), leaves_of(updated), strict=True):
        _core.store(place, value)
    return None if result_type is None else result


def _translate_body(frame: Frame, node: Any, call: _Instance) -> Any:
    frame.translation.open_calls.append(call)
    frame.is_real = True
    early = frame.early_returns = EarlyReturns()
    leaves = execute(frame, node.body)
    results = early.finish()
    if frame.result_type is not None and leaves is not Exit.RETURN and not early.is_used:
        raise TaichiSyntaxError(f"{frame.source.name} has a return annotation, but returns nothing")
    frame.translation.open_calls.pop()
    frame.leave()
    if frame.result_type is None:
        return ()
    return results if early.is_used else frame.result


@dataclasses.dataclass
class _Kind:
    """The type and shape of one result."""

    dtype: int
    shape: tuple[int, ...]

    @classmethod
    def of(cls, value: Expr) -> "_Kind":
        return cls(value._type, value._shape)


def _kinds_in(annotation: Any) -> Any:
    """The annotated result, with a _Kind for each of its scalars, vectors and matrices."""
    if annotation is None:
        return ()
    if (members := tuple_members(annotation)) is not None:
        return tuple(map(_kinds_in, members))
    if isinstance(annotation, StructType):
        return make_struct({n: _kinds_in(t) for n, t in annotation.members.items()}, annotation)
    if isinstance(annotation, MatrixType):
        return _Kind(annotation.dtype._code, annotation.get_shape())
    return _Kind(as_dtype(annotation)._code, ())


def _refilled(pattern: Any, values: Sequence[Expr]) -> Any:
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), pattern)


def _is_same(first: Any, second: Any) -> bool:
    """Whether two compile-time arguments give the same code."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, dict):
        return list(first) == list(second) and _is_same([*first.values()], [*second.values()])
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_is_same, first, second))
    return isinstance(first, (str, *NUMBERS)) and repr(first) == repr(second)  # as 0.0 == -0.0


def _converted(title: str, annotation: Any, argument: Any) -> Any:
    try:
        return conform_result(annotation, argument)
    except TaichiTypeError:
        raise TaichiTypeError(f"{title} takes {annotation}, not {argument!r}") from None


def _checked_reference(title: str, annotation: RefType, argument: Any) -> Any:
    places = leaves_of(argument)
    wanted = leaves_of(_kinds_in(annotation.dtype))
    if not all(type(place) is Expr for place in places) or [*map(_Kind.of, places)] != wanted:
        raise TaichiTypeError(f"{title} takes a variable of {annotation.dtype}, not {argument!r}")
    return argument


def _are_private(references: dict[str, Any], fixed: dict[str, Any]) -> bool:
    """Whether each reference is a variable that no other thread, and no other argument, reaches."""
    places = leaves_of(references)
    return not places or (
        all(map(_core.is_private_variable, places))
        and len({*map(_core.variable_number, places)}) == len(places)
        and not any(type(leaf) is Expr for leaf in leaves_of(fixed))
    )


def _require_copyable(name: str, references: dict[str, Any]) -> None:
    """Copying in and out acts like a reference only for variables that nothing else reaches."""
    variables = [_core.variable_number(place) for place in leaves_of(references)]
    if None in variables or len(set(variables)) != len(variables):
        raise TaichiSyntaxError(
            f"when {name} calls itself with new ti.ref arguments, each must be a variable of its "
            "own: copy elements of fields, and parts of one vector, to variables first"
        )
