"""Translates the header of a run-time `for`: its iteration space and its index variables."""

import ast
from typing import Any

from taichi_like import _core
from taichi_like._base import loop_names
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._frontend.translate.expressions import calls, name_of, peek, peek_all
from taichi_like._frontend.translate.frame import Frame
from taichi_like._storage.field import Indexable
from taichi_like._storage.snode import SNode
from taichi_like._values.dtypes import as_dtype, cast_to, i64
from taichi_like._values.iteration import Grouped, LoopNest, NdRange


def begin_for(frame: Frame, node: ast.For) -> _core.Loop | LoopNest:
    """Opens the loop and binds its indices in the current scope."""
    names = _names(node.target)
    # A func in the bounds may hold a loop, which must not take this one's options.
    translation, file = frame.translation, frame.source.file
    options = translation.take_loop_options()
    if label := translation.next_loop_name:
        loop_names.note(translation.name, file, node.lineno + frame.source.line_shift, label)
        translation.next_loop_name = ""
    loop, index, source = _begin(frame, node.iter, options)
    is_grouped = isinstance(source, Grouped)
    indices = [index] if is_grouped or not index._shape else list(index)
    if len(names) != len(indices):
        hint = "" if is_grouped or not index._shape else ": name each axis, or use ti.grouped"
        raise TaichiSyntaxError(
            f"this loop gives {len(indices)} value(s) in each iteration, not {len(names)}{hint}"
        )
    # As in Taichi, only an ndrange's indices may hide other variables.
    may_hide = isinstance(source.source if is_grouped else source, NdRange)
    for name, value in zip(names, indices, strict=True):
        if name != "_" and (names.count(name) > 1 or (name in frame.names and not may_hide)):
            raise TaichiSyntaxError(f"the name '{name}' is in use: give the loop's index another")
        if frame.source.is_assigned(name):
            frame.declare(name, value)
        else:
            frame.bind(name, value)
    return loop


def _names(target: Any) -> list[str]:
    targets: list[Any] = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    if not all(type(item) is ast.Name for item in targets):
        raise TaichiSyntaxError("the indices of a loop must be plain names")
    return [item.id for item in targets]


def _begin(frame: Frame, node: Any, options: tuple[bool, int, int]) -> tuple[Any, _core.Expr, Any]:
    """The open loop, its index, and what it runs over unless that is a range."""
    range_options = (True, 0, 0) if frame.translation.serial_branches else options
    if calls(frame, node, range):
        args = frame.translation.reads.expanded(peek_all(frame, node.args))
        if not 1 <= len(args) <= 3 or node.keywords:
            raise TaichiSyntaxError("range takes an end; a begin and an end; or those and a step")
        bounds = (0, args[0], 1) if len(args) == 1 else (*args, 1)[:3]
        loop = _core.begin_range(bounds, *range_options)
        return loop, loop.index, None
    source = frame.translation.reads.for_kernel(peek(frame, node))
    is_grouped = isinstance(source, Grouped)
    domain = source.source if is_grouped else source
    is_range = isinstance(domain, NdRange | range)
    loop = _begin_over(domain, is_grouped, node, range_options if is_range else options)
    index = domain.in_own_order(loop.index) if isinstance(domain, NdRange) else loop.index
    # As in Taichi, the separate indices of an ndrange follow default_ip, and no others do.
    is_wide = isinstance(source, NdRange) and as_dtype(int) is i64
    return loop, cast_to(index, i64) if is_wide else index, source


def _begin_over(source: Any, is_grouped: bool, node: Any, options: tuple[bool, int, int]) -> Any:
    if isinstance(source, LoopNest) and not is_grouped:
        source.begin()
        return source
    if isinstance(source, Indexable):
        source = source._domain()
    if isinstance(source, SNode) and (native := source._native()):
        return native.begin_cells(source._offset, *options)
    if isinstance(source, SNode):
        lowest = source._lowest_index()
        source = NdRange(tuple((a, a + n) for a, n in zip(lowest, source.shape, strict=True)))
    if isinstance(source, NdRange):
        return _core.begin_ndrange(source.bounds, *options)
    if isinstance(source, Indexable):
        named = node.args[0] if type(node) is ast.Call and node.args else node
        return _core.begin_elements(source._grid(name_of(named)), *options)
    if isinstance(source, range) and not is_grouped:
        return _core.begin_range((source.start, source.stop, source.step), *options)
    if hasattr(type(source), "__dlpack__"):
        raise TaichiTypeError(
            f"a loop runs over another library's {type(source).__name__} only if that is passed to "
            "the kernel: make it a parameter or a dataclass's member, or copy it into a ti.ndarray"
        )
    raise TaichiTypeError(
        f"a loop runs over a range, an ndrange, a field or an array, not {source!r}: to unroll a "
        "loop over Python values, write ti.static(...) around them"
    )
