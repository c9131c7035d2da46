"""The container of a checkpoint: an .npz file with a manifest, written and read piece by piece."""

import contextlib
import dataclasses
import json
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NoReturn

import numpy as np

from taichi_like._base.errors import CheckpointError
from taichi_like._base.scope import printable, user_location

FORMAT_VERSION = 1
PIECE_BYTES = 4 << 20

Node = Any  # a part of the manifest, as JSON

_MANIFEST = "taichi_like.json"
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # of a zip entry: signature, and two variable lengths


@dataclasses.dataclass(frozen=True)
class Member:
    """An array to be written. `pieces` gives its scalars in C order."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    pieces: Callable[[], Iterable[np.ndarray]]


def bytes_of(array: np.ndarray) -> Any:
    """A flat view if the array is contiguous, else a copy."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data if array.nbytes else b""


def write(file: IO[bytes], manifest: dict[str, Node], members: Iterable[Member]) -> None:
    """Writes a whole archive. Equal contents give equal files."""
    with zipfile.ZipFile(file, "w") as archive:
        text = json.dumps({"version": FORMAT_VERSION, **manifest}, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for member in members:
            header = {
                "descr": np.lib.format.dtype_to_descr(member.dtype),
                "fortran_order": False,
                "shape": member.shape,
            }
            with archive.open(zipfile.ZipInfo(f"{member.name}.npy"), "w", force_zip64=True) as out:
                np.lib.format.write_array_header_2_0(out, header)
                left = math.prod(member.shape) * member.dtype.itemsize
                for piece in member.pieces():
                    left -= out.write(bytes_of(piece))
            if left:
                raise CheckpointError(
                    f"{user_location()}: `{member.name}` changed its size while it was being "
                    "saved: let other threads finish their launches first"
                )


@dataclasses.dataclass(frozen=True)
class Stored:
    """An array in an archive."""

    reader: "Reader"
    start: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def read(self, first: int, shape: tuple[int, ...]) -> np.ndarray:
        """Reads an array of this shape, starting at the scalar with the flat index `first`."""
        array = np.empty(shape, self.dtype)
        self.reader.read_into(self.start + first * self.dtype.itemsize, bytes_of(array))
        return array

    def rows(self) -> Iterator[np.ndarray]:
        """Yields the array in chunks along its first axis."""
        width = math.prod(self.shape[1:])
        step = max(PIECE_BYTES // max(width * self.dtype.itemsize, 1), 1)
        for first in range(0, self.shape[0], step):
            yield self.read(first * width, (min(step, self.shape[0] - first), *self.shape[1:]))


class Reader:
    """An open archive. Nothing in it is ever unpickled or evaluated."""

    def __init__(self, file: IO[bytes], label: str) -> None:
        self._file = file
        self._label = f"{user_location()}: cannot load {printable(label)}"
        self.prefix = ""  # a member with this prefix overrides the one without it
        starts_as_zip = file.read(4) == b"PK\x03\x04"
        try:
            with zipfile.ZipFile(file) as archive:
                self._entries = {entry.filename: entry for entry in archive.infolist()}
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, OSError):
            if starts_as_zip or file.seek(0, 2) == 0:
                self.damaged("it is cut short, or its table of contents is broken")
            self.refuse("it is not a checkpoint that ti.save wrote, nor any .npz file")
        if _MANIFEST not in self._entries:
            self.refuse(
                f"it has no {_MANIFEST}, so it is damaged or ti.save did not write it. Read an "
                ".npz file of NumPy's with np.load and from_numpy"
            )
        self._check(self._entries[_MANIFEST])
        with self.expecting_format():
            self.manifest: dict[str, Node] = json.loads(b"".join(self._pieces(_MANIFEST)))
            if self.manifest["version"] > FORMAT_VERSION:
                self.refuse(
                    f"it has format version {self.manifest['version']}, and this release reads up "
                    f"to {FORMAT_VERSION}: upgrade taichi_like"
                )

    def refuse(self, cause: str) -> NoReturn:
        raise CheckpointError(f"{self._label}: {cause}") from None

    def damaged(self, cause: str) -> NoReturn:
        self.refuse(f"it is damaged, since {cause}. Use an earlier checkpoint, or copy it again")

    @contextlib.contextmanager
    def expecting_format(self) -> Iterator[None]:
        """Reports lookup and type errors in the block as a damaged file."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            if isinstance(error, RuntimeError):  # one of the package's own
                raise
            self.damaged(f"its contents do not follow the format ({error!r})")

    def check(self, share: int = 0, shares: int = 1) -> None:
        """Compares the members with their checksums: all, or one share of them."""
        for entry in list(self._entries.values())[share::shares]:
            self._check(entry)

    def _check(self, entry: zipfile.ZipInfo) -> None:
        if entry.compress_type != zipfile.ZIP_STORED:
            self.refuse(
                "it is damaged, or has been packed again with compression: unzip it, and pack it "
                "with `zip -0`"
            )
        checksum = 0
        for piece in self._pieces(entry.filename):
            checksum = zlib.crc32(piece, checksum)
        if checksum != entry.CRC:
            self.damaged(f"`{entry.filename}` does not match its checksum")

    def _pieces(self, name: str) -> Iterator[Any]:
        start, size = self._start(name), self._entries[name].file_size
        for done in range(0, size, PIECE_BYTES):
            piece = np.empty(min(size - done, PIECE_BYTES), np.uint8).data
            self.read_into(start + done, piece)
            yield piece

    def _start(self, name: str) -> int:
        offset, header = self._entries[name].header_offset, bytearray(_LOCAL_HEADER.size)
        self.read_into(offset, memoryview(header))
        _, name_length, extra_length = _LOCAL_HEADER.unpack(header)
        return offset + len(header) + name_length + extra_length

    def read_into(self, offset: int, target: Any) -> None:
        if not 0 <= offset < 2**62:
            self.damaged("its table of contents is broken")
        self._file.seek(offset)
        if len(target) and self._file.readinto(target) != len(target):  # type: ignore[attr-defined]
            self.damaged("it is cut short")

    def array(self, name: str, dtype: Any = None, shape: tuple[int, ...] | None = None) -> Stored:
        """A member, which must have the type and the shape that are given."""
        key = next(
            (k for k in (f"{self.prefix}{name}.npy", f"{name}.npy") if k in self._entries), ""
        )
        if not key:
            self.damaged(f"`{name}` is missing")
        start = self._file.seek(self._start(key))
        is_first = np.lib.format.read_magic(self._file) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        )
        own_shape, is_fortran, own_dtype = read(self._file)
        stored = Stored(self, self._file.tell(), own_dtype, own_shape)
        size = stored.start - start + math.prod(own_shape) * own_dtype.itemsize
        is_plain = (
            not is_fortran and not own_dtype.hasobject and size == self._entries[key].file_size
        )
        if (
            not is_plain
            or (dtype is not None and dtype != own_dtype)
            or shape not in (None, own_shape)
        ):
            self.damaged(f"`{name}` is not the array that the manifest describes")
        return stored
