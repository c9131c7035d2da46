"""Strings with run-time values in them, for `print` and `assert`."""

import dataclasses
import re
import string
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError
from taichi_like._core import Expr
from taichi_like._frontend.translate.frame import leaves_of
from taichi_like._values.dtypes import INTEGERS, NUMBERS, dtype_of, f64, i64
from taichi_like._values.matrix import Matrix
from taichi_like._values.struct import Struct
from taichi_like._values.varying import Varying

_PERCENT_FIELD = re.compile(r"%([-+ #0-9.]*[hlL]*[a-zA-Z%])")
# Formats that Python refuses, or reads otherwise.
_PRINTF_ONLY = re.compile(r"(\.\d+d?|[iuaA]|[hlL]\w)$")
_SHARED_INTEGER_FORMAT = re.compile(r"(\+?\d*d)?")
_SHARED_FLOAT_FORMAT = re.compile(r"\+?\d*(\.\d+)?[efg]")


@dataclasses.dataclass
class Text:
    """A string with run-time values in it: a list of literal pieces and (value, format) pairs."""

    parts: list[Any]

    def __add__(self, other: Any) -> "Text":
        return Text([*self.parts, *shown(other)])

    def __radd__(self, other: Any) -> "Text":
        return Text([*shown(other), *self.parts])


def shown(value: Any, spec: str = "") -> Iterator[Any]:
    """Yields the parts of a Text that prints the value."""
    if isinstance(value, Text):
        yield from value.parts
    elif type(value) is Varying:
        is_array = isinstance(value.value, np.ndarray)
        yield from shown(value.pin() if is_array else value._as_operand(), spec)
    elif isinstance(value, INTEGERS) and not spec:
        yield str(int(value))
    elif isinstance(value, (Expr, Matrix, *NUMBERS)):
        yield _core.value(value), spec
    elif isinstance(value, list | tuple):
        yield "["
        for position, item in enumerate(value):
            yield ", " * (position > 0)
            yield from shown(item, spec)
        yield "]"
    elif isinstance(value, Struct) or (isinstance(value, dict) and _is_run_time(value)):
        members = value._members if isinstance(value, Struct) else value
        yield "{"
        for position, (name, member) in enumerate(members.items()):
            yield f"{', ' * (position > 0)}{name}: "
            yield from shown(member, spec)
        yield "}"
    else:
        yield str(value)


def _is_run_time(value: Any) -> bool:
    """Whether the value holds a run-time value, which Python's `str` could not show."""
    return any(isinstance(leaf, Expr | Text) for leaf in leaves_of(value))


def formatted(value: Any, spec: str) -> Iterator[Any]:
    """The parts for one field of a format. Python formats its own values."""
    is_printf = isinstance(value, NUMBERS) and _PRINTF_ONLY.search(spec)
    if is_printf or _is_run_time(value) or isinstance(value, Matrix | Struct):
        yield from shown(value, spec)
    else:
        yield format(value, spec)


def field_of_f_string(value: Any, conversion: int, spec: str) -> Iterator[Any]:
    """The parts for `{value!conversion:spec}`, with the conversion as the parser gives it."""
    if conversion != -1 and not _is_run_time(value):
        value = {"r": repr, "s": str, "a": ascii}[chr(conversion)](value)
    return formatted(value, spec)


def varying_for(value: Varying, spec: str) -> Any:
    """A changing number as a run-time value, if printf shows it as Python would."""
    if isinstance(value.value, INTEGERS) and _SHARED_INTEGER_FORMAT.fullmatch(spec):
        return value.as_type(i64)
    if isinstance(value.value, float) and _SHARED_FLOAT_FORMAT.fullmatch(spec):
        return value.as_type(f64)
    return value


def join(parts: list[Any]) -> Any:
    """A plain string if no part is a run-time value."""
    return "".join(parts) if all(type(part) is str for part in parts) else Text(parts)


def conversion_to_text(in_python: Callable[..., str]) -> Callable[..., Any]:
    """`str` or `format`, for run-time values too."""

    def convert(*args: Any, **options: Any) -> Any:
        if args and _is_run_time(args[0]):
            return join([*shown(*args)])
        return in_python(*args, **options)

    return convert


def format_braces(template: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """`template.format(*args, **kwargs)`."""
    formatter = string.Formatter()
    parts: list[Any] = []
    unnumbered = 0
    unused = {*map(str, range(len(args))), *kwargs}
    for literal, name, spec, conversion in formatter.parse(template):
        parts.append(literal)
        if name is None:
            continue
        if name[:1] in ("", ".", "["):
            name, unnumbered = f"{unnumbered}{name}", unnumbered + 1
        try:
            value, key = formatter.get_field(name, args, kwargs)
        except LookupError:
            raise TaichiSyntaxError(f"format() is given no value for {{{name}}}") from None
        unused.discard(str(key))
        if not _is_run_time(value):
            value = formatter.convert_field(value, conversion)
        parts.extend(formatted(value, spec or ""))
    if unused:
        raise TaichiSyntaxError(f"the format has no field for the argument {min(unused)}")
    return join(parts)


def format_percent(template: str, values: Any) -> Any:
    """`template % values`."""
    if not _is_run_time(values):
        return template % values
    if "%(" in template and isinstance(values, dict):
        raise TaichiSyntaxError("a '%' format takes run-time values by position: use an f-string")
    remaining = list(values) if type(values) is tuple else [values]
    pieces = _PERCENT_FIELD.split(template)
    if sum(spec != "%" for spec in pieces[1::2]) != len(remaining):
        raise TaichiSyntaxError(f"the format {template!r} does not take {len(remaining)} values")
    parts: list[Any] = [pieces[0]]
    for spec, literal in zip(pieces[1::2], pieces[2::2], strict=True):
        if spec == "%":
            parts.append("%")
        elif _is_run_time(value := remaining.pop(0)):
            parts.extend(shown(value, _for_type(spec, value)))
        else:
            parts.append(f"%{spec}" % (value,))
        parts.append(literal)
    return Text(parts)


def _for_type(spec: str, value: Any) -> str:
    """A `%` format, where "%d" suits unsigned integers too and "%s" suits everything."""
    is_unsigned = type(value) is Expr and str(dtype_of(value))[0] == "u"
    return "" if spec == "s" else spec.rstrip("di") if is_unsigned else spec


def print_in_kernel(
    *values: Any, sep: str | None = None, end: str | None = None, flush: bool = False
) -> None:
    """Python's `print`, when the kernel runs."""
    sep = " " if sep is None else sep
    parts: list[Any] = []
    for position, value in enumerate(values):
        parts.append(sep * (position > 0))
        parts.extend(shown(value))
    _core.print([*parts, "\n" if end is None else end])
