"""What the examples share: their command line, and showing their frames.

With a display and pygame-ce, frames play in a window. Otherwise the last one is written to a file.
"""

import argparse
import itertools
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import taichi_like as ti

# Gives the next picture, as (x, y, rgb) floats in [0, 1] with y upwards.
Animation = Callable[[], np.ndarray]


def run(name: str, description: str | None, make: Callable[[], Animation], frames: int) -> None:
    """Starts the runtime, then plays what `make` returns. A file shows frame number `frames`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--arch",
        choices=["gpu", "cuda", "cpu"],
        default="gpu",
        help="gpu, the default, uses the CPU if there is no GPU; cuda fails instead",
    )
    parser.add_argument("--frames", type=int, help="stop after this many frames")
    parser.add_argument("--output", type=Path, help="write the last frame here, with no window")
    options = parser.parse_args()
    if options.frames is not None and options.frames < 1:
        parser.error("--frames must be at least 1")
    try:
        ti.init(arch=getattr(ti, options.arch), enable_fallback=options.arch == "gpu")
    except ti.ArchUnavailableError as error:
        parser.exit(1, f"{error}\n")

    animation = make()
    if options.output or not _play(name, animation, options.frames):
        _write(animation, options.frames or frames, options.output or Path(f"{name}.png"))


def _to_bytes(picture: np.ndarray) -> np.ndarray:
    return (np.clip(picture[:, ::-1], 0, 1) * 255 + 0.5).astype(np.uint8)


def _play(name: str, animation: Animation, frames: int | None) -> bool:
    """Plays until the window closes. False if there can be no window."""
    if not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        print("There is no display, so the last frame goes to a file.")
        return False
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        import pygame
    except ImportError:
        print("A window needs `pip install pygame-ce`, so the last frame goes to a file.")
        return False
    try:
        pygame.display.init()
        if pygame.display.get_driver() == "offscreen":
            raise pygame.error("the display does not answer")
    except pygame.error as error:
        print(f"No window can open ({error}), so the last frame goes to a file.")
        return False

    picture = animation()
    window = pygame.display.set_mode(picture.shape[:2])
    clock = pygame.time.Clock()
    for frame in itertools.count(1):
        pygame.surfarray.blit_array(window, _to_bytes(picture))
        pygame.display.set_caption(f"{name}: {clock.get_fps():.0f} frames/s")
        pygame.display.flip()
        clock.tick(60)
        is_closed = any(
            event.type == pygame.QUIT
            or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE)
            for event in pygame.event.get()
        )
        if is_closed or frame == frames:
            break
        picture = animation()
    pygame.quit()
    return True


def _write(animation: Animation, frames: int, path: Path) -> None:
    try:
        from PIL import Image
    except ImportError:
        raise SystemExit("Writing a picture needs `pip install pillow`.") from None
    start = time.perf_counter()
    for _ in range(frames):
        picture = animation()
    seconds = time.perf_counter() - start
    try:
        Image.fromarray(_to_bytes(picture).swapaxes(0, 1)).save(path)
    except (OSError, ValueError) as error:
        raise SystemExit(f"Cannot write {path}: {error}") from None
    print(f"Ran {frames} frames in {seconds:.2f} s, and wrote the last to {path.resolve()}")
