"""Frames on disk, and MP4 and GIF files made of them."""

import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from taichi_like._display import arrays
from taichi_like._display.optional import require
from taichi_like.tools.image import imwrite

__all__ = ["VideoManager"]

_FIRST_AUTOMATIC_BUILD = 4
_FRAME_NAMES = "[0-9]" * 6 + ".png"


class VideoManager:
    """Keeps frames in `output_dir`/frames, and writes the videos beside that folder.

    `post_processor` is applied to each frame's array. With `automatic_build`, the videos are made
    each time the number of frames doubles, so that a long run can be watched before it ends.
    """

    def __init__(
        self,
        output_dir: Any,
        video_filename: str | None = None,
        width: int | None = None,
        height: int | None = None,
        post_processor: Callable[[Any], Any] | None = None,
        framerate: float = 24,
        automatic_build: bool = True,
    ) -> None:
        if (width is None) != (height is None):
            raise ValueError("give both width and height, or neither")
        if not framerate > 0:
            raise ValueError(f"framerate must be positive, not {framerate}")
        self._folder = Path(output_dir)
        self._frames = self._folder / "frames"
        self._frames.mkdir(parents=True, exist_ok=True)
        self._name = Path(video_filename or "video").stem
        self._size = None if width is None else (width, height)
        self._post_processor = post_processor
        self._framerate = framerate
        self._next_build = _FIRST_AUTOMATIC_BUILD if automatic_build else 0
        self._count = 0

    def get_output_filename(self, suffix: str) -> str:
        return str(self._folder / (self._name + suffix))

    def get_frame_directory(self) -> str:
        return str(self._frames)

    def write_frame(self, img: Any) -> None:
        """Adds a frame. An odd width or height loses a pixel, since MP4 needs even ones."""
        image = arrays.as_array(img)
        if self._post_processor is not None:
            image = arrays.as_array(self._post_processor(image))
        even = image[: image.shape[0] // 2 * 2, : image.shape[1] // 2 * 2]
        imwrite(even, self._frames / f"{self._count:06d}.png")
        self._count += 1
        if self._count == self._next_build:
            self._next_build *= 2
            self.make_video()

    def write_frames(self, images: Iterable[Any]) -> None:
        for image in images:
            self.write_frame(image)

    def clean_frames(self) -> None:
        """Deletes the frames, and counts from 0 again."""
        for frame in self._frames.glob(_FRAME_NAMES):
            frame.unlink()
        self._count = 0

    def make_video(self, mp4: bool = True, gif: bool = True) -> None:
        if self._count == 0:
            raise RuntimeError("there are no frames yet: call write_frame first")
        if mp4:
            self._make_mp4()
        if gif:
            first, *rest = map(self._gif_frame, range(self._count))
            timing = {"duration": 1000 / self._framerate, "loop": 0}
            first.save(
                self.get_output_filename(".gif"), save_all=True, append_images=rest, **timing
            )

    def _gif_frame(self, number: int) -> Any:
        image = require("PIL.Image", "Making a GIF")
        with image.open(self._frames / f"{number:06d}.png") as frame:
            sized = frame.convert("RGB").resize(self._size or frame.size)
        return sized.quantize(method=image.Quantize.FASTOCTREE)

    def _make_mp4(self) -> None:
        ffmpeg = require("imageio_ffmpeg", "Making a video").get_ffmpeg_exe()
        target = Path(self.get_output_filename(".mp4")).resolve()
        command = [ffmpeg, "-y", "-nostdin", "-v", "error", "-framerate", str(self._framerate)]
        command += ["-i", "%06d.png", "-frames:v", str(self._count), "-pix_fmt", "yuv420p"]
        command += ["-c:v", "libx264", "-crf", "18", "-preset", "veryfast"]
        if self._size is not None:
            command += ["-s", "{}x{}".format(*self._size)]
        command.append(f"file:{target}")
        result = subprocess.run(command, cwd=self._frames, capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(f"ffmpeg could not write {target}: {result.stderr.strip()}")
