"""Finds the text that a function was compiled from, even if its file has been edited since.

Importing this module installs a global import hook, which reads each of the program's own modules
as it is imported. If a file has changed, each of its known versions is compiled, to find the one
that produces the function's code object.
"""

import __future__

import contextlib
import functools
import importlib.machinery
import importlib.util
import io
import itertools
import linecache
import os
import sys
import time
import types
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from taichi_like._base.scope import PACKAGE_FOLDER
from taichi_like._frontend import timed_cells

_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep
_CLOCK_SLACK = 0.1  # seconds; the kernel stamps files and processes in coarse ticks


class _Text:
    """One version of a source file."""

    def __init__(self, file: str, stamp: tuple[int, ...], is_trusted: bool) -> None:
        with open(file, "rb") as opened:
            self._bytes = opened.read()
        self._file = file
        self.stamp = stamp
        self.is_trusted = is_trusted  # this process cannot have run an earlier version
        self._codes: dict[int, set[types.CodeType]] = {}  # by the compiler's flags

    @functools.cached_property
    def lines(self) -> list[str]:
        """The lines, each ending in a newline. Empty if the file cannot be decoded."""
        try:
            text = importlib.util.decode_source(self._bytes)
        except (SyntaxError, UnicodeError):
            return []
        return io.StringIO(text if text.endswith("\n") else text + "\n").readlines()

    def gives(self, code: types.CodeType) -> bool:
        """Whether it compiles to this code."""
        flags = code.co_flags & __future__.annotations.compiler_flag  # exec() passes it on
        if flags not in self._codes:
            self._codes[flags] = compiled_from("".join(self.lines), self._file, flags)
        return code in self._codes[flags]


# The known versions of each file, the latest first.
_texts: dict[str, list[_Text]] = {}
# The text that a file had when it was last imported or run, and the code of its last run.
_executed: dict[str, _Text] = {}
_runs: dict[str, weakref.ref[types.CodeType]] = {}


def compiled_from(text: str, file: str, flags: int = 0) -> set[types.CodeType]:
    """Returns all code objects that a module's text defines, or none if it does not compile."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the import has shown them
            return set(_all_code(compile(text, file, "exec", flags, dont_inherit=True)))
    except (SyntaxError, ValueError):
        return set()


def _all_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from _all_code(constant)


def find_lines(function: Any) -> Callable[[], list[str] | None]:
    """Records the function's file now, and returns a function that finds its lines later.

    That function returns an empty list if there is no file, and None if no known version matches.
    """
    code, file = function.__code__, function.__code__.co_filename
    if file in timed_cells.FILES:
        timed = _lines_of_timed_cell(code)
        return lambda: timed
    entry: Any = linecache.cache.get(file, ())
    is_cell = len(entry) > 1 and entry[1] is None  # a notebook has put it there
    present = None if is_cell else _read(file)
    if is_cell or file not in _texts:
        linecache.checkcache(file)
        lines = linecache.getlines(file, function.__globals__)
        return lambda: lines
    texts = _texts[file]
    run = next((f.f_code for f in _module_frames() if f.f_code.co_filename == file), None)
    if present and run and (file not in _runs or _runs[file]() is not run):
        _runs[file] = weakref.ref(run)
        _executed[file] = present
    if len(texts) == 1 and texts[0].is_trusted:
        return lambda: texts[0].lines
    # Versions that differ only in a local's annotation compile alike, so try the likeliest first.
    likeliest = _executed.get(file, texts[-1])
    loader = function.__globals__.get("__loader__")
    is_rewritten = loader is not None and type(loader) is not importlib.machinery.SourceFileLoader

    def choose() -> list[str] | None:
        matches = (text for text in (likeliest, *texts) if text.gives(code))
        # No text gives the code of a loader that rewrites it, as pytest's does.
        chosen = next(matches, likeliest if is_rewritten else None)
        return None if chosen is None else chosen.lines

    return choose


def _lines_of_timed_cell(code: types.CodeType) -> list[str]:
    """All such cells have one file name, and a function of one may make a kernel in a later one."""
    running = timed_cells.running_cell(code.co_filename) or ""
    flags = code.co_flags & __future__.annotations.compiler_flag
    texts = itertools.chain([running], timed_cells.earlier_cells())
    matches = (text for text in texts if code in compiled_from(text, code.co_filename, flags))
    # %%timeit wraps its cell in a function, so no text gives its code.
    return io.StringIO(next(matches, running)).readlines()


def _module_frames() -> Iterator[types.FrameType]:
    """The stack frames of the modules that are still executing."""
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_name == "<module>":
            yield frame
        frame = frame.f_back


def _read(file: str, is_being_imported: bool = False) -> _Text | None:
    """The file's present state, if it has one."""
    try:
        status = os.stat(file)
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        known = _texts.get(file, [])
        if not known or known[0].stamp != stamp:
            is_trusted = is_being_imported or status.st_ctime < _STARTED - _CLOCK_SLACK
            _texts[file] = known = [_Text(file, stamp, is_trusted), *known]
    except (OSError, ValueError):
        return None
    return known[0]


def _start_of_process() -> float:
    with contextlib.suppress(OSError), open("/proc/self/stat", "rb") as file:
        ticks = int(file.read().rpartition(b")")[2].split()[19])
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
        return time.time() - max(age, 0)
    return 0


def _is_programs_own(path: str) -> bool:
    is_installed = "/site-packages/" in path or "/dist-packages/" in path
    return not is_installed and not path.startswith((_STANDARD_FOLDER, PACKAGE_FOLDER))


class _ImportWatcher:
    """A `sys.meta_path` entry that finds no module. It only reads the source of each import."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: Any = None) -> None:
        if name in sys.stdlib_module_names or (path and not any(map(_is_own_folder, path))):
            return
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        file = (spec and spec.origin) or ""
        if file.endswith(".py") and _is_programs_own(file) and (text := _read(file, True)):
            _executed[file] = text


def _is_own_folder(folder: Any) -> bool:
    return _is_programs_own(f"{folder}/")


def _read_imported_modules() -> None:
    for module in list(sys.modules.values()):
        if issubclass(type(module), types.ModuleType):  # a lazy one would load if it were asked
            file = object.__getattribute__(module, "__dict__").get("__file__")
            if type(file) is str and file.endswith(".py") and _is_programs_own(file):
                _read(file)
    # A script, and whatever is importing this package, may define its kernels much later.
    for frame in _module_frames():
        if _is_programs_own(file := frame.f_code.co_filename) and _read(file):
            _runs[file] = weakref.ref(frame.f_code)


_STARTED = _start_of_process()
_read_imported_modules()
sys.meta_path.insert(0, _ImportWatcher())
