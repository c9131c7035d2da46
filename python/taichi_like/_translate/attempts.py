"""Translates a kernel again where that lets changing numbers become arguments."""

from collections.abc import Callable

from taichi_like import _core
from taichi_like._errors import TaichiCompilationError
from taichi_like._translate.frame import Translation
from taichi_like._translate.guards import LostArgumentError, Step
from taichi_like._translate.history import Freedom, History
from taichi_like._translate.reads import Reads

Translate = Callable[[Reads], tuple[_core.Kernel, Translation]]
Guarded = tuple[_core.Kernel, Translation, list[Step]]


def translate_with_guards(translate: Translate, history: History) -> Guarded:
    """The kernel, its translation, and the guards under which a launch may use it."""
    guarded = _with_most_freedom(translate, history)
    translation = guarded[1]
    sizes = tuple(storage.nbytes for storage in translation.grids)
    if history.learn(sizes, translation.reads.fixed):
        return _with_most_freedom(translate, history)
    return guarded


def _with_most_freedom(translate: Translate, history: History) -> Guarded:
    """A number that was copied to a variable may yet turn out to be needed while compiling."""
    freedom = Freedom.ALL
    while True:
        reads = Reads(history, freedom)
        try:
            return (*translate(reads), reads.finish())
        except (TaichiCompilationError, LostArgumentError):
            if not reads.has_varying:
                raise
        finally:
            reads.close()
        freedom = Freedom(freedom - 1)
