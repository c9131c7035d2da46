"""Writing a file so that it is complete or absent."""

import contextlib
import errno
import fcntl
import os
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]

_LONGEST_KEPT_NAME = 200  # bytes; file systems allow 255


@contextlib.contextmanager
def replacing(path: PathLike, durable: bool = False) -> Iterator[Path]:
    """Gives a draft with the same ending to write in place of `path`, and renames it at the end.

    After an error or a kill, an earlier file is as it was. A `durable` file is on the disk before
    it replaces the earlier one, so one of the two also survives a crash of the machine.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        yield Path(path)  # a pipe or a device cannot be replaced, and a folder fails by its name
        return
    target = Path(os.path.realpath(path))  # a link stays a link
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    draft = target.with_name(_draft_name(Path(path).name))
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


def _draft_name(name: str) -> str:
    """One name for each file, so that the next write reuses the draft that a kill has left."""
    encoded = os.fsencode(name)
    if len(encoded) > _LONGEST_KEPT_NAME:
        name = f"{zlib.crc32(encoded):08x}{Path(name).suffix[:16]}"
    return f".partial.{name}"


@contextlib.contextmanager
def _claimed(draft: Path) -> Iterator[int]:
    """Opens the draft, empty. Processes that write the same file take turns."""
    while True:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            with contextlib.suppress(OSError):  # some cluster file systems have no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if not _is_at(descriptor, draft):
                continue  # the writer before us has renamed it
            try:
                os.ftruncate(descriptor, 0)
                yield descriptor
            except BaseException:
                draft.unlink(missing_ok=True)
                raise
            return
        finally:
            os.close(descriptor)


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
