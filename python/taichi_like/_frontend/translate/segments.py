"""Translates the statements that arrange a kernel's top-level loops: `do_while`, and sections.

Each handler must name its parameters `frame` and `node`: diagnostics.py looks for them.
"""

import ast
from collections.abc import Callable
from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._frontend.source import exits_of
from taichi_like._frontend.translate.expressions import name_of, peek
from taichi_like._frontend.translate.frame import Frame
from taichi_like._storage.field import Indexable
from taichi_like._values.segments import Block, do_while

Execute = Callable[[Frame, list[ast.stmt]], Any]


def is_do_while(frame: Frame, test: ast.expr) -> bool:
    """Whether the test of a `while` is a call of `do_while`, under any of its names."""
    if type(test) is not ast.Call:
        return False
    callee = test.func
    is_named = type(callee) is ast.Attribute and callee.attr.endswith("do_while")
    return (is_named or type(callee) is ast.Name) and peek(frame, callee) is do_while


def repeat(frame: Frame, node: Any, execute: Execute) -> None:
    """Translates `while do_while(flag):`."""
    _require_top_level(frame, node, "a do_while loop")
    if len(node.test.args) != 1 or node.test.keywords:
        raise TaichiSyntaxError("do_while takes one flag, by position")
    _core.begin_repeat()
    frame.regions.append(frame.region("loop"))
    execute(frame, node.body)
    frame.locate(node.lineno)
    flag = peek(frame, node.test.args[0])
    frame.regions.pop()
    if isinstance(flag, Indexable):
        if flag._extents():
            raise TaichiTypeError("the flag of do_while must have no axes: make it with shape=()")
        flag = flag._place(None, name_of(node.test.args[0]))
    condition = _core.value(frame.translation.reads.expanded(flag))
    if condition._shape:
        raise TaichiTypeError(f"the flag of do_while is a scalar, not {condition!r}")
    _core.end_repeat(condition)


def enter_block(frame: Frame, node: ast.With, execute: Execute) -> None:
    """Translates `with parallel():` or `with parallel_context():`."""
    item, translation = node.items[0], frame.translation
    block = peek(frame, item.context_expr) if type(item.context_expr) is ast.Call else None
    if not isinstance(block, Block) or len(node.items) > 1 or item.optional_vars:
        raise TaichiSyntaxError(
            "a kernel cannot hold this kind of statement (With), except for one "
            "ti.graph.parallel() or ti.graph.parallel_context(), with no `as`"
        )
    _require_top_level(frame, node, "a parallel section")
    is_section = block is Block.SECTION
    (_core.begin_section if is_section else _core.join_sections)()
    translation.open_sections += is_section
    execute(frame, node.body)
    translation.open_sections -= is_section
    (_core.end_section if is_section else _core.join_sections)()


def _require_top_level(frame: Frame, node: Any, what: str) -> None:
    if not _core.at_top_level() or frame.translation.open_sections:
        raise TaichiSyntaxError(
            f"{what} cannot stand in a run-time loop or branch, or in a parallel section: move it "
            "to the top level of the kernel, or into a do_while loop"
        )
    if exits_of(node.body):
        raise TaichiSyntaxError(
            f"`break`, `continue` and `return` cannot leave {what}: use a flag, and test it in "
            "the loops"
        )
