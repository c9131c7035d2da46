"""Retries a kernel's translation, to turn changing numbers into arguments or to widen variables."""

import warnings
from collections.abc import Callable

from taichi_like import _core
from taichi_like._base import logging
from taichi_like._base.errors import TaichiCompilationError
from taichi_like._frontend.guards.history import Freedom, History
from taichi_like._frontend.guards.reads import Reads
from taichi_like._frontend.guards.steps import LostArgumentError, Step
from taichi_like._frontend.translate.frame import Translation
from taichi_like._frontend.translate.widening import Types, with_wide_variables

Translate = Callable[[Reads, Types], tuple[_core.Kernel, Translation]]
Guarded = tuple[_core.Kernel, Translation, list[Step]]


def translate_with_guards(translate: Translate, history: History) -> Guarded:
    """The kernel, its translation, and the guards under which a launch may use it."""

    def attempt(types: Types) -> tuple[Guarded, Types]:
        guarded = _with_most_freedom(translate, history, types)
        return guarded, guarded[1].wanted_types

    guarded = with_wide_variables(attempt)
    translation = guarded[1]
    sizes = tuple(storage.nbytes for storage in translation.grids)
    if history.learn(sizes, translation.reads.fixed):
        guarded = with_wide_variables(attempt)
    if logging.is_logging_effective(logging.WARN):
        for message, file, line in guarded[1].warnings:
            warnings.warn_explicit(message, SyntaxWarning, file, line)
    return guarded


def _with_most_freedom(translate: Translate, history: History, types: Types) -> Guarded:
    """Translates with as many hidden arguments as possible, and with fewer if that fails."""
    freedom = Freedom.ALL
    while True:
        reads = Reads(history, freedom)
        try:
            return (*translate(reads, types), reads.finish())
        except (TaichiCompilationError, LostArgumentError):
            if not reads.used_freedom or freedom is Freedom.NONE:
                raise
        finally:
            reads.close()
        freedom = Freedom(freedom - 1)
