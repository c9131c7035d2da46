"""The log level, which is global. Messages go through Python's logger "taichi_like"."""

import logging
import os

from taichi_like._base.errors import BadValueError

TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL = "trace", "debug", "info", "warn", "error", "critical"

LEVELS = (TRACE, DEBUG, INFO, WARN, ERROR, CRITICAL)

_SEVERITIES = {
    TRACE: logging.NOTSET,
    DEBUG: logging.DEBUG,
    INFO: logging.INFO,
    WARN: logging.WARNING,
    ERROR: logging.ERROR,
    CRITICAL: logging.CRITICAL,
    "off": logging.CRITICAL + 1,
}
_least_shown = logging.INFO


def _severity(level: str, origin: str = "the log level ") -> int:
    name = str(level).strip().lower()
    name = WARN if name == "warning" else name  # as Python's logging spells it
    if name not in _SEVERITIES:
        raise BadValueError(f"{origin}{level!r} is not one of {', '.join(_SEVERITIES)}")
    return _SEVERITIES[name]


def level_from_environment() -> str | None:
    """The level that TI_LOG_LEVEL names, unless it is unset or blank."""
    level = os.getenv("TI_LOG_LEVEL", "").strip()
    if level:
        _severity(level, "TI_LOG_LEVEL=")
    return level or None


def set_logging_level(level: str) -> None:
    """Hides the package's messages below a level, until the next `ti.init`.

    Args:
        level: `ti.TRACE`, `ti.DEBUG`, `ti.INFO`, `ti.WARN`, `ti.ERROR` or `ti.CRITICAL`.

    Raises:
        ValueError: The level is none of those.
    """
    global _least_shown
    _least_shown = _severity(level)


def is_logging_effective(level: str) -> bool:
    """Returns whether messages of this level, such as `ti.WARN`, are shown."""
    return _severity(level) >= _least_shown


def current_level() -> str:
    """The least level that is shown."""
    return next(level for level, severity in _SEVERITIES.items() if severity == _least_shown)


# A filter leaves the logger's own level and handlers to the program.
logging.getLogger("taichi_like").addFilter(lambda record: record.levelno >= _least_shown)
