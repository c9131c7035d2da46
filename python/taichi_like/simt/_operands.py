"""The check and the conversions that all SIMT operations share. Each operand travels as 32 bits."""

from typing import Any

from taichi_like import _core
from taichi_like._base.errors import TaichiTypeError, UnsupportedFeatureError
from taichi_like._base.runtime import current_context
from taichi_like._base.scope import current, require_kernel_scope
from taichi_like._values.dtypes import (
    INTEGERS,
    cast_to,
    exact_value,
    holds_floats,
    i32,
    u1,
)


def _is_in_branch() -> bool:
    frame = current.translation.frame
    while frame is not None and all(region.kind != "branch" for region in frame.regions):
        frame = frame.caller
    return frame is not None


def require_cuda(name: str, may_be_dead: bool = True) -> None:
    """Raises unless a kernel is being translated for CUDA, or the compiler can decide later."""
    require_kernel_scope(name)
    if current_context().arch != "cuda" and not (may_be_dead and _is_in_branch()):
        raise UnsupportedFeatureError(
            f"{name} needs CUDA, and this kernel is for the CPU: call ti.init(ti.cuda), or put "
            "this code under `if ti.static(ti.cfg.arch == ti.cuda)`"
        )


def truth(predicate: Any) -> _core.Expr:
    """1 where it is not zero, else 0."""
    return cast_to(cast_to(predicate, u1), i32)


def word(value: Any) -> _core.Expr:
    """The low 32 bits of an integer, so that a mask may be written 0xFFFFFFFF."""
    if isinstance(value, INTEGERS):
        return exact_value((int(value) + 2**31) % 2**32 - 2**31, i32)
    operand = _core.value(value)
    if holds_floats(operand):
        raise TaichiTypeError(f"this takes an integer, not {operand!r}: convert it with int()")
    return cast_to(operand, i32)
