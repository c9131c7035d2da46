"""What the examples share: their command line, and showing their frames.

With a display, frames play in a window. Otherwise the last one is written to a file.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import taichi_like as ti

# Gives the next picture, as (x, y, rgb) floats in [0, 1] with y upwards.
Animation = Callable[[], np.ndarray]


def command_line(description: str | None) -> argparse.ArgumentParser:
    """A parser that knows `--arch`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--arch",
        choices=["gpu", "cuda", "cpu"],
        default="gpu",
        help="gpu, the default, uses the CPU if there is no GPU; cuda fails instead",
    )
    return parser


def start(parser: argparse.ArgumentParser, arch: str, **options: bool) -> None:
    """Starts the runtime, or ends the program with the reason why not."""
    try:
        ti.init(arch=getattr(ti, arch), enable_fallback=arch == "gpu", **options)
    except ti.ArchUnavailableError as error:
        parser.exit(1, f"{error}\n")


def run(name: str, description: str | None, make: Callable[[], Animation], frames: int) -> None:
    """Starts the runtime, then plays what `make` returns. A file shows frame number `frames`."""
    parser = command_line(description)
    parser.add_argument("--frames", type=int, help="stop after this many frames")
    parser.add_argument("--output", type=Path, help="write the last frame here, with no window")
    options = parser.parse_args()
    if options.frames is not None and options.frames < 1:
        parser.error("--frames must be at least 1")
    start(parser, options.arch)

    animation = make()
    try:
        if options.output or not _play(name, animation, options.frames):
            _write(animation, options.frames or frames, options.output or Path(f"{name}.png"))
    except ImportError as error:
        parser.exit(1, f"{error}\n")


def _play(name: str, animation: Animation, frames: int | None) -> bool:
    """Plays until the window closes or Escape is pressed. False if there can be no window."""
    if not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        print("There is no display, so the last frame goes to a file.")
        return False
    picture = animation()
    with ti.GUI(name, picture.shape[:2]) as gui:
        while (
            gui.is_visible and gui.running and gui.frame != frames and not gui.get_event(gui.ESCAPE)
        ):
            gui.set_image(picture)
            gui.show()
            picture = animation()
        return gui.is_visible


def _write(animation: Animation, frames: int, path: Path) -> None:
    start = time.perf_counter()
    for _ in range(frames):
        picture = animation()
    seconds = time.perf_counter() - start
    try:
        ti.tools.imwrite(picture, path)
    except (OSError, ValueError) as error:
        raise SystemExit(f"Cannot write {path}: {error}") from None
    print(f"Ran {frames} frames in {seconds:.2f} s, and wrote the last to {path.resolve()}")
