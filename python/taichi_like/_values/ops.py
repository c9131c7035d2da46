"""The built-in functions of kernels, such as `ti.sqrt` and `ti.atomic_add`.

Most build IR if an argument is a run-time value, and otherwise compute the result with NumPy.
"""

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
from taichi_like._values.dtypes import INTEGERS, NUMBERS, as_dtype, cast_to, holds_floats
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


def _require_target(name: str, x: Any) -> None:
    require_kernel_scope(f"ti.{name}")
    if type(x) is not Expr:
        raise TaichiSyntaxError(
            f"ti.{name} changes its first operand, which must be a variable or an element of a "
            f"field or an array, not {x!r}"
        )


def _atomic(name: str, symbol: str, doc: str) -> Callable[[Any, Any], Any]:
    native = _core.atomic_operator(symbol)

    def apply(x: Any, y: Any) -> Any:
        _require_target(name, x)
        return native(x, y)

    return _named(apply, name, f"Atomically {doc}, and returns the old value of `x`. Kernels only.")


_add_atomically = _atomic("atomic_add", "+", "adds `y` to `x`")


def atomic_add(x: Any, y: Any) -> Any:
    """Atomically adds `y` to `x`, and returns the old value of `x`. Kernels only.

    `x += y` is atomic too. Use this function when you need the old value, such as to claim a slot
    in a list.

    Args:
        x: A variable, or an element of a field or an array. A vector is updated entry by entry.
        y: The value to add.

    Raises:
        TaichiSyntaxError: `x` is neither a variable nor an element.

    Example::

        evens, count = ti.field(int, shape=10), ti.field(int, shape=())

        @ti.kernel
        def collect():
            for i in range(10):
                if i % 2 == 0:
                    evens[ti.atomic_add(count[None], 1)] = i

        collect()
        assert sorted(evens.to_numpy()[: count[None]]) == [0, 2, 4, 6, 8]
    """
    return _add_atomically(x, y)


def atomic_exchange(x: Any, y: Any) -> Any:
    """Atomically sets `x` to `y`, and returns the old value of `x`. Kernels only."""
    _require_target("atomic_exchange", x)
    return _core.exchange(x, y)


def atomic_cas(x: Any, expected: Any, desired: Any) -> Any:
    """Atomically sets `x` to `desired` if it has the bits of `expected`. Kernels only.

    Returns:
        The old value of `x`. So the swap has happened if that is `expected`.

    Example::

        owner, claims = ti.field(int, shape=()), ti.field(int, shape=())

        @ti.kernel
        def claim():
            for i in range(1, 100):
                if ti.atomic_cas(owner[None], 0, i) == 0:
                    claims[None] += 1

        claim()
        assert claims[None] == 1
    """
    _require_target("atomic_cas", x)
    return _core.compare_and_swap(x, expected, desired)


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
atan = _unary("atan", np.arctan, "The inverse tangent.")
sinh = _unary("sinh", np.sinh, "The hyperbolic sine.")
cosh = _unary("cosh", np.cosh, "The hyperbolic cosine.")
erf = _unary("erf", np.vectorize(math.erf, [float]), "The error function.")
expm1 = _unary("expm1", np.expm1, "exp(x) - 1, accurate for small x too.")
log1p = _unary("log1p", np.log1p, "log(1 + x), accurate for small x too.")
log10 = _unary("log10", np.log10, "The logarithm to base 10.")
cbrt = _unary("cbrt", np.cbrt, "The real cube root.")
abs = _unary("abs", np.abs, "The absolute value.")
sign = _unary("sign", lambda x: np.sign(x) * 1.0, "The sign of x as a float: 1, -1 or 0.")
isnan = _unary("isnan", np.isnan, "Whether x is not a number; reliable under fast_math too.")
isinf = _unary("isinf", np.isinf, "Whether x is infinite; reliable under fast_math too.")
logical_not = _unary("not", np.logical_not, "Whether x is zero.")
floor = _rounding("floor", np.floor, "The greatest whole number not above x.")
ceil = _rounding("ceil", np.ceil, "The least whole number not below x.")
round = _rounding("round", np.round, "The nearest whole number.")
atan2 = _binary("atan2", np.arctan2, "The angle of the point (x2, x1), in radians from -pi to pi.")
hypot = _binary("hypot", np.hypot, "The length of (x1, x2), with no overflow in between.")
copysign = _binary("copysign", np.copysign, "The magnitude of x1 with the sign of x2.")
raw_div = _binary("raw_div", _truncated_quotient, "Division as in C: integers truncate.")
raw_mod = _binary("raw_mod", np.fmod, "The remainder as in C: it has the sign of x1.")
min = _extremum("min", np.fmin, "The least of the arguments, entry by entry.")
max = _extremum("max", np.fmax, "The greatest of the arguments, entry by entry.")
atomic_sub = _atomic("atomic_sub", "-", "subtracts `y` from `x`")
atomic_mul = _atomic("atomic_mul", "*", "multiplies `x` by `y`")
atomic_min = _atomic("atomic_min", "min", "sets `x` to `min(x, y)`")
atomic_max = _atomic("atomic_max", "max", "sets `x` to `max(x, y)`")
atomic_and = _atomic("atomic_and", "&", "sets `x` to `x & y`")
atomic_or = _atomic("atomic_or", "|", "sets `x` to `x | y`")
atomic_xor = _atomic("atomic_xor", "^", "sets `x` to `x ^ y`")
_logical_shift = _core.binary_operator("bit_shr")
_count_ones = _core.unary_operator("popcnt")
_count_leading_zeros = _core.unary_operator("clz")


def pow(base: Any, exponent: Any) -> Any:
    """Returns `base ** exponent`, entry by entry."""
    return base**exponent


def bit_shr(x1: Any, x2: Any) -> Any:
    """Shifts `x1` right by `x2` bits and fills with zeros, whatever the sign. Kernels only."""
    return _logical_shift(x1, x2)


def popcnt(x: Any) -> Any:
    """The number of bits that are set."""
    return _count_ones(x)


def clz(x: Any) -> Any:
    """The number of zero bits above the highest one that is set."""
    return _count_leading_zeros(x)


def cast(obj: Any, dtype: Any) -> Any:
    """Converts a scalar, or each entry of a vector or a matrix, to the scalar type `dtype`.

    A float that becomes an integer is rounded towards zero.

    Example::

        @ti.kernel
        def cell_of(position: ti.math.vec2) -> ti.math.ivec2:
            return ti.cast(position * 10, ti.i32)

        assert cell_of([0.25, 0.75]).to_list() == [2, 7]
    """
    if _core.is_building():
        return cast_to(obj, dtype)
    if isinstance(obj, Matrix):
        return obj.cast(dtype)
    return float(obj) if as_dtype(dtype)._is_float else int(obj)


def bit_cast(obj: Any, dtype: Any) -> Any:
    """Reinterprets the bits of each entry as `dtype`, which must be as wide. Kernels only."""
    return _core.bit_cast(obj, as_dtype(dtype)._code)


def select(cond: Any, x1: Any, x2: Any) -> Any:
    """Returns `x1` where `cond` is not zero and `x2` elsewhere, entry by entry.

    Unlike `x1 if cond else x2`, it evaluates both, and `cond` may be a vector or a matrix.
    """
    if is_traced((cond, x1, x2)):
        return _core.select(cond, x1, x2)
    return _in_python("select", np.where, cond, x1, x2)


def zero(x: Any) -> Any:
    """Returns zeros in the shape of `x` and in the type of `x + 0`. Kernels only."""
    value = promoted_with(x, 0)
    return _core.reshape(_core.exact_value(0, value._type), value._shape)


def one(x: Any) -> Any:
    """Returns ones in the shape of `x` and in the type of `x + 0`. Kernels only."""
    value = promoted_with(x, 0)
    return _core.reshape(_core.exact_value(1, value._type), value._shape)


def random(dtype: Any = float) -> Any:
    """Returns a uniform random number. Kernels only.

    `ti.init(random_seed=...)` chooses the sequence.

    Args:
        dtype: A float type gives a number in [0, 1). An integer type gives any of its values.

    Example::

        samples = ti.field(float, shape=1000)

        @ti.kernel
        def draw():
            for i in samples:
                samples[i] = ti.random()

        draw()
        assert 0.4 < samples.to_numpy().mean() < 0.6
    """
    require_kernel_scope("ti.random")
    return _core.random(as_dtype(dtype)._code)


def randn(dt: Any = None) -> Any:
    """Returns a standard normal random number of the float type `dt`. Kernels only."""
    dtype = as_dtype(float if dt is None else dt)
    if not dtype._is_float:
        raise TaichiTypeError(f"randn gives floats, not {dtype}")
    radius = sqrt(-2 * log(1 - random(dtype)))
    return radius * cos(dtype(math.tau) * random(dtype))


def svd(A: Any, dt: Any = None) -> tuple[Any, ...]:
    """Computes the singular value decomposition of a 2x2 or 3x3 matrix. Kernels only.

    Args:
        A: The matrix.
        dt: The float type to compute in. By default it is `float`, or the type of `A` if that is
            wider.

    Returns:
        `U, S, V` with `A = U @ S @ V.transpose()`. `S` is a diagonal matrix, with the largest
        magnitude first.

    Example::

        @ti.kernel
        def largest_stretch(deformation: ti.math.mat2) -> float:
            U, S, V = ti.svd(deformation)
            return S[0, 0]

        assert abs(largest_stretch([[0, 2], [-3, 0]]) - 3) < 1e-5
    """
    return tuple(_core.svd(A, _working_type(A, dt)))


def polar_decompose(A: Any, dt: Any = None) -> tuple[Any, ...]:
    """Returns an orthogonal `R` and a symmetric `S` with `A = R @ S`. Kernels only.

    `A` is a 2x2 or 3x3 matrix, and `dt` is as for `ti.svd`.
    """
    return tuple(_core.polar_decompose(A, _working_type(A, dt)))


def eig(A: Any, dt: Any = None) -> tuple[Any, ...]:
    """Computes the complex eigenvalues and eigenvectors of a 2x2 matrix. Kernels only.

    `dt` is as for `ti.svd`.

    Returns:
        `values, vectors`. Row k of `values` holds the real and imaginary part of eigenvalue k.
        Column k of the 4x2 matrix `vectors` holds those parts for each entry of eigenvector k.
    """
    return tuple(_core.eig(A, _working_type(A, dt)))


def sym_eig(A: Any, dt: Any = None) -> tuple[Any, ...]:
    """Computes the eigenvalues and eigenvectors of a symmetric matrix. Kernels only.

    `A` is from 2x2 to 32x32, and `dt` is as for `ti.svd`.

    Returns:
        `values, vectors`, with the eigenvectors as columns. The values are in descending order for
        a 2x2 matrix, and in ascending order for a larger one.
    """
    return tuple(_core.sym_eig(A, _working_type(A, dt)))


def make_spd(A: Any, least: Any = 0.0, dt: Any = None) -> Any:
    """Returns the nearest symmetric matrix with no eigenvalue below `least`. Kernels only.

    `A` is from 2x2 to 32x32, and `dt` is as for `ti.svd`. By default the result is positive
    semidefinite; a positive `least` makes it definite.
    """
    return _core.make_spd(A, least, _working_type(A, dt))


def solve(A: Any, b: Any, dt: Any = None) -> Any:
    """Returns `x` with `A @ x = b`, by elimination with partial pivoting. Kernels only.

    `A` is square, up to 32x32. `b` is a vector, or a matrix of right-hand sides. `dt` is as for
    `ti.svd`.
    """
    return _core.solve(A, b, builtins.max(_working_type(A, dt), _working_type(b, dt)))


def cholesky(A: Any, dt: Any = None) -> Any:
    """Returns the lower triangular `L` with `A = L @ L.transpose()`. Kernels only.

    `A` is positive definite, up to 32x32, and only its lower triangle is read. `dt` is as for
    `ti.svd`.
    """
    return _core.cholesky(A, _working_type(A, dt))


def qr(A: Any, dt: Any = None) -> tuple[Any, ...]:
    """Returns `Q, R` with `A = Q @ R`, for any matrix up to 32x32. Kernels only.

    `Q` has orthonormal columns, as many as the shorter side of `A`. `R` is upper triangular, with
    no negative entry on its diagonal. `dt` is as for `ti.svd`.
    """
    return tuple(_core.qr(A, _working_type(A, dt)))


def frexp(x: Any) -> tuple[Any, ...]:
    """Returns `fraction, exponent` with `x = fraction * 2 ** exponent` and 0.5 <= abs(fraction) <
    1.
    """
    return tuple(_core.frexp(x)) if _core.is_building() else math.frexp(x)


def _working_type(matrix: Any, dt: Any) -> int:
    if dt is not None:
        return as_dtype(dt)._code
    is_float = holds_floats(matrix)
    return builtins.max(as_dtype(float)._code, matrix._type if is_float else 0)


def static(*values: Any) -> Any:
    """Evaluates its arguments while the kernel compiles.

    `if ti.static(test)` compiles only the chosen branch. `for item in ti.static(items)` unrolls the
    loop over any Python iterable. `name = ti.static(field)` makes an alias.

    Returns:
        The one argument, or a list of several.

    Raises:
        TaichiTypeError: An argument is known only when the kernel runs.

    Example::

        offsets, periodic = [-1, 0, 1], True
        values = ti.field(int, shape=8)
        values.fill(1)

        @ti.kernel
        def window_sum(centre: int) -> int:
            total = 0
            for offset in ti.static(offsets):  # three copies of the body
                i = centre + offset
                if ti.static(periodic):  # no test is left in the compiled code
                    i %= 8
                total += values[i]
            return total

        assert window_sum(0) == 3
    """
    for value in values:
        if type(value) is Expr:
            raise TaichiTypeError(
                "ti.static needs a value that is known while compiling, but this is a run-time "
                "value: use a Python constant or a ti.template() argument"
            )
    return values[0] if len(values) == 1 else list(values)


def static_print(
    *args: Any, sep: str | None = " ", end: str | None = "\n", file: Any = None, flush: bool = False
) -> None:
    """Prints once, while the kernel compiles. The arguments are those of Python's `print`."""
    print(*args, sep=sep, end=end, file=file, flush=flush)


def static_assert(cond: Any, msg: Any = None) -> None:
    """Fails the kernel's compilation, with the message `msg`, unless `cond` is true.

    `cond` must be known while compiling. For a test at run time, use `assert` with
    `ti.init(debug=True)`.
    """
    if not static(cond):
        raise AssertionError("a static assertion failed" if msg is None else msg)


def assume_in_range(val: Any, base: Any, low: int, high: int) -> Any:
    """Returns `val` unchanged.

    Taichi programs use it to promise that `base + low <= val < base + high`. This compiler does not
    need the promise.
    """
    return val


def block_local(*fields: Any) -> None:
    """A caching hint from Taichi programs. It has no effect: the compiler decides that itself."""
    require_kernel_scope("ti.block_local")


def cache_read_only(*fields: Any) -> None:
    """A caching hint from Taichi programs. It has no effect: the compiler decides that itself."""
    require_kernel_scope("ti.cache_read_only")


def require_integer(value: Any, what: str) -> int:
    """The value as a Python int."""
    if not isinstance(value, INTEGERS):
        raise TaichiSyntaxError(f"{what} must be a compile-time integer, not {value!r}")
    return int(value)
