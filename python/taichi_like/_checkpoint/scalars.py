"""Encodes immutable Python values, such as numbers and enum members, as JSON."""

import decimal
import enum
import fractions
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_like._checkpoint.archive import Node

_AS_THEY_ARE = (type(None), bool, str)
_AS_TEXT: dict[type, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    int: (hex, lambda text: int(text, 16)),
    float: (repr, float),
    complex: (repr, complex),
    bytes: (bytes.hex, bytes.fromhex),
    bytearray: (bytearray.hex, bytearray.fromhex),
    decimal.Decimal: (str, decimal.Decimal),
    fractions.Fraction: (str, lambda text: fractions.Fraction(*map(int, text.split("/")))),
}
_PARSERS = {kind.__name__: parse for kind, (_, parse) in _AS_TEXT.items()}
KINDS = frozenset({*_PARSERS, "numpy", "enum"})


def is_scalar(value: Any) -> bool:
    if isinstance(value, np.generic):
        return not isinstance(value, np.void)
    return type(value) in _AS_THEY_ARE or type(value) in _AS_TEXT or isinstance(value, enum.Enum)


def encode(value: Any) -> Node:
    own = type(value)
    is_json_number = (own is int and abs(value) < 2**63) or (own is float and math.isfinite(value))
    if is_json_number or own in _AS_THEY_ARE:
        return value
    if isinstance(value, enum.Enum):
        member = value.value if isinstance(value, enum.Flag) else value.name
        return {"kind": "enum", "class": class_name(own), "member": member}
    if isinstance(value, np.generic):
        array = np.asarray(value)
        return {"kind": "numpy", "dtype": array.dtype.str, "bytes": array.tobytes().hex()}
    return {"kind": own.__name__, "text": _AS_TEXT[own][0](value)}


def decode(node: Node, current: Any = None) -> Any:
    """Raises LookupError for a member of an enumeration that this program lacks."""
    if not isinstance(node, dict):
        return node
    if node["kind"] == "numpy":
        return np.frombuffer(bytes.fromhex(node["bytes"]), np.dtype(node["dtype"]))[0]
    if node["kind"] != "enum":
        return _PARSERS[node["kind"]](node["text"])
    own = type(current)
    if own.__name__ != node["class"].replace(":", ".").rpartition(".")[2]:
        own = loaded_class(node["class"])
    if not issubclass(own, enum.Enum):
        raise LookupError(node["class"])
    return own(node["member"]) if issubclass(own, enum.Flag) else own[node["member"]]


def class_name(own: type) -> str:
    return f"{own.__module__}:{own.__qualname__}"


def loaded_class(name: str) -> type:
    """The class that `class_name` gave, or `object`. It imports nothing, and so runs nothing."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else object
