"""Frames on disk, and MP4 and GIF files made of them."""

import functools
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from taichi_like._display import arrays
from taichi_like._values.dtypes import INTEGERS
from taichi_like.tools import _encoding
from taichi_like.tools._frame_folder import FrameFolder
from taichi_like.tools.image import imwrite

__all__ = ["VideoManager"]

_FIRST_AUTOMATIC_BUILD = 4
_VIDEO_ENDINGS = (".mp4", ".gif", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg")


class VideoManager:
    """Saves frames as images, and makes MP4 and GIF videos of them.

    Args:
        output_dir: The folder of the videos. Frames go to its subfolder `frames`.
        video_filename: The videos' name, without an ending. By default it is "video".
        width: The videos' width in pixels. By default it is that of the first frame.
        height: Their height. Give both or neither.
        post_processor: A function, or an object with a method `process`, that is applied to each
            frame's array.
        framerate: Frames a second.
        automatic_build: Make the videos each time the number of frames doubles, so that a long run
            can be watched before it ends.
        first_frame: For a restarted run: the number of earlier frames to keep.
    """

    _saved_attributes = ("_count",)  # by ti.save, so that a restarted run adds to the frames

    def __init__(
        self,
        output_dir: Any,
        video_filename: str | None = None,
        width: int | None = None,
        height: int | None = None,
        post_processor: Any = None,
        framerate: float = 24,
        automatic_build: bool = True,
        *,
        first_frame: int = 0,
    ) -> None:
        if (width is None) != (height is None):
            raise ValueError("give both width and height, or neither")
        self._size: _encoding.Size | None = None
        if width is not None and height is not None:
            if not all(side >= 1 and side % 1 == 0 for side in (width, height)):
                raise ValueError(
                    f"width and height must be positive whole numbers, not {width} and {height}"
                )
            self._size = (int(width), int(height))
        if not 0 < framerate < math.inf:
            raise ValueError(f"framerate must be positive, not {framerate}")
        if not isinstance(first_frame, INTEGERS) or first_frame < 0:
            raise ValueError(f"first_frame must be a whole number from 0 up, not {first_frame!r}")
        self._folder = Path(output_dir).absolute()  # the program may change its directory
        self._given_folder = Path(output_dir)
        (self._folder / "frames").mkdir(parents=True, exist_ok=True)
        stem, ending = os.path.splitext(video_filename or "video")
        self._name = stem if ending.lower() in _VIDEO_ENDINGS else stem + ending
        self._is_named = bool(video_filename)
        self._process = getattr(post_processor, "process", post_processor)
        self._framerate = framerate
        self._builds = automatic_build
        self._count = int(first_frame)
        self._may_have_stale_frames = True
        for frame in (self._frames.frame(number) for number in range(first_frame)):
            if not frame.is_file():
                raise FileNotFoundError(
                    f"first_frame is {first_frame}, but the earlier run has left no {frame}: give "
                    "the number of frames that it wrote"
                )

    @functools.cached_property
    def _frames(self) -> FrameFolder:
        """Claimed lazily: in `video = VideoManager(...)`, the old one still holds the folder."""
        return FrameFolder(self._folder / "frames", self._folder / self._name, self._is_named)

    def get_output_filename(self, suffix: str) -> str:
        """Returns the path of the video with this ending, such as ".mp4"."""
        return str(self._given_folder / (self._name + suffix))

    def get_frame_directory(self) -> str:
        """`output_dir`/frames, unless another video is using that."""
        return str(self._given_folder / os.path.relpath(self._frames.path, self._folder))

    def write_frame(self, img: Any) -> None:
        """Adds a frame. An odd width or height loses a pixel, since MP4 needs even ones.

        The first call deletes the later frames of an earlier run.
        """
        image = arrays.as_array(img)
        if self._process is not None:
            image = arrays.as_array(self._process(image))
        even = tuple(slice(side // 2 * 2 or 1) for side in image.shape[:2])
        imwrite(image[even], self._frames.frame(self._count))
        self._count += 1
        if self._may_have_stale_frames:
            self._frames.delete_from(self._count)
            self._may_have_stale_frames = False
        if self._builds and self._count >= _FIRST_AUTOMATIC_BUILD and self._count.bit_count() == 1:
            self.make_video()

    def write_frames(self, images: Iterable[Any]) -> None:
        """Adds each of the images as a frame."""
        for image in images:
            self.write_frame(image)

    def clean_frames(self) -> None:
        """Deletes the frames, and counts from 0 again."""
        self._frames.delete_from(0)
        self._count = 0

    def make_video(self, mp4: bool = True, gif: bool = True) -> None:
        """Makes the videos. Frames are stretched to `width` by `height`, or to the first one's
        size.
        """
        if self._count == 0:
            raise RuntimeError("there are no frames yet: call write_frame first")
        frames = [self._frames.frame(number) for number in range(self._count)]
        size = self._size or _encoding.size_of(frames[0])
        video = self._folder / self._name
        video.parent.mkdir(parents=True, exist_ok=True)
        if mp4:
            _encoding.write_mp4(Path(f"{video}.mp4"), frames, size, self._framerate)
        if gif:
            _encoding.write_gif(Path(f"{video}.gif"), frames, size, self._framerate)
