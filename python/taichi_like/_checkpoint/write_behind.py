"""A file that makes large writes on a background thread, while the caller prepares the next."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

_SMALLEST_DEFERRED_WRITE = 1 << 18
_BYTES_BETWEEN_FLUSHES = 32 << 20


class _WriteBehind:
    """What zipfile needs of a file. The data of a write must stay as it is until the next call."""

    def __init__(self, file: IO[bytes], worker: ThreadPoolExecutor) -> None:
        self._file, self._worker = file, worker
        self._pending: Future[None] | None = None
        self._unflushed = 0

    def write(self, data: Any) -> int:
        self._settled()
        if len(data) < _SMALLEST_DEFERRED_WRITE:
            return self._file.write(data)
        self._pending = self._worker.submit(self._write_now, data)
        return len(data)

    def _write_now(self, data: Any) -> None:
        self._unflushed += self._file.write(data)
        if self._unflushed >= _BYTES_BETWEEN_FLUSHES:
            self._unflushed = 0
            # The disk starts now and not at the end, and the file does not fill the page cache.
            with contextlib.suppress(OSError):  # a pipe
                os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def _settled(self) -> IO[bytes]:
        pending, self._pending = self._pending, None
        if pending is not None:
            pending.result()
        return self._file

    def tell(self) -> int:
        return self._settled().tell()

    def seek(self, offset: int) -> int:
        return self._settled().seek(offset)

    def flush(self) -> None:
        self._settled().flush()


@contextlib.contextmanager
def writing_behind(path: Path) -> Iterator[Any]:
    with open(path, "wb") as file, ThreadPoolExecutor(1) as worker:
        behind = _WriteBehind(file, worker)
        yield behind
        behind.flush()
