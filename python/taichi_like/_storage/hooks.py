"""Where a library that builds on this package can take part in the use of storage."""

from collections.abc import Callable
from typing import Any

# Each runs between the making of a field and its first use, whether by Python or by a kernel.
before_first_use: list[Callable[[], None]] = []
# The last of these, if there is any, does the work of `from_numpy`, `from_torch` and `copy_from`.
# It is given the target and the source.
copiers: list[Callable[[Any, Any], None]] = []

_is_due = False


def note_new_field() -> bool:
    """Returns whether `run_due` must be called before the field is used."""
    global _is_due
    _is_due = bool(before_first_use)
    return _is_due


def run_due() -> None:
    """Runs the hooks, if a field has been made since they last ran."""
    global _is_due
    if _is_due:
        _is_due = False
        for hook in before_first_use:
            hook()
