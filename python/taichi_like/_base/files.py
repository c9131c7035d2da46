"""Atomic file writes: a file is written under a temporary name, and then renamed."""

import contextlib
import errno
import fcntl
import hashlib
import os
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]

_LONGEST_KEPT_NAME = 200  # bytes; file systems allow 255


class _OwnDrafts(threading.local):
    def __init__(self) -> None:
        self.paths: set[Path] = set()


_own_drafts = _OwnDrafts()


@contextlib.contextmanager
def replacing(path: PathLike, durable: bool = False) -> Iterator[Path]:
    """Yields the path of an empty draft, and renames the draft to `path` when the block ends.

    After an error or a kill, an earlier file is intact. With `durable`, the draft is synced to disk
    before the rename, so one of the two versions also survives a crash of the machine.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        yield Path(path)  # a pipe or a device is written in place; a folder then fails to open
        return
    target = Path(os.path.realpath(path))  # a link stays a link
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    draft = target.with_name(_draft_name(target.name))
    # A signal handler that writes the same file would deadlock on the interrupted write's lock.
    while draft in _own_drafts.paths:
        draft = draft.with_name(f".{draft.name}")
    _own_drafts.paths.add(draft)
    try:
        with _claimed(draft) as descriptor:
            with contextlib.suppress(OSError):  # there is no earlier file, or no modes on this disk
                os.fchmod(descriptor, stat.S_IMODE(target.stat().st_mode))
            yield draft
            if durable:
                os.fsync(descriptor)
            os.replace(draft, target)
    except OSError as error:
        if error.errno is not None and error.filename in (None, draft, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        _own_drafts.paths.discard(draft)


def _draft_name(name: str) -> str:
    """A fixed name for each file, so that the next write removes a draft that a kill left behind.

    It is hidden and has its own suffix, so that a glob for frames does not match it.
    """
    encoded = os.fsencode(name)
    if len(encoded) > _LONGEST_KEPT_NAME:
        name = hashlib.sha256(encoded).hexdigest()
    return f".{name}.partial"


@contextlib.contextmanager
def _claimed(draft: Path) -> Iterator[int]:
    """Makes the draft, and opens it. Processes that write the same file take turns."""
    while True:
        descriptor, is_new = _opened(draft)
        try:
            with contextlib.suppress(OSError):  # some cluster file systems have no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if not _is_at(descriptor, draft):
                continue  # the writer before us has renamed it
            if not is_new:
                draft.unlink()  # a child of the killed writer, such as ffmpeg, may still fill it
                continue
            try:
                yield descriptor
            except BaseException:
                if _is_at(descriptor, draft):
                    draft.unlink()
                raise
            return
        finally:
            os.close(descriptor)


def _opened(draft: Path) -> tuple[int, bool]:
    """A descriptor of the draft, and whether this call has made the file."""
    while True:
        with contextlib.suppress(FileExistsError):
            return os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666), True
        with contextlib.suppress(FileNotFoundError):
            return os.open(draft, os.O_WRONLY | os.O_NOFOLLOW), False


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
