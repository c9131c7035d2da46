"""The text of `%%time` and `%%timeit` cells, whose source IPython does not keep."""

import sys
import types
from collections.abc import Iterator
from typing import Any

FILES = ("<timed exec>", "<magic-timeit>")


def running_cell(file: str) -> str | None:
    """The text of the timed cell that is running now, if it was compiled as this file."""
    frame: types.FrameType | None = sys._getframe(1)
    magic = "time" if file == FILES[0] else "timeit"
    while frame is not None:
        is_ipython = frame.f_globals.get("__name__") == "IPython.core.magics.execution"
        if is_ipython and frame.f_code.co_name == magic and frame.f_locals.get("cell"):
            return frame.f_locals["self"].shell.transform_cell(frame.f_locals["cell"])
        frame = frame.f_back
    return None


def earlier_cells() -> Iterator[str]:
    """The texts of the `%%time` cells in the history, the latest first."""
    ipython: Any = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    for cell in reversed(shell.history_manager.input_hist_raw if shell else []):
        magic, _, body = cell.lstrip().partition("\n")
        if magic.split()[:1] == ["%%time"]:
            yield shell.transform_cell(body)
