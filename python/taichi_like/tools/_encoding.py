"""MP4 and GIF files from pictures on disk. ffmpeg is fed one frame at a time."""

import contextlib
import math
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from taichi_like._base.files import replacing
from taichi_like._display.optional import require

Size = tuple[int, int]

_FASTEST_GIF = 50  # viewers show a frame of under 20 ms for 100 ms


def size_of(frame: Path) -> Size:
    with require("PIL.Image", "Making a video").open(frame) as image:
        return image.size


def write_mp4(target: Path, frames: Sequence[Path], size: Size, rate: float) -> None:
    """Players need even sides, so an odd one gets its last pixel twice."""
    right, bottom = (side % 2 for side in size)
    even = f"pad=iw+{right}:ih+{bottom},fillborders=right={right}:bottom={bottom}:mode=smear"
    codec = ["-c:v", "libx264", "-crf", "18", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
    options = ["-vf", f"{even},format=rgb24", *codec, "-f", "mp4"]
    pixels = (_fitted(frame, size).tobytes() for frame in frames)
    _encode(target, pixels, "rgb24", size, rate, options)


def write_gif(target: Path, frames: Sequence[Path], size: Size, rate: float) -> None:
    """Each frame has its own palette, since one for all would hold every frame in memory."""
    if rate > _FASTEST_GIF:
        count = math.ceil(len(frames) * _FASTEST_GIF / rate)
        frames = [frames[k * len(frames) // count] for k in range(count)]
        rate = _FASTEST_GIF
    # ffmpeg compares frames by their indices, which mean other colours in each palette.
    options = ["-gifflags", "0", "-loop", "0", "-f", "gif"]
    pixels = (_with_palette(_fitted(frame, size)) for frame in frames)
    _encode(target, pixels, "pal8", size, rate, options)


def _encode(
    target: Path, frames: Iterable[bytes], layout: str, size: Size, rate: float, options: list[str]
) -> None:
    command = [require("imageio_ffmpeg", "Making a video").get_ffmpeg_exe()]
    command += ["-y", "-v", "error", "-xerror", "-f", "rawvideo", "-pix_fmt", layout]
    command += ["-s", "{}x{}".format(*size), "-framerate", str(rate), "-i", "pipe:", *options]
    pipe = subprocess.PIPE
    with (
        replacing(target) as draft,
        subprocess.Popen([*command, f"file:{draft}"], stdin=pipe, stderr=pipe) as ffmpeg,
    ):
        assert ffmpeg.stdin is not None and ffmpeg.stderr is not None
        with contextlib.suppress(BrokenPipeError), ffmpeg.stdin:  # its status says why it left
            for frame in frames:
                ffmpeg.stdin.write(frame)
        complaint = ffmpeg.stderr.read().decode(errors="replace").strip()
        if (status := ffmpeg.wait()) != 0:
            reason = complaint or f"it ended with status {status}"
            raise RuntimeError(f"ffmpeg could not write {target}: {reason}")


def _fitted(frame: Path, size: Size) -> Any:
    with require("PIL.Image", "Making a video").open(frame) as image:
        return image.convert("RGB").resize(size)


def _with_palette(image: Any) -> bytes:
    """Indices, and then 256 colours as 0xAARRGGBB. ffmpeg's own palettes take far longer."""
    indexed = image.quantize(method=require("PIL.Image", "Making a GIF").Quantize.FASTOCTREE)
    colours = np.reshape(indexed.getpalette(), (-1, 3)) @ [1 << 16, 1 << 8, 1] + (0xFF << 24)
    return indexed.tobytes() + np.resize(colours, 256).astype(np.uint32).tobytes()
