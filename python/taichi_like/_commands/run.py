"""`python -m taichi_like run`: runs a Taichi program unchanged, and can save its frames."""

import importlib.machinery
import runpy
import sys
import traceback
import types
import weakref
from collections.abc import Callable
from pathlib import Path

import numpy as np

from taichi_like import install_as_taichi
from taichi_like._display import screen


class _FramesShown(SystemExit):
    """Ends the program with status 0, through its own `finally` blocks."""


class _Recorder:
    def __init__(self, frames: int | None, folder: Path | None) -> None:
        self._frames = frames
        self._folder = folder
        self._numbers: weakref.WeakKeyDictionary[screen.Screen, int] = weakref.WeakKeyDictionary()
        self._windows = 0

    def __call__(self, shown: screen.Screen, rows: Callable[[], np.ndarray]) -> None:
        if self._folder is not None:
            if shown not in self._numbers:
                self._windows = self._numbers[shown] = self._windows + 1
            prefix = "" if self._numbers[shown] == 1 else f"window{self._numbers[shown]}_"
            file = self._folder / f"{prefix}{shown.frames - 1:06d}.png"
            screen.save_rows(rows(), file, compress_level=1)
        if self._frames is not None and shown.frames >= self._frames:
            raise _FramesShown(0)


def _offer_examples(script: Path) -> None:
    """Some of Taichi's examples import others, as `taichi.examples`, from the tree they lie in."""
    for folder in script.resolve().parents:
        if folder.parts[-2:] == ("taichi", "examples"):
            package = sys.modules["taichi_like.examples"] = types.ModuleType("taichi_like.examples")
            package.__path__ = [str(folder)]
            package.__spec__ = importlib.machinery.ModuleSpec(
                package.__name__, None, is_package=True
            )
            return


def run_script(script: Path, arguments: list[str], frames: int | None, folder: Path | None) -> None:
    """Runs `script` as __main__. Windows end it after `frames`, and save theirs in `folder`."""
    install_as_taichi()
    _offer_examples(script)
    if folder is not None:
        folder = folder.resolve()  # the program may change its directory
        folder.mkdir(parents=True, exist_ok=True)
    if frames is not None or folder is not None:
        screen.frame_observers.append(_Recorder(frames, folder))
    sys.argv = [str(script), *arguments]
    sys.path[0] = str(script.resolve().parent)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        # The traceback starts in the script, as it would under plain Python.
        trace = error.__traceback__
        while trace is not None and trace.tb_frame.f_code.co_filename != str(script):
            trace = trace.tb_next
        traceback.print_exception(type(error), error, trace)
        raise SystemExit(1) from None
