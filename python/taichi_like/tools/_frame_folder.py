"""The folder of one video's numbered frames."""

import contextlib
import fcntl
import itertools
import os
import re
import weakref
from pathlib import Path

_FRAME = re.compile(r"([0-9]{6}|[1-9][0-9]{6,})\.png")
_held: set[str] = set()  # by this process, for file systems that have no locks


class FrameFolder:
    """No other video, in any process, uses the folder while this object lives.

    It is `usual` if that is free, and else `video`.frames. A named video keeps to its own folder
    once it has one, so that a restarted run finds its frames whichever run starts first.
    """

    def __init__(self, usual: Path, video: Path, is_named: bool) -> None:
        own = Path(f"{video}.frames")
        first = [own] if is_named and own.is_dir() else [usual, own]
        further = (Path(f"{own}{k}") for k in itertools.count(2))
        self.path = next(filter(self._take, itertools.chain(first, further)))

    def frame(self, number: int) -> Path:
        return self.path / f"{number:06d}.png"

    def delete_from(self, number: int) -> None:
        for file in list(self.path.iterdir()):
            if _FRAME.fullmatch(file.name) and int(file.stem) >= number:
                file.unlink()

    def _take(self, folder: Path) -> bool:
        folder.mkdir(parents=True, exist_ok=True)
        if (name := os.path.realpath(folder)) in _held:
            return False
        descriptor = os.open(folder, os.O_RDONLY)
        with contextlib.suppress(OSError):  # some cluster file systems have no locks
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                return False
        _held.add(name)
        weakref.finalize(self, _release, name, descriptor)
        return True


def _release(name: str, descriptor: int) -> None:
    _held.discard(name)
    os.close(descriptor)
