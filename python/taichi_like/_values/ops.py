"""The functions of the language. Most compute in Python when all their arguments are Python's."""

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from taichi_like import _core
from taichi_like._base.errors import TaichiSyntaxError, TaichiTypeError
from taichi_like._base.scope import current, is_traced, require_kernel_scope
from taichi_like._core import Expr
from taichi_like._values.dtypes import BY_CODE, INTEGERS, NUMBERS, as_dtype
from taichi_like._values.matrix import Matrix, from_array, promoted_with, widen
from taichi_like._values.varying import holds_varying


def _in_python(name: str, function: Callable[..., Any], *operands: Any) -> Any:
    if holds_varying(operands):
        return current.translation.reads.derive(_in_python, (name, function, *operands), {})
    for operand in operands:
        if not isinstance(operand, (*NUMBERS, Matrix, list, tuple, np.ndarray)):
            if name == "abs" and hasattr(operand, "__abs__"):  # another library's number
                return operand.__abs__()
            raise TaichiTypeError(f"{name} takes numbers, vectors and matrices, not {operand!r}")
    with np.errstate(all="ignore"):
        result = function(*map(widen, operands))
    gives_array = np.ndim(result) and any(type(operand) is np.ndarray for operand in operands)
    if gives_array:
        return result
    return from_array(result if np.ndim(result) and result.dtype == bool else widen(result))


def _named(function: Callable[..., Any], name: str, doc: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(name: str, in_python: Callable[[Any], Any], doc: str) -> Callable[[Any], Any]:
    native = _core.unary_operator(name)

    def apply(x: Any) -> Any:
        return native(x) if is_traced(x) else _in_python(name, in_python, x)

    return _named(apply, name, doc)


def _binary(name: str, in_python: Callable[..., Any], doc: str) -> Callable[[Any, Any], Any]:
    native = _core.binary_operator(name)

    def apply(x1: Any, x2: Any) -> Any:
        if is_traced(x1) or is_traced(x2):
            return native(x1, x2)
        return _in_python(name, in_python, x1, x2)

    return _named(apply, name, doc)


def _rounding(name: str, in_python: Callable[[Any], Any], doc: str) -> Callable[..., Any]:
    to_whole = _unary(name, in_python, doc)

    def apply(x: Any, dtype: Any = None) -> Any:
        return to_whole(x) if dtype is None else cast(to_whole(x), dtype)

    return _named(apply, name, f"{doc} The result is a float, unless `dtype` is given.")


def _extremum(name: str, in_python: Callable[..., Any], doc: str) -> Callable[..., Any]:
    of_two = _binary(name, in_python, doc)

    def apply(*args: Any) -> Any:
        if not args:
            raise TaichiTypeError(f"{name} takes at least one argument")
        return functools.reduce(of_two, args)

    return _named(apply, name, doc)


def _atomic(name: str, symbol: str, doc: str) -> Callable[[Any, Any], Expr]:
    native = _core.atomic_operator(symbol)

    def apply(x: Any, y: Any) -> Expr:
        require_kernel_scope(f"ti.{name}")
        if type(x) is not Expr:
            raise TaichiSyntaxError(
                f"ti.{name} changes its first operand, which must be a variable or an element of "
                f"a field or an array, not {x!r}"
            )
        return native(x, y)

    return _named(apply, name, f"Atomically {doc}, and returns the old value of x.")


def _truncated_quotient(a: np.ndarray, b: np.ndarray) -> Any:
    return a / b if "f" in (a.dtype.kind, b.dtype.kind) else (a - np.fmod(a, b)) // b


sqrt = _unary("sqrt", np.sqrt, "The square root.")
rsqrt = _unary("rsqrt", lambda x: 1 / np.sqrt(x), "1 / sqrt(x).")
exp = _unary("exp", np.exp, "e to the power x.")
log = _unary("log", np.log, "The natural logarithm.")
sin = _unary("sin", np.sin, "The sine of an angle in radians.")
cos = _unary("cos", np.cos, "The cosine of an angle in radians.")
tan = _unary("tan", np.tan, "The tangent of an angle in radians.")
asin = _unary("asin", np.arcsin, "The inverse sine.")
acos = _unary("acos", np.arccos, "The inverse cosine.")
tanh = _unary("tanh", np.tanh, "The hyperbolic tangent.")
abs = _unary("abs", np.abs, "The magnitude.")
sign = _unary("sign", lambda x: np.sign(x) * 1.0, "1, -1 or 0, as a float.")
isnan = _unary("isnan", np.isnan, "Whether x is not a number; reliable under fast_math too.")
isinf = _unary("isinf", np.isinf, "Whether x is infinite; reliable under fast_math too.")
logical_not = _unary("not", np.logical_not, "Whether x is zero.")
floor = _rounding("floor", np.floor, "The greatest whole number not above x.")
ceil = _rounding("ceil", np.ceil, "The least whole number not below x.")
round = _rounding("round", np.round, "The nearest whole number.")
atan2 = _binary("atan2", np.arctan2, "The angle of the point (x2, x1).")
raw_div = _binary("raw_div", _truncated_quotient, "Division as in C: integers truncate.")
raw_mod = _binary("raw_mod", np.fmod, "The remainder as in C: it has the sign of x1.")
min = _extremum("min", np.fmin, "The least of the arguments, entry by entry.")
max = _extremum("max", np.fmax, "The greatest of the arguments, entry by entry.")
atomic_add = _atomic("atomic_add", "+", "adds y to x")
atomic_sub = _atomic("atomic_sub", "-", "subtracts y from x")
atomic_mul = _atomic("atomic_mul", "*", "multiplies x by y")
atomic_min = _atomic("atomic_min", "min", "lowers x to y if y is less")
atomic_max = _atomic("atomic_max", "max", "raises x to y if y is greater")
atomic_and = _atomic("atomic_and", "&", "sets x to x & y")
atomic_or = _atomic("atomic_or", "|", "sets x to x | y")
atomic_xor = _atomic("atomic_xor", "^", "sets x to x ^ y")
_logical_shift = _core.binary_operator("bit_shr")
_count_ones = _core.unary_operator("popcnt")
_count_leading_zeros = _core.unary_operator("clz")


def pow(base: Any, exponent: Any) -> Any:
    """base ** exponent."""
    return base**exponent


def bit_shr(x1: Any, x2: Any) -> Expr:
    """Shifts right, bringing in zeros whatever the sign."""
    return _logical_shift(x1, x2)


def popcnt(x: Any) -> Expr:
    """The number of bits that are set."""
    return _count_ones(x)


def clz(x: Any) -> Expr:
    """The number of zero bits above the highest one that is set."""
    return _count_leading_zeros(x)


def cast(obj: Any, dtype: Any) -> Any:
    """Converts each entry to a scalar type. From a float to an integer it truncates."""
    if _core.is_building():
        return _core.cast(obj, as_dtype(dtype)._code)
    if isinstance(obj, Matrix):
        return obj.cast(dtype)
    return float(obj) if as_dtype(dtype)._is_float else int(obj)


def bit_cast(obj: Any, dtype: Any) -> Expr:
    """Reads the bits of each entry as another type of the same width."""
    return _core.bit_cast(obj, as_dtype(dtype)._code)


def select(cond: Any, x1: Any, x2: Any) -> Any:
    """x1 where `cond` is not zero and x2 elsewhere, entry by entry. Both are computed."""
    if is_traced((cond, x1, x2)):
        return _core.select(cond, x1, x2)
    return _in_python("select", np.where, cond, x1, x2)


def zero(x: Any) -> Expr:
    """Zeros in the shape of x, and in the type of `x + 0`."""
    value = promoted_with(x, 0)
    return _core.reshape(_core.exact_value(0, value._type), value._shape)


def one(x: Any) -> Expr:
    """Ones in the shape of x, and in the type of `x + 0`."""
    value = promoted_with(x, 0)
    return _core.reshape(_core.exact_value(1, value._type), value._shape)


def random(dtype: Any = float) -> Expr:
    """A random float in [0, 1), or a random integer from its type's whole range."""
    require_kernel_scope("ti.random")
    return _core.random(as_dtype(dtype)._code)


def randn(dt: Any = None) -> Expr:
    """A random float from the standard normal distribution."""
    dtype = as_dtype(float if dt is None else dt)
    if not dtype._is_float:
        raise TaichiTypeError(f"randn gives floats, not {dtype}")
    radius = sqrt(-2 * log(1 - random(dtype)))
    return radius * cos(dtype(math.tau) * random(dtype))


def svd(A: Any, dt: Any = None) -> tuple[Expr, ...]:
    """U, a diagonal matrix S, and V, with A = U @ S @ V.transpose(), for a 2x2 or 3x3 matrix."""
    return tuple(_core.svd(A, _working_type(A, dt)))


def polar_decompose(A: Any, dt: Any = None) -> tuple[Expr, ...]:
    """An orthogonal R and a symmetric S with A = R @ S, for a 2x2 or 3x3 matrix."""
    return tuple(_core.polar_decompose(A, _working_type(A, dt)))


def eig(A: Any, dt: Any = None) -> tuple[Expr, ...]:
    """The eigenvalues of a 2x2 matrix as rows (real, imaginary), and a 4x2 matrix of vectors.

    Column k of the second holds the real and imaginary part of each entry of eigenvector k.
    """
    return tuple(_core.eig(A, _working_type(A, dt)))


def sym_eig(A: Any, dt: Any = None) -> tuple[Expr, ...]:
    """The eigenvalues of a symmetric matrix, and its eigenvectors as columns.

    The values fall for a 2x2 matrix, and rise for a 3x3 one.
    """
    return tuple(_core.sym_eig(A, _working_type(A, dt)))


def solve(A: Any, b: Any, dt: Any = None) -> Expr:
    """The x with A @ x = b, for a 2x2 or 3x3 matrix."""
    return _core.solve(A, b, builtins.max(_working_type(A, dt), _working_type(b, dt)))


def frexp(x: Any) -> tuple[Any, ...]:
    """A fraction of magnitude in [0.5, 1) and an integer, with x = fraction * 2 ** integer."""
    return tuple(_core.frexp(x)) if _core.is_building() else math.frexp(x)


def _working_type(matrix: Any, dt: Any) -> int:
    if dt is not None:
        return as_dtype(dt)._code
    is_float = type(matrix) is Expr and BY_CODE[matrix._type]._is_float
    return builtins.max(as_dtype(float)._code, matrix._type if is_float else 0)


def static(*values: Any) -> Any:
    """Evaluates its arguments while compiling: for static branches and loops, and for aliases."""
    for value in values:
        if type(value) is Expr:
            raise TaichiTypeError(
                "ti.static needs a value that is known while compiling, but this is a run-time "
                "value: use a Python constant or a ti.template() argument"
            )
    return values[0] if len(values) == 1 else list(values)


def static_print(*args: Any, **options: Any) -> None:
    """Prints while compiling."""
    print(*args, **options)


def static_assert(cond: Any, msg: Any = None) -> None:
    """Fails the compilation unless a compile-time condition holds."""
    if not static(cond):
        raise AssertionError("a static assertion failed" if msg is None else msg)


def assume_in_range(val: Any, base: Any, low: int, high: int) -> Any:
    """Returns `val`. The promise that it lies in [base + low, base + high) is not needed."""
    return val


def block_local(*fields: Any) -> None:
    """A hint that has no effect: the compiler chooses how to cache."""
    require_kernel_scope("ti.block_local")


def cache_read_only(*fields: Any) -> None:
    """A hint that has no effect: the compiler finds the fields that a loop only reads."""
    require_kernel_scope("ti.cache_read_only")


def require_integer(value: Any, what: str) -> int:
    """The value as a Python int."""
    if not isinstance(value, INTEGERS):
        raise TaichiSyntaxError(f"{what} must be a compile-time integer, not {value!r}")
    return int(value)
