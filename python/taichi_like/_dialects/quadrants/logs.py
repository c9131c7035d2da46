"""`quadrants._logging`. Our messages go through any of its functions that a program replaces."""

import functools
import logging
from collections.abc import Callable

from taichi_like._base.logging import (  # noqa: F401
    CRITICAL,
    DEBUG,
    ERROR,
    INFO,
    TRACE,
    WARN,
    is_logging_effective,
    set_logging_level,
)

_LOGGER = logging.getLogger("taichi_like")
_SEVERITIES = {
    TRACE: logging.DEBUG - 1,
    DEBUG: logging.DEBUG,
    INFO: logging.INFO,
    WARN: logging.WARNING,
    ERROR: logging.ERROR,
    CRITICAL: logging.CRITICAL,
}


@functools.cache
def _get_logging(name: str) -> Callable[..., None]:
    def log(message: str, *args: object, **kwargs: object) -> None:
        _LOGGER.log(
            _SEVERITIES[name],
            message.format(*args, **kwargs) if args or kwargs else message,
            extra={"is_final": True},
        )

    return log


trace, debug, info, warn, error, critical = map(_get_logging, _SEVERITIES)


def _keep_unless_redirected(record: logging.LogRecord) -> bool:
    name = next((name for name, most in _SEVERITIES.items() if record.levelno <= most), CRITICAL)
    sink = globals()[name]
    if sink is _get_logging(name) or hasattr(record, "is_final"):
        return True
    sink(record.getMessage())
    return False


_LOGGER.addFilter(_keep_unless_redirected)
